"""Ruiz, Sarabia, Ortiz and Sánchez, inversion of PLS models for class-modelling"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from benchmarks.harness import DATA
from benchmarks.papers import Claim, close, out_of_reach
from latentloop.models.classes.distributions import Distribution, choose_threshold
from latentloop.models.classes.estimator import PLSCM
from latentloop.models.pls.estimator import PLS
from latentloop.models.pls.validation import cross_validate

TABLE_1_ROW_4 = np.array([12.66, 7.55, 29.49, 657.69, 18.60, 55.37])


def claims() -> Iterator[Claim]:
    yield from _pellets()
    yield from _rioja()


def _pellets() -> Iterator[Claim]:
    lots = pd.read_csv(DATA / "pellets.csv", index_col=0)
    X, good = lots.drop(columns="Outcome").to_numpy(), lots["Outcome"].to_numpy() == "Adequate"
    y = np.where(good, 1.0, -1.0)
    pls, model = PLS(2).fit(X, y), PLSCM(2, good=1).fit(X, y)
    yield close("Pellets: % of X explained", 73.64, 100 * pls.model_.explained_x.sum(), 0.005)
    yield close("Pellets: % of y explained", 66.17, 100 * pls.score(X, y), 0.005)
    q2 = 100 * cross_validate(X, y, 2, PredefinedSplit(np.arange(len(X)) % 10)).q2[1]
    why = "The paper's figure needs scaling before the split, which leaks; we scale in each fold."
    yield close("Pellets: % of y in cross-validation", 56.65, q2, 0.005, why)
    for name, rows, mean, sd in ("adequate", good, 0.42, 0.48), ("poor", ~good, -1.01, 0.49):
        responses = model.response(X[rows])
        yield close(f"Pellets: mean response, {name}", mean, responses.mean(), 0.005)
        yield close(f"Pellets: sd of the response, {name}", sd, responses.std(ddof=1), 0.005)
    yield close("Pellets: sensitivity at equal error", 0.929, model.sensitivity_, 0.0005)
    threshold = PLSCM(2, good=1, sensitivity=0.929).fit(X, y).threshold_
    yield close("Pellets: threshold at sensitivity 0.929", -0.2913, threshold, 0.0001)
    response = model.response(TABLE_1_ROW_4)
    accepted = bool(response >= model.threshold_)
    yield Claim("Pellets: response of Table 1, row 4", "accepted", response, accepted)
    start, *_, end = model.path(X[model.response(X).argmin()]).x
    agreeing = int((np.sign(end - start) == [-1, -1, -1, 1, -1, 1]).sum())
    yield close("Pellets: variables that a repair moves as the paper says", 6, agreeing, 0)


def _rioja() -> Iterator[Claim]:
    good, poor = (
        Distribution("triangular", (-0.57, 1.16, 1.17)),
        Distribution("normal", (-0.95, 0.45)),
    )
    why = "From the paper's distributions, whose parameters are rounded."
    threshold = choose_threshold(good, poor)
    yield close("Rioja: threshold at equal error", -0.196, threshold, 0.005, why)
    for sensitivity, specificity in (0.954, 0.954), (0.99, 0.894), (0.90, 0.981):
        ours = poor.cdf(choose_threshold(good, poor, sensitivity))
        yield close(
            f"Rioja: specificity at sensitivity {sensitivity}", specificity, ours, 0.005, why
        )
    yield out_of_reach("Rioja: % of X and y explained", "91.01, 72.86", "The data is not public.")

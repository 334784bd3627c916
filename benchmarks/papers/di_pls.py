"""Nikzad-Langerodi et al., domain-invariant PLS (Winter Symposium on Chemometrics)

The melamine spectra are not public, so the findings are tried on the corn spectra, which the
authors use as their motive: three changes of instrument, four properties, 8 components.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import root_mean_squared_error

from benchmarks.harness import DATA
from benchmarks.papers import Claim, out_of_reach
from latentloop.models.adaptation.estimator import DiPLS
from latentloop.models.pls.estimator import PLS

CHANGES = [("m5", "mp5"), ("m5", "mp6"), ("mp5", "m5")]
PROPERTIES = ["moisture", "oil", "protein", "starch"]
LABELS = 10


def claims() -> Iterator[Claim]:
    yield out_of_reach("Melamine: RMSEP in 12 recipe changes", "2 to 5", "The data is not public.")
    corn = {name: pd.read_csv(DATA / f"corn/corn_{name}.csv") for name in ("m5", "mp5", "mp6")}
    trials = [_trial(corn[a], corn[b], name) for (a, b), name in product(CHANGES, PROPERTIES)]
    mean = pd.DataFrame(trials).apply(gmean)
    for what, ours, baseline, why in [
        ("distance between the domains' scores", "distance", "PLS distance", ""),
        ("RMSEP without labels", "unsupervised", "PLS", "Most of this gain is from recentring."),
        ("RMSEP without labels", "unsupervised", "recentred PLS", "A harder baseline."),
        (f"RMSEP with {LABELS} labels", "semi-supervised", "PLS with the labels", ""),
    ]:
        lower = bool(mean[ours] < mean[baseline])
        yield Claim(f"Corn: {what}", "lower", mean[ours], lower, why, (baseline, mean[baseline]))


def _trial(source: pd.DataFrame, target: pd.DataFrame, name: str) -> dict[str, float]:
    """Even rows train. The target's odd rows are scored, but for the few that lend their labels."""
    X, y = source.iloc[::2, 5:].to_numpy(), source[name].to_numpy()[::2]
    new, truth = target.iloc[1::2, 5:].to_numpy(), target[name].to_numpy()[1::2]
    labels = np.where(np.arange(len(new)) < LABELS, truth, np.nan)
    plain, adapted = PLS(8, scale=False).fit(X, y), DiPLS(8, scale=False).fit(X, y, X_target=new)
    augmented = PLS(8, scale=False).fit(np.r_[X, new[:LABELS]], np.r_[y, truth[:LABELS]])
    predictions = {
        "PLS": plain.predict(new),
        "recentred PLS": plain.predict(new - new.mean(axis=0) + X.mean(axis=0)),
        "unsupervised": adapted.predict(new),
        "PLS with the labels": augmented.predict(new),
        "semi-supervised": DiPLS(8, scale=False).fit(X, y, new, labels).predict(new),
    }
    errors = {
        k: root_mean_squared_error(truth[LABELS:], v[LABELS:]) for k, v in predictions.items()
    }
    return errors | {"distance": adapted.distance_after_, "PLS distance": adapted.distance_before_}

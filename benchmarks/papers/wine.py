"""The wine comparison of the dynamic-PLS paper, on halves of the 178 wines."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import MinMaxScaler

from benchmarks.papers import Claim
from benchmarks.papers.art2 import ART2
from latentloop.models.calibration.comparison import scaled_fold
from latentloop.models.calibration.pnn import fit_pnn
from latentloop.models.calibration.projections import project
from latentloop.models.classes.classifier import PLSClassifier


def claims() -> Iterator[Claim]:
    X, cultivars = load_wine(return_X_y=True)
    groups = project(X).groups
    yield Claim("Wine: k-means groups", "3", groups.max(), bool(groups.max() == 3))
    splits = StratifiedShuffleSplit(10, test_size=0.5, random_state=0).split(X, cultivars)
    pls, pnn, own, foreign, strict = 100 * np.mean(
        [_trial(X, cultivars, *s) for s in splits], axis=0
    )
    why = "The classes are the true cultivars; the paper's are its own k-means groups."
    yield Claim("Wine: % right, PLS classifier", "96", pls, bool(pls >= 95.5), why)
    why = "Ours does better, with scaled columns and a tuned width."
    yield Claim("Wine: % right, PNN", "about 44 to 91", pnn, bool(44 <= pnn <= 91), why)
    what = "Wine: % of its own class that a dedicated ART-2 accepts, vigilance 0.7"
    why = "With the usual constants the match cannot fall below 0.7, so nothing is ever refused."
    yield Claim(what, "100", own, bool(own == 100), why, ("of other classes", foreign))
    why = "One network for all classes, each category named by its majority."
    yield Claim("Wine: % right, ART-2 at vigilance 0.98", "100", strict, bool(strict == 100), why)


def _trial(X: np.ndarray, classes: np.ndarray, train: np.ndarray, test: np.ndarray) -> list[float]:
    known, truth = classes[train], classes[test]
    Z, new = scaled_fold(X, train, test)
    pls, pnn = PLSClassifier().fit(Z, known).predict(new), fit_pnn(Z, known).predict(new)
    scaler = MinMaxScaler(clip=True).fit(Z)
    Z, new = scaler.transform(Z), scaler.transform(new)
    accepted = []
    for kind in range(3):
        dedicated = ART2(0.7)
        for row in Z[known == kind]:
            dedicated.learn(row)
        accepted.append([dedicated.category(row) is not None for row in new])
    is_own = np.arange(3)[:, None] == truth
    network = ART2(0.98)
    categories = np.array([network.learn(row) for row in Z])
    names = {number: np.bincount(known[categories == number]).argmax() for number in categories}
    network.vigilance = 0  # Every wine gets its nearest category.
    art = np.array([names[network.category(row)] for row in new])
    shares = pls == truth, pnn == truth, np.array(accepted)[is_own], np.array(accepted)[~is_own]
    return [share.mean() for share in (*shares, art == truth)]

"""Kaneko, GA-based PLS with only the first component, ACS Omega 7:8968 (2022)

Figures are medians of r² on held-out rows over several splits, each with a search of its own.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit

from benchmarks.harness import DATA
from benchmarks.papers import Claim, close, out_of_reach
from latentloop.models.pls.estimator import PLS
from latentloop.models.sensors.design import blocks, standard_normal_variate, with_delays
from latentloop.models.sensors.estimator import GAPLS

SPLITS = 10
MAX_DELAY = 60
# The least gain in r² that counts as beating PLSFC.
CLEARLY = 0.02


def claims() -> Iterator[Claim]:
    yield from _first_simulation()
    yield out_of_reach(
        "Second simulation: r² of GAWLS-PLSFC", "0.945", "Its weights are given only as a plot."
    )
    yield from _molecules()
    yield from _tablets()
    yield from _processes()
    yield out_of_reach(
        "Toxicity, boiling point with all descriptors, Shootout 2002",
        "plots",
        "These tables are not among the reference data.",
    )


def _first_simulation() -> Iterator[Claim]:
    scores, spreads, of_many = [], [], []
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        z = rng.random((100, 1))
        y, *columns = (z + 0.1 * z.std() * rng.normal(size=(100, 101))).T
        X = np.transpose(columns)
        one, many = (PLS(count).fit(X[:50], y[:50]) for count in (1, 3))
        scores.append(one.score(X[50:], y[50:]))
        for model, found in (one, spreads), (many, of_many):
            standardised = model.coef_.ravel() * X[:50].std(axis=0)
            found.append(100 * standardised.std() / standardised.mean())
    why = "We give each column the noise that the text gives y: 10% of z's standard deviation."
    yield close("First simulation: r² of PLSFC", 0.989, np.median(scores), 0.005, why)
    spread, baseline = np.median(spreads), ("3 components", np.median(of_many))
    what = "First simulation: spread of PLSFC's coefficients, % of their mean"
    yield Claim(what, "almost the same", spread, bool(spread < 5), baseline=baseline)


def _molecules() -> Iterator[Claim]:
    table = pd.read_csv(DATA / "logS.csv.gz", index_col=0)
    X, y = table.drop(columns="logS").to_numpy(), table["logS"].to_numpy()
    yield _against_plsfc("logS: r² of GA-PLSFC", X, y, _random_splits(X))
    table = pd.read_csv(DATA / "boiling_point_8.csv", index_col=0)
    X, y = table.drop(columns="boiling_point").to_numpy(), table["boiling_point"].to_numpy()
    weights = table.columns[1:].get_indexer(["MolWt", "HeavyAtomMolWt"])
    chosen = []
    for seed, (train, _) in enumerate(_random_splits(X)):
        chosen.extend(GAPLS(random_state=seed).fit(X[train], y[train]).coef_[weights])
    least = [
        (PLS(a).fit(X, y).coef_.ravel() * X.std(axis=0) / y.std())[weights].min() for a in (1, 8)
    ]
    what = "Boiling point: the lesser standardised coefficient of two molecular weights, PLSFC"
    yield Claim(what, "positive", least[0], bool(least[0] > 0), baseline=("8 components", least[1]))
    positive = np.array(chosen)[np.nonzero(chosen)] > 0
    what = "Boiling point: % of the molecular weights chosen by GA-PLSFC that count positively"
    why = f"The two were chosen {len(positive)} times in {SPLITS} searches."
    yield close(what, 100, 100 * positive.mean(), 0, why)


def _tablets() -> Iterator[Claim]:
    table = pd.read_csv(DATA / "shootout2012.csv")
    X, y = table.iloc[:, 2:].to_numpy(), table["API"].to_numpy()
    what, splits = "Shootout 2012: r² of GAWLS-PLSFC", _random_splits(X)
    why = "The paper names no pretreatment. With this one we see its large gain."
    spectra = standard_normal_variate(X)
    yield _against_plsfc(f"{what}, after SNV", spectra, y, splits, why, select="regions")
    why = "A baseline offset is over 99% of the variance, and one component cannot cancel it."
    yield _against_plsfc(f"{what}, raw spectra", X, y, splits, why, select="regions")
    what = "Shootout 2012: r² of GAWLS with a cross-validated number of components, raw spectra"
    yield _against_plsfc(what, X, y, splits[:3], select="regions", n_components=None)


def _processes() -> Iterator[Claim]:
    for name, file, target in [
        ("Debutanizer", "debutanizer.csv", "y"),
        ("SRU y1", "sru.csv", "y1"),
        ("SRU y2", "sru.csv", "y2"),
    ]:
        table = pd.read_csv(DATA / file)
        X = with_delays(table.filter(like="u").to_numpy(), MAX_DELAY)
        y = table[target].to_numpy()[MAX_DELAY:]
        settings = {"select": "delays", "max_delay": MAX_DELAY}
        drawn = ShuffleSplit(5, train_size=1000, random_state=0).split(X)
        splits = [(np.sort(train), test) for train, test in drawn]
        why = "The paper's split, which flatters: test rows lie between training rows."
        what = f"{name}: r² of GAVDS-PLSFC"
        yield _against_plsfc(f"{what}, 1000 random rows", X, y, splits, why, **settings)
        splits = blocks(np.arange(len(X)), 5, MAX_DELAY)
        yield _against_plsfc(f"{what}, in blocks of time", X, y, splits, "", **settings)


def _random_splits(X: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(ShuffleSplit(SPLITS, test_size=0.3, random_state=0).split(X))


def _against_plsfc(
    what: str, X: np.ndarray, y: np.ndarray, splits: Iterable[Any], why: str = "", **settings: Any
) -> Claim:
    scores = [
        [
            model.fit(X[train], y[train]).score(X[test], y[test])
            for model in (GAPLS(random_state=seed, **settings), PLS(1))
        ]
        for seed, (train, test) in enumerate(splits)
    ]
    ours, plain = np.median(scores, axis=0)
    return Claim(what, "above PLSFC", ours, bool(ours > plain + CLEARLY), why, ("PLSFC", plain))

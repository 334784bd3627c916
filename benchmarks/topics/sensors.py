"""Soft sensors and calibration lines.

A search has 100 individuals, 150 generations and 5 folds, on 700 rows of 200 correlated columns
of which 20 matter. The peer is the paper's tooling: DEAP's `eaSimple` (two-point crossover 0.5,
mutation 0.2 with 5% of bits flipped, tournaments of 3) around scikit-learn's `cross_val_predict`.
Its time is that of one such search. For the fitness reached over 10 seeds, DEAP searches with our
fitness, which the first row shows to be equal, and scikit-learn scores each winner. "Tuned" DEAP
has uniform crossover and two flips for each mutation.

Planted delays: six autocorrelated tags, delays up to 30, 1000 rows, and a target made of two
random windows plus noise. One component weights each delay by its own correlation with the
target, so a window's edge can be a sample off.

Scores on noise are those that `fit sensor` reports. Memory is the peak that `tracemalloc` sees,
on top of the table itself. The `papers` topic has the findings on real data.
"""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.signal import lfilter
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.harness import Figure, best_seconds, faster, run_peer
from latentloop.models.calibration.agreement import check_agreement
from latentloop.models.sensors.design import with_delays
from latentloop.models.sensors.estimator import GAPLS
from latentloop.models.sensors.fitness import Fitness
from latentloop.models.sensors.fitting import fit_sensor_model
from latentloop.models.sensors.search import Search
from latentloop.models.sensors.stream import SensorStream

DEAP = ["deap==1.4.4", "scikit-learn==1.9.1", "msgspec"]
SEEDS = range(10)


def problem(rows: int = 700, columns: int = 200, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X += 0.3 * rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns))
    y = X[:, rng.choice(columns, 20, replace=False)] @ rng.normal(size=20)
    return X, y + 0.3 * y.std() * rng.normal(size=rows)


def quality() -> Iterator[Figure]:
    yield from _fitness()
    yield from _delays()
    yield from _honesty()
    for rows in 200, 1000:
        X, y = problem(rows, 10_000)
        tracemalloc.start()
        fit_sensor_model(X, y, n_components=1, search=Search(generations=20))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        name = f"Peak memory of a validated search, {rows} x 10,000"
        yield Figure(name, peak, "MB", goal="under 1 GB", met=peak < 1000)


def speed() -> Iterator[Figure]:
    def searching(rows: int, columns: int, repeats: int = 1, **settings: object) -> float:
        search = partial(GAPLS(random_state=0, **settings).fit, *problem(rows, columns))
        return best_seconds(search, repeats)

    X, y = problem()
    theirs = run_peer("genetic_search", DEAP, X=X, y=y)
    yield faster("One search, 700 x 200", searching(700, 200, 5), "DEAP, scikit-learn", theirs, 300)
    yield Figure("One search, 7000 x 200", 1e3 * searching(7000, 200), "ms")
    yield Figure("One search, 700 x 2000", 1e3 * searching(700, 2000), "ms")
    yield Figure("One search, 200 x 10,000", 1e3 * searching(200, 10_000), "ms")
    many = searching(700, 200, n_components=None)
    yield Figure("One search over 1 to 10 components, 700 x 200", 1e3 * many, "ms")
    stream = SensorStream(fit_sensor_model(X[:, :10], y, max_delay=20))
    seconds = best_seconds(lambda: stream.step(X[0, :10]), calls=1000)
    yield Figure("One row of a stream, 10 tags at 21 delays", 1e6 * seconds, "µs")


def _fitness() -> Iterator[Figure]:
    X, y = problem()
    masks = np.random.default_rng(0).random((30, 200)) < np.linspace(0.05, 0.95, 30)[:, None]
    ours = Fitness(X, y[:, None], list(KFold(5).split(X)))(masks)[:, 0]
    slow = [r2_score(y, cross_val_predict(PLSRegression(1), X[:, m], y, cv=5)) for m in masks]
    gap = np.abs(ours - slow).max()
    yield Figure("Fitness: largest gap to scikit-learn", gap, goal="1e-10", met=gap < 1e-10)
    error = 100 * (1 - np.mean([GAPLS(random_state=seed).fit(X, y).fitness_ for seed in SEEDS]))
    for kind, reached in run_peer("genetic_search", DEAP, X=X, y=y, seeds=SEEDS).items():
        theirs = 100 * (1 - np.mean(reached))
        name = "Fitness reached, as 1 − r², mean of 10 seeds"
        yield Figure(name, error, "%", f"DEAP, {kind}", theirs, "as good", error <= theirs)


def _delays() -> Iterator[Figure]:
    exact, overlaps = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = with_delays(lfilter([1], [1, -0.5], rng.normal(size=(1030, 6)), axis=0), 30)
        gains = np.zeros((6, 31))
        for tag, gain in zip(rng.choice(6, 2, replace=False), [1, -1], strict=True):
            start, width = rng.integers(25), rng.integers(1, 7)
            gains[tag, start : start + width] = gain / np.sqrt(width)
        y, planted = X @ gains.ravel() + 0.5 * rng.normal(size=1000), gains.ravel() != 0
        found = GAPLS(select="delays", max_delay=30, random_state=seed).fit(X, y).support_
        exact.append((found == planted).all())
        overlaps.append((found & planted).sum() / (found | planted).sum())
    yield Figure("Planted delay windows recovered exactly", sum(exact), "of 10")
    overlap = 100 * np.mean(overlaps)
    yield Figure("Overlap of found and planted delays", overlap, "%", goal="90%", met=overlap >= 90)


def _honesty() -> Iterator[Figure]:
    reported, flattering, covered, accused = [], [], [], []
    for seed in SEEDS:
        noise = np.random.default_rng(seed).normal(size=(100, 81))
        X, y = noise[:, 1:], noise[:, 0]
        reported.append(fit_sensor_model(X, y, n_components=1, search=Search(), seed=seed).r2[0])
        flattering.append(GAPLS(random_state=seed).fit(X, y).fitness_)
        X, y = problem(2100, 40, seed)
        found = fit_sensor_model(X[:100], y[:100]).predict(X[100:])
        covered.append((found.low[:, 0] <= y[100:]) & (y[100:] <= found.high[:, 0]))
    name, worst = "Reported r² on pure noise, highest of 10 seeds", max(reported)
    yield Figure(name, worst, "", goal="about 0 or less", met=worst < 0.05)
    yield Figure("The search's own fitness on that noise, mean", np.mean(flattering))
    yield Figure("New rows inside the 95% interval, 100 lab values", 100 * np.mean(covered), "%")
    rng = np.random.default_rng(0)
    for _ in range(1000):
        found = check_agreement(*(rng.uniform(5, 15, 25) + rng.normal(0, 0.3, (2, 25))))
        accused.append([found.constant.found, found.proportional.found, bool(found.outliers)])
    kinds = ["a constant bias", "a proportional bias", "an outlier"]
    for kind, share in zip(kinds, np.mean(accused, axis=0), strict=True):
        yield Figure(f"Sound analysers said to have {kind}, 25 pairs, at 5%", 100 * share, "%")

"""Adaptation with di-PLS.

**Corn**: even rows on one instrument are the labelled source and odd rows on another the
unlabelled target (m5 to mp5, m5 to mp6, mp5 to m5; four properties; 8 components; no scaling).
The figure is the geometric mean over those 12 cases. Recentring is λ = 0. diPLSlib uses its own
automatic λ. With 10 labels, both models are scored on the other 30 rows; which rows are labelled
matters. **Tablets** are the six ordered pairs of scales in the IDRC 2012 shootout set, with no
scaling. A pair's figure is the geometric mean over its properties or seeds, at the worst of 1 to 10
components; a single case is one of those properties or seeds. The automatic rule has no fitted
constant, but its form was chosen on these two data sets, so expect a little less elsewhere. The 30
random halvings of corn, five for each pair, and the simulated seeds had no part in that choice.

The other data are simulated, 20 seeds each: three overlapping bands, of which one is the analyte,
and in the target a sloping baseline and a fourth band. A changed instrument has a gain of 1.1 to
1.3 across the channels, an offset, a shift of one channel in 100, or three times the noise. Class
models are scored on 1000 new rows by their threshold alone; ranked grades come in three rounds of
four. With no grades a real drop in quality is hidden, as it must be. Timings are for 5 components
through `DiPLS.fit`, which also finds the limits and the distances.
"""

from collections.abc import Iterator
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import DATA, Figure, best_seconds, faster, run_peer
from latentloop.models.adaptation.classes import adapt_class_model
from latentloop.models.adaptation.estimator import DiPLS
from latentloop.models.adaptation.sampling import rank_rows
from latentloop.models.classes.fitting import fit_class_model
from latentloop.models.plain import Array
from latentloop.models.pls.estimator import PLS
from latentloop.models.pls.validation import cross_validate
from tests.models.adaptation.shifts import CHANGES, changed_instrument, corn_cases, rms, spectra

PEERS = ["diPLSlib==2.5.0", "scikit-learn==1.7.*", "numpy==2.3.*"]
SEEDS = range(32000, 32020)
Case = tuple[Array, Array, Array, Array]


def _peer(cases: list[Case], components: int, timed: bool) -> Any:
    arrays = {
        f"{name}{i}": case[part]
        for i, case in enumerate(cases)
        for part, name in enumerate(["X", "y", "target"])
    }
    return run_peer(
        "domain_pls", PEERS, count=len(cases), components=components, timed=timed, **arrays
    )


def _error(case: Case, components: int, penalty: Any = "auto") -> float:
    X, y, target, truth = case
    model = DiPLS(components, penalty=penalty, scale=False).fit(X, y, target)
    return rms(model.predict(target) - truth)


def _harm(case: Case, components: int) -> float:
    return _error(case, components) / _error(case, components, 0)


def _at_most(name: str, value: float, most: float) -> Figure:
    return Figure(name, value, goal=f"at most {most:g}", met=value <= most)


def _geometric(values: Any) -> float:
    return float(np.exp(np.log(values).mean()))


def _any_components(name: str, pairs: list[list[Case]], halvings: int = 1) -> Iterator[Figure]:
    harms = np.array(
        [[[_harm(c, count) for count in range(1, 11)] for c in pair] for pair in pairs]
    )
    name = f"{name}, 1 to 10 components, relative to recentring"
    yield Figure(f"{name}: geometric mean", _geometric(harms))
    yield _at_most(f"{name}: worst pair", np.exp(np.log(harms).mean(axis=1)).max(), 1.03)
    if harms.shape[1] > 1:
        yield Figure(f"{name}: worst single case", harms.max())
    if halvings > 1:
        each = np.exp(np.log(harms).reshape(len(pairs), halvings, -1, 10).mean(axis=2))
        yield Figure(f"{name}: single halvings above 1.03", 100 * np.mean(each > 1.03), "%")


def _corn() -> Iterator[Figure]:
    cases = corn_cases(DATA)
    plain = np.array([rms(PLS(8, scale=False).fit(X, y).predict(t) - z) for X, y, t, z in cases])
    ours, recentred = (np.array([_error(c, 8, penalty) for c in cases]) for penalty in ("auto", 0))
    theirs = [rms(p - case[3]) for p, case in zip(_peer(cases, 8, False), cases, strict=True)]
    name, mean = "Corn, RMSEP relative to no adaptation", _geometric(ours / plain)
    yield Figure(name, mean, "", "no adaptation", 1.0)
    yield Figure(name, mean, "", "recentring", _geometric(recentred / plain))
    yield Figure(name, mean, "", "diPLSlib", _geometric(theirs / plain), "0.225", mean <= 0.225)
    yield _at_most("Corn, worst case relative to recentring", (ours / recentred).max(), 1.05)
    pairs = list(permutations(["m5", "mp5", "mp6"], 2))
    yield from _any_components("Corn", [corn_cases(DATA, [pair]) for pair in pairs])
    halves = [
        [case for seed in SEEDS[:5] for case in corn_cases(DATA, [pair], seed + 5 * i)]
        for i, pair in enumerate(pairs)
    ]
    yield from _any_components("Corn halved at random", halves, 5)

    def wins(picked: Array) -> int:
        return sum(_beats_appending(case, picked) for case in cases)

    name = "Corn, cases of 12 in which 10 labels beat appending them"
    first = wins(np.arange(10))
    yield Figure(f"{name}: the first 10 rows", first, goal="10", met=first >= 10)
    drawn = [wins(np.random.default_rng(seed).permutation(40)[:10]) for seed in range(20)]
    median = float(np.median(drawn))
    yield Figure(f"{name}: median of 20 random picks", median, goal="10", met=median >= 10)
    yield Figure(f"{name}: worst of those picks", min(drawn))


def _beats_appending(case: Case, picked: Array) -> bool:
    X, y, target, truth = case
    known = np.isin(np.arange(len(target)), picked)
    ours = DiPLS(8, scale=False).fit(X, y, target, np.where(known, truth, np.nan))
    appended = PLS(8, scale=False).fit(np.vstack([X, target[known]]), np.r_[y, truth[known]])
    errors = [rms(model.predict(target[~known]) - truth[~known]) for model in (ours, appended)]
    return errors[0] < errors[1]


def _tablets() -> Iterator[Figure]:
    table = pd.read_csv(DATA / "shootout2012.csv", index_col=0)
    scales = [
        (rows.to_numpy()[:, 1:], rows["API"].to_numpy()) for _, rows in table.groupby("scale")
    ]
    cases = [(*source, *target) for source, target in permutations(scales, 2)]
    chosen = [cross_validate(*case[:2], scale=False).best_components for case in cases]
    name = "Tablets, worst pair relative to recentring"
    yield _at_most(f"{name}: components by cross-validation", max(map(_harm, cases, chosen)), 1.03)
    yield from _any_components("Tablets", [[case] for case in cases])


def _instruments() -> Iterator[Figure]:
    pairs = [
        [changed_instrument(np.random.default_rng(seed), change) for seed in SEEDS]
        for change in CHANGES
    ]
    yield from _any_components("Changed gain, offset, wavelength or noise", pairs)


def _interferent() -> Iterator[Figure]:
    for size in (1.0, 0.0):
        ratios = []
        for rng in map(np.random.default_rng, SEEDS):
            ratios.append(_harm((*spectra(rng, 100), *spectra(rng, 100, size, baseline=0.5)), 4))
        name = f"{'New' if size else 'No'} interferent, RMSEP relative to recentring"
        yield _at_most(name, _geometric(ratios), 0.5 if size else 1.03)


def _class_model() -> Iterator[Figure]:
    for level, change in [(0.0, "Recipe change"), (-1.5, "Recipe change and drop in quality")]:
        shares = 100 * np.mean([_verdicts(seed, level) for seed in SEEDS], axis=0)
        for i, what in enumerate(["wrong verdicts", "defective rows passed as good"]):
            name = f"{change}, {what}, with"
            yield Figure(f"{name} no grades", shares[1, i], "%", "recentring", shares[0, i])
            yield Figure(f"{name} 12 ranked grades", shares[2, i], "%", "12 random", shares[3, i])


def _verdicts(seed: int, level: float) -> list[tuple[float, float]]:
    rng = np.random.default_rng(seed)
    X, y = spectra(rng, 100)
    rows, truth = spectra(rng, 1100, 1.0, level=level, baseline=0.5)
    target, good = rows[:100], truth > -0.6
    adapt = partial(adapt_class_model, fit_class_model(X, y > -0.6), X, y > -0.6, target)
    ranked = provisional = adapt()
    grades = np.full(100, np.nan)
    for _ in range(3):
        asked = rank_rows(ranked, target, ~np.isnan(grades))[:4]
        grades[asked] = good[asked]
        ranked = adapt(grades)
    first = np.where(np.arange(100) < 12, good[:100], np.nan)
    shares = []
    for model in (adapt(penalty=0), provisional, ranked, adapt(first)):
        passed = model.response(rows[100:]) >= model.threshold
        shares.append((np.mean(passed != good[100:]), np.mean(passed[~good[100:]])))
    return shares


def quality() -> Iterator[Figure]:
    for part in (_corn, _tablets, _instruments, _interferent, _class_model):
        yield from part()


def speed() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    sizes = [(500, 200, 3), (60, 40, 30)]
    cases = [(*spectra(rng, n, 0, 700), *spectra(rng, m, 1, 700)) for n, m, _ in sizes]
    for (n, m, times), case, theirs in zip(sizes, cases, _peer(cases, 5, True), strict=True):
        for penalty, seconds in zip([100.0, "auto"], theirs, strict=True):
            fit = partial(DiPLS(5, penalty=penalty, scale=False).fit, *case[:3])
            name = f"Fit, {n}+{m} x 700, {'automatic' if penalty == 'auto' else 'given'} λ"
            yield faster(name, best_seconds(fit), "diPLSlib", seconds, times)

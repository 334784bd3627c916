"""PLS and its cross-validation.

Tables are seeded: 15 latent variables of falling size plus noise. Models have 10 components unless
the row says otherwise, and autoscale X and y. ikpls is timed with the better of its two algorithms,
and through its fast cross-validation on one process. Our fit goes through `PLS.fit`, so it also
checks its input and measures the training rows' residuals for the SPE limit, which ikpls does not
do. `diagnose` takes one row of 50 columns through `PLS.diagnose` with 5 components, beside pyphi's
`pls_pred`.

A fit is seldom twice as fast. Both spend about half of ikpls's time in the same two matrix-vector
products for each component, or else in X'X, and the SPE limit costs us about four passes more over
X. With many components of a tall table it costs a whole matrix product, so its spread is then
taken from a sample of the rows. At about 3,000 rows and 50 components that leaves the two level.

Columns have a mean of 10, or 1000 where it says so, which makes us centre a copy.

The ill-conditioned table has singular values that fall by ten decades, and known coefficients.
False alarms are counted on new rows, at limits for 1%, over 20 seeds.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from benchmarks.harness import Figure, best_seconds, faster, run_peer
from latentloop.models.plain import Array
from latentloop.models.pls.estimator import PLS
from latentloop.models.pls.validation import cross_validate

PEERS = ["ikpls==6.1.2", "pyphi-mvda==6.0.8"]
FITS = [(100, 1000, 1), (10_000, 200, 1), (500, 200, 1), (50, 20, 1), (100_000, 30, 1),
        (200, 10_000, 1), (2000, 300, 30), (5000, 100, 1, 1000), (100, 2000, 20)]  # fmt: skip
# The number of components and the shape.
CASES = [*((10, shape) for shape in FITS), (2, (10, 4, 1)), (1, (500, 200, 1)),
         (30, (500, 200, 1)), (1, (10_000, 200, 1)), (30, (10_000, 200, 1)),
         (30, (2000, 200, 1)), (15, (5000, 100, 3))]  # fmt: skip


def table(
    rows: int, columns: int, responses: int = 1, offset: float = 10, seed: int = 0
) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(rows, 15)) * 0.8 ** np.arange(15)
    X = scores @ rng.normal(size=(15, columns)) + 0.3 * rng.normal(size=(rows, columns))
    Y = scores @ rng.normal(size=(15, responses)) + 0.3 * rng.normal(size=(rows, responses))
    return X + offset, Y


def quality() -> Iterator[Figure]:
    gaps = []
    for shape in [(100, 1000, 1), (2000, 50, 1), (300, 40, 4)]:
        X, Y = table(*shape)
        reference = PLSRegression(10, tol=1e-26, max_iter=10_000).fit(X, Y)
        gaps.append(np.abs(PLS(10).fit(X, Y).predict(X) - reference.predict(X)).max())
    yield _agreement("Largest difference from scikit-learn's predictions", max(gaps))

    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(np.diff(rng.normal(size=(201, 10)), axis=0), full_matrices=False)
    X = (left - left.mean(axis=0)) * np.logspace(6, -4, 10) @ right
    ours, theirs = (
        np.abs(kind(10, scale=False).fit(X, X.sum(axis=1)).coef_ - 1).max()
        for kind in (PLS, PLSRegression)
    )
    name = "Coefficient error, ill-conditioned"
    yield Figure(name, ours, "", "scikit-learn", theirs, "as accurate", ours <= 2 * theirs)

    for rows, columns, count in [(500, 20, 5), (60, 300, 5), (10_000, 60, 20)]:
        rates = np.mean([_false_alarms(rows, columns, count, seed) for seed in range(20)], axis=0)
        for statistic, rate in zip(["T²", "SPE"], rates, strict=True):
            name = f"False alarms of {statistic}, {rows} x {columns}"
            yield Figure(name, rate, "%", goal="0.5 to 2", met=0.5 <= rate <= 2)


def _false_alarms(rows: int, columns: int, count: int, seed: int) -> tuple[float, float]:
    X, Y = table(rows + 2000, columns, seed=seed)
    pls = PLS(count).fit(X[:rows], Y[:rows])
    new = pls.diagnose(X[rows:])
    return 100 * np.mean(new.t2 > pls.t2_limit(0.99)), 100 * np.mean(new.spe > pls.spe_limit(0.99))


def _agreement(name: str, gap: float) -> Figure:
    return Figure(name, gap, goal="1e-8", met=gap <= 1e-8)


def speed() -> Iterator[Figure]:
    tables = {f"fit {count} {shape}": table(*shape) for count, shape in CASES}
    tables |= {f"validate {folds}": table(500, 200) for folds in (10, 500)}
    tables["diagnose"] = table(200, 50)
    arrays = {
        f"{part} {name}": pair[i] for name, pair in tables.items() for i, part in enumerate("XY")
    }
    peer = run_peer("kernel_pls", PEERS, **arrays)

    gaps = []
    for count, shape in CASES:
        key = f"fit {count} {shape}"
        (X, Y), (theirs, expected), pls = tables[key], peer[key], PLS(count)
        name = "Fit, {} x {}, {} response(s)".format(*shape) + ", large means" * (len(shape) > 3)
        name += f", {count} component(s)" * (count != 10)
        yield faster(name, best_seconds(partial(pls.fit, X, Y), 7), "ikpls", theirs, 1)
        gaps.append(np.abs(pls.predict(X[:20]) - expected).max())
    for folds, label, times in [(10, "10 folds", 2), (500, "leave-one-out", 5)]:
        theirs, expected = peer[f"validate {folds}"]
        run = partial(cross_validate, *tables[f"validate {folds}"], 10, folds)
        name = f"Cross-validation, 500 x 200, {label}"
        yield faster(name, best_seconds(run, 7), "ikpls", theirs, times)
        gaps.append(np.abs(run().press / expected - 1).max())
    yield _agreement("Largest difference from ikpls's predictions and relative PRESS", max(gaps))

    X, Y = tables["diagnose"]
    ours = best_seconds(partial(PLS(5).fit(X, Y[:, 0]).diagnose, X[0]), 7, 500)
    yield faster("Prediction, T² and SPE of one row", ours, "pyphi", peer["diagnose"][0], 2)

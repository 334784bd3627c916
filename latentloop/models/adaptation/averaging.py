"""The automatic λ: an average of the models along its path, by their chance of beating λ = 0.

Picking the one that cross-validates best is often worse than recentring, since the pick is as noisy
as the errors that it rests on. An average is never worse than its members are on average.
"""

import numpy as np
from scipy.special import ndtr

from latentloop.models.adaptation.penalty import covariance, gap_spectrum
from latentloop.models.plain import Array
from latentloop.models.pls.pca import principal_axes
from latentloop.models.pls.products import extract

FOLDS = 5
CANDIDATES = 15
# Of the source's variance: a smaller difference between domains, or between errors, is rounding.
ROUNDING = 1e-12


class AveragedPath:
    """A `steer` for the kernel, whose last weights bring `coefficients` into the model's plane.

    `X` and `Y` are the centred labelled rows. `penalty` is the path's median λ by weight, which
    turns the earlier weights. With no sign of a gain, `coefficients` is None.
    """

    def __init__(
        self, X: Array, Y: Array, source: Array, targets: list[Array], n_components: int
    ) -> None:
        self.coefficients: Array | None = None
        self.penalty = 0.0
        spread = covariance(source)
        gaps, self._axes = gap_spectrum([covariance(rows) - spread for rows in targets])
        gaps = gaps / (spread.trace() or 1)
        if gaps.max() <= ROUNDING:
            return
        penalties = _candidates(gaps)
        dampings = 1 / (1 + np.outer(penalties, gaps))
        if not (path := fit_and_validate(X @ self._axes, Y, dampings, n_components)):
            return
        slopes, misses = path[0] @ self._axes.T, path[1]
        shifts = [((slopes - slopes[0]) @ rows.T).var(axis=2).sum(axis=1) for rows in targets]
        chances = _chances(misses, np.max(shifts, axis=0), ROUNDING * Y.var(axis=0).sum())
        if np.isclose(chances.max(), chances[0]):
            return
        self.coefficients = np.tensordot(chances / chances.sum(), slopes, 1).T
        self.penalty = float(np.quantile(penalties, 0.5, weights=chances, method="inverted_cdf"))
        self._damping = 1 / (1 + self.penalty * gaps)
        self._needed = (self.coefficients @ principal_axes(X @ self.coefficients, n_components)).T
        self._free = n_components - len(self._needed)

    def __call__(self, weight: Array, earlier: Array) -> Array:
        if self.coefficients is None:
            return weight
        if len(earlier) < self._free:
            turned = self._axes @ (weight @ self._axes * self._damping)
        else:
            turned = self._needed[len(earlier) - self._free]
        new = np.linalg.qr(np.vstack([earlier, turned]).T)[0][:, -1]
        return new * np.copysign(1, new @ turned)


def _candidates(gaps: Array) -> Array:
    """0, and from the λ that halves a weight along the widest gap to that for the median gap."""
    gaps = gaps[gaps > ROUNDING]
    return np.r_[0, np.geomspace(1 / gaps.max(), 1 / np.median(gaps), CANDIDATES)]


def fit_and_validate(X: Array, Y: Array, dampings: Array, count: int) -> tuple[Array, Array] | None:
    """For each row of `dampings`: the coefficients and the held-out errors, a row a response.

    To damp the weights is to scale the columns by the root of that, so all the fits are plain PLS.
    There is no result if the products do not hold the first model's `count` components.
    """
    width, folds = X.shape[1], min(FOLDS, len(X))
    fold_of = np.arange(len(X)) * folds // len(X)  # in blocks, since neighbours resemble each other
    sizes = np.bincount(fold_of, minlength=folds + 1)  # the last holds out nothing
    real = np.arange(sizes.max()) < sizes[:, None]
    held = np.zeros((*real.shape, width + Y.shape[1]))
    held[real] = np.hstack([X, Y])
    # A fold takes its rows out of the products, and a row more for the mean that is left.
    sums, left = held.sum(axis=1, keepdims=True), (len(X) - sizes)[:, None, None]
    X_out, Y_out = np.split(np.hstack([held, sums / np.sqrt(left)]), [width], axis=2)
    X_held, Y_held = np.split((held + sums / left) * real[..., None], [width], axis=2)
    gram, roots = X.T @ X, np.sqrt(dampings)

    def times_gram(vectors: Array) -> Array:
        rows = vectors[:, :, 0] * roots
        return ((rows @ gram - rows @ X_out.mT @ X_out) * roots)[:, :, None]

    cross = (Y.T @ X - Y_out.mT @ X_out)[:, None] * roots[:, None]
    floor = width * np.finfo(float).eps * (dampings @ gram.diagonal())[:, None]
    parts = extract(cross, times_gram, count, floor)
    if parts.found[-1, 0] < count:
        return None
    sound = (np.arange(count) < parts.found[..., None])[..., None]
    slopes = np.where(sound, parts.y_loadings, 0).mT @ np.where(sound, parts.rotations, 0)
    slopes *= roots[:, None]
    misses = slopes @ X_held.mT[:, None] - Y_held.mT[:, None]
    return slopes[-1], np.moveaxis(misses, 0, 2)[:, :, real]


def _chances(misses: Array, shifts: Array, rounding: float) -> Array:
    """That each model's squared error in the target is below the first's.

    `shifts` is the mean square by which it changes the target's predictions. No label speaks for
    more of a change than the held-out rows show, so the rest counts as error. The comparison is
    not paired, since errors that go together in the source need not in the target.
    """
    errors = np.sum(misses**2, axis=1)
    unvouched = np.maximum(shifts - np.sum((misses - misses[0]) ** 2, axis=1).mean(axis=1), 0)
    means, doubts = errors.mean(axis=1), errors.var(axis=1) / errors.shape[1]
    return ndtr((means[0] - means - unvouched) / (np.sqrt(doubts + doubts[0]) + rounding))

"""Sources of variation that only the target has, and that leak into the prediction."""

import numpy as np

from latentloop.models.adaptation.domains import Domains
from latentloop.models.plain import Array
from latentloop.models.pls.kernel import pls_components
from latentloop.models.pls.pca import principal_axes
from latentloop.models.pls.scaling import column_squares

# How many times the source's variance makes a direction new. Two analysers that measure the same
# samples reach 40, and the directions in which they differ do carry signal.
NEW_VARIANCE = 45
MOST_INTERFERENTS = 5
FEWEST_LABELS = 5


def find_interferents(
    domains: Domains, which: int, Y: Array, n_components: int, labels: Array
) -> Array:
    """Orthonormal columns to which a model of the centred `Y` had better be blind, for one target.

    There are none unless the new variation reaches the prediction, the source can do without those
    directions, and the target's `labels` (NaN for none), if there are enough, agree.
    """
    X, target = domains.source, domains.targets[which]
    nothing = np.empty((X.shape[1], 0))
    old, new = domains.in_columns(which)
    scores, novelty = _new_scores(old, Y, new, n_components)
    scores = scores[:, novelty > NEW_VARIANCE]
    count, freedom = scores.shape[1], len(target) - 1 - scores.shape[1]
    if not count or freedom < 3:
        return nothing
    plain = _coefficients(X, Y, n_components)
    predicted = target @ plain
    leak = _squares(scores.T @ predicted)
    # Blinding costs about what chance alone would leak, so the leak must be clearly more.
    if leak / count <= 4 * (_squares(predicted) - leak) / freedom:
        return nothing
    # A band that has moved looks new from either side, and the source's labels show how much of y
    # goes with it. Blinding would lose that, and pays if the rest of the leak is larger.
    mirrored, lost = _new_scores(new, predicted, old, n_components)
    mirrored = mirrored[:, lost > novelty[0] ** 0.5]  # nearer to as new than to not new at all
    if leak / _squares(predicted) <= 4 * _squares(mirrored.T @ Y) / _squares(Y):
        return nothing
    directions = np.linalg.qr(target.T @ scores)[0]
    blind = _coefficients(X - X @ directions @ directions.T, Y, n_components)
    loss = (_squares(Y - X @ blind) - _squares(Y - X @ plain)) / len(X)
    if loss > min(leak / len(target), 0.25 * _squares(X @ plain) / len(X)):
        return nothing
    known = ~np.isnan(labels).any(axis=1)
    if known.sum() < FEWEST_LABELS:
        return directions
    rows, amounts, grades = (
        each[known] - each[known].mean(axis=0) for each in (target, scores, labels)
    )
    misses = grades - rows @ blind
    if _squares(misses) > _squares(grades - rows @ plain):
        return nothing
    # In a few rows an interferent goes with y by chance, and its direction takes in some of y's.
    borrowed = _chance_slopes(amounts, misses, grades) @ np.linalg.lstsq(Y, X)[0]
    return np.linalg.qr(target.T @ scores - borrowed.T)[0]


def _chance_slopes(amounts: Array, misses: Array, grades: Array) -> Array:
    """The slopes of `misses` on unit scores, as far as they stand out from the noise.

    By chance alone, each has the variance of the `grades`.
    """
    rows, count = amounts.shape
    if rows <= count + 1 or not grades.any():
        return np.zeros((count, misses.shape[1]))
    left = misses - amounts @ np.linalg.lstsq(amounts, misses)[0]
    ridge = _squares(left) / (rows - 1 - count) / (_squares(grades) / (rows - 1))
    return np.linalg.lstsq(amounts.T @ amounts + ridge * np.eye(count), amounts.T @ misses)[0]


def _new_scores(X: Array, Y: Array, target: Array, n_components: int) -> tuple[Array, Array]:
    """Orthonormal target scores, and the ratio of the target's variance to the source's on each."""
    count = max(1, min(2 * n_components + 2, len(X) // 2 - 1, X.shape[1]))
    floor = 1e-10 * column_squares(X) / len(X) + ~X.any(axis=0)
    # In units of each column's noise, the source is a generous model's plane and a ball of
    # residuals. The second round keeps noisy columns from blurring the quiet ones.
    noise = np.ones(X.shape[1])
    for _ in range(2):
        generous = pls_components(X / noise, Y, count)
        loadings = generous.loadings * noise[:, None]
        residuals = (X - generous.scores @ loadings.T) / (len(X) - 1) ** 0.5
        noise = np.sqrt(column_squares(residuals) + floor)
    residuals /= noise
    ball = residuals @ residuals.T if len(X) < len(noise) else residuals.T @ residuals
    noise *= max(float(np.linalg.norm(ball)), 1.0) ** 0.5
    plane = loadings * generous.scores.std(axis=0, ddof=1) / noise[:, None]
    axes, spreads, _ = np.linalg.svd(plane, full_matrices=False)
    whitened = target / noise
    whitened -= whitened @ axes * (1 - 1 / np.hypot(1, spreads)) @ axes.T
    scores = whitened @ principal_axes(whitened, MOST_INTERFERENTS)
    squares = column_squares(scores)
    return scores / np.sqrt(squares), squares / (len(target) - 1)


def _coefficients(X: Array, Y: Array, n_components: int) -> Array:
    parts = pls_components(X, Y, n_components)
    return parts.rotations @ parts.y_loadings.T


def _squares(values: Array) -> float:
    return float((values**2).sum())

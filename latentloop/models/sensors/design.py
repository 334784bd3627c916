"""Delayed copies of tags, normalised spectra, and folds that respect time."""

import numpy as np

from latentloop.models.inputs import check_count
from latentloop.models.plain import Array
from latentloop.models.splits import Folds, first_copies


def every_delay(tags: int, max_delay: int) -> tuple[Array, Array]:
    """The tag and the delay of each candidate column, with each tag's delays side by side."""
    return np.divmod(np.arange(tags * (max_delay + 1)), max_delay + 1)


def delayed(X: Array, rows: Array, tags: Array, delays: Array) -> Array:
    """`X[row - delay, tag]` for each of `rows`, and NaN where that is before the first row."""
    if not delays.any():
        return X[np.ix_(rows, tags)]
    earlier = rows[:, None] - delays
    values = X[np.maximum(earlier, 0), tags]
    values[earlier < 0] = np.nan
    return values


def with_delays(X: Array, max_delay: int) -> Array:
    """Each column at delays 0 to `max_delay`, for the rows from `max_delay` on."""
    X = np.asarray(X, dtype=float)
    check_count("max_delay", max_delay, 0, len(X) - 1)
    return delayed(X, np.arange(max_delay, len(X)), *every_delay(X.shape[1], max_delay))


def standard_normal_variate(X: Array) -> Array:
    """Centre and scale each row by itself, which removes a spectrum's offset and gain."""
    present = np.isfinite(X)
    with np.errstate(invalid="ignore", divide="ignore"):
        count = present.sum(axis=-1, keepdims=True)
        centred = X - X.sum(axis=-1, keepdims=True, where=present) / count
        spread = np.sqrt((centred**2).sum(axis=-1, keepdims=True, where=present) / (count - 1))
        return np.where(spread > 0, centred / spread, np.nan)


def shuffled(X: Array, rng: np.random.Generator) -> Array:
    """A random order of the rows in which copies stay neighbours, and so share a block."""
    return np.argsort(rng.permutation(len(X))[first_copies(X)], kind="stable")


def blocks(times: Array, count: int, gap: int = 0) -> Folds:
    """Runs of neighbouring rows as test sets. Training rows within `gap` of one are left out."""
    folds = []
    for test in np.array_split(np.arange(len(times)), min(count, len(times))):
        train = np.flatnonzero((times < times[test[0]] - gap) | (times > times[test[-1]] + gap))
        if len(train) < 3:
            raise ValueError(
                f"{len(times)} rows are too few to validate in {count} blocks"
                + (f" that lie over {gap} samples apart; use shorter delays" if gap else "")
            )
        folds.append((train, test))
    return folds

"""A small fault model's work on an ordinary row, as one matrix.

On a few dozen values each call of numpy takes longer than its arithmetic, so a stream saves most
of its time by making one product of what `FaultStream` otherwise does in twenty steps.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latentloop.models.plain import Array

if TYPE_CHECKING:
    from latentloop.models.faults.model import FaultModel

_MOST_CELLS = 40_000


class Shortcut(NamedTuple):
    """`matrix` acts on the smoothed error, the past, a one and the centred row, end to end.

    The slices are the parts of the product. `checks` holds the whitened error, the whitened
    smoothed error, and each variable's distance from its mean as a share of its limit.
    """

    matrix: Array
    checks: slice
    error: slice
    smooth: slice
    past: slice
    values: slice
    zeros: Array


def shortcut(model: "FaultModel") -> Shortcut | None:
    count, width, size = model.n_variables, len(model.mean), model.filter.shape[1]
    if (size + 6 * count) * (size + count) > _MOST_CELLS:
        return None
    edges = np.cumsum([count, size - width, 1])
    before, past, one, centred = np.split(np.eye(count + size + 1), edges)
    window = np.vstack((past, centred / model.scale[:, None]))
    error = model.filter @ window - model.offset[:, None] * one
    smooth = (1 - model.smoothing) * before + model.smoothing * error
    values = window[-count:]
    white = model.error_whitener.T @ error, model.smooth_whitener.T @ smooth
    checks = np.vstack((*white, model.range_weights[:, None] * values))
    parts = [checks, error, smooth, window[width:], values]
    ends = np.cumsum([len(part) for part in parts]).tolist()
    return Shortcut._make((np.vstack(parts), *map(slice, [0, *ends], ends), np.zeros(count)))

"""Repairs of many rows at once, for those that the model's box does not hold back.

Within the training range alone, the least move is a clipped multiple of the limits' normals. Where
that also lies in the box it is the repair, and no program need be solved.
"""

from collections.abc import Sequence

import numpy as np

from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.program import INSIDE
from latentloop.models.plain import Array

_ROUNDS = 12


def plain_repairs(
    model: ClassModel, X: Array, margin: float, fixed: Sequence[int], summed: Array
) -> Array:
    """What `repair` makes of each defective row, or NaN where it must be asked.

    The variables at `fixed` stay, and so does the sum of those that are 1 in `summed`.
    """
    scale, free = model.pls.x_scale, ~np.isin(np.arange(X.shape[1]), fixed)
    normals = np.array([model.coefficients / model.response_sd, summed]) * scale * free
    normals[1] /= np.linalg.norm(normals[1]) or 1.0
    wanted = np.zeros((len(X), 2))
    wanted[:, 0] = (model.threshold - model.response(X)) / model.response_sd + margin + INSIDE
    low, high = ((end - X) / scale * free for end in (model.domain_lower, model.domain_upper))
    products = (normals[:, None] * normals).reshape(4, -1).T
    pulls, pending = np.zeros_like(wanted), np.arange(len(X))
    movable = np.ones(X.shape)
    miss = wanted
    # Newton's method on the two multipliers. It ends once the clipped variables stay the same.
    for _ in range(_ROUNDS):
        slopes = (movable @ products).reshape(-1, 2, 2) + 1e-12 * np.eye(2)
        pulls[pending] += np.linalg.solve(slopes, miss[:, :, None])[:, :, 0]
        unclipped = pulls[pending] @ normals
        moves = unclipped.clip(low[pending], high[pending])
        miss = wanted[pending] - moves @ normals.T
        unmet = np.abs(miss).max(axis=1) > 1e-9
        pending, miss, movable = pending[unmet], miss[unmet], (moves == unclipped)[unmet]
    rows = np.where(
        free, (X + pulls @ normals * scale).clip(model.domain_lower, model.domain_upper), X
    )
    found = model.is_valid(rows) & (pulls[:, 0] > 0) & model.informative
    found[pending] = False
    return np.where(found[:, None], rows, np.nan)

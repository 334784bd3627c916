"""The moves that inputs may make: along which directions, and how far in one sample."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from latentloop.models.plain import Array


def free_directions(equalities: ArrayLike | None, scale: Array) -> Array:
    """An orthonormal basis, in units of `scale`, of the moves that keep `equalities @ u` as it is.

    An input whose scale is zero does not move.
    """
    rows = np.array([] if equalities is None else equalities, dtype=float, ndmin=2)
    if rows.size and (rows.shape[1:] != scale.shape or not np.isfinite(rows).all()):
        raise ValueError(f"each equality needs {len(scale)} finite numbers, unlike {rows.tolist()}")
    still = np.eye(len(scale))[scale == 0]
    rows = np.vstack([rows * scale, still]) if rows.size else still
    rows = rows[rows.any(axis=1)]
    return null_space(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def toward(goal: Array, previous: Array, rate: Array, via: Array | None = None) -> Array:
    """As far toward `goal` as `rate` allows in one sample, in a line so that equalities hold.

    The line starts at `via` if given, which must be within `rate` of `previous`.
    """
    over = np.abs(goal - previous) > rate
    if not over.any():
        return goal
    start = previous if via is None else via
    move = goal - start
    room = rate - np.sign(move) * (start - previous)
    return start + np.min(room[over] / np.abs(move[over]), initial=1.0) * move

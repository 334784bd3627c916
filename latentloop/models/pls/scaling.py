"""Centring and scaling, with constant columns left harmless."""

import numpy as np

from latentloop.models.plain import Array

# A spread this small beside a column's mean is rounding error.
ROUNDING = 1e-14


def column_squares(X: Array) -> Array:
    return np.einsum("ij,ij->j", X, X)


def standardise(X: Array, scale: bool = True) -> tuple[Array, Array, Array]:
    """A centred and scaled copy of `X`, its means and its scales (1 for a constant column)."""
    return standardise_fully(X, scale)[:3]


def standardise_fully(X: Array, scale: bool) -> tuple[Array, Array, Array, Array]:
    """`standardise`, and then the variance of each column of the copy."""
    rows = len(X)
    mean = np.ones(rows) @ X / rows
    centred = X - mean
    spread = np.sqrt(column_squares(centred) / max(rows - 1, 1))
    if not np.isfinite(spread).all():
        column = int(np.isfinite(spread).argmin())
        raise ValueError(f"Column {column} holds {np.abs(X[:, column]).max():g}, too large to fit.")
    # The mean of many rows is itself rounded, which alone would pass for a spread.
    doubtful = np.flatnonzero(spread <= ROUNDING * rows * np.abs(mean))
    if len(doubtful):
        span = np.ptp(X[:, doubtful], axis=0)
        constant = doubtful[span <= ROUNDING * np.abs(mean[doubtful])]
        mean[constant], centred[:, constant], spread[constant] = X[0, constant], 0, 0
    if not scale:
        return centred, mean, np.ones_like(mean), spread**2
    scales = spread + (spread == 0)
    centred *= 1 / scales
    return centred, mean, scales, spread / scales

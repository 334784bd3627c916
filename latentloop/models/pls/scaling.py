"""Centring and scaling, with constant columns left harmless."""

import numpy as np

from latentloop.models.plain import Array

# A spread this small beside a column's mean is rounding error.
ROUNDING = 1e-13


def standardise(X: Array, scale: bool = True) -> tuple[Array, Array, Array]:
    """A centred and scaled copy of `X`, its means and its scales (1 for a constant column)."""
    mean = X.mean(axis=0)
    centred = X - mean
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(X) - 1))
    constant = spread <= ROUNDING * np.abs(mean)
    centred[:, constant] = 0
    scales = np.where(constant | (not scale), 1.0, spread)
    return centred / scales, mean, scales

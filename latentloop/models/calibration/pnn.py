"""Specht's probabilistic neural network (Neural Networks 3:109, 1990)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from latentloop.models.plain import Array

MOST_TUNING_ROWS = 1000


@dataclass
class PNNModel:
    """A Gaussian of one `width` on each training row. Classes are numbered from 0."""

    rows: Array
    classes: Array
    width: float

    def probabilities(self, Z: Array) -> Array:
        """Each class's share of the density, so a common class starts ahead."""
        members = np.eye(self.classes.max() + 1)[self.classes]
        return np.concatenate([_shares(d, members, self.width) for d in _distances(Z, self.rows)])

    def predict(self, Z: Array) -> Array:
        return self.probabilities(Z).argmax(axis=1)


def fit_pnn(Z: Array, classes: Array) -> PNNModel:
    """Choose the width with the least leave-one-out Brier score, on scaled rows `Z`."""
    tried = slice(None, None, len(Z) // MOST_TUNING_ROWS + 1)
    members = np.eye(classes.max() + 1)[classes]
    widths, shares = np.sqrt(Z.shape[1]) * np.geomspace(0.03, 1, 12), []
    for distances in _distances(Z[tried], Z):
        # Copies of a row leave with it, or they would favour the narrowest width.
        distances[distances < 1e-9 * Z.shape[1]] = 1e30
        shares.append([_shares(distances, members, width) for width in widths])
    errors = ((np.concatenate(shares, axis=1) - members[tried]) ** 2).sum(axis=(1, 2))
    return PNNModel(Z, classes, float(widths[errors.argmin()]))


def _shares(distances: Array, members: Array, width: float) -> Array:
    exponents = (distances.min(axis=1, keepdims=True) - distances) * (0.5 / width**2)
    # A power that underflows takes many times as long, and counts for nothing either way.
    densities = np.exp(np.maximum(exponents, -100, out=exponents), out=exponents) @ members
    return densities / densities.sum(axis=1, keepdims=True)


def _distances(Z: Array, rows: Array) -> Iterator[Array]:
    """Squared distances, for a few rows of `Z` at a time."""
    megabytes = max(2, len(rows) // 2000)
    return pairwise_distances_chunked(Z, rows, working_memory=megabytes, squared=True)

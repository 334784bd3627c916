"""Specht's probabilistic neural network (Neural Networks 3:109, 1990)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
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
        weights = (softmax(-d / (2 * self.width**2), axis=1) for d in _distances(Z, self.rows))
        return np.concatenate([chunk @ members for chunk in weights])

    def predict(self, Z: Array) -> Array:
        return self.probabilities(Z).argmax(axis=1)


def fit_pnn(Z: Array, classes: Array) -> PNNModel:
    """Choose the width with the least leave-one-out Brier score, on scaled rows `Z`."""
    tried = slice(None, None, len(Z) // MOST_TUNING_ROWS + 1)
    members = np.eye(classes.max() + 1)[classes]
    distances = np.concatenate(list(_distances(Z[tried], Z)))
    # Copies of a row leave with it, or they would favour the narrowest width.
    distances[distances < 1e-9 * Z.shape[1]] = 1e30
    widths = np.sqrt(Z.shape[1]) * np.geomspace(0.03, 1, 12)
    errors = [
        ((softmax(-distances / (2 * width**2), axis=1) @ members - members[tried]) ** 2).sum()
        for width in widths
    ]
    return PNNModel(Z, classes, float(widths[np.argmin(errors)]))


def _distances(Z: Array, rows: Array) -> Iterator[Array]:
    return pairwise_distances_chunked(Z, rows, working_memory=32, squared=True)

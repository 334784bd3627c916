"""A bank of Kalman filters for a level that wanders, and may step when a batch begins."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from latentloop.models.plain import Array

# The level's variance from reading to reading, and from batch to batch, over that of the noise.
_WANDER, _STEP = np.array(list(product([0.002, 0.03, 0.3, 5.0], [0.0, 3.0, 40.0]))).T
MEMORY = 20


def _unset() -> Array:
    return np.zeros(0)


@dataclass
class LevelFilter:
    """Each view, which is a weighted sum of the variables, trusts the filters by their likelihood.

    So a steady level is averaged for long, and a step is believed within two readings.
    """

    levels: Array = field(default_factory=_unset)  # by filter and variable
    variances: Array = field(default_factory=_unset)
    log_variances: Array = field(default_factory=_unset)
    squares: Array = field(default_factory=_unset)  # of the standardised errors, by filter and view
    weight: float = 0.0  # the readings that those two sums stand for

    def update(self, reading: Array, views: Array, new_batch: float) -> None:
        """`new_batch` is the share of a batch's step that is due. NaN leaves a level as it is."""
        if not self.levels.size:
            self.levels, self.variances = np.tile(reading, (len(_STEP), 1)), np.ones(len(_STEP))
            return
        if not np.isfinite(errors := reading - self.levels).all():
            self.levels = np.where(np.isnan(self.levels), reading, self.levels)
            errors = np.nan_to_num(errors)
        total = self.variances + _WANDER + new_batch * _STEP + 1
        self.variances = 1 - 1 / total
        self.levels = self.levels + self.variances[:, None] * errors
        squares = (errors @ views.T) ** 2 / total[:, None]
        if squares.shape != self.squares.shape:
            self.squares, self.log_variances, self.weight = 0 * squares, 0 * total, 0.0
        kept = 1 - 1 / MEMORY
        self.squares = kept * self.squares + squares
        self.log_variances = kept * self.log_variances + np.log(total)
        self.weight = kept * self.weight + 1

    def level(self, view: int) -> Array:
        """Every variable's level, as is best for one view."""
        if view >= self.squares.shape[-1]:
            return self.levels.mean(axis=0)
        unlikely = self.log_variances + self.weight * np.log(self.squares[:, view] + 1e-300)
        trust = np.exp((unlikely.min() - unlikely) / 2)
        return trust @ self.levels / trust.sum()

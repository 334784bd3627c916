"""Notices that the plant no longer answers its inputs as the model says.

A load also pulls the plant away from the model, and feedback then moves the inputs with it. So
only spans in which both the plant and the model moved count, and several must miss in a row.
"""

from dataclasses import dataclass, field

import numpy as np

from latentloop.models.history import History
from latentloop.models.plain import Array

_SD_PER_MEDIAN = 1.4826
# In standard deviations of the usual change in the model's error from one span to the next.
_CLEAR = 5.0
_TOLERATED_SHARE = 0.25
_MOVES_KEPT, _MISSES_NEEDED = 5, 4


@dataclass
class MismatchWatch:
    span: int  # samples, about as long as the plant takes to answer
    rows: History = field(default_factory=lambda: History(1))
    last_means: Array | None = None
    error_changes: History = field(default_factory=lambda: History(60))
    missed: list[bool] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows.capacity = self.span

    def update(self, measured: Array, expected: Array) -> bool:
        """Take a sample, and say whether the evidence of a mismatch is now complete."""
        self.rows.add(np.concatenate((measured, expected)))
        if self.rows.count % self.span:
            return False
        means = np.ma.masked_invalid(self.rows.last()).mean(axis=0).filled(np.nan)
        before, self.last_means = self.last_means, means
        if before is None or np.isnan(means - before).any():
            return False
        plant, model = np.split(means - before, 2)
        self.error_changes.add(plant - model)
        usual = _SD_PER_MEDIAN * np.median(np.abs(self.error_changes.last()), axis=0)
        scale = np.maximum(usual, 1e-9 * np.abs(means[: len(usual)]) + 1e-100)
        moved, predicted, error = (np.abs(v / scale).max() for v in (plant, model, plant - model))
        if min(moved, predicted) > _CLEAR:
            miss = bool(error > max(_CLEAR, _TOLERATED_SHARE * predicted))
            self.missed = [*self.missed, miss][-_MOVES_KEPT:]
        return sum(self.missed) >= _MISSES_NEEDED

"""Notices that the plant no longer answers its inputs as the model says.

A load also pulls the plant away from the model, and feedback then moves the inputs with it. So
only spans in which both the plant and the model moved count, and most of the last few must miss.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import Response
from latentloop.models.history import History
from latentloop.models.means import column_means
from latentloop.models.plain import Array

# In standard deviations of the usual change in the model's error from one span to the next.
_CLEAR = 5.0
_TOLERATED_SHARE = 0.25
_MOVES_KEPT, _MISSES_NEEDED = 4, 3
# A load and the correction that it calls for are over within this many spans, and count once.
_SPANS_PER_MOVE = 5


@dataclass
class MismatchWatch:
    """Compares the means of spans that are about as long as the plant takes to answer."""

    span: History
    usual: Array
    last_means: Array | None = None
    missed: list[bool] = field(default_factory=list)
    spans_since_move: int = _SPANS_PER_MOVE
    began: list[int] = field(default_factory=list)  # the samples taken before each of those moves

    @classmethod
    def learn(cls, model: DynamicModel, measured: Array, expected: Array) -> Self:
        """Take the usual errors from rows on which the model is taken to hold."""
        length = int(max(min(Response(model).lags.max(), len(measured) / 4), 1))
        spans = np.split((measured - expected)[len(measured) % length :], len(measured) // length)
        changes = np.ma.masked_invalid(np.diff([column_means(span) for span in spans], axis=0))
        usual = np.sqrt((changes**2).mean(axis=0)).filled(0)
        # With no noise at all, errors of a hundredth of the outputs' range are still no matter.
        return cls(History(length), np.maximum(usual, 0.002 * np.ptp(expected, axis=0)) + 1e-100)

    @property
    def samples_since_change(self) -> int:
        """From the first move that missed, by when the plant had changed."""
        moves = zip(reversed(self.began), reversed(self.missed), strict=False)
        return max((self.span.count - at for at, missed in moves if missed), default=0)

    def update(self, measured: Array, expected: Array) -> bool:
        """Take a sample, and say whether the evidence of a mismatch is now complete."""
        self.span.add(np.concatenate((measured, expected)))
        if self.span.count % self.span.capacity:
            return False
        before, self.last_means = self.last_means, column_means(self.span.last())
        if before is None:
            return False
        plant, model = (self.last_means - before).reshape(2, -1) / self.usual
        moved, predicted, error = np.nan_to_num(np.abs([plant, model, plant - model])).max(axis=1)
        self.spans_since_move += 1
        if min(moved, predicted) > _CLEAR:
            if self.spans_since_move >= _SPANS_PER_MOVE:
                self.missed, self.spans_since_move = [*self.missed, False][-_MOVES_KEPT:], 0
                self.began = [*self.began, self.span.count - 2 * self.span.capacity][-_MOVES_KEPT:]
            self.missed[-1] |= bool(error > max(_CLEAR, _TOLERATED_SHARE * predicted))
        return sum(self.missed) >= _MISSES_NEEDED

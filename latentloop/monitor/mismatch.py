"""Notices that the plant no longer answers its inputs as the model says.

A load also pulls the plant away from the model, and feedback then moves the inputs with it. So a
move counts only if it was asked for, while the plant was keeping to the model. Most of the last few
must miss, and alike: a gain that bends with the operating point has not changed.
"""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.history import History
from latentloop.models.means import column_means
from latentloop.models.plain import Array

# In standard deviations of the usual change in the model's error from one span to the next.
_CLEAR = 5.0
_TOLERATED_SHARE = 0.25
_MOVES_KEPT, _MISSES_NEEDED = 4, 3
# The spans within which a move starts once it is asked for, and those over which it is judged.
_SPANS_TO_START, _SPANS_PER_MOVE = 2, 3
# The cosine from which two moves are along one line.
_ALIKE = 0.7


@dataclass
class Move:
    """The model's change over the whole move, and its error, in usual errors."""

    began: int  # the samples taken before it
    predicted: Array
    error: Array
    missed: bool = False

    def contradicts(self, other: "Move") -> bool:
        along = self.predicted @ other.predicted
        alike = abs(along) > _ALIKE * np.linalg.norm(self.predicted) * np.linalg.norm(
            other.predicted
        )
        # A move that came out right in the end was only early or late, and says nothing of a gain.
        clear = min(np.abs(self.error).max(), np.abs(other.error).max()) > _CLEAR
        return bool(alike and clear and along * (self.error @ other.error) < 0)


@dataclass
class MismatchWatch:
    """Compares the means of spans that are about as long as the plant takes to answer."""

    span: History
    usual: Array
    last_means: Array | None = None
    moves: list[Move] = field(default_factory=list)
    spans_since_move: int = _SPANS_PER_MOVE
    spans_to_start: int = 0
    disturbed: bool = False  # whether the last span had an error with no move to account for it

    @classmethod
    def learn(cls, model: DynamicModel, measured: Array, expected: Array) -> Self:
        """Take the usual errors from rows on which the model is taken to hold."""
        length = int(max(min(StepResponse(model).lags.max(), len(measured) / 4), 1))
        spans = np.split((measured - expected)[len(measured) % length :], len(measured) // length)
        changes = np.ma.masked_invalid(np.diff([column_means(span) for span in spans], axis=0))
        usual = np.sqrt((changes**2).mean(axis=0)).filled(0)
        # With no noise at all, errors of a hundredth of the outputs' range are still no matter.
        return cls(History(length), np.maximum(usual, 0.002 * np.ptp(expected, axis=0)) + 1e-100)

    @property
    def samples_since_change(self) -> int:
        """From the first move that missed, by when the plant had changed."""
        return max((self.span.count - move.began for move in self.moves if move.missed), default=0)

    def expect_move(self) -> None:
        self.spans_to_start = _SPANS_TO_START

    def update(self, measured: Array, expected: Array) -> bool:
        """Take a sample, and say whether the evidence of a mismatch is now complete."""
        self.span.add(np.concatenate((measured, expected)))
        if self.span.count % self.span.capacity:
            return False
        before, self.last_means = self.last_means, column_means(self.span.last())
        if before is None:
            return False
        plant, model = np.nan_to_num((self.last_means - before).reshape(2, -1) / self.usual)
        moved, predicted, error = np.abs([plant, model, plant - model]).max(axis=1)
        self.spans_since_move += 1
        clear, asked = min(moved, predicted) > _CLEAR, self.spans_to_start and not self.disturbed
        if clear and asked and self.spans_since_move >= _SPANS_PER_MOVE:
            move = Move(self.span.count - 2 * self.span.capacity, 0 * model, 0 * model)
            self.moves, self.spans_since_move = [*self.moves, move][-_MOVES_KEPT:], 0
        judging = self.spans_since_move < _SPANS_PER_MOVE
        if judging:
            move = self.moves[-1]
            move.predicted, move.error = move.predicted + model, move.error + plant - model
            move.missed |= bool(clear and error > max(_CLEAR, _TOLERATED_SHARE * predicted))
        self.spans_to_start = max(self.spans_to_start - 1, 0)
        # After a miss, a wrong model accounts for an error as well as a load does.
        explained = judging or any(move.missed for move in self.moves[-1:])
        self.disturbed = bool(error > max(_CLEAR, predicted) and not explained)
        misses = [move for move in self.moves if move.missed]
        if len(misses) < _MISSES_NEEDED or self.spans_since_move < _SPANS_PER_MOVE - 1:
            return False
        return not any(one.contradicts(other) for one, other in combinations(misses, 2))

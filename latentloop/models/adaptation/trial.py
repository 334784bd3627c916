"""Trying an adapted model on lab results that it was not told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latentloop.models.classes.model import DEFECTIVE, GOOD, ClassModel
from latentloop.models.plain import Array

FOLDS = 5
FEWEST_TO_CONFIRM = 5
# The rows that are picked for grading are the hardest, so a sound model gets some of them wrong.
LEAST_RIGHT = 0.7


def held_out(grades: Array, predict: Callable[[Array], Any]) -> Array:
    """Each graded row's prediction from an adaptation that was not told its grade."""
    graded = np.flatnonzero(~np.isnan(grades).reshape(len(grades), -1).all(axis=1))
    results = np.full(grades.shape, np.nan)
    for fold in range(FOLDS if len(graded) >= FEWEST_TO_CONFIRM else 0):
        hidden, known = graded[fold::FOLDS], grades.copy()
        known[hidden] = np.nan
        results[hidden] = predict(known)[hidden]
    return results


def calls(model: ClassModel, X: Array) -> Array:
    """The verdicts in the form of grades: 1 for good, 0 for defective and NaN for unknown."""
    verdicts = model.judge(X).verdict
    return np.select([verdicts == GOOD, verdicts == DEFECTIVE], [1.0, 0.0], np.nan)


@dataclass(frozen=True)
class Tally:
    """How a model's `calls` fared against the grades. An unknown is not right."""

    grades: int
    right: int
    defects: int
    defects_passed: int

    @classmethod
    def of(cls, called: Array, grades: Array) -> Self:
        failed = grades == 0
        counts = ~np.isnan(grades), called == grades, failed, failed & (called == 1)
        return cls(*(int(each.sum()) for each in counts))

    @property
    def sound(self) -> bool:
        """Mostly right, and not by calling everything good."""
        enough = self.grades >= FEWEST_TO_CONFIRM and self.right >= LEAST_RIGHT * self.grades
        return enough and 2 * self.defects_passed <= self.defects

"""Trying an adapted model on lab results that it was not told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latentloop.models.classes.model import GOOD, ClassModel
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
    """The model's word in the form of grades: 1 for good, 0 for defective and NaN for unknown.

    A row on the plane but far down the defective side counts as defective, although it is outside
    the box. Otherwise no model could be confirmed during a large drop, and none would mend it.
    """
    found = model.judge(X)
    poor = (found.response < model.threshold) & (found.spe <= model.spe_limit) & model.informative
    return np.select([found.verdict == GOOD, poor], [1.0, 0.0], np.nan)


@dataclass(frozen=True)
class Tally:
    """How a model's `calls` fared against the grades. An unknown is not right."""

    grades: int
    right: int
    defects: int
    defects_right: int

    @classmethod
    def of(cls, called: Array, grades: Array) -> Self:
        failed = grades == 0
        counts = ~np.isnan(grades), called == grades, failed, failed & (called == 0)
        return cls(*(int(each.sum()) for each in counts))

    @property
    def sound(self) -> bool:
        """Mostly right, and not by calling everything the same."""
        enough = self.grades >= FEWEST_TO_CONFIRM and self.right >= LEAST_RIGHT * self.grades
        passes, passes_right = self.grades - self.defects, self.right - self.defects_right
        # With a class's only grade held out nothing tells of that class, so a little goes free.
        catches = 2 * self.defects_right >= self.defects - 1
        return enough and catches and 2 * passes_right >= passes - 2

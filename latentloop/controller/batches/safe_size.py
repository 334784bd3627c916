"""How large a plant test may be, for a stated risk of a defect."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr, ndtr

from latentloop.bus.grading import limit_grades
from latentloop.bus.messages import Batch, Lab, Unit
from latentloop.models.plain import Array

# In excitations: the first size, and the most by which a size exceeds those that the lab has seen.
FIRST, GROWTH = 1 / 16, 2.0
FEWEST_RESULTS, KEPT_RESULTS = 3, 60
# In units of the room: a batch's own standard deviation, and what a full-sized test adds.
_OWN, _ADDED = (
    each.ravel() for each in np.meshgrid(np.geomspace(0.01, 2, 20), np.geomspace(0.1, 30, 20))
)
# Before any result: a full-sized test takes about the room, give or take a factor of two.
_PRIOR = -((np.log(_ADDED) / np.log(2)) ** 2) / 2
_SIZES = np.geomspace(FIRST / 8, 1, 57)
# Successive lots resemble each other, so each result counts as less than one.
_WORTH = 0.7
# The share of a plant's own defects that a test may add too. Less is lost in its variation.
_OF_OWN = 0.3


@dataclass
class SafeSize:
    """A batch made under a test of size s has the variance own² + (added s)² about its usual room.

    Both are learnt from the lab, by Bayes' rule on a grid. So it needs no model of the plant.
    """

    size: float = FIRST
    most: float = 1.0  # the size that the outputs' own limits allow
    squares: float = 0.0  # of the running batch's sizes
    # By batch: its size, its recipe, and the limits that the lab has told of so far.
    awaited: dict[int, tuple[float, str, list[str]]] = field(default_factory=dict)
    # By limit: each batch's size, room (NaN with no number) and grade.
    results: dict[str, list[tuple[float, float, bool]]] = field(default_factory=dict)
    shape: Array | None = None  # turns plain PRBS into the test's moves, both in excitations

    def reshape(self, exposure: Array, free: Array) -> None:
        """Share the same risk equally among the `free` directions, so the harmless ones move most.

        A move v is expected to take the squared share `v @ exposure @ v` of the room.
        """
        squares, turns = np.linalg.eigh(free.T @ exposure @ free)
        factors = np.sqrt(
            squares.mean() / np.maximum(squares, min(self.size, self.most) ** 2 * squares.mean())
        )
        self.shape = free @ turns * factors @ (free @ turns).T

    def batch_ended(self, batch: Batch, held: bool = False) -> None:
        """A batch that was `held` at one move throughout had the present size."""
        size = (self.squares / max(batch.step - batch.first_step + 1, 1)) ** 0.5
        size = self.size if held else size
        self.awaited[batch.batch], self.squares = (min(size, 1), batch.recipe, []), 0.0
        if len(self.awaited) > 3 * KEPT_RESULTS:
            del self.awaited[next(iter(self.awaited))]

    def graded(self, grade: Lab, unit: Unit, risk: float | None) -> None:
        """With no `risk`, as between tests, the result is only kept."""
        if grade.batch not in self.awaited:
            return
        size, recipe, heard = self.awaited[grade.batch]
        for limit, told in limit_grades(grade, unit, recipe).items():
            if limit not in heard:
                heard.append(limit)
                result = size, told.room, told.passed
                self.results[limit] = [*self.results.get(limit, []), result][-KEPT_RESULTS:]
        if len(heard) == len(unit.limits):
            del self.awaited[grade.batch]
        known = [np.array(rows) for rows in self.results.values() if len(rows) >= FEWEST_RESULTS]
        if known and risk:
            seen = min(rows[:, 0].max() for rows in known)
            added = sum(_added_risk(*rows.T) for rows in known)
            safe = np.logical_and.accumulate(added <= risk) & (
                1.01 * max(GROWTH * seen, FIRST) >= _SIZES
            )
            self.size = float(_SIZES[max(safe.sum() - 1, 0)])


def _added_risk(sizes: Array, rooms: Array, passed: Array) -> Array:
    """For each of `_SIZES`, the expected rise in the share of batches that fail one limit."""
    if (given := np.isfinite(rooms)).sum() >= FEWEST_RESULTS:
        rooms = rooms[given] / (np.sqrt(np.mean(rooms[given] ** 2)) or 1)
        weights = 1 / (_OWN[:, None] ** 2 + np.outer(_ADDED, sizes[given]) ** 2)
        unsure = 1 / weights.sum(axis=1)
        room = weights @ rooms * unsure
        misfit = (weights * (rooms - room[:, None]) ** 2 - np.log(weights)).sum(axis=1)
        likely = (np.log(unsure) - misfit) / 2
    else:
        room, unsure = np.ones(len(_OWN)), np.zeros(len(_OWN))
        sds = np.hypot(_OWN[:, None], np.outer(_ADDED, sizes))
        likely = log_ndtr((2 * passed - 1) / sds).sum(axis=1)
    belief, own = np.exp(_WORTH * (likely - likely.max()) + _PRIOR), _OWN**2 + unsure
    failing = ndtr(-room / np.sqrt(own + np.outer(np.r_[0, _SIZES], _ADDED) ** 2))
    return (np.abs(failing[1:] - failing[0]) - _OF_OWN * failing[0]) @ belief / belief.sum()

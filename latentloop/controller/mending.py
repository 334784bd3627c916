"""Finds the move from nominal that mends the forecast batch, or a bounded step toward that."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentloop.controller import margins
from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.repair import Repair, repair, step_back
from latentloop.models.plain import Array

# One step in the dark, as a share of each actuator's excitation.
BOUNDED_STEP = 0.75
# In excitations: how far to go for more room between two limits, and more for each unit of caution.
DETOUR, DETOUR_PER_CAUTION = 1.0, 2.5


@dataclass
class Mending:
    """`x_free` is the batch that nominal settings would make, and `margin` is for each model."""

    models: list[ClassModel]
    x_free: Array
    margin: Array
    excitation: Array
    freedom: dict[str, Any]

    def repair(self, caution: float) -> Repair:
        """Between two limits: the repair that shares their room, and a short detour for more."""
        shared = self._shared
        near = self._least(shared)
        if near.feasible and (shared < self.margin).any():
            reach = (DETOUR + DETOUR_PER_CAUTION * caution) * self.excitation
            for far in map(self._least, (self.margin, (self.margin + shared) / 2)):
                if far.feasible:
                    return _toward(near, far, reach)
        return near

    def step(self, present: Array) -> Repair:
        """A step from `present`. It pays for its distance from nominal, so none pile up idly."""
        longest, freedom = BOUNDED_STEP * self.excitation, self.freedom
        ends = np.clip([present - longest, present + longest], freedom["lower"], freedom["upper"])
        near = freedom | {"lower": ends[0], "upper": ends[1]}
        found = step_back(self.models, self.x_free, margin=self._shared, max_step=np.inf, **near)
        if ((ends[0] <= found.move) & (found.move <= ends[1])).all():
            return found
        return replace(found, x=self.x_free + freedom["directions"] @ present, move=present)

    @cached_property
    def _shared(self) -> Array:
        return margins.narrowed(self.models, self.x_free, self.margin)

    def _least(self, margin: Array) -> Repair:
        return repair(self.models, self.x_free, margin=margin, **self.freedom)


def _toward(near: Repair, far: Repair, reach: Array) -> Repair:
    """As far from one repair to another as `reach` allows. All between them are repairs too."""
    share = 1 / max(np.abs((far.move - near.move) / reach).max(), 1)
    x, move = near.x + share * (far.x - near.x), near.move + share * (far.move - near.move)
    return Repair(True, x, move)

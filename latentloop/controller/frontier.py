"""How far a correction may push.

A class model is a plane, so it promises that further is always better, which no plant keeps up.
Batches made while correcting then stretch the model's own domain, a little at every refit. The
frontier stays where the first model's batches ended, and yields only to lasting need.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from latentloop.controller.forecast import MANY_FEATURES
from latentloop.models.classes.model import ClassModel
from latentloop.models.plain import Array

# After this many batches in a row that fall short even at the frontier, it moves by this many
# standard deviations of the features. It comes back as fast while it is not needed.
_PATIENCE, _PATIENCE_AFTER_RETREAT = 6, 2
_STRIDE = 0.25


@dataclass
class Frontier:
    recipe: str
    lower: Array
    upper: Array
    slack: float = 0.0
    pressed: bool = False
    in_vain: int = 0
    # For a spectrum, no batch lies near a corner of the ranges: the best in each box stands in.
    farthest: list[Array] = field(default_factory=list)

    @classmethod
    def around(cls, models: Sequence[ClassModel], recipe: str) -> Self:
        lower, upper = models[0].domain_lower, models[0].domain_upper
        wide = len(lower) > MANY_FEATURES
        return cls(recipe, lower, upper, farthest=[_best_in_box(m) for m in models if wide])

    def note(self, enough: bool) -> None:
        self.in_vain = self.in_vain + 1 if self.pressed and not enough else 0
        if self.in_vain >= (_PATIENCE if self.slack >= 0 else _PATIENCE_AFTER_RETREAT):
            self.slack, self.in_vain = self.slack + _STRIDE, 0
        elif not self.pressed and self.slack > 0:
            self.slack -= _STRIDE

    def retreat(self) -> None:
        """A batch at the frontier failed although the plane promised otherwise: it is too far."""
        self.slack, self.in_vain = self.slack - 2 * _STRIDE, 0

    def limits(
        self, models: Sequence[ClassModel], x_free: Array, directions: Array
    ) -> tuple[Array, Array]:
        """Rows and upper ends for the move from nominal. Not moving is always allowed."""
        movable = directions.any(axis=1)
        rows, ends = [], []
        for at, model in enumerate(models):
            push = model.coefficients * movable
            corner = np.where(push > 0, self.upper, self.lower)
            slack = self.slack * np.linalg.norm(push * model.pls.x_scale)
            if at < len(self.farthest):
                corner, slack = self.farthest[at], self.slack * model.explained_y**0.5
            rows.append(push @ directions)
            ends.append(max(push @ (corner - x_free) + slack, 0))
        return np.array(rows), np.array(ends)


def _best_in_box(model: ClassModel) -> Array:
    pls = model.pls
    way = pls.score_variances * pls.y_loadings[0]
    return pls.inverse_transform(way * (model.t2_limit / model.explained_y) ** 0.5)

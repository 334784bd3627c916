"""What an engineer may ask of the MPC over its automatic tuning, checked once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latentloop.controller.laws.limits import finite_vector, vector
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array

STRIDE = 2.0
"""In typical changes: how far downhill of the present inputs a cost puts their resting values."""


@dataclass(frozen=True)
class Preferences:
    ranks: Array
    u_cost: Array
    y_cost: Array
    u_rest: Array  # NaN for an input with no resting value
    move_suppression: Array
    speed: float

    @classmethod
    def checked(
        cls,
        shape: tuple[int, ...],
        y_ranks: ArrayLike,
        u_cost: ArrayLike,
        y_cost: ArrayLike,
        u_rest: ArrayLike | None,
        move_suppression: ArrayLike,
        speed: float,
    ) -> "Preferences":
        n_outputs, n_inputs = shape
        ranks = finite_vector("y_ranks", y_ranks, n_outputs)
        if (ranks < 1).any():
            raise ValueError(f"y_ranks count from 1, the most important, unlike {ranks.tolist()}")
        suppression = finite_vector("move_suppression", move_suppression, n_inputs)
        if not ((suppression >= 1) & (suppression <= 1e3)).all():
            raise ValueError(f"move_suppression must be from 1 to 1000, not {suppression.tolist()}")
        if not 0.05 <= speed <= 2:
            raise ValueError(f"speed must be from 0.05 to 2, not {speed}")
        costs = (
            finite_vector("u_cost", u_cost, n_inputs),
            finite_vector("y_cost", y_cost, n_outputs),
        )
        return cls(ranks, *costs, vector("u_rest", u_rest, n_inputs), suppression, speed)

    def downhill(self, response: StepResponse) -> Array:
        """A stride of the inputs against the linear cost.

        Taken from wherever they are, sample after sample, it ends at the cost's least: the proximal
        point method.
        """
        slope = (
            self.u_cost + (self.y_cost * ~response.integrating) @ response.gain
        ) * response.u_scale
        return -STRIDE * response.u_scale * slope / (np.linalg.norm(slope) or 1)

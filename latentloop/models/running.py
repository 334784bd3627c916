"""A dynamic model run one sample at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array


@dataclass
class ModelRun:
    """The model's free run: it sees the inputs and never the measured outputs."""

    model: DynamicModel
    state: Array

    @classmethod
    def at_rest(cls, model: DynamicModel, u: Array | None = None) -> Self:
        """Settled at the input `u`, by default the model's operating point."""
        a, b, _ = model.state_space
        if u is None:
            return cls(model, np.zeros(len(a)))
        return cls(model, np.linalg.solve(np.eye(len(a)) - a, b @ (u - model.u0)))

    def step(self, u: Array) -> Array:
        """Hold `u` for one sample and return the outputs at its end."""
        matrix, offset = self._affine
        result = matrix.dot(np.concatenate((self.state, u))) + offset
        self.state = result[: len(self.state)]
        return result[len(self.state) :]

    def follow(self, inputs: Array) -> Array:
        return np.array([self.step(u) for u in inputs])

    @cached_property
    def _affine(self) -> tuple[Array, Array]:
        a, b, c = self.model.state_space
        transition, shift = np.hstack([a, b]), -b @ self.model.u0
        return np.vstack([transition, c @ transition]), np.r_[shift, c @ shift + self.model.y0]

"""A dynamic model run one sample at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array

_ONE = np.ones(1)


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

    def step(self, *u: Array) -> Array:
        """Hold `u`, whole or in pieces, for one sample and return the outputs at its end."""
        order, result = len(self.state), self._affine.dot(np.concatenate((self.state, *u, _ONE)))
        self.state = result[:order]
        return result[order:]

    def follow(self, inputs: Array) -> Array:
        return np.array([self.step(u) for u in inputs])

    @cached_property
    def _affine(self) -> Array:
        """From the state, the inputs and a one, to the next state and its outputs."""
        a, b, c = self.model.state_space
        transition = np.column_stack([a, b, -b @ self.model.u0])
        outputs = c @ transition
        outputs[:, -1] += self.model.y0
        return np.vstack([transition, outputs])

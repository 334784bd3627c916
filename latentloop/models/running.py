"""A dynamic model run one sample at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.statespace import DENSE, accumulate, split_integrators
from latentloop.models.plain import Array

_ONE = np.ones(1)
# From this many states of dead time on, copying them is quicker than multiplying by ones.
_LONG_DEAD_TIMES = 100
# The share of an integrating output's error that `anchor` takes up.
_ANCHORING = 0.1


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
        return cls(model, split_integrators(a, b)[1] @ (u - model.u0))

    def step(self, *u: Array) -> Array:
        """Hold `u`, whole or in pieces, for one sample and return the outputs at its end."""
        matrix, outputs, places = self._affine
        known = np.concatenate((self.state, *u, _ONE))
        computed = matrix.dot(known)
        if places is None:
            self.state = computed[:outputs]
        else:
            self.state = np.concatenate((known, computed))[places]
        return self.model.bent(computed[outputs:])

    def anchor(self, error: Array) -> None:
        """Draw the integrating outputs toward their readings, or any imbalance would pile up."""
        if self._anchoring is not None:
            self.state = self.state + self._anchoring @ np.nan_to_num(error, posinf=0, neginf=0)

    def follow(self, inputs: Array, readings: Array | None = None) -> Array:
        """The outputs for rows of inputs, anchored to the `readings` at the end of each."""
        if self._anchoring is None and len(inputs) and len(self.state) <= DENSE:
            return self._free_run(inputs)
        expected = np.zeros((len(inputs), len(self.model.y0)))
        readings = expected if readings is None else readings
        for row, u, y in zip(expected, inputs, readings, strict=True):
            row[:] = self.step(u)
            self.anchor(y - row)
        return expected

    def _free_run(self, inputs: Array) -> Array:
        a, b, c = self.model.state_space
        states = (inputs - self.model.u0) @ b.T
        states[0] += a @ self.state
        accumulate(states, a)
        self.state = states[-1].copy()
        return self.model.bent(states @ c.T + self.model.y0)

    @cached_property
    def _anchoring(self) -> Array | None:
        if not self.model.integrating.any():
            return None
        a, b, c = self.model.state_space
        projector = split_integrators(a, b)[0]
        seen = c @ projector * self.model.integrating[:, None]
        return _ANCHORING * projector @ np.linalg.pinv(seen)

    @cached_property
    def _affine(self) -> tuple[Array, int, Array | None]:
        """A matrix from the state, the inputs and a one, to the next state and then the outputs.

        With it come the row at which the outputs begin and, if the states that only pass a value
        on are left out of it, where each state is found among its operands and its product.
        """
        a, b, c = self.model.state_space
        transition = np.column_stack([a, b, -b @ self.model.u0])
        outputs = c @ transition
        outputs[:, -1] += self.model.y0
        passed_on = (np.count_nonzero(transition, axis=1) == 1) & (transition.sum(axis=1) == 1)
        if passed_on.sum() < _LONG_DEAD_TIMES:
            return np.vstack([transition, outputs]), len(a), None
        computed = transition.shape[1] + np.cumsum(~passed_on) - 1
        places = np.where(passed_on, transition.argmax(axis=1), computed)
        return np.vstack([transition[~passed_on], outputs]), int((~passed_on).sum()), places


def held_inputs(inputs: Array, before: Array) -> Array:
    """An input that was not reported is taken to have stayed where it was."""
    rows = np.vstack([before, inputs])
    last_seen = np.where(np.isfinite(rows), np.arange(len(rows))[:, None], 0)
    return np.take_along_axis(rows, np.maximum.accumulate(last_seen), axis=0)[1:]

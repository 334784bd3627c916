"""Which moves of the actuators are allowed and worth making, by what the models say of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import eigh

from latentloop.controller.actuators import Actuators
from latentloop.controller.knowledge import Knowledge
from latentloop.models.classes.repair import Constraint
from latentloop.models.dynamics.moves import free_directions
from latentloop.models.plain import Array

# A move is too small to make below this share of each excitation, if it also shifts each class
# model's response by less than this many of its spreads.
DEADBAND, UNFELT = 0.1, 0.3
# A direction's effect on the features counts as known at this many of its standard errors.
KNOWN_AT = 2.0
# Moving an actuator by its excitation is worth it to mend this many sds of the batches' spread.
WORTHWHILE = 0.4


@dataclass
class Leverage:
    """`directions` is the change in a batch's features for a unit move of each actuator."""

    known: Knowledge
    actuators: Actuators
    directions: Array

    def negligible(self, move: Array) -> bool:
        change = self.directions @ move
        felt = (abs(m.coefficients @ change) >= UNFELT * m.response_sd for m in self.known.classes)
        return bool((np.abs(move) < DEADBAND * self.actuators.excitation).all()) and not any(felt)

    def freedom(self, start: Array, present: Array) -> dict[str, Any]:
        """What a repair may do from `start` on. Both it and `present` are moves from nominal."""
        actuators = self.actuators
        u = actuators.nominal + start
        constraints = [
            Constraint(row, low - row @ u, high - row @ u)
            for row, low, high in zip(*actuators.constraints, strict=True)
        ]
        for row in self._doubtful:
            low, high = np.sort([0, row @ present]) - row @ start
            constraints.append(Constraint(row, low, high, "a gain that is in doubt"))
        return {
            "directions": self.directions,
            "lower": actuators.low - u,
            "upper": actuators.high - u,
            "constraints": constraints,
            "scales": actuators.excitation,
            "names": actuators.names,
        }

    def worth_mending(self) -> Array:
        """Takes an error in the outputs to the part that a damped least-squares move removes."""
        assert self.known.dynamics is not None
        excitation = self.actuators.excitation
        free = free_directions(np.vstack([self.actuators.equalities, self._doubtful]), excitation)
        reach = self.known.dynamics.gain * excitation @ free
        effect = self._in_sds @ reach
        damping = WORTHWHILE**2 * np.eye(reach.shape[1])
        return reach @ np.linalg.solve(effect.T @ effect + damping, effect.T @ self._in_sds)

    @cached_property
    def _in_sds(self) -> Array:
        """From the measurements to the features, in the batches' standard deviations."""
        return self.known.feature_map / self.known.classes[0].pls.x_scale[:, None]

    @cached_property
    def _doubtful(self) -> Array:
        """A row for each direction whose effect is within its own error, to measure moves along it.

        Such a move does not do as promised. The shortfall looks like a growing upset, which calls
        for more of the same, until the inputs reach their limits.
        """
        dynamics, actuators, in_sds = self.known.dynamics, self.actuators, self._in_sds
        if dynamics is None or dynamics.gain_covariance is None:
            return np.zeros((0, len(actuators.names)))
        # To make up for a stuck actuator has no effect overall, yet is no move in the dark.
        free = free_directions(actuators.equalities, actuators.excitation * ~actuators.stuck)
        moves = actuators.excitation[:, None] * free
        covariance = dynamics.gain_covariance.reshape(2 * dynamics.gain.shape)
        error = moves.T @ np.einsum("ik,iakb->ab", in_sds.T @ in_sds, covariance) @ moves
        error += 1e-12 * np.eye(len(error))
        effect = in_sds @ dynamics.gain @ moves
        squares, directions = eigh(effect.T @ effect, error)
        rows = directions[:, squares < KNOWN_AT**2].T @ error @ free.T
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) / actuators.excitation

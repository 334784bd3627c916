"""Mends the running batch from the monitor's forecast of it.

The identified dynamics say how much a move made now can still change the batch's features. The
class models then give the least such move that makes the batch good.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from latentloop.bus.messages import Batch, Health, Setpoint, Tags, Unit
from latentloop.bus.tags import to_array, to_tags
from latentloop.controller import margins
from latentloop.controller.actuators import Actuators
from latentloop.controller.correction import LONGEST_BATCH, Correction
from latentloop.controller.knowledge import Knowledge
from latentloop.controller.leverage import Leverage
from latentloop.models.classes.model import ClassModel
from latentloop.models.classes.repair import Repair, repair, step_back
from latentloop.models.plain import Array

# The share of its margin below which a batch is mended.
ACT_BELOW = 0.6
# In shares of a batch: the last moment to decide, and how long a move outlives its own batch.
LAST_DECISION, CARRIED_OVER = 0.7, 0.2
# The share of its settled effect that a move at the start must have on its own batch.
LEAST_REACH = 0.6
LONGEST_MOVE = 2.0  # excitations


@dataclass
class MidCourse:
    goal: Array | None = None  # the inputs, while a correction lasts
    batch: int = 0
    began_after: int | None = None
    decided: bool = False  # for this batch
    forecast: Tags = field(default_factory=dict)

    def batch_ended(self, batch: Batch) -> None:
        self.batch, self.began_after, self.decided = batch.batch + 1, batch.step, False

    def respond(
        self,
        health: Health,
        u: Array,
        unit: Unit,
        known: Knowledge,
        actuators: Actuators,
        between: Correction,
    ) -> Setpoint | None:
        """Set or drop `goal`. The plant is at `u`, and would otherwise follow `between`."""
        if self.began_after is None or known.dynamics is None or between.forecast_batch < 0:
            return None
        done, length = health.step - self.began_after, unit.batch_samples
        if health.forecast is None:
            overdue = not self.decided and done > max(CARRIED_OVER * length, 1)
            if overdue or (self.decided and not health.expected) or done >= length:
                self.goal = None
            return None
        if health.expected == self.forecast or not 0 < done <= LAST_DECISION * length:
            return None
        self.forecast, self.decided = health.expected, True
        expected = to_array(health.expected, unit.feature_names)
        if length > LONGEST_BATCH or (reach := self._reach(known, length, actuators)) is None:
            return None
        directions = known.feature_map @ reach[length - done]
        leverage = Leverage(known, actuators, directions)
        planned = between.inputs(actuators)
        x = expected + directions @ (planned - u)
        aim = margins.narrowed(known.classes, x, margins.AIM_FOR + between.cautions(known))
        enough = aim * (ACT_BELOW if self.goal is None else 1)
        if not (margins.leads(known.classes, x) < enough).any():
            self.goal = None
            return None
        freedom = between.freedom(leverage, planned - actuators.nominal)
        found = _mend(known.classes, x, aim, LONGEST_MOVE * actuators.excitation, freedom)
        goal = planned + found.move
        if leverage.negligible(goal - (planned if self.goal is None else self.goal)):
            return None
        self.goal = goal
        return Setpoint(
            cause="forecast",
            reason=f"the running batch has a {health.forecast:.0%} chance of being good",
            batch=self.batch,
            feasible=int(found.feasible),
            u=to_tags(actuators.names, goal),
            x=to_tags(unit.feature_names, found.x),
            change=to_tags(unit.feature_names, found.x - expected),
        )

    def _reach(self, known: Knowledge, length: int, actuators: Actuators) -> Array | None:
        """By the samples that are left: a unit move's effect on the batch's mean measurements.

        None for a slow plant, where a move would do more to later batches than to this one.
        """
        assert known.dynamics is not None
        if known.dynamics_revision not in self._reaches:
            self._reaches.clear()
            steps = known.dynamics.step_response(length + 1)
            reach = steps.cumsum(axis=0) / length
            moves = actuators.excitation[:, None] * actuators.free_directions
            pulls = np.array([model.coefficients for model in known.classes]) @ known.feature_map
            soon, settled = (
                np.linalg.norm(pulls @ gain @ moves, axis=1)
                for gain in (reach[-1], known.dynamics.gain)
            )
            quick = (soon >= LEAST_REACH * settled).all()
            self._reaches[known.dynamics_revision] = reach if quick else None
        return self._reaches[known.dynamics_revision]

    @cached_property
    def _reaches(self) -> dict[int, Array | None]:
        return {}


def _mend(
    models: list[ClassModel], x: Array, margin: Array, longest: Array, freedom: dict[str, Any]
) -> Repair:
    found = repair(models, x, margin=margin, **freedom)
    if found.feasible and (np.abs(found.move) <= longest).all():
        return found
    return step_back(models, x, margin=margin, max_step=longest, **freedom)

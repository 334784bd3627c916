"""Turns verdicts into setpoints that the actuators can reach.

The identified dynamics say how much of each batch was the controller's own doing. Taking that out
leaves the batch that nominal settings would have made. The correction is the repair of the next
such batch, so moves on their way are not made twice, and it ends by itself when the upset does.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentloop.bus.messages import Batch, Setpoint, Unit, Verdict
from latentloop.bus.tags import to_array, to_tags
from latentloop.controller.actuators import Actuators
from latentloop.controller.forecast import Forecast
from latentloop.controller.knowledge import Knowledge
from latentloop.controller.settings import CorrectionSettings
from latentloop.models.classes.repair import MARGIN, Constraint, Repair, repair, step_back
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.history import History
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun

LONGEST_BATCH = 10_000
# In shares of each actuator's excitation: changes too small to make, and one step in the dark.
DEADBAND = 0.1
BOUNDED_STEP = 0.75
CALM_BATCHES = 3
# Moving an actuator by its excitation is worth it to mend this many sds of the batches' spread.
WORTHWHILE = 0.4


@dataclass
class Correction:
    run: ModelRun | None = None
    at_nominal: Array = field(default_factory=lambda: np.zeros(0))
    # For each sample: the modelled effect of the inputs, and the measurements without it.
    samples: History = field(default_factory=lambda: History(LONGEST_BATCH))
    # Of a batch at nominal settings: its features, and then its mean measurements.
    forecast: Forecast = field(default_factory=Forecast)
    last_step: int = -1
    forecast_batch: int = -1
    move: Array | None = None  # from the nominal inputs, while a correction lasts
    calm: int = 0
    worth_mending: Array = field(default_factory=lambda: np.zeros(0))

    def use(self, model: DynamicModel, actuators: Actuators, u: Array) -> None:
        self.run = ModelRun.at_rest(model, u)
        self.at_nominal = model.y0 + model.gain @ (actuators.nominal - model.u0)
        self.samples = History(LONGEST_BATCH)

    def observe(self, step: int, u: Array, y: Array) -> None:
        if self.run is not None:
            effect = self.run.step(u) - self.at_nominal
            self.samples.add(np.concatenate((effect, y - effect)))
            self.last_step = step

    def batch_ended(self, batch: Batch, unit: Unit, known: Knowledge) -> None:
        """Learn from a batch, unless a measurement was missing or distrusted for much of it."""
        since, length = self.last_step - batch.first_step + 1, batch.step - batch.first_step + 1
        if not 0 < length <= since <= min(self.samples.count, LONGEST_BATCH):
            return
        rows = self.samples.last(since)[:length]
        x = to_array(batch.x, unit.feature_names)
        if np.isnan(rows).mean(axis=0).max() > 0.5 or not np.isfinite(x).all():
            return
        effect, y_free = np.split(np.nanmean(rows, axis=0), 2)
        self.forecast.update(np.concatenate((x - known.feature_map @ effect, y_free)))
        self.forecast_batch = batch.batch

    def respond(
        self,
        verdict: Verdict,
        unit: Unit,
        known: Knowledge,
        actuators: Actuators,
        settings: CorrectionSettings,
    ) -> Setpoint | None:
        """A new setpoint, if this verdict calls for one."""
        if verdict.batch != self.forecast_batch or known.dynamics is None:
            return None
        if self.move is None and verdict.verdict == "good":
            return None
        x_free, y_free = np.split(self.forecast.value, [len(unit.features)])
        present = np.zeros(len(actuators.names)) if self.move is None else self.move
        directions = known.feature_map @ known.dynamics.gain
        found = self._solve(verdict, x_free, present, directions, known, actuators, settings)
        move = found.move if found.feasible else present + found.move
        if _negligible(move, actuators):
            self.calm += 1
            if self.move is None or self.calm >= CALM_BATCHES:
                return self.end("the batches are good at the nominal settings again", actuators)
        else:
            self.calm = 0
        if verdict.verdict == "good" and _negligible(move - present, actuators):
            return None
        self.move, self.worth_mending = move, _worth_mending(unit, known, actuators)
        y = y_free + known.dynamics.gain @ move
        controlled = [tag.name for tag in unit.measurements if tag.controlled]
        targets = to_tags(unit.measurement_names, y)
        return Setpoint(
            cause="repair" if found.feasible else "step_back",
            reason=verdict.reason or "the upset has changed",
            batch=verdict.batch,
            feasible=int(found.feasible),
            y={name: targets[name] for name in controlled},
            u=to_tags(actuators.names, actuators.nominal + move),
            x=to_tags(unit.feature_names, found.x),
            change=to_tags(unit.feature_names, found.x - to_array(verdict.x, unit.feature_names)),
        )

    def aim(self, setpoint: Array, steady: Array, gain: Array, moved: Array) -> Array:
        """The setpoint, less the part of an unforeseen error that would take large moves to mend.

        `steady` is where the outputs will settle with the inputs `moved` from nominal. Holding
        every output to its setpoint would swing the inputs along the plant's weak directions.
        """
        planned = steady + gain @ (self.move - moved)
        miss = np.nan_to_num(setpoint - planned)
        return np.where(np.isnan(setpoint), np.nan, planned + self.worth_mending @ miss)

    def end(self, reason: str, actuators: Actuators) -> Setpoint | None:
        if self.move is None:
            return None
        self.move, self.calm = None, 0
        return Setpoint(cause="relax", reason=reason, u=to_tags(actuators.names, actuators.nominal))

    def _solve(
        self,
        verdict: Verdict,
        x_free: Array,
        present: Array,
        directions: Array,
        known: Knowledge,
        actuators: Actuators,
        settings: CorrectionSettings,
    ) -> Repair:
        """A repair from the nominal inputs or, where none can be trusted, a step from here."""
        models = known.classes
        surprise = max(self.forecast.spread(m.coefficients) / m.response_sd for m in models)
        margin = max(MARGIN, settings.margin * surprise)
        if verdict.verdict != "unknown":
            freedom = _freedom(actuators, actuators.nominal, directions)
            for share in (1, 0.7, 0.4):
                found = repair(models, x_free, margin=share * margin, **freedom)
                if found.feasible:
                    return found
        return step_back(
            models,
            x_free + directions @ present,
            margin=MARGIN,
            max_step=BOUNDED_STEP * actuators.excitation,
            **_freedom(actuators, actuators.nominal + present, directions),
        )


def _negligible(move: Array, actuators: Actuators) -> bool:
    return bool((np.abs(move) < DEADBAND * actuators.excitation).all())


def _worth_mending(unit: Unit, known: Knowledge, actuators: Actuators) -> Array:
    """Takes an error in the outputs to the part of it that a damped least-squares move removes."""
    assert known.dynamics is not None
    controlled = [tag.controlled for tag in unit.measurements]
    in_sds = known.feature_map / known.classes[0].pls.x_scale[:, None] * controlled
    reach = known.dynamics.gain * actuators.excitation @ actuators.free_directions
    effect = in_sds @ reach
    damping = WORTHWHILE**2 * np.eye(reach.shape[1])
    return reach @ np.linalg.solve(effect.T @ effect + damping, effect.T @ in_sds)


def _freedom(actuators: Actuators, start: Array, directions: Array) -> dict[str, Any]:
    return {
        "directions": directions,
        "lower": actuators.low - start,
        "upper": actuators.high - start,
        "constraints": [
            Constraint(row, low - row @ start, high - row @ start)
            for row, low, high in zip(*actuators.constraints, strict=True)
        ],
        "scales": actuators.excitation,
        "names": actuators.names,
    }

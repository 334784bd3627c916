"""The MPC on one unit: built from its tags and settings, and fed as its signals need."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import Setpoint, Tags, Unit
from latentloop.bus.tags import to_tags
from latentloop.controller.actuators import Actuators
from latentloop.controller.laws.mpc import MPC
from latentloop.controller.output_limits import OutputLimits
from latentloop.controller.settings import ControllerSettings, InputSettings, OutputSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array

# The limits in force are looked at this often, and told once they are the same twice running.
LOOK_EVERY = 10


@dataclass
class PredictiveState:
    results: dict[int, tuple[float, int]] = field(default_factory=dict)  # by analyser, with its age
    seen: list[Tags] = field(default_factory=lambda: [{}, {}])  # binding, and given up
    told: list[Tags] = field(default_factory=lambda: [{}, {}])


class Predictive:
    def __init__(
        self,
        unit: Unit,
        actuators: Actuators,
        settings: ControllerSettings,
        state: PredictiveState,
        model: DynamicModel,
        u: Array,
    ) -> None:
        self._unit, self._settings, self._state = unit, settings, state
        self._limits, tags = OutputLimits(unit), unit.measurements
        inputs = [settings.inputs.get(name, InputSettings()) for name in unit.actuator_names]
        outputs = [settings.outputs.get(tag.name, OutputSettings()) for tag in tags]
        ranges = np.array([(each.low, each.high) for each in outputs], dtype=float)
        self._range_low, self._range_high = ranges.T
        self._loads = [i for i, tag in enumerate(tags) if tag.disturbance]
        self._analysers = {i: tag.every for i, tag in enumerate(tags) if tag.every > 1}
        self._schedule = sorted(settings.setpoints, key=lambda change: change.at)
        self.optimises = any(each.cost for each in outputs) or any(
            each.cost or each.resting is not None for each in inputs
        )
        self.limited = self._limits.any or bool(np.isfinite(ranges).any())
        self._model, hard = model, actuators.limits
        self._asked = b""
        self._held_to: bytes | None = None
        self.mpc = MPC(
            model,
            hard.low,
            hard.high,
            hard.rate,
            output_weights=settings.output_weights or self._limits.weights,
            constraints=actuators.constraints,
            u0=u,
            disturbance_model=self._feedforward(),
            y_ranks=[each.rank for each in outputs],
            u_cost=[each.cost for each in inputs],
            y_cost=[each.cost for each in outputs],
            u_rest=np.array([each.resting for each in inputs], dtype=float),
            move_suppression=[each.move_suppression for each in inputs],
            speed=settings.speed,
        )

    def use(self, model: DynamicModel) -> None:
        self._model, self._held_to = model, None
        self.mpc.set_model(model, self._feedforward())

    def observe(self, y: Array, chosen: Array, applied: Array) -> None:
        readings, loads = self._news(y)
        self.mpc.observe(readings, chosen, applied, disturbance=loads)

    def step(
        self,
        y: Array,
        applied: Array,
        aims: Array,
        rest: Array | None,
        move: Array | None,
        band: tuple[Array, Array] | None,
        step: int,
    ) -> Array:
        """During commissioning the test's `band` takes the place of the limits and the ranges."""
        if self.limited or band or self._held_to != b"":
            self._hold_within(band, aims)
        readings, loads = self._news(y)
        ahead = self._ahead(aims, step) if self._settings.preview and not band else aims
        return self.mpc.step(readings, ahead, applied, disturbance=loads, rest=rest, test=move)

    def report(self, aims: Array, step: int) -> Iterator[Setpoint]:
        """The setpoint again, if other limits have come to bind or been given up."""
        if step % LOOK_EVERY or not (self.limited or self.optimises):
            return
        state, unit, now = self._state, self._unit, [Tags(), Tags()]
        names = {"u": unit.actuator_names, "y": unit.measurement_names}
        for signal, number, side, given_up in self.mpc.active_limits():
            name = names[signal][number] if signal in names else f"constraint {number + 1}"
            now[given_up][name] = 1 if side == "high" else -1
        if now == state.seen != state.told:
            state.told, (binding, lost) = now, now
            parts = [
                f"{name} {verb} its {'high' if side == 1 else 'low'} limit"
                for verb, sides in (("is at", binding), ("cannot keep", lost))
                for name, side in sides.items()
            ]
            y = {k: v for k, v in to_tags(unit.measurement_names, aims).items() if v is not None}
            reason = ", ".join(parts) or "no limit binds"
            yield Setpoint(cause="limits", reason=reason, y=Tags(y), binding=binding, conceded=lost)
        state.seen = now

    def _feedforward(self) -> DynamicModel | None:
        model = self._model
        if not (self._loads and model.feedforward):
            return None
        rest = np.zeros(len(self._loads))
        return DynamicModel(model.sample_time, rest, 0 * model.y0, blocks=model.feedforward)

    def _news(self, y: Array) -> tuple[Array, Array | None]:
        """The outputs, less results that an analyser only repeats, and the measured loads."""
        if not (self._loads or self._analysers):
            return y, None
        readings, results = y.copy(), self._state.results
        readings[self._loads] = np.nan
        for i, every in self._analysers.items():
            last, age = results.get(i, (np.nan, 0))
            age = (age + 1) % every if y[i] == last else 0
            results[i], readings[i] = (float(y[i]), age), np.nan if age else readings[i]
        return readings, y[self._loads] if self._loads and self._model.feedforward else None

    def _hold_within(self, band: tuple[Array, Array] | None, aims: Array) -> None:
        asked = b"".join(each.tobytes() for each in (aims, *(band or ())))
        if asked == self._asked and self._held_to is not None:
            return
        self._asked, limits, noise = asked, self._limits, self._model.noise_sd
        low, high = limits.backed_off(*(band or (limits.low, limits.high)), noise, aims)
        if not band:
            ranges = np.clip([self._range_low, self._range_high], low, high)
            low, high = np.where(np.isnan(ranges), [low, high], ranges)
        limited = np.isfinite(low).any() or np.isfinite(high).any()
        if (key := (low.tobytes() + high.tobytes()) * bool(limited)) != self._held_to:
            self._held_to = key
            self.mpc.set_limits(y_min=low, y_max=high)

    def _ahead(self, aims: Array, step: int) -> Array:
        """A row for each sample up to the last scheduled change within the preview."""
        soon = [one for one in self._schedule if 0 < one.at - step <= self._settings.preview]
        if not soon:
            return aims
        rows = np.tile(aims, (soon[-1].at - step + 1, 1))
        for change in soon:
            for name, value in change.y.items():
                rows[change.at - step :, self._unit.measurement_names.index(name)] = value
        return np.where(np.isnan(aims), np.nan, rows)

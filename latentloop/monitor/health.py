"""Each sample's health, and the alarms that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from latentloop.bus.messages import Health, Tags
from latentloop.bus.service import Settings
from latentloop.bus.tags import to_tags
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.faults.agreement import Agreement, fit_agreement
from latentloop.models.faults.alarms import Debouncer
from latentloop.models.faults.fitting import fit_fault_model
from latentloop.models.faults.model import FaultModel
from latentloop.models.faults.screen import SensorScreen
from latentloop.models.faults.stream import FaultStream, Reading
from latentloop.models.means import column_means
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun, held_inputs
from latentloop.monitor.identification import Identification
from latentloop.monitor.leeway import Leeway
from latentloop.monitor.settled import has_settled
from latentloop.monitor.tick import Tick
from latentloop.monitor.trust import Trust
from latentloop.monitor.valves import ValveWatch

# In samples: how often an upset under feedback is looked at, and what its mean goes by.
LOOK_EVERY, MEMORY = 10, 25
NOTABLE_LEEWAY = 0.25

Learnt = tuple[FaultModel, Agreement, Leeway | None]


class HealthSettings(Settings, kw_only=True):
    """Normal operation is learnt with each dynamic model or, with none, from the first `after`.

    It is learnt again when a controller's experiment ends, and `after` a change of recipe.
    An alarm takes `raise_after` samples past a limit, and ends after `clear_after` within it.
    """

    false_alarm_rate: Annotated[float, Meta(gt=0, lt=0.5)] = 0.002
    after: Annotated[int, Meta(ge=50)] = 500
    raise_after: Annotated[int, Meta(ge=1)] = 8
    clear_after: Annotated[int, Meta(ge=1)] = 30


@dataclass(slots=True)
class HealthWatch:
    stream: FaultStream | None = None
    trust: Trust = field(default_factory=Trust)
    valves: ValveWatch = field(default_factory=ValveWatch)
    alarm: Debouncer | None = None
    suspect: str = ""
    dynamics_revision: int = 0
    screened_revision: int = 0
    commissioning: bool = False
    # In rows of the history: where normal operation began, and when to learn it.
    normal_from: int = 0
    due: int | None = 0
    saved: bool = False  # the stream's model is the user's
    set_aside: dict[str, FaultModel] = field(default_factory=dict)  # the user's, by its recipe
    accepted: bool = False  # whether a corrected upset has become part of normal operation
    raised_at: int = 0  # in rows of the history: when the alarm, or else the leeway, began
    upset_mean: Array | None = None  # of what the fault model is given, under the alarm or leeway
    interim: bool = False  # the stream has the old model, moved, until the new one is learnt
    leeway: Leeway | None = None

    def update(
        self, tick: Tick, settings: HealthSettings, dynamics: Identification, expected: Array | None
    ) -> Health:
        self._follow_plans(tick, settings, dynamics)
        now = tick.history.count
        ripe = dynamics.run is not None or (now >= settings.after and not self.commissioning)
        ripe &= self.stream is None or not (self.trust.alarms or (self.alarm and self.alarm.active))
        if self.due is not None and now >= self.due and ripe and len(tick.y):
            self._learn(tick, settings, dynamics)
        if driven := len(tick.u) > 0:
            self.valves.update(tick)
        # Until their effect is known, inputs may rightly take a measurement anywhere.
        level = expected if expected is not None or driven else 0.0
        level = level if self.screened_revision == dynamics.revision else None
        learnt = self.stream is not None and not (self.commissioning or self.interim)
        estimates = self.trust.update(tick, level, learnt)
        health, tick.sensor_alarm = Health(), bool(self.trust.alarms)
        if estimates:
            names = tick.unit.measurement_names
            tick.replace(estimates)
            health.distrusted = {names[sensor]: 1 for sensor in estimates}
            health.estimate = {names[k]: value for k, value in estimates.items() if value == value}
        if self.stream is not None:
            expected = None if self.saved else expected  # a user's model is of the plain readings
            inputs = tick.u if self.stream.model.n_inputs else None
            eased = self._eased(tick, self.stream.model, expected)
            self._report(tick, settings, self.stream.update(tick.y, inputs, eased), health)
            tick.upset_alarm = bool(health.alarm)
            if health.alarm or self._far_from_learnt:
                self._follow_upset(tick, self.stream.model, expected)
        if self.trust.alarms or self.valves.stuck:
            faulty = [tick.unit.measurements[k].name for k in self.trust.alarms] + self.valves.stuck
            health.state, health.alarm, health.suspect = "alarm", 1, faulty[0]
            health.distrusted |= dict.fromkeys(faulty, 1)
        return health

    @property
    def _far_from_learnt(self) -> bool:
        return self.leeway is not None and self.leeway.size > NOTABLE_LEEWAY

    def pause(self, tick: Tick) -> None:
        """The plant is not running. A broken sensor stays broken, but an upset has ended."""
        if self.alarm and self.alarm.active:
            tick.event("abnormal", "The plant is not running.", "alarm", False, self.suspect)
        self.alarm = None
        self.trust.screen_batches(tick, {})

    def restart(self) -> None:
        self.stream, self.valves.positions = self.stream and FaultStream(self.stream.model), None

    def change_recipe(self, before: str, after: str) -> None:
        """The user's model is that of the recipe on which it began, and comes back with it."""
        if self.saved and self.stream:
            self.set_aside[before], self.saved = self.stream.model, False
        if model := self.set_aside.pop(after, None) if after else None:
            self.stream, self.saved, self.interim = FaultStream(model), True, False
            self.leeway = None

    def accept_upset(self, tick: Tick, settings: HealthSettings) -> None:
        """The batches are good under correction, so this is normal operation from now on."""
        alarm, correcting = self.alarm, tick.phase == "correct"
        answered = correcting or (self.accepted and tick.phase == "watch")
        if answered and alarm and alarm.active and not (self.trust.alarms or self.saved):
            text = "lasts, and is corrected" if correcting else "needs no more correction"
            self.accepted = correcting
            made = min(tick.step - tick.batches[-1].first_step + 1, settings.after // 2)
            self._accept(tick, text)
            now, moved = tick.history.count, self._moved_stream(tick)
            self._forget(tick, now - 2 * made, now + max(settings.after // 2 - 2 * made, 0))
            self.stream, self.interim = moved, True

    def accept_if_settled(self, tick: Tick, settings: HealthSettings, setpoints: Tags) -> None:
        """An upset that feedback has made up for is normal operation too, once it is steady.

        The model is moved there, not learnt again: a plant at rest does not show how it varies.
        So it is to a far setpoint, where its limits then need no leeway.
        """
        rows, screen = settings.after // 4, self.trust.screen
        lasted = tick.history.count - self.raised_at
        upset = bool(self.alarm and self.alarm.active)
        if not (upset or self._far_from_learnt) or lasted < rows or lasted % LOOK_EVERY:
            return
        if screen is None or self.trust.alarms or self.valves.stuck or self.saved:
            return
        if has_settled(tick.unit, *tick.recent(rows), setpoints, screen.model.scale):
            if upset:
                self._accept(tick, "is corrected: the plant is steady at its setpoints")
            self.stream = self._moved_stream(tick)

    def _moved_stream(self, tick: Tick) -> FaultStream | None:
        """The present fault model, about where the upset has left the plant."""
        if self.stream is None or self.upset_mean is None:
            return None
        if self.leeway:
            self.leeway.move_to(column_means(tick.recent(MEMORY)[0]))
        return FaultStream(replace(self.stream.model, mean=self.upset_mean))

    def _eased(self, tick: Tick, model: FaultModel, expected: Array | None) -> Array | None:
        if (leeway := self.leeway) is None or expected is None:
            return expected
        upset = self.alarm is not None and self.alarm.active
        if not (upset or self._far_from_learnt):
            self.raised_at, self.upset_mean = tick.history.count, None
        leeway.follow(tick.u)
        # The moves that answer an upset do not excuse it.
        return leeway.eased(tick.y, expected, model.mean) if leeway.size and not upset else expected

    def _follow_upset(self, tick: Tick, model: FaultModel, expected: Array | None) -> None:
        y = tick.y if expected is None else tick.y - expected
        row = np.concatenate((tick.u, y)) if model.n_inputs else y
        mean = model.mean if self.upset_mean is None else self.upset_mean
        weight = 1 if self.upset_mean is None else 1 / MEMORY
        self.upset_mean = mean + weight * np.nan_to_num(row - mean)

    def _accept(self, tick: Tick, outcome: str) -> None:
        tick.event("abnormal", "The new level counts as normal.", "alarm", False, self.suspect)
        tick.event("upset_corrected", f"The upset in {self.suspect} {outcome}.", tag=self.suspect)
        self.alarm = None

    def _report(self, tick: Tick, settings: HealthSettings, found: Reading, health: Health) -> None:
        self.alarm = alarm = self.alarm or Debouncer(settings.raise_after, settings.clear_after)
        # One cause gives one alarm: it outlasts a lasting upset, and a sensor's own replaces it.
        lasting = alarm.active and self.trust.upset and not self.interim
        muted = self.commissioning or tick.step <= self.trust.alarmed_at + settings.clear_after
        change = alarm.update(lasting or (found.alarm and not muted))
        if change == "raised":
            self.suspect = tick.unit.measurements[found.blamed].name
            self.raised_at, self.upset_mean = tick.history.count, None
            text = f"The measurements are abnormal, {self.suspect} most of all."
            tick.event("abnormal", text, "alarm", True, self.suspect)
        elif change:
            tick.event("abnormal", "The measurements are normal.", "alarm", False, self.suspect)
        health.state = "alarm" if alarm.active else "learning" if self.commissioning else "normal"
        health.alarm = int(alarm.active)
        health.suspect = self.suspect if alarm.active else ""
        health.index, health.t2, health.spe = found.index, found.t2, found.spe
        health.t2_limit, health.spe_limit = found.t2_limit, found.spe_limit
        if found.alarm:
            health.contribution = to_tags(tick.unit.measurement_names, found.contributions)

    def _follow_plans(self, tick: Tick, settings: HealthSettings, dynamics: Identification) -> None:
        now = tick.history.count
        if dynamics.revision != self.dynamics_revision:
            self.dynamics_revision = dynamics.revision
            self._forget(tick, max(now - dynamics.experiment_rows, 0), now)
        if tick.recipe_changed and (self.dynamics_revision or self.stream or self.due):
            self._forget(tick, now + settings.after // 5, now + settings.after)
        # A probe of a running plant also ends in `identify`, and a hold may come at any time.
        if tick.phase not in ("identify", "hold"):
            was, self.commissioning = self.commissioning, tick.phase in ("excite", "learn")
            if was and not self.commissioning and dynamics.run:
                self._forget(tick, 0, now)

    def _forget(self, tick: Tick, normal_from: int, due: int) -> None:
        if self.alarm and self.alarm.active:
            text = "Normal operation is being learnt again."
            tick.event("abnormal", text, "alarm", False, self.suspect)
        self.stream, self.alarm = self.stream if self.saved else None, None
        self.normal_from, self.due, self.interim = normal_from, due, False

    def _learn(self, tick: Tick, settings: HealthSettings, dynamics: Identification) -> None:
        now, screen = tick.history.count, self.trust.screen

        def prepare() -> Callable[[], Learnt]:
            rows, model = tick.recent(), dynamics.run.model if dynamics.run else None
            count, old = now - self.normal_from, screen.model if screen else None
            return lambda: _fit(*rows, count, model, old, settings.false_alarm_rate)

        try:
            fitted = tick.jobs.poll(f"health {dynamics.revision} {self.normal_from}", prepare)
        except ValueError as error:
            self.due = now + settings.after
            tick.event("health_unknown", f"Normal operation cannot be learnt: {error}", "warning")
            return
        if fitted:
            self.stream, self.due = self.stream if self.saved else FaultStream(fitted[0]), None
            self.leeway = None if self.saved else fitted[2]
            rows = min(now - self.normal_from, now)
            # A few lots of raw material do not show how much lots vary, so it learns again.
            if tick.unit.limits and 2 * rows <= tick.history.capacity and not self.commissioning:
                self.due = now + rows // 2 + 1
            self.screened_revision, self.interim = dynamics.revision, False
            self.trust.use(SensorScreen.start(fitted[1]))


def _fit(
    inputs: Array,
    outputs: Array,
    count: int,
    dynamics: DynamicModel | None,
    old: Agreement | None,
    rate: float,
) -> Learnt:
    """Learn from the last `count` rows. Those before them only bring the dynamics up to speed."""
    moves, expected = inputs[-count:] if inputs.size else None, None
    if dynamics is not None:
        inputs = held_inputs(inputs, dynamics.u0)
        run = ModelRun.at_rest(dynamics, inputs[0])
        moves, expected = None, run.follow(inputs, outputs)[-count:]
    outputs = outputs[-count:]
    if old is not None and (lost := np.isnan(outputs).mean(axis=0) > 0.5).any():
        # A sensor that was out keeps its old mean and spread, so that the others can be learnt.
        usual = old.mean if expected is None else old.mean + expected
        stand_ins = usual + old.scale * np.random.default_rng(0).standard_normal(outputs.shape)
        outputs = np.where(lost & np.isnan(outputs), stand_ins, outputs)
    model = fit_fault_model(outputs, rate, moves, expected)
    # The screen finds the sensors that stop, and keeps them from the fault model.
    agreement = fit_agreement(outputs, expected, model.stale_limits)
    leeway = Leeway.learn(dynamics, model, inputs[-count:]) if dynamics else None
    return replace(model, stale_limits=np.zeros(outputs.shape[1])), agreement, leeway

"""Each sample's health, and the alarm that follows from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from latentloop.bus.messages import Health
from latentloop.bus.service import Settings
from latentloop.bus.tags import to_tags
from latentloop.models.faults.alarms import Debouncer
from latentloop.models.faults.fitting import fit_fault_model
from latentloop.models.faults.model import FaultModel
from latentloop.models.faults.stream import FaultStream
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun
from latentloop.monitor.identification import Identification, held_inputs
from latentloop.monitor.tick import Tick


class HealthSettings(Settings, kw_only=True):
    """Normal operation is learnt with each dynamic model or, with none, from the first `after`."""

    false_alarm_rate: Annotated[float, Meta(gt=0, lt=0.5)] = 0.002
    after: Annotated[int, Meta(ge=50)] = 500


@dataclass
class HealthWatch:
    stream: FaultStream | None = None
    alarm: Debouncer = field(default_factory=Debouncer)
    dynamics_revision: int = 0
    next_attempt: int = 0
    suspect: str = ""

    def update(
        self, tick: Tick, settings: HealthSettings, dynamics: Identification, expected: Array | None
    ) -> Health:
        if dynamics.revision != self.dynamics_revision:
            self.stream, self.dynamics_revision, self.next_attempt = None, dynamics.revision, 0
        if self.stream is None:
            self._learn(tick, settings, dynamics)
        if self.stream is None:
            return Health()
        reading = self.stream.update(tick.y, tick.u if expected is None else None, expected)
        names = tick.unit.measurement_names
        change = self.alarm.update(reading.alarm)
        if change == "raised":
            self.suspect = names[reading.blamed]
        if change:
            text = f"The measurements are abnormal, {self.suspect} most of all."
            text = text if self.alarm.active else "The measurements are normal again."
            tick.event("abnormal", text, "alarm", self.alarm.active, self.suspect)
        return Health(
            state="alarm" if self.alarm.active else "normal",
            alarm=int(self.alarm.active),
            index=float(reading.index),
            t2=reading.t2,
            t2_limit=float(reading.t2_limit),
            spe=reading.spe,
            spe_limit=float(reading.spe_limit),
            suspect=self.suspect if self.alarm.active else "",
            contribution=to_tags(names, reading.contributions) if reading.alarm else {},
        )

    def _learn(self, tick: Tick, settings: HealthSettings, dynamics: Identification) -> None:
        due = self.next_attempt if dynamics.run else max(self.next_attempt, settings.after)
        if tick.history.count < due or not len(tick.y):
            return

        def prepare() -> Callable[[], FaultModel]:
            inputs, outputs = tick.recent()
            rate = settings.false_alarm_rate
            if dynamics.run is None:
                return lambda: fit_fault_model(outputs, rate, inputs if inputs.size else None)
            model = dynamics.run.model
            inputs = held_inputs(inputs, model.u0)
            run = ModelRun.at_rest(model, inputs[0])
            return lambda: fit_fault_model(outputs, rate, expected=run.follow(inputs))

        try:
            if model := tick.jobs.poll(f"health {dynamics.revision}", prepare):
                self.stream = FaultStream(model)
        except ValueError as error:
            self.next_attempt = tick.history.count + settings.after
            tick.event("health_unknown", f"Normal operation cannot be learnt: {error}", "warning")

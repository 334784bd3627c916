"""Which sensors cannot be trusted, what to use in their place, and which batches they spoil."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from latentloop.bus.messages import Batch, Request, Tags
from latentloop.bus.tags import to_array
from latentloop.models.faults.screen import SensorScreen
from latentloop.models.history import History
from latentloop.models.plain import Array
from latentloop.monitor.lab_check import SETTLED, Case, LabCheck
from latentloop.monitor.tick import Tick

LONGEST_BATCH = 10_000
# A mean may lack this share of its batch's samples.
MOST_DISTRUSTED = 0.25
_SYMPTOMS = {
    "missing": "gives no readings",
    "frozen": "is frozen",
    "absurd": "gives readings that no process could",
    "spiking": "gives spikes",
    "shifted": "has shifted, and no other measurement has",
}


@dataclass(slots=True)
class Trust:
    screen: SensorScreen | None = None
    lab_check: LabCheck = field(default_factory=LabCheck)
    alarms: dict[int, str] = field(default_factory=dict)  # the symptom, by sensor
    alarmed_at: int = 0
    suspects: list[int] = field(default_factory=list)  # those of them that await the lab's word
    # By sensor, for its latest distrusted samples: the step, and the estimate less the reading.
    spoilt: dict[int, History] = field(default_factory=dict)

    @property
    def upset(self) -> bool:
        """Whether the process has shifted and not yet come back."""
        return self.screen is not None and self.screen.upset_at is not None

    def use(self, screen: SensorScreen) -> None:
        """A new model of normal operation forgives no sensor."""
        if old := self.screen:
            screen.doubts, screen.row, screen.irregular = old.doubts, old.row, True
            screen.last, screen.jitter, screen.stale_rows = old.last, old.jitter, old.stale_rows
            for sensor in old.doubts:
                screen.level[sensor] = old.level[sensor] * old.model.scale[sensor]
                screen.level[sensor] /= screen.model.scale[sensor]
            # The gaps that a distrusted sensor left in the history are not its normal ones.
            for sensor in self.spoilt:
                screen.model.stale_limits[sensor] = old.model.stale_limits[sensor]
        self.screen = screen

    def update(self, tick: Tick, expected: Array | float | None, learnt: bool) -> dict[int, float]:
        """Returns an estimate for each sensor that is distrusted, and blanks their batches."""
        estimates: dict[int, float] = {}
        if (screen := self.screen) is not None:
            screen.update(tick.y, expected, self.lab_check.ready, shifts=learnt)
            if screen.doubts or screen.withheld:
                estimates = self._estimate(tick, screen, expected)
        if tick.batches:
            self.screen_batches(tick, estimates)
        for grade in tick.grades:
            self.lab_check.hear(grade, tick.unit)
        if self.alarms or (screen and screen.doubts):
            self._announce(tick)
        return estimates

    def screen_batches(self, tick: Tick, withheld: dict[int, float]) -> None:
        tick.batches = [self._screened(tick, batch, withheld) for batch in tick.batches]

    def _estimate(
        self, tick: Tick, screen: SensorScreen, expected: Array | float | None
    ) -> dict[int, float]:
        blind = expected is None or len(screen.doubts) == len(tick.y)
        values = screen.estimate(np.nan if blind or expected is None else expected)
        for sensor in screen.distrusted:
            rows = min(tick.unit.batch_samples or LONGEST_BATCH, LONGEST_BATCH)
            spoilt = self.spoilt.setdefault(sensor, History(2 * rows if tick.unit.features else 1))
            spoilt.add(np.array([tick.step, values[sensor] - tick.y[sensor]]))
        return {sensor: float(values[sensor]) for sensor in screen.distrusted}

    def _screened(self, tick: Tick, batch: Batch, withheld: dict[int, float]) -> Batch:
        unit, length = tick.unit, batch.step - batch.first_step + 1
        case = Case(to_array(batch.x, unit.feature_names), sound=True)
        blanks: Tags = {}
        for sensor, spoilt in self.spoilt.items():
            steps, changes = spoilt.last().T
            changes = changes[(batch.first_step <= steps) & (steps <= batch.step)]
            means = [tag.mean_of == unit.measurements[sensor].name for tag in unit.features]
            if not (len(changes) and any(means)):
                continue
            readings = tick.recent(tick.step - batch.first_step + 1)[1][:length, sensor]
            trusted = readings[np.isfinite(readings)]
            if tick.step == batch.step and sensor in withheld:  # not yet taken out of the history
                trusted = trusted[: np.isfinite(readings[:-1]).sum()]
            enough = len(changes) <= MOST_DISTRUSTED * length and len(trusted) > 0
            case.sound, mean = False, float(trusted.mean()) if enough else None
            blanks |= {tag.name: mean for tag, of in zip(unit.features, means, strict=True) if of}
            if self.screen and sensor in self.lab_check.odds and 2 * len(changes) > length:
                model = self.screen.model
                doubt = model.split((sensor,)).own_sd[sensor] * model.scale[sensor]
                change = np.nansum(changes) / length
                case.changes[sensor] = change * np.array(means), doubt * np.array(means)
        tick.distrusted += tuple(blanks)
        self.lab_check.open(batch.batch, case)
        if any(self.lab_check.odds[sensor] > -SETTLED for sensor in case.changes):
            tick.messages.append(Request(batch=batch.batch))
        return batch if case.sound else replace(batch, x=batch.x | blanks)

    def _announce(self, tick: Tick) -> None:
        doubts, odds = self.screen.doubts if self.screen else {}, self.lab_check.odds
        for sensor in sorted(self.alarms.keys() | doubts.keys()):
            name, doubt = tick.unit.measurements[sensor].name, doubts.get(sensor)
            if doubt is None or odds.get(sensor, 0) >= SETTLED:
                why = "" if doubt is None else ": the lab shows that its shift is real"
                if doubt and self.screen:
                    self.screen.accept(sensor)
                code = "sensor_suspect" if sensor in self.suspects else "sensor_fault"
                tick.event(code, f"{name} is trusted again{why}.", "alarm", False, name)
                self.suspects = [each for each in self.suspects if each != sensor]
                self.alarms.pop(sensor, None)
                odds.pop(sensor, None)
            elif sensor not in self.alarms:
                self.alarms[sensor], self.alarmed_at = doubt.symptom, tick.step
                if doubt.symptom == "shifted":
                    odds[sensor] = 0.0
                text = f"{name} {_SYMPTOMS[doubt.symptom]}, so it is not trusted."
                if doubt.symptom == "shifted" and self.lab_check.ready:
                    self.suspects.append(sensor)
                    text = f"{name} alone has shifted: the lab will tell if that is its sensor."
                code = "sensor_suspect" if sensor in self.suspects else "sensor_fault"
                tick.event(code, text, "alarm", True, name)
            elif sensor in self.suspects and (doubt.symptom != "shifted" or doubt.proven):
                self.suspects.remove(sensor)
                text = f"{name} {_SYMPTOMS[doubt.symptom]}, so it is not trusted."
                tick.event("sensor_suspect", text, "alarm", False, name)
                tick.event("sensor_fault", text, "alarm", True, name)
            elif odds.get(sensor, 0) <= -SETTLED and not doubt.proven:
                doubt.proven = True
                text = f"The lab contradicts {name}, so its sensor needs repair."
                tick.event("sensor_fault_confirmed", text, "warning", True, name)

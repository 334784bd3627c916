"""The last check on a paced controller's commands, and their form on a plant's own topics."""

import time
from collections import deque
from collections.abc import Sequence

import msgspec

from latentloop.bus.messages import Command, Message, Sample, Tags, Unit
from latentloop.hosting.mapping import Mapping

_ROUNDING = 1e-6  # of a range


class Guard:
    """Lets a command pass only if it answers a fresh, whole sample and is within the limits.

    `fault` is the code and the text of why the latest sample may not be acted on.
    """

    def __init__(self, unit: Unit, stale_seconds: float, mapping: Mapping | None) -> None:
        self.fault: tuple[str, str] | None = None
        self._unit = unit
        self._stale_seconds = stale_seconds
        self._life = mapping.command_seconds if mapping else None
        self._passed: deque[Command] = deque(maxlen=32)
        self._samples: deque[Sample] = deque(maxlen=32)
        # Where the plant is simulated, a failed sensor is the monitor's to replace.
        needed = [] if unit.simulated else [tag for tag in unit.measurements if tag.controlled]
        self._needed = [tag.name for tag in needed]

    def review(self, heard: Message, answers: Sequence[Message]) -> Sequence[Message]:
        if isinstance(heard, Sample):
            self._samples.append(heard)
            if problem := self._staleness(heard):
                self.fault = "stale_data", problem
            elif self.fault and self.fault[0] == "stale_data":
                self.fault = None
        return [each for each in answers if not isinstance(each, Command) or self._passes(each)]

    def _passes(self, command: Command) -> bool:
        sample = next((each for each in reversed(self._samples) if each.step == command.step), None)
        if sample is None or self._staleness(sample):
            return False
        if command.phase != "hold" and (problem := self._breach(command, sample)):
            self.fault = "command_refused", problem
            return False
        if self._life is not None:
            command.expires_ts = sample.ts + int(self._life * 1000)
            # The other half of its life is for the way to the plant.
            if time.time() > sample.ts / 1000 + self._life / 2:
                self.fault = "command_refused", "The command took over half of command_seconds"
                return False
            if command.phase != "hold" and not self._follows_on(command, sample):
                return False
        if self.fault and self.fault[0] == "command_refused":
            self.fault = None
        return True

    def _follows_on(self, command: Command, sample: Sample) -> bool:
        """A move must also be allowed from where a command that is under way will put the plant."""
        live = [each for each in self._passed if (each.expires_ts or 0) > sample.ts]
        under_way = [each for each in live if each.ts >= sample.ts] + live[-1:]
        if any(self._too_far(command.u, earlier.u) for earlier in under_way):
            return False
        self._passed.append(command)
        return True

    def _too_far(self, wanted: Tags, start: Tags) -> str:
        for tag in self._unit.actuators:
            move = abs((wanted[tag.name] or 0.0) - (start[tag.name] or 0.0))
            if tag.max_move and move > tag.max_move + _ROUNDING * (tag.high - tag.low):
                return f"{tag.name} would move by more than {tag.max_move:g}"
        return ""

    def _staleness(self, sample: Sample) -> str:
        if abs(age := time.time() - sample.ts / 1000) > self._stale_seconds:
            return f"The latest sample is {age:.3g} s old"
        missing = [tag.name for tag in self._unit.actuators if sample.u.get(tag.name) is None]
        missing += [name for name in self._needed if sample.y.get(name) is None]
        return f"{missing[0]} has no value" if missing else ""

    def _breach(self, command: Command, sample: Sample) -> str:
        u = {}
        for tag in self._unit.actuators:
            value, slack = command.u.get(tag.name), _ROUNDING * (tag.high - tag.low)
            if value is None or not tag.low - slack <= value <= tag.high + slack:
                return f"{tag.name} would be {value}, outside {tag.low:g} to {tag.high:g}"
            u[tag.name] = min(max(value, tag.low), tag.high)
        for constraint in self._unit.constraints:
            terms = [weight * u[name] for name, weight in constraint.weights.items()]
            slack = _ROUNDING * sum(map(abs, terms))
            if not constraint.low - slack <= sum(terms) <= constraint.high + slack:
                return f"The constraint on {', '.join(constraint.weights)} would be broken"
        command.u = {**u}
        return self._too_far(command.u, sample.u)


def plant_payloads(command: Command, mapping: Mapping) -> dict[str, bytes]:
    """A command by the plant's topics. Actuators that share a topic share a payload."""
    if command.phase == "hold":
        return {}
    header = {"id": f"{command.run}-{command.step}", "ts": command.ts}
    documents: dict[str, object] = {}
    shared: dict[str, dict[str, object]] = {}
    for name, target in mapping.targets.items():
        if target.field:
            fields = shared.setdefault(target.topic, header | {"expires_ts": command.expires_ts})
            fields[target.field] = command.u[name]
        else:
            documents[target.topic] = command.u[name]
    return {topic: msgspec.json.encode(each) for topic, each in (documents | shared).items()}

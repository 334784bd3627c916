"""Listens to a run and keeps what its tables need, in flat arrays so that long runs fit."""

from array import array
from collections.abc import Sequence
from math import nan

from latentloop.bus.messages import (
    Batch,
    Command,
    Event,
    Health,
    Lab,
    Message,
    Model,
    Role,
    Sample,
    Setpoint,
    Unit,
    Verdict,
)

HEALTH_COLUMNS = ["step", "health_index", "t2", "spe", "alarm"]


class Recorder:
    role: Role = "observer"

    def __init__(self, unit: Unit) -> None:
        self.samples = array("d")  # the step, the inputs and the measurements
        self.health = array("d")
        self.estimates: list[tuple[int, str, float | None]] = []
        self.phases: dict[int, str] = {}  # by the step at which each began
        self.clipped: list[int] = []
        self.batches: list[Batch] = []
        self.grades: list[Lab] = []
        self.verdicts: list[Verdict] = []
        self.setpoints: list[Setpoint] = []
        self.events: list[Event] = []
        self.model: Model | None = None
        self.phase = ""
        self._inputs, self._outputs = unit.actuator_names, unit.measurement_names
        self._lists: dict[type, list] = {
            Batch: self.batches,
            Lab: self.grades,
            Verdict: self.verdicts,
            Setpoint: self.setpoints,
            Event: self.events,
        }

    def handle(self, message: Message) -> Sequence[Message]:
        if isinstance(message, Sample):
            u, y = map(message.u.get, self._inputs), map(message.y.get, self._outputs)
            _append(self.samples, [message.step, *u, *y])
        elif isinstance(message, Command):
            if message.phase != self.phase:
                self.phase = self.phases[message.step] = message.phase
            if message.clipped:
                self.clipped.append(message.step)
        elif isinstance(message, Health):
            row = [message.step, message.index, message.t2, message.spe, message.alarm]
            _append(self.health, row)
            for name, value in message.estimate.items():
                self.estimates.append((message.step, name, value))
        elif isinstance(message, Model):
            self.model = message
        elif type(message) in self._lists:
            self._lists[type(message)].append(message)
        return ()


def _append(table: "array[float]", row: list) -> None:
    try:
        table.fromlist(row)
    except TypeError:  # a value is missing, and nothing was added
        table.fromlist([nan if value is None else value for value in row])

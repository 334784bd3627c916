"""Every unit that the broker carries, each at its latest run."""

from collections import deque
from math import inf

from latentloop.bus.messages import Actuator, Measurement, Message, Sample, Unit
from latentloop.bus.messages.plant import MAX_TAGS
from latentloop.views.dashboard.record import UnitRecord

MAX_UNITS = 500
KEPT_STRAYS = 200
_ALIVE = ("live", "paused")


class Board:
    def __init__(self) -> None:
        self.records: dict[str, UnitRecord] = {}
        self.full = False
        # Order holds only within a topic, so a run's messages may come before its description.
        self._strays: deque[Message] = deque(maxlen=KEPT_STRAYS)

    def take(self, message: Message, now: float) -> None:
        record = self.records.get(message.unit)
        same_run = record is not None and record.unit.run == message.run
        if isinstance(message, Unit):
            # A plant that names no run has started again if it describes itself at a new time.
            repeated = record and same_run and (message.run or message.ts == record.unit.ts)
            if not (record and record.described and repeated):
                self._open(UnitRecord(message), now)
        elif record and same_run:
            record.take(message, now)
            if not record.described:
                self._strays.append(message)
        else:
            self._strays.append(message)
            if isinstance(message, Sample) and not (record and record.freshness(now) in _ALIVE):
                self._open(UnitRecord(_guess(message), described=False), now)

    def _open(self, record: UnitRecord, now: float) -> None:
        unit = record.unit
        if unit.unit not in self.records and len(self.records) >= MAX_UNITS:
            quietest = min(self.records, key=lambda name: self.records[name].heard_at)
            self.full = self.records[quietest].freshness(now) in _ALIVE
            if self.full:
                return
            del self.records[quietest]
        self.records[unit.unit] = record
        for message in self._strays:
            if (message.unit, message.run) == (unit.unit, unit.run):
                record.take(message, now)
        if record.described:
            others = [each for each in self._strays if each.unit != unit.unit]
            self._strays = deque(others, KEPT_STRAYS)


def _guess(sample: Sample) -> Unit:
    """Enough of a description to draw trends by, where the broker has none."""
    return Unit(
        unit=sample.unit,
        run=sample.run,
        time_unit="samples",
        actuators=[Actuator(name=name, low=-inf, high=inf) for name in list(sample.u)[:MAX_TAGS]],
        measurements=[Measurement(name=name) for name in list(sample.y)[:MAX_TAGS]],
    )

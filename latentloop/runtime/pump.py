"""The one loop that moves messages: receive, deliver, keep up, store, send."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from latentloop.bus import wire
from latentloop.bus.connect import Bus
from latentloop.bus.endpoint import Endpoint
from latentloop.bus.memory import MemoryBus
from latentloop.bus.messages import Message, Rejected
from latentloop.bus.mqtt import MqttBus

log = logging.getLogger(__name__)

ROUND_SECONDS = 0.1
VISITS_A_SECOND = 2000
UNITS_AT_ONCE = 50
STATUSES_A_SECOND = 100
MAX_WAITING = 100_000


class Member(Protocol):
    """Those of a unit's services that are in this process."""

    name: str

    @property
    def endpoints(self) -> Sequence[Endpoint]: ...

    def receive(self, message: Message, now: float) -> None: ...

    def keep_up(self, now: float, drained: bool, heartbeat_seconds: float) -> None:
        """Do what goes by the wall clock. `drained` is whether all that had arrived was read."""


M = TypeVar("M", bound=Member)


class Pump(Generic[M]):
    """Over a broker, what the units `publish` waits for the end of a turn of the pump."""

    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self.units: dict[str, M] = {}
        self.sent = 0
        self._outgoing: deque[Message] = deque(maxlen=MAX_WAITING)
        self._round: list[M] = []
        self._next_round, self._longest_round = 0.0, math.inf
        self.publish: Callable[[Message], None] = bus.publish
        if isinstance(bus, MqttBus):
            self.publish = self._outgoing.append
            bus.on_connected = self._on_connected
            bus.on_malformed = self._on_malformed

    def pump(self, timeout: float) -> None:
        """Deliver what has arrived, waiting up to `timeout` seconds if nothing has."""
        bus = self.bus
        if isinstance(bus, MemoryBus):
            if not (queue := bus.queue):
                time.sleep(timeout)
            # In memory nothing is lost or overtaken, and a run spends its time in this loop.
            while queue:
                message = queue.popleft()
                source = message.source
                for endpoint in self.units[message.unit].endpoints:
                    if (stamper := endpoint.stamper).role != source:
                        stamper.after_source, stamper.after_seq = source, message.seq
                        if answers := endpoint.service.handle(message):
                            endpoint.send(answers)
            return
        if self._outgoing:
            self._send(bus)
        looked_at = time.perf_counter()  # silence is known only up to here
        wait = 0 if self._round else min(timeout, max(self._next_round - looked_at, 0))
        for message in self._receive(bus, wait):
            self._deliver(message, bus.received_at)
        self._keep_up(looked_at, bus.client.drained)
        self._send(bus)

    def close(self) -> None:
        """Say goodbye."""
        if isinstance(self.bus, MqttBus):
            for endpoint in self._endpoints():
                endpoint.report("stopped")
            self._send(self.bus)
            self.bus.flush()

    def _receive(self, bus: MqttBus, timeout: float) -> list[Message]:
        return bus.receive(timeout)

    def _deliver(self, message: Message, now: float) -> None:
        if unit := self.units.get(message.unit):
            self._visit(unit, unit.receive, message, now)

    def _visit(self, unit: M, work: Callable[..., None], *arguments: object) -> None:
        work(*arguments)

    def _keep_up(self, now: float, drained: bool) -> list[M]:
        """Visit a few units, so that no message waits for a whole fleet. Returns those."""
        if not self._round:
            if now < self._next_round:
                return []
            self._round = list(self.units.values())
            seconds = max(len(self._round) / VISITS_A_SECOND, ROUND_SECONDS)
            self._next_round = now + min(seconds, self._longest_round)
        heartbeat_seconds = max(len(self.units) / STATUSES_A_SECOND, 1)
        few = [unit for unit in self._round[-UNITS_AT_ONCE:] if self.units.get(unit.name) is unit]
        del self._round[-UNITS_AT_ONCE:]
        for unit in few:
            self._visit(unit, unit.keep_up, now, drained, heartbeat_seconds)
        return few

    def _send(self, bus: MqttBus) -> None:
        if self._outgoing:
            bus.publish(*self._outgoing)
            self.sent += len(self._outgoing)
            self._outgoing.clear()

    def _on_connected(self, now: float) -> None:
        for endpoint in self._endpoints():
            endpoint.reconnected()

    def _on_malformed(self, topic: str, _payload: bytes, error: Rejected) -> None:
        count = self.bus.malformed
        if count.bit_count() == 1:  # the 1st, 2nd, 4th, ... so a flood stays readable
            log.warning("ignored malformed message %d on %r: %s", count, topic[:200], error)
        if unit := self.units.get(wire.unit_of(topic)):
            for endpoint in unit.endpoints:
                endpoint.reject(str(error))

    def _endpoints(self) -> list[Endpoint]:
        return [endpoint for unit in self.units.values() for endpoint in unit.endpoints]

"""A bus inside one process: the same messages in the same order, with no broker."""

import time
from collections import deque
from collections.abc import Sequence
from functools import partial

from latentloop.bus.messages import Message
from latentloop.bus.service import Send, Service, Stamper


class MemoryBus:
    def __init__(self) -> None:
        self._units: dict[str, list[tuple[Service, Stamper]]] = {}
        self._queue: deque[tuple[Stamper, Message]] = deque()

    def attach(self, service: Service, unit: str, run: str, lockstep: bool) -> Send:
        stamper = Stamper(unit, run, service.role)
        self._units.setdefault(unit, []).append((service, stamper))
        return partial(self._send, stamper)

    def pump(self, timeout: float) -> None:
        if not self._queue:
            time.sleep(timeout)
        while self._queue:
            sender, message = self._queue.popleft()
            for service, stamper in self._units[sender.unit]:
                if stamper is not sender:
                    stamper.after_source, stamper.after_seq = sender.role, message.seq
                    if answers := service.handle(message):
                        self._send(stamper, answers)

    def _send(self, stamper: Stamper, messages: Sequence[Message]) -> None:
        for message in messages:
            self._queue.append((stamper, stamper.stamp(message)))

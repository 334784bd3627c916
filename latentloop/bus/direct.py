"""The bus of services that share a process: straight to each other, and over the broker to all."""

import time

from latentloop.bus import wire
from latentloop.bus.client import MqttClient
from latentloop.bus.messages import Action, Message, Operate, Resend
from latentloop.bus.mqtt import MqttBus

FROM_OUTSIDE = (Operate, Action, Resend)
LONGEST_WAIT_SECONDS = 0.02


class DirectBus(MqttBus):
    """As with MQTT 5's "no local", a message does not go to the broker and back to be heard here.

    Only what dashboards send is subscribed to. What is published is written in bulk, once the
    services have nothing left to hear or it has waited its longest.
    """

    def __init__(self, client: MqttClient, prefix: str = wire.DEFAULT_PREFIX) -> None:
        super().__init__(client, prefix)
        self._unheard: list[Message] = []
        self._unsent: list[Message] = []
        self._due = 0.0

    def subscribe(self, unit: str | None, kind: str = "+") -> None:
        for each in FROM_OUTSIDE:
            if kind in ("+", each.kind()):
                super().subscribe(unit, each.kind())

    def publish(self, *messages: Message) -> None:
        for message in messages:
            if type(message) not in FROM_OUTSIDE:
                self._unheard.append(message)
            if self._is_shown(message):
                self._unsent.append(message)

    def receive(self, timeout: float) -> list[Message]:
        own, self._unheard = self._unheard, []
        if own and time.perf_counter() < self._due:
            return own
        self.flush()
        return own + super().receive(0 if own else timeout)

    def flush(self) -> None:
        if self._unsent:
            super().publish(*self._unsent)
            self._unsent.clear()
            if self.client.address.embedded:
                self.client.wait_for_broker()  # whose thread gets little time while this one works
        self._due = time.perf_counter() + LONGEST_WAIT_SECONDS

    def _is_shown(self, message: Message) -> bool:
        return True

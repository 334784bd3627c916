"""The bus over a broker: any number of services behind one connection."""

import logging
import time

from msgspec.structs import replace

from latentloop.bus import wire
from latentloop.bus.client import MqttClient
from latentloop.bus.endpoint import Endpoint
from latentloop.bus.messages import Message, Rejected, Unit
from latentloop.bus.service import Send, Service

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 0.1


class MqttBus:
    def __init__(self, client: MqttClient, prefix: str = wire.DEFAULT_PREFIX) -> None:
        self.client = client
        self.prefix = prefix
        self.malformed = 0
        self._endpoints: dict[str, list[Endpoint]] = {}
        self._next_upkeep = 0.0
        self._connections = client.connections

    def attach(self, service: Service, unit: str, run: str, lockstep: bool) -> Send:
        self.client.subscribe(wire.topic(self.prefix, unit, "+"))
        endpoint = Endpoint(service, unit, run, lockstep, self.publish)
        self._endpoints.setdefault(unit, []).append(endpoint)
        return endpoint.send

    def pump(self, timeout: float) -> None:
        for topic, payload in self.client.poll(min(timeout, UPKEEP_SECONDS)):
            self._receive(topic, payload)
        if self._connections != self.client.connections:
            self._connections = self.client.connections
            for endpoint in self._all_endpoints():
                endpoint.reconnected()
        now = time.monotonic()
        if now >= self._next_upkeep:
            self._next_upkeep = now + UPKEEP_SECONDS
            for endpoint in self._all_endpoints():
                endpoint.keep_up(now)

    def publish(self, message: Message) -> None:
        if isinstance(message, Unit):
            roles = {each.service.role for each in self._endpoints.get(message.unit, [])}
            message = replace(message, attended=sorted(roles - {"plant", "observer"}))
        qos = wire.quality_of_service(message)
        topic = wire.topic(self.prefix, message.unit, message.kind())
        self.client.publish(topic, wire.encode(message), qos, message.retained)

    def deliver(self, message: Message) -> None:
        """Hand a message to this process's services, as if the broker had brought it."""
        for endpoint in self._endpoints.get(message.unit, ()):
            endpoint.receive(message)

    def close(self) -> None:
        for endpoint in self._all_endpoints():
            endpoint.report("stopped")

    def _all_endpoints(self) -> list[Endpoint]:
        return [endpoint for endpoints in self._endpoints.values() for endpoint in endpoints]

    def _receive(self, topic: str, payload: bytes) -> None:
        try:
            message = wire.decode(topic, payload)
        except Rejected as error:
            self.malformed += 1
            if self.malformed.bit_count() == 1:  # the 1st, 2nd, 4th, ... so a flood stays readable
                log.warning("ignored malformed message %d on %r: %s", self.malformed, topic, error)
            for endpoint in self._endpoints.get(wire.unit_of(topic), ()):
                endpoint.reject(str(error))
        else:
            self.deliver(message)

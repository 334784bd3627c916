"""The bus over a broker: messages out as topics and JSON, and back in once they are validated."""

import logging
import time
from collections.abc import Callable

from latentloop.bus import wire
from latentloop.bus.client import MqttClient
from latentloop.bus.messages import Message, Rejected

log = logging.getLogger(__name__)


class MqttBus:
    """`readers` take our topics that carry no messages, and `on_foreign` all that are not ours.

    Each is given the topic, the payload and whether it was retained, and may raise `Rejected`.
    `on_malformed` is told the topic, the payload and the cause of whatever is rejected, and
    `on_connected` the time of each new connection.
    """

    def __init__(self, client: MqttClient, prefix: str = wire.DEFAULT_PREFIX) -> None:
        self.client = client
        self.prefix = prefix
        self.received = self.malformed = 0
        self.received_at = 0.0  # by the steady clock, `time.perf_counter`
        self.readers: dict[str, Callable[[str, bytes, bool], None]] = {}
        self.on_foreign: Callable[[str, bytes, bool], None] = lambda *_: None
        self.on_malformed: Callable[[str, bytes, Rejected], None] = lambda *_: None
        self.on_connected: Callable[[float], None] = lambda _: None
        self._connections = client.connections

    def subscribe(self, unit: str | None, kind: str = "+") -> None:
        self.client.subscribe(wire.topic(self.prefix, unit, kind))

    def receive(self, timeout: float) -> list[Message]:
        """What has arrived, waiting up to `timeout` seconds if nothing has."""
        arrivals, ours = self.client.arrivals(timeout), f"{self.prefix}/"
        self.received += len(arrivals)
        self.received_at = time.perf_counter()
        if self._connections != self.client.connections:
            self._connections = self.client.connections
            self.on_connected(self.received_at)
        # Decoding all before handling any keeps each job's code in the processor's cache.
        messages = []
        for topic, payload, retained in arrivals:
            try:
                if reader := self.readers.get(topic):
                    reader(topic, payload, retained)
                elif topic.startswith(ours):
                    messages.append(wire.decode(topic, payload))
                else:
                    self.on_foreign(topic, payload, retained)
            except Rejected as error:
                self.reject(topic, payload, error)
        return messages

    def reject(self, topic: str, payload: bytes, error: Rejected) -> None:
        self.malformed += 1
        self.on_malformed(topic, payload, error)

    def publish(self, *messages: Message) -> None:
        with self.client.together():
            for message, payload in [(each, wire.encode(each)) for each in messages]:
                if len(payload) > wire.MAX_PAYLOAD_BYTES:
                    log.error("%s: a %s message is too large to send", message.unit, message.kind())
                else:
                    topic = wire.topic(self.prefix, message.unit, message.kind())
                    qos = wire.quality_of_service(message)
                    self.client.publish(topic, payload, qos, message.retained)

    def flush(self) -> None:
        """Write what `publish` has held back, which here is nothing."""

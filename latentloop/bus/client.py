"""The one paho wrapper. It has no thread: whoever calls `poll` drives the connection."""

import logging
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

log = logging.getLogger(__name__)

ANSWER_SECONDS = 5.0
RECONNECT_SECONDS = 0.25
MAX_UNSENT = 10_000
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        if "@" in url:
            raise ValueError("a broker URL must not hold a user or a password")
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError(f"{url!r} is not a broker URL such as mqtt://127.0.0.1:1883")
        return cls(parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


class MqttClient:
    """A connection that restores itself and its subscriptions, and whose queues are bounded."""

    def __init__(self, address: BrokerAddress) -> None:
        self.address = address
        self.dropped = 0
        self._filters: dict[str, int] = {}
        self._unacknowledged: dict[int | None, str] = {}
        self._arrived: list[tuple[str, bytes]] = []
        self._refusal = ""
        self._unsent = 0
        self._next_attempt = 0.0
        self._paho = paho.Client(CallbackAPIVersion.VERSION2, f"latentloop-{uuid4().hex[:12]}")
        self._paho.max_queued_messages_set(MAX_UNSENT)
        self._paho.on_socket_open = self._on_socket_open
        self._paho.on_connect = self._on_connect
        self._paho.on_subscribe = self._on_subscribe
        self._paho.on_message = self._on_message
        if address.tls:
            self._paho.tls_set()

    def __enter__(self) -> Self:
        try:
            self._paho.connect(self.address.host, self.address.port)
        except OSError as error:
            cause = error.strerror or error
            raise ConnectionError(f"cannot reach the broker at {self.address}: {cause}") from None
        self._wait_for(self._paho.is_connected)
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + 1
        while self._paho.want_write() and time.monotonic() < deadline and not self._paho.loop(0.05):
            pass
        self._paho.disconnect()

    @property
    def connected(self) -> bool:
        return self._paho.is_connected()

    def subscribe(self, topic_filter: str, qos: int = 0) -> None:
        """Subscribe, now and after every reconnection, and wait until the broker agrees."""
        if topic_filter not in self._filters:
            self._filters[topic_filter] = qos
            self._request(topic_filter)
            self._wait_for(lambda: not self._unacknowledged)

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> None:
        """Send a message, or count it as dropped when the broker is away or far behind."""
        self._unsent = self._unsent + 1 if self._paho.want_write() else 0
        can_send = self.connected and self._unsent <= MAX_UNSENT
        if not can_send or self._paho.publish(topic, payload, qos, retain).rc:
            self.dropped += 1

    def poll(self, timeout: float) -> list[tuple[str, bytes]]:
        """The topics and payloads that have arrived, waiting up to `timeout` seconds for one."""
        if not self._arrived:
            self._acknowledge_at_once()
            if self._paho.loop(timeout):
                self._reconnect(timeout)
        if self._refusal:
            raise ConnectionError(self._refusal)
        arrived, self._arrived = self._arrived, []
        return arrived

    def _acknowledge_at_once(self) -> None:
        # A broker that uses Nagle's algorithm holds its next message for 40 ms until we do.
        connection = self._paho.socket()
        if isinstance(connection, socket.socket) and hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _reconnect(self, timeout: float) -> None:
        if time.monotonic() < self._next_attempt:
            time.sleep(min(timeout, RECONNECT_SECONDS))
            return
        if not self._next_attempt:
            log.warning("lost the broker at %s; reconnecting", self.address)
        self._next_attempt = time.monotonic() + RECONNECT_SECONDS
        try:
            self._paho.reconnect()
        except OSError as error:
            log.debug("the broker is still away: %s", error)

    def _wait_for(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while not done() or self._refusal:
            failed = self._paho.loop(0.05)
            if self._refusal:
                raise ConnectionError(self._refusal)
            if failed or time.monotonic() > deadline:
                raise ConnectionError(f"no MQTT broker answers at {self.address}")

    def _request(self, topic_filter: str) -> None:
        _, request_id = self._paho.subscribe(topic_filter, self._filters[topic_filter])
        self._unacknowledged[request_id] = topic_filter

    # The callbacks only take notes, because an exception in one would break paho's loop.

    def _on_socket_open(self, _client: Any, _data: Any, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _props: Any) -> None:
        if reason.is_failure:
            self._refusal = f"the broker at {self.address} refused the connection: {reason}"
            return
        self._next_attempt = 0.0
        self._unacknowledged.clear()
        for topic_filter in self._filters:
            self._request(topic_filter)

    def _on_subscribe(self, _client: Any, _data: Any, request: int, reasons: Any, _: Any) -> None:
        topic_filter = self._unacknowledged.pop(request, "")
        if reasons[0].is_failure:
            self._refusal = f"the broker at {self.address} refused a subscription to {topic_filter}"

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        self._arrived.append((message.topic, message.payload))

"""The one paho wrapper. It has no thread: whoever calls `poll` drives the connection."""

import logging
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, cast
from urllib.parse import urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from latentloop.bus.access import VARIABLE, Access, certificate_advice
from latentloop.bus.buffered import BufferedPaho, BufferedSocket
from latentloop.bus.closures import Closures
from latentloop.bus.service import new_id

log = logging.getLogger(__name__)

ANSWER_SECONDS = 5.0
RECONNECT_SECONDS = 0.25
MAX_UNSENT = 10_000
READ_AT_ONCE = 500
FILTERS_AT_ONCE = 8  # the most that AWS IoT takes in one request
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool = False
    embedded: bool = False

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
    """A connection that restores itself and its subscriptions, and whose queues are bounded.

    Under a `session` name the broker keeps QoS 1 messages while we are away, and each is
    acknowledged only at the next `poll`, by when its receiver has stored it. A broker that
    leaves a ping unanswered for `patience` seconds is given up, with all that is unsent.
    """

    def __init__(
        self,
        address: BrokerAddress,
        access: Access | None = None,
        session: str = "",
        patience: float = ANSWER_SECONDS,
    ) -> None:
        self.address = address
        self.dropped = 0
        self.connections = 0
        self._access = access or (Access() if address.embedded else Access.from_environment())
        self._access.check(address.host, address.tls)
        self._filters: dict[str, int] = {}
        self._unacknowledged: dict[int | None, list[str]] = {}
        self._arrived: list[tuple[str, bytes, bool]] = []
        self._arrived_ids: list[int] = []  # of the messages that await our acknowledgement
        self._handed_over_ids: list[int] = []
        self._session = session
        self._refusal = ""
        self._unsent = 0
        self._next_attempt = 0.0
        self._patience = patience
        self._heard_at = 0.0
        self._asked_at: float | None = None
        self._closures = Closures(address)
        self._paho = BufferedPaho(
            CallbackAPIVersion.VERSION2,
            f"latentloop-{session or new_id()}",
            clean_session=not session,
            manual_ack=bool(session),
        )
        self._paho.max_queued_messages_set(MAX_UNSENT)
        self._paho.on_connect = self._on_connect
        self._paho.on_subscribe = self._on_subscribe
        self._paho.on_publish = self._on_publish
        self._paho.on_message = self._on_message
        if self._access.user:
            self._paho.username_pw_set(self._access.user, self._access.password or None)
        if address.tls:
            self._paho.tls_set_context(self._access.tls_context())

    def __enter__(self) -> Self:
        try:
            self._paho.connect(self.address.host, self.address.port)
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"the certificate of the broker at {self.address} is not trusted: "
                f"{error.verify_message.rstrip('.')}; {certificate_advice(error)}"
            ) from None
        except (ssl.SSLError, ConnectionResetError):
            raise ConnectionError(self._silence()) from None
        except OSError as error:
            cause = error.strerror or error
            raise ConnectionError(f"cannot reach the broker at {self.address}: {cause}") from None
        self._wait_for(self._paho.is_connected)
        return self

    def __exit__(self, *_: object) -> None:
        self._exchange_while(self._has_unsent, 1)
        self._paho.disconnect()

    @property
    def connected(self) -> bool:
        return self._paho.is_connected()

    @property
    def drained(self) -> bool:
        """Whether the last `poll` left nothing that had arrived."""
        return self._socket is None or self._socket.drained

    def subscribe(self, topic_filter: str, qos: int = 0) -> None:
        """Subscribe, now and after every reconnection, and wait until the broker agrees."""
        if topic_filter not in self._filters:
            self.follow({topic_filter: qos})
            self._wait_for(lambda: self.connected and not self._unacknowledged)

    def follow(self, filters: Mapping[str, int]) -> None:
        """Subscribe to each filter at its QoS without waiting. `poll` raises any refusal."""
        self._filters.update(filters)
        if filters and self.connected:
            self._request(list(filters))

    def unsubscribe(self, filters: Iterable[str]) -> None:
        followed = [each for each in filters if self._filters.pop(each, None) is not None]
        for some in _in_requests(followed):
            self._paho.unsubscribe(some)

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> None:
        """Send a message. While the broker is away or far behind, QoS 1 waits and 0 is dropped."""
        client = self._paho
        self._unsent = self._unsent + 1 if client.want_write() else 0
        if qos:
            sent = client.publish(topic, payload, qos, retain)
            if sent.rc == paho.MQTT_ERR_QUEUE_SIZE:
                self.dropped += 1
            else:
                self._closures.unanswered[sent.mid] = topic, len(payload), retain
        elif client.is_connected() and self._unsent <= MAX_UNSENT:
            if len(payload) > self._closures.largest[1]:
                self._closures.largest = topic, len(payload), retain
            self.dropped += bool(client.publish_untracked(topic, payload, retain))
        else:
            self.dropped += 1

    @contextmanager
    def together(self) -> Iterator[None]:
        """Write what is published in the block at its end, which is quicker for many messages."""
        if (connection := self._socket) is None:
            yield
            return
        connection.holding = True
        try:
            yield
        finally:
            connection.holding = False
            connection.flush()

    def wait_for_broker(self) -> None:
        """Until it has taken in all that was published. Ctrl-C can make us miss its answer."""
        self._paho.ping()
        self._exchange_while(lambda: self._paho.pinged or self._closures.unanswered, self._patience)

    def poll(self, timeout: float) -> list[tuple[str, bytes]]:
        """The topics and payloads that have arrived, waiting up to `timeout` seconds for one."""
        return [(topic, payload) for topic, payload, _ in self.arrivals(timeout)]

    def arrivals(self, timeout: float) -> list[tuple[str, bytes, bool]]:
        """As `poll`, and for each message whether the broker had retained it from earlier."""
        if self._handed_over_ids:
            with self.together():
                while self._handed_over_ids:
                    self._paho.ack(self._handed_over_ids.pop(0), 1)
        if not self._arrived and not self._exchange(timeout):
            self._reconnect(timeout)
        if self._refusal:
            raise ConnectionError(self._refusal)
        arrived, self._arrived = self._arrived, []
        self._handed_over_ids, self._arrived_ids = self._arrived_ids, []
        return arrived

    @property
    def _socket(self) -> BufferedSocket | None:
        return cast("BufferedSocket | None", self._paho.socket())

    def _has_unsent(self) -> bool:
        return self._paho.want_write() or bool(self._socket and self._socket.unsent)

    def _exchange_while(self, pending: Callable[[], object], seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while pending() and time.perf_counter() < deadline and self._exchange(0.05):
            pass

    def _exchange(self, timeout: float) -> bool:
        """Read and write what is ready. Returns whether the connection still stands."""
        client, connection = self._paho, self._socket
        if connection is None:
            return False
        reads = connection.reads
        connection.wait(timeout)
        for _ in range(READ_AT_ONCE):
            if client.loop_read():
                return False
            if connection.drained:
                break
        if not self._is_alive(connection.reads > reads or not connection.drained):
            return False
        connection.flush()
        return not ((client.want_write() and client.loop_write()) or client.loop_misc())

    def _is_alive(self, heard: bool) -> bool:
        """Silence counts only from a ping, so that a pause of our own is not held against it."""
        now = time.perf_counter()
        if heard:
            self._heard_at, self._asked_at = now, None
        elif self._asked_at is None:
            if now > self._heard_at + self._patience / 4:
                self._asked_at = now
                if self.connected:
                    self._paho.ping()
        elif now > self._asked_at + self._patience:
            self._closures.forget()
            self._paho.abandon()
            return False
        return True

    def _reconnect(self, timeout: float) -> None:
        now = time.perf_counter()
        if not self._next_attempt and not self._refusal:
            self._next_attempt = self._closures.note(now)
        if self._refusal or now < self._next_attempt:
            time.sleep(min(timeout, RECONNECT_SECONDS))
            return
        self._next_attempt, self._asked_at = now + RECONNECT_SECONDS, None
        try:
            self._paho.reconnect()
        except OSError as error:
            self._closures.forget()
            log.debug("the broker is still away: %s", error)

    def _wait_for(self, done: Callable[[], bool]) -> None:
        deadline = time.perf_counter() + ANSWER_SECONDS
        while not done() or self._refusal:
            stands = self._exchange(0.05)
            if self._refusal:
                raise ConnectionError(self._refusal)
            if not stands or time.perf_counter() > deadline:
                raise ConnectionError(self._silence())

    def _silence(self) -> str:
        if not self.address.tls:
            return f"no MQTT broker answers at {self.address}; if it uses TLS, write mqtts://"
        wish = "may not trust" if self._access.cert else "may need a client certificate in"
        return f"the broker at {self.address} ended TLS; it {wish} {VARIABLE}CERT, or use no TLS"

    def _request(self, filters: list[str]) -> None:
        for some in _in_requests(filters):
            _, request_id = self._paho.subscribe([(each, self._filters[each]) for each in some])
            self._unacknowledged[request_id] = some

    # The callbacks only take notes, because an exception in one would break paho's loop.

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _props: Any) -> None:
        if reason in ("Not authorized", "Bad user name or password"):
            user = self._access.user
            fault = f"the user {user!r} or its password" if user else "a client with no user"
            self._refusal = (
                f"the broker at {self.address} refused {fault}; "
                f"check {VARIABLE}USER and {VARIABLE}PASSWORD"
            )
        elif not reason.is_failure:
            self.connections += 1
            self._next_attempt = 0.0
            self._closures.connected(time.perf_counter())
            self._unacknowledged.clear()
            self._request(list(self._filters))
        elif not self.connections:
            self._refusal = f"the broker at {self.address} refused the connection: {reason}"

    def _on_publish(self, _client: Any, _data: Any, mid: int, _reason: Any, _props: Any) -> None:
        self._closures.unanswered.pop(mid, None)

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        if message.qos and self._session:
            self._arrived_ids.append(message.mid)
        try:
            self._arrived.append((message.topic, bytes(message.payload), message.retain))
        except UnicodeDecodeError:
            log.debug("ignored a message whose topic is not text")

    def _on_subscribe(self, _client: Any, _data: Any, request: int, reasons: Any, _: Any) -> None:
        for wanted, reason in zip(self._unacknowledged.pop(request, []), reasons, strict=False):
            if reason.is_failure:
                self._refusal = f"the broker at {self.address} refused a subscription to {wanted}"


def _in_requests(filters: list[str]) -> list[list[str]]:
    return [filters[k : k + FILTERS_AT_ONCE] for k in range(0, len(filters), FILTERS_AT_ONCE)]

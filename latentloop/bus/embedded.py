"""The embedded broker: amqtt on loopback, in a thread that ends with the command."""

import asyncio
import logging
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from functools import lru_cache, partial
from threading import Thread
from typing import Any

import websockets
from amqtt.adapters import StreamWriterAdapter
from amqtt.broker import Broker, RetainedApplicationMessage
from amqtt.session import Session

from latentloop.bus.client import BrokerAddress
from latentloop.bus.shortcut import Shortcut

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 5.0
REMEMBERED_MATCHES = 2**14

# Any site's page can open a websocket to loopback, and could then publish commands.
_LOCAL_PAGE = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")

# We own the listening sockets, because amqtt does not say which port it was given for port 0.
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {},
    "session_expiry_interval": 14 * 24 * 3600,
}

_Started = Future[tuple[int, asyncio.AbstractEventLoop, asyncio.Event]]


class _Broker(Broker):
    """amqtt, where it departs from MQTT 3.1.1 in ways that lose lots or reach the wrong client."""

    def __init__(self) -> None:
        super().__init__(_CONFIG)
        self._matches = lru_cache(REMEMBERED_MATCHES)(self._matches)  # type: ignore[has-type]

    def forward(self, name: bytes, packet: bytes, payload_at: int) -> bool:
        """Send a packet of QoS 0 to its subscribers, unless its topic is one to refuse."""
        topic = name.decode(errors="replace")
        if not topic or topic[0] == "$" or "#" in topic or "+" in topic or "\ufffd" in topic:
            return False
        for wanted, subscribers in self._subscriptions.items():
            for session, _ in subscribers if self._matches(topic, wanted) else ():
                handler = self._get_handler(session)
                if not handler or session.transitions.state != "connected":
                    continue
                if isinstance(handler.writer, StreamWriterAdapter):
                    handler.writer.write(packet)
                else:  # a websocket
                    sending = handler.mqtt_publish(topic, packet[payload_at:], 0, False)
                    self._tasks_queue.append(asyncio.ensure_future(sending))
        while self._tasks_queue and self._tasks_queue[0].done():
            self._tasks_queue.popleft()
        return True

    async def _authenticate(self, session: Session, _listener: Any) -> bool:
        """Admit all. Its own plugin marks them as anonymous, and it keeps no session for those."""
        return True

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """On connecting, a client would be sent what is retained for every other's filters."""
        if any(each is session for each, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)

    async def _handle_client_session(
        self, reader: Any, writer: Any, session: Session, handler: Any, *more: Any
    ) -> None:
        """Keep what a lasting session has not acknowledged, for its next connection."""
        if isinstance(stream := getattr(reader, "_reader", None), Shortcut):
            stream.forward = self.forward
        publish = handler.mqtt_publish
        unacknowledged: dict[object, RetainedApplicationMessage] = {}

        async def tracked(topic: str, data: bytes, qos: int, retain: bool) -> Any:
            key = object()
            if qos:
                unacknowledged[key] = RetainedApplicationMessage(None, topic, data, qos)
            sent = await publish(topic, data, qos, retain)
            unacknowledged.pop(key, None)
            return sent

        if not session.clean_session:
            handler.mqtt_publish = tracked
        try:
            await super()._handle_client_session(reader, writer, session, handler, *more)
        finally:
            queue = session.retained_messages
            later = [queue.get_nowait() for _ in range(queue.qsize())]
            for message in [*unacknowledged.values(), *later]:
                queue.put_nowait(message)


@contextmanager
def embedded_broker(port: int = 0, websocket_port: int | None = None) -> Iterator[BrokerAddress]:
    """Run a broker for the length of the block, on a free port unless one is given."""
    for library in ("amqtt", "transitions", "websockets"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    started: _Started = Future()
    thread = Thread(target=lambda: asyncio.run(_serve(port, websocket_port, started)), daemon=True)
    thread.start()
    bound_port, loop, stop = started.result()
    try:
        yield BrokerAddress(LOOPBACK, bound_port, embedded=True)
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(STOP_SECONDS)


async def _serve(port: int, websocket_port: int | None, started: _Started) -> None:
    async with AsyncExitStack() as stack:
        try:
            broker = _Broker()
            await broker.start()
            stack.push_async_callback(broker.shutdown)
            accept = partial(broker.stream_connected, listener_name="default")
            server = await asyncio.get_running_loop().create_server(
                lambda: asyncio.StreamReaderProtocol(Shortcut(), accept), LOOPBACK, port
            )
            stack.callback(server.close)
            if websocket_port is not None:
                websocket_server = await websockets.serve(
                    partial(broker.ws_connected, listener_name="default"),
                    LOOPBACK,
                    websocket_port,
                    subprotocols=[websockets.Subprotocol("mqtt")],
                    origins=[None, _LOCAL_PAGE],
                )
                stack.callback(websocket_server.close)
        except Exception as error:
            started.set_exception(ConnectionError(f"cannot start the embedded broker: {error}"))
            return
        stop = asyncio.Event()
        started.set_result((server.sockets[0].getsockname()[1], asyncio.get_running_loop(), stop))
        await stop.wait()

"""The embedded broker: amqtt on loopback, in a thread that ends with the command."""

import asyncio
import logging
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from threading import Thread

import websockets
from amqtt.broker import Broker

from latentloop.bus.client import BrokerAddress

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 5.0

# Any site's page can open a websocket to loopback, and could then publish commands.
_LOCAL_PAGE = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")

# We own the listening sockets, because amqtt does not say which port it was given for port 0.
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}

_Started = Future[tuple[int, asyncio.AbstractEventLoop, asyncio.Event]]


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
            broker = Broker(_CONFIG)
            await broker.start()
            stack.push_async_callback(broker.shutdown)
            accept = partial(broker.stream_connected, listener_name="default")
            server = await asyncio.start_server(accept, LOOPBACK, port)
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

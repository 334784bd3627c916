"""paho on a buffered socket. Left to itself it makes five system calls for each message answered.

paho has no public hooks for this, so its private methods are used, here and nowhere else.
"""

import io
import select
import socket
import ssl
import struct
import sys
from contextlib import suppress
from typing import Any

from paho.mqtt import client as paho

BUFFER_BYTES = 2**16
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """What paho needs of a socket. While it is `holding`, what is sent waits for `flush`."""

    def __init__(self, raw: socket.socket) -> None:
        self.holding = False
        self.drained = True  # the last read found nothing
        self.reads = 0  # that found something
        self.unsent = bytearray()
        self.fileno, self.setblocking = raw.fileno, raw.setblocking
        self._raw = raw
        self._received = io.BytesIO()
        self._switch_on(socket.TCP_NODELAY)

    def wait(self, timeout: float) -> None:
        """Until there is something to read, or room for what is unsent."""
        if hasattr(socket, "TCP_QUICKACK"):
            # A broker that uses Nagle's algorithm holds its next message until we acknowledge.
            self._switch_on(socket.TCP_QUICKACK)
        if self.drained and timeout:
            select.select([self._raw], [self._raw] if self.unsent else [], [], timeout)

    def recv(self, size: int) -> bytes:
        if data := self._received.read(size):
            return data
        self.drained = True
        self._received = io.BytesIO(self._raw.recv(max(size, BUFFER_BYTES)))
        self.drained, self.reads = False, self.reads + 1
        return self._received.read(size)

    def send(self, data: bytes) -> int:
        if len(self.unsent) >= BUFFER_BYTES:
            self.flush()
            if self.unsent:
                raise BlockingIOError
        self.unsent += data
        if not self.holding:
            self.flush()
        return len(data)

    def flush(self) -> None:
        """Write as much as the system takes."""
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent)]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.unsent.clear()  # the connection has broken, which the next read reports

    def close(self) -> None:
        self.flush()
        self._raw.close()

    def abandon(self) -> None:
        """Have `close` discard what is unsent, which the system would go on trying to deliver."""
        self.unsent.clear()
        at_once = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)
        with suppress(OSError):
            self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)

    def _switch_on(self, option: int) -> None:
        with suppress(OSError):
            self._raw.setsockopt(socket.IPPROTO_TCP, option, 1)


class BufferedPaho(paho.Client):
    pinged = False  # and not yet answered

    def publish_untracked(self, topic: str, payload: bytes, retain: bool) -> int:
        """At QoS 0, with none of the objects that let a caller wait. Returns the error code."""
        return self._send_publish(0, topic.encode(), payload, 0, retain)

    def ping(self) -> None:
        """Outside the keep-alive, by which the broker would drop us during a long fit."""
        self.pinged = True
        self._send_simple_command(paho.PINGREQ)

    def abandon(self) -> None:
        connection: Any = self._sock
        connection.abandon()
        self._loop_rc_handle(paho.MQTTErrorCode.MQTT_ERR_CONN_LOST)

    def _create_socket(self) -> Any:
        # paho puts its own websocket wrapper in the same place.
        return BufferedSocket(super()._create_socket())  # type: ignore[arg-type]

    def _handle_on_message(self, message: paho.MQTTMessage) -> None:
        # We have one callback and one thread, so paho's search among callbacks is spared.
        self._on_message(self, None, message)  # type: ignore[misc]

    def _handle_pingresp(self) -> Any:
        self.pinged = False
        return super()._handle_pingresp()

    def _packet_queue(self, command: int, packet: Any, mid: int, qos: int, info: Any = None) -> Any:
        connection: Any = self._sock
        untracked = command == paho.PUBLISH and not qos
        if untracked and not self._out_packet and len(connection.unsent) < BUFFER_BYTES:
            connection.send(packet)
            return paho.MQTT_ERR_SUCCESS
        info = paho.MQTTMessageInfo(mid) if untracked else info
        return super()._packet_queue(command, packet, mid, qos, info)

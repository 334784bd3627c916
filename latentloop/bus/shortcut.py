"""Takes the frequent packets out of a client's stream, before the embedded broker reads it.

A PUBLISH at QoS 0 that is not retained needs no answer and no storing, and goes out to each
subscriber as it came in. amqtt would spend several tasks and queues on it.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import SupportsIndex

_CONNECT, _PLAIN_PUBLISH = 0x10, 0x30


class Shortcut(asyncio.StreamReader):
    """Offers each such packet to `forward`, which is set once the client is admitted.

    `forward` takes the topic, the packet and where its payload starts, and says whether it sent it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.forward: Callable[[bytes, bytes, int], bool] | None = None
        self._unread = bytearray()
        self._started = self._broken = False

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        unread = self._unread
        unread.extend(data)
        while unread:
            # What is not MQTT has no packets to wait for, and is amqtt's to refuse.
            self._broken |= not self._started and unread[0] != _CONNECT
            self._started = True
            body, end = (0, len(unread)) if self._broken else self._extent()
            if end > len(unread):
                return
            packet = bytes(unread[:end])
            del unread[:end]
            if self.forward and packet[0] == _PLAIN_PUBLISH and not self._broken:
                payload = body + 2 + int.from_bytes(packet[body : body + 2])
                if payload <= end and self.forward(packet[body + 2 : payload], packet, payload):
                    continue
            super().feed_data(packet)

    def _extent(self) -> tuple[int, int]:
        """Where the first packet's body starts and ends. Its length has up to four bytes."""
        length = 0
        for place, byte in enumerate(self._unread[1:5]):
            length |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return place + 2, place + 2 + length
        self._broken = len(self._unread) >= 5
        return 0, len(self._unread) + (not self._broken)

"""What a service has sent, kept so that it can be sent again."""

from collections import deque
from itertools import islice
from typing import Protocol

from latentloop.bus.messages import Message

KEPT_MESSAGES = 4096


class Outbox(Protocol):
    @property
    def first_seq(self) -> int:
        """Of the oldest message that is kept, or 0 if none is."""

    def add(self, message: Message) -> None: ...

    def between(self, first: int, last: int) -> list[Message]: ...


class MemoryOutbox:
    def __init__(self) -> None:
        self._kept: deque[Message] = deque(maxlen=KEPT_MESSAGES)

    @property
    def first_seq(self) -> int:
        return self._kept[0].seq if self._kept else 0

    def add(self, message: Message) -> None:
        self._kept.append(message)

    def between(self, first: int, last: int) -> list[Message]:
        return list(islice(self._kept, first - self.first_seq, last - self.first_seq + 1))

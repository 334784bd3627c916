"""Puts messages that a broker lost, repeated or reordered back in the order of their causes."""

from collections import defaultdict
from collections.abc import Iterator

from latentloop.bus.messages import Message, Rejected, Role

MAX_WAITING = 20_000
# How far a sender's messages may have overtaken its status, which travels on another topic.
OVERTAKING = 1000


class Inbox:
    def __init__(self, role: Role) -> None:
        self.role = role
        self.delivered: dict[Role, int] = defaultdict(int)
        self.duplicates = 0
        self.lost = 0
        self.known: dict[Role, int] = defaultdict(int)
        self._handed_over: dict[Role, int] = defaultdict(int)
        self._waiting: dict[Role, dict[int, Message]] = defaultdict(dict)

    def pass_through(self, message: Message) -> bool:
        """Count a message as handed over if it is next and no other waits, as is usual."""
        source, seq = message.source, message.seq
        if seq != self.delivered[source] + 1 or any(self._waiting.values()):
            return False
        if message.after_seq:
            if not self._has_cause(message):
                return False
            self.expect(message.after_source, message.after_seq)
        self.delivered[source] = self._handed_over[source] = seq
        self.expect(source, seq)
        return True

    def add(self, message: Message) -> None:
        waiting = self._waiting[message.source]
        if message.seq <= self.delivered[message.source] or message.seq in waiting:
            self.duplicates += 1
            return
        if len(waiting) >= MAX_WAITING and message.seq > self.delivered[message.source] + 1:
            raise Rejected(f"more than {MAX_WAITING} messages wait for an earlier one")
        waiting[message.seq] = message
        self.expect(message.source, message.seq)
        self.expect(message.after_source, message.after_seq)

    def expect(self, source: Role, seq: int) -> None:
        """Note that `source` has sent everything up to `seq`."""
        if source not in (self.role, "observer") and seq > self.known[source]:
            self.known[source] = seq

    def confirm(self, source: Role, last: int) -> None:
        """Take the sender's word that it has got as far as `last`, over anything heard before."""
        if source in (self.role, "observer"):
            return
        waiting = self._waiting[source]
        for seq in [seq for seq in waiting if seq > last + OVERTAKING]:
            del waiting[seq]
        self.known[source] = last
        self.delivered[source] = min(self.delivered[source], max(self._handed_over[source], last))

    def skip_to(self, source: Role, seq: int) -> None:
        self.delivered[source] = self._handed_over[source] = seq

    def ready(self) -> Iterator[Message]:
        """Hand over each message whose predecessor and cause have been handed over."""
        moved = True
        while moved:
            moved = False
            for source, waiting in self._waiting.items():
                message = waiting.get(self.delivered[source] + 1)
                if message is not None and self._has_cause(message):
                    self.skip_to(source, waiting.pop(message.seq).seq)
                    moved = True
                    yield message

    def gaps(self) -> list[tuple[Role, int, int]]:
        """The first run of missing sequence numbers of each source, ends included."""
        gaps = []
        for source, known in self.known.items():
            first = self.delivered[source] + 1
            last = min(self._waiting[source], default=known + 1) - 1
            if first <= last:
                gaps.append((source, first, last))
        return gaps

    def give_up(self, source: Role, last: int) -> None:
        """Stop waiting for the first gap of `source`, as far as `last`."""
        for gap_source, first, gap_last in self.gaps():
            if gap_source == source and first <= last:
                self.delivered[source] = min(last, gap_last)
                self.lost += self.delivered[source] - first + 1

    def _has_cause(self, message: Message) -> bool:
        source = message.after_source
        return source in (self.role, "observer") or message.after_seq <= self.delivered[source]

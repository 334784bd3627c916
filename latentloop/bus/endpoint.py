"""One service's end of the protocol: order, heartbeats, and asking and sending again."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal

from latentloop.bus.inbox import Inbox
from latentloop.bus.messages import Message, Rejected, Resend, Role, Status
from latentloop.bus.service import Service, Stamper

log = logging.getLogger(__name__)

KEPT_MESSAGES = 4096
RESEND_AT_ONCE = 200
HEARTBEAT_SECONDS = 1.0
PACED_PATIENCE_SECONDS = 5.0


class Endpoint:
    def __init__(
        self,
        service: Service,
        unit: str,
        run: str,
        lockstep: bool,
        publish: Callable[[Message], None],
    ) -> None:
        self.service = service
        self.stamper = Stamper(unit, run, service.role)
        self.inbox = Inbox(service.role)
        self.malformed = 0
        self._lockstep = lockstep
        self._publish = publish
        self._sent: deque[Message] = deque(maxlen=KEPT_MESSAGES)
        self._received = 0
        self._problem = ""
        self._next_heartbeat = 0.0
        self._gap_since: dict[tuple[Role, int], float] = {}

    def send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._sent.append(self.stamper.stamp(message))
            self._publish(message)

    def receive(self, message: Message) -> None:
        own = message.seq and message.source == self.service.role
        if own or message.run != self.stamper.run:
            return
        self._received += 1
        if isinstance(message, Resend):
            self._send_again(message)
        elif isinstance(message, Status):
            self.inbox.expect(message.source, message.last_seq)
            self.inbox.give_up(message.source, message.first_seq - 1)
        elif message.seq:
            try:
                self.inbox.add(message)
            except Rejected as error:
                self.reject(str(error))
        else:
            self._handle(message)
        self._deliver()

    def reject(self, problem: str) -> None:
        self.malformed += 1
        self._problem = problem

    def keep_up(self, now: float) -> None:
        """Ask for what has been missing since the last call, and send a heartbeat when due."""
        waiting, self._gap_since = self._gap_since, {}
        for source, first, last in self.inbox.gaps():
            since = self._gap_since[source, first] = waiting.get((source, first), now)
            if not self._lockstep and now - since > PACED_PATIENCE_SECONDS:
                log.warning("%s: lost messages %d to %d of the %s", self._name, first, last, source)
                self.inbox.give_up(source, last)
            elif since < now:
                self._publish(
                    self.stamper.address(Resend(of=source, first_seq=first, last_seq=last))
                )
        self._deliver()
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_SECONDS
            self.report("running")

    def report(self, state: Literal["running", "stopped"]) -> None:
        if self.service.role == "observer":
            return
        status = Status(
            state=state,
            step=self._sent[-1].step if self._sent else 0,
            first_seq=self._first_kept,
            last_seq=self.stamper.seq,
            received=self._received,
            malformed=self.malformed,
            duplicates=self.inbox.duplicates,
            lost=self.inbox.lost,
            problem=self._problem,
        )
        self._publish(self.stamper.address(status))

    @property
    def _name(self) -> str:
        return f"{self.service.role} of {self.stamper.unit}"

    @property
    def _first_kept(self) -> int:
        return self.stamper.seq - len(self._sent) + 1

    def _deliver(self) -> None:
        for message in self.inbox.ready():
            self.stamper.heard(message)
            self._handle(message)

    def _handle(self, message: Message) -> None:
        try:
            self.send(self.service.handle(message))
        except Rejected as error:
            log.warning("%s: ignored a %s message: %s", self._name, message.kind(), error)
            self.reject(str(error))

    def _send_again(self, request: Resend) -> None:
        if request.of != self.service.role:
            return
        if request.first_seq < self._first_kept:
            self.report("running")
        start = max(request.first_seq - self._first_kept, 0)
        end = min(request.last_seq - self._first_kept + 1, start + RESEND_AT_ONCE)
        for message in list(islice(self._sent, start, max(start, end))):
            self._publish(message)

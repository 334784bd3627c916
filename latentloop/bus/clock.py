"""The two clocks that tick a plant: lock-step and paced."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Protocol

from latentloop.bus.messages import Command, Hold, Message, Operate, Role
from latentloop.bus.service import Bus, Service

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.05
MIN_SPEED, MAX_SPEED = 0.001, 10_000.0
STALL_TICKS, STALL_SECONDS = 50, 0.035


class Ticking(Service, Protocol):
    """A plant that speaks when its clock says so."""

    step: int  # of the last sample, -1 before the first

    @property
    def finished(self) -> bool: ...

    def tick(self) -> Sequence[Message]: ...


class Clock:
    """Ticks a plant in lock-step, or paced at `speed` samples a second.

    Lock-step waits for the controller's answer to each sample, for at most `patience` seconds.
    Paced follows the wall clock and waits for no answer, except briefly for the last.
    """

    role: Role = "plant"

    def __init__(
        self,
        bus: Bus,
        plant: Ticking,
        unit: str,
        run: str,
        speed: float | None = None,
        patience: float = 60.0,
    ) -> None:
        if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
            raise ValueError(
                f"speed must be {MIN_SPEED} to {MAX_SPEED:g} samples a second: {speed}"
            )
        self.plant = plant
        self.speed = speed
        self.paused = False
        self._patience = patience
        self._answered = -1
        self._ticked_at = -math.inf
        self._slow_ticks = 0
        self._send = bus.attach(self, unit, run, lockstep=speed is None)

    def handle(self, message: Message) -> Sequence[Message]:
        if isinstance(message, (Command, Hold)):
            if self._answered < message.step == self.plant.step:
                self._answered = message.step
        elif isinstance(message, Operate) and message.action == "pause":
            self.paused = bool(message.value)
        elif isinstance(message, Operate) and message.action == "speed" and self.speed is not None:
            self.speed = min(max(message.value, MIN_SPEED), MAX_SPEED)
        return self.plant.handle(message)

    @property
    def done(self) -> bool:
        if not self.plant.finished:
            return False
        gave_up = self.speed is not None and time.monotonic() > self._ticked_at + 1
        return self._answered == self.plant.step or gave_up

    def advance(self) -> float:
        """Tick if it is time to. Returns how long the bus may wait before the next call."""
        now, plant = time.monotonic(), self.plant
        if self.speed is None and self._answered < plant.step:
            if now > self._ticked_at + self._patience:
                raise TimeoutError(
                    f"no controller answered sample {plant.step} within {self._patience:g} s"
                )
            return IDLE_SECONDS
        if self.paused or plant.finished:
            return IDLE_SECONDS
        if self.speed is None:
            if self._slow_ticks or now - self._ticked_at > STALL_SECONDS:
                self._notice_stalls(now)
            self._ticked_at = now
        else:
            due = self._ticked_at + 1 / self.speed
            if now < due:
                return min(due - now, IDLE_SECONDS)
            # Small delays are made up; a long one is not followed by a burst.
            self._ticked_at = due if now - due < IDLE_SECONDS else now
        self._send(plant.tick())
        return 0.0

    def _notice_stalls(self, now: float) -> None:
        if self._slow_ticks < STALL_TICKS:
            self._slow_ticks = self._slow_ticks + 1 if now - self._ticked_at > STALL_SECONDS else 0
            if self._slow_ticks == STALL_TICKS:
                log.warning("the loop stalls at every sample; on Mosquitto, set_tcp_nodelay true")

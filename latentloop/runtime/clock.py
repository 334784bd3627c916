"""The two clocks that tick a plant: lock-step and paced."""

import logging
import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Protocol

from latentloop.bus.messages import Command, Hold, Message, Operate, Role, Simulation, Status, Unit
from latentloop.bus.service import Service, describe
from latentloop.runtime.governor import Governor

log = logging.getLogger(__name__)

PATIENCE = 60.0
IDLE_SECONDS = 0.05
MIN_SPEED, MAX_SPEED = 0.001, 10_000.0
STALL_TICKS, STALL_SECONDS = 50, 0.035


class Ticking(Service, Protocol):
    """A plant that speaks when its clock says so."""

    unit: Unit
    step: int  # of the last sample, -1 before the first

    @property
    def finished(self) -> bool: ...

    def tick(self) -> Sequence[Message]: ...


class Clock:
    """Ticks a plant in lock-step, or paced at `speed` samples a second.

    Lock-step waits for the controller's answer to each sample, for at most `patience` seconds.
    Paced follows the wall clock and waits for no answer, except briefly for the last, unless it is
    given a `governor`. An operator's speed gets one, where the controller is in this process.
    """

    role: Role = "plant"
    send: Callable[[Sequence[Message]], None]  # given when its unit joins a pump

    def __init__(
        self, plant: Ticking, speed: float | None = None, patience: float = PATIENCE
    ) -> None:
        if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
            raise ValueError(
                f"speed must be {MIN_SPEED} to {MAX_SPEED:g} samples a second: {speed}"
            )
        self.plant = plant
        self.speed = speed
        self.paused = False
        self.governor: Governor | None = None
        self.over_broker = False
        self._patience = patience
        self._answered = -1
        self._ticked_at = -math.inf
        self._slow_ticks = 0

    def handle(self, message: Message) -> Sequence[Message]:
        kind = type(message)
        if self.governor:
            self.governor.hear(message, perf_counter())
        if kind is Command or kind is Hold:
            if self._answered < message.step == self.plant.step:
                self._answered = message.step
        elif type(message) is Operate:
            if message.action == "pause":
                self.paused = bool(message.value)
            elif message.action == "speed" and self.speed is not None:
                self.speed = min(max(message.value, MIN_SPEED), MAX_SPEED)
                if "controller" in self.plant.unit.attended:
                    self.governor = self.governor or Governor()
            if self.governor and message.action in ("pause", "speed"):
                self.governor.restart()
        return self.plant.handle(message)

    def describe(self, status: Status) -> None:
        kept = self.governor.kept if self.governor else None
        status.simulation = Simulation(paused=int(self.paused), speed=self.speed, kept_speed=kept)
        describe(self.plant, status)

    @property
    def done(self) -> bool:
        if not self.plant.finished:
            return False
        gave_up = self.speed is not None and perf_counter() > self._ticked_at + 1
        return self._answered == self.plant.step or gave_up

    def advance(self) -> float:
        """Tick if it is time to. Returns how long the pump may wait before the next call."""
        now, plant = perf_counter(), self.plant
        if self.speed is None and self._answered < plant.step:
            if now > self._ticked_at + self._patience:
                raise TimeoutError(
                    f"no controller answered sample {plant.step} within {self._patience:g} s"
                )
            return IDLE_SECONDS
        if self.paused or plant.finished:
            return IDLE_SECONDS
        if self.speed is None:
            if self.over_broker and (self._slow_ticks or now - self._ticked_at > STALL_SECONDS):
                self._notice_stalls(now)
            self._ticked_at = now
        else:
            due = self._ticked_at + 1 / self.speed
            if now < due:
                return min(due - now, IDLE_SECONDS)
            if governor := self.governor:
                if governor.holds(plant.step, self._ticked_at, now):
                    return IDLE_SECONDS
                self.send(governor.ticked(self.speed, max(plant.step, 0), now))
            # Small delays are made up; a long one is not followed by a burst.
            self._ticked_at = due if now - due < IDLE_SECONDS else now
        self.send(plant.tick())
        return 0.0

    def _notice_stalls(self, now: float) -> None:
        if self._slow_ticks < STALL_TICKS:
            self._slow_ticks = self._slow_ticks + 1 if now - self._ticked_at > STALL_SECONDS else 0
            if self._slow_ticks == STALL_TICKS:
                log.warning("the loop stalls at every sample; on Mosquitto, set_tcp_nodelay true")

"""Lowers a paced plant's speed to what the services in its process can answer."""

import math
from collections.abc import Callable

from latentloop.bus.messages import Command, Event, Health, Hold, Message

# An answer that takes longer is not coming, as when the broker is away.
PATIENCE_SECONDS = 2.0
WINDOW_SECONDS = 2.0
SHORTFALL = 0.85
# How far a plant may run on while a model for it is fitted.
SAMPLES_AHEAD = 50


class Governor:
    """Holds each tick until the last is answered, so that no backlog delays other units.

    It also waits for a fit in the background that falls too far behind, if told of `fitting`.
    `kept` is the speed reached while that falls short of the speed asked for, and else None.
    """

    def __init__(self, fitting: Callable[[], bool] = lambda: False) -> None:
        self._fitting, self._idle_at = fitting, 0
        self.kept: float | None = None
        self._answered, self._answered_at = -1, -math.inf
        self._commanded = False
        self._since: float | None = None
        self._ticks = 0
        self._told = False

    def hear(self, message: Message, now: float) -> None:
        """A controller that only advises does not answer, and then the monitor's answer will do."""
        self._commanded |= (is_command := isinstance(message, Command | Hold))
        if is_command or (isinstance(message, Health) and not self._commanded):
            self._answered, self._answered_at = max(self._answered, message.step), now

    def holds(self, step: int, ticked_at: float, now: float) -> bool:
        if not self._fitting():
            self._idle_at = step
        elif step >= self._idle_at + SAMPLES_AHEAD:
            return True
        answering = self._answered_at >= ticked_at - PATIENCE_SECONDS or self._answered == step - 1
        return self._answered < step and answering and now < ticked_at + PATIENCE_SECONDS

    def restart(self) -> None:
        """The speed has changed, or the plant was paused."""
        self.kept, self._since, self._told = None, None, False

    def ticked(self, speed: float, step: int, now: float) -> list[Message]:
        """The word to send, once for each speed that cannot be kept."""
        if self._since is None:
            self._since, self._ticks = now, 0
            return []
        self._ticks += 1
        if now - self._since < max(WINDOW_SECONDS, 10 / speed):
            return []
        reached = self._ticks / (now - self._since)
        self._since, self._ticks = now, 0
        self.kept = reached if reached < SHORTFALL * speed else None
        if self.kept is None or self._told:
            return []
        self._told = True
        text = f"The machine cannot keep {speed:g} samples a second; lowered to {reached:.3g}."
        return [Event(code="speed_lowered", text=text, level="warning", step=step)]

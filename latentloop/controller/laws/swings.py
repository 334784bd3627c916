"""Notices inputs that go on swinging, as they do if the model's dynamics are too far off."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from latentloop.models.plain import Array

GROWTH, IN_A_ROW = 1.1, 4
"""So many swings in a row, each so much wider than the last, count as an unstable loop."""

SMALL, HUGE = 0.1, 1.5
"""In typical changes: a move back that is only noise, and a swing that has no room to grow."""

UNUSUAL = 3.5
"""The last of them must be this many times the usual swing, or noise would pass in the end."""

RINGING, EARLY, WIDE = 0.85, 8, 0.25
"""Among a setpoint's first swings, wide ones that each keep this share of the last are ringing."""

CANCELLED = 0.5
"""If the outputs swing less than this share of the inputs' effect, a disturbance is being met."""

LOOKS = 50
"""About how often the inputs are looked at in a settling time."""

DETUNED = "The inputs went on swinging, so moves are gentler from now on; identify a better model."


@dataclass
class Swing:
    """One input's present swing, from `start` to `reach`, and the width of the one before."""

    start: float
    reach: float
    last_width: float = 0.0
    usual_width: float = 0.0
    growths: int = 0
    count: int = 0
    rings: int = 0

    @property
    def growing(self) -> bool:
        unusual = self.last_width > min(UNUSUAL * self.usual_width, HUGE)
        return self.growths >= IN_A_ROW and unusual

    def follow(self, level: float) -> None:
        width = abs(self.reach - self.start)
        if (level - self.reach) * (self.reach - self.start) >= 0:
            self.reach = level
        elif abs(level - self.reach) > max(SMALL, width / 4):
            grew = self.last_width > SMALL and width > min(GROWTH * self.last_width, HUGE)
            self.growths = self.growths + 1 if grew else 0
            self.count += 1
            alike = RINGING * self.last_width < width < self.last_width / RINGING
            self.rings = self.rings + 1 if alike and width > WIDE and self.count <= EARLY else 0
            self.usual_width += 0.1 * (self.last_width - self.usual_width)
            self.start, self.reach, self.last_width = self.reach, level, width


@dataclass
class Swings:
    """The running state. A new setpoint starts the count again, since it may swing by itself."""

    wait: int = 0
    aims: list[float] = field(default_factory=list)
    inputs: list[Swing] = field(default_factory=list)
    unstable: bool = False
    extremes: Array | None = None  # the least and the most of `outputs` while an input rings

    def look(self, levels: Array, aims: Array, settling: int, outputs: Callable[[], Array]) -> None:
        """Take in the scaled inputs, and say in `wait` how many samples to skip.

        `outputs` gives a row of the scaled outputs, and one of the inputs' modelled effect on them.
        """
        self.wait = settling // LOOKS
        if aims.tolist() != self.aims:
            self.aims = aims.tolist()
            self.inputs = [Swing(level, level) for level in levels.tolist()]
        rings = 0
        for swing, level in zip(self.inputs, levels.tolist(), strict=True):
            swing.follow(level)
            self.unstable |= swing.growing
            rings = max(rings, swing.rings)
        if not rings or self.unstable:
            self.extremes = None
            return
        now = outputs()
        low, high = (now, now) if self.extremes is None else self.extremes
        self.extremes = np.array([np.minimum(low, now), np.maximum(high, now)])
        seen, effect = np.linalg.norm(self.extremes[1] - self.extremes[0], axis=1).tolist()
        self.unstable = rings >= IN_A_ROW and seen >= CANCELLED * effect

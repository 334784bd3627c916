"""Finds the actuators that do not follow their commands."""

from dataclasses import dataclass, field
from math import copysign

from latentloop.models.plain import Array
from latentloop.monitor.tick import Tick

# In shares of an actuator's range: the least request that counts, and the sum that it may ignore.
SMALLEST_REQUEST = 0.002
MOST_IGNORED = 0.1
PATIENCE_SAMPLES = 5


@dataclass(slots=True)
class ValveWatch:
    """A valve that is asked for nothing cannot be seen to stick, and does no harm by it."""

    positions: Array | None = None
    # By actuator, since it last moved: how many requests it has ignored, and their sum.
    ignored: dict[str, tuple[int, float]] = field(default_factory=dict)
    stuck: list[str] = field(default_factory=list)

    def update(self, tick: Tick) -> None:
        before, self.positions = self.positions, tick.u
        if before is None or not tick.commanded:
            return
        moves = zip(tick.unit.actuators, before.tolist(), tick.u.tolist(), strict=True)
        for valve, was, now in moves:
            wanted = tick.commanded.get(valve.name)
            if wanted is None or now != now or (wanted == now and not self.ignored):
                continue
            asked, span = min(max(wanted, valve.low), valve.high) - was, valve.high - valve.low
            # One that is slow to start answers a brief request only after it is withdrawn.
            if valve.name in self.stuck and abs(now - was) > 2 * SMALLEST_REQUEST * span:
                self._followed(tick, valve.name)
                continue
            if not abs(asked) > SMALLEST_REQUEST * span:
                continue
            # A slow valve makes at least a tenth of the move that it could.
            if (now - was) * copysign(1, asked) > 0.1 * min(
                abs(asked), valve.max_move or span / 10
            ):
                self._followed(tick, valve.name)
            else:
                self._ignored(tick, valve.name, abs(asked) / span)

    def _followed(self, tick: Tick, name: str) -> None:
        self.ignored.pop(name, None)
        if name in self.stuck:
            self.stuck.remove(name)
            tick.event("stuck_valve", f"{name} follows its commands again.", "alarm", False, name)

    def _ignored(self, tick: Tick, name: str, share: float) -> None:
        count, total = self.ignored.get(name, (0, 0.0))
        self.ignored[name] = count, total = count + 1, total + share
        if count >= PATIENCE_SAMPLES and total >= MOST_IGNORED and name not in self.stuck:
            self.stuck.append(name)
            tick.event("stuck_valve", f"{name} does not follow its commands.", "alarm", True, name)

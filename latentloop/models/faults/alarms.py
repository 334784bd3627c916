"""Turn flags that flicker into alarms that are raised once and cleared once."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from latentloop.models.plain import Array


@dataclass
class Debouncer:
    """An on-delay and an off-delay, counted in rows.

    A quiet row takes one off the count toward raising instead of resetting it, so a fault that
    flags most rows but not all is still raised. Clearing takes an unbroken run of quiet rows.
    """

    raise_after: int = 5
    clear_after: int = 10
    active: bool = False
    count: int = 0

    def __post_init__(self) -> None:
        if min(self.raise_after, self.clear_after) < 1:
            raise ValueError(
                "raise_after and clear_after must be at least 1, "
                f"not {self.raise_after} and {self.clear_after}"
            )

    def update(self, flag: bool) -> Literal["raised", "cleared"] | None:
        """Take one row's flag and say whether it changed the alarm."""
        if self.active:
            self.count = 0 if flag else self.count + 1
        else:
            self.count = self.count + 1 if flag else max(self.count - 1, 0)
        if self.count < (self.clear_after if self.active else self.raise_after):
            return None
        self.active, self.count = not self.active, 0
        return "raised" if self.active else "cleared"


def debounce(flags: Array) -> Array:
    """Whether a default `Debouncer` is active after each row."""
    debouncer, active, row = Debouncer(), np.zeros(len(flags), dtype=bool), 0
    for start in np.flatnonzero(flags).tolist():
        # Quiet rows change nothing while the count is at rest, so they are skipped.
        row = max(row, start)
        while row < len(flags) and (row == start or debouncer.active or debouncer.count):
            debouncer.update(flags[row])
            active[row], row = debouncer.active, row + 1
    return active

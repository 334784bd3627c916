"""The latest rows of a stream, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from latentloop.models.plain import Array


@dataclass(slots=True)
class History:
    capacity: int
    count: int = 0  # of all the rows ever added
    ring: Array = field(default_factory=lambda: np.zeros(0))

    def add(self, row: Array) -> None:
        slot = self.count % self.capacity
        if slot >= len(self.ring):
            self.ring = np.resize(self.ring, (min(2 * slot + 64, self.capacity), len(row)))
        self.ring[slot] = row
        self.count += 1

    def last(self, rows: int | None = None) -> Array:
        """A copy of up to `rows` rows, oldest first."""
        kept = min(self.count, self.capacity, self.capacity if rows is None else rows)
        return self.ring[np.arange(self.count - kept, self.count) % self.capacity]

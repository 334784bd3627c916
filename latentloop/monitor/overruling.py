"""Notices that the lab keeps failing batches which the class models were sure of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

from latentloop.bus.grading import LimitGrade
from latentloop.monitor.tick import Tick
from latentloop.monitor.verdicts import Lot

# The models are overruled when failures among so many grades were, by their word, this unlikely.
GRADES_WATCHED, UNLIKELY = 5, 1e-3
PASSES_TO_CLEAR = 3


@dataclass
class Overruling:
    """While it is `standing`, no batch is called good."""

    standing: bool = False
    chances: list[float] = field(default_factory=list)  # of each late failure; 1 for a pass
    passes: int = 0

    def hear(self, lot: Lot, told: Mapping[str, LimitGrade], tick: Tick) -> None:
        failed = [limit for limit, grade in told.items() if not grade.passed]
        # One failure may be the lab's own mistake, so it is never enough.
        chance = max(1 - lot.promised, 2 * UNLIKELY) if failed else 1.0
        self.chances = [*self.chances, chance][-GRADES_WATCHED:]
        if not failed:
            self.passes += 1
        elif lot.promised:  # a failure that the models foresaw says nothing against them
            self.passes = 0
        if failed and not self.standing and prod(self.chances) < UNLIKELY:
            self.standing = True
            text = f"Batches that were called good fail on {failed[0]}, for a cause that is unseen."
            tick.event("lab_overrules", text, "alarm")
        elif self.standing and self.passes >= PASSES_TO_CLEAR:
            self.standing, self.chances = False, []
            tick.event("lab_overrules", "The lab passes the batches again.", "alarm", False)

"""One alarm for a spell of batches that the class models cannot judge."""

from dataclasses import dataclass

from latentloop.bus.messages import Verdict
from latentloop.monitor.tick import Tick

# It takes this many batches in a row to end a spell.
CLEAR_AFTER = 3


@dataclass(slots=True)
class UnknownAlarm:
    """A box of 99% leaves out one sound batch in a hundred, so a spell's first is a warning."""

    outside: bool = False  # whether the latest batch was unknown
    covered: bool = False  # and so for want of a sensor that has an alarm of its own
    to_clear: int = 0  # in batches; the spell lasts until it is 0
    standing: bool = False

    def update(self, tick: Tick, verdict: Verdict, modelled: bool, blanked: bool) -> None:
        """A batch is `blanked` if it is unknown because a sensor was not trusted."""
        self.outside = modelled and verdict.verdict == "unknown"
        # A sensor that is trusted again has still spoilt the batch that was running.
        self.covered = blanked and (tick.sensor_alarm or self.covered)
        batch = f"Batch {verdict.name or verdict.batch}"
        if self.outside and not self.covered:
            text = f"{batch} is unknown: {verdict.reason}."
            if not self.to_clear:
                # With a tag, or it would displace the alarm's last word, which is sent on request.
                tick.event("unknown_batch", text, "warning", tag=verdict.limit or "spec")
            elif not (self.standing or tick.upset_alarm):
                self.standing = True
                tick.event("unknown_batch", text, "alarm")
            self.to_clear = CLEAR_AFTER
            return
        self.to_clear = max(self.to_clear - 1, 0)
        if self.standing and not self.to_clear:
            self.standing = False
            tick.event("unknown_batch", f"{batch} is inside the model again.", "alarm", False)

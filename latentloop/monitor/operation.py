"""Whether the plant is running, stopped or starting, and which recipe it is on."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from msgspec import Meta

from latentloop.bus.messages import Event, Message, PlantState, Sample, Tags, Unit, Verdict
from latentloop.bus.service import Settings
from latentloop.models.history import History
from latentloop.models.means import column_means
from latentloop.models.plain import Array
from latentloop.monitor.tick import Tick

# A tag is off below this share of its level, if that level is this many deviations from zero.
OFF, CLEAR_OF_ZERO = 0.2, 5.0
# In samples: the fewest that give a level, and the most.
FEWEST, LEVEL_ROWS = 10, 500
# Over this many samples, a tag that wanders may show only half of its variance.
WANDER_ROWS = 50
KEPT_PAUSES = 100
_TEXTS = {
    "stopped": "The plant has stopped{why}. Nothing is learnt, advised or commanded.",
    "starting": "The plant is starting; latentloop waits for it to settle.",
    "running": "The plant is running.",
}


class StopSettings(Settings, kw_only=True):
    """With `detect`, the stops of a plant that does not state them are found from its tags.

    A start lasts until the measurements have settled, for at most `starting_samples`.
    """

    detect: bool = True
    starting_samples: Annotated[int, Meta(ge=0, le=100_000)] = 2000


def _none() -> Array:
    return np.zeros(0)


@dataclass(slots=True)
class Start:
    """Follows the measurements from `first` on their way back to the level that they `had`."""

    first: Array
    had: Array
    rows: History
    settled: Array

    def update(self, y: Array) -> bool:
        """Whether each has once been steady, and at least half of the way back.

        Steady is a change of under half a standard deviation between the last two quarters of the
        start. Windows that grow with it need no time constant.
        """
        self.rows.add(y)
        self.first = np.where(np.isnan(self.first), y, self.first)
        length = self.rows.count // 4
        if length < FEWEST or self.rows.count % 4:
            return False
        earlier, later = np.split(self.rows.last(2 * length), 2)
        level, way = column_means(later), np.abs(self.had - self.first)
        deviation = np.sqrt(column_means((later - level) ** 2))
        moving = np.abs(level - column_means(earlier)) > deviation / 2 + 1e-3 * way
        behind = np.abs(level - self.first) < way / 2 - CLEAR_OF_ZERO * deviation
        self.settled = self.settled | ~(moving | behind)
        return bool(self.settled.all())


@dataclass(slots=True)
class Operation:
    """`pauses` are the first and last step of each time that the plant was not running."""

    state: PlantState = "running"
    recipe: str = ""
    last_batch: int | None = None
    start: Start | None = None
    pauses: list[tuple[int, int]] = field(default_factory=list)
    stopped_at: int = -1  # the latest step at which it stood still
    # To find a stop: below what size each tag is off, and how many are enough, or 0.
    off_below: Array = field(default_factory=_none)
    weights: Array = field(default_factory=_none)
    enough: float = 0.0
    levels_from: int = 0  # in rows of the history
    levels_due: int = 0

    def announce(self, recipe: str, history: History) -> bool:
        """Whether it is a change. One with no name must be taken for one."""
        before, self.recipe = self.recipe, recipe or self.recipe
        if recipe and recipe == before:
            return False
        if self.state == "running":  # the new recipe may do without some of the flows
            self.levels_from = self.levels_due = history.count
        return True

    def update(
        self,
        sample: Sample,
        row: Array,
        unit: Unit,
        history: History,
        commanded: Tags,
        settings: StopSettings,
    ) -> Message | None:
        """Take the inputs and measurements `row`. Returns the event, if the state has changed."""
        said, off = sample.state, []
        if said is None and settings.detect:
            off = self._off_tags(row, unit, history, commanded)
            if off and self.state == "running":
                self._forget_run_down(row, history)
        state = "stopped" if off else said or "running"
        if state == "running" == self.state:
            return None
        y = row[len(unit.actuators) :]
        if state == "stopped":
            self.start, self.stopped_at = None, sample.step
        else:
            if self.start is None:
                had = column_means(history.last(4 * FEWEST)) if history.count else row
                rows = History(settings.starting_samples // 2 + 1)
                self.start = Start(y, had[len(unit.actuators) :], rows, np.zeros(len(y), bool))
            over = self.start.update(y) or self.start.rows.count > settings.starting_samples
            if state == "running" and (over or not len(y)):
                self.start = None
            else:
                state = "starting"
        before, self.state = self.state, state
        if before == "running":
            self.pauses = [*self.pauses[-KEPT_PAUSES:], (sample.step, sample.step)]
        elif state != "running":
            self.pauses[-1] = self.pauses[-1][0], sample.step
        if state == before:
            return None
        why = f", going by {', '.join(off[:3])} near zero" if off else ""
        text = _TEXTS[state].format(why=why)
        return Event(code=f"plant_{state}", text=text, level="warning" if off else "info")

    def set_aside(self, tick: Tick, sensors_sound: bool) -> None:
        """Take out the batches that were made partly in a stop or a start.

        No sensor is screened in a start, so its batches can be judged only if all were sound.
        """
        batches, tick.batches, reason = tick.batches, [], "the plant was stopped or starting"
        for batch in batches:
            if all(batch.step < first or last < batch.first_step for first, last in self.pauses):
                tick.batches.append(batch)
            elif sensors_sound and batch.first_step > self.stopped_at:
                tick.start_batches.append(batch)
            else:
                tick.messages.append(
                    Verdict(batch=batch.batch, name=batch.name, verdict="unknown", reason=reason)
                )

    def _off_tags(self, row: Array, unit: Unit, history: History, commanded: Tags) -> list[str]:
        """Those that show a stop. One alone may be a broken sensor, so it takes several."""
        if history.count >= self.levels_due and self.state == "running":
            self._learn_levels(unit, history)
        if not self.enough:
            return []
        off = np.abs(row) < self.off_below
        if self.state == "stopped":
            off |= np.isnan(row) & (self.off_below > 0)
        if not np.count_nonzero(off) or self.weights @ off < self.enough:
            return []
        for name, below in zip(unit.actuator_names, self.off_below, strict=False):
            if (asked := commanded.get(name)) is not None and abs(asked) < below:
                return []  # our own doing, which holding would prolong
        names = unit.actuator_names + unit.measurement_names
        return [names[tag] for tag in np.flatnonzero(off)]

    def _learn_levels(self, unit: Unit, history: History) -> None:
        count = min(history.count - self.levels_from, LEVEL_ROWS)
        self.levels_due = history.count + max(count, FEWEST)
        tags = len(unit.actuators) + len(unit.measurements)
        self.off_below, self.weights = np.zeros(tags), np.ones(tags)
        if count >= FEWEST:
            rows = history.last(count)[: count - count // 5]  # a stop may have begun in the last
            level = column_means(rows)
            variance = column_means((rows - level) ** 2) * (1 + WANDER_ROWS / len(rows))
            clear = np.abs(level) > CLEAR_OF_ZERO * np.sqrt(variance)
            self.off_below = np.where(clear, OFF * np.abs(level), 0)
        for tag, actuator in enumerate(unit.actuators):
            # Far outside its range, an actuator says more than a sensor, and needs no history.
            if (nearest := max(actuator.low, -actuator.high)) > 0:
                self.off_below[tag], self.weights[tag] = OFF * nearest, 2
        telling = self.off_below > 0
        self.enough = max(2, int(telling.sum()) / 4) if self.weights @ telling >= 2 else 0.0

    def _forget_run_down(self, row: Array, history: History) -> None:
        """Blank the rows over which the tags that are now off have been falling."""
        off = np.abs(row) < self.off_below
        sizes = (np.abs(history.last(LEVEL_ROWS)[:, off]) / self.off_below[off]).sum(axis=1)
        falling = int(np.logical_and.accumulate(np.diff(sizes[::-1]) > 0).sum())
        history.ring[np.arange(history.count - falling, history.count) % history.capacity] = np.nan

"""What every part of the monitor is given at each sample."""

from typing import Literal

import numpy as np
from msgspec import Struct

from latentloop.bus.messages import Batch, Event, Lab, Message, Phase, Tags, Unit
from latentloop.models.history import History
from latentloop.models.plain import Array
from latentloop.monitor.jobs import Jobs


class Tick(Struct):
    """`u` acted up to the measurement `y`; each row of `history` is such a `u` and then its `y`.

    `batches` and `grades` arrived with this sample. `phase` is the controller's, if one commands,
    and `commanded` what it last asked for. Once health has seen the tick, `y` has an estimate or
    NaN for each distrusted sensor, and `batches` lack the features that such a sensor gave.
    """

    unit: Unit
    jobs: Jobs
    history: History
    step: int
    phase: Phase | None
    u: Array
    y: Array
    batches: list[Batch]
    grades: list[Lab]
    recipe: str
    recipe_changed: bool = False
    new_setpoint: bool = False
    commanded: Tags = {}
    messages: list[Message] = []
    start_batches: list[Batch] = []  # made partly in a start: judged, and never learnt from
    distrusted: tuple[str, ...] = ()  # features of its batches that were blanked
    sensor_alarm: bool = False  # whether one stands
    upset_alarm: bool = False  # whether `abnormal` does

    def recent(self, rows: int | None = None) -> tuple[Array, Array]:
        """Copies of the latest inputs and measurements."""
        both = self.history.last(rows)
        return both[:, : len(self.u)], both[:, len(self.u) :]

    def replace(self, estimates: dict[int, float]) -> None:
        """Put estimates in place of readings, which no later fit is to learn from."""
        sensors, history = np.array(list(estimates)), self.history
        self.y = self.y.copy()
        self.y[sensors] = list(estimates.values())
        history.ring[(history.count - 1) % history.capacity, len(self.u) + sensors] = np.nan

    def event(
        self,
        code: str,
        text: str,
        level: Literal["info", "warning", "alarm"] = "info",
        active: bool = True,
        tag: str = "",
    ) -> None:
        self.messages.append(Event(code=code, text=text, level=level, active=int(active), tag=tag))

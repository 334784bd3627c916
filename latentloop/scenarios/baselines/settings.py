"""The `[baseline]` table of a scenario."""

from typing import Annotated, Literal

from msgspec import Meta

from latentloop.bus.service import Settings
from latentloop.scenarios.metrics import metric_name

Tolerance = Annotated[float, Meta(ge=0)]


class BaselineSettings(Settings, kw_only=True):
    """How far a run may differ from the one that `latentloop test --update` recorded.

    A metric may differ by the share `metric_tolerance`, or by its own in `tolerances`, and a signal
    by `signal_tolerance` of its range. With `fail_on = "worse"`, only a worse metric fails.
    """

    required: bool = False
    fail_on: Literal["change", "worse"] = "change"
    metric_tolerance: Tolerance = 0.02
    signal_tolerance: Tolerance = 0.02
    tolerances: dict[str, Tolerance] = {}

    def __post_init__(self) -> None:
        self.tolerances = {metric_name(name): share for name, share in self.tolerances.items()}

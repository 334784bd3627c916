"""What a run must achieve to pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from latentloop.bus.service import Settings
from latentloop.scenarios.metrics import METRICS


class Expectation(Settings, kw_only=True):
    metric: str
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise ValueError(f"no metric is called {self.metric!r}; there are {', '.join(METRICS)}")
        if self.at_least is None and self.at_most is None:
            raise ValueError(f"the expectation on {self.metric} needs at_least or at_most")

    @property
    def wanted(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        return " and ".join(f"{word} {end:g}" for word, end in bounds.items() if end is not None)

    def check(self, metrics: Mapping[str, float]) -> "Check":
        value = metrics.get(self.metric)
        passed = (
            value is not None
            and (self.at_least is None or value >= self.at_least)
            and (self.at_most is None or value <= self.at_most)
        )
        return Check(self.metric, self.wanted, value, passed)


@dataclass(frozen=True)
class Check:
    """`value` is None where the run did not produce the metric, which fails the check."""

    metric: str
    wanted: str
    value: float | None
    passed: bool

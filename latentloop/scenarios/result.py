"""What a run leaves: its metrics, checks and tables, and the files that hold them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from latentloop.atomic import atomic_write
from latentloop.bus.messages import Event, Model, Setpoint, Unit
from latentloop.files.tables import write_table
from latentloop.scenarios.expectations import Check, Expectation
from latentloop.scenarios.metrics import Query, Record
from latentloop.scenarios.schema import Scenario
from latentloop.simulator.plant import Limit

UNUSED = "the controller was never asked for a move, since no setpoint or correction came"
_EVENT_COLUMNS = ["step", "source", "code", "level", "active", "tag", "text"]


@dataclass
class Result:
    """`problem` says why the run did not reach its end, if it did not."""

    scenario: Scenario
    unit: Unit
    limits: list[Limit]
    metrics: dict[str, float]
    checks: list[Check]
    samples: pd.DataFrame
    batches: pd.DataFrame
    setpoints: list[Setpoint]
    events: list[Event]
    model: Model | None
    problem: str = ""
    malformed_messages: int = 0

    @property
    def passed(self) -> bool:
        """A run that checks nothing has not passed."""
        return bool(self.checks) and not self.problem and all(c.passed for c in self.checks)

    @property
    def outcome(self) -> str:
        failed = sum(not check.passed for check in self.checks)
        if self.problem == UNUSED:
            return f"Finished, but {UNUSED}."
        if self.problem:
            return f"Stopped at sample {max(len(self.samples) - 1, 0)}: {self.problem}."
        if not self.checks:
            return "Finished, with no expectations to check."
        if failed:
            return f"Failed {failed} of {len(self.checks)} expectations."
        return f"Passed all {len(self.checks)} expectations."

    @property
    def figures(self) -> dict[str, float | None]:
        """The metrics, and those that expectations narrow to a signal or a window."""
        return {**self.metrics, **{check.label: check.value for check in self.checks}}

    def metric(self, name: str, **scope: Any) -> float | None:
        """A metric within a `signal`, `start`, `end`, `code` or `band`; None if there is none."""
        return self._record.value(msgspec.convert({"metric": name, **scope}, Query))

    def expect(self, name: str, **keys: Any) -> None:
        """Assert an expectation, with the keys of an `[[expect]]` table."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        check = msgspec.convert({"metric": name, **keys}, Expectation).check(self._record)
        if self.problem or not check.passed:
            raise AssertionError(self.outcome if self.problem else str(check))

    @property
    def _record(self) -> Record:
        return Record(self.unit, self.samples, self.batches, self.events)

    def summary(self) -> dict[str, Any]:
        return {
            "format": 1,
            "scenario": self.scenario.name,
            "seed": self.scenario.seed,
            "passed": self.passed,
            "problem": self.problem,
            "metrics": self.metrics,
            "expectations": [asdict(check) for check in self.checks],
            "malformed_messages": self.malformed_messages,
        }

    def save(self, folder: str | Path) -> None:
        """Write summary.json, samples.csv, batches.csv, events.csv and report.html."""
        from latentloop.scenarios.report import write_run_report  # plotly is slow to import

        folder = Path(folder)
        with atomic_write(folder / "summary.json") as file:
            file.write(json.dumps(self.summary(), indent=2) + "\n")
        write_table(self.samples, folder / "samples.csv")
        write_table(self.batches.rename_axis("batch"), folder / "batches.csv")
        events = [[getattr(event, name) for name in _EVENT_COLUMNS] for event in self.events]
        write_table(
            pd.DataFrame(events, columns=_EVENT_COLUMNS).set_index("step"), folder / "events.csv"
        )
        write_run_report(self, folder / "report.html")

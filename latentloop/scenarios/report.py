"""A run's report.html."""

from pathlib import Path

import pandas as pd

from latentloop.scenarios.metrics import METRICS
from latentloop.scenarios.result import Result
from latentloop.views.charts import theme
from latentloop.views.page import Section, write_report


def write_run_report(result: Result, path: Path) -> None:
    samples, unit = result.samples, result.unit
    checks = pd.DataFrame(map(vars, result.checks))
    metrics = pd.DataFrame(
        [(name, value, METRICS[name]) for name, value in result.metrics.items()],
        columns=["Metric", "Value", "Meaning"],
    )
    trends = []
    for tag in unit.measurements:
        chart = theme.figure(f"Time ({unit.time_unit})", f"{tag.name} ({tag.unit})", 240)
        chart.add_trace(theme.line(samples["time"], samples[f"y_{tag.name}"], "Measured"))
        setpoint = samples[f"setpoint_{tag.name}"]
        chart.add_trace(theme.line(samples["time"], setpoint, "Setpoint", theme.INK, "dash"))
        trends.append(chart)
    sections = [
        Section("Expectations", [checks]),
        Section("Metrics", [metrics]),
        Section("Trends", trends),
    ]
    write_report(path, result.scenario.name, result.outcome, sections)

"""A run's metrics and a campaign's overview, as tables on standard output."""

import sys

import pandas as pd
from rich.console import Console
from rich.table import Column, Table

from latentloop.scenarios.result import Result


def print_summary(result: Result) -> None:
    table = Table("Metric", "Value", "Expected", box=None, pad_edge=False)
    for name, measured in result.figures.items():
        checks = [check for check in result.checks if check.label == name]
        expected = ", ".join(f"{c.wanted}: {'ok' if c.passed else 'FAILED'}" for c in checks)
        value = "none" if measured is None else f"{measured:.4g}"
        style = None if all(check.passed for check in checks) else "bold red"
        table.add_row(name, value, expected, style=style)
    out = _standard_output()
    out.print(f"{result.scenario.name}, seed {result.scenario.seed}. {result.outcome}\n")
    out.print(table)


def print_frame(frame: pd.DataFrame) -> None:
    """A table of text."""
    table = Table(*(Column(str(name), overflow="fold") for name in frame), box=None, pad_edge=False)
    for row in frame.itertuples(index=False):
        table.add_row(*row)
    _standard_output().print(table)


def _standard_output() -> Console:
    """Into a file or a pipe, rows are not wrapped."""
    width = None if sys.stdout.isatty() else 1000
    return Console(markup=False, highlight=False, emoji=False, width=width)

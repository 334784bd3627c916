"""Drives plants under a progress bar, and shows how a run went."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from latentloop.bus.clock import Clock
from latentloop.bus.mqtt import MqttBus
from latentloop.bus.service import Bus
from latentloop.scenarios.result import Result
from latentloop.scenarios.runner import drive

INTERRUPTED_STATUS = 130
REFRESH_SECONDS = 0.2

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    # A shell starts a background job with SIGINT ignored, and `kill -INT` must stop that too.
    stops = signal.SIGINT, signal.SIGTERM
    previous = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)


def drive_with_progress(
    bus: Bus, clocks: Sequence[Clock], total: int, describe: Callable[[], str]
) -> str:
    """As `drive`. The bar follows the first clock, and a request to terminate acts as Ctrl-C."""
    if isinstance(bus, MqttBus):
        console.print(f"Publishing {bus.prefix}/# on {bus.client.address}")
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    due = 0.0

    def show() -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + REFRESH_SECONDS
            bar.update(task, completed=clocks[0].plant.step, description=describe(), refresh=True)

    with terminate_as_interrupt(), Progress(*columns, console=console, auto_refresh=False) as bar:
        task = bar.add_task(describe(), total=total)
        problem = drive(bus, clocks, show)
        bar.update(task, completed=clocks[0].plant.step)
    if isinstance(bus, MqttBus) and bus.malformed:
        console.print(f"Ignored {bus.malformed} malformed messages.")
    return problem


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

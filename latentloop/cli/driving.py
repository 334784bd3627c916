"""Drives plants under a progress bar."""

import time
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from latentloop.bus.connect import Bus
from latentloop.bus.mqtt import MqttBus
from latentloop.cli.output import tell
from latentloop.cli.stopping import stop_request
from latentloop.runtime.local_unit import LocalUnit
from latentloop.scenarios.runner import INTERRUPTED, drive

REFRESH_SECONDS = 0.2


def drive_with_progress(
    bus: Bus, units: Sequence[LocalUnit], total: int, describe: Callable[[], str]
) -> str:
    """As `drive`. The bar follows the first unit, and a request to terminate acts as Ctrl-C."""
    if isinstance(bus, MqttBus):
        tell(f"Publishing {bus.prefix}/# on {bus.client.address}")
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    console, plant, due = Console(stderr=True), units[0].clock.plant, 0.0

    def show() -> None:
        nonlocal due
        if stop.is_set():
            raise KeyboardInterrupt
        if time.monotonic() > due:
            due = time.monotonic() + REFRESH_SECONDS
            bar.update(task, completed=plant.step, description=describe(), refresh=True)

    with (
        stop_request(second_interrupts=True) as stop,  # a user's controller may be stuck
        Progress(*columns, console=console, auto_refresh=False) as bar,
    ):
        task = bar.add_task(describe(), total=total)
        problem = drive(bus, units, show)
        bar.update(task, completed=plant.step)
    if bus.malformed:
        tell(f"Ignored {bus.malformed} malformed messages.")
    return INTERRUPTED if stop.is_set() else problem

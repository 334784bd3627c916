"""Commands as users meet them.

Wall time and peak memory of whole processes, from start to exit. The quick commands are the best of
five. `run column` is the default one: 5,600 samples over the embedded broker, with its report.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from benchmarks.harness import Figure


def measured(*arguments: str) -> tuple[float, float]:
    """Seconds, and the most megabytes seen."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "latentloop", *arguments]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"latentloop {' '.join(arguments)} exited with {process.returncode}")
    return time.perf_counter() - start, peak / 1e6


def under(name: str, value: float, unit: str, goal: float) -> Figure:
    return Figure(name, value, unit, goal=f"under {goal:g} {unit}", met=value < goal)


def speed() -> Iterator[Figure]:
    for command in ("--help", "list"):
        yield under(
            f"`latentloop {command}`", min(measured(command)[0] for _ in range(5)), "s", 0.4
        )
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = measured("run", "column", "--out", folder)
    yield under("`latentloop run column`", seconds, "s", 30)
    yield under("Its memory", megabytes, "MB", 400)

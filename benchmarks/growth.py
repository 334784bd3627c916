"""How a job's time and memory grow from a usual input to one ten times as large."""

import tracemalloc
from collections.abc import Callable

from benchmarks.harness import Figure, best_seconds

SMALL, USUAL, LARGE = 0.1, 1, 10
# A larger input leaves the processor's cache, which alone can double the time for each value.
ALLOWANCE = 2
_WORTH_REPEATING_SECONDS = 0.3

Work = Callable[[], object]


def seconds(work: Work) -> float:
    first = best_seconds(work, repeats=1)
    return first if first > _WORTH_REPEATING_SECONDS else min(first, best_seconds(work, repeats=3))


def peak_bytes(work: Work) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth(name: str, prepare: Callable[[float], Work], needs: float = 10) -> Figure:
    """`prepare(size)` builds an input of `size` times the usual, and returns the work on it.

    `needs` is how much the job itself grows: 10 if it is linear in the size that varies.
    """
    small, usual, large = (prepare(size) for size in (SMALL, USUAL, LARGE))
    small()
    times = [1e3 * seconds(work) for work in (small, usual, large)]
    memory = peak_bytes(large) / peak_bytes(usual)
    most = ALLOWANCE * needs
    label = f"{name} (a tenth: {times[0]:.3g} ms; memory at ten times: {memory:.2g}x)"
    met = max(times[2] / times[1], memory) <= most
    return Figure(label, times[2], "ms", "usual size", times[1], f"at most {most:g}x", met)

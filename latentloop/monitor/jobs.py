"""Slow fits are jobs that the monitor hands to whoever runs it."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import Queue
from threading import Thread
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
_Job = tuple[Callable[[], Any], Future[Any]]

LONGEST_REST_SECONDS = 0.1


class Jobs(Protocol):
    def poll(self, name: str, prepare: Callable[[], Callable[[], T]]) -> T | None:
        """The result of the job `name`, or None while it runs. Its error is raised here.

        If no such job runs, `prepare` is called to copy the data and return the work. A part asks
        at every tick until it has the result, so a job lost in a crash simply starts again.
        """


class InlineJobs:
    """For lock-step: a result applies at the sample that asked for it, however long it takes."""

    def poll(self, name: str, prepare: Callable[[], Callable[[], T]]) -> T | None:
        return prepare()()


class BackgroundJobs:
    """For paced runs: the stream is answered while a fit runs, and a result applies when ready."""

    def __init__(self) -> None:
        self._running: dict[str, Future[Any]] = {}

    def poll(self, name: str, prepare: Callable[[], Callable[[], T]]) -> T | None:
        if name not in self._running:
            work = prepare()
            self._running[name] = future = Future[T]()
            _waiting_jobs().put((work, future))
        return self._running.pop(name).result() if self._running[name].done() else None


def fitting() -> bool:
    """Whether a job of this process waits or runs in the background."""
    return _waiting_jobs().unfinished_tasks > 0


@cache
def _waiting_jobs() -> Queue[_Job]:
    """All units' jobs take turns on one thread. An executor would make Ctrl-C wait for them."""
    jobs: Queue[_Job] = Queue()
    Thread(target=_work_through, args=(jobs,), daemon=True).start()
    return jobs


def _work_through(jobs: Queue[_Job]) -> None:
    while True:
        work, future = jobs.get()
        start = time.monotonic()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        jobs.task_done()
        # A fit holds the interpreter's lock, so the stream gets a turn before the next one.
        time.sleep(min(2 * (time.monotonic() - start), LONGEST_REST_SECONDS))

"""Slow fits are jobs that the monitor hands to whoever runs it."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Semaphore, Thread
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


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

    # A fleet's fits take turns, so that they leave time for the stream.
    _turn = Semaphore(1)

    def __init__(self) -> None:
        self._running: dict[str, Future[Any]] = {}

    def poll(self, name: str, prepare: Callable[[], Callable[[], T]]) -> T | None:
        if name not in self._running:
            work, future = prepare(), Future[T]()
            self._running[name] = future
            # An executor would make Ctrl-C wait for the fit; a daemon thread does not.
            Thread(target=self._work, args=(work, future), daemon=True).start()
        return self._running.pop(name).result() if self._running[name].done() else None

    def _work(self, work: Callable[[], T], future: Future[T]) -> None:
        with self._turn:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

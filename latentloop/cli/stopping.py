"""Ctrl-C and a request to terminate, which commands treat alike."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Event

INTERRUPTED_STATUS = 130


def terminate_as_interrupt() -> AbstractContextManager[None]:
    """Within the block, either raises `KeyboardInterrupt`."""
    return _handled_by(signal.default_int_handler)


@contextmanager
def stop_request(second_interrupts: bool = False) -> Iterator[Event]:
    """Within the block, either sets the event, so that the work can end between two messages.

    An exception at just any point could lose a socket's bytes or break an import.
    """
    stop = Event()

    def ask(*_: object) -> None:
        if second_interrupts and stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with _handled_by(ask):
        yield stop


@contextmanager
def _handled_by(handler: Callable[..., object]) -> Iterator[None]:
    # A shell starts a background job with SIGINT ignored, and `kill -INT` must stop that too.
    previous = {stop: signal.signal(stop, handler) for stop in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for stop, earlier in previous.items():
            signal.signal(stop, earlier)

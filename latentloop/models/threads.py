"""Keeps BLAS to one thread, for work that is many small products and factorisations.

numpy and SciPy each bring a pool of threads. On such work the two wait on each other, and take
several times as long as one thread does. Large jobs that are independent share two threads
instead, which gives the same digits as one.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

# Below this many values, threads spend longer waiting for each other than they save.
LARGE = 500_000

Answer = TypeVar("Answer")
Job = TypeVar("Job", bound=Callable[..., Any])

_lock, _limits = Lock(), ExitStack()
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """A context or a decorator. The limit is the whole process's, so the last to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


def one_thread_if_small(job: Job) -> Job:
    """Decorate a function whose first argument is the table `X`."""

    @wraps(job)
    def limited(X: Any, *args: Any, **settings: Any) -> Any:
        if np.size(X) >= LARGE:
            return job(X, *args, **settings)
        with one_thread():
            return job(X, *args, **settings)

    return cast(Job, limited)


def mapped(job: Callable[..., Answer], *columns: Iterable, size: int) -> list[Answer]:
    """As `map`, in two threads if the jobs work on `size` values and that is large.

    More would gain little, as only the array operations run side by side, and cost memory.
    """
    if size < LARGE:
        return list(map(job, *columns))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(job, *columns))


@cache
def _pools() -> ThreadpoolController:
    """Found once, because the search takes as long as a small fit."""
    import scipy.linalg  # noqa: F401  # its pool is only found once it is loaded

    return ThreadpoolController()

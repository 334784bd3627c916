"""Keeps a job of many small steps to one BLAS thread, unless its table is large."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from latentloop.models.threads import one_thread

# Below this many values, threads spend longer waiting for each other than they save.
LARGE = 500_000

Job = TypeVar("Job", bound=Callable[..., Any])


def one_thread_if_small(job: Job) -> Job:
    """Decorate a function whose first argument is the table `X`."""

    @wraps(job)
    def limited(X: Any, *args: Any, **settings: Any) -> Any:
        if np.size(X) >= LARGE:
            return job(X, *args, **settings)
        with one_thread():
            return job(X, *args, **settings)

    return cast(Job, limited)

"""Runs jobs on local cores or on a Dask cluster, and yields each outcome as it comes."""

import gc
import logging
from collections import Counter, deque
from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from latentloop.scenarios.campaigns.plan import Job, RunOutcome, Task

ATTEMPTS = 3
CONNECT_SECONDS = 10
MOST_SUBMITTED = 10_000
_IDLE_SECONDS = 60  # after which a worker whose campaign was killed ends by itself
_POOLS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
_DIED = "its worker process died each time that it was tried"

Outcomes = Generator[tuple[int, RunOutcome], None, None]


def on_cores(jobs: Mapping[int, Job], cores: int) -> Outcomes:
    """Each worker is a pool of its own, so a death is traced to one run and costs no other."""
    waiting, deaths = deque(jobs), Counter[int]()
    idle = [_worker() for _ in range(min(cores, len(jobs)))]
    busy: dict[Future, tuple[int, ProcessPoolExecutor]] = {}
    try:
        while waiting or busy:
            while waiting and idle:
                number, worker = waiting.popleft(), idle.pop()
                busy[_submit(worker, jobs[number])] = number, worker
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                number, worker = busy.pop(future)
                died = isinstance(future.exception(), BrokenExecutor | KeyboardInterrupt)
                idle.append(_worker() if died else worker)
                if not died:
                    yield number, future.result()
                    continue
                worker.shutdown(kill_workers=True)
                deaths[number] += 1
                if deaths[number] < ATTEMPTS:
                    waiting.appendleft(number)
                else:
                    yield number, RunOutcome(problem=_DIED, ran=False)
    finally:
        for worker in [*idle, *(worker for _, worker in busy.values())]:
            worker.shutdown(kill_workers=True)


def on_cluster(jobs: Mapping[int, Job], address: str) -> Outcomes:
    """The scheduler gives a lost worker's runs to another."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise ValueError("--cluster needs Dask: pip install 'latentloop[cluster]'") from None
    try:
        get_address_host_port(address, strict=False)
    except ValueError:
        raise ValueError(f"{address!r} is not an address such as tcp://scheduler:8786") from None
    with silence_logging_cmgr(logging.CRITICAL):  # Dask logs tracebacks for a lost scheduler
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise ConnectionError(f"no Dask scheduler answers at {address}") from None
        try:
            with client:
                yield from _gather(client, jobs)
        except Exception as error:
            raise ConnectionError(
                f"the cluster at {address} failed with {error!r}; the same command resumes"
            ) from None


def _gather(client: Any, jobs: Mapping[int, Job]) -> Outcomes:
    from distributed import KilledWorker, as_completed

    waiting, numbers = iter(jobs), {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for number in islice(waiting, count):
            future = client.submit(_run, *jobs[number], pure=False)
            numbers[future.key] = number
            finished.add(future)

    submit(MOST_SUBMITTED)
    for future in finished:
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = RunOutcome(problem=_DIED, ran=False)
        yield numbers.pop(future.key), outcome
        submit(1)


def _run(task: Task, seed: int) -> RunOutcome:
    return task.run(seed)


def _worker() -> ProcessPoolExecutor:
    collecting = {"initializer": gc.set_threshold, "initargs": gc.get_threshold()}  # as here
    threads = dict.fromkeys(_POOLS, "1")
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=threads, **collecting)


def _submit(worker: ProcessPoolExecutor, job: Job) -> Future:
    try:
        return worker.submit(_run, *job)
    except BrokenExecutor as error:  # it died between two runs
        future: Future = Future()
        future.set_exception(error)
        return future

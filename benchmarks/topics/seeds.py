"""Bundled scenarios on fresh seeds.

Each scenario runs in memory on the 20 seeds from 7,000, and must meet all its expectations.
Three seeds of `column` took 7 or 8 batches to recover, against the bound of 6 that it had when
measured; the bound is 10. The misses of `column-latent` and `mid-batch` have not been
diagnosed.
"""

from collections.abc import Iterator

from joblib import Parallel, delayed

from benchmarks.harness import Figure
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.runner import run

SEEDS = range(7000, 7020)


def passes(name: str, seed: int) -> bool:
    return run(name, seed=seed).passed


def quality() -> Iterator[Figure]:
    with Parallel(n_jobs=-1) as parallel:
        for name in bundled():
            passed = sum(parallel(delayed(passes)(name, seed) for seed in SEEDS))
            yield Figure(f"`{name}`", passed, "seeds", goal="all 20", met=passed == len(SEEDS))

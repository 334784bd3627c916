"""Bundled scenarios on fresh seeds.

Each scenario runs in memory on the 20 seeds from 45,000, and must meet all its expectations.
Neither the product nor those expectations were tuned on these seeds.
"""

from collections.abc import Iterator

from joblib import Parallel, delayed

from benchmarks.harness import Figure
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.runner import run

SEEDS = range(45_000, 45_020)


def miss(name: str, seed: int) -> str:
    result = run(name, seed=seed)
    reasons = [str(check) for check in result.checks if not check.passed] or [result.problem]
    return "" if result.passed else f"; with seed {seed}, {reasons[0]}"


def quality() -> Iterator[Figure]:
    with Parallel(n_jobs=-1) as parallel:
        for name in bundled():
            misses = parallel(delayed(miss)(name, seed) for seed in SEEDS)
            label, passed = f"`{name}`{''.join(misses)}", misses.count("")
            yield Figure(label, passed, "seeds", goal="all 20", met=passed == len(SEEDS))

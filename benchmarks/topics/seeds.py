"""Bundled scenarios on fresh seeds.

Each scenario runs in memory on the 20 seeds from 10,000, and must meet all its expectations.
Neither the product nor those expectations were tuned on these seeds.

About one run in a hundred misses, because its short experiment left a poor model. In `column`, the
class model of the side purity leans on other features, and the lab fails four batches that it
passed. In `column-steps`, an error in the weakest direction makes the MPC ring until it detunes
itself. In `recipe-unannounced`, the adapted model passes five batches that are just off spec.
"""

from collections.abc import Iterator

from joblib import Parallel, delayed

from benchmarks.harness import Figure
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.runner import run

SEEDS = range(10_000, 10_020)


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

"""Commissioning of unseen plants

Eleven plants from the literature; `benchmarks/commissioning` gives their sources. The product is
told only the tags, limits, sample time and setpoints. It has 2,200 samples to commission, and then
meets setpoint steps and an unmeasured load. Each plant runs on the 10 seeds from 26,000.

A sample is outside if any true output is beyond a limit, in commissioning or in the task; the count
is summed over the seeds. The error is the task's mean absolute error, with each output as a share
of the band between its limits. It is shown as a ratio to that of PI loops with the same actuator
limits and the same sensor noise. Their pairing, gains and integral times were optimised for that
error, on the true plant and that very task, and they start the task at rest on its first setpoint.

Six plants are blind. The product was changed in the light of the other five: `heaters`,
`evaporator`, `boiler`, `fermenter` and `drum-level`.
"""

from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np
from joblib import Parallel, delayed

from benchmarks.commissioning.peer import run_loops, stored_loops
from benchmarks.commissioning.plants import CASES
from benchmarks.commissioning.trial import commission
from benchmarks.harness import Figure

SEEDS = range(26_000, 26_010)


def compare(name: str, seed: int) -> tuple[int, float]:
    """The samples outside the limits, and the error as a ratio to the PI loops'."""
    case = CASES[name]
    ours, theirs = commission(case, seed), case.error(run_loops(case, stored_loops(case), seed))
    return ours.samples_outside, ours.error / float(theirs)


def quality() -> Iterator[Figure]:
    means = []
    with Parallel(n_jobs=-1) as parallel:
        for name in CASES:
            counts, ratios = zip(*parallel(delayed(compare)(name, s) for s in SEEDS), strict=True)
            outside, mean = sum(counts), float(np.mean(ratios))
            yield Figure(f"`{name}`: samples outside limits", outside, goal="0", met=not outside)
            for label, ratio in [("mean", mean), ("worst", max(ratios))]:
                yield Figure(f"`{name}`: {label} error ratio", ratio, goal="1.0", met=ratio <= 1)
            means.append(mean)
    overall = geometric_mean(means)
    yield Figure("Geometric mean of the mean ratios", overall, goal="0.7", met=overall <= 0.7)

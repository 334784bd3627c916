"""Levels that first move the wrong way

Each of 100 random plants is k (1 - T s) / (s (τ s + 1) (v s + 1)), in samples: τ from 3 to 30,
T from 0.2 to 2 times τ, and v from 0.5 to 5. With the valve at its limit the level crosses its band
in 10 to 300 samples, and the sensor's noise is 0.1% to 1% of that band. All are drawn
log-uniformly. The product is told only the tags and limits, and has 2,200 samples to commission. It
then meets two setpoint steps of a tenth of the band. Limits are checked on the true level.
"""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed

from benchmarks.commissioning.case import Actuator, Case, Measurement
from benchmarks.commissioning.physics import differential
from benchmarks.commissioning.trial import NoisyPlant, scenario
from benchmarks.harness import Figure
from latentloop.models.plain import Array
from latentloop.scenarios.runner import run

SEEDS = range(52_000, 52_100)


def random_level(seed: int) -> Case:
    random = np.random.default_rng([seed, 1])
    ranges = np.log([(3, 30), (0.2, 2), (0.5, 5), (10, 300), (0.001, 0.01)])
    lag, inverse, valve_lag, crossing, noise = np.exp(random.uniform(*ranges.T))
    slope = random.choice([-2, 2]) / crossing

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        _, flow, valve = x
        return [slope * flow, (valve - flow) / lag, (u[0] - valve) / valve_lag]

    return Case(
        "level",
        differential(derivatives, lambda x, u: [x[0] - inverse * lag * slope * x[1]], [0, 0, 0], 1),
        [Actuator("valve", -1, 0, 1, 0.1)],
        [Measurement("level", -1, 1, 2 * noise)],
        setpoints={0: [0.2], 400: [0]},
        load_from=0,
        task_samples=800,
    )


def beyond_limit(seed: int) -> float:
    """How far the level went past a limit, as a percentage of the band."""
    case = random_level(seed)
    plant = NoisyPlant(case, seed)
    run(scenario(case), seed=seed, plant=lambda settings, random: plant)
    return 50 * max(float(np.abs(plant.truth).max()) - 1, 0)


def quality() -> Iterator[Figure]:
    beyond = np.array(Parallel(n_jobs=-1)(delayed(beyond_limit)(seed) for seed in SEEDS))
    crossed = np.count_nonzero(beyond)
    yield Figure("Levels that crossed a limit", crossed, "of 100", goal="0", met=not crossed)
    yield Figure("The farthest went past it by", beyond.max(), "% of the band")

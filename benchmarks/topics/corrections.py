"""Correcting batches in the loop.

Each figure is the share of batches that are truly off spec, counted from the upset on and averaged
over 20 seeds of a bundled scenario, or of the same with another upset. The controller was not tuned
on these seeds. "Uncorrected" is the same plant, lots and noise with the inputs left at nominal.
Training never sees an upset.

The run-to-run baseline is an EWMA controller on the logarithm of the lab's measured defect index.
It is given the plant's true gains, and its weight and its largest move are the best of a grid on
these very seeds. It aims at the quality that the nominal recipe gives. In the second form its aim
is far lower, which lets it run as fine as the plant allows before any upset comes. The
line puts no price on fine pellets short of dust, so that form is close to the least that any
controller can reach, and ours does not beat it: it leaves the nominal recipe only when it must.

`pellets` has an upset of 1.5 sd. At 2 sd, also shown, about one lot in twelve is too weak for any
setting.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from msgspec.structs import replace

from benchmarks.harness import Figure
from latentloop.bus.messages import Batch, Command, Lab
from latentloop.scenarios.runner import prepare, run
from latentloop.scenarios.schema import Scenario
from latentloop.simulator.plants.pellets import PelletLine, defect_index
from latentloop.simulator.service import Simulator, Truth

SEEDS = range(8100, 8120)
WARM_UP_SAMPLES = 300


def with_upset(name: str, upset: str | None = None, size: float | None = None) -> Scenario:
    scenario = prepare(name)
    [usual] = scenario.plant.upsets
    changed = replace(usual, name=upset or usual.name, size=usual.size if size is None else size)
    return replace(scenario, plant=replace(scenario.plant, upsets=[changed]))


def each_seed(work: Callable[[int], Any]) -> list[Any]:
    return Parallel(n_jobs=-1)(delayed(work)(seed) for seed in SEEDS)


def off_spec(scenario: Scenario) -> tuple[float, float]:
    """Percentages with and without correction."""
    runs = each_seed(lambda seed: run(scenario, seed=seed).metrics)
    names = "off_spec_rate", "off_spec_rate_uncorrected"
    corrected, uncorrected = (100 * np.mean([each[name] for each in runs]) for name in names)
    return corrected, uncorrected


def true_gains(scenario: Scenario) -> tuple[float, np.ndarray]:
    """The log defect index of an average lot, and its slope for each actuator's excitation."""

    def settled(move: np.ndarray) -> float:
        line = PelletLine(scenario.plant, AverageLot())
        actuators = line.description.actuators
        u = np.array([a.nominal + a.excitation * m for a, m in zip(actuators, move, strict=True)])
        return np.log(defect_index([line.step(u, np.zeros(3)) for _ in range(100)][-1]))

    nominal = settled(np.zeros(3))
    return nominal, np.array([(settled(0.01 * move) - nominal) / 0.01 for move in np.eye(3)])


class AverageLot:
    """Stands for the plant's random numbers, each at its mean."""

    def standard_normal(self, size: int) -> np.ndarray:
        return np.zeros(size)

    def uniform(self, low: float, high: float) -> float:
        return (low + high) / 2


def run_to_run(scenario: Scenario, weight: float, reach: float, offset: float, seed: int) -> float:
    nominal, slopes = true_gains(scenario)
    truth, start = Truth(), scenario.plant.first_disturbance
    plant = Simulator(scenario.plant, scenario.samples, seed, truth=truth)
    intercept, push, pushes = nominal, 0.0, {}
    while not plant.finished:
        for message in plant.tick():
            if isinstance(message, Lab):
                seen = np.log(max(message.value["defect_index"], 0.05)) - pushes[message.batch]
                intercept += weight * (seen - intercept)
            elif isinstance(message, Batch):
                pushes[message.batch] = push
        if plant.step % plant.unit.batch_samples == 0 and plant.step >= start - WARM_UP_SAMPLES:
            push = np.clip(nominal + offset - intercept, -reach, reach)
            moves = zip(plant.unit.actuators, push * slopes / (slopes @ slopes), strict=True)
            u = {a.name: float(a.nominal + a.excitation * move) for a, move in moves}
            plant.handle(Command(step=plant.step, expires_step=plant.step, phase="correct", u=u))
    return np.mean([not batch.good for batch in truth.batches if batch.last_step > start])


def best_run_to_run(scenario: Scenario, offsets: list[float]) -> float:
    return 100 * min(
        np.mean(each_seed(partial(run_to_run, scenario, *tuning)))
        for tuning in product([0.3, 0.6, 0.9], [0.9, 1.1, 1.3], offsets)
    )


def against(name: str, ours: float, peer: str, theirs: float, times: float) -> Figure:
    goal = f"{times:g}x lower" if times > 1 else "no worse"
    return Figure(name, ours, "%", peer, theirs, goal, theirs >= times * ours)


def quality() -> Iterator[Figure]:
    pellets = with_upset("pellets")
    corrected, uncorrected = off_spec(pellets)
    yield against("`pellets`", corrected, "uncorrected", uncorrected, 5)
    for peer, offsets in {"EWMA": [0.0], "EWMA that always runs fine": [-0.8]}.items():
        yield against("`pellets`", corrected, peer, best_run_to_run(pellets, offsets), 2)
    for name, scenario, times in [
        ("`pellets`, 2 sd", with_upset("pellets", size=2), 5),
        ("`wine`", with_upset("wine"), 5),
        ("`column`", with_upset("column"), 5),
        ("`pellets`, TGA alone 3 sd low", with_upset("pellets", "low_TGA", 3), 5),
        ("`pellets`, no upset", with_upset("pellets", size=0), 1),
        ("`wine`, no upset", with_upset("wine", size=0), 1),
    ]:
        corrected, uncorrected = off_spec(scenario)
        yield against(name, corrected, "uncorrected", uncorrected, times)

"""Learning and correcting batches in the loop, with default settings.

Each figure is a mean over 20 seeds that nothing was tuned on, and counts batches that are truly off
spec from the plant's very first. The upset comes after 60 batches, and 60 more follow. "Left alone"
is the same plant, lots and noise with nothing installed.

The run-to-run peer is an EWMA controller on the lab's results (their logarithm for `pellets`). It
is given the plant's true gains and usual quality, so it needs no test. Its weight, its aim and its
largest move are the best on these very seeds, among those whose operating cost is at most ours.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import Figure
from latentloop.bus.messages import Batch, Command, Lab
from latentloop.controller.actuators import Actuators
from latentloop.scenarios.runner import prepare, run
from latentloop.scenarios.schema import Scenario
from latentloop.simulator.service import Simulator, Truth

SEEDS = range(19300, 19320)
BEFORE = 60
_WILD = {"kind": "bias", "tag": "top_purity", "size": -9999, "at": 3000, "until": 3010}
_BIAS = {"kind": "bias", "tag": "top_purity", "size": -3, "at": 2200, "until": 2800}
HARDER = {
    "upset doubled": {"plant.upsets.0.size": 2},
    "upset that ends": {"plant.upsets.0.until": 3600},
    "after an early bias": {
        "plant.faults": [_BIAS],
        "plant.upsets.0.at": 4000,
        "samples": 5600,
        "score_from": 4000,
    },
    "ten wild readings": {"plant.faults": [_WILD]},
}


def each_seed(work: Callable[[int], Any]) -> np.ndarray:
    return np.array(Parallel(n_jobs=-1)(delayed(work)(seed) for seed in SEEDS))


def ours(scenario: Scenario, seed: int) -> list[float]:
    """Off spec before and after the upset, the same left alone, and the operating cost."""
    result = run(scenario, seed=seed)
    off = result.batches[["on_spec", "on_spec_uncorrected"]].to_numpy() == 0
    return [*off[:BEFORE].sum(axis=0), *off[BEFORE:].sum(axis=0), result.metrics["operating_cost"]]


def room(plant: Simulator, value: float) -> float:
    """How far a result is inside the first limit, which is the one that the upset breaks."""
    limit = plant.spec.limits[0]
    return value - limit.low if np.isfinite(limit.low) else np.log(limit.high / max(value, 0.05))


def move_to(plant: Simulator, actuators: Actuators, move: np.ndarray) -> None:
    u = actuators.limits.nearest(
        actuators.nominal + actuators.excitation * move, actuators.excitation
    )
    inputs = dict(zip(actuators.names, u.tolist(), strict=True))  # type: ignore[union-attr]
    plant.handle(Command(step=plant.step, expires_step=plant.step, phase="correct", u=inputs))


def true_gains(scenario: Scenario) -> tuple[float, np.ndarray]:
    """The usual room, and its slope for each actuator's excitation."""

    def settled(move: np.ndarray | None) -> float:
        truth = Truth()
        plant = Simulator(scenario.plant, scenario.plant.first_disturbance, 0, truth=truth)
        plant.tick()
        if move is not None:
            move_to(plant, Actuators(plant.unit), move)
        while not plant.finished:
            plant.tick()
        name = plant.spec.limits[0].quality
        return float(np.mean([room(plant, each.qualities[name]) for each in truth.batches[10:]]))

    usual, free = settled(None), Actuators(Simulator(scenario.plant, 1, 0).unit).free_directions
    return usual, free @ [(settled(0.1 * way) - usual) / 0.1 for way in free.T]


def run_to_run(
    scenario: Scenario, truths: tuple[float, np.ndarray], tuning: tuple[float, ...], seed: int
) -> tuple[int, float]:
    """Batches off spec over the whole run, and the operating cost."""
    (usual, slopes), (weight, aim, largest), truth = truths, tuning, Truth()
    plant = Simulator(scenario.plant, scenario.samples, seed, truth=truth)
    actuators, gain = Actuators(plant.unit), float(np.linalg.norm(slopes))
    level, push, pushes = usual, 0.0, []
    while not plant.finished:
        for message in plant.tick():
            if isinstance(message, Lab):
                found = room(plant, message.value[plant.spec.limits[0].quality] or 0.0)
                level += weight * (found - gain * pushes[message.batch] - level)
            elif isinstance(message, Batch):
                pushes.append(push)
        if plant.step % plant.unit.batch_samples == 0:
            push = float(np.clip((aim * usual - level) / gain, 0, largest))
            move_to(plant, actuators, push * slopes / gain)
    return sum(not batch.good for batch in truth.batches), float(np.mean(np.square(pushes)))


def best_run_to_run(scenario: Scenario, cost: float) -> float:
    tunings, truths = product([0.4, 0.8], [0.6, 1, 1.5, 2], [1.25, 1.75]), true_gains(scenario)
    found = [
        each_seed(partial(run_to_run, scenario, truths, each)).mean(axis=0) for each in tunings
    ]
    return min(off for off, spent in found if spent <= max(cost, min(each[1] for each in found)))


def lower(name: str, value: float, peer: str, theirs: float, times: float) -> Figure:
    return Figure(name, value, "", peer, theirs, f"{times:g}x lower", theirs >= times * value)


def at_most(name: str, value: float, most: float, unit: str = "") -> Figure:
    return Figure(name, value, unit, goal=f"at most {most:g}", met=value <= most)


def whole_runs() -> Iterator[Figure]:
    for name in ("column", "pellets", "wine"):
        scenario = prepare(name)
        before, idle, after, upset, cost = each_seed(partial(ours, scenario)).mean(axis=0)
        goal, met = "at most 3 more", before <= idle + 3
        yield Figure(f"`{name}`, before the upset", before, "", "left alone", idle, goal, met)
        yield lower(f"`{name}`, after it", after, "left alone", upset, 5)
        peer = best_run_to_run(scenario, cost)
        yield lower(f"`{name}`, whole run, cost {cost:.2f}", before + after, "EWMA", peer, 2)


def harder_columns() -> Iterator[Figure]:
    def figures(changes: dict[str, Any], seed: int) -> list[float]:
        metrics = run("column", seed=seed, changes=changes).metrics
        worse = metrics["off_spec_whole_run"] > metrics["off_spec_whole_run_uncorrected"]
        return [100 * metrics["off_spec_rate"], 100 * metrics["defects_passed_rate"], worse]

    for name, changes in HARDER.items():
        off_spec, passed, worse = each_seed(partial(figures, changes)).T
        yield at_most(f"`column`, {name}: off spec", off_spec.mean(), 15, "%")
        yield at_most("Off spec yet called good", passed.mean(), 5, "%")
        yield at_most("Seeds that were worse than left alone", worse.sum(), 0)


def wrong_sign() -> Iterator[Figure]:
    def figures(seed: int) -> list[float]:
        result = run("wrong-sign", seed=seed)
        found = [event.step for event in result.events if event.code == "effect_reversed"]
        batches = min(found, default=result.scenario.samples) / result.unit.batch_samples
        return [batches, result.metrics["spoilt_by_testing"]]

    batches, spoilt = each_seed(figures).T
    yield at_most("`wrong-sign`: batches until it is reversed", batches.mean(), 15)
    yield at_most("The same in the worst seed", batches.max(), 15)
    yield at_most("Batches spoilt by the trial", spoilt.mean(), 2)
    yield at_most("The same in the worst seed", spoilt.max(), 2)


def quality() -> Iterator[Figure]:
    yield from whole_runs()
    yield from harder_columns()
    yield from wrong_sign()

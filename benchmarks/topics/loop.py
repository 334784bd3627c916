"""The closed loop, regression tests and campaigns

**Sabotage.** A PI controller's run of the bundled `heater` is recorded as a baseline. Five spoiled
copies are then tested against it, and the unchanged one 100 times. A failure counts only if it
names a metric with both values and the signal that diverged first.

**Samples a second.** The column runs in memory under four PI loops, with noise, limits, messages
and recording. The peer is `control.input_output_response` on the same sampled column and gains,
with the PI law and its limits as a `control.nlsys`, joined by `control.interconnect`. The full loop
is `column-steps` once its setpoints begin, with the monitor, the MPC and sensor noise. All are
processor time, and leave out building the plant.

**Two cores.** One campaign on the column runs on one worker process and on two, by the wall clock.
The rate is taken from when every worker has returned a run. The figure with start-up also counts
the seconds in which each worker imports its libraries, which a longer campaign dilutes.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure, best_seconds
from latentloop.bus.memory import MemoryBus
from latentloop.scenarios.campaigns.execution import run_campaign
from latentloop.scenarios.campaigns.plan import Campaign
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.runner import drive, prepare
from latentloop.scenarios.suite import Suite
from tests.scenarios import sabotaged

# Luyben's BLT settings for this column.
GAINS, INTEGRAL_TIMES = [0.841, 1.049, 0.669, 2.151], [67.8, 14.6, 14.3, 42.0]
SETPOINT = {
    "top_purity": 1,
    "side_purity": 0,
    "bottom_purity": 0,
    "tray_temperature_difference": 0,
}
SAMPLES = 5000
WITH_PI = {
    "samples": SAMPLES,
    "monitor.enabled": False,
    "controller.law": "pi",
    "controller.gains": GAINS,
    "controller.integral_times": INTEGRAL_TIMES,
    "controller.setpoints": [{"at": 0, "y": SETPOINT}],
}
CAMPAIGN_SEEDS = 50


def quality() -> Iterator[Figure]:
    spoiled = ["Idle", "Flipped", "Tripled", "Delayed", "WindsUp"]
    with tempfile.TemporaryDirectory() as folder:
        suite = partial(Suite, baselines=Path(folder), out=Path(folder))
        suite(controller=sabotaged.Sound, update=True).test("heater")
        trials = [suite(controller=getattr(sabotaged, name)).test("heater") for name in spoiled]
        same = [suite(controller=sabotaged.Sound).test("heater") for _ in range(100)]
    caught = sum(
        trial.status == "failed" and "and is now" in trial.text and "diverge is" in trial.text
        for trial in trials
    )
    passed = sum(trial.status == "passed" for trial in same)
    yield Figure("Sabotaged controllers that fail, of 5", caught, goal="5", met=caught == 5)
    yield Figure("Unchanged runs that pass, of 100", passed, goal="100", met=passed == 100)


def speed() -> Iterator[Figure]:
    peer = SAMPLES / best_seconds(_peer(), repeats=3)
    with_pi = max(_rate(WITH_PI, 0) for _ in range(5))
    full = max(_rate({"plant.noise_until": None}, 2500) for _ in range(2))
    for name, ours, times in (("Column with PI", with_pi, 5), ("Monitor and MPC", full, 1)):
        met = ours >= times * peer
        yield Figure(name, ours, "samples/s", "input_output_response, PI", peer, f"{times}x", met)
    (one, one_whole), (two, two_whole) = _campaign_rates(1), _campaign_rates(2)
    yield Figure("Campaign on two cores", two, "runs/s", "one core", one, "1.7x", two >= 1.7 * one)
    yield Figure("The same with start-up", two_whole, "runs/s", "one core", one_whole)


def _rate(changes: dict, first: int) -> float:
    """Samples a second from the sample `first` on."""
    loop, bus, started = Loop(prepare("column-steps", changes=changes)), MemoryBus(), []

    def note() -> None:
        if loop.simulator.step == first:
            started.append(time.process_time())

    if problem := drive(bus, [loop.attach(bus)], note):
        raise RuntimeError(problem)
    return (loop.scenario.samples - first) / (time.process_time() - started[0])


def _peer() -> partial:
    import control

    column = Loop(prepare("column-steps", changes=WITH_PI)).simulator.plant.system
    plant = control.ss(column.A, column.B[:, :4], column.C, 0, 1, inputs=4, outputs=4)
    gains, resets = np.array(GAINS), 1 / np.array(INTEGRAL_TIMES)

    def move(_, state, signals, __):
        wanted = state[:4] + gains * (signals[:4] - signals[4:]) * (1 + resets)
        return np.clip(wanted, np.maximum(state[4:] - 0.5, -4), np.minimum(state[4:] + 0.5, 4))

    def update(_, state, signals, __):
        u = move(_, state, signals, __)
        return np.concatenate((state[:4] + (u - state[:4]) * resets / (1 + resets), u))

    setpoints = [f"r[{index}]" for index in range(4)]
    signals = {"inputs": setpoints + plant.output_labels, "outputs": plant.input_labels}
    law = control.nlsys(update, move, states=8, dt=1, **signals)
    closed = control.interconnect([plant, law], inputs=setpoints, outputs=plant.output_labels)
    wanted = np.outer(list(SETPOINT.values()), np.ones(SAMPLES))
    return partial(control.input_output_response, closed, np.arange(SAMPLES), wanted)


def _campaign_rates(cores: int) -> tuple[float, float]:
    """Runs a second once the workers are going, and over the whole campaign."""
    campaign, times = Campaign("column-steps", range(CAMPAIGN_SEEDS), changes=WITH_PI), []
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run_campaign(campaign, folder, cores, progress=lambda *_: times.append(time.perf_counter()))
        whole = time.perf_counter() - started
    going = times[2 * cores - 1 :]
    return (len(going) - 1) / (going[-1] - going[0]), CAMPAIGN_SEEDS / whole

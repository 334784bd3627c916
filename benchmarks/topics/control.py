"""Control

The control test is a unit setpoint step on each output in turn, each from rest and for 600 samples,
with no noise, |u| ≤ 4 and |Δu| ≤ 0.5. IAE is summed over all outputs and steps. A seed settles if
every error is below 0.1 over the last 100 samples. The PI baselines are tuned on the true plant and
have no limits. Models come from 2000 samples with a peak input of 1, and white noise at a tenth of
the variance that PRBS gives each output. Random plants have 2 to 4 inputs and outputs, one or two
lags and up to 12 samples of dead time in each element, and setpoints within reach.

No setting was tuned on these seeds. Plain PRBS does not always show the weakest gain direction. The
MPC then leaves that direction alone, so the loop is stable but keeps an offset.

The IAE counts one engineering unit of every output alike, and the optimised PI is tuned for that.
"Equal weights" tells the MPC the same with `output_weights=1`. Its default weights do not depend on
units, and so count the column's fourth output, which has twice the range, at about half.

The aim of 145 is met on the true model and missed on identified ones. The cause is the noise in
2000 samples: the two weak gain directions stay uncertain by about a fifth, and the column's
right-half-plane zeros keep feedback from repairing that quickly. The paper's latent loops are shown
at the best of three tunings; none settles, because its static directions give a wrong model.

do-mpc gets the same state-space model, limits and setpoint step, with a horizon of 60. It optimises
every move, while ours groups later moves into blocks, so the IAE of each is shown beside the times.
"""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, best_seconds, faster, run_peer
from latentloop.controller.experiment import run_experiment
from latentloop.controller.laws.latent import LatentPI
from latentloop.controller.laws.mpc import MPC
from latentloop.controller.laws.pi import PI
from latentloop.models.dynamics.estimator import DynamicPLS
from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.model import DynamicModel
from tests.controller.loop import (
    Plant,
    column,
    noisy,
    plain_data,
    random_plant,
    step_test,
    wood_berry,
)

SEEDS = range(400, 420)
LIMIT, RATE = 4, 0.5
LIMITS = -LIMIT, LIMIT, RATE
PEER = ["do-mpc==5.1.2", "casadi==3.8.2"]


class Scores:
    """The control test for each of several plants and laws."""

    def __init__(self, cases, law=MPC, limits=LIMITS, **options):
        self.iae, self.settled, self.breaches = [], 0, 0
        for plant, model in cases:
            errors, U = step_test(plant, lambda model=model: law(model, *limits, **options))
            self.iae.append(np.abs(errors).sum())
            self.settled += int(np.abs(errors[:, -100:]).max() < 0.1)
            moves = np.diff(U, axis=1, prepend=0)
            self.breaches += int((np.abs(U) > LIMIT).sum() + (np.abs(moves) > RATE).sum())
        self.median = float(np.median(self.iae))

    def settling(self, name: str, required: bool = True) -> Figure:
        n = len(self.iae)
        goal = {"goal": "all", "met": self.settled == n} if required else {}
        return Figure(f"{name}: seeds that settle, of {n}", self.settled, **goal)


def quality() -> Iterator[Figure]:
    exact = [(column, column)]
    best_pi = Scores(exact, PI.optimised, (), output_weights=1).median
    beside = {"peer": "optimised PI", "theirs": best_pi}
    yield Figure("IAE, BLT PI, true model, no limits", Scores(exact, PI.blt, ()).median, **beside)
    yield Figure(
        "IAE, MPC, true model, equal weights", Scores(exact, output_weights=1).median, **beside
    )
    yield Figure("IAE, MPC, true model, default weights", Scores(exact).median, **beside)

    adapted = [(column, run_experiment(noisy(column, s), [0] * 4, 1, seed=s).model) for s in SEEDS]
    runs = [Scores(adapted, output_weights=1), Scores(adapted)]
    for weights, run in zip(["equal", "default"], runs, strict=True):
        name = f"Adaptive experiment, {weights} weights"
        yield run.settling(name)
        yield Figure(f"{name}: median IAE", run.median, goal="220", met=run.median <= 220, **beside)
    best = runs[0].median
    yield Figure("The further aim, with equal weights", best, goal="145", met=best <= 145, **beside)

    plants = {
        "column": lambda _: column,
        "Wood-Berry": lambda _: wood_berry,
        "random plants": random_plant,
    }
    for name, plant_of in plants.items():
        runs.append(Scores((plant_of(s), identify(*plain_data(plant_of(s), s))) for s in SEEDS))
        yield runs[-1].settling(f"Plain PRBS, {name}")
        yield Figure(f"Plain PRBS, {name}: median IAE", runs[-1].median)
    breaches = sum(run.breaches for run in runs)
    yield Figure("Limits exceeded in all these runs", breaches, goal="0", met=not breaches)
    yield from latent_figures(beside)


def latent_figures(beside) -> Iterator[Figure]:
    records = [plain_data(column, seed) for seed in SEEDS]
    published = [(column, DynamicPLS(inner="arx").fit(*record)) for record in records]
    tried = [Scores(published, LatentPI, slowness=slowness) for slowness in (1, 4, 16)]
    fitted = [(column, identify(*record, refine=False)) for record in records]
    for name, run in [
        ("The paper's model and latent PI loops", min(tried, key=lambda run: run.median)),
        ("MPC on fitted latent channels alone", Scores(fitted)),
    ]:
        yield run.settling(name, required=False)
        yield Figure(f"{name}: median IAE", run.median, **beside)


def speed() -> Iterator[Figure]:
    setpoint, samples, rest = np.eye(4)[1], 60, np.zeros(4)
    A, B, C = column.state_space
    problem = {"setpoint": setpoint, "limit": LIMIT, "rate": RATE, "samples": samples}
    theirs = run_peer("dompc_step", PEER, A=A, B=B, C=C, horizon=60, price=0.3, **problem)

    mpc = MPC(column, *LIMITS, output_weights=1)
    start = mpc.state
    Y, _ = Plant(column).run(mpc, setpoint, samples)
    seconds = []
    for _ in range(5):
        mpc.state = start
        mpc.step(Y[0], setpoint)  # tunes itself, which is timed apart
        began = time.process_time()
        for y in Y[1:]:
            mpc.step(y, setpoint)
        seconds.append((time.process_time() - began) / (samples - 1))
    yield faster("MPC step after a setpoint change", min(seconds), "do-mpc", theirs["seconds"], 100)
    yield Figure("IAE over those steps", np.abs(Y - setpoint).sum(), "", "do-mpc", theirs["iae"])

    pi = PI.blt(column, *LIMITS)
    yield Figure("PI step", best_seconds(lambda: pi.step(rest, rest), calls=2000) * 1e6, "µs")
    for name, model in [
        ("column", column),
        ("10 x 10 plant", random_plant(0, (10, 10))),
        ("column sampled 10 times as fast", DynamicModel.from_elements(column.elements, 0.1)),
    ]:
        yield from _idle(name, model)


def _idle(name: str, model: DynamicModel) -> Iterator[Figure]:
    rest, mpc = np.zeros(len(model.y0)), MPC(model, *LIMITS)
    set_up = best_seconds(lambda: MPC(model, *LIMITS).step(rest, rest), repeats=2)
    yield Figure(f"MPC set-up with tuning, {name}", set_up * 1e3, "ms")
    step = best_seconds(lambda: mpc.step(rest, rest), calls=500)
    yield Figure(f"MPC step with no limit active, {name}", step * 1e6, "µs")

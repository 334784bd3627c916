"""Damarla, Kavuri, Kaushikaram and Kundu, PLS for classification and process identification

The column is excited for 2000 samples, with noise of a tenth of each output's variance. A fit is
100(1 - |error| / |y - mean|), free-running on fresh noise-free data: the median of 5 seeds.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.papers import Claim, out_of_reach, wine
from latentloop.models.dynamics.estimator import DynamicPLS
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.experiment.signals import prbs
from latentloop.simulator.plants.matrices import COLUMN


def claims() -> Iterator[Claim]:
    yield from wine.claims()
    arx, fir = np.median([_fits(seed) for seed in range(5)], axis=0)
    why = "Static PLS directions miss the column's dynamics. `identify` does not use them."
    yield Claim(
        "Column: % fit of PLS with ARX inner models", "near perfect", arx, bool(arx > 90), why
    )
    what = "Column: % fit with FIR inner models"
    yield Claim(what, "poorer than ARX", fir, bool(fir < arx), baseline=("ARX", arx))
    yield out_of_reach(
        "Column: the identified inner transfer functions",
        "equation 14",
        "The paper gives neither its sample time nor its signal.",
    )


def _fits(seed: int) -> list[float]:
    plant, rng = DynamicModel.from_elements(COLUMN), np.random.default_rng(seed)
    U, fresh = prbs(2000, 4, 10, rng), prbs(2000, 4, 10, rng)
    clean, truth = plant.simulate(U), plant.simulate(fresh)
    Y = clean + clean.std(axis=0) / np.sqrt(10) * rng.normal(size=clean.shape)
    errors = [DynamicPLS(inner=inner).fit(U, Y).simulate(fresh) - truth for inner in ("arx", "fir")]
    return [100 * np.mean(1 - np.sqrt((e**2).mean(axis=0)) / truth.std(axis=0)) for e in errors]

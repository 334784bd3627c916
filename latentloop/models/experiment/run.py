"""A whole adaptive experiment on a plant that Python can call."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.moves import toward
from latentloop.models.dynamics.transfer import check_sample_time
from latentloop.models.experiment.design import TOLERANCE, control_error, next_stage, stage_length
from latentloop.models.plain import Array


@dataclass
class Experiment:
    """The record of an experiment, ready for `identify`, and what came of it.

    `errors` has the `control_error` after each stage that gave a model. If the last did not,
    `problem` says why, so that hours of plant data are not lost to an exception.
    """

    U: Array
    Y: Array
    model: DynamicModel | None
    errors: list[float]
    good_enough: bool
    problem: str | None = None


def run_experiment(
    plant: Callable[[Array], ArrayLike],
    centre: ArrayLike,
    amplitude: ArrayLike,
    max_samples: int = 2000,
    stage_samples: int = 500,
    *,
    hold: int = 10,
    du_max: ArrayLike = np.inf,
    equalities: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    sample_time: float = 1.0,
    seed: int = 0,
) -> Experiment:
    """Excite, identify and excite again, until the model is good enough or the samples are spent.

    `plant(u)` holds the input `u` for one sample and returns the outputs at the end of it. The
    plant starts at `centre`, and stays within `centre` ± `amplitude`, `du_max` and `equalities`.
    The first stage has `stage_samples`, and later ones as many more as the model seems to need.
    """
    if min(max_samples, stage_samples) < 2:
        raise ValueError(f"max_samples {max_samples} and stage_samples {stage_samples} are too few")
    rate = np.asarray(du_max, dtype=float)
    if not (rate > 0).all() or rate.size not in (1, max(np.size(centre), np.size(amplitude))):
        raise ValueError(f"du_max must be positive, for all inputs or for each, not {rate}")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive, not {tolerance}")
    check_sample_time(sample_time)
    rng = np.random.default_rng(seed)
    inputs: list[Array] = []
    outputs: list[Array] = []
    errors: list[float] = []
    model, problem = None, None
    while length := stage_length(
        model, len(inputs), max_samples, stage_samples, equalities, tolerance
    ):
        for goal in next_stage(model, centre, amplitude, length, rng, equalities, hold):
            previous = inputs[-1] if inputs else centre + 0 * goal
            inputs.append(toward(goal, previous, rate))
            outputs.append(np.array(plant(inputs[-1].copy()), dtype=float, ndmin=1))
        # A row pairs each input with the reading taken just before it.
        U, Y = np.array(inputs[1:]), np.array(outputs[:-1])
        Y[np.isinf(Y)] = np.nan  # or one overflow would spoil every later stage
        try:
            found = identify(U, Y, sample_time, constraints=equalities)
            errors.append(control_error(found, equalities))
            model, problem = found, None
        except ValueError as refusal:
            problem = str(refusal)
    return Experiment(U, Y, model, errors, bool(errors) and errors[-1] <= tolerance, problem)

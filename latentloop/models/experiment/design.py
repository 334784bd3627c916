"""The stages of an experiment, which lean toward a plant's weak directions, and when to stop."""

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.moves import free_directions
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.experiment.optimal import improve, within_box
from latentloop.models.experiment.signals import Seed, prbs
from latentloop.models.plain import Array

TOLERANCE = 0.1


def next_stage(
    model: DynamicModel | None,
    centre: ArrayLike,
    amplitude: ArrayLike,
    n_samples: int,
    seed: Seed = 0,
    equalities: ArrayLike | None = None,
    hold: int = 10,
) -> Array:
    """The inputs for one stage of an experiment, a row for each sample, within centre ± amplitude.

    Without a model this is plain PRBS, held for `hold` samples. With one, the levels are chosen
    to tell most about what control needs, above all the directions of weak gain. `equalities`
    are rows whose product with the input must stay as it is at `centre`.
    """
    centre, amplitude = checked_box(centre, amplitude, None if model is None else len(model.u0))
    free = free_directions(equalities, amplitude)
    if not free.size:
        raise ValueError("the amplitudes and the equalities leave no input free to move")
    signal = prbs(n_samples, len(centre), hold, seed)
    levels = within_box(signal[::hold], free)
    if model is not None:
        scale = np.where(amplitude > 0, amplitude, amplitude.max() * 1e-12)
        levels = improve(levels, hold, StepResponse(model, scale), free)
    return centre + amplitude * levels[np.arange(n_samples) // hold]


def checked_box(
    centre: ArrayLike, amplitude: ArrayLike, n_inputs: int | None
) -> tuple[Array, Array]:
    middle, reach = (np.array(value, dtype=float, ndmin=1) for value in (centre, amplitude))
    size = n_inputs or max(middle.size, reach.size)
    if not {middle.shape, reach.shape} <= {(1,), (size,)}:
        raise ValueError(f"centre {middle} and amplitude {reach} must each hold {size} numbers")
    if not (np.isfinite(middle).all() and np.isfinite(reach).all() and (reach >= 0).all()):
        raise ValueError(
            f"centre {middle} must be finite, and amplitude {reach} finite and not negative"
        )
    return middle * np.ones(size), reach * np.ones(size)


def control_error(model: DynamicModel, equalities: ArrayLike | None = None) -> float:
    """The share of a setpoint change that the uncertain gains are expected to miss, at worst.

    This is the standard error of `ΔG G⁺` in its worst direction. It is large where the gain is weak
    and poorly known, however well the model fits.
    """
    response = StepResponse(model)
    return response.miss(free_directions(equalities, response.u_scale))


def good_enough(
    model: DynamicModel, equalities: ArrayLike | None = None, tolerance: float = TOLERANCE
) -> bool:
    """Whether the gains are known well enough, in every direction, for tight control."""
    return control_error(model, equalities) <= tolerance


def samples_needed(error: float, n_samples: int, tolerance: float = TOLERANCE) -> int:
    """How long the next stage should be, when `n_samples` have left a `control_error` of `error`.

    One long stage tells more than several short ones. The variance falls with the number of
    samples, and a designed sample is worth about three of plain PRBS.
    """
    return max(round(n_samples * (min(error / tolerance, 1e3) ** 2 - 1) / 3), 0)


def stage_length(
    model: DynamicModel | None,
    n_samples: int,
    max_samples: int,
    stage_samples: int,
    equalities: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> int:
    """The length of the stage after `n_samples` have given `model`; 0 ends the experiment."""
    left = max(max_samples - n_samples, 0)
    if model is None or not left:
        return min(stage_samples, left)
    if good_enough(model, equalities, tolerance):
        return 0
    needed = samples_needed(control_error(model, equalities), n_samples, tolerance)
    return min(max(stage_samples, needed), left)

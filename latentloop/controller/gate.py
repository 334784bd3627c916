"""How far a model may be trusted: with tight control, with detuned control, or not at all."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from latentloop.controller.actuators import Actuators
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.dynamics.scores import TIGHT_MISFIT, USABLE_MISFIT
from latentloop.models.experiment.design import TOLERANCE, control_error
from latentloop.models.plain import Array

# The `control_error` below which every direction is three standard errors from the wrong sign.
SIGNS_KNOWN = 1 / 3
HALF_THE_VARIANCE = 100 * (1 - 0.5**0.5)  # as a free-run fit, in %


class Trustworthiness(NamedTuple):
    """`doubt` says why the model is not yet good enough, and is empty if it is."""

    control: Literal["tight", "detuned", "none"]
    doubt: str
    signs_known: bool = False


def judge(
    model: DynamicModel | None,
    outputs: Sequence[str],
    controlled: Array,
    equalities: Array,
    tolerance: float = TOLERANCE,
) -> Trustworthiness:
    if model is None:
        return Trustworthiness("none", "no model has been found")
    moved = controlled & model.gain.any(axis=1)
    misfits = np.zeros(len(outputs)) if model.misfit is None else model.misfit
    if (misfits[moved] > TIGHT_MISFIT).any():
        worst = int(np.argmax(misfits * moved))
        doubt = f"the model misses {misfits[worst]:.0%} of {outputs[worst]} in held-out samples"
        return Trustworthiness("detuned" if misfits[moved].min() < USABLE_MISFIT else "none", doubt)
    error = control_error(model, equalities)
    # The MPC's tuning allows for that by itself.
    doubt = f"the weakest gain is uncertain by {min(error, 1):.0%}" if error > tolerance else ""
    return Trustworthiness("tight", doubt, error < SIGNS_KNOWN)


def runs_free(model: DynamicModel, controlled: Array) -> bool:
    """Whether it follows the outputs' slow course too, which is what shows a settled gain."""
    moved = controlled & model.gain.any(axis=1)
    return model.fit is None or bool((model.fit[moved] > HALF_THE_VARIANCE).all())


def signs_agree(old: DynamicModel, new: DynamicModel, actuators: Actuators) -> bool:
    """Whether slow feedback on the `old` gains would be stable on a plant with the `new` ones."""
    was, now = (StepResponse(model, actuators.excitation) for model in (old, new))
    before, after = (each.gain * now.scaling @ actuators.free_directions for each in (was, now))
    loop = np.linalg.eigvals(after @ np.linalg.pinv(before))
    return bool((loop.real > 1e-9).sum() >= np.linalg.matrix_rank(after))

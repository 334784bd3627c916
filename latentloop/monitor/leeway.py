"""How far the fault model gives way to the error of the dynamics' own gains.

A plant test is small, and a correction or a setpoint may move the inputs many times as far. The
gains' error then leaves a shift that is no upset, and their covariance says how large it may be.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.faults.model import FaultModel
from latentloop.models.faults.stream import moving_average
from latentloop.models.plain import Array

GAIN_SDS = 3.0
_SHIFT_ROWS = 200


@dataclass(slots=True)
class Leeway:
    """A move from `centre` may add `move @ form @ move` to the fault index.

    The limits already hold as much as `tried`, from the moves among which they were learnt.
    """

    form: Array
    centre: Array
    tried: float
    fading: float  # a move's error outlasts it for as long as the plant takes to answer
    size: float = 0.0

    @classmethod
    def learn(cls, dynamics: DynamicModel, faults: FaultModel, inputs: Array) -> Self | None:
        if dynamics.gain_covariance is None:
            return None
        fading = np.exp(-1 / StepResponse(dynamics).lags)
        # An integrating output's prediction is anchored to its readings, so no shift builds up.
        weights = GAIN_SDS**2 * _index_of_shifts(faults, fading) * ~dynamics.integrating
        covariance = dynamics.gain_covariance.reshape(dynamics.gain.shape * 2)
        form, centre = np.einsum("j,jajb->ab", weights, covariance), inputs.mean(axis=0)
        tried = np.vecdot((inputs - centre) @ form, inputs - centre).mean()
        return cls(form, centre, float(tried), float(fading.max() ** 2))

    def follow(self, u: Array) -> None:
        move = u - self.centre
        # Inputs that were not reported give NaN, which `max` passes over in second place.
        self.size = max(self.fading * self.size, float(move.dot(self.form).dot(move)) - self.tried)

    def eased(self, y: Array, expected: Array, usual_error: Array) -> Array:
        """`expected`, drawn toward the readings so that the index is 1 + `size` times smaller."""
        return expected + (1 - (1 + self.size) ** -0.5) * (y - expected - usual_error)

    def move_to(self, u: Array) -> None:
        """The fault model has been centred on what these inputs give."""
        self.centre, self.size = np.where(np.isnan(u), self.centre, u), 0.0


def _index_of_shifts(model: FaultModel, fading: Array) -> Array:
    """The highest share of its limit that T² reaches as each variable shifts by 1, at its pace."""
    count = model.n_variables
    steps = model.filter.reshape(count, model.lags + 1, count)[:, ::-1].cumsum(axis=1)
    errors = (steps / model.scale).T[:, np.arange(_SHIFT_ROWS).clip(max=model.lags)]
    smooth = [
        moving_average(moving_average(error, 1 - left), model.smoothing)
        for error, left in zip(errors, fading, strict=True)
    ]
    return np.square(smooth @ model.smooth_whitener).sum(axis=2).max(axis=1) / model.t2_limit

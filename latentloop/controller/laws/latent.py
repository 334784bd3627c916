"""Control in the latent space of a dynamic PLS model, one loop for each channel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.controller.laws.limits import InputLimits, vector
from latentloop.models.dynamics.latent import Channel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array


class LatentPI:
    """A PI loop for each latent channel, between the model's output and input loadings.

    The errors are projected onto the output scores, each score is controlled alone, and the input
    scores are mapped back to the inputs. That is sound only as far as the channels really are
    independent in the plant. Each loop answers `slowness` times as slowly as its channel.
    """

    def __init__(
        self,
        model: Any,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        u0: ArrayLike | None = None,
        slowness: float = 1.0,
    ) -> None:
        response = StepResponse(model)
        latent = response.model.latent
        if latent is None:
            raise ValueError("the model has no latent channels; fit a DynamicPLS")
        if len(latent.channels) > min(response.gain.shape):
            raise ValueError(
                f"{len(latent.channels)} latent channels cannot be controlled apart with "
                f"{response.n_inputs} inputs and {response.n_outputs} outputs; use MPC"
            )
        if not 0 < slowness < np.inf:
            raise ValueError(f"slowness must be positive, not {slowness}")
        u_scale, y_scale = response.u_scale, response.y_scale
        to_scores = np.linalg.pinv((latent.output_loadings / y_scale).T) / y_scale
        to_inputs = u_scale[:, None] * np.linalg.pinv(latent.input_loadings * u_scale)
        length = len(response.steps)
        gains, resets = np.array([_simc(one, length, slowness) for one in latent.channels]).T
        self._proportional = to_inputs * gains @ to_scores
        self._integral = to_inputs * gains / resets @ to_scores
        self._limits = InputLimits.checked(response.n_inputs, u_min, u_max, du_max)
        self._u = self._limits.start(u0)
        self._error = np.zeros(response.n_outputs)

    def step(self, y: ArrayLike, setpoint: ArrayLike) -> Array:
        """The input to apply until the next sample. A NaN counts as no error."""
        size = len(self._error)
        error = vector("setpoint", setpoint, size) - vector("y", y, size)
        known = np.isfinite(error)
        change = np.where(known, error - self._error, 0)
        # Working in moves from the input really applied leaves nothing to wind up.
        move = self._proportional @ change + self._integral @ np.where(known, error, 0)
        self._error += change
        self._u = self._limits.toward(self._u + move, self._u)
        return self._u.copy()


def _simc(channel: Channel, length: int, slowness: float) -> tuple[float, float]:
    """Skogestad's PI settings, for a lag and dead time fitted at two points of the rise."""
    if not channel.gain:
        return 0.0, 1.0
    from scipy.signal import lfilter  # takes a second to import

    risen = lfilter(channel.numerator, channel.denominator, np.ones(length)) / channel.gain
    early, late = (channel.delay + 1 + np.argmax(risen >= share) for share in (0.283, 0.632))
    lag = max(1.5 * (late - early), 0.5)
    delay = max(late - lag, 0.5)
    horizon = slowness * max(lag, delay) + delay
    return lag / (channel.gain * horizon), min(lag, 4 * horizon)

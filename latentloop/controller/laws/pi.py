"""Multi-loop PI control with anti-windup: the baseline that the predictive controller must beat."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.controller.laws import pi_tuning
from latentloop.controller.laws.limits import InputLimits, clip_one, finite_vector, vector
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.dynamics.transfer import check_sample_time
from latentloop.models.plain import Array


class PI:
    """One loop for each input: `u = u0 + gain * (error + integral of error / integral_time)`.

    Input `j` follows output `pairing[j]`, by default output `j`. A loop whose measurement or
    setpoint is NaN holds its input. `integral_times` are in the unit of `sample_time`.
    """

    def __init__(
        self,
        gains: ArrayLike,
        integral_times: ArrayLike,
        sample_time: float = 1,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        u0: ArrayLike | None = None,
        pairing: Sequence[int] | None = None,
    ) -> None:
        size = np.size(gains)
        if not size:
            raise ValueError("gains must hold a number for each input, but is empty")
        self.gains = finite_vector("gains", gains, size)
        self.integral_times = vector("integral_times", integral_times, size, np.inf)
        if not (self.integral_times > 0).all():
            raise ValueError(f"integral_times must be positive, not {self.integral_times.tolist()}")
        check_sample_time(sample_time)
        self.pairing = list(range(size)) if pairing is None else [int(i) for i in pairing]
        if len(self.pairing) != size or min(self.pairing) < 0:
            raise ValueError(f"pairing must name an output for each of {size} inputs: {pairing}")
        self._n_outputs = max(self.pairing) + 1
        self._resets = sample_time / self.integral_times
        self.set_limits(u_min, u_max, du_max)
        self._u: list[float] = self._limits.start(u0).tolist()
        self._integrals = list(self._u)

    @classmethod
    def blt(cls, model: Any, *limits: Any, **options: Any) -> "PI":
        """Tuned by Luyben's biggest log modulus. Further arguments start at `u_min`."""
        response = StepResponse(model)
        return cls._tuned(response, pi_tuning.blt(response), limits, options)

    @classmethod
    def optimised(
        cls, model: Any, *limits: Any, output_weights: ArrayLike | None = None, **options: Any
    ) -> "PI":
        """Tuned for the least absolute error after a setpoint step on each output of `model`."""
        response = StepResponse(model)
        settings = pi_tuning.optimised(response, response.weights(output_weights))
        return cls._tuned(response, settings, limits, options)

    @classmethod
    def _tuned(
        cls, response: StepResponse, settings: pi_tuning.PISettings, limits: Any, options: Any
    ) -> "PI":
        period = response.model.sample_time
        options["pairing"] = settings.pairing
        times = settings.reset_samples * period
        return cls(settings.gains, times, period, *limits, **options)

    @property
    def state(self) -> Array:
        """The latest inputs and the integrals. A PI with the same settings resumes from it."""
        return np.array([self._u, self._integrals])

    @state.setter
    def state(self, state: Array) -> None:
        self._u, self._integrals = np.reshape(state, (2, len(self._u))).astype(float).tolist()

    def set_limits(
        self,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
    ) -> None:
        """Replace all three limits."""
        self._limits = InputLimits.checked(len(self.gains), u_min, u_max, du_max)
        settings = range(len(self.gains)), self.pairing, self.gains.tolist(), self._resets.tolist()
        self._loops = list(zip(*settings, *self._limits.as_floats, strict=True))

    def step(self, y: ArrayLike, setpoint: ArrayLike) -> Array:
        """The input to apply until the next sample."""
        errors = np.subtract(setpoint, y, dtype=float).ravel().tolist()
        if len(errors) < self._n_outputs:
            raise ValueError(f"y must hold {self._n_outputs} outputs, not {len(errors)}")
        # Plain floats, because numpy's overhead would be most of the work at this size.
        inputs, integrals = self._u, self._integrals
        for loop, output, gain, reset, low, high, rate in self._loops:
            push, previous = gain * errors[output], inputs[loop]
            live = isfinite(push)
            wanted = integrals[loop] + push * (1 + reset) if live else previous
            allowed = low <= wanted <= high and -rate <= wanted - previous <= rate
            u = wanted if allowed else clip_one(wanted, previous, low, high, rate)
            if live:
                # Back-calculation: at a limit the integral settles on the input really applied.
                integrals[loop] += push * reset + (u - wanted) * reset / (1 + reset)
            inputs[loop] = u
        return np.array(inputs)

"""What control and experiment design read off a model: its time scales, sizes and doubt."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.dynamics.model import COVARIANCE_SAMPLES, DynamicModel
from latentloop.models.dynamics.statespace import ON_THE_CIRCLE, poles
from latentloop.models.plain import Array

LONGEST = 2**14
"""The most samples that a model may take to settle."""

RAMP_SAMPLES = 20
"""An integrating output is judged over this many samples, plus twice its delay and lag."""


def as_model(model: Any) -> DynamicModel:
    """A `DynamicModel` from itself, a fitted estimator of one, or a python-control system."""
    model = getattr(model, "model_", model)
    if isinstance(model, DynamicModel):
        return model
    if not hasattr(model, "ninputs"):
        raise ValueError(
            "the model must be a DynamicModel, a fitted DynamicPLS or a python-control system, "
            f"not {'an unfitted ' * hasattr(model, 'fit')}{type(model).__name__}"
        )
    return DynamicModel.from_control(model)


class StepResponse:
    """A model's step response, with a scale for each signal that does not hang on its unit.

    `u_scale` is a typical change of each input. If it is not given, the inputs are balanced so that
    each moves the outputs as much as another. `y_scale` is what such changes do to each output.
    An integrating output's `gain` here is how far it ramps in `ramp_samples`.
    """

    def __init__(self, model: Any, u_scale: Array | None = None) -> None:
        self.model = as_model(model)
        self.integrating, self.slope = self.model.integrating, self.model.asymptote[1]
        self.n_outputs, self.n_inputs = self.slope.shape
        self.steps, transient = self._until_settled()
        self.ramp_samples = RAMP_SAMPLES + 2 * self._slopes_formed(transient, u_scale)
        self._per_gain = np.where(self.integrating, self.ramp_samples * self.model.sample_time, 1)
        self.gain = self.model.gain * self._per_gain[:, None]
        peaks = np.abs(self.steps).max(axis=0)
        peaks[self.integrating] = np.abs(self.at(np.arange(self.ramp_samples + 1))).max(axis=0)[
            self.integrating
        ]
        if not peaks.any():
            raise ValueError("no input of the model has any effect on an output")
        self.u_scale = _balanced(peaks) if u_scale is None else u_scale
        sizes = np.max(peaks * self.u_scale, axis=1)
        self.y_scale = np.where(sizes > 0, sizes, 1)
        self.scaling = self.u_scale / self.y_scale[:, None]
        self.scaled_gain = self.gain * self.scaling
        self._left = np.linalg.norm(transient * self.scaling, axis=2)
        if self.settling > LONGEST:
            raise ValueError(
                f"the model takes over {LONGEST} samples to settle; sample the plant more slowly"
            )

    def at(self, samples: Array) -> Array:
        """The step responses so many samples after the step, however many."""
        known = np.minimum(samples, len(self.steps) - 1)
        return self.steps[known] + (samples - known)[:, None, None] * self.slope

    @cached_property
    def settling(self) -> int:
        """The samples after which every output is within 2% of its scale of its final value."""
        settled = int(np.flatnonzero(self._left.max(axis=1) > 0.02).max(initial=0)) + 1
        return max(settled, self.ramp_samples * int(self.integrating.any()))

    @cached_property
    def lags(self) -> Array:
        """For each output, the mean time in samples that the inputs take to act."""
        lags = np.maximum(self._left.sum(axis=0), 1)
        return np.where(self.integrating, self.ramp_samples / 2, lags)

    @cached_property
    def dead_times(self) -> Array:
        """For each output, where the tangent to its strongest response's steepest rise begins."""
        steps = self.at(np.arange(self.settling + 2)) * self.scaling
        each = np.arange(self.n_outputs)
        steps = steps[:, each, np.abs(steps[-1]).argmax(axis=1)]
        steps = steps * np.sign(steps[-1])
        rises = np.diff(steps, axis=0)
        at = (rises >= 0.9 * rises.max(axis=0)).argmax(axis=0)
        return np.maximum(at - steps[at, each] / np.maximum(rises[at, each], 1e-300), 0)

    @cached_property
    def gain_covariance(self) -> Array:
        """The covariance of the scaled gains, as outputs x inputs x outputs x inputs."""
        flat, fit = self.model.gain_covariance, self.model.fit
        if flat is None:
            # A model with a fit but no error bars is an estimate all the same. Its gains are taken
            # to be off by a tenth of its misfit, which is about what a few thousand rows leave.
            misfit = np.zeros(self.n_outputs) if fit is None else np.clip(1 - fit / 100, 0, 1)
            return np.diag(np.repeat(misfit / 10, self.n_inputs) ** 2).reshape(self.gain.shape * 2)
        scaling = self.scaling * self._per_gain[:, None]
        return flat.reshape(self.gain.shape * 2) * np.multiply.outer(scaling, scaling)

    def step_covariance(self, samples: Array) -> Array:
        """The covariance of each output's scaled step responses, so many samples after the step.

        A slow plant's first answer is often known far better than its gain. A model that does not
        say so is taken to show its error three times as quickly as it answers.
        """
        final = np.einsum("ijik->ijk", self.gain_covariance)
        shown = np.where(
            self.integrating,
            samples[:, None] / self.ramp_samples,
            1 - np.exp(-3 * samples[:, None] / self.lags),
        )
        assumed = shown[..., None, None] ** 2 * final
        if self.model.step_covariance is None:
            return assumed
        known = self.model.step_covariance * self.scaling[:, :, None] * self.scaling[:, None]
        places = np.log(COVARIANCE_SAMPLES)
        shares = np.array([np.interp(np.log(samples), places, one) for one in np.eye(len(places))])
        early = (samples <= COVARIANCE_SAMPLES[-1])[:, None, None, None]
        return np.where(early, np.tensordot(shares.T, known, 1), assumed)

    def miss(self, free: Array) -> float:
        """The standard error of `ΔG G⁺` in its worst direction, for scaled moves along `free`."""
        _, strengths, directions = np.linalg.svd(self.scaled_gain @ free, full_matrices=False)
        inverse = free @ directions.T / np.maximum(strengths, 1e-12)
        doubt = np.einsum("ijik->jk", self.gain_covariance)
        return float(np.sqrt(np.linalg.norm(inverse.T @ doubt @ inverse, 2)))

    def weights(self, given: ArrayLike | None) -> Array:
        """The price of an engineering unit of each output's error, of order one when scaled."""
        if given is None:
            return 1 / self.y_scale
        weights = np.array(given, dtype=float)
        usable = np.isfinite(weights).all() and (weights >= 0).all() and weights.any()
        if weights.shape not in {(), self.y_scale.shape} or not usable:
            raise ValueError(
                f"output_weights must be {self.n_outputs} numbers, none negative and not all zero, "
                f"unlike {weights.tolist()}"
            )
        scaled = weights * self.y_scale
        return scaled / self.y_scale / np.sqrt(np.mean(scaled[scaled > 0] ** 2))

    def _slopes_formed(self, transient: Array, u_scale: Array | None) -> int:
        """The samples after which each ramp is near its line, or runs nearly beside it."""
        sizes, slopes = np.abs(transient[:, self.integrating]), np.abs(self.slope[self.integrating])
        far = sizes > 0.1 * sizes.max(axis=0, initial=0) + slopes
        if u_scale is not None:  # the bend of a weak input's ramp hardly matters
            slopes = (slopes * u_scale).max(axis=1, keepdims=True) / u_scale
        far &= np.abs(np.gradient(transient[:, self.integrating], axis=0)) > 0.1 * slopes
        return int(np.flatnonzero(far.any(axis=(1, 2))).max(initial=0))

    def _until_settled(self) -> tuple[Array, Array]:
        """The step responses, and their distance from the lines that they end on."""
        each = poles(self.model.state_space[0])
        radius = np.abs(each[np.abs(each - 1) >= ON_THE_CIRCLE]).max(initial=0)
        if radius > 1 - ON_THE_CIRCLE:
            raise ValueError(
                f"the model is unstable, with a pole of size {radius:.6g}; "
                "close a stabilising loop first, and give the model of that loop"
            )
        length = min(64 + int(10 / (1 - radius)), 2 * LONGEST)
        while True:
            steps = self.model.step_response(length)
            offset, slope = self.model.asymptote
            transient = steps - offset - np.arange(length)[:, None, None] * slope
            sizes = np.abs(transient).max(axis=0) + np.abs(slope)
            settled = np.abs(transient[length // 2 :]) <= 0.02 * sizes
            if length == 2 * LONGEST or settled.all():
                return steps, transient
            length = min(2 * length, 2 * LONGEST)


def _balanced(sizes: Array) -> Array:
    """Column scales that give the rows equal norms and the columns too (Sinkhorn's iteration)."""
    rows, columns = np.nonzero(sizes)
    n_rows, n_columns = sizes.shape
    # Starting from a least-squares fit of the logarithms keeps the result free of the units.
    design = np.hstack([np.eye(n_rows)[rows], np.eye(n_columns)[columns]])
    logs = np.linalg.lstsq(design, -np.log(sizes[rows, columns]))[0]
    scale = np.exp(logs[n_rows:])
    for _ in range(20):
        scaled = sizes * scale
        norms = np.linalg.norm(scaled, axis=1, keepdims=True)
        shares = np.linalg.norm(scaled / np.where(norms > 0, norms, 1), axis=0)
        scale = scale / np.where(shares > 0, shares, 1)
    return scale

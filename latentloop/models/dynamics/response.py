"""What control and experiment design read off a model: its time scales, sizes and doubt."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array

LONGEST = 2**14
"""The most samples that a model may take to settle."""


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


class Response:
    """A stable model's step response, with a scale for each signal that does not hang on its unit.

    `u_scale` is a typical change of each input. If it is not given, the inputs are balanced so that
    each moves the outputs as much as another. `y_scale` is what such changes do to each output.
    """

    def __init__(self, model: Any, u_scale: Array | None = None) -> None:
        self.model = as_model(model)
        self.steps = self._until_settled()
        self.gain = self.model.gain
        self.n_outputs, self.n_inputs = self.gain.shape
        peaks = np.abs(self.steps).max(axis=0)
        if not peaks.any():
            raise ValueError("no input of the model has any effect on an output")
        self.u_scale = _balanced(peaks) if u_scale is None else u_scale
        sizes = np.max(peaks * self.u_scale, axis=1)
        self.y_scale = np.where(sizes > 0, sizes, 1)
        self.scaling = self.u_scale / self.y_scale[:, None]
        self.scaled_gain = self.gain * self.scaling
        self._left = np.linalg.norm((self.steps - self.gain) * self.scaling, axis=2)
        if self.settling > LONGEST:
            raise ValueError(
                f"the model takes over {LONGEST} samples to settle; sample the plant more slowly"
            )

    @cached_property
    def settling(self) -> int:
        """The samples after which every output is within 2% of its scale of its final value."""
        return int(np.flatnonzero(self._left.max(axis=1) > 0.02).max(initial=0)) + 1

    @cached_property
    def lags(self) -> Array:
        """For each output, the mean time in samples that the inputs take to act."""
        return np.maximum(self._left.sum(axis=0), 1)

    @cached_property
    def gain_covariance(self) -> Array:
        """The covariance of the scaled gains, as outputs x inputs x outputs x inputs."""
        flat, fit = self.model.gain_covariance, self.model.fit
        if flat is None:
            # A model with a fit but no error bars is an estimate all the same. Its gains are taken
            # to be off by a tenth of its misfit, which is about what a few thousand rows leave.
            misfit = np.zeros(self.n_outputs) if fit is None else np.clip(1 - fit / 100, 0, 1)
            return np.diag(np.repeat(misfit / 10, self.n_inputs) ** 2).reshape(self.gain.shape * 2)
        return flat.reshape(self.gain.shape * 2) * np.multiply.outer(self.scaling, self.scaling)

    def doubt(self, weights: Array) -> Array:
        """D, such that a scaled move v misses the weighted outputs by v'Dv in the mean square."""
        return np.einsum("i,ijik->jk", weights**2, self.gain_covariance)

    def miss(self, free: Array) -> float:
        """The standard error of `ΔG G⁺` in its worst direction, for scaled moves along `free`."""
        _, strengths, directions = np.linalg.svd(self.scaled_gain @ free, full_matrices=False)
        inverse = free @ directions.T / np.maximum(strengths, 1e-12)
        doubt = self.doubt(np.ones(self.n_outputs))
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

    def _until_settled(self) -> Array:
        radius = _largest_pole(self.model.state_space[0])
        if radius > 1 - 1e-9:
            raise ValueError(
                f"the model must settle by itself, but has a pole of size {radius:.6g}; "
                "close a loop around the part that integrates or is unstable"
            )
        length = 64 + int(10 / (1 - radius))
        while True:
            steps = self.model.step_response(min(length, 2 * LONGEST))
            left = np.abs(steps[len(steps) // 2 :] - self.model.gain).max(axis=0)
            if length >= 2 * LONGEST or (left <= 0.02 * np.abs(steps).max(axis=0)).all():
                return steps
            length *= 2


def _largest_pole(A: Array) -> float:
    """Only states that feed each other share poles, so long delays and FIR models cost little."""
    _, groups = connected_components(csr_array(A), connection="strong")
    sizes = np.bincount(groups)
    blocks = (A[np.ix_(groups == group, groups == group)] for group in np.flatnonzero(sizes > 1))
    poles = np.concatenate([np.diag(A)[sizes[groups] == 1], *map(np.linalg.eigvals, blocks)])
    return float(np.abs(poles).max(initial=0))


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

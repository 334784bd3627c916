"""Levenberg-Marquardt descent for a stack of small problems that advance in the same array calls.

SciPy's solvers take one problem at a time, and a structure search tries hundreds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentloop.models.plain import Array

# Takes problems x parameters; gives each sum of squares, with -J'r and J'J of its residuals r.
Squares = Callable[[Array], tuple[Array, Array, Array]]


@dataclass
class Prior:
    """Independent normal priors and hard bounds on the parameters."""

    mean: Array
    precision: Array
    low: Array
    high: Array

    def tiled(self, times: int) -> "Prior":
        return Prior(*np.tile([self.mean, self.precision, self.low, self.high], times))

    def cost(self, x: Array, free: Array) -> Array:
        return (free * self.precision * (x - self.mean) ** 2).sum(axis=-1)


def descend(
    squares: Squares, x: Array, free: Array, prior: Prior, steps: int, tolerance: float = 0.05
) -> tuple[Array, Array]:
    """The parameters and cost after at most `steps`. Only those marked `free` move."""
    x = np.where(free, np.clip(x, prior.low, prior.high), x)
    cost, pull, curvature = squares(x)
    cost = cost + prior.cost(x, free)
    damping = np.full(len(x), 1e-3)
    done = np.zeros(len(x), dtype=bool)
    for _ in range(steps):
        downhill = pull - prior.precision * (x - prior.mean)
        moving = free & np.where(downhill > 0, x < prior.high, x > prior.low)
        matrix = curvature * (moving[:, :, None] & moving[:, None, :])
        diagonal = np.einsum("pii->pi", matrix)
        diagonal[:] = (diagonal + prior.precision) * (1 + damping[:, None])
        step = np.linalg.solve(matrix, (downhill * moving)[..., None])[..., 0]
        trial = np.where(moving, (x + step).clip(prior.low, prior.high), x)
        trial_cost, trial_pull, trial_curvature = squares(trial)
        trial_cost = trial_cost + prior.cost(trial, free)
        better = trial_cost < cost
        done |= np.abs(cost - trial_cost) < tolerance
        if better.all():
            x, cost, pull, curvature = trial, trial_cost, trial_pull, trial_curvature
        else:
            x[better], cost[better] = trial[better], trial_cost[better]
            pull[better], curvature[better] = trial_pull[better], trial_curvature[better]
        damping = np.where(better, np.maximum(damping / 5, 1e-10), np.maximum(damping * 10, 1e-3))
        if done.all():
            break
    return x, cost


def polish(
    products_at: Callable[[Array], Array],
    sections: Array,
    free: Array,
    prior: Prior,
    steps: int,
    tolerance: float = 0.05,
) -> Array:
    """`descend` for one output's sections, each under `prior`.

    `products_at(sections)` is the Gram matrix of the white error and its slopes along those `free`.
    """
    place = np.eye(free.size)[free.ravel()]

    def squares(x: Array) -> tuple[Array, Array, Array]:
        products = products_at(x.reshape(sections.shape))
        curvature = place.T @ products[1:, 1:] @ place
        return products[:1, 0], products[:1, 1:] @ place, curvature[None]

    start, priors = sections.reshape(1, -1), prior.tiled(len(sections))
    x, _ = descend(squares, start, free.reshape(1, -1), priors, steps, tolerance)
    return x.reshape(sections.shape)

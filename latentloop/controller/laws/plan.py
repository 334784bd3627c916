"""The cost of a predictive step: horizons, blocks of moves and weights, all before any limit."""

import numpy as np

from latentloop.controller.laws.observer import Observer
from latentloop.models.dynamics.response import Response
from latentloop.models.plain import Array

SIGNIFICANT = 1.5
"""How many standard errors from zero the gain in a direction must be, for it to be used."""

CAUTION = 2.0
"""The weight on the error that doubtful gains add, above one as the dynamics are doubtful too."""

URGENCY = 0.8
"""Costs grow e-fold this many times in each lag of the plant, so that slow tails do not pay."""


def widening(end: int, growth: float) -> Array:
    """Whole numbers from 1 to about `end`: every one at first, then ever further apart."""
    numbers = [1]
    while numbers[-1] < end:
        numbers.append(max(numbers[-1] + 1, round(numbers[-1] * growth)))
    return np.array(numbers)


class Plan:
    """The inputs ramp through blocks that lengthen, and the outputs are scored until they settle.

    The unknowns are the rates in each block, along the columns of `free`. `weights` price the
    outputs' errors, and are zero for an output that is left free.
    """

    def __init__(self, observer: Observer, free: Array, weights: Array) -> None:
        response = observer.response
        ends = widening(max(response.settling // 2, 6), 1.5)
        points = widening(ends[-1] + response.settling, 1.12)
        self.blocks = np.diff(ends, prepend=0)
        self.forecast = observer.forecast(points)

        steps = (
            response.steps[np.minimum(np.arange(points[-1] + 1), len(response.steps) - 1)] @ free
        )
        ramps = np.cumsum(steps, axis=0)
        begun, ended = (np.maximum(points[:, None] - at, 0) for at in (ends - self.blocks, ends))
        effects = (ramps[begun] - ramps[ended]).transpose(0, 2, 1, 3)
        self.effects = effects.reshape(len(points), response.n_outputs, -1)

        def urgency(ahead: Array) -> Array:
            return np.exp(np.minimum(URGENCY * ahead / np.median(response.lags), np.log(100)))

        prices = (urgency(points) * np.gradient(points))[:, None, None] * weights[:, None] ** 2
        pull = np.concatenate(prices * self.effects).T
        transient = self.forecast.copy()
        transient[:, :, observer.steady] = 0
        gain = response.gain @ free
        self.error_hessian = pull @ np.concatenate(self.effects)
        spans = self.blocks * urgency(ends - self.blocks / 2)
        self.move_hessian = np.diag(np.repeat(spans, free.shape[1]))
        self.estimate_pull = pull @ np.concatenate(transient)
        self.shift_pull = pull @ np.tile(gain, (len(points), 1))

        # A detour of the inputs from their target goes through gains that may be wrong.
        scaled = free / response.u_scale[:, None]
        doubt = CAUTION * scaled.T @ response.doubt(weights * response.y_scale) @ scaled
        self.levels = np.tril(np.ones((len(ends), len(ends)))) * self.blocks
        self.error_hessian += np.kron(self.levels.T * spans @ self.levels, doubt)
        self.shift_pull += np.kron((self.levels.T @ spans)[:, None], doubt)
        self.free, self._steady = free, observer.steady
        self.target_pull, self.target_hessian = _target(response, free, weights)

    def hessian(self, price: float) -> Array:
        return self.error_hessian + price * self.move_hessian

    def feedback(self, price: float) -> Array:
        """K, such that with no limit and a zero setpoint the next move is `-free @ K @ estimate`."""
        pull = self.estimate_pull.copy()
        pull[:, self._steady] += self.shift_pull @ np.linalg.solve(
            self.target_hessian, self.target_pull
        )
        return np.linalg.solve(self.hessian(price), pull)[: self.free.shape[1]]


def _target(response: Response, free: Array, weights: Array) -> tuple[Array, Array]:
    """Least squares for the steady state, without the directions whose gain could have any sign.

    Integral action along such a direction might drive the inputs to their limits the wrong way.
    """
    gain = weights[:, None] * response.gain @ free
    outputs, strengths, inputs = np.linalg.svd(gain, full_matrices=False)
    left = outputs.T * weights * response.y_scale
    right = inputs @ free.T / response.u_scale
    doubt = np.einsum(
        "di,dj,ijkl,dk,dl->d", left, right, response.gain_covariance, left, right, optimize=True
    )
    trusted = strengths**2 > np.maximum(SIGNIFICANT**2 * doubt, 1e-8)
    gain = outputs * (strengths * trusted) @ inputs
    return gain.T * weights, gain.T @ gain + 1e-8 * np.eye(free.shape[1])

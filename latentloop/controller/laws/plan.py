"""The cost of a predictive step: horizons, blocks of moves and weights, all before any limit."""

import numpy as np

from latentloop.controller.laws.observer import Observer
from latentloop.controller.laws.trial import Direction
from latentloop.models.dynamics.lags import widening
from latentloop.models.dynamics.response import Response
from latentloop.models.plain import Array

SIGNIFICANT = 0.75
"""How many standard errors from zero the gain in a direction must be, for it to be used."""

CERTAIN = 2.5
"""How many it must be, for its sign not to be watched."""

CAUTION = 1.3
"""The weight on the error that doubtful gains add, above one as the dynamics are doubtful too."""

URGENCY = 0.7
"""Costs grow by this exponent in each lag of the plant, so that slow tails do not pay."""

MOST_URGENT = 2.5
"""Where that growth ends. More would trade a slow zero's harmless tail for a large overshoot."""

SCORED = 500
"""About how many samples of the horizon are scored, if it has more."""


def sampled(end: int, growth: float, count: int) -> Array:
    """`widening`, and `count` evenly spaced numbers so that little hides behind a dead time."""
    close = widening(end, growth)
    return np.union1d(close[close < end], np.linspace(1, end, count).round().astype(int))


class Plan:
    """The inputs ramp through blocks that lengthen, and the outputs are scored until they settle.

    The unknowns are the rates in each block, along the columns of `free`. `weights` price the
    outputs' errors, and are zero for an output that is left free. The cost's gradient at zero is
    `estimate_pull @ estimate - shift_pull @ shift`, where `shift` takes the inputs to their target.
    """

    def __init__(self, observer: Observer, free: Array, weights: Array) -> None:
        response = observer.response
        self.free, self._observer = free, observer
        self._ends = widening(max(2 * response.settling, 6), 1.65)
        self._lag = np.median(response.lags)
        self.blocks = np.diff(self._ends, prepend=0)
        self.levels = np.tril(np.ones((len(self.blocks),) * 2)) * self.blocks
        self.horizon = self._ends[-1] + response.settling
        target = _target(response, free, weights)
        self.target_pull, self.target_hessian, self.blind, self.doubtful = target

        points = sampled(self.horizon, 1.12, SCORED)
        effects = self.effects(points)
        prices = self._urgency(points) * np.gradient(points)
        pulls = prices[:, None, None] * weights[:, None] ** 2 * effects
        self.estimate_pull = np.zeros((effects.shape[2], observer.size))
        for pull, forecast in zip(pulls, observer.forecast(points), strict=True):
            self.estimate_pull += pull.T @ forecast
        self.estimate_pull[:, observer.steady] = 0
        self.shift_pull = pulls.sum(axis=0).T @ response.gain @ free
        self._error_hessian = np.tensordot(pulls, effects, ((0, 1), (0, 1)))

        # Each move goes through gains that may be wrong, until feedback has made up for it.
        since, fading = points[:, None] - self._ends, np.exp(-1 / self._lag)
        felt = fading ** np.maximum(since, 0) - fading ** np.maximum(since + self.blocks, 0)
        scaled = free / response.u_scale[:, None]
        doubt = CAUTION * scaled.T @ response.doubt(weights * response.y_scale) @ scaled
        self._error_hessian += np.kron(felt.T * prices @ felt / (1 - fading) ** 2, doubt)
        spans = self.blocks * self._urgency(self._ends - self.blocks / 2)
        self._move_hessian = np.diag(np.repeat(spans, free.shape[1]))

    def effects(self, points: Array) -> Array:
        """The maps from the rates to the outputs `points` samples ahead."""
        steps = self._observer.response.steps
        held = steps[np.minimum(np.arange(points[-1] + 1), len(steps) - 1)]
        ramps = np.cumsum(held @ self.free, axis=0)
        since = points[:, None] - self._ends
        effects = ramps[np.maximum(since + self.blocks, 0)] - ramps[np.maximum(since, 0)]
        return effects.transpose(0, 2, 1, 3).reshape(len(points), steps.shape[1], -1)

    def _urgency(self, ahead: Array) -> Array:
        return np.exp(np.minimum(URGENCY * ahead / self._lag, np.log(MOST_URGENT)))

    def hessian(self, price: float) -> Array:
        return self._error_hessian + price * self._move_hessian

    def feedback(self, price: float) -> Array:
        """K, such that with no limit and a zero setpoint the move is `-free @ K @ estimate`."""
        pull = self.estimate_pull.copy()
        pull[:, self._observer.steady] += self.shift_pull @ np.linalg.solve(
            self.target_hessian, self.target_pull
        )
        return np.linalg.solve(self.hessian(price), pull)[: self.free.shape[1]]


def _target(
    response: Response, free: Array, weights: Array
) -> tuple[Array, Array, int, Direction | None]:
    """Least squares for the steady state, without the directions whose gain could have any sign.

    Integral action along such a direction might drive the inputs to their limits the wrong way.
    Also gives how many are left out, and the weakest in use whose sign is not certain.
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
    blind = np.count_nonzero(~trusted[: np.count_nonzero(weights)])
    # Among equally good targets the nearest is taken. Step after step this leaves no offset.
    spare = np.eye(free.shape[1]) - inputs[trusted].T @ inputs[trusted]
    doubtful = None
    for d in np.flatnonzero(trusted & (strengths**2 < CERTAIN**2 * doubt))[-1:]:
        row = right[d] / response.u_scale
        doubtful = Direction(outputs[:, d] * weights, row, float(strengths[d]))
    return gain.T * weights, gain.T @ gain + 1e-4 * spare, int(blind), doubtful

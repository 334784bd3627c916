"""The cost of a predictive step: horizons, blocks of moves and weights, all before any limit."""

import numpy as np

from latentloop.controller.laws.estimator import Estimator
from latentloop.models.dynamics.lags import widening
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array

SIGNIFICANT = 2.0
"""How many standard errors from zero the gain in a direction must be, for it to be used."""

RESTING = 0.1
"""The cost of a spare input's distance from its target, beside that of a move of the same size."""

LEAST_FELT = 1e-3
"""The least move suppression that such wishes are reckoned from, or they would not be felt."""

ANSWER = 20
"""The samples, after twice the dead time, within which feedback makes up for a wrong response."""

SPARE = 1e-4
"""The weight on the spare inputs' target, which is small so that limits come first."""

CAUTION = 2.5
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

    The unknowns are the rates in each block, along the columns of `free`. `weights` weigh the
    outputs' errors, and are zero for an output that is left free. The cost's gradient at zero is
    `estimate_pull @ estimate - level_pull @ setpoint - shift_pull(...) @ shift`, where `shift`
    takes the inputs to their target. An integrating output has no steady state that inputs could
    set, so its target is a slope of zero, and the path takes it to its setpoint.
    """

    def __init__(
        self, estimator: Estimator, free: Array, weights: Array, suppression: Array | float = 1.0
    ) -> None:
        response, ramps = estimator.response, estimator.response.integrating
        self.free, self.weights, self._estimator = free, weights, estimator
        self._ends = widening(max(2 * response.settling, 6), 1.65)
        self._lag = np.median(response.lags)
        self.blocks = np.diff(self._ends, prepend=0)
        self.levels = np.tril(np.ones((len(self.blocks),) * 2)) * self.blocks
        self.horizon = self._ends[-1] + response.settling
        self.target_pull, self.target_hessian, self.spare, self.blind = _target(
            response, free, weights
        )

        points = sampled(self.horizon, 1.12, SCORED)
        effects = self.effects(points)
        prices = self._urgency(points) * np.gradient(points)
        pulls = prices[:, None, None] * weights[:, None] ** 2 * effects
        self._points, self._pulls = points, pulls
        self.estimate_pull = np.zeros((effects.shape[2], estimator.size))
        for pull, forecast in zip(pulls, estimator.forecast(points), strict=True):
            self.estimate_pull += pull.T @ forecast
        self.estimate_pull[:, estimator.steady] *= ramps
        self.level_pull = pulls.sum(axis=0).T * ramps
        self._shift_pull = (pulls.sum(axis=0).T * ~ramps) @ response.gain @ free
        self._error_hessian = np.tensordot(pulls, effects, ((0, 1), (0, 1)))

        # Each move goes through gains that may be wrong, until feedback has made up for it.
        since, fading = points[:, None] - self._ends, np.exp(-1 / self._lag)
        felt = fading ** np.maximum(since, 0) - fading ** np.maximum(since + self.blocks, 0)
        scaled = free / response.u_scale[:, None]
        soon = min(2 * self._lag, ANSWER + 2 * response.dead_times.max())
        errors = response.step_covariance(np.array([soon]))[0]
        doubt = (
            CAUTION * scaled.T @ np.tensordot((weights * response.y_scale) ** 2, errors, 1) @ scaled
        )
        self._error_hessian += np.kron(felt.T * prices @ felt / (1 - fading) ** 2, doubt)
        spans = self.blocks * self._urgency(self._ends - self.blocks / 2)
        self._move_hessian = np.diag(np.repeat(spans, free.shape[1]))
        resting = RESTING * self.levels.T * self.blocks
        self._wish_hessian = np.kron(resting @ self.levels, self.spare)
        self._wish_hessian += np.kron(np.diag(spans), scaled.T * (suppression**2 - 1) @ scaled)
        self._rest_pull = np.kron(resting.sum(axis=1, keepdims=True), self.spare)

    def effects(self, points: Array) -> Array:
        """The maps from the rates to the outputs `points` samples ahead."""
        steps = self._estimator.response.at(np.arange(points[-1] + 1))
        ramps = np.cumsum(steps @ self.free, axis=0)
        since = points[:, None] - self._ends
        effects = ramps[np.maximum(since + self.blocks, 0)] - ramps[np.maximum(since, 0)]
        return effects.transpose(0, 2, 1, 3).reshape(len(points), steps.shape[1], -1)

    def _urgency(self, ahead: Array) -> Array:
        return np.exp(np.minimum(URGENCY * ahead / self._lag, np.log(MOST_URGENT)))

    def preview(self, offsets: Array) -> Array:
        """What is added to the gradient if the setpoint k samples ahead is off by `offsets[k]`."""
        soon = self._points[self._points < len(offsets)]
        return -np.tensordot(offsets[soon], self._pulls[: len(soon)], 2)

    def hessian(self, suppression: float) -> Array:
        return (
            self._error_hessian
            + suppression * self._move_hessian
            + max(suppression, LEAST_FELT) * self._wish_hessian
        )

    def shift_pull(self, suppression: float) -> Array:
        return self._shift_pull + max(suppression, LEAST_FELT) * self._rest_pull

    def feedback(self, suppression: float) -> Array:
        """K, such that with no limit and a zero setpoint the move is `-free @ K @ estimate`."""
        shift = np.linalg.solve(self.target_hessian, self.target_pull) @ self._estimator.settled
        pull = self.estimate_pull + self.shift_pull(suppression) @ shift
        return np.linalg.solve(self.hessian(suppression), pull)[: self.free.shape[1]]


def _target(response: StepResponse, free: Array, weights: Array) -> tuple[Array, Array, Array, int]:
    """Least squares for the steady state, without the directions whose gain could have any sign.

    Integral action along such a direction might drive the inputs to their limits the wrong way.
    Also gives the projector onto the directions that are spare, and how many were left out.
    """
    gain = weights[:, None] * response.gain @ free
    outputs, strengths, inputs = np.linalg.svd(gain, full_matrices=False)
    left = outputs.T * weights * response.y_scale
    right = inputs @ free.T / response.u_scale
    doubt = np.einsum(
        "di,dj,ijkl,dk,dl->d", left, right, response.gain_covariance, left, right, optimize=True
    )
    trusted = strengths**2 > np.maximum(SIGNIFICANT**2 * doubt, 1e-8)
    # A slow gain of uncertain size still has a sign, if the answer after one lag proves it.
    lag = np.array([round(np.median(response.lags))])
    answers = np.einsum("di,ij,dj->d", left, response.at(lag)[0] * response.scaling, right)
    doubt = np.einsum("di,ijk,dj,dk->d", left**2, response.step_covariance(lag)[0], right, right)
    trusted |= (answers > SIGNIFICANT * np.sqrt(np.abs(doubt))) & (strengths > 1e-4)
    gain = outputs * (strengths * trusted) @ inputs
    blind = np.count_nonzero(~trusted[: np.count_nonzero(weights)])
    # Among equally good targets the nearest is taken. Step after step this leaves no offset.
    spare = np.eye(free.shape[1]) - inputs[trusted].T @ inputs[trusted]
    return gain.T * weights, gain.T @ gain + SPARE * spare, spare, int(blind)

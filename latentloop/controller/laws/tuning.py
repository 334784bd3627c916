"""Move suppression and the estimator's speed: the tightest that the model's errors allow."""

from bisect import bisect
from typing import NamedTuple

import numpy as np

from latentloop.controller.laws.estimator import SPEEDS, Estimator
from latentloop.controller.laws.plan import Plan
from latentloop.models.plain import Array

SUPPRESSIONS = np.geomspace(1e-6, 1e4, 32)

WEAR = 1.5
"""A typical move costs at least as much as an error of this many standard deviations of noise."""

RISK = 0.5
"""The highest risk allowed, which leaves room for errors of two standard deviations."""

SLACK = 0.15
"""The error to allow for in the size of each input's moves."""

LATENESS = 0.02
"""The error in timing to allow for: half a sample, and this share of the dead time."""

WARY = 4.0
"""How many times that error, and then the move suppression, grow at each step of detuning."""


class Tuning(NamedTuple):
    move_suppression: float
    fastest: int  # the highest of the estimator's `SPEEDS` in use


def tune(plan: Plan, estimator: Estimator, detuned: int, pace: float = 1.0) -> Tuning:
    """Of the pairs that are safe, the one with the least error after setpoint steps and loads.

    A quick estimator needs more move suppression, so with dead time a slower one often wins. A
    `pace` over one takes that many times the risk, and one under it that share of the speed.
    """
    wariness = WARY**detuned
    loop, least, best = ClosedLoop(plan, estimator, wariness), np.inf, Tuning(SUPPRESSIONS[-1], 0)
    response = estimator.response
    noise = 0 if response.model.noise_sd is None else (plan.weights * response.model.noise_sd).max()
    first = min(int(np.searchsorted(SUPPRESSIONS, (WEAR * noise) ** 2)), len(SUPPRESSIONS) - 1)
    for speed in reversed(range(len(SPEEDS))[estimator.slowest : len(SPEEDS) - detuned]):
        misses = estimator.from_misses(loop.z, speed) * response.y_scale
        high = first + _least_safe(loop, misses, SUPPRESSIONS[first:], max(pace, 1))
        if (error := loop.error(SUPPRESSIONS[high], misses)) < least:
            least, best = error, Tuning(float(SUPPRESSIONS[high]), speed)
        if high == first:  # a slower estimator has nothing more to gain
            break
    suppression = best.move_suppression
    if pace < 1:
        wanted = loop.setpoint_error(suppression) / np.sqrt(pace)
        slower = suppression * 1.3 ** np.arange(100)
        suppression = slower[min(bisect(slower, wanted, key=loop.setpoint_error), len(slower) - 1)]
    return Tuning(wariness * float(suppression), best.fastest)


def _least_safe(loop: "ClosedLoop", misses: Array, suppressions: Array, daring: float) -> int:
    """The first of the `suppressions` that is safe, or else the least risky.

    Risk need not fall all the way: a slow loop works where a slow plant's model is least sure.
    """
    # No suppression lowers the risk at steady state; a poor model is kept from adding to it.
    allowed = daring * max(RISK, 1.5 * loop.risk(suppressions[0], misses)[0])
    peaks: dict[int, float] = {}

    def safe(number: int) -> bool:
        peaks[number] = float(loop.risk(suppressions[number], misses).max())
        return peaks[number] <= allowed

    for coarse in range(0, len(suppressions), 3):
        if safe(coarse):
            return next(filter(safe, range(max(coarse - 2, 0), coarse)), coarse)
    return min(peaks, key=peaks.__getitem__)


def linear_law(
    plan: Plan, estimator: Estimator, tuning: Tuning
) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D from y to u. The state is the predicted estimate and then the last input."""
    gain, n_inputs = estimator.gain(tuning.fastest), len(plan.free)
    # Each of these maps takes the predicted estimate, the last input and y, end to end.
    kept = np.eye(estimator.size) - gain @ estimator.output
    estimate = np.hstack([kept, np.zeros((estimator.size, n_inputs)), gain])
    move = -plan.free @ plan.feedback(tuning.move_suppression) @ estimate
    u = move + np.eye(n_inputs, move.shape[1], estimator.size)
    after = np.vstack([estimator.transition @ estimate + estimator.move @ move, u])
    return after[:, : len(after)], after[:, len(after) :], u[:, : len(after)], u[:, len(after) :]


class ClosedLoop:
    """The loop by frequency, in scaled signals and with no limit active.

    `misses` is the map to the estimate from what the model misses in each output.
    """

    def __init__(self, plan: Plan, estimator: Estimator, wariness: float) -> None:
        response = estimator.response
        angles = np.geomspace(0.02 / response.settling, np.pi, 48)
        self.z = z = np.exp(1j * angles)
        self._plan, self._weights = plan, plan.weights * response.y_scale
        self._laws: dict[float, tuple[Array, Array]] = {}
        self._from_moves = estimator.from_moves(z) @ plan.free
        self._inputs = plan.free / response.u_scale[:, None] / (1 - 1 / z)[:, None, None]
        plant = estimator.output @ self._from_moves
        self._plant = plant / response.y_scale[:, None] @ np.linalg.pinv(self._inputs)
        # The response at a frequency is about that of a step after two radians of it.
        self._covariances = response.step_covariance(2 / angles)
        lateness = wariness * (0.5 + LATENESS * response.dead_times.max())
        self._slips = np.minimum(angles * lateness, 2) ** 2 + SLACK**2
        self._setpoints = np.zeros((1, estimator.size, response.n_outputs))
        self._setpoints[0, estimator.steady] = np.diag(response.y_scale)
        self._steps = np.gradient(angles) / np.abs(1 - 1 / z) ** 2
        self._loads = 1 / (~response.integrating + 1j * angles[:, None, None] * response.lags)

    def error(self, suppression: float, misses: Array) -> float:
        """The root of the squared error after setpoint steps, plus that after loads as large."""
        return self.setpoint_error(suppression) + self._error(suppression, misses, self._loads)

    def setpoint_error(self, suppression: float) -> float:
        return self._error(suppression, self._setpoints, self._weights > 0)

    def _error(self, suppression: float, source: Array, sizes: Array) -> float:
        left = (
            np.eye(len(self._weights)) - self._plant @ self._answer(suppression, source)
        ) * sizes
        return float(np.sqrt(self._steps @ (np.abs(left) ** 2).sum(axis=2) @ self._weights**2))

    def risk(self, suppression: float, misses: Array) -> Array:
        """The gain, in the root mean square, of the loop through the model's error.

        Below one that loop dies out. The responses are off as their covariance says, and each
        input acts a little early or late, and a little more or less than it is told.
        """
        answer = self._answer(suppression, misses)
        by_miss = answer.mT[:, None]
        through_responses = _radius(np.vecdot(by_miss, by_miss @ self._covariances).real)
        through_inputs = _radius(np.abs(answer @ self._plant) ** 2) * self._slips
        return np.sqrt(through_responses + through_inputs)

    def _answer(self, suppression: float, source: Array) -> Array:
        """To the inputs, from whatever `source` maps to the estimate."""
        if suppression not in self._laws:
            law = self._plan.feedback(suppression)
            closed = np.linalg.inv(np.eye(len(law)) + law @ self._from_moves)
            self._laws[suppression] = law, self._inputs @ closed
        law, to_inputs = self._laws[suppression]
        return to_inputs @ (law @ source)


def _radius(matrices: Array) -> Array:
    return np.abs(np.linalg.eigvals(matrices)).max(axis=1)

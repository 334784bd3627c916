"""The target problem: the least move that keeps each limit at the stated risk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.effects import LimitRoom
from latentloop.models.plain import Array
from latentloop.models.quadratic import Quadratic, UnsolvedError

# Beside the squared distance from nominal: the weights of the squared move, of a squared shortfall
# in standard deviations, and of an output's squared excess in units of what one excitation does.
MOVE_SUPPRESSION, SHORTFALL, EXCESS = 0.3, 10.0, 1e4
# Feedback makes up for most of an error in the dynamics' gain, so only this share of it counts.
_GAIN_ERROR = 0.5
_STEPS = np.append(0.5 ** np.arange(8), 0)[:, None]
_ITERATIONS, _NUDGE, _CONVERGED = 4, 1e-4, 0.02


@dataclass
class LimitForecast:
    """One limit's room in the running batch and in the next, for a move that is held from now on.

    Each array has a row for each of the two. `own` and `moved` are with the inputs at nominal.
    """

    room: LimitRoom
    free: Array
    own: Array
    own_gain: Array
    moved: Array
    moved_gain: Array
    surprise: float  # the variance of `free`
    weights: Array

    def at(self, moves: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation, by move and batch."""
        own = self.own + moves @ self.own_gain.T
        moved = self.moved + self.moved_gain[:, None] * moves[:, None]
        mean, variance = self.room.forecast(self.free, own, moved)
        unsure = _GAIN_ERROR**2 * np.vecdot(moves @ self.room.gain_covariance, moves)
        return mean, np.sqrt(variance + (self.surprise + unsure)[:, None])

    def shortfall(self, moves: Array, margin: float) -> Array:
        # A fixed unit, or a wilder move would look better only for being less certain.
        mean, sd = self.at(moves)
        unit = (self.room.bias.noise_sd**2 + self.surprise) ** 0.5
        return self.weights / unit * (margin * sd - mean)


@dataclass
class TargetProblem:
    """Moves are from nominal, in excitations. Outputs are allowed if `rows @ move <= ends`."""

    forecasts: Sequence[LimitForecast]
    margin: float
    actuators: Actuators
    rows: Array
    ends: Array

    def shortfalls(self, moves: Array) -> Array:
        """For each move, how far each limit and batch is short of its back-off, if positive."""
        return np.concatenate([each.shortfall(moves, self.margin) for each in self.forecasts], 1)

    def solve(self, present: Array) -> Array:
        """By sequential quadratic programming from the `present` move, with a line search."""
        actuators, size = self.actuators, len(present)
        sums, least, most = actuators.constraints
        nominal, excitation = actuators.nominal, actuators.excitation
        hard = np.vstack([np.diag(excitation), sums * excitation])
        low = np.concatenate([actuators.low - nominal, least - sums @ nominal])
        high = np.concatenate([actuators.high - nominal, most - sums @ nominal])
        hessian, nudges = (1 + MOVE_SUPPRESSION) * np.eye(size), _NUDGE * np.eye(size + 1, size, -1)
        move, slack = present, 1e-6 * (high - low) + 1e-9
        for _ in range(_ITERATIONS):
            excess = self._excesses(move + nudges)
            slopes = (excess[1:] - excess[0]).T / _NUDGE
            programme = Quadratic(hessian, np.vstack([hard, slopes]), len(slopes), SHORTFALL)
            lower = np.concatenate([low, np.full(len(slopes), -np.inf)])
            upper = np.concatenate([high, slopes @ move - excess[0]])
            try:
                best = programme.solve(-MOVE_SUPPRESSION * present, lower, upper)
            except UnsolvedError:
                break
            near, levels = np.abs(best - move).max() < _CONVERGED, hard @ move
            if not near and ((low - slack <= levels) & (levels <= high + slack)).all():
                tries = move + _STEPS * (best - move)
                best = tries[self._costs(tries, present).argmin()]
            move, change = best, np.abs(best - move).max()
            if change < _CONVERGED:
                break
        return move

    def _excesses(self, moves: Array) -> Array:
        outputs = (EXCESS / SHORTFALL) ** 0.5 * (moves @ self.rows.T - self.ends)
        return np.concatenate([self.shortfalls(moves), outputs], 1)

    def _costs(self, moves: Array, present: Array) -> Array:
        costs = (moves**2 + MOVE_SUPPRESSION * (moves - present) ** 2).sum(axis=1)
        return costs + SHORTFALL * (np.maximum(self._excesses(moves), 0) ** 2).sum(axis=1)

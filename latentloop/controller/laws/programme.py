"""The two quadratic programmes of a predictive step: where to settle, and how to get there."""

from dataclasses import dataclass

import daqp
import numpy as np

from latentloop.controller.laws.limits import InputLimits
from latentloop.controller.laws.observer import Observer
from latentloop.controller.laws.plan import Plan, sampled
from latentloop.controller.laws.tuning import move_price
from latentloop.models.dynamics.moves import free_directions
from latentloop.models.plain import Array

SOFT = 8
"""daqp's code for a constraint that may be broken at a price."""

WATCHED = 25
"""How many evenly spaced samples the output limits hold at, besides the early ones."""


class UnsolvedError(Exception):
    """The solver gave no answer."""


class Quadratic:
    """Minimises `x'Hx / 2 + f'x` with `low <= rows @ x + offset <= high`; the last rows soft."""

    def __init__(self, hessian: Array, rows: Array, n_soft: int, price: float) -> None:
        # Long blocks of moves weigh far more than short ones, which daqp would take for singular.
        self._scale = hessian.diagonal() ** -0.5
        hessian = hessian * np.outer(self._scale, self._scale)
        self.rows = np.ascontiguousarray(rows * self._scale)
        # Each solve starts cold, so that its result does not hang on the solves before it.
        self._sense = np.zeros(len(rows), dtype=np.intc)
        self._sense[len(rows) - n_soft :] = SOFT
        self._solver = daqp.Model()
        self._solver.settings = {"primal_tol": 1e-9, "iter_limit": 2000}
        bound = np.ones(len(rows))
        self._solver.setup(hessian, np.zeros(len(hessian)), self.rows, bound, -bound, self._sense)
        if n_soft:
            self._solver.soft_weights(rho_l=bound / price, rho_u=bound / price)

    def solve(self, gradient: Array, low: Array, high: Array) -> Array:
        gradient = gradient * self._scale
        self._solver.update(f=gradient, bupper=high, blower=low, sense=self._sense.copy())
        solution, _, flag, _ = self._solver.solve()
        if flag <= 0 or not np.isfinite(solution).all():
            raise UnsolvedError(f"the solver stopped with code {flag}")
        return solution * self._scale


@dataclass(frozen=True)
class Bounds:
    """The limits as rows on the scaled inputs, with the directions that equalities leave free."""

    free: Array
    rows: Array
    low: Array
    high: Array
    rate: Array
    y_low: Array
    y_high: Array

    @classmethod
    def of(cls, limits: InputLimits, y_low: Array, y_high: Array, u_scale: Array) -> "Bounds":
        rows = np.vstack([np.eye(len(u_scale)), limits.rows])
        norms = np.linalg.norm(rows * u_scale, axis=1)
        low = np.r_[limits.low, limits.rows_low] / norms
        high = np.r_[limits.high, limits.rows_high] / norms
        rows = rows / norms[:, None]
        held = (low == high) | np.r_[limits.rate == 0, np.zeros(len(limits.rows), dtype=bool)]
        free = free_directions(rows[held], u_scale)
        free[np.abs(free) < 1e-14] = 0
        return cls(free * u_scale[:, None], rows, low, high, limits.rate, y_low, y_high)

    def allow(self, u: Array) -> bool:
        levels = self.rows.dot(u).tolist()
        return all(map(_within, self.low.tolist(), levels, self.high.tolist()))

    @property
    def shape(self) -> bytes:
        """Bounds of one shape differ in their numbers alone, and share a programme."""
        ends = [self.low, self.high, self.rate, self.y_low, self.y_high]
        return self.free.tobytes() + self.rows.tobytes() + np.isfinite(np.hstack(ends)).tobytes()


def _within(low: float, level: float, high: float) -> bool:
    return low - 1e-10 <= level <= high + 1e-10


class Programme:
    """A plan under limits. While none is active the answer is one product of matrix and vector.

    Its argument is the observer's estimate, the last input and the setpoint, end to end.
    """

    def __init__(self, plan: Plan, observer: Observer, bounds: Bounds, unstable: bool) -> None:
        response, free = observer.response, bounds.free
        n_blocks, n_free = len(plan.blocks), free.shape[1]
        columns = np.eye(observer.size + response.n_inputs + response.n_outputs)
        estimate, u, setpoint = np.split(columns, [observer.size, -response.n_outputs])
        steady = estimate[observer.steady]
        self._free, self.plan = free, plan
        self._levels = (bounds.rows @ free).any(1) & (bounds.low < bounds.high)
        self._levels &= np.isfinite(bounds.low) | np.isfinite(bounds.high)
        self._rates = np.isfinite(bounds.rate) & free.any(1)
        self._outputs = np.isfinite(bounds.y_low) | np.isfinite(bounds.y_high)
        self._u_scale, self._y_scale = response.u_scale, response.y_scale

        levels, rates = bounds.rows[self._levels], (free / self._u_scale[:, None])[self._rates]
        outputs = np.diag(1 / self._y_scale)[self._outputs]
        target_rows = np.vstack([levels @ free, outputs @ response.gain @ free])
        target_offset = np.vstack([levels @ u, outputs @ steady])
        target_gradient = -plan.target_pull @ (setpoint - steady)
        self._target = Quadratic(plan.target_hessian, target_rows, len(outputs), 1e4)

        points = sampled(plan.horizon if len(outputs) else 1, 1.15, WATCHED)
        forecast = np.concatenate([outputs @ part for part in observer.forecast(points)])
        effects = np.concatenate(outputs @ plan.effects(points))
        self._n_points = len(points)
        self._felt = np.abs(effects).max(1, initial=0) > 1e-6
        rows = np.vstack(
            [
                np.kron(np.eye(n_blocks), rates),
                np.kron(plan.levels, levels @ free),
                effects[self._felt],
            ]
        )
        offset = np.vstack(
            [
                np.zeros((n_blocks * len(rates), len(columns))),
                np.tile(levels @ u, (n_blocks, 1)),
                forecast[self._felt] @ estimate,
            ]
        )
        gradient = plan.estimate_pull @ estimate
        hessian = plan.hessian(move_price(plan, observer, unstable))
        self._path = Quadratic(hessian, rows, self._felt.sum(), 300)

        target = -np.linalg.solve(plan.target_hessian, target_gradient)
        path = -np.linalg.solve(hessian, gradient - plan.shift_pull @ target)
        tests = [target_rows @ target + target_offset, rows @ path + offset]
        self._unlimited = np.vstack([*tests, free @ path[:n_free]])
        self._limited = np.vstack([target_offset, offset, target_gradient, gradient])
        self._n_target, self._n_rows = len(target_rows), len(target_rows) + len(rows)
        self.set_bounds(bounds)

    def set_bounds(self, bounds: Bounds) -> None:
        n_blocks, n_points = len(self.plan.blocks), self._n_points

        def stacked(rate: Array, level: Array, output: Array) -> Array:
            level, output = level[self._levels], (output / self._y_scale)[self._outputs]
            rates = np.tile((rate / self._u_scale)[self._rates], n_blocks)
            outputs = np.tile(output, n_points)[self._felt]
            return np.r_[level, output, rates, np.tile(level, n_blocks), outputs]

        self._low = stacked(-bounds.rate, bounds.low, bounds.y_low)
        self._high = stacked(bounds.rate, bounds.high, bounds.y_high)

    def move(self, known: Array) -> Array:
        """The best next move of the inputs."""
        split, n_rows, n_free = self._n_target, self._n_rows, self._free.shape[1]
        answer = self._unlimited.dot(known)
        tests = answer[:n_rows]
        if np.count_nonzero((self._low <= tests) & (tests <= self._high)) == n_rows:
            return answer[n_rows:]
        terms = self._limited @ known
        low, high, gradient = (
            self._low - terms[:n_rows],
            self._high - terms[:n_rows],
            terms[n_rows:],
        )
        shift = self._target.solve(gradient[:n_free], low[:split], high[:split])
        gradient = gradient[n_free:] - self.plan.shift_pull @ shift
        return self._free @ self._path.solve(gradient, low[split:], high[split:])[:n_free]

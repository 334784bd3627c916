"""The move layer: the quadratic programme of a predictive step, which ends at the target."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentloop.controller.laws.estimator import Estimator
from latentloop.controller.laws.limits import InputLimits
from latentloop.controller.laws.plan import SPARE, Plan, sampled
from latentloop.controller.laws.target import Target
from latentloop.controller.laws.tuning import Tuning
from latentloop.models.dynamics.moves import free_directions
from latentloop.models.plain import Array
from latentloop.models.quadratic import Quadratic

ANSWERED = 0.01
"""The share of its scale by which an output must have moved the way that it ends."""

YIELD = 0.05
"""The most that a soft limit yields, as a share of the breach that it prevents."""

WATCHED = 25
"""How many evenly spaced samples the output limits hold at, besides the early ones."""


ON_A_LIMIT = 1e-4
"""In scaled signals: how near a limit a target must be to lie on it."""


class ActiveLimit(NamedTuple):
    """A limit of an input `u`, an output `y` or a `constraint`, which binds or is given up."""

    signal: str
    number: int
    side: str
    given_up: bool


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

    Its argument is the estimate, the last input, its resting value and the setpoint, end to end.
    """

    def __init__(
        self, plan: Plan, estimator: Estimator, bounds: Bounds, tuning: Tuning, ranks: Array
    ) -> None:
        response, free, ramps = estimator.response, bounds.free, estimator.response.integrating
        n_blocks, n_free = len(plan.blocks), free.shape[1]
        ends = np.cumsum([estimator.size, response.n_inputs, response.n_inputs])
        columns = np.eye(ends[-1] + response.n_outputs)
        estimate, u, rest, setpoint = np.split(columns, ends)
        steady = estimator.settled @ estimate
        self._free, self.plan, self.tuning = free, plan, tuning
        self._shift_pull = plan.shift_pull(tuning.move_suppression)
        self._levels = (bounds.rows @ free).any(1) & (bounds.low < bounds.high)
        self._levels &= np.isfinite(bounds.low) | np.isfinite(bounds.high)
        self._rates = np.isfinite(bounds.rate) & free.any(1)
        self._outputs = np.isfinite(bounds.y_low) | np.isfinite(bounds.y_high)
        self._u_scale, self._y_scale = response.u_scale, response.y_scale

        levels, rates = bounds.rows[self._levels], (free / self._u_scale[:, None])[self._rates]
        outputs = np.diag(1 / self._y_scale)[self._outputs]
        self._settling = self._outputs & ~ramps
        settling = np.diag(1 / self._y_scale)[self._settling]
        target_rows = np.vstack([levels @ free, settling @ response.gain @ free])
        target_offset = np.vstack([levels @ u, settling @ steady])
        pull = plan.target_pull @ (steady - setpoint * ~ramps[:, None])
        away = np.linalg.pinv(free / self._u_scale[:, None]) / self._u_scale @ (u - rest)
        self._target = Target(plan, target_rows, np.append(0 * levels[:, 0], ranks[self._settling]))

        points = sampled(plan.horizon if len(outputs) else 1, 1.15, WATCHED)
        forecast = np.concatenate([outputs @ part for part in estimator.forecast(points)])
        effects = np.concatenate(outputs @ plan.effects(points))
        self._n_points = len(points)
        # To hold a limit sooner than the output really answers would take wild moves.
        steps = response.at(np.append(points, response.settling)) * response.scaling
        progress = (steps[:-1] * np.sign(steps[-1]))[:, self._outputs]
        answered, inverse = ((way * progress > ANSWERED).any(axis=2).ravel() for way in (1, -1))
        self._felt = (np.abs(effects).max(1, initial=0) > 1e-6) & (answered | inverse)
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
        gradient = plan.estimate_pull @ estimate - plan.level_pull @ setpoint
        hessian = plan.hessian(tuning.move_suppression)
        self._path = Quadratic(hessian, rows, self._felt.sum(), 300)

        target = -np.linalg.solve(plan.target_hessian, pull + SPARE * plan.spare @ away)
        path = -np.linalg.solve(hessian, gradient - self._shift_pull @ target)
        tests = [target_rows @ target + target_offset, rows @ path + offset]
        self._unlimited = np.vstack([*tests, free @ path[:n_free]])
        self._limited = np.vstack([target_offset, offset, pull, away, gradient])
        self._settled_inputs, self._rest = u + free @ target, slice(ends[1], ends[2])
        self._n_target, self._n_rows = len(target_rows), len(target_rows) + len(rows)
        # For each row of the path that limits a settling output: where that limit is in the target.
        places = np.full(response.n_outputs, -1)
        places[self._settling] = len(levels) + np.arange(len(settling))
        places = np.tile(places[self._outputs], len(points))[self._felt]
        self._relaxable = np.flatnonzero(places >= 0) + len(rows) - len(places), places[places >= 0]
        # For each output with an inverse response: its rows in that, its last, and its value now.
        felt, now = np.flatnonzero(self._felt), outputs @ estimator.output @ estimate
        at = len(target_rows) + len(rows) - len(felt) + np.arange(len(felt))
        self._inverse = [
            (at[own & ~answered[felt]], at[own][-1], value)
            for i, value in enumerate(now)
            if not answered[felt][own := felt % len(now) == i].all()
        ]
        self._reached = np.zeros(len(target_rows))
        self._target_rows = target_rows
        self.set_bounds(bounds)

    def set_bounds(self, bounds: Bounds) -> None:
        n_blocks, n_points = len(self.plan.blocks), self._n_points

        def stacked(rate: Array, level: Array, output: Array) -> Array:
            level, output = level[self._levels], output / self._y_scale
            rates = np.tile((rate / self._u_scale)[self._rates], n_blocks)
            outputs = np.tile(output[self._outputs], n_points)[self._felt]
            return np.r_[level, output[self._settling], rates, np.tile(level, n_blocks), outputs]

        self._low = stacked(-bounds.rate, bounds.low, bounds.y_low)
        self._high = stacked(bounds.rate, bounds.high, bounds.y_high)

    def complete_rest(self, known: Array, unstated: Array) -> None:
        """Give each input with no resting value one that lets the others reach theirs."""
        rest = known[self._rest]
        follows = self._settled_inputs[:, self._rest][np.ix_(unstated, unstated)]
        gap = (self._settled_inputs @ known - rest)[unstated]
        rest[unstated] += np.linalg.solve(1.001 * np.eye(len(gap)) - follows, gap)

    def move(self, known: Array, preview: Array | None = None) -> Array:
        """The best next move. `preview` adds to the path's gradient, for setpoints that change."""
        split, n_rows, n_free = self._n_target, self._n_rows, self._free.shape[1]
        answer = self._unlimited.dot(known)
        tests = answer[:n_rows]
        within = np.count_nonzero((self._low <= tests) & (tests <= self._high)) == n_rows
        if within and preview is None:
            self._reached = tests[:split]
            return answer[n_rows:]
        terms = self._limited @ known
        low, high = self._low - terms[:n_rows], self._high - terms[:n_rows]
        # An inverse response must cause no breach, but to fight one with it is unstable.
        for inverse, last, now in self._inverse:
            for bound, limit, side in ((low, self._low, 1), (high, self._high, -1)):
                prevented = (side * (limit - tests)[inverse]).max(initial=0)
                if side * (limit[last] - now @ known) > YIELD * prevented or side * bound[last] > 0:
                    bound[inverse] = -side * np.inf
        pull, away, gradient = np.split(terms[n_rows:], [n_free, 2 * n_free])
        shift, least, most = self._target.solve(pull, away, low[:split], high[:split])
        self._reached = self._target_rows @ shift + terms[:split]
        # The path must not fight for a limit that the target has given up.
        on_path, in_target = self._relaxable
        low[split + on_path] += np.where(least < low[:split], least - low[:split].clip(-1e300), 0)[
            in_target
        ]
        high[split + on_path] += np.where(
            most > high[:split], most - high[:split].clip(None, 1e300), 0
        )[in_target]
        gradient = gradient - self._shift_pull @ shift + (0 if preview is None else preview)
        return self._free @ self._path.solve(gradient, low[split:], high[split:])[:n_free]

    def active_limits(self) -> Iterator[ActiveLimit]:
        """The limits that the latest target lies on or beyond."""
        n_inputs = len(self._free)
        names = [
            ("u", j) if j < n_inputs else ("constraint", j - n_inputs)
            for j in np.flatnonzero(self._levels).tolist()
        ]
        names += [("y", i) for i in np.flatnonzero(self._settling).tolist()]
        for (signal, index), value, low, high in zip(
            names, self._reached, self._low, self._high, strict=False
        ):
            for side, excess in (("low", low - value), ("high", value - high)):
                if excess > -ON_A_LIMIT:
                    yield ActiveLimit(signal, index, side, bool(excess > ON_A_LIMIT))

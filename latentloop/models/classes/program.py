"""The convex program under a repair: the shortest `u` within slabs and balls."""

from collections.abc import Callable
from dataclasses import dataclass

import clarabel
import daqp
import numpy as np
from scipy import sparse

from latentloop.models.plain import Array

# How far inside its limits a solution aims, so that rounding cannot carry it outside.
INSIDE = 1e-6


@dataclass(frozen=True)
class Slabs:
    """`lower <= rows @ u <= upper`. `name(row, is_upper)` says what a limit stands for."""

    rows: Array
    lower: Array
    upper: Array
    name: Callable[[int, bool], str]
    price: float | None = None
    """The cost of each unit of violation where limits may give way; None if they never may."""


@dataclass(frozen=True)
class Ball:
    """`|rows @ u + offset| <= radius`."""

    rows: Array
    offset: Array
    radius: float
    name: str

    def holds(self, u: Array) -> bool:
        point = self.rows @ u + self.offset
        return bool(point @ point <= self.radius**2)


@dataclass(frozen=True)
class Program:
    slabs: list[Slabs]
    balls: list[Ball]

    def shortest(self) -> Array | None:
        """The shortest `u` that meets every limit, if there is one."""
        rows, lower, upper = self._stacked()
        width = rows.shape[1]
        sense = np.where(lower == upper, 5, 0).astype(np.intc)
        u, _, flag, _ = daqp.solve(
            np.eye(width), np.zeros(width), rows, upper, lower, sense, primal_tol=1e-10
        )
        if flag == 1 and all(ball.holds(u) for ball in self.balls):
            return np.asarray(u)
        return self._cone_solution(1.0, None)[0]

    def nearest(self, move_cost: float) -> Array | None:
        """The `u` that pays least for its length and for the limits that it breaks."""
        return self._cone_solution(move_cost, "priced")[0]

    def conflict(self) -> list[str]:
        """The limits that hold back the `u` that comes closest to meeting them all."""
        return self._cone_solution(1e-9, "shared")[1]

    def _stacked(self) -> tuple[Array, Array, Array]:
        return (
            np.concatenate([slab.rows for slab in self.slabs]),
            np.concatenate([slab.lower for slab in self.slabs]),
            np.concatenate([slab.upper for slab in self.slabs]),
        )

    def _cone_solution(self, move_cost: float, give: str | None) -> tuple[Array | None, list[str]]:
        rows, lower, upper = self._stacked()
        width = rows.shape[1]
        owners = [(slab, i) for slab in self.slabs for i in range(len(slab.rows))]
        price = np.array([slab.price or 0.0 for slab, _ in owners])
        equal = (lower == upper) & (price == 0)
        same, top = np.flatnonzero(equal), np.flatnonzero(~equal & (upper < np.inf))
        bottom = np.flatnonzero(~equal & (lower > -np.inf))
        linear = np.concatenate([same, top, bottom])
        A = [rows[same], rows[top], -rows[bottom]]
        b = [upper[same], upper[top], -lower[bottom]]
        prices = [price[linear]]
        for ball in self.balls:
            A += [np.zeros((1, width)), -ball.rows]
            b += [np.array([ball.radius]), ball.offset]
            prices += [np.ones(1), np.zeros(len(ball.offset))]
        costs = np.concatenate(prices)
        soft = np.flatnonzero(costs)
        count = {None: 0, "shared": 1, "priced": len(soft)}[give]
        slack = np.zeros((len(costs), count))
        if count:
            slack[soft, np.arange(len(soft)) % count] = -1
        matrix = np.block([[np.concatenate(A), slack], [np.zeros((count, width)), -np.eye(count)]])
        cones = [clarabel.ZeroConeT(len(same)), clarabel.NonnegativeConeT(len(top) + len(bottom))]
        cones += [clarabel.SecondOrderConeT(len(ball.offset) + 1) for ball in self.balls]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        solution = clarabel.DefaultSolver(
            sparse.csc_array(np.diag([move_cost] * width + [0.0] * count)),
            np.concatenate([np.zeros(width), costs[soft] if give == "priced" else np.ones(count)]),
            sparse.csc_array(matrix),
            np.concatenate([*b, np.zeros(count)]),
            [*cones, clarabel.NonnegativeConeT(count)],
            settings,
        ).solve()
        names = [owners[row][0].name(owners[row][1], at < len(same) + len(top))
                 for at, row in enumerate(linear)] if give == "shared" else []  # fmt: skip
        pull = np.abs(solution.z)
        pull = np.concatenate([pull[: len(linear)], pull[soft[soft >= len(linear)]]])
        names += [ball.name for ball in self.balls]
        binding = [n for n, p in zip(names, pull, strict=False) if p > 1e-4 * pull.max()]
        solved = str(solution.status) in ("Solved", "AlmostSolved")
        return (np.array(solution.x[:width]) if solved else None), binding

"""The convex program under a repair: the shortest `u` within slabs and balls.

It is solved as a sequence of quadratic programs. A ball that the answer leaves adds its tangent
plane as a limit, and its curvature to the cost. Tangent planes cut off nothing of a ball, so when
they leave no room there is none; otherwise the answers close in as Newton's method does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import daqp
import numpy as np

from latentloop.models.plain import Array

# How far inside its limits a solution aims, so that rounding cannot carry it outside.
INSIDE = 1e-6
SETTLED = 1e-3
MOST_ROUNDS = 100
_EQUALITY = 5


@dataclass
class Slabs:
    """`lower <= rows @ u <= upper`. `name(row, is_upper)` says what a limit stands for.

    `price` is the cost of each unit of violation in `nearest`; without one a limit never gives.
    """

    rows: Array
    lower: Array
    upper: Array
    name: Callable[[int, bool], str]
    price: float = 0.0


def slab(row: Array, lower: float, upper: float, name: str, price: float = 0.0) -> Slabs:
    return Slabs(row[None], np.array([lower]), np.array([upper]), lambda *_: name, price)


@dataclass
class Ball:
    """`|rows @ u + offset| <= radius + give @ u`."""

    rows: Array
    offset: Array
    radius: float
    name: str
    give: Array | None = None


def shortest(slabs: list[Slabs], balls: list[Ball]) -> tuple[Array | None, list[Slabs]]:
    """The shortest `u` that meets every limit, or None; and the slabs that led to that answer."""
    width = slabs[0].rows.shape[1]
    return _solve(np.eye(width), np.zeros(width), slabs, balls)


def nearest(slabs: list[Slabs], balls: list[Ball], move_cost: float) -> Array | None:
    """The `u` that pays least for its length and for the limits that it breaks. Balls cost 1."""
    width = slabs[0].rows.shape[1]
    prices = [part.price for part in slabs if part.price for _ in part.rows] + [1.0] * len(balls)
    # Each priced limit gets a variable of its own, which shifts it.
    shifts = np.eye(len(prices), width + len(prices), width)
    padded = np.eye(width, width + len(prices))
    loose, used = [], 0
    for part in slabs:
        rows = part.rows @ padded
        if not part.price:
            loose.append(replace(part, rows=rows))
            continue
        loose += _loosened(replace(part, rows=rows), shifts[used : used + len(rows)])
        used += len(rows)
    loose.append(Slabs(shifts, np.zeros(len(prices)), np.full(len(prices), np.inf), lambda *_: ""))
    balls = [
        replace(ball, rows=ball.rows @ padded, give=shift)
        for ball, shift in zip(balls, shifts[used:], strict=True)
    ]
    squares = np.diag([move_cost] * width + [0.01] * len(prices))
    u, _ = _solve(squares, np.array([0.0] * width + prices), loose, balls)
    return None if u is None else u[:width]


def conflict(slabs: list[Slabs]) -> list[str]:
    """Limits that cannot all be met: those that hold back the `u` that breaks them least."""
    width = slabs[0].rows.shape[1]
    shift = np.eye(1, width + 1, width)
    padded = [replace(part, rows=np.pad(part.rows, ((0, 0), (0, 1)))) for part in slabs]
    loose = [side for part in padded for side in _loosened(part, shift)]
    squares = np.diag([1e-6] * width + [1.0])
    _, pulls = _quadratic_program(squares, np.zeros(width + 1), loose)
    owners = [(part, row) for part in loose for row in range(len(part.rows))]
    binding = np.flatnonzero(np.abs(pulls) > 1e-3 * np.abs(pulls).max())
    return list(dict.fromkeys(owners[i][0].name(owners[i][1], pulls[i] > 0) for i in binding))


def _loosened(part: Slabs, shifts: Array) -> list[Slabs]:
    far = np.full(len(part.rows), np.inf)
    return [
        Slabs(part.rows + shifts, part.lower, far, part.name),
        Slabs(part.rows - shifts, -far, part.upper, part.name),
    ]


def _solve(
    squares: Array, linear: Array, slabs: list[Slabs], balls: list[Ball]
) -> tuple[Array | None, list[Slabs]]:
    cut_balls: list[int] = []
    hessian, gradient, last = squares, linear, None
    slabs = list(slabs)
    for _ in range(MOST_ROUNDS):
        u, pulls = _quadratic_program(hessian, gradient, slabs)
        if u is None:
            break
        settled = last is None or np.abs(u - last).max() < SETTLED
        forces = np.bincount(cut_balls, pulls[len(pulls) - len(cut_balls) :], len(balls))
        hessian, last = squares, u
        for number, ball in enumerate(balls):
            point = ball.rows.dot(u) + ball.offset
            distance = math.sqrt(point.dot(point))
            excess = distance - ball.radius - (0 if ball.give is None else ball.give.dot(u))
            if excess <= 0 and (forces[number] <= 0 or distance == 0):
                continue
            settled = settled and excess <= 0
            normal = point.dot(ball.rows) / distance
            row = normal if ball.give is None else normal - ball.give
            slabs.append(slab(row, -np.inf, row.dot(u) - excess - INSIDE, ball.name))
            cut_balls.append(number)
            if forces[number] > 0:
                bend = ball.rows.T.dot(ball.rows) - normal[:, None] * normal
                hessian = hessian + forces[number] / max(distance, ball.radius) * bend
        if settled:
            return u, slabs
        gradient = linear - (hessian - squares).dot(u)
    return None, slabs


def _quadratic_program(
    hessian: Array, gradient: Array, slabs: list[Slabs]
) -> tuple[Array | None, Array]:
    """The solution if there is one, and each row's multiplier: positive at an upper limit."""
    rows = np.concatenate([part.rows for part in slabs])
    lower = np.concatenate([part.lower for part in slabs])
    upper = np.concatenate([part.upper for part in slabs])
    sense = (lower == upper).astype(np.intc) * _EQUALITY
    u, _, status, info = daqp.solve(hessian, gradient, rows, upper, lower, sense, primal_tol=1e-9)
    return (u if status == 1 else None), info["lam"]

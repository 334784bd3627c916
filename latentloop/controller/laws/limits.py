"""The limits that a control law keeps, checked once, and the safe move back inside them."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from math import copysign, isnan, nextafter

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.dynamics import moves
from latentloop.models.plain import Array
from latentloop.models.quadratic import shortest_within

Constraints = tuple[ArrayLike, ArrayLike | None, ArrayLike | None]
"""Rows, lower ends and upper ends of `lower <= rows @ u <= upper`."""


def vector(name: str, value: ArrayLike | None, size: int, missing: float = np.nan) -> Array:
    """One number for all, or one each, as a new array in which None and NaN become `missing`."""
    try:
        values = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, not {value!r}") from None
    if values.shape not in {(), (size,)}:
        raise ValueError(f"{name} must be one number or {size}, not of shape {values.shape}")
    values = values if values.ndim else np.full(size, values)
    return values if isnan(missing) else np.where(np.isnan(values), missing, values)


def finite_vector(name: str, value: ArrayLike, size: int) -> Array:
    values = vector(name, value, size)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, not {values.tolist()}")
    return values


def interval(
    name: str, lower: ArrayLike | None, upper: ArrayLike | None, size: int
) -> tuple[Array, Array]:
    low = vector(f"{name}_min", lower, size, -np.inf)
    high = vector(f"{name}_max", upper, size, np.inf)
    if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise ValueError(
            f"no value lies between {name}_min {low.tolist()} and {name}_max {high.tolist()}"
        )
    return low, high


def clip_one(u: float, previous: float, low: float, high: float, rate: float) -> float:
    u = low if u < low else high if u > high else u
    if abs(u - previous) > rate:
        u = previous + copysign(rate, u - previous)
        # The sum may round outward, so that the difference comes out a bit over the rate.
        if abs(u - previous) > rate:
            u = nextafter(u, previous)
    return u


@dataclass(frozen=True)
class InputLimits:
    """Hard limits on the inputs. An absent limit is infinite."""

    low: Array
    high: Array
    rate: Array
    rows: Array
    rows_low: Array
    rows_high: Array

    @classmethod
    def checked(
        cls,
        n_inputs: int,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        constraints: Constraints | None = None,
    ) -> "InputLimits":
        rate = vector("du_max", du_max, n_inputs, np.inf)
        if (rate < 0).any():
            raise ValueError(f"du_max must not be negative, as in {rate.tolist()}")
        if constraints is None:
            constraints = (np.empty((0, n_inputs)), None, None)
        if not isinstance(constraints, Sized) or len(constraints) != 3:
            raise ValueError(f"constraints must be (rows, lower, upper), not {constraints!r}")
        rows = np.array(constraints[0], dtype=float, ndmin=2)
        rows = rows if rows.size else np.empty((0, n_inputs))
        if rows.shape[1:] != (n_inputs,) or not (np.isfinite(rows).all() and rows.any(1).all()):
            raise ValueError(
                f"each constraint needs {n_inputs} finite coefficients, not all zero, "
                f"unlike {rows.tolist()}"
            )
        ends = interval("constraint", constraints[1], constraints[2], len(rows))
        return cls(*interval("u", u_min, u_max, n_inputs), rate, rows, *ends)

    def typical_change(self) -> Array | None:
        """Half of each range or else the rate limits, provided that every input has one."""
        # A range that would take thousands of samples to cross only stands for no limit.
        reach = np.where(self.rate > 0, 1000 * self.rate, np.inf)
        half = (self.high - self.low) / 2
        for change in (np.where(np.isfinite(half), np.minimum(half, reach), half), self.rate):
            if np.isfinite(change).all() and change.all():
                return change
        return None

    def clip(self, u: Array, previous: Array) -> Array:
        """Keep the range and the rate exactly. Where they conflict the rate prevails."""
        return np.array(list(map(clip_one, u.tolist(), previous.tolist(), *self.as_floats)))

    @cached_property
    def as_floats(self) -> tuple[list[float], list[float], list[float]]:
        return self.low.tolist(), self.high.tolist(), self.rate.tolist()

    def start(self, u0: ArrayLike | None) -> Array:
        """The input before the first step: `u0`, or else as near to zero as the range allows."""
        start = np.clip(0, self.low, self.high) if u0 is None else u0
        return finite_vector("u0", start, len(self.low))

    def nearest(self, u: Array, scale: Array) -> Array | None:
        """The allowed input nearest to `u`, or None if the limits contradict each other."""
        stuck = self.rate == 0
        inside = np.where(stuck, u, u.clip(self.low, self.high))
        if not len(self.rows):
            return inside
        rows, levels = self.rows * scale, self.rows @ u
        norms = np.sqrt(np.vecdot(rows, rows))
        if (inside == u).all():  # as is usual
            beyond = np.maximum(self.rows_low - levels, levels - self.rows_high) / norms
            if beyond.max() <= 1e-12:
                return inside
        low, high = (
            np.concatenate([np.where(stuck, 0, end - u) / scale, (row_end - levels) / norms])
            for end, row_end in [(self.low, self.rows_low), (self.high, self.rows_high)]
        )
        move = shortest_within(np.vstack([np.eye(len(u)), rows / norms[:, None]]), low, high, 1e-11)
        return None if move is None else u + move * scale

    def toward(self, goal: Array, previous: Array, via: Array | None = None) -> Array:
        """One move along the straight line to `goal`, within the ranges and the rates."""
        return self.clip(moves.toward(goal, previous, self.rate, via), previous)

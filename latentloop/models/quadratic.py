"""Quadratic programmes, solved by daqp's dual active-set method."""

import daqp
import numpy as np

from latentloop.models.plain import Array

_SOFT = 8
"""daqp's code for a constraint that may be broken at a price."""


class UnsolvedError(Exception):
    """The solver gave no answer: the constraints contradict each other, or it ran out of steps."""


class Quadratic:
    """Minimises `x'Hx / 2 + f'x` with `low <= rows @ x <= high`; set up once, solved many times.

    `hessian` must be positive definite. The last `n_soft` rows may be broken, at `price` times
    half the squared violation. An absent end is infinite, and equal ends make an equality.
    """

    def __init__(
        self,
        hessian: Array,
        rows: Array,
        n_soft: int = 0,
        price: float = 1.0,
        *,
        tolerance: float = 1e-9,
    ) -> None:
        # Some variables weigh far more than others, which daqp would take for singular.
        self._scale = hessian.diagonal() ** -0.5
        hessian = hessian * np.outer(self._scale, self._scale)
        self.rows = np.ascontiguousarray(rows * self._scale)
        # Each solve starts cold, so that its result does not hang on the solves before it.
        self._sense = np.zeros(len(rows), dtype=np.intc)
        self._sense[len(rows) - n_soft :] = _SOFT
        self._solver = daqp.Model()
        self._solver.settings = {"primal_tol": tolerance, "iter_limit": 2000}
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


def shortest_within(rows: Array, low: Array, high: Array, tolerance: float = 1e-9) -> Array | None:
    """The shortest `x` with `low <= rows @ x <= high`, or None if there is none."""
    width = rows.shape[1]
    if (np.maximum(low, -high) <= tolerance / 1000).all():  # as is usual, and needs no solver
        return np.zeros(width)
    try:
        return Quadratic(np.eye(width), rows, tolerance=tolerance).solve(np.zeros(width), low, high)
    except UnsolvedError:
        return None

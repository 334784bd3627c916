"""PLS from cross-products alone, for one problem or a stack of them that advance together.

This is the improved kernel algorithm of Dayal and MacGregor (J. Chemometrics 11:73, 1997), which
deflates only Y'X. We also keep Y'X orthogonal to the weights, or rounding errors would grow in it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import scipy  # It loads its subpackages on first use.

from latentloop.models.plain import Array
from latentloop.models.threads import one_thread

# X'X squares the condition number, so a component with less than this share of X's sum of squares
# cannot be found from it to eight digits.
GRAM_FLOOR = 1e-8
# No covariance with Y is left once it is this small, or falls this far in one component.
LEAST_COVARIANCE, STEEPEST_FALL = 1e-140, 1e-13


@dataclass(frozen=True)
class Extraction:
    """One row per component, for each problem of a stack. The first `found` of them are sound."""

    weights: Array
    loadings: Array
    rotations: Array
    y_loadings: Array
    score_squares: Array
    found: Array


@np.errstate(all="ignore")
def extract(
    cross: Array, times_gram: Callable[[Array], Array], n_components: int, floor: Array | float
) -> Extraction:
    """Find components from Y'X, whose leading axes stack the problems, and products with X'X.

    Vectors are rows of shape (..., 1, columns). A problem ends when the sum of squares of X along
    its next direction is down to `floor`, or when no covariance with Y is left. It then runs on
    with meaningless numbers, which `found` tells apart.
    """
    *stack, responses, columns = cross.shape
    W, P, R = np.empty((3, *stack, n_components, columns))
    Q = np.empty((*stack, n_components, responses))
    sizes, squares = np.empty((2, *stack, n_components, 1))
    for a in range(n_components):
        this, earlier = np.s_[..., a : a + 1, :], np.s_[..., :a, :]
        w = cross if responses == 1 else dominant(cross)
        sizes[this] = size = np.sqrt(w @ w.mT)
        w = np.multiply(w, 1 / size, out=W[this])
        R[this] = r = w - w @ P[earlier].mT @ R[earlier]
        pulled = times_gram(r)
        squares[this] = square = pulled @ r.mT
        Q[this] = q = w @ cross.mT / square
        np.multiply(pulled, 1 / square, out=P[this])
        cross = cross - q.mT * pulled
        weights = W[..., : a + 1, :]
        cross -= cross @ weights.mT @ weights
    sound = (squares[..., 0] > floor * np.vecdot(R, R)) & (sizes[..., 0] > LEAST_COVARIANCE)
    sound[..., 1:] &= sizes[..., 1:, 0] > STEEPEST_FALL * sizes[..., :-1, 0]
    return Extraction(W, P, R, Q, squares[..., 0], sound.cumprod(axis=-1).sum(axis=-1))


def dominant(cross: Array) -> Array:
    """The first right singular vector times its singular value, as a row."""
    few = cross.shape[-2] <= cross.shape[-1]
    square = cross @ cross.mT if few else cross.mT @ cross
    value, first = _leading(square)
    return first @ cross if few else first * np.sqrt(value)


def _leading(square: Array) -> tuple[Array, Array]:
    """The largest eigenvalue and its vector as a row, of a matrix or a stack of them."""
    if square.ndim == 2:  # LAPACK finds one eigenvector in a third of the time, but takes no stack.
        last = len(square)
        with one_thread() if last > 150 else nullcontext():  # A small one starts no threads.
            values, vector, found, _, failed = scipy.linalg.lapack.dsyevx(
                square, range="I", il=last, iu=last
            )
        if found == 1 and not failed:  # It may find none among equal eigenvalues.
            return values[0], vector.T
    values, vectors = np.linalg.eigh(np.where(np.isfinite(square), square, 0))
    return values[..., None, -1:], vectors[..., -1:].mT

"""The one PLS kernel, for one response or many, and for one problem or a stack of them.

This is the improved kernel algorithm of Dayal and MacGregor (J. Chemometrics 11:73, 1997), which
deflates only X'Y. We also re-orthogonalise the weights and scores (Björck and Indahl,
J. Chemometrics 31:e2898, 2017); without that it loses digits on ill-conditioned data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.scaling import Scaled

# Shares of X's sum of squares. A component below the first is rounding error; one below the
# second cannot be found to eight digits from X'X, which squares the condition number.
RANK_FLOOR = 1e-28
GRAM_FLOOR = 1e-8

# Takes a rotation r and the rotations before it; gives r (it may refine it), X'Xr and r'X'Xr.
Product = Callable[[Array, Array], tuple[Array, Array, Array]]
# Takes the weight that PLS would use next and those before it; gives the one to use.
Steer = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Components:
    """One column per component. `scores = X @ rotations`; `Y` is about `scores @ y_loadings.T`."""

    weights: Array
    loadings: Array
    rotations: Array
    y_loadings: Array
    score_squares: Array
    table: Scaled
    found_scores: Array | None = None

    @cached_property
    def scores(self) -> Array:
        """Worked out on demand for a tall table, whose fit does not need them."""
        known = self.found_scores
        return (self.table.scores(self.rotations.T) if known is None else known).T


@dataclass(frozen=True)
class Extraction:
    """One row per component, for each problem of a stack. The first `found` of them are sound."""

    weights: Array
    loadings: Array
    rotations: Array
    y_loadings: Array
    score_squares: Array
    found: Array


def pls_components(
    X: Array | Scaled, Y: Array, n_components: int, steer: Steer | None = None
) -> Components:
    """PLS of 2-D `X` and `Y` as they stand: nothing is centred or scaled.

    Fewer components come back when the data hold no more.
    """
    table = Scaled.of(X)
    (rows, columns), cross, magnitude = table.X.shape, table.pull(Y.T), table.magnitude()
    # X'X costs one pass at the speed of a matrix product; without it each component costs two.
    if steer is None and rows > 2 * columns and columns < 10 * n_components:
        parts = extract(cross, _gram_product(table.gram()), n_components, GRAM_FLOOR * magnitude)
        if parts.found == n_components:
            return _kept(parts, parts.y_loadings, table)
    product = _RowProduct(table, n_components)
    parts = extract(cross, product, n_components, RANK_FLOOR * (magnitude + table.removed), steer)
    scores = product.scores[: parts.found]
    return _kept(parts, scores @ Y / product.squares[: parts.found, None], table, scores)


def _kept(
    parts: Extraction, y_loadings: Array, table: Scaled, scores: Array | None = None
) -> Components:
    kept = slice(int(parts.found))
    matrices = (parts.weights, parts.loadings, parts.rotations, y_loadings, parts.score_squares)
    weights, loadings, rotations, y_loadings, squares = (matrix[kept].T for matrix in matrices)
    return Components(weights, loadings, rotations, y_loadings, squares, table, scores)


def extract(
    cross: Array,
    product: Product,
    n_components: int,
    floor: Array | float,
    steer: Steer | None = None,
) -> Extraction:
    """Find components from Y'X, whose leading axes stack problems that advance together.

    Vectors are rows of shape (..., 1, columns). A problem ends when the sum of squares of X along
    its next direction is down to `floor`, or when no covariance with Y is left.
    """
    *stack, responses, columns = cross.shape
    times: Any = np.matmul if stack else np.dot  # dot costs half as much to call.
    W, P, R = np.empty((3, *stack, n_components, columns))
    Q = np.empty((*stack, n_components, responses))
    sizes, squares = np.empty((2, *stack, n_components, 1))
    # A problem that has ended runs on with meaningless numbers, which are told apart below.
    with np.errstate(all="ignore"):
        for a in range(n_components):
            this, earlier = np.s_[..., a : a + 1, :], np.s_[..., :a, :]
            w = _dominant(cross)
            sizes[this] = size = np.sqrt(times(w, w.mT))
            w = np.multiply(w, 1 / size, out=W[this])
            if steer is not None:
                w[:] = steer(w, W[earlier])
            r, pulled, square = product(w - times(times(w, P[earlier].mT), R[earlier]), R[earlier])
            Q[this] = q = times(w, cross.mT) / square
            R[this], squares[this] = r, square
            np.multiply(pulled, 1 / square, out=P[this])
            cross = cross - times(q.mT, pulled)
            weights = W[..., : a + 1, :]
            cross -= times(times(cross, weights.mT), weights)
        sound = (squares[..., 0] > floor * np.vecdot(R, R)) & (sizes[..., 0] > 1e-140)
    sound[..., 1:] &= sizes[..., 1:, 0] > 1e-13 * sizes[..., :-1, 0]
    return Extraction(W, P, R, Q, squares[..., 0], sound.cumprod(axis=-1).sum(axis=-1))


def largest_signs(vectors: Array) -> Array:
    """The sign of each column's largest entry, which scikit-learn makes positive."""
    return np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1.0, -1.0)


def _dominant(cross: Array) -> Array:
    """The first right singular vector times its singular value."""
    responses, columns = cross.shape[-2:]
    if responses == 1:
        return cross
    square = cross @ cross.mT if responses <= columns else cross.mT @ cross
    values, vectors = np.linalg.eigh(np.where(np.isfinite(square), square, 0))
    first = vectors[..., -1:].mT
    return first @ cross if responses <= columns else first * np.sqrt(values[..., None, -1:])


def _gram_product(gram: Array) -> Product:
    def product(r: Array, _earlier: Array) -> tuple[Array, Array, Array]:
        pulled = r.dot(gram)
        return r, pulled, pulled.dot(r.T)

    return product


class _RowProduct:
    """Multiplies by the rows themselves, and keeps the scores orthogonal to working precision."""

    def __init__(self, table: Scaled, n_components: int) -> None:
        self.table = table
        self.scores = np.empty((n_components, len(table.X)))
        self.squares = np.empty(n_components)

    def __call__(self, r: Array, earlier: Array) -> tuple[Array, Array, Array]:
        a = len(earlier)
        t, scores = self.table.scores(r), self.scores[:a]
        overlap = t.dot(scores.T) / self.squares[:a]
        t -= overlap.dot(scores)
        square = t.dot(t.T)
        self.scores[a], self.squares[a] = t, square[0, 0]
        return r - overlap.dot(earlier), self.table.pull(t), square

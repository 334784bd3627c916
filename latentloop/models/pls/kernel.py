"""The one PLS kernel, for one response or many, and for one problem or a stack of them.

This is the improved kernel algorithm of Dayal and MacGregor (J. Chemometrics 11:73, 1997), which
deflates only X'Y. We also re-orthogonalise the weights and scores (Björck and Indahl,
J. Chemometrics 31:e2898, 2017); without that it loses digits on ill-conditioned data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentloop.models.plain import Array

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
    scores: Array


@dataclass(frozen=True)
class Extraction:
    """One row per component, for each problem of a stack. The first `found` of them are sound."""

    weights: Array
    loadings: Array
    rotations: Array
    y_loadings: Array
    found: Array


def pls_components(X: Array, Y: Array, n_components: int, steer: Steer | None = None) -> Components:
    """PLS of 2-D `X` and `Y` as they stand: nothing is centred or scaled.

    Fewer components come back when the data hold no more.
    """
    rows, columns = X.shape
    cross = Y.T @ X
    # X'X costs one pass at the speed of a matrix product; without it each component costs two.
    if steer is None and rows > 2 * columns and columns < 25 * n_components:
        gram = X.T @ X
        parts = extract(cross, _gram_product(gram), n_components, GRAM_FLOOR * gram.trace())
        if parts.found == n_components:
            scores = parts.rotations @ X.T
            return Components(
                parts.weights.T, parts.loadings.T, parts.rotations.T, parts.y_loadings.T, scores.T
            )
    product = _RowProduct(X, n_components)
    flat = X.ravel(order="K")
    parts = extract(cross, product, n_components, RANK_FLOOR * (flat @ flat), steer)
    kept = slice(int(parts.found))
    scores = product.scores[kept]
    y_loadings = Y.T @ scores.T / product.squares[kept]
    return Components(
        parts.weights[kept].T, parts.loadings[kept].T, parts.rotations[kept].T, y_loadings, scores.T
    )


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
    W, P, R = np.zeros((3, *stack, n_components, columns))
    Q = np.zeros((*stack, n_components, responses))
    found = np.zeros((*stack, 1, 1), dtype=int)
    alive, previous = np.ones_like(found, dtype=bool), np.zeros(found.shape)
    for a in range(n_components):
        w = _dominant(cross)
        size = np.sqrt(w @ w.mT)
        alive &= size > 1e-13 * previous + 1e-140
        if not alive.any():
            break
        w, previous = w / np.where(alive, size, np.inf), size
        if steer is not None:
            w = steer(w, W[:a])
        r = w - (w @ P[..., :a, :].mT) @ R[..., :a, :]
        r, pulled, square = product(r, R[..., :a, :])
        alive &= square > floor * (r @ r.mT)
        square = np.where(alive, square, np.inf)
        q = (w @ cross.mT) / square
        this = (..., slice(a, a + 1), slice(None))
        W[this], P[this], R[this], Q[this] = w, pulled / square, r, q
        found += alive
        cross = cross - q.mT * pulled
        cross -= (cross @ W[..., : a + 1, :].mT) @ W[..., : a + 1, :]
    return Extraction(W, P, R, Q, found[..., 0, 0])


def largest_signs(vectors: Array) -> Array:
    """The sign of each column's largest entry, which scikit-learn makes positive."""
    return np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def _dominant(cross: Array) -> Array:
    """The first right singular vector times its singular value."""
    responses, columns = cross.shape[-2:]
    if responses == 1:
        return cross
    if responses <= columns:
        return np.linalg.eigh(cross @ cross.mT)[1][..., -1:].mT @ cross
    values, vectors = np.linalg.eigh(cross.mT @ cross)
    return (vectors[..., -1:] * np.sqrt(values[..., None, -1:])).mT


def _gram_product(gram: Array) -> Product:
    def product(r: Array, _earlier: Array) -> tuple[Array, Array, Array]:
        pulled = r @ gram
        return r, pulled, pulled @ r.T

    return product


class _RowProduct:
    """Multiplies by the rows themselves, and keeps the scores orthogonal to working precision."""

    def __init__(self, X: Array, n_components: int) -> None:
        self.X = X
        self.scores = np.empty((n_components, len(X)))
        self.squares = np.empty(n_components)

    def __call__(self, r: Array, earlier: Array) -> tuple[Array, Array, Array]:
        a = len(earlier)
        t = r @ self.X.T
        overlap = t @ self.scores[:a].T / self.squares[:a]
        t -= overlap @ self.scores[:a]
        square = t @ t.T
        self.scores[a], self.squares[a] = t, square[0, 0]
        return r - overlap @ earlier, t @ self.X, square

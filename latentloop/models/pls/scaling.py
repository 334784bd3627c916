"""Centring and scaling, with constant columns left harmless."""

from dataclasses import dataclass

import numpy as np

from latentloop.models.plain import Array

# A spread this small beside a column's mean is rounding error.
ROUNDING = 1e-14
# A mean of this many standard deviations costs an uncentred variance four of its sixteen digits.
MOST_OFFSET = 100


def column_squares(X: Array) -> Array:
    return np.einsum("ij,ij->j", X, X)


def standardise(X: Array, scale: bool = True) -> tuple[Array, Array, Array]:
    """A centred and scaled copy of `X`, its means and its scales (1 for a constant column)."""
    table, mean, scales = _copied(X, scale)
    return table.X, mean, scales


def standardised(X: Array, scale: bool) -> tuple["Scaled", Array, Array]:
    """As `standardise`, but a large table is not copied where that costs few digits."""
    rows = len(X)
    # A few rows give away most tables whose means are too large, before any pass is wasted.
    few = X[:: max(rows // 4, 1)]
    if X.size < 300_000 or not X.flags.forc or (abs(X[0]) > 1e3 * np.ptp(few, axis=0)).any():
        return _copied(X, scale)
    mean = np.ones(rows) @ X / rows
    with np.errstate(all="ignore"):
        variances = (column_squares(X) - rows * mean**2) / (rows - 1)
        if not np.isfinite(variances).all() or not (mean**2 < MOST_OFFSET**2 * variances).all():
            return _copied(X, scale)
    scales = np.sqrt(variances) if scale else np.ones_like(mean)
    return _ScaledOnUse(X, variances / scales**2, 0, mean, 1 / scales), mean, scales


def _copied(X: Array, scale: bool) -> tuple["Scaled", Array, Array]:
    rows = len(X)
    mean = np.ones(rows) @ X / rows
    centred = X - mean
    spread = np.sqrt(column_squares(centred) / max(rows - 1, 1))
    if not np.isfinite(spread).all():
        column = int(np.isfinite(spread).argmin())
        raise ValueError(f"Column {column} holds {np.abs(X[:, column]).max():g}, too large to fit.")
    # The mean of many rows is itself rounded, which alone would pass for a spread.
    doubtful = np.flatnonzero(spread <= ROUNDING * rows * np.abs(mean))
    if len(doubtful):
        span = np.ptp(X[:, doubtful], axis=0)
        constant = doubtful[span <= ROUNDING * np.abs(mean[doubtful])]
        mean[constant], centred[:, constant], spread[constant] = X[0, constant], 0, 0
    scales = spread + (spread == 0) if scale else np.ones_like(mean)
    if scale:
        centred *= 1 / scales
    offsets = (mean / scales)[spread > 0]
    return Scaled(centred, (spread / scales) ** 2, rows * float(offsets @ offsets)), mean, scales


@dataclass
class Scaled:
    """A centred, scaled table Z, as the products that a fit needs. Vectors are rows.

    `removed` is the sum of squares that centring took out of `X`; its rounding errors stay behind.
    """

    X: Array
    variances: Array
    removed: float

    @classmethod
    def of(cls, Z: "Array | Scaled") -> "Scaled":
        return Z if isinstance(Z, Scaled) else cls(Z, column_squares(Z) / max(len(Z) - 1, 1), 0)

    def scores(self, rotations: Array) -> Array:
        return rotations @ self.X.T

    def pull(self, scores: Array) -> Array:
        return scores @ self.X

    def gram(self) -> Array:
        return self.X.T @ self.X

    def row_squares(self) -> Array:
        return np.vecdot(self.X, self.X)

    def values(self) -> Array:
        return self.X

    def magnitude(self) -> float:
        """The sum of squares to which the products' rounding errors are in proportion."""
        return float(self.variances.sum()) * max(len(self.X) - 1, 1)


@dataclass
class _ScaledOnUse(Scaled):
    """Z is `(X - mean) * factors`, applied to the vectors, which costs far less than a copy."""

    mean: Array
    factors: Array

    def scores(self, rotations: Array) -> Array:
        raw = rotations * self.factors
        scores = raw @ self.X.T
        scores -= raw.dot(self.mean)[:, None]
        return scores

    def pull(self, scores: Array) -> Array:
        return (
            scores @ self.X - np.add.reduce(scores, 1, keepdims=True) * self.mean
        ) * self.factors

    def gram(self) -> Array:
        centred = self.X.T @ self.X - len(self.X) * np.outer(self.mean, self.mean)
        return centred * np.outer(self.factors, self.factors)

    def row_squares(self) -> Array:
        weights, step = self.factors**2, max(1, 32_768 // len(self.mean))  # Blocks fit the cache.
        blocks = (self.X[start : start + step] for start in range(0, len(self.X), step))
        pulled = self.mean * weights
        squares = [(block * block).dot(weights) - 2 * block.dot(pulled) for block in blocks]
        return np.concatenate(squares) + self.mean @ pulled

    def values(self) -> Array:
        return (self.X - self.mean) * self.factors

    def magnitude(self) -> float:
        return super().magnitude() + len(self.X) * float(self.mean**2 @ self.factors**2)

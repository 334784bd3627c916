"""A fitted PLS model, and the function that fits one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.kernel import pls_components
from latentloop.models.pls.scaling import standardise


@dataclass
class Diagnosis:
    """For one row `t2` and `spe` are numbers; for a table each field has one entry per row."""

    prediction: Array
    scores: Array
    t2: Array
    spe: Array


@dataclass
class PLSModel:
    """Matrices have one column per component and act on scaled data. Methods take a row or a table."""

    x_mean: Array
    x_scale: Array
    loadings: Array
    rotations: Array
    score_variances: Array
    residual_variances: Array
    spe_mean: float
    spe_variance: float
    n_rows: int
    weights: Array
    y_mean: Array
    y_scale: Array
    y_loadings: Array

    @property
    def n_components(self) -> int:
        return len(self.score_variances)

    @cached_property
    def coefficients(self) -> Array:
        """Columns by responses, in the user's units: `X @ coefficients + intercept` predicts."""
        return (self.rotations / self.x_scale[:, None]) @ self.y_loadings.T * self.y_scale

    @cached_property
    def intercept(self) -> Array:
        return self.y_mean - self.x_mean @ self.coefficients

    def transform(self, X: Array) -> Array:
        return (X - self.x_mean) / self.x_scale @ self.rotations

    def inverse_transform(self, scores: Array) -> Array:
        return scores @ self.loadings.T * self.x_scale + self.x_mean

    def predict(self, X: Array) -> Array:
        """The last axis holds the responses, even when there is one."""
        return (X - self.x_mean) @ self.coefficients + self.y_mean

    def diagnose(self, X: Array) -> Diagnosis:
        scores = self.transform(X)
        residuals = (X - self.x_mean) / self.x_scale - scores @ self.loadings.T
        t2 = (scores**2 / self.score_variances).sum(axis=-1)
        return Diagnosis(self.predict(X), scores, t2, (residuals**2).sum(axis=-1))

    def t2_limit(self, confidence: float = 0.95) -> float:
        from scipy.special import fdtri

        a, n = self.n_components, self.n_rows
        return float(a * (n * n - 1) / (n * (n - a)) * fdtri(a, n - a, confidence))

    def spe_limit(self, confidence: float = 0.95) -> float:
        from scipy.special import chdtri

        if self.spe_variance <= 0 or self.spe_mean < 1e-18:
            return self.spe_mean + 1e-12
        freedom = 2 * self.spe_mean**2 / self.spe_variance
        return float(self.spe_mean / freedom * chdtri(freedom, 1 - confidence))


def fit_pls(X: Array, Y: Array, n_components: int, scale: bool = True) -> PLSModel:
    """Fit `Y` (1-D or 2-D) on `X`. The model has fewer components if the data hold no more."""
    rows, columns = X.shape
    if not 1 <= n_components <= min(rows - 1, columns):
        raise ValueError(
            f"n_components must be from 1 to {min(rows - 1, columns)} for {rows} sample(s) of "
            f"{columns} feature(s), not {n_components}."
        )
    Z, x_mean, x_scale = standardise(X, scale)
    V, y_mean, y_scale = standardise(Y.reshape(rows, -1), scale)
    parts = pls_components(Z, V, n_components)
    squares = (Z - parts.scores @ parts.loadings.T) ** 2
    spe = squares.sum(axis=1)
    return PLSModel(
        x_mean, x_scale, parts.loadings, parts.rotations, parts.scores.var(axis=0, ddof=1),
        squares.sum(axis=0) / (rows - 1), float(spe.mean()), float(spe.var(ddof=1)), rows,
        parts.weights, y_mean, y_scale, parts.y_loadings,
    )  # fmt: skip

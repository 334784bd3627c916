"""The source and its targets on one footing, and the distance between their scores."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.latent import Model
from latentloop.models.pls.pca import fit_pca
from latentloop.models.pls.scaling import column_squares, standardise

FEWEST_TARGET_ROWS = 3
FEWEST_FOR_A_FLOOR = 30
ROWS_FOR_GAPS = 1000
# Beyond this bound on their condition number, the rows' products give under eight digits.
MOST_CONDITION = 1e9


class Domains:
    """Each domain centred on its own mean and divided by the source's scales.

    `source` is `scaled`, and like `targets` is in the coordinates of the rows' span, which for wide
    data is far smaller. `expand` takes vectors back to the columns.
    """

    def __init__(self, X: Array, targets: list[Array], n_components: int, scale: bool) -> None:
        for rows in targets:
            if rows.shape[1] != X.shape[1]:
                raise ValueError(
                    f"The target has {rows.shape[1]} columns, but the source has {X.shape[1]}."
                )
            if len(rows) < FEWEST_TARGET_ROWS:
                raise ValueError(
                    f"A target domain needs at least {FEWEST_TARGET_ROWS} rows, not {len(rows)}."
                )
        self.scaled, self.mean, self.scales = standardise(_completed(X, n_components), scale)
        self.rows = [_completed(rows, n_components) for rows in targets]
        # The source says nothing of a column that it holds constant, so that gets no weight.
        factors = self.scaled.any(axis=0) / self.scales
        blocks = [self.scaled, *((rows - rows.mean(axis=0)) * factors for rows in self.rows)]
        self._basis, self._in_columns = None, blocks
        if sum(map(len, blocks)) < 0.8 * X.shape[1]:
            self._basis, coordinates = _span(blocks)
            blocks = np.split(coordinates, np.cumsum([len(block) for block in blocks[:-1]]))
        self.source, *self.targets = blocks

    def in_columns(self, which: int) -> tuple[Array, Array]:
        """The source and one target, with a column for each variable again."""
        if self._in_columns:
            return self._in_columns[0], self._in_columns[which + 1]
        varying = self.scaled.any(axis=0)
        source, target = (self.expand(rows.T).T for rows in (self.source, self.targets[which]))
        return source * varying, target * varying

    def without_noise(self) -> Self | None:
        """These domains in the few directions that stand above a floor of noise, if there is one.

        The cut is Gavish and Donoho's, for white noise of unknown size.
        """
        rows = np.vstack([self.source, *self.targets])
        few, many = sorted((len(rows), len(self.mean)))
        if few < FEWEST_FOR_A_FLOOR:
            return None
        squares, axes = np.linalg.eigh(rows.T @ rows)
        # The span may lack the directions in which centring left nothing.
        median = np.median(np.r_[np.zeros(few), squares][-few:])
        factor = np.polyval([0.56, -0.95, 1.82, 1.43], few / many)
        axes = axes[:, squares > max(factor**2 * median, 1e-12 * squares[-1])]
        clean = copy(self)
        clean._basis, clean.source = self.expand(axes), self.source @ axes
        clean.targets, clean._in_columns = [rows @ axes for rows in self.targets], []
        return clean if axes.size else None

    def expand(self, vectors: Array) -> Array:
        return vectors if self._basis is None else self._basis @ vectors


def _span(blocks: list[Array]) -> tuple[Array, Array]:
    """Orthonormal columns that span the rows of centred blocks, and the rows' coordinates."""
    rows = np.vstack(blocks)
    # A centred block's last row adds nothing to the span, and would make the products singular.
    spanning = np.ones(len(rows), dtype=bool)
    spanning[np.cumsum([len(block) for block in blocks]) - 1] = False
    products = rows @ rows.T
    with suppress(np.linalg.LinAlgError):  # Cholesky takes a third of QR's time, but loses digits.
        inverse = np.linalg.inv(np.linalg.cholesky(products[spanning][:, spanning])).T
        if np.vdot(inverse, inverse) * products.trace() < MOST_CONDITION:
            return rows[spanning].T @ inverse, products[:, spanning] @ inverse
    basis, triangle = np.linalg.qr(rows.T)
    return basis, triangle.T


def _completed(rows: Array, n_components: int) -> Array:
    if not np.isnan(rows).any():
        return rows
    count = max(1, min(n_components + 2, len(rows) // 3, rows.shape[1] // 2))
    # The plane settles in as many rounds on a sample, which must have some values of each column.
    sample = np.arange(0, len(rows), max(len(rows) // ROWS_FOR_GAPS, 1))
    sample = np.union1d(sample, np.isnan(rows).argsort(axis=0, kind="stable")[:10])
    filled = fit_pca(rows[sample], count).impute(rows)
    return np.where(np.isnan(filled), np.nanmean(rows, axis=0), filled)


def centred_on(model: Model, rows: Array) -> Model:
    """The model moved to the mean of complete `rows`, with T² and SPE limits that fit them too.

    No limit narrows, since a few rows of steady production understate a domain's range.
    """
    mean = rows.mean(axis=0)
    scaled = (rows - mean) / model.x_scale
    scores = scaled @ model.rotations
    squares = (scaled - scores @ model.loadings.T) ** 2
    spe = squares.sum(axis=1) * (len(rows) + 1) / (len(rows) - 1)
    spe_mean = max(float(spe.mean()), model.spe_mean)
    carried = model.spe_variance * (spe_mean / model.spe_mean) if model.spe_mean else 0.0
    skewness = np.mean(((spe - spe.mean()) / (spe.std() or 1)) ** 3)
    return replace(
        model,
        x_mean=mean,
        score_variances=np.maximum(model.score_variances, scores.var(axis=0, ddof=1)),
        residual_variances=squares.sum(axis=0) / (len(rows) - 1),
        spe_mean=spe_mean,
        spe_variance=max(float(spe.var(ddof=1)), carried),
        spe_skewness=float(skewness),
    )


def domain_distance(source_scores: Array, target_scores: Array) -> float:
    """The Bhattacharyya distance between normals fitted to two sets of scores; 0 if they match."""
    if not source_scores.shape[1]:
        return 0.0
    placed = [s[np.isfinite(s[:, 0])] for s in (source_scores, target_scores)]
    means = [scores.sum(axis=0) / len(scores) for scores in placed]
    centred = [scores - mean for scores, mean in zip(placed, means, strict=True)]
    # The ridge keeps it finite when a domain has fewer rows than there are components.
    ridge = np.diag(1e-6 * column_squares(centred[0]) / len(centred[0]))
    one, other = (rows.T @ rows / (len(rows) - 1) + ridge for rows in centred)
    middle, shift = (one + other) / 2, means[0] - means[1]
    volumes = np.linalg.slogdet([middle, one, other])[1] @ [0.5, -0.25, -0.25]
    return max(float(shift @ np.linalg.solve(middle, shift) / 8 + volumes), 0.0)

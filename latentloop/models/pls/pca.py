"""Principal component analysis."""

import numpy as np

from latentloop.models.plain import Array
from latentloop.models.pls.fitting import check_components, fit_through_gaps, plane_statistics
from latentloop.models.pls.kernel import RANK_FLOOR, largest_signs
from latentloop.models.pls.latent import LatentModel
from latentloop.models.pls.products import GRAM_FLOOR
from latentloop.models.pls.scaling import standardise
from latentloop.models.threads import one_thread


def fit_pca(X: Array, n_components: int, scale: bool = True) -> LatentModel:
    """Fit `X`, which may have gaps. The model has fewer components if the data hold no more."""
    check_components(n_components, *X.shape)

    def fit(complete: Array) -> LatentModel:
        Z, mean, scales = standardise(complete, scale)
        offsets = (mean / scales)[Z.any(axis=0)]
        axes = principal_axes(Z, n_components, len(Z) * float(offsets @ offsets))
        scores = axes.T @ Z.T
        statistics = plane_statistics(Z, axes, axes, np.vecdot(scores, scores), scores, slice(0))
        return LatentModel(mean, scales, axes, axes, **statistics)

    return fit_through_gaps(X, fit)


def principal_axes(Z: Array, count: int, removed: float = 0) -> Array:
    """At most `count` leading right singular vectors of `Z`, as columns.

    `removed` is the sum of squares that centring took out, whose rounding is no component.
    """
    tall = len(Z) >= Z.shape[1]
    products = Z.T @ Z if tall else Z @ Z.T
    total, (squares, vectors) = products.trace(), _leading(products, count)
    if squares[-1] > GRAM_FLOOR * total:
        axes = vectors if tall else Z.T @ vectors / np.sqrt(squares)
    else:
        _, singular, rows = np.linalg.svd(Z, full_matrices=False)
        axes = rows[singular**2 > RANK_FLOOR * (total + removed)][:count].T
    return axes * largest_signs(axes)


def _leading(products: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, largest first."""
    size = len(products)
    if size > max(100, 5 * count):
        from scipy.linalg import eigh

        with one_thread():
            values, vectors = eigh(products, subset_by_index=[size - count, size - 1])
        if len(values) == count:  # Among equal eigenvalues LAPACK may find fewer, and not say so.
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(products)
    return values[::-1][:count], vectors[:, ::-1][:, :count]

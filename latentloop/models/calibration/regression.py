"""The linear methods that PLS is compared with. Each takes centred, scaled `Z` and `V`.

A path holds the coefficients (columns by targets) for 1, 2, ... components.
"""

import numpy as np
from scipy.special import fdtrc

from latentloop.models.plain import Array
from latentloop.models.pls.pca import principal_axes

ENTER, LEAVE = 0.05, 0.10
MOST_STEPWISE_COLUMNS = 50


def least_squares(Z: Array, V: Array) -> Array:
    """MLR. With more columns than rows this is the shortest of the exact fits."""
    return np.linalg.lstsq(Z, V, rcond=1e-10)[0]


def principal_component_path(Z: Array, V: Array, count: int) -> Array:
    axes = principal_axes(Z, count)
    scores = Z @ axes
    slopes = scores.T @ V / np.vecdot(scores.T, scores.T)[:, None]
    return np.cumsum(axes.T[:, :, None] * slopes[:, None, :], axis=0)


def reduced_rank_path(Z: Array, V: Array, count: int) -> Array:
    """MLR, kept to the directions of the targets in which it predicts the most variance."""
    coefficients = least_squares(Z, V)
    directions = np.linalg.svd(Z @ coefficients, full_matrices=False).Vh[:count]
    return coefficients @ np.cumsum(directions[:, :, None] * directions[:, None, :], axis=0)


def canonical_path(Z: Array, V: Array, count: int) -> Array:
    """Regression on the first canonical variates, which is reduced rank on whitened targets."""
    whitened, sizes, axes = np.linalg.svd(V, full_matrices=False)
    kept = sizes > 1e-10 * sizes[0]
    return reduced_rank_path(Z, whitened[:, kept], count) @ (sizes[kept, None] * axes[kept])


def stepwise_columns(Z: Array, v: Array) -> list[int]:
    """Add the best column while its F test passes, and drop any whose test then fails."""
    rows, chosen = len(Z), list[int]()
    most = min(MOST_STEPWISE_COLUMNS, rows - 3)
    for _ in range(3 * most):
        basis, triangle = np.linalg.qr(Z[:, chosen])
        residual = v - basis @ (basis.T @ v)
        error, freedom = max(residual @ residual, 1e-20 * rows), rows - len(chosen) - 1
        inverse = np.linalg.inv(triangle)
        losses = (inverse @ (basis.T @ v)) ** 2 / np.vecdot(inverse, inverse)
        if chosen and fdtrc(1, freedom, losses.min() * freedom / error) > LEAVE:
            del chosen[losses.argmin()]
            continue
        shared = basis.T @ Z
        novel = np.vecdot(Z.T, Z.T) - np.vecdot(shared.T, shared.T)
        gains = (residual @ Z) ** 2 / np.where(novel > 1e-10 * rows, novel, np.inf)
        ratio = gains.max() * (freedom - 1) / max(error - gains.max(), 1e-20 * rows)
        if len(chosen) == most or fdtrc(1, freedom - 1, ratio) > ENTER:
            break
        chosen.append(int(gains.argmax()))
    return chosen


def stepwise(Z: Array, V: Array) -> Array:
    """Each target gets its own columns."""
    coefficients = np.zeros((Z.shape[1], V.shape[1]))
    for number, v in enumerate(V.T):
        chosen = stepwise_columns(Z, v)
        coefficients[chosen, number] = least_squares(Z[:, chosen], v)
    return coefficients

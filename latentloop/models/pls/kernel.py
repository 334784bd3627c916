"""The one PLS kernel, for one response or many."""

from dataclasses import dataclass

import numpy as np

from latentloop.models.plain import Array


@dataclass(frozen=True)
class Components:
    """One column per component. `scores = X @ rotations`; `Y` is about `scores @ y_loadings.T`."""

    weights: Array
    loadings: Array
    rotations: Array
    y_loadings: Array
    scores: Array


def pls_components(X: Array, Y: Array, n_components: int) -> Components:
    """PLS of 2-D `X` and `Y` as they stand: nothing is centred or scaled.

    Fewer components come back when the data hold no more.
    """
    cross = X.T @ Y
    floor = 1e-14 * np.linalg.norm(cross)
    W, P, R = np.zeros((3, X.shape[1], n_components))
    Q = np.zeros((Y.shape[1], n_components))
    found = 0
    while found < n_components and np.linalg.norm(cross) > floor:
        w = np.linalg.svd(cross, full_matrices=False)[0][:, 0]
        w *= np.sign(w[np.abs(w).argmax()])
        r = w - R @ (P.T @ w)
        t = X @ r
        p, q = t @ X / (t @ t), r @ cross / (t @ t)
        cross = cross - np.outer(p, q) * (t @ t)
        W[:, found], P[:, found], R[:, found], Q[:, found] = w, p, r, q
        found += 1
    return Components(W[:, :found], P[:, :found], R[:, :found], Q[:, :found], X @ R[:, :found])

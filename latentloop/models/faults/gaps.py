"""Estimates the values of a window that were never seen, for the fault model's stream."""

import numpy as np

from latentloop.models.faults.model import FaultModel
from latentloop.models.plain import Array

_NONE = np.zeros(0, dtype=int)


def fill_window(model: FaultModel, window: Array, uncertainty: Array) -> tuple[Array, Array, float]:
    """One Kalman step. NaN marks the last row's gaps; `uncertainty` is the earlier rows', if any.

    Returns the filled window, the uncertainty of all but its first row, and the SPE, in which
    each missing variable counts for its expectation of 1. The step is in information form, so its
    cost follows the number of unknown values and not the size of the window.
    """
    width, size = len(model.mean), len(window) - len(model.mean)
    missing = np.isnan(window)
    window = np.where(missing, 0, window)
    earlier = (uncertainty.diagonal() > 0).nonzero()[0] if uncertainty.size else _NONE
    unknown = np.concatenate((earlier, missing.nonzero()[0]))
    # A missing input may be anywhere in its usual spread. Of a variable only the prediction tells.
    has_prior = unknown < size + model.n_inputs
    identity = np.eye(len(unknown))
    prior = identity.copy()
    if len(earlier):
        prior[: len(earlier), : len(earlier)] = uncertainty[earlier[:, None], earlier]

    white = (model.filter.dot(window) - model.offset).dot(model.error_whitener)
    effects = model.white_filter[unknown]
    system = effects.dot(effects.T).dot(prior)
    system.flat[:: len(unknown) + 1] += has_prior
    solved = np.linalg.solve(system, np.column_stack((-effects.dot(white), identity)))
    pull, covariance = solved[:, 0], prior.dot(solved[:, 1:])
    change = prior.dot(pull)
    window[unknown] += change
    white += change.dot(effects)
    spe = float(white.dot(white) + change.dot(pull * has_prior))
    spe += has_prior.tolist().count(False)

    dropped = unknown.searchsorted(width)
    kept, left = unknown[dropped:] - width, covariance[dropped:, dropped:]
    uncertainty = np.zeros((size, size) if len(kept) else 0)
    if len(kept):
        uncertainty[kept[:, None], kept] = (left + left.T) / 2
    return window, uncertainty, spe

"""Which of two models foresees a record better."""

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.means import column_means
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun

# A model of a longer record replaces the one before, unless its errors are this many times larger.
CLEARLY_WORSE = 1.15


def error_ratio(new: DynamicModel, old: DynamicModel, U: Array, Y: Array, rows: int) -> float:
    """The new model's errors over the old one's in the last `rows`, where U[k] acts up to Y[k].

    An error is the change in the residual's mean from one span to the next, less any steady
    drift. So a load that comes or goes counts against both models alike, and only while it arrives.
    """
    span = int(np.clip(np.median(StepResponse(old).lags) / 2, 3, max(rows // 10, 3)))
    sizes = []
    for model in (new, old):
        residuals = (Y - ModelRun.at_rest(model, U[0]).follow(U))[-rows:]
        means = [column_means(part) for part in np.array_split(residuals, max(rows // span, 2))]
        changes = np.diff(means, axis=0)
        sizes.append(column_means(np.abs(changes - column_means(changes))))
    floor = 1e-6 * np.fmax(*sizes) + 1e-300
    ratios = np.log((sizes[0] + floor) / (sizes[1] + floor))
    moved = (new.gain.any(axis=1) | old.gain.any(axis=1)) & np.isfinite(ratios)
    return float(np.exp(ratios[moved].mean())) if moved.any() else 1.0

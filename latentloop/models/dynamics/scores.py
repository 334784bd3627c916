"""How well a model follows measured rows."""

import numpy as np

from latentloop.models.plain import Array

MISFIT_SPAN = 10
# The most `misfit` for tight control, and for any control.
TIGHT_MISFIT, USABLE_MISFIT = 0.5, 0.9


def fit_percent(measured: Array, predicted: Array) -> Array:
    """100 (1 - |y - ŷ| / |y - mean|) for each column, over the rows that were measured.

    A column that never moves scores 0.
    """
    spread = np.sqrt(np.nansum((measured - np.nanmean(measured, axis=0)) ** 2, axis=0))
    error = np.sqrt(np.nansum((measured - predicted) ** 2, axis=0))
    return 100 * (1 - np.divide(error, spread, out=np.ones_like(error), where=spread > 0))


def held_out(count: int) -> Array:
    """Marks the last quarter of each half, so that both stages of a two-stage test are scored."""
    return 8 * np.arange(count) // count % 4 == 3


def misfit(predicted: Array, residual: Array, held: Array) -> float:
    """How much of the change from one span's mean to the next is missed, beyond white noise.

    Feedback removes slow errors, so these changes are what a controller must foresee.
    """
    span = min(MISFIT_SPAN, len(held) // 16)
    change = np.repeat([1 / span, -1 / span], span)
    missed, moved = (np.convolve(signal, change, "same")[held] for signal in (residual, predicted))
    noise = np.var(np.diff(residual, 2)) / 6 * 2 / span
    excess = max(float(np.mean(missed[:-span] ** 2) - noise), 0)
    return float(np.sqrt(excess / (excess + np.mean(moved[:-span] ** 2) + 1e-300)))

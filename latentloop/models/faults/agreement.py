"""How a plant's sensors normally agree with each other, and which of them has stopped doing so."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from latentloop.models.faults.autoregression import blocks
from latentloop.models.faults.fitting import interpolate
from latentloop.models.faults.stream import moving_average
from latentloop.models.plain import Array

SMOOTHING = 0.1
_SHIFT_SDS, _JUMP_SDS = 5.0, 6.0
# No error below this share of a measurement's own spread counts, however exact the model was.
_FINEST = 0.01
_HEADROOM = 1.2


class Split(NamedTuple):
    """The sensors as seen from those that are `trusted`. Each matrix acts on all their levels."""

    trusted: Array
    inferred: Array  # every level, as the trusted sensors give it
    precision: Array
    own_sd: Array  # of each level, given the other trusted ones
    usual_rest: float
    most_rest: float


@dataclass
class Agreement:
    """A sensor's level is the moving average of its error, autoscaled by `mean` and `scale`.

    A level may lie `shift_limits` standard deviations from where the others put it, and a reading
    `jump_limits` from its level. A reading may repeat or be missing for `stale_limits` rows.
    """

    mean: Array
    scale: Array
    usual_reading: Array
    covariance: Array
    shift_limits: Array
    jump_limits: Array
    stale_limits: Array
    slack: float
    """How much further from the mean held-out levels lay than the covariance says."""

    @cached_property
    def redundant(self) -> Array:
        """Whether the others explain most of a sensor's level, and are enough to outvote it."""
        own = self.split(()).own_sd ** 2
        return (own < 0.5 * np.diag(self.covariance)) & (len(own) > 2)

    @cached_property
    def split(self) -> Callable[[tuple[int, ...]], Split]:
        """Takes the positions of the sensors that are not trusted."""
        return lru_cache(8)(self._split)

    def _split(self, distrusted: tuple[int, ...]) -> Split:
        trusted = ~np.isin(np.arange(len(self.mean)), distrusted)
        among, precision = np.ix_(trusted, trusted), np.zeros_like(self.covariance)
        precision[among] = np.linalg.inv(self.covariance[among])
        inferred = self.covariance @ precision
        unexplained = np.diag(self.covariance - inferred @ self.covariance)
        own = np.where(trusted, 1 / np.maximum(np.diag(precision), 1e-300), unexplained)
        usual, most = self.slack * chdtri(max(trusted.sum() - 1, 1), [0.01, 2e-5])
        return Split(trusted, inferred, precision, np.sqrt(own), float(usual), float(most))


def fit_agreement(readings: Array, expected: Array | None, stale_limits: Array) -> Agreement:
    """Learn from consecutive normal rows, and from another model's prediction of them if any."""
    errors = interpolate(readings if expected is None else readings - expected)
    mean, spread = errors.mean(axis=0), np.nanstd(readings, axis=0)
    finest = np.where(spread > 0, _FINEST * spread, 1.0)
    scale = np.maximum(errors.std(axis=0), finest)
    errors = (errors - mean) / scale
    levels = moving_average(errors, SMOOTHING)

    def covariance(rows: Array) -> Array:
        moments = rows.T @ rows / len(rows)
        return moments + np.diag(0.01 * np.diag(moments) + (finest / scale) ** 2)

    shifts, distances = [], []
    for fold in blocks(0, len(levels), 5):
        others = np.delete(levels, fold, axis=0)
        held = levels[fold] - others.mean(axis=0)
        precision = np.linalg.inv(covariance(others - others.mean(axis=0)))
        shifts.append(held @ precision / np.sqrt(np.diag(precision)))
        distances.append((held @ precision * held).mean(axis=1))
    shift = np.concatenate(shifts)
    usual_shift = np.maximum(np.sqrt(np.square(shift).mean(axis=0)), 1)
    jumps = np.abs(errors[1:] - levels[:-1])
    noise = np.sqrt(np.square(jumps).mean(axis=0))
    jump_limits = np.maximum(_JUMP_SDS * noise, _HEADROOM * np.quantile(jumps, 0.998, axis=0))
    return Agreement(
        mean=mean,
        scale=scale,
        usual_reading=np.nanmean(readings, axis=0),
        covariance=covariance(levels),
        shift_limits=_SHIFT_SDS * usual_shift,
        # A sensor with no noise has no spikes either: its jumps are the plant's.
        jump_limits=np.where(noise * scale > finest / 10, jump_limits, 0),
        stale_limits=stale_limits,
        slack=max(float(np.concatenate(distances).mean()), 1.0),
    )

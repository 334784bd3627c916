"""Follow a batch, finished or not, against the trajectories of normal ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr, ndtri

from latentloop.models.batches.alignment import Alignment, first_rows
from latentloop.models.faults.stream import moving_average
from latentloop.models.plain import Array

SURE = 0.9
_WILDEST = 1e6


@dataclass
class Projection:
    """The linear part of a batch model. The first axis of every array is the point in time.

    A running batch's scores are the weighted sum of its deviations so far. The current row and the
    outcomes are regressed on them afresh for each point (trimmed score regression).
    """

    mean: Array
    scale: Array
    weights: Array
    whiteners: Array
    loadings: Array
    outcome_loadings: Array

    def follow(self, rows: Array, positions: Array) -> tuple[Array, Array, Array]:
        """Each row's whitened scores, squared residuals, and deviations with the gaps filled."""
        deviations = ((rows - self.mean[positions]) / self.scale[positions]).clip(
            -_WILDEST, _WILDEST
        )
        filled = hold_last(deviations)
        grid = filled[first_rows(positions, len(self.mean))]
        sums = np.einsum("kj,kja->ka", grid, self.weights).cumsum(axis=0)[positions]
        sums += np.einsum("nj,nja->na", filled - grid[positions], self.weights[positions])
        scores = np.einsum("na,nab->nb", sums, self.whiteners[positions])
        residuals = filled - np.einsum("na,naj->nj", scores, self.loadings[positions])
        # A gap counts for the mean of what was seen, so that it does not pass for a perfect fit.
        gaps = np.isnan(deviations)
        squares = np.where(gaps, 0, residuals * residuals)
        squares *= (rows.shape[1] / np.maximum((~gaps).sum(axis=1), 1))[:, None]
        squares[gaps.all(axis=1)] = np.nan
        smoothing = min(20 / len(self.mean), 1)
        return scores, moving_average(hold_last(squares), smoothing), filled

    def outcomes(self, scores: Array, positions: Array) -> Array:
        return np.einsum("na,nam->nm", scores, self.outcome_loadings[positions])


@dataclass
class Course:
    """A batch's health and forecast, with one entry for each of its rows so far."""

    position: Array
    scores: Array
    t2: Array
    spe: Array
    t2_limit: Array
    spe_limit: Array
    contributions: Array
    forecast: Array
    forecast_sd: Array
    chance_good: Array | None
    """The probability that every outcome ends within its limits, if any has limits."""
    blind: Array
    """Whether the row had no value at all."""

    @property
    def index(self) -> Array:
        return np.maximum(self.t2 / self.t2_limit, self.spe / self.spe_limit)

    @property
    def alarm(self) -> Array:
        return self.index > 1

    @property
    def verdict(self) -> Array:
        """`good` or `defective` when 90% sure, and `unknown` if not or once outside the model."""
        chance = np.full(len(self.t2), 0.5) if self.chance_good is None else self.chance_good
        unsure = np.maximum.accumulate(self.alarm) | self.blind | (abs(chance - 0.5) < SURE - 0.5)
        return np.where(unsure, "unknown", np.where(chance > 0.5, "good", "defective"))


@dataclass
class BatchModel:
    """Limits and forecasts for each point in time. NaN in `lower` or `upper` means no limit.

    Unless the alignment is by time, the rows elapsed are watched as one more, last variable.
    """

    method: str
    alignment: Alignment
    projection: Projection
    t2_limits: Array
    spe_limits: Array
    outcome_mean: Array
    forecast_sd: Array
    lower: Array
    upper: Array
    graded: Array
    """Whether each outcome is a grade: 1 for good and -1 for defective, with a lower limit of 0."""
    explained: float
    false_alarm_rate: float
    left_out: list[int]
    """The positions of the training batches that stood out, and so were not learnt from."""

    def __post_init__(self) -> None:
        parts, length, outcomes = self.projection, self.alignment.length, self.outcome_mean.size
        width, count = parts.mean.size // length, parts.weights.size // max(parts.mean.size, 1)
        for array, *shape in (
            (parts.mean, width),
            (parts.scale, width),
            (parts.weights, width, count),
            (parts.whiteners, count, count),
            (parts.loadings, count, width),
            (parts.outcome_loadings, count, outcomes),
            (self.forecast_sd, outcomes),
            (self.t2_limits,),
            (self.spe_limits,),
        ):
            if array.shape != (length, *shape) or not np.isfinite(array).all():
                raise ValueError(f"a batch model needs a finite array of shape {(length, *shape)}")
        if {self.lower.shape, self.upper.shape, self.graded.shape} != {(outcomes,)}:
            raise ValueError(f"a batch model needs limits for each of its {outcomes} outcomes")

    @property
    def n_variables(self) -> int:
        return self.projection.mean.shape[1] - (self.alignment.method != "time")

    def follow(self, rows: ArrayLike) -> Course:
        """Score a batch from its first row to its latest. NaN is a missing value."""
        rows = np.asarray(rows, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != self.n_variables or not len(rows):
            raise ValueError(f"expected rows of {self.n_variables} values, not shape {rows.shape}")
        parts, at = self.projection, self.alignment.positions(rows)
        scores, squares, deviations = parts.follow(with_clock(rows, self.alignment), at)
        t2_limit, spe_limit = self.t2_limits[at], self.spe_limits[at]
        blame = squares / spe_limit[:, None]
        blame += self._t2_shares(scores, deviations, at) / t2_limit[:, None]
        forecast, spread = self.outcome_mean + parts.outcomes(scores, at), self.forecast_sd[at]
        chance = None
        if not np.isnan([self.lower, self.upper]).all():
            chance = chance_within(
                self._as_normal(forecast, spread), spread, self.lower, self.upper
            )
        t2, spe, blind = np.square(scores).sum(axis=1), squares.sum(axis=1), np.isnan(rows).all(1)
        return Course(
            at, scores, t2, spe, t2_limit, spe_limit, blame, forecast, spread, chance, blind
        )

    def _as_normal(self, forecast: Array, spread: Array) -> Array:
        """A grade's error is not normal, so its odds come from linear discriminant analysis."""
        share = self.outcome_mean * self.graded
        log_odds = 2 * (forecast / spread**2 - share / (1 - share**2) + np.arctanh(share))
        return np.where(self.graded, spread * ndtri(expit(log_odds.clip(-30, 30))), forecast)

    def _t2_shares(self, scores: Array, deviations: Array, at: Array) -> Array:
        """What each variable's whole past has added to T²."""
        parts = self.projection
        grid = deviations[first_rows(at, len(parts.mean))]
        sums = (grid[:, :, None] * parts.weights).cumsum(axis=0)[at]
        return np.einsum("nja,na->nj", sums @ parts.whiteners[at], scores).clip(0)


def chance_within(forecast: Array, spread: Array, lower: Array, upper: Array) -> Array:
    """That all outcomes lie within their limits. To be safe, the chances of missing are summed."""
    misses = np.nan_to_num([ndtr((lower - forecast) / spread), ndtr((forecast - upper) / spread)])
    return (1 - misses.sum(axis=(0, -1))).clip(0)


def with_clock(rows: Array, alignment: Alignment) -> Array:
    """Alignment hides how long a batch took, so that comes back as a variable."""
    if alignment.method == "time":
        return rows
    return np.column_stack((rows, np.arange(len(rows))))


def hold_last(deviations: Array) -> Array:
    """Fill each gap with the deviation before it, or with none at the start."""
    gaps = np.isnan(deviations)
    if not gaps.any():
        return deviations
    rows = np.maximum.accumulate(np.where(gaps, 0, np.arange(gaps.shape[-2])[:, None]), axis=-2)
    return np.nan_to_num(np.take_along_axis(deviations, rows, axis=-2))

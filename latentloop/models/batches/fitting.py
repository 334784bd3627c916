"""Fit a `BatchModel`, with limits and forecast errors taken from batches held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from latentloop.models.batches.alignment import first_rows, fit_alignment, mean_trajectory
from latentloop.models.batches.decompositions import SUPERVISED, check_method, decompose
from latentloop.models.batches.model import BatchModel, Projection, hold_last, with_clock
from latentloop.models.faults.limits import check_rate, chi_square_limit
from latentloop.models.plain import Array
from latentloop.models.threads import one_thread

FEWEST_BATCHES = 8
MOST_CELLS = 50_000_000
_FOLDS = 10
_POINT_RATE = 0.01
_STAND_OUT_RATE = 0.005


@dataclass
class _Training:
    rows: list[Array]
    positions: list[Array]
    aligned: Array
    outcomes: Array
    n_components: int

    def project(self, chosen: Array, method: str) -> tuple[Projection, float]:
        aligned, outcomes = self.aligned[chosen], self.outcomes[chosen]
        mean, scale = trajectory_scaling(aligned)
        deviations = hold_last((aligned - mean) / scale)
        outcomes = outcomes - outcomes.mean(axis=0)
        if method in SUPERVISED and not np.ptp(outcomes, axis=0).any():
            method = "pca"  # The only batches of the other class are held out.
        parts = decompose(deviations, method, self.n_components, outcomes)
        weights = np.linalg.qr(parts.weights)[0].reshape(*mean.shape, -1)
        by_time = deviations.transpose(1, 0, 2)
        sums = (by_time @ weights).cumsum(axis=0)
        variances, axes = np.linalg.eigh(sums.mT @ sums / len(chosen))
        floor = 1e-4 * variances[:, -1:] + 1e-3 * np.square(weights).sum((1, 2)).cumsum()[:, None]
        whiteners = axes / np.sqrt(variances + floor + 1e-12)[:, None, :]
        regression = (sums @ whiteners).mT / len(chosen)
        loadings = regression @ by_time, regression @ outcomes
        return Projection(mean, scale, weights, whiteners, *loadings), parts.explained

    def hold_out(self, kept: Array, method: str) -> tuple[list[Array], Array]:
        """Each batch's T² and SPE by row and forecasts by point, from a model without it."""
        count, length = self.aligned.shape[:2]
        statistics = [np.zeros(0)] * count
        forecasts = np.zeros((count, length, self.outcomes.shape[1]))
        fold_of = np.argsort(np.argsort(~kept, kind="stable")) % _FOLDS
        for fold in np.unique(fold_of):
            chosen = np.flatnonzero(kept & (fold_of != fold))
            projection = self.project(chosen, method)[0]
            for batch in np.flatnonzero(fold_of == fold):
                at = self.positions[batch]
                scores, squares, _ = projection.follow(self.rows[batch], at)
                statistics[batch] = np.column_stack((np.square(scores).sum(1), squares.sum(1)))
                forecasts[batch] = projection.outcomes(scores, at)[first_rows(at, length)]
        return statistics, forecasts

    def limits(self, statistics: list[Array], kept: Array) -> tuple[Array, Array]:
        """Limits for each point, and each batch's peaks as shares of the others' limits."""
        length = self.aligned.shape[1]
        moments = np.zeros((len(kept), length, 3, 2))
        for batch in np.flatnonzero(kept):
            powers = statistics[batch][:, None, :] ** np.arange(3)[:, None]
            np.add.at(moments[batch], self.positions[batch], powers)
        total = moments.sum(axis=0)
        peaks = [
            (values / _point_limits(total - own)[at]).max(axis=0)
            for values, own, at in zip(statistics, moments, self.positions, strict=True)
        ]
        return _point_limits(total), np.array(peaks)

    def normal_batches(self) -> Array:
        """Leave out those that stand out, starting from the calmest so that none masks another."""
        if len(self.rows) < 2 * FEWEST_BATCHES:
            return np.ones(len(self.rows), dtype=bool)
        filled = np.where(np.isnan(self.aligned), mean_trajectory(self.aligned), self.aligned)
        distance = np.abs(filled - np.median(filled, axis=0))
        typical = np.quantile(distance, 0.75, axis=0)
        typical += 0.1 * typical.mean(axis=0) + 1e-3 * distance.mean(axis=(0, 1)) + 1e-300
        oddness = np.square(distance / typical).mean(axis=(1, 2))
        kept = calm = oddness <= np.quantile(oddness, 0.8)
        for _ in range(4):
            peaks = self.limits(self.hold_out(kept, "pca")[0], kept)[1]
            excess = (peaks / _peak_limits(peaks[kept], _STAND_OUT_RATE)).max(axis=1)
            before, kept = kept, excess <= max(1, np.sort(excess)[calm.sum() - 1])
            if (before == kept).all():
                break
        return kept


@one_thread()
def fit_batch_model(
    batches: Sequence[ArrayLike] | Array,
    outcomes: ArrayLike | None = None,
    *,
    method: str = "auto",
    n_components: int = 3,
    false_alarm_rate: float = 0.05,
    align: str = "auto",
    indicator: int | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    leave_out: bool = True,
) -> BatchModel:
    """Learn from finished batches, each a table of rows in time order.

    `false_alarm_rate` is the share of normal batches that may alarm at any point. `outcomes` has a
    row for each batch, and a good batch has them between `lower` and `upper`.
    """
    tables = [np.asarray(batch, dtype=float) for batch in batches]
    _check_batches(tables, n_components)
    check_rate(false_alarm_rate)
    method = ("pca" if outcomes is None else "pls") if method == "auto" else method
    check_method(method, outcomes is not None)
    results = np.zeros((len(tables), 0)) if outcomes is None else as_outcomes(outcomes, len(tables))
    bounds = as_bounds(lower, upper, results.shape[1])

    alignment = fit_alignment(tables, align, indicator)
    positions = [alignment.positions(table) for table in tables]
    rows = [with_clock(table, alignment) for table in tables]
    pairs = zip(rows, positions, strict=True)
    aligned = np.array([table[first_rows(at, alignment.length)] for table, at in pairs])
    unit = np.where(np.ptp(results, axis=0) > 0, results.std(axis=0), 1.0)
    training = _Training(rows, positions, aligned, results / unit, n_components)

    kept = training.normal_batches() if leave_out else np.ones(len(tables), dtype=bool)
    statistics, forecasts = training.hold_out(kept, method)
    limits, peaks = training.limits(statistics, kept)
    limits *= _peak_limits(peaks[kept], false_alarm_rate)
    projection, explained = training.project(np.flatnonzero(kept), method)
    trust, spread = _forecast_errors(forecasts[kept], training.outcomes[kept])
    loadings = projection.outcome_loadings * (trust * unit)[:, None, :]
    graded = np.array([set(column) == {-1, 1} for column in results[kept].T]) * (bounds[0] == 0) > 0
    return BatchModel(
        method, alignment, replace(projection, outcome_loadings=loadings), limits[:, 0],
        limits[:, 1], results[kept].mean(axis=0), spread * unit, *bounds, graded, explained,
        false_alarm_rate, np.flatnonzero(~kept).tolist(),
    )  # fmt: skip


def trajectory_scaling(aligned: Array) -> tuple[Array, Array]:
    """Each variable's mean and spread at each point. A still moment borrows from the others."""
    mean = mean_trajectory(aligned)
    counts = np.maximum((~np.isnan(aligned)).sum(axis=0) - 1, 1)
    variance = np.nansum(np.square(aligned - mean), axis=0) / counts
    size = np.abs(mean).max(axis=0)
    floor = np.maximum(0.04 * variance.mean(axis=0), np.where(size > 0, 1e-7 * size, 1e-7) ** 2)
    nearby = uniform_filter1d(variance, 3, axis=0, mode="nearest")
    return mean, np.sqrt(np.maximum(np.maximum(variance, nearby), floor))


def as_outcomes(outcomes: ArrayLike, count: int) -> Array:
    values = np.asarray(outcomes, dtype=float)
    if values.ndim not in (1, 2) or len(values) != count:
        raise ValueError(f"there are {count} batches but outcomes of shape {values.shape}")
    values = values.reshape(count, -1)
    if (bad := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
        raise ValueError(f"the batch at position {bad[0]} has a missing or infinite outcome")
    if not np.ptp(values, axis=0).any():
        raise ValueError("every batch has the same outcome, so there is nothing to forecast")
    return values


def as_bounds(lower: ArrayLike | None, upper: ArrayLike | None, count: int) -> tuple[Array, Array]:
    """Limits as arrays of `count` values, with NaN for none."""
    bounds = np.full((2, count), np.nan)
    for row, given in zip(bounds, (lower, upper), strict=True):
        if given is not None:
            values = np.asarray(given, dtype=float).ravel()
            if not count or len(values) not in (1, count):
                raise ValueError(f"there are {len(values)} limits for {count} values")
            row[:] = np.where(np.isinf(values), np.nan, values)
    if (bounds[0] > bounds[1]).any():
        raise ValueError(f"the lower limits {bounds[0]} pass the upper limits {bounds[1]}")
    return bounds[0], bounds[1]


def _check_batches(tables: list[Array], n_components: int) -> None:
    if len(tables) < FEWEST_BATCHES:
        raise ValueError(f"a batch model needs {FEWEST_BATCHES} batches or more, not {len(tables)}")
    for at, table in enumerate(tables):
        if table.ndim != 2 or len(table) < 2 or table.shape[1:] != tables[0].shape[1:]:
            raise ValueError(
                f"the batch at position {at} has shape {table.shape}; each needs two rows or "
                "more, and the same columns"
            )
        if np.isinf(table).any():
            raise ValueError(f"the batch at position {at} holds an infinite value")
    if (cells := sum(table.size for table in tables)) > MOST_CELLS:
        raise ValueError(f"a batch model takes up to {MOST_CELLS:,} values, not {cells:,}")
    empty = np.all([np.isnan(table).all(axis=0) for table in tables], axis=0)
    if empty.any():
        raise ValueError(f"column {empty.argmax()} has no values in any batch")
    if all(np.array_equal(table, tables[0], equal_nan=True) for table in tables):
        raise ValueError("the batches are all identical, so they show no normal variation")
    if not isinstance(n_components, int | np.integer) or not 1 <= n_components <= len(tables) // 2:
        raise ValueError(
            f"n_components must be a whole number from 1 to {len(tables) // 2} for "
            f"{len(tables)} batches, not {n_components!r}"
        )


def _point_limits(moments: Array) -> Array:
    """A few dozen batches are too few for a limit, so neighbouring points pool their moments."""
    pooled = uniform_filter1d(moments, 2 * (len(moments) // 40) + 3, axis=0, mode="nearest")
    count = np.maximum(pooled[:, 0], 1e-9)
    mean = np.maximum(pooled[:, 1] / count, 1e-3)
    variance = np.maximum(pooled[:, 2] / count - mean**2, 0.01 * mean**2)
    limits = chi_square_limit(mean, np.minimum(variance, 10 * mean**2), _POINT_RATE)
    # A point that no normal batch stopped at takes the loosest limit of the rest.
    return np.where(pooled[:, 0] > 1e-6, limits, limits.max(axis=0))


def _peak_limits(peaks: Array, rate: float) -> Array:
    """Factors on the two limits that only `rate` of normal batches pass, by a Gumbel fit."""
    roots = np.sqrt(peaks)
    spread = roots.std(axis=0, ddof=1) * np.sqrt(6) / np.pi * (1 + 2 / len(roots))
    quantile = -np.log(-np.log1p(-rate) / 2) - np.euler_gamma
    return np.maximum(roots.mean(axis=0) + spread * quantile, 0.1) ** 2


def _forecast_errors(forecasts: Array, outcomes: Array) -> tuple[Array, Array]:
    """How far to trust the forecast at each point, from 0 to 1, and the error that then remains."""
    actual = (outcomes - outcomes.mean(axis=0))[:, None, :]
    trust = ((forecasts * actual).sum(0) / (np.square(forecasts).sum(0) + 1e-12)).clip(0, 1)
    squares = np.square(actual - trust * forecasts).sum(axis=0)
    return trust, np.sqrt(squares / (len(outcomes) - 3)) + 1e-9

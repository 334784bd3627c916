"""Fit a `FaultModel` to a stretch of normal operation."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.faults.autoregression import (
    VARIANCE_FLOOR,
    blocks,
    choose_structure,
    fit_filters,
    prediction_errors,
)
from latentloop.models.faults.limits import check_rate, held_out_limit, shrink
from latentloop.models.faults.model import FaultModel
from latentloop.models.faults.stream import FaultStream, count_runs, moving_average
from latentloop.models.plain import Array
from latentloop.models.threads import one_thread

FEWEST_ROWS = 10
MOST_COLUMNS = 1000
_NO_LIMIT = 1e30
_T2_SHARE = 0.1


@one_thread()
def fit_fault_model(
    X: ArrayLike,
    false_alarm_rate: float = 0.01,
    inputs: ArrayLike | None = None,
    expected: ArrayLike | None = None,
    lags: int | None = None,
    smoothing: float = 0.1,
) -> FaultModel:
    """Learn from consecutive normal rows, in which NaN is a missing value.

    `inputs` are known, trusted moves that explain X. `expected` is another model's prediction of
    X: the difference is then watched, and X itself only for values that freeze or go missing.
    """
    X = np.asarray(X, dtype=float)
    raw = _join(X, inputs, expected)
    _check_settings(raw, false_alarm_rate, lags, smoothing)
    count = X.shape[1]
    raw[:, -count:][_glitches(raw[:, -count:])] = np.nan
    mean, spread = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
    size = np.where(mean == 0, 1, np.abs(mean))
    scale = np.where(spread > 1e-12 * size, spread, size)
    scaled = (raw - mean) / scale
    rows = interpolate(scaled)

    structure = choose_structure(rows, count, lags)
    folds = blocks(structure.lags, len(rows))
    # The moving average needs a run-up to each fold, which the fold's model must not see either.
    run_up = min(round(2 / smoothing), len(rows) // 8)
    unseen = [slice(max(fold.start - run_up, structure.lags), fold.stop) for fold in folds]
    filters = fit_filters(rows, count, structure, unseen)
    covariances = zip(*_covariances(rows, filters, unseen, smoothing), strict=True)
    reach = np.maximum(1.5 * np.abs(rows[:, -count:]).max(axis=0), 6.0)
    shared = {
        "mean": mean,
        "scale": scale,
        "row_covariance": rows.T @ rows / len(rows) + 0.01 * np.eye(len(mean)),
        "smoothing": smoothing,
        "t2_limit": _NO_LIMIT,
        "spe_limit": _NO_LIMIT,
        "stale_limits": _stale_limits(X),
        # Inputs may rightly take a variable anywhere.
        "range_limits": reach * (count == len(mean)),
        "false_alarm_rate": false_alarm_rate,
    }
    *fold_models, model = (
        FaultModel(
            filter=weights, offset=offset, error_covariance=fast, smooth_covariance=slow, **shared
        )
        for (weights, offset), (fast, slow) in zip(filters, covariances, strict=True)
    )
    t2, spe = _held_out_statistics(fold_models, folds, unseen, raw, rows)
    # T² changes slowly, so few independent values lie behind its limit. It gets the smaller share
    # of the false alarms, and is widened by the standard error of its mean.
    spe_limit = held_out_limit(spe, count, 1 - (1 - false_alarm_rate) ** (1 - _T2_SHARE))
    t2_limit = held_out_limit(t2, count, 1 - (1 - false_alarm_rate) ** _T2_SHARE)
    means = [t2[part].mean() for part in blocks(0, len(t2))]
    t2_limit *= 1 + float(np.std(means) / np.sqrt(len(means)) / max(t2.mean(), 1e-12))
    return replace(model, t2_limit=t2_limit, spe_limit=spe_limit)


def _join(X: Array, inputs: ArrayLike | None, expected: ArrayLike | None) -> Array:
    if X.ndim != 2 or not X.shape[1]:
        raise ValueError(f"X must be a table with a row for each sample, not of shape {X.shape}")
    if len(X) < FEWEST_ROWS:
        raise ValueError(f"fault detection needs {FEWEST_ROWS} rows or more, got {len(X)} samples")
    if expected is not None:
        if np.shape(expected) != X.shape:
            raise ValueError(f"expected has shape {np.shape(expected)} but X has {X.shape}")
        X = X - np.asarray(expected, dtype=float)
    moves = np.empty((len(X), 0)) if inputs is None else np.asarray(inputs, dtype=float)
    if moves.shape[:1] != (len(X),):
        raise ValueError(f"inputs has shape {moves.shape} but X has {len(X)} rows")
    for name, table in ("X", X), ("inputs", moves):
        if np.isinf(table).any():
            raise ValueError(f"{name} holds an infinite value")
        if (empty := np.flatnonzero(np.isnan(table).all(axis=0))).size:
            raise ValueError(f"column {empty[0]} of {name} has no values")
    return np.column_stack((moves, X))


def _check_settings(raw: Array, rate: float, lags: int | None, smoothing: float) -> None:
    check_rate(rate)
    if raw.shape[1] > MOST_COLUMNS:
        raise ValueError(f"fault detection takes up to {MOST_COLUMNS} columns, not {raw.shape[1]}")
    if not 0 < smoothing <= 1:
        raise ValueError(f"smoothing must be above 0 and at most 1, not {smoothing}")
    most = min(len(raw) // 4, MOST_COLUMNS // raw.shape[1])
    if lags is not None and not (isinstance(lags, int | np.integer) and 0 <= lags <= most):
        raise ValueError(f"lags must be a whole number from 0 to {most} for this table, not {lags}")


def _glitches(values: Array) -> Array:
    """Rare wild values, such as a historian's -9999, which would blind the model if learnt."""
    low = np.nanquantile(values, 0.01, axis=0, method="higher")
    high = np.nanquantile(values, 0.99, axis=0, method="lower")
    span = np.where(high > low, high - low, np.inf)
    return (values < low - 2 * span) | (values > high + 2 * span)


def interpolate(rows: Array) -> Array:
    filled = np.array(rows, order="C")
    for column in np.flatnonzero(np.isnan(rows).any(axis=0)):
        seen = np.flatnonzero(~np.isnan(rows[:, column]))
        filled[:, column] = np.interp(np.arange(len(rows)), seen, rows[seen, column])
    return filled


def _covariances(
    rows: Array, filters: list[tuple[Array, Array]], unseen: list[slice], smoothing: float
) -> tuple[list[Array], list[Array]]:
    """Of each filter's errors and of their moving average, from the rows it was fitted on."""
    gain = smoothing / (2 - smoothing)
    floor = VARIANCE_FLOOR * np.eye(len(filters[0][1]))
    fast, slow, held = [], [], []
    for (weights, offset), out in zip(filters, [*unseen, slice(0, 0)], strict=True):
        errors = prediction_errors(rows, weights, offset)
        held.append(errors[out].copy())
        errors = np.delete(errors, out, axis=0)[unseen[0].start :]
        smooth = moving_average(errors, smoothing)
        fast.append(errors.T @ errors / len(errors) + floor)
        slow.append(smooth.T @ smooth / len(errors) + gain * floor)
    held.pop()
    fast = shrink(fast, [np.diag(np.diag(covariance)) for covariance in fast], held)
    held = [moving_average(errors, smoothing) for errors in held]
    return fast, shrink(slow, [gain * covariance for covariance in fast], held)


def _held_out_statistics(
    models: list[FaultModel], folds: list[slice], unseen: list[slice], raw: Array, rows: Array
) -> tuple[Array, Array]:
    """Stream each fold, gaps and all, through the model that was fitted without it."""
    t2, spe = [], []
    for model, fold, out in zip(models, folds, unseen, strict=True):
        stream = FaultStream(model)
        stream.past = rows[out.start - model.lags : out.start].ravel()
        stream.uncertainty = np.zeros(0)
        readings = stream.extend(raw[out, model.n_inputs :], raw[out, : model.n_inputs])
        # The first fold has no run-up, so its start is left out instead.
        t2.append(readings.t2[folds[-1].start - unseen[-1].start :])
        spe.append(readings.spe[fold.start - out.start :])
    return np.concatenate(t2), np.concatenate(spe)


def _stale_limits(X: Array) -> Array:
    """Well above any run of repeats or gaps seen, as a slow analyser or a coarse sensor gives."""
    positions = np.where(np.isnan(X), 0, np.arange(len(X))[:, None])
    held = np.take_along_axis(X, np.maximum.accumulate(positions), axis=0)
    longest = count_runs((held[1:] == held[:-1]) | np.isnan(X[1:])).max(axis=0)
    return np.where(longest < len(X) / 4, 3.0 * longest + 3, 0)

"""Predict each row from those before it: ridge regression, tuned by blocked cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latentloop.models.plain import Array

_LAGS = (0, 1, 2, 3, 5, 8, 13, 21, 34)
_PENALTIES = np.array([1e3, 10, 1, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6])
_MOST_REGRESSORS = 320
_MOST_TUNING_ROWS = 5000
_BLOCK_ROWS = 4096
VARIANCE_FLOOR = 1e-8


@dataclass(frozen=True)
class Structure:
    lags: int
    penalty: float
    persistent: bool
    """Whether the ridge shrinks toward each variable's own last value, or else toward zero."""


def blocks(start: int, stop: int, count: int = 10) -> list[slice]:
    """Consecutive blocks, since shuffled folds would leak through the autocorrelation."""
    edges = np.linspace(start, stop, min(count, stop - start) + 1).astype(int).tolist()
    return list(map(slice, edges, edges[1:]))


def windows(flat: Array, width: int, lags: int) -> Array:
    """From rows laid end to end, each with the `lags` rows before it."""
    if not lags:
        return flat.reshape(-1, width)
    return sliding_window_view(flat, (lags + 1) * width)[::width].copy()


def choose_structure(rows: Array, count: int, lags: int | None) -> Structure:
    """The lags and penalty that best predict the last `count` columns in blocks held out."""
    rows = rows[-_MOST_TUNING_ROWS:]
    length, width = rows.shape
    most = max(min(_MOST_REGRESSORS, length // 2) // width, 1)
    candidates = [lag for lag in _LAGS if lag <= most] if lags is None else [lags]
    folds = blocks(candidates[-1], length, 5)
    best, lowest = Structure(0, 1.0, False), np.inf
    for lag in candidates:
        priors = [False, True] if lag else [False]
        squares = np.zeros((len(priors), len(_PENALTIES), count))
        for fold, ridge in zip(folds, _fold_ridges(rows, count, lag, folds), strict=False):
            held = _windows(rows, lag, fold) - ridge.mean
            scores = held[:, :-count] @ ridge.directions
            for square, prior in zip(squares, priors, strict=True):
                base = ridge.prior_filter(prior)
                target, latent = held @ base.T, ridge.latent_weights(base, _PENALTIES)
                square += np.square(target - scores @ latent).sum(axis=1)
        loss = np.log(squares / length + VARIANCE_FLOOR).mean(axis=2)
        prior_at, penalty_at = np.unravel_index(loss.argmin(), loss.shape)
        if loss.min() < lowest - 0.002:
            best = Structure(lag, float(_PENALTIES[penalty_at]), priors[prior_at])
            lowest = loss.min()
        # Dead time can hide an input's effect from every shorter window, so those go on.
        elif width == count and lag > 2 * best.lags + 1:
            break
    return best


def fit_filters(
    rows: Array, count: int, structure: Structure, folds: list[slice]
) -> list[tuple[Array, Array]]:
    """The error filter and offset fitted without each fold in turn, and lastly on every row."""
    fitted = []
    for ridge in _fold_ridges(rows, count, structure.lags, [*folds, slice(0, 0)]):
        weights = ridge.prior_filter(structure.persistent)
        latent = ridge.latent_weights(weights, np.array([structure.penalty]))[0]
        weights[:, :-count] -= (ridge.directions @ latent).T
        fitted.append((weights, weights @ ridge.mean))
    return fitted


def prediction_errors(rows: Array, weights: Array, offset: Array) -> Array:
    """The error of every row; zero for the first ones, which have no past."""
    lags = weights.shape[1] // rows.shape[1] - 1
    errors = np.zeros((len(rows), len(offset)))
    for part in _parts(slice(lags, len(rows))):
        errors[part] = _windows(rows, lags, part) @ weights.T - offset
    return errors


class _Ridge:
    """Regression on the principal components of the past, each shrunk by its variance."""

    def __init__(self, moments: Array, count: int, width: int) -> None:
        self.mean = moments[0, 1:] / moments[0, 0]
        covariance = moments[1:, 1:] / moments[0, 0] - np.outer(self.mean, self.mean)
        self.variances, self.directions = np.linalg.eigh(covariance[:-count, :-count])
        self.cross = self.directions.T @ covariance[:-count]
        self.covariance, self.now = covariance, np.arange(-count, 0)
        self.before = self.now - width

    def prior_filter(self, persistent: bool) -> Array:
        weights = np.zeros((len(self.now), len(self.mean)))
        weights[self.now, self.now] = 1
        if persistent:
            variance = self.covariance[self.before, self.before] + VARIANCE_FLOOR
            weights[self.now, self.before] = -self.covariance[self.now, self.before] / variance
        return weights

    def latent_weights(self, base: Array, penalties: Array) -> Array:
        return (self.cross @ base.T) / (self.variances + penalties[:, None])[:, :, None]


def _fold_ridges(rows: Array, count: int, lags: int, folds: list[slice]) -> Iterator[_Ridge]:
    total = _moments(rows, lags, slice(lags, len(rows)))
    return (_Ridge(total - _moments(rows, lags, fold), count, rows.shape[1]) for fold in folds)


def _moments(rows: Array, lags: int, at: slice) -> Array:
    moments = np.zeros(((lags + 1) * rows.shape[1] + 1,) * 2)
    for part in _parts(at):
        windows = np.insert(_windows(rows, lags, part), 0, 1, axis=1)
        moments += windows.T @ windows
    return moments


def _parts(fold: slice) -> list[slice]:
    starts = range(fold.start, fold.stop, _BLOCK_ROWS)
    return [slice(start, min(start + _BLOCK_ROWS, fold.stop)) for start in starts]


def _windows(rows: Array, lags: int, at: slice) -> Array:
    return windows(rows[at.start - lags : at.stop].ravel(), rows.shape[1], lags)

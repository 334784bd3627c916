"""The spectrum of what the inputs do not explain, and the weighting that makes it white.

The cosine transform nearly decorrelates stationary noise and drift alike, so weighting each
coefficient by the spectrum gives Whittle's approximate likelihood. That is the prediction-error
criterion, which also holds in closed loop. Dropping the first coefficient removes the offset.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock

import numpy as np
import scipy  # It loads its subpackages on first use.
from scipy.linalg import solve_toeplitz, toeplitz

from latentloop.models.plain import Array

# In output variances. Without a floor, noise-free data would have us model rounding error.
FLOOR = 1e-6
# The gain in -2 log likelihood at which noise counts as coloured.
COLOURED = 5.0
# The least share of the noise variance that counts as white. Where the quickest changes are nearly
# free of noise, small errors of form there would otherwise outweigh the slow response.
LEAST_WHITE = 0.15
BANDS = 60
PREDICTOR_LAGS = 40


@dataclass(frozen=True)
class Spectrum:
    """A sum of white noise, its difference, and noise through single and double lags."""

    lags: Array
    weights: Array

    def __call__(self, frequencies: Array) -> Array:
        rise = 2 - 2 * np.cos(frequencies)
        return sum(
            (
                self.weights[k] * _shape(k, self.lags, rise)
                for k in np.flatnonzero(self.weights).tolist()
            ),
            np.full(len(rise), FLOOR),
        )

    @cached_property
    def innovation_sd(self) -> float:
        """The standard deviation of the best one-step prediction error."""
        return float(np.exp(np.log(self(frequencies(1024))).mean() / 2))

    @property
    def coloured(self) -> bool:
        return bool(self.weights[1:].any())

    @property
    def drift(self) -> float:
        """How many times stronger the slowest noise is than white noise would be; at least 1."""
        return max(float(self(np.zeros(1))[0]) / self.innovation_sd**2, 1.0)

    @property
    def whitened(self) -> "Spectrum":
        """White noise with the same one-step error."""
        return Spectrum(self.lags, self.innovation_sd**2 * np.eye(len(self.weights))[0])

    def flatter(self, share: float) -> "Spectrum":
        """With white noise added at `share` of the peak, scaled to give values of unit variance."""
        levels = self(frequencies(1024))
        added = share * levels.max()
        weights = self.weights + added * np.eye(len(self.weights))[0]
        return Spectrum(self.lags, weights * np.mean(levels / (levels + added)))

    def forecast_level(self, residual: Array) -> float:
        """The expected mean of the next stretch as long as `residual`: the mean, or nearer the last
        values the more the noise drifts. This is kriging, on means of blocks."""
        width = -(-len(residual) // 100)
        means = residual[len(residual) % width :].reshape(-1, width).mean(axis=1)
        covariance = scipy.fft.irfft(self(np.linspace(0, np.pi, 8 * len(residual) + 1)))
        overlap = np.arange(1 - width, width)
        apart = width * np.arange(2 * len(means))[:, None] + overlap
        joint = toeplitz(covariance[apart] @ (width - np.abs(overlap)))
        joint = joint[:, : len(means)] + 1e4 * joint[0, 0]  # The level itself is unknown.
        centred = np.linalg.solve(joint[: len(means)], means - residual.mean())
        return float(residual.mean() + joint[len(means) :].mean(axis=0) @ centred)

    def innovations(self, residual: Array) -> Array:
        """What is left of each value after predicting it from those before."""
        covariance = scipy.fft.irfft(self(np.linspace(0, np.pi, 8193)))[: PREDICTOR_LAGS + 1]
        predictor = solve_toeplitz(covariance[:-1], covariance[1:])
        return np.convolve(residual, np.append(1.0, -predictor))[: len(residual)]


def frequencies(coefficients: int) -> Array:
    return np.pi * np.arange(1, coefficients + 1) / (coefficients + 1)


def cosines(signals: Array, rows: Array) -> Array:
    """The cosine transform of `rows` along the last axis, without the mean."""
    return scipy.fft.dct(signals.take(rows, axis=-1), norm="ortho", overwrite_x=True)[..., 1:]


class Transformed:
    """Signals that keep their cosine transform on the rows last asked for."""

    def __init__(self, signals: Array) -> None:
        self.signals = signals
        self._kept: tuple[Array, Array] | None = None
        self._lock = Lock()

    def cosines(self, rows: Array) -> Array:
        with self._lock:
            if self._kept is None or not np.array_equal(rows, self._kept[0]):
                self._kept = None  # frees its memory first
                self._kept = rows, cosines(self.signals, rows)
            return self._kept[1]


def fit_spectrum(residual: Array, leverage: Array | float = 0.0) -> Spectrum:
    """The likeliest spectrum of cosine coefficients, of which a fit took the share `leverage`.

    A model soaks up slow noise, so ignoring the leverage would understate the gains' errors.
    """
    count = len(residual)
    starts, lags, shapes = _bands(count)
    freedom = np.maximum(np.add.reduceat(np.ones(count) - leverage, starts), 1e-3)
    power = np.add.reduceat(residual**2, starts) / freedom
    weights = white = np.eye(shapes.shape[1])[0] * (freedom @ power / freedom.sum())
    for damping in (1.0, 1.0, 1.0, 0.7, 0.7, 0.7, 0.5, 0.5, 0.5, 0.5):
        trust = np.sqrt(freedom) / (FLOOR + shapes @ weights)
        columns = shapes * trust[:, None]
        norms = np.linalg.norm(columns, axis=0)
        best = scipy.optimize.nnls(columns / norms, power * trust, maxiter=1000)[0] / norms
        weights = weights + 0.9 * damping * (best - weights)

    def deviance(weights: Array) -> float:
        level = FLOOR + shapes @ weights
        return freedom @ (np.log(level) + power / level)

    weights[0] = max(weights[0], LEAST_WHITE * white[0])
    return Spectrum(lags, weights if deviance(white) - deviance(weights) > COLOURED else white)


@lru_cache(maxsize=8)
def _bands(count: int) -> tuple[Array, Array, Array]:
    """Where each band of coefficients starts, the spectrum's lags, and its shapes by band."""
    starts = np.unique(np.geomspace(1, count, BANDS, endpoint=False).astype(int)) - 1
    lags = np.geomspace(0.5, count / 2, 12)
    rise = 2 - 2 * np.cos(frequencies(count))
    sums = np.array(
        [np.add.reduceat(_shape(k, lags, rise), starts) for k in range(2 + 2 * len(lags))]
    )
    return starts, lags, (sums / np.diff(starts, append=count)).T


def _shape(k: int, lags: Array, rise: Array) -> Array:
    """Part k of a spectrum. `rise` is the second part, that of differenced white noise."""
    if k < 2:
        return rise**k
    double, lag = divmod(k - 2, len(lags))
    return (1 / (1 + rise * lags[lag] ** 2)) ** (1 + double)


@dataclass(frozen=True)
class Weighting:
    """Turns the chosen `rows` of signals into independent values of unit noise variance.

    `start` holds signals whose sum, with standard normal weights, is the transient from the plant's
    unknown first state. They count as more noise, and so do the `echoes`. Rows on both sides of a
    gap count as neighbours.
    """

    rows: Array
    spectrum: Spectrum
    start: Transformed
    echoes: Array

    def __call__(self, signals: Array) -> Array:
        return self.weigh(cosines(signals, self.rows))

    def weigh(self, coefficients: Array) -> Array:
        """The same for signals whose cosine transform on `rows` is at hand, which it overwrites."""
        squares, _, directions = self._nuisance
        coefficients *= self._scale
        shares = (1 - (1 + squares) ** -0.5) / squares
        coefficients -= (coefficients @ directions.T * shares) @ directions
        return coefficients

    def deviance(self, residual: Array) -> float:
        """-2 log of the likelihood of `residual`, by which spectra can be compared."""
        spread = np.log1p(self._nuisance[0]).sum() - 2 * np.log(self._scale).sum()
        return float(np.sum(self(residual) ** 2) + spread)

    def settled(self, residual: Array) -> Array:
        """`residual` without the part that the first state explains."""
        squares, mixes, directions = self._nuisance
        white = cosines(residual, self.rows) * self._scale
        weights = mixes @ (directions @ white / (1 + squares))
        return residual - weights[: len(self.start.signals)] @ self.start.signals

    @cached_property
    def _scale(self) -> Array:
        return self.spectrum(frequencies(len(self.rows) - 1)) ** -0.5

    @cached_property
    def _nuisance(self) -> tuple[Array, Array, Array]:
        white = np.vstack([self.start.cosines(self.rows), cosines(self.echoes, self.rows)])
        white *= self._scale
        squares, mixes = np.linalg.eigh(white @ white.T)
        felt = squares > 1e-3 + 1e-13 * squares[-1]
        return squares[felt], mixes[:, felt], mixes[:, felt].T @ white

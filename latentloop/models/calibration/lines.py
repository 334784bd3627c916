"""Straight lines through paired measurements, after Estienne et al., Chimia 55:70 (2001)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentloop.models.plain import Array

# Methods that look at every pair of points use an even spread of this many.
MAX_PAIRED_POINTS = 2000
LEAST_MEDIAN_SLOPES = 2000
BIWEIGHT_TUNING = 4.685


@dataclass(frozen=True)
class Line:
    """y = intercept + slope * x."""

    intercept: float
    slope: float

    def residuals(self, x: Array, y: Array) -> Array:
        return y - self.intercept - self.slope * x


def ordinary(x: Array, y: Array) -> Line:
    """Least squares with all the error in y."""
    return _weighted(x, y, np.ones(len(x)))


def inverse(x: Array, y: Array) -> Line:
    """Least squares with all the error in x, solved for y."""
    flipped = ordinary(y, x)
    if flipped.slope == 0:
        raise ValueError("the two columns are uncorrelated, so no line relates them")
    return Line(-flipped.intercept / flipped.slope, 1 / flipped.slope)


def orthogonal(x: Array, y: Array, error_ratio: float = 1.0) -> Line:
    """Deming's line. `error_ratio` is the standard deviation of y's error over that of x's."""
    (xx, xy), (_, yy) = np.cov(x, y)
    slope = float(deming_slope(xx, xy, yy, error_ratio))
    return Line(float(y.mean() - slope * x.mean()), slope)


def deming_slope(xx: Array, xy: Array, yy: Array, error_ratio: float) -> Array:
    """The slope of the major axis, from sums of squares and products about the means."""
    angle = np.arctan2(2 * xy / error_ratio, xx - yy / error_ratio**2) / 2
    return error_ratio * np.tan(angle)


def single_median(x: Array, y: Array) -> Line:
    """Theil's line: the median of the slopes between all pairs of points."""
    spread = _spread(x, MAX_PAIRED_POINTS)
    slope = float(np.median(_pair_slopes(x[spread], y[spread])))
    return Line(float(np.median(y - slope * x)), slope)


def least_median(x: Array, y: Array) -> Line:
    """Rousseeuw's line: the middle of the narrowest band that holds over half of the points.

    The best slope is that of some pair of points. All pairs are tried for up to 63 points.
    """
    spread = _spread(x, MAX_PAIRED_POINTS)
    x, y = x[spread], y[spread]
    slopes = _pair_slopes(x, y)
    if len(slopes) > LEAST_MEDIAN_SLOPES:
        slopes = np.random.default_rng(0).choice(slopes, LEAST_MEDIAN_SLOPES, replace=False)
    offsets = np.sort(y - slopes[:, None] * x, axis=1)
    # Any two points fit exactly, so the band must hold three.
    held = max(len(x) // 2 + 1, 3)
    low, high = offsets[:, : len(x) - held + 1], offsets[:, held - 1 :]
    best = np.unravel_index(np.argmin(high - low), low.shape)
    return Line(float(low[best] + high[best]) / 2, float(slopes[best[0]]))


def biweight(x: Array, y: Array) -> Line:
    """Tukey's reweighted line, started at the least-median line, which leverage cannot pull."""
    line = least_median(x, y)
    limit = BIWEIGHT_TUNING * robust_scale(line.residuals(x, y), y)
    for _ in range(100):
        residuals = line.residuals(x, y)
        weights = np.clip(1 - (residuals / limit) ** 2, 0, None) ** 2
        if np.ptp(x[weights > 0]) == 0:
            break
        line = _weighted(x, y, weights)
        if np.abs(line.residuals(x, y) - residuals).max() < 1e-10 * limit:
            break
    return line


def robust_scale(residuals: Array, y: Array) -> float:
    """The standard deviation about a robust line, with Rousseeuw's small-sample factor."""
    # The line was chosen to suit half of the points, so the scale comes from just past that half.
    middle = np.sort(np.abs(residuals))[(len(residuals) + 1) // 2]
    scale = 1.4826 * (1 + 5 / (len(residuals) - 2)) * middle
    # Readings rounded to a coarse step can agree exactly on most rows, yet one step is no outlier.
    levels = np.unique(y)
    step, rounded = np.diff(levels).min(), len(levels) < len(y)
    return float(max(scale, step / np.sqrt(6) if rounded else 0.0, 1e-9 * np.ptp(y)))


METHODS: dict[str, Callable[[Array, Array], Line]] = {
    "ordinary": ordinary,
    "inverse": inverse,
    "orthogonal": orthogonal,
    "single-median": single_median,
    "least-median": least_median,
    "biweight": biweight,
}


def _weighted(x: Array, y: Array, weights: Array) -> Line:
    centre = np.average(x, weights=weights)
    slope, level = np.polyfit(x - centre, y, 1, w=np.sqrt(weights))
    return Line(float(level - slope * centre), float(slope))


def _pair_slopes(x: Array, y: Array) -> Array:
    apart = x[:, None] < x
    return (y - y[:, None])[apart] / (x - x[:, None])[apart]


def _spread(x: Array, count: int) -> Array:
    return np.argsort(x, kind="stable")[np.linspace(0, len(x) - 1, min(count, len(x))).astype(int)]

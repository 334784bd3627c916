"""Covariances and limits that hold on rows which the model has not seen."""

import numpy as np
from scipy.special import gammainccinv

from latentloop.models.plain import Array

_SHRINKAGES = np.array([1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0])


def check_rate(false_alarm_rate: float) -> None:
    if not 0 < false_alarm_rate < 1:
        raise ValueError(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate}")


def chi_square_limit(mean: Array, variance: Array, rate: float) -> Array:
    """The value that a scaled chi-square of these moments passes at `rate` (Box, 1954)."""
    mean = np.maximum(mean, 1e-12)
    variance = np.maximum(variance, 1e-6 * mean**2)
    return gammainccinv(mean**2 / variance, rate) * variance / mean


def held_out_limit(values: Array, terms: int, rate: float) -> float:
    """The limit for a sum of `terms` squares, from its values on rows that were held out."""
    mean = np.maximum(values.mean(), 1.0 / terms)
    # Autocorrelated values understate their spread, which cannot be below that of equal terms.
    limit = float(chi_square_limit(mean, np.maximum(values.var(), 2 * mean**2 / terms), rate))
    expected = len(values) * rate
    # The tail as observed counts for more the more rows lie in it, and at once if it is heavy.
    heavy = (values > limit).sum() > expected + 2 * np.sqrt(expected) + 1
    trust = expected / (expected + (1 if heavy else 50))
    return limit + trust * (float(np.quantile(values, 1 - rate)) - limit)


def shrink(covariances: list[Array], targets: list[Array], parts: list[Array]) -> list[Array]:
    """Blend covariances with their targets, by the share that best fits the held-out parts."""
    loss = np.zeros(len(_SHRINKAGES))
    for covariance, target, part in list(zip(covariances, targets, parts, strict=False))[::2]:
        whitener = np.linalg.inv(np.linalg.cholesky(target)).T
        variances, directions = np.linalg.eigh(whitener.T @ covariance @ whitener)
        squares = np.square(part @ whitener @ directions).mean(axis=0)
        blended = np.outer(1 - _SHRINKAGES, variances.clip(0)) + _SHRINKAGES[:, None]
        loss += (np.log(blended) + squares / blended).sum(axis=1)
    share = _SHRINKAGES[loss.argmin()]
    return [
        (1 - share) * own + share * target for own, target in zip(covariances, targets, strict=True)
    ]

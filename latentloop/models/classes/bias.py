"""How far the lab's results lie from a class model's estimates, now and at other settings.

    result - estimate = bias + terms @ weights + noise

The bias is a random walk that may also jump. This is the Kalman filter of that model, worked in one
piece from the latest results, so that it can be run afresh whenever the class model is refitted.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.linalg import lapack

from latentloop.models.plain import Array

# In standard deviations. Two such surprises in a row are a jump, and one alone is an outlier.
SURPRISE = 3.5
# The likeliest is taken: of these factors on the noise, and of these variances of a batch's drift.
_NOISES, _DRIFTS = (0.7, 1.0, 1.5, 2.3), (0.001, 0.03, 0.5)
_MOST_SURPRISES = 12


@dataclass(frozen=True)
class LabBias:
    """`mean` and `covariance` are of the present bias and then the weights.

    `jumped` has, for each result, how far the bias has jumped since.
    """

    mean: Array
    covariance: Array
    noise_sd: float
    jumped: Array


def fit_bias(
    misses: Array, noise_sd: float, batches: Array | None = None, terms: Array | None = None
) -> LabBias:
    """From the results less their estimates, oldest first. Each weight's prior is N(0, 1)."""
    count = len(misses)
    terms = np.zeros((count, 0)) if terms is None else terms / noise_sd
    prior = np.diag([noise_sd**2, *np.ones(terms.shape[1])])
    if not count:
        return LabBias(np.zeros(len(prior)), prior, noise_sd, np.zeros(0))
    ages = np.arange(count) if batches is None else np.maximum.accumulate(batches - batches[0])
    misses, fixed = np.clip(misses / noise_sd, -1e5, 1e5), 1 + terms @ terms.T
    walk, white = _of_walk(ages.astype(float)), np.eye(count)
    wander = {drift: drift * walk + white for drift in _DRIFTS}
    jumps, outliers = _surprises(misses, fixed + wander[_DRIFTS[1]])
    fixed += _of_walk(jumps.cumsum()) + outliers * white

    def tried(noise: float, drift: float) -> tuple[float, float, float, Array]:
        root = _root(fixed + noise**2 * wander[drift])
        errors = _whitened(root, misses)
        unlikely = errors @ errors + 2 * np.log(root.diagonal()).sum() + 4 * log(noise) ** 2
        return unlikely, noise, drift * noise**2, root

    fits = (tried(noise, drift) for noise in _NOISES for drift in _DRIFTS)
    _, noise, drift, root = min(fits, key=lambda fit: fit[0])
    shared = 1 + jumps.cumsum() + drift * ages  # the present bias's covariance with each result
    prior[0, 0] = noise_sd**2 * (shared[-1] + drift)
    links = np.column_stack([noise_sd * shared, terms])
    pulls, seen = lapack.dpotrs(root, misses, lower=1)[0], _whitened(root, links)
    sizes = noise_sd * jumps * pulls[::-1].cumsum()[::-1]
    return LabBias(
        links.T @ pulls, prior - seen.T @ seen, noise * noise_sd, sizes.sum() - sizes.cumsum()
    )


def _surprises(misses: Array, covariance: Array) -> tuple[Array, Array]:
    """The variance of a jump before each result, and the further variance of each outlier."""
    jumps, outliers = np.zeros((2, len(misses)))
    for _ in range(_MOST_SURPRISES):
        root = _root(covariance.copy())
        errors = _whitened(root, misses)
        if not len(odd := np.flatnonzero(np.abs(errors) > SURPRISE)):
            break
        at = odd[0]
        size = errors[at] * root[at, at]
        # What the next result would have missed by, had this one not been believed.
        after = root[at + 1, at : at + 2] @ errors[at : at + 2] if at + 1 < len(misses) else 0
        if after / size > 0.5:
            jumps[at] += size**2
            covariance[at:, at:] += size**2
        else:
            outliers[at] += size**2 / SURPRISE**2
            covariance[at, at] += size**2 / SURPRISE**2
    return jumps, outliers


def _of_walk(variances: Array) -> Array:
    """The covariance of a random walk that has these rising variances."""
    return np.minimum.outer(variances, variances)


# At these sizes, scipy's checks around LAPACK would take longer than the work.


def _root(covariance: Array) -> Array:
    """Cholesky's lower factor, which overwrites `covariance`."""
    root, failed = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the lab's results have no covariance")
    return root


def _whitened(root: Array, values: Array) -> Array:
    return lapack.dtrtrs(root, values, lower=1)[0]

"""A first estimate of one output's step responses, assuming only that they are smooth and settle.

This is FIR regression under the tuned-correlated (TC) kernel. In a basis of moving averages that
prior is diagonal, and windows that grow by a tenth each reach any settling time with few terms.
The evidence sets the prior and the noise spectrum.
"""

from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
from scipy.linalg import blas, lapack

from latentloop.models.dynamics.feedback import same_row_effects
from latentloop.models.dynamics.lags import past_means, widening
from latentloop.models.dynamics.noise import (
    Transformed,
    Weighting,
    cosines,
    fit_spectrum,
    frequencies,
)
from latentloop.models.dynamics.record import ScaledRecord
from latentloop.models.plain import Array
from latentloop.models.threads import mapped

GROWTH, COARSE_GROWTH = 1.1, 1.4
# The work grows with the square of the number of windows. With more than this many, a coarse
# estimate comes first, and the windows stay coarse beyond a few times its longest time scale.
MANY_WINDOWS, FINE_LAGS = 450, 4.0
# The prior was itself fitted to the data, so error bars come from one this many times as wide.
WIDER = 4.0
NOISE_ROUNDS = 6
PRIOR_ROUNDS = 4


class Windows:
    """Moving averages of the inputs over the last `knots` samples.

    A weighted sum of them is a model whose step responses are straight between the knots.
    """

    def __init__(self, U: Array, knots: Array) -> None:
        self.knots = knots
        # A last input that steps at the start stands for the unknown first state.
        self.averages = past_means(np.vstack([U.T, np.ones(len(U))]), self.knots)
        self.size = self.averages.size
        self.ramps = np.minimum(self.knots / self.knots[:, None], 1.0)
        self._by_knot = np.linalg.inv(self.ramps)
        self.cosines = Transformed(self.averages).cosines  # most outputs share their rows

    def regressors(self, rows: Array) -> Array:
        """The transform of what each knot of each step response adds to the output on `rows`."""
        return (self._by_knot @ self.cosines(rows)[:-1]).reshape(-1, len(rows) - 1)

    def outputs(self, steps: Array) -> Array:
        """Outputs x rows, for step responses as outputs x inputs x knots."""
        return np.tensordot(steps @ self._by_knot, self.averages[:-1])


@dataclass
class Misfit:
    """The weighted squared error of flattened step responses s: total - 2 pull·s + s·gram·s."""

    gram: Array
    pull: Array
    total: float

    @classmethod
    def of(cls, windows: Windows, y: Array, weighting: Weighting) -> "Misfit":
        columns, target = weighting.weigh(windows.regressors(weighting.rows)), weighting(y)
        return cls(columns @ columns.T, columns @ target, float(target @ target))

    def __call__(self, steps: Array) -> float:
        flat = steps.ravel()
        return float(self.total - flat @ (2 * self.pull - self.gram @ flat))

    def anchored(self, gains: Array, covariance: Array) -> "Misfit":
        """This misfit, plus the cost of straying from an estimate of the gains."""
        knots = len(self.pull) // len(gains)
        last, precision = slice(knots - 1, None, knots), np.linalg.pinv(covariance, hermitian=True)
        gram, pull = self.gram.copy(), self.pull.copy()
        gram[last, last] += precision
        pull[last] += precision @ gains
        return Misfit(gram, pull, float(self.total + gains @ precision @ gains))


@dataclass
class Smooth:
    """Step responses at the knots (inputs x knots), and what was learnt on the way to them.

    `prior` holds the prior variance of each window's weight, and `lag` is its time scale.
    `deviance` is -2 log of the evidence, by which other inputs can be compared with these.
    """

    steps: Array
    prior: Array
    lag: float
    weighting: Weighting
    deviance: float

    def posterior(self, misfit: Misfit, ramps: Array) -> tuple[Array, Array]:
        """The gains and their covariance, under another misfit."""
        inputs, knots = self.steps.shape
        half = ramps @ misfit.gram.reshape(inputs, knots, -1)
        gram = (half.reshape(-1, knots) @ ramps.T).reshape(misfit.gram.shape)
        root = _posterior_root(gram, WIDER * self.prior.ravel())
        # Every window has reached its whole weight by the last knot.
        gains = root.reshape(-1, inputs, knots).sum(axis=2)
        pull = misfit.pull.reshape(inputs, knots) @ ramps.T
        return root @ pull.ravel() @ gains, gains.T @ gains


class FirstEstimate:
    """The smooth estimate of each output of a record, once same-row effects are taken out.

    The search starts as if all were noise, which keeps drift from being taken for a slow response.
    It may then never find a response that is mostly slow. A `hopeful` one starts from white noise.
    """

    def __init__(self, record: ScaledRecord, hopeful: bool = False) -> None:
        self.record, self._hopeful = record, hopeful
        self.same_row = same_row_effects(record.U, record.Y)
        moves = np.diff(record.U, axis=0, prepend=record.U[:1])
        self.outputs = list((record.Y - moves @ self.same_row.T).T.copy())
        knots, coarse = (widening(len(record.U) / 2, each) for each in (GROWTH, COARSE_GROWTH))
        rough = []
        if len(knots) * record.U.shape[1] > MANY_WINDOWS:
            rough = self._fit(Windows(record.U, coarse), [])
            knots = knots[knots <= FINE_LAGS * max(smooth.lag for smooth in rough) + 10]
            knots = np.append(knots, coarse[coarse > GROWTH * knots[-1]])
        self.windows = Windows(record.U, knots)
        self.smooths = self._fit(self.windows, rough)

    def retry(self, i: int) -> Smooth:
        """Output i from the hopeful start. It is only a rival, as it may fit drift."""
        return fit_smooth(self.windows, True, self.outputs[i], None)

    def _fit(self, windows: Windows, rough: list[Smooth]) -> list[Smooth]:
        starts, fit = rough or repeat(None), partial(fit_smooth, windows, self._hopeful)
        return mapped(fit, self.outputs, starts, size=windows.size)


def fit_smooth(windows: Windows, hopeful: bool, y: Array, rough: Smooth | None) -> Smooth:
    """Fit the output `y` where it is known, from the prior and noise of any `rough` estimate."""
    rows = np.flatnonzero(~np.isnan(y))
    columns, target = windows.cosines(rows), cosines(y, rows)
    groups, knots = windows.averages.shape[:2]
    lags = np.geomspace(0.5, len(y) / 4, 40)
    profiles = _profiles(windows.knots, lags)
    choice = int(np.searchsorted(lags, rough.lag if rough else min(len(y) / 20, 100)))
    scales = np.append(rough.prior.sum(axis=1), 1.0) if rough else np.ones(groups)
    spectrum = rough.weighting.spectrum if rough else fit_spectrum(target)
    if hopeful and not rough:
        spectrum = spectrum.whitened
    for _ in range(NOISE_ROUNDS):
        reach = np.searchsorted(windows.knots, 12 * lags[choice] + 10)
        used = np.tile(np.arange(knots) < reach, groups)
        trust = spectrum(frequencies(len(target))) ** -0.5
        white = (columns[:, :reach] * trust).reshape(-1, len(target))
        gram, pull = white @ white.T, white @ (target * trust)
        mean, informed = np.zeros((2, groups * knots))
        for _ in range(PRIOR_ROUNDS):
            prior = np.outer(scales, profiles[choice]).ravel()[used]
            root = _posterior_root(gram, prior)
            mean[used] = root.T @ (root @ pull)
            informed[used] = np.maximum(1 - np.einsum("ij,ij->j", root, root) / prior, 0)
            choice, scales = _update_prior(
                mean.reshape(groups, knots), informed.reshape(groups, knots), profiles
            )
        deviance = np.sum((target * trust) ** 2) - mean[used] @ pull + np.log(prior).sum()
        deviance -= 2 * (np.log(trust).sum() + np.log(root.diagonal()).sum())
        spectrum = fit_spectrum(target - mean[used] @ white / trust, _leverage(root, white))
        if np.abs(np.log(spectrum(frequencies(len(target))) * trust**2)).max() < 0.5:
            break
    priors = np.outer(scales, profiles[choice])
    start = ((1 - windows.averages[-1]) * np.sqrt(priors[-1, :, None]))[profiles[choice] > 1e-9]
    steps = mean.reshape(groups, knots)[:-1] @ windows.ramps
    weighting = Weighting(rows, spectrum, Transformed(start), start[:0])
    return Smooth(steps, priors[:-1], float(lags[choice]), weighting, float(deviance))


def _profiles(knots: Array, lags: Array) -> Array:
    """For each lag, the prior variances of the windows' weights, which add up to 1."""
    decay = np.exp(-2 * np.append(0, knots) / lags[:, None])
    variances = -np.diff(decay) * knots**2
    return variances / variances.sum(axis=1, keepdims=True) + 1e-14


def _posterior_root(gram: Array, prior: Array) -> Array:
    """A lower triangle R for which R'R is the posterior covariance."""
    # The small multiple of the diagonal keeps rounding error from breaking the factorisation.
    precision = gram.copy()
    np.fill_diagonal(precision, gram.diagonal() * (1 + 1e-12) + 1 / prior)
    factor = lapack.dpotrf(precision.T, lower=1, overwrite_a=1)[0]
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def _leverage(root: Array, white: Array) -> Array:
    """The share of each coefficient that the fit takes. Quick ones are only needed on average."""
    count = white.shape[1]
    sampled = np.r_[: min(count, 200), 200:count:7]
    spread = blas.dtrmm(1.0, root, white[:, sampled], lower=1, overwrite_b=1)
    return np.interp(np.arange(count), sampled, np.einsum("ij,ij->j", spread, spread))


def _update_prior(mean: Array, informed: Array, profiles: Array) -> tuple[int, Array]:
    """MacKay's fixed-point step for the evidence, over one lag and a scale for each input."""
    counts = informed.sum(axis=1) + 1e-9
    scales = (1 / profiles) @ (mean**2).T / counts + 1e-12
    choice = int(np.argmin(np.log(scales) @ counts + np.log(profiles) @ informed.sum(axis=0)))
    best = scales[choice]
    # An input that seems idle keeps some prior, or its gain would come out as certainly zero.
    best[:-1] = np.maximum(best[:-1], 0.01 * best[:-1].max())
    return choice, best

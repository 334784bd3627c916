"""Fits one output's sections to every sample, weighted by its noise."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
import scipy  # It loads its subpackages on first use.

from latentloop.models.dynamics.descent import Prior, polish
from latentloop.models.dynamics.noise import Weighting, cosines, fit_spectrum, frequencies
from latentloop.models.dynamics.sections import (
    T1,
    T3,
    sensitivities,
    settling_time,
    step_responses,
    unused,
)
from latentloop.models.dynamics.structure import PRICE, Terms
from latentloop.models.plain import Array

# The flatter weightings to try, as white noise added in shares of the spectrum's peak.
FLATTER = (0.01, 0.1, 1.0)
# Mallows charges 2, but a flatter weighting chosen by chance lets drift into the gains.
NOISE_PRICE = 4.0
# A section that takes over this share of the record to answer rests on a few slow waves of it.
SLOW = 0.05


class Drive:
    """Runs step responses on the recorded inputs, starting at rest."""

    def __init__(self, U: Array) -> None:
        self.U = U
        self._spectra = lru_cache(8)(partial(scipy.fft.rfft, U.T))

    def times(self, sections: Array) -> Array:
        return np.arange(min(len(self.U), settling_time(sections)), dtype=float)

    def __call__(self, steps: Array, inputs: Array, added: int = 1) -> Array:
        """A row of outputs for each row of `steps`, which start at time 0, and its input.

        The first few rows are `added` up into one.
        """
        rows, length = len(self.U), steps.shape[1]
        size = scipy.fft.next_fast_len(rows + 128 * -(-length // 128), real=True)
        pulses = np.zeros((len(steps), size))
        pulses[:, :length] = steps
        pulses[:, 1:length] -= steps[:, :-1]
        spectra = scipy.fft.rfft(pulses, overwrite_x=True) * self._spectra(size)[inputs]
        spectra[added - 1] = spectra[:added].sum(axis=0)
        return scipy.fft.irfft(spectra[added - 1 :], size, overwrite_x=True)[:, :rows]

    def output(self, terms: Terms) -> Array:
        if not len(terms.inputs):
            return np.zeros(len(self.U))
        steps = step_responses(terms.sections, self.times(terms.sections))
        return self(steps, terms.inputs, len(steps))[0]

    def linearise(self, terms: Terms, free: Array) -> tuple[Array, Array]:
        """The output, and a row for its derivative by each `free` parameter."""
        steps, slopes = sensitivities(terms.sections, self.times(terms.sections))
        inputs = np.append(terms.inputs, terms.inputs[np.nonzero(free)[0]])
        signals = self(np.vstack([steps, slopes[free]]), inputs, len(steps))
        return signals[0], signals[1:]


@dataclass(frozen=True)
class Fit:
    """`terms` as a model of the output `y`, on the rows of `weighting`."""

    drive: Drive
    y: Array
    prior: Prior
    terms: Terms
    weighting: Weighting

    @cached_property
    def output(self) -> Array:
        return self.drive.output(self.terms)

    def weighted(self, weighting: Weighting) -> "Fit":
        return replace(self, weighting=weighting)

    def polished(self, steps: int) -> "Fit":
        """With the parameters in use improved by at most `steps` of descent."""
        inputs, free = self.terms.inputs, ~unused(self.terms.sections)
        if not len(inputs):
            return self

        def products_at(sections: Array) -> Array:
            output, slopes = self.drive.linearise(Terms(sections, inputs), free)
            white = self.weighting(np.vstack([self.y - output, slopes]))
            return white @ white.T

        sections = polish(products_at, self.terms.sections, free, self.prior, steps, 0.2)
        return replace(self, terms=Terms(sections, inputs))

    def new_weighting(self) -> Weighting:
        """The weighting with its noise spectrum estimated again from what the terms leave."""
        spectrum = fit_spectrum(self._unexplained(self.output), self._leverage())
        return replace(self.weighting, spectrum=spectrum)

    def without_drift(self) -> "Fit":
        """Without the slow sections that drift explains as well.

        A slow section takes the drift that it fits out of the noise's spectrum, and then seems
        certain. So each is compared with a fit that lacks it and has a spectrum of its own.
        """
        sections, best = self.terms.sections, self
        lags = np.exp(sections[:, [T1, T3]]).sum(axis=1)
        for index in np.flatnonzero(lags > SLOW * len(self.y))[::-1]:
            rival = replace(best, terms=best.terms.without(index))
            for _ in range(2):
                rival = rival.weighted(rival.new_weighting()).polished(5)
            price = PRICE * np.count_nonzero(~unused(sections[index]))
            if rival._deviance() < best._deviance() + price:
                best = rival
        return best

    def _deviance(self) -> float:
        return self.weighting.deviance(self.y - self.output)

    def for_free_run(self) -> "Fit":
        """The fit under the weighting, this or a flatter one, that promises the best free run.

        Weighting by the noise is best if the plant has the model's form. If not, it buys a good fit
        to quick changes with a poor one to slow ones. Each weighting is charged its free-run error
        plus the noise that it fits, as in Mallows' Cp. Flatter ones are biased under feedback.
        """
        spectrum = self.weighting.spectrum
        if not (len(self.terms.inputs) and spectrum.coloured):
            return self
        noise = spectrum(frequencies(len(self.weighting.rows) - 1))

        def risk(fit: Fit) -> float:
            error = np.sum(self._unexplained(fit.output) ** 2)
            return float(error + NOISE_PRICE * fit._leverage() @ noise)

        fits = [self]
        for share in FLATTER:
            flatter = replace(self.weighting, spectrum=spectrum.flatter(share))
            fits.append(fits[-1].weighted(flatter).polished(6))
        return min(fits, key=risk)

    def _unexplained(self, output: Array) -> Array:
        """The cosine coefficients of what `output` and the first state leave of `y`."""
        return cosines(self.weighting.settled(self.y - output), self.weighting.rows)

    def _leverage(self) -> Array:
        """The share of each cosine coefficient that the fit takes."""
        if not len(self.terms.inputs):
            return np.zeros(len(self.weighting.rows) - 1)
        free = ~unused(self.terms.sections)
        slopes = self.drive.linearise(self.terms, free)[1]
        precision = self.prior.precision[np.nonzero(free)[1]]
        white, covariance = laplace(slopes, precision, self.weighting)
        return np.vecdot(white.T @ covariance, white.T)


def laplace(slopes: Array, precision: Array, weighting: Weighting) -> tuple[Array, Array]:
    """The weighted slopes and the parameters' covariance."""
    white = weighting(slopes)
    curvature = white @ white.T + np.diag(precision)
    return white, np.linalg.inv(curvature * (1 + 1e-12 * np.eye(len(white))))

"""Fits one output's sections to every sample, and says how well their gains are known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import eigh

from latentloop.models.dynamics.descent import Prior, descend
from latentloop.models.dynamics.noise import Weighting, cosines, fit_spectrum, frequencies
from latentloop.models.dynamics.sections import (
    ABSENT,
    GAIN,
    LEAD,
    T1,
    T3,
    sensitivities,
    settling_time,
    step_responses,
    unused,
)
from latentloop.models.dynamics.structure import Response
from latentloop.models.plain import Array

# The prior size of a slow tail that the chosen orders may have missed, as a share of the gain.
TAIL = 0.05
# The prior size of a gain that was not seen, in standard deviations of output and input.
IDLE_GAIN_SD = 30.0
# An output that showed no response gives no time scale, so its lag is taken as this many samples.
IDLE_LAG = 20.0
# The flatter weightings to try, as white noise added in shares of the spectrum's peak.
FLATTER = (0.01, 0.1, 1.0)
# Mallows charges 2, but a flatter weighting chosen by chance lets drift into the gains.
NOISE_PRICE = 4.0


class Drive:
    """Runs step responses on the recorded inputs, starting at rest."""

    def __init__(self, U: Array) -> None:
        self.U = U
        self._spectra: dict[int, Array] = {}

    def times(self, sections: Array) -> Array:
        return np.arange(min(len(self.U), settling_time(sections)), dtype=float)

    def __call__(self, steps: Array, inputs: Array) -> Array:
        """A row of outputs for each row of `steps`, which start at time 0, and its input."""
        rows = len(self.U)
        size = next_fast_len(rows + 2 ** int(np.ceil(np.log2(steps.shape[1]))), real=True)
        if size not in self._spectra:
            self._spectra[size] = rfft(self.U.T, size)
        pulses = rfft(np.diff(steps, prepend=0), size)
        return irfft(pulses * self._spectra[size][inputs], size)[:, :rows]

    def output(self, response: Response) -> Array:
        if not len(response.inputs):
            return np.zeros(len(self.U))
        steps = step_responses(response.sections, self.times(response.sections))
        return self(steps, response.inputs).sum(axis=0)

    def linearise(self, response: Response, free: Array) -> tuple[Array, Array]:
        """The output, and a row for its derivative by each `free` parameter."""
        steps, slopes = sensitivities(response.sections, self.times(response.sections))
        inputs = np.append(response.inputs, response.inputs[np.nonzero(free)[0]])
        signals = self(np.vstack([steps, slopes[free]]), inputs)
        return signals[: len(steps)].sum(axis=0), signals[len(steps) :]


def polish(
    drive: Drive, y: Array, response: Response, weighting: Weighting, prior: Prior, steps: int
) -> Response:
    """Fit the parameters in use to the rows of `weighting`."""
    if not len(response.inputs):
        return response
    free = ~unused(response.sections)
    place = np.eye(free.size)[free.ravel()]

    def squares(x: Array) -> tuple[Array, Array, Array]:
        output, slopes = drive.linearise(Response(x.reshape(-1, 6), response.inputs), free)
        white = weighting(np.vstack([y - output, slopes]))
        products = white @ white.T
        return products[:1, 0], products[:1, 1:] @ place, (place.T @ products[1:, 1:] @ place)[None]

    x, tiled = response.sections.reshape(1, -1), prior.tiled(len(free))
    x, _ = descend(squares, x, free.reshape(1, -1), tiled, steps, 0.2)
    return Response(x.reshape(-1, 6), response.inputs)


def reweigh(
    drive: Drive, y: Array, response: Response, weighting: Weighting, prior: Prior
) -> Weighting:
    """The weighting with its noise spectrum estimated again from what `response` leaves."""
    left = _left(drive, y, response, weighting)
    return replace(
        weighting, spectrum=fit_spectrum(left, _leverage(drive, response, weighting, prior))
    )


def for_free_run(
    drive: Drive, y: Array, response: Response, weighting: Weighting, prior: Prior
) -> tuple[Response, Weighting]:
    """The response under the weighting, this or a flatter one, that promises the best free run.

    Weighting by the noise is best if the plant has the model's form. If not, it buys a good fit to
    quick changes with a poor one to slow ones. Each weighting is charged its free-run error plus
    the noise that it fits, as in Mallows' Cp. Flatter ones are biased under feedback.
    """
    if not (len(response.inputs) and weighting.spectrum.coloured):
        return response, weighting
    noise = weighting.spectrum(frequencies(len(weighting.rows) - 1))

    def risk(fit: tuple[Response, Weighting]) -> float:
        fitted_noise = _leverage(drive, *fit, prior) @ noise
        return float(np.sum(_left(drive, y, fit[0], weighting) ** 2) + NOISE_PRICE * fitted_noise)

    fits = [(response, weighting)]
    for share in FLATTER:
        flatter = replace(weighting, spectrum=weighting.spectrum.flatter(share))
        fits.append((polish(drive, y, fits[-1][0], flatter, prior, 6), flatter))
    return min(fits, key=risk)


def _left(drive: Drive, y: Array, response: Response, weighting: Weighting) -> Array:
    """The cosine coefficients of what `response` and the first state leave unexplained."""
    return cosines(weighting.settled(y - drive.output(response)), weighting.rows)


def _leverage(drive: Drive, response: Response, weighting: Weighting, prior: Prior) -> Array:
    """The share of each cosine coefficient that the fit takes."""
    if not len(response.inputs):
        return np.zeros(len(weighting.rows) - 1)
    free = ~unused(response.sections)
    slopes = drive.linearise(response, free)[1]
    white, covariance = _laplace(slopes, prior.precision[np.nonzero(free)[1]], weighting)
    return np.vecdot(white.T @ covariance, white.T)


def _laplace(slopes: Array, precision: Array, weighting: Weighting) -> tuple[Array, Array]:
    """The weighted slopes and the parameters' covariance."""
    white = weighting(slopes)
    curvature = white @ white.T + np.diag(precision)
    return white, np.linalg.inv(curvature * (1 + 1e-12 * np.eye(len(white))))


@dataclass
class Errors:
    """How the errors of one output's gains arise from its weighted noise.

    They are `influence` (inputs x weighted values) times that noise, plus what priors leave open.
    """

    covariance: Array
    influence: Array
    noise: Array
    weighting: Weighting


def gain_errors(
    drive: Drive, y: Array, response: Response, weighting: Weighting, prior: Prior
) -> Errors:
    """The gains' covariance by Laplace's method, in a model wider than the chosen one.

    The search dropped what the data could not prove, which may exist all the same. So every input
    gets a gain and a slow tail here.
    """
    n_inputs = drive.U.shape[1]
    residual = y - drive.output(response)
    idle = np.setdiff1d(np.arange(n_inputs), response.inputs)
    typical = ABSENT.copy()
    typical[T1] = prior.mean[T1] if len(response.inputs) else np.log(IDLE_LAG)
    tails = np.tile(ABSENT, (len(response.inputs), 1))
    tails[:, T1] = np.log(3 * np.exp(response.sections[:, [T1, T3]]).sum(axis=1))
    sections = np.vstack([response.sections, tails, np.tile(typical, (len(idle), 1))])
    inputs = np.concatenate([response.inputs, response.inputs, idle])
    free = ~unused(sections)
    free[len(tails) :, 1:] = False
    precision = np.tile(prior.precision, (len(sections), 1))
    sizes = TAIL * np.abs(response.sections[:, [GAIN, LEAD]]).max(axis=1, initial=1e-6)
    precision[len(tails) : 2 * len(tails), GAIN] = sizes**-2
    precision[2 * len(tails) :, GAIN] = IDLE_GAIN_SD**-2
    slopes = drive.linearise(Response(sections, inputs), free)[1]

    white, covariance = _laplace(slopes, precision[free], weighting)
    section, parameter = np.nonzero(free)
    to_gains = np.eye(n_inputs)[inputs[section]].T * (parameter == GAIN)
    influence, noise = to_gains @ covariance @ white, weighting(residual)
    # How far the wider model would move the gains counts as error too.
    shift = influence @ noise - to_gains @ covariance @ (precision * (sections - prior.mean))[free]
    spread = to_gains @ covariance @ to_gains.T + np.outer(shift, shift)
    if len(response.inputs):
        spread = _at_least(spread, _confusion(drive, response, weighting))
    return Errors(spread, influence, noise, weighting)


def _confusion(drive: Drive, response: Response, weighting: Weighting) -> Array:
    """The gains' covariance if every input had the shape of the strongest section.

    Inputs that move alike are told apart by their chosen shapes alone, which proves nothing.
    """
    strongest = response.sections[[np.abs(response.sections[:, GAIN]).argmax()]]
    strongest[:, [GAIN, LEAD]] = 1.0, 0.0
    inputs = np.arange(drive.U.shape[1])
    slopes = drive(step_responses(strongest, drive.times(strongest)), inputs)
    return _laplace(slopes, np.full(len(inputs), IDLE_GAIN_SD**-2), weighting)[1]


def _at_least(covariance: Array, least: Array) -> Array:
    """`covariance`, widened in the directions in which `least` is wider."""
    ratios, directions = eigh(covariance, least)
    back = least @ directions
    return covariance + back * np.maximum(1 - ratios, 0) @ back.T


def joint_covariance(errors: list[Errors]) -> Array:
    """The covariance of all gains, row by row. One disturbance may reach several outputs."""
    n_inputs = len(errors[0].covariance)
    joint = np.zeros((len(errors), n_inputs, len(errors), n_inputs))
    for i, one in enumerate(errors):
        for k, other in enumerate(errors):
            if np.array_equal(one.weighting.rows, other.weighting.rows):
                sizes = np.linalg.norm(one.noise) * np.linalg.norm(other.noise) + 1e-300
                joint[i, :, k] = one.noise @ other.noise / sizes * one.influence @ other.influence.T
        joint[i, :, i] = one.covariance
    return joint.reshape(len(errors) * n_inputs, -1)

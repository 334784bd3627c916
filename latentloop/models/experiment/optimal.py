"""Levels for an experiment that most reduce the error that a controller would feel.

The model's error is taken to lie in the size, speed and dead time of each of its responses. The
design minimises the variance that this leaves in the outputs, under the inputs that setpoint steps
call for. Those inputs are large where the gain is weak, so that is where the design pushes.
"""

import numpy as np
import scipy  # It loads its subpackages on first use.

from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array
from latentloop.models.threads import one_thread

ROUNDS = 30
CORNER = 0.15
"""Feedback is taken to remove errors slower than this share of the plant's lag."""


@one_thread()
def improve(levels: Array, hold: int, response: StepResponse, free: Array) -> Array:
    """Move `levels`, which are held for `hold` samples, downhill within ±1 and along `free`."""
    design = Design(response, free, np.repeat(levels, hold, axis=0))
    best, lowest = levels, np.inf
    levels = 0.3 * levels
    for stride in np.geomspace(1, 0.15, ROUNDS):
        cost, slope = design.cost(np.repeat(levels, hold, axis=0))
        if cost < lowest:
            best, lowest = levels, cost
        slope = slope.reshape(len(levels), hold, -1).sum(axis=1) @ free @ free.T
        levels = within_box(levels - stride * slope / (np.abs(slope).mean() + 1e-300), free)
    return best


def within_box(levels: Array, free: Array) -> Array:
    """Nearby levels that are within ±1 and lie along `free`."""
    for _ in range(3):
        levels = np.clip(levels, -1, 1) @ free @ free.T
    return levels / np.maximum(np.abs(levels).max(axis=1, keepdims=True), 1)


class Design:
    """The expected error after a stage, when data like `earlier` has been gathered before it."""

    def __init__(self, response: StepResponse, free: Array, earlier: Array) -> None:
        pulses = np.diff(response.steps[: 2 * response.settling + 2], axis=0) * response.scaling
        self._size = scipy.fft.next_fast_len(len(earlier) + len(pulses), real=True)
        # Outputs x inputs x shapes x frequencies.
        self._shapes = shapes = scipy.fft.rfft(_shapes(pulses, response.lags), self._size)
        noise = response.model.noise_sd
        self._noise = np.ones(response.n_outputs) if noise is None else noise / response.y_scale
        known = self._information(earlier)[0]
        ridge = 1e-6 * np.trace(known, axis1=1, axis2=2).max()
        self._known = known + ridge * np.eye(known.shape[1])

        plant = scipy.fft.rfft(pulses, self._size, axis=0) @ free
        demand = free @ _demand(plant, self._size, float(np.median(response.lags)))
        power = demand @ demand.conj().mT
        # One input at a time, or this would take memory in the cube of the plant's size.
        felt = [
            shapes[:, j] @ (shapes.conj() * row[:, None]).reshape(*known.shape[:2], -1).mT
            for j, row in enumerate(power.transpose(1, 2, 0))
        ]
        self._felt = np.concatenate(felt, axis=1).real

    def cost(self, U: Array) -> tuple[float, Array]:
        """The sum of the outputs' standard errors, and its slope against each entry of `U`."""
        information, regressors = self._information(U)
        covariance = np.linalg.inv(self._known + information)
        spreads = np.sqrt(np.sum(covariance * self._felt, axis=(1, 2))) + 1e-300
        pull = covariance @ self._felt @ covariance * (self._noise / spreads)[:, None, None]
        slopes = scipy.fft.rfft(pull @ regressors, self._size).reshape(self._shapes.shape)
        slope = scipy.fft.irfft((slopes * self._shapes.conj()).sum(axis=(0, 2)), self._size)
        return float(self._noise @ spreads), -slope[:, : len(U)].T

    def _information(self, U: Array) -> tuple[Array, Array]:
        """For each output, what `U` tells of its errors, and the regressors that this rests on."""
        spectra = self._shapes * scipy.fft.rfft(U.T, self._size)[:, None]
        raw = scipy.fft.irfft(spectra, self._size)[..., : len(U)].reshape(len(spectra), -1, len(U))
        # Offsets are estimated too, from this stage and as much again of earlier data.
        centred = raw - raw.mean(axis=2, keepdims=True) / 2
        return centred @ raw.mT, centred


def _shapes(pulses: Array, lags: Array) -> Array:
    """How each pulse response may be wrong: in size, speed, dead time, or by a lag it lacks."""
    pulses = pulses.transpose(1, 2, 0)
    times = np.arange(pulses.shape[2])
    lag = np.broadcast_to(np.exp(-times / lags[:, None, None]), pulses.shape)
    changes = np.diff([pulses * times, pulses], prepend=0)
    shapes = np.stack([pulses, *changes, lag], axis=2)
    return shapes / (np.linalg.norm(shapes, axis=3, keepdims=True) + 1e-300)


def _demand(plant: Array, size: int, lag: float) -> Array:
    """The spectrum of the inputs for a step in each setpoint, less what feedback puts right."""
    change = 1 - np.exp(-2j * np.pi * scipy.fft.rfftfreq(size))[:, None, None]
    effort = (0.02**2 + (0.01 * lag * np.abs(change)) ** 2) * np.eye(plant.shape[2])
    inverse = np.linalg.solve(plant.conj().mT @ plant + effort, plant.conj().mT)
    return inverse / (change + 1 / (CORNER * lag))

"""Settings for multi-loop PI control, from a model's frequency response."""

from dataclasses import dataclass

import numpy as np

from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array
from latentloop.models.threads import one_thread


@dataclass(frozen=True)
class PISettings:
    """For each input: its gain (0 if it is spare), its integral time and the output it follows."""

    gains: Array
    reset_samples: Array
    pairing: list[int]


class Loops:
    """The paired part of a plant under PI control, on a circle just outside the unit circle.

    There the integrators are finite and an inverse FFT gives the closed loop's time response.
    """

    def __init__(self, response: StepResponse, periods: int) -> None:
        self.outputs, self.inputs = pair(response.scaled_gain)
        self.n_inputs = response.n_inputs
        self.length = periods * len(response.steps)
        self.growth = np.exp(4 * np.arange(self.length) / self.length)
        pulses = np.diff(response.steps[:, self.outputs][:, :, self.inputs], axis=0, prepend=0)
        self.plant = np.fft.rfft(pulses / self.growth[: len(pulses), None, None], self.length, 0)
        self.angles = 2 * np.pi * np.fft.rfftfreq(self.length)
        self.summed = 1 / (1 - np.exp(-1j * self.angles) / self.growth[1])[:, None]
        self.signs = np.sign(response.gain[self.outputs, self.inputs])

    def return_difference(self, gains: Array, resets: Array) -> Array:
        return np.eye(len(gains)) + self.plant * (gains * (1 + self.summed / resets))[:, None]

    def is_stable(self, determinant: Array) -> bool:
        """Nyquist's criterion for a stable plant: the return difference does not circle zero."""
        # The integrators turn the phase faster than the grid follows, so they are divided out.
        phase = np.unwrap(np.angle(determinant / self.summed[:, 0] ** len(self.inputs)))
        return bool(abs(phase[-1] - phase[0]) < np.pi / 2)

    def settings(self, gains: Array, resets: Array) -> PISettings:
        all_gains, all_resets = np.zeros(self.n_inputs), np.full(self.n_inputs, np.inf)
        pairing = np.zeros(self.n_inputs, dtype=int)
        all_gains[self.inputs], all_resets[self.inputs] = gains, resets
        pairing[self.inputs] = self.outputs
        return PISettings(all_gains, all_resets, pairing.tolist())


def pair(gain: Array) -> tuple[Array, Array]:
    """The plant's own order if its relative gains allow it, otherwise those nearest to one."""
    relative = gain * np.linalg.pinv(gain).T
    if gain.shape[0] == gain.shape[1] and (np.diag(relative) > 0.3).all():
        return np.arange(len(gain)), np.arange(len(gain))
    from scipy.optimize import linear_sum_assignment  # slow to import, and the MPC needs none of it

    return linear_sum_assignment(np.abs(np.log(np.maximum(relative, 1e-30))))


def blt(response: StepResponse) -> PISettings:
    loops = Loops(response, periods=32)
    return loops.settings(*_detuned(loops))


def _detuned(loops: Loops) -> tuple[Array, Array]:
    """Ziegler-Nichols settings, detuned together until the log modulus peaks at 2 dB a loop."""
    own = np.diagonal(loops.plant, axis1=1, axis2=2) * loops.signs
    lag = -np.unwrap(np.angle(own), axis=0)
    crossover = np.argmax(lag >= np.pi - 1e-9, axis=0)
    crossover[crossover == 0] = len(lag) - 1
    gains = loops.signs / np.abs(own[crossover, np.arange(own.shape[1])]) / 2.2
    resets = 2 * np.pi / loops.angles[crossover] / 1.2

    def acceptable(factor: float) -> bool:
        determinant = np.linalg.det(loops.return_difference(gains / factor, resets * factor))
        peak = 20 * np.log10(np.abs(1 - 1 / determinant).max())
        return loops.is_stable(determinant) and peak <= 2 * len(gains)

    factor = next((f for f in 1.25 ** np.arange(25) if acceptable(f)), None)
    if factor is None or not loops.signs.all():
        raise ValueError("no multi-loop PI is stable on this model, whose loops interact too much")
    low = max(factor / 1.25, 1)
    for _ in range(8):
        middle = (low + factor) / 2
        low, factor = (low, middle) if acceptable(middle) else (middle, factor)
    return gains / factor, resets * factor


@one_thread()
def optimised(response: StepResponse, weights: Array) -> PISettings:
    from scipy.optimize import minimize

    start = np.array(_detuned(Loops(response, periods=32)))
    loops = Loops(response, periods=2)
    weights = weights[loops.outputs]
    # Steps are of equal weight, and late errors count for more, so that slow creep does not pay.
    steps = loops.summed[:, None] * weights[:, None] / weights
    kept = loops.length * 3 // 4

    def cost(change: Array) -> tuple[float, Array]:
        gains, resets = start * np.exp(change.reshape(2, -1))
        difference = loops.return_difference(gains, resets)
        inverse = np.linalg.inv(difference)
        errors = np.fft.irfft(inverse * steps, loops.length, axis=0)[:kept]
        prices = np.sign(errors) * loops.growth[:kept, None, None]
        total = np.vdot(prices, errors)
        # The slope against each loop's law at each frequency, as d(D⁻¹) = -D⁻¹ dD D⁻¹.
        pull = np.fft.rfft(prices, loops.length, axis=0).conj() * steps
        by_law = -np.einsum("wja,waj->wj", inverse @ pull.mT, inverse @ loops.plant)
        integral = gains * loops.summed / resets
        slope = np.fft.irfft(by_law * [gains + integral, -integral], loops.length, axis=1)[:, 0]
        unstable = not loops.is_stable(np.linalg.det(difference))
        return float(np.log(total)) + 10 * unstable, slope.ravel() / total

    bounds = [(-5, 3)] * start.size
    best = minimize(cost, np.zeros(start.size), method="SLSQP", jac=True, bounds=bounds, tol=1e-5)
    return loops.settings(*start * np.exp(best.x.reshape(2, -1)))

"""Fits a test signal into the room that the outputs have."""

import numpy as np
import scipy  # It loads its subpackages on first use.

from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array


def within_room(
    moves: Array, response: StepResponse, room: Array, free: Array
) -> tuple[Array, Array]:
    """Moves like these whose modelled effect stays within ± `room`, and that effect.

    The moves, which are in `response.u_scale` and along `free`, pass the filter (I + λ G*G)^-½,
    where G is the plant in shares of the room and λ is the least that will do. That takes off only
    the frequencies and directions in which the plant is strong, so the test becomes PRBS on the
    outputs there and stays PRBS on the inputs elsewhere. Row k of the effect follows move k.
    """
    count = len(moves)
    size = scipy.fft.next_fast_len(2 * count, real=True)
    pulses = np.diff(response.at(np.arange(count + 1)), axis=0) * response.u_scale
    plant = scipy.fft.rfft(pulses, size, axis=0) @ free

    def effect(along: Array) -> Array:
        return scipy.fft.irfft(
            plant @ scipy.fft.rfft(along, size, axis=0)[..., None], size, axis=0
        )[:count, :, 0]

    def excess(along: Array) -> float:
        return float(np.abs(effect(along) / room).max())

    along = moves @ free
    if excess(along) > 1:
        # An integrator's pulse never ends, and cutting it off short would leave ripples.
        tapered = pulses * np.exp(-3 * np.arange(count) / count)[:, None, None]
        shares = scipy.fft.rfft(tapered / room[:, None], size, axis=0) @ free
        squares, directions = np.linalg.eigh(shares.conj().mT @ shares)
        spectrum = directions.conj().mT @ scipy.fft.rfft(along, size, axis=0)[..., None]
        for weight in np.geomspace(1, 1e7, 41) / squares.max():
            kept = spectrum / np.sqrt(1 + weight * np.maximum(squares, 0))[..., None]
            along = scipy.fft.irfft(directions @ kept, size, axis=0)[:count, :, 0]
            if excess(along) <= 1:
                break
        along /= max(excess(along), np.abs(along @ free.T).max() / np.abs(moves).max(), 1)
    return along @ free.T, effect(along)

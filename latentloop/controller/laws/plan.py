"""The cost of a predictive step: horizons, blocks of moves and weights, all before any limit."""

import numpy as np

from latentloop.controller.laws.observer import Observer
from latentloop.models.plain import Array


def widening(end: int, growth: float) -> Array:
    """Whole numbers from 1 to about `end`: every one at first, then ever further apart."""
    numbers = [1]
    while numbers[-1] < end:
        numbers.append(max(numbers[-1] + 1, round(numbers[-1] * growth)))
    return np.array(numbers)


class Plan:
    """The inputs ramp through blocks that lengthen, and the outputs are scored until they settle.

    The unknowns are the rates in each block, along the columns of `free`. `weights` price the
    outputs' errors, and are zero for an output that is left free.
    """

    def __init__(self, observer: Observer, free: Array, weights: Array) -> None:
        response = observer.response
        ends = widening(max(response.settling // 2, 6), 1.4)
        points = widening(ends[-1] + response.settling, 1.12)
        self.blocks = np.diff(ends, prepend=0)
        self.forecast = observer.forecast(points)

        steps = response.model.step_response(points[-1] + 1) @ free
        ramps = np.cumsum(steps, axis=0)
        begun, ended = (np.maximum(points[:, None] - at, 0) for at in (ends - self.blocks, ends))
        effects = (ramps[begun] - ramps[ended]).transpose(0, 2, 1, 3)
        self.effects = effects.reshape(len(points), response.n_outputs, -1)

        prices = np.gradient(points)[:, None, None] * weights[:, None] ** 2
        pull = np.concatenate(prices * self.effects).T
        transient = self.forecast.copy()
        transient[:, :, observer.steady] = 0
        gain = response.gain @ free
        self.error_hessian = pull @ np.concatenate(self.effects)
        self.move_hessian = np.diag(np.repeat(self.blocks, free.shape[1])).astype(float)
        self.estimate_pull = pull @ np.concatenate(transient)
        self.shift_pull = pull @ np.tile(gain, (len(points), 1))

        self.target_pull = gain.T * weights**2
        self.target_hessian = self.target_pull @ gain + 1e-7 * np.eye(free.shape[1])
        self.move_weight = 0.05

    @property
    def hessian(self) -> Array:
        return self.error_hessian + self.move_weight * self.move_hessian

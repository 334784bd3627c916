"""The state of a running MPC, and the filter that keeps it in line with the measurements."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, eye_array
from scipy.sparse.linalg import splu

from latentloop.models.dynamics.response import Response
from latentloop.models.plain import Array

SLOWEST, FASTEST = 0.03, 0.8
"""The range of the share of each prediction error that is taken for a real disturbance."""

SURE = 0.03
DRIFT = 0.25
"""How much of a disturbance is expected to go on growing, as a load that passes the lags does."""

FORGETTING = 0.05


@dataclass
class MPCState:
    """All that an `MPC` has learnt while running. `to_plain` and `from_plain` carry it."""

    u: Array
    """The latest input, which the estimate does not include yet."""
    inputs: Array
    """The inputs before it, oldest first, from which a new model's state is rebuilt."""
    estimate: Array
    """The model's transient, the part of the disturbance still to come, and the steady output."""
    errors: Array
    """For each output: the last prediction error, and running means of its square and of its
    product with the one before."""
    seen: Array
    """How many good readings each output has had."""
    u_scale: Array
    """The typical change of each input, taken from the limits at the start."""
    version: int = 1


class Observer:
    """Splits each prediction error into noise and a disturbance that steps or creeps.

    Errors that are white are noise, and errors that follow each other are a disturbance or a wrong
    model. So the gain rises with their autocorrelation, which needs no noise level and no units.
    """

    def __init__(self, response: Response) -> None:
        self.response = response
        self._A, B, self._C = response.model.state_space
        order, n_outputs = len(self._A), response.n_outputs
        self.size = order + 2 * n_outputs
        self.pending, self.steady = slice(order, -n_outputs), slice(-n_outputs, None)
        self.fading = np.exp(-1 / response.lags)
        trust = 1 / (1 + (response.miss(np.eye(response.n_inputs)) / SURE) ** 2)
        self._reach = trust * DRIFT / (1 - self.fading)
        self._output = self.forecast(np.zeros(1, dtype=int))[0]
        self._transition = np.diag(np.r_[np.zeros(order), self.fading, np.ones(n_outputs)])
        self._transition[:order, :order] = self._A
        # The model's state is kept as its distance from where the last input will take it.
        self._kick = B - np.linalg.solve(np.eye(order) - self._A, B)
        self._move = np.vstack([self._kick, 0 * response.gain, response.gain])

    def forecast(self, ahead: Array) -> Array:
        """The maps from the estimate to the outputs so many samples ahead, if no input moves."""
        identity = np.eye(self.response.n_outputs)
        free, now, maps = self._C, 0, []
        for sample in ahead:
            for _ in range(sample - now):
                free = free @ self._A
            now = sample
            maps.append(np.hstack([free, -identity * self.fading**sample, identity]))
        return np.array(maps)

    def at_rest(self, u: Array) -> MPCState:
        response = self.response
        estimate = np.zeros(self.size)
        estimate[self.steady] = response.model.y0 + response.gain @ (u - response.model.u0)
        inputs = np.tile(u, (response.settling + 1, 1))
        errors, seen = np.zeros((3, response.n_outputs)), np.zeros(response.n_outputs)
        return MPCState(u, inputs, estimate, errors, seen, response.u_scale)

    def update(self, state: MPCState, y: Array) -> None:
        """Advance one sample under `state.u` and take in the readings that are finite."""
        inputs = state.inputs
        estimate = self._transition @ state.estimate + self._move @ (state.u - inputs[-1])
        inputs[:-1] = inputs[1:]
        inputs[-1] = state.u

        error = y - self._output @ estimate
        good = np.isfinite(error)
        error[~good] = 0
        state.seen += good
        last, power, lagged = state.errors
        # The first reading only finds the level, and says nothing about noise.
        news = error * (state.seen > 1)
        power += FORGETTING * (news * news - power)
        lagged += FORGETTING * (news * last - lagged)
        last[:] = news
        correlation = np.maximum(lagged / (power + 1e-300), 0)
        share = SLOWEST + (FASTEST - SLOWEST) * np.minimum(correlation * correlation, 1)
        creep = self.creep(share) * news
        estimate[self.pending] += creep
        estimate[self.steady] += creep + np.maximum(share, 1 / np.maximum(state.seen, 1)) * error
        state.estimate = estimate

    def creep(self, share: Array | float) -> Array:
        """The disturbance still to come, for each unit of error, by the alpha-beta rule."""
        return self._reach * share * share / (2 - share)

    def spectra(self, z: Array) -> tuple[Array, Array]:
        """At each z, the maps to the estimate from the moves, and from what the model misses.

        The second is for the highest gain, at which the loop is least robust.
        """
        transition, identity = csc_array(self._transition), eye_array(self.size, format="csc")
        move = self._move.astype(complex)
        from_moves = np.array([splu(at * identity - transition).solve(move) for at in z])
        back, creep = 1 / z[:, None], self.creep(FASTEST)
        pending, steady = creep / (1 - self.fading * back), (creep + FASTEST) / (1 - back)
        error = 1 / (1 + back * (steady - self.fading * pending))
        each = np.eye(len(creep))
        from_misses = np.zeros((len(z), self.size, len(each)), dtype=complex)
        from_misses[:, self.pending] = (pending * error)[:, None] * each
        from_misses[:, self.steady] = (steady * error)[:, None] * each
        return from_moves, from_misses

    def adopt(self, state: MPCState, old: "Observer") -> None:
        """Rebuild `state` for this model, so that the estimate of the present output stays put."""
        response = self.response
        inputs = np.pad(state.inputs, [(response.settling, 0), (0, 0)], mode="edge")
        transient = np.zeros(len(self._A))
        for move in np.diff(state.inputs, axis=0):
            transient = self._A @ transient + self._kick @ move
        pending = state.estimate[old.pending]
        steady = old._output @ state.estimate - self._C @ transient + pending
        state.estimate = np.r_[transient, pending, steady]
        state.inputs = inputs[-response.settling - 1 :].copy()

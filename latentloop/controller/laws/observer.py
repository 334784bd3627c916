"""The state of a running MPC, and the filter that keeps it in line with the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import block_diag, csc_array, eye_array
from scipy.sparse.linalg import splu

from latentloop.controller.laws.swings import Swings
from latentloop.controller.laws.trial import Trial
from latentloop.models.dynamics.response import Response
from latentloop.models.dynamics.statespace import DENSE
from latentloop.models.plain import Array

SLOWEST, FASTEST = 0.03, 0.6
"""The range of the share of each prediction error that is taken for a real disturbance."""

DRIFT = 0.12
"""How much a disturbance is expected to go on growing, as a load that passes the lags does."""

SURE = 0.03
"""The model's expected miss at which `DRIFT` is halved, since it would extrapolate that too."""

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
    """For each output: the count of good readings, the last prediction error, and running means
    of its square and of its product with the one before."""
    u_scale: Array
    """The typical change of each input, taken from the limits at the start."""
    trial: Trial = field(default_factory=Trial)
    """What is known so far about the sign of a doubtful gain direction."""
    swings: Swings = field(default_factory=Swings)
    """Whether the inputs go on swinging."""
    version: int = 1


class Observer:
    """Splits each prediction error into noise and a disturbance that steps or creeps.

    Errors that are white are noise, and errors that follow each other are a disturbance or a wrong
    model. So the gain rises with their autocorrelation, which needs no noise level and no units.
    """

    def __init__(self, response: Response) -> None:
        self.response = response
        A, B, C = response.model.state_space
        order, n_outputs = len(A), response.n_outputs
        self.size = order + 2 * n_outputs
        self.pending, self.steady = slice(order, -n_outputs), slice(-n_outputs, None)
        self.fading = np.exp(-1 / response.lags)
        trust = 1 / (1 + (response.miss(np.eye(response.n_inputs)) / SURE) ** 2)
        self._reach = trust * DRIFT / (1 - self.fading)
        slowest = np.minimum(SLOWEST, 0.7 / response.lags)
        self._settings = list(zip(slowest.tolist(), self._reach.tolist(), strict=True))

        identity = np.eye(n_outputs)
        self.output = np.hstack([C, -identity, identity])
        A = csc_array(A)
        transition = block_diag([A, csc_array(np.diag(self.fading)), identity], format="csr")
        self._transition = transition.toarray() if self.size <= DENSE else transition
        # The model's state is kept as its distance from where the last input will take it.
        kick = B - splu(eye_array(order, format="csc") - A).solve(B)
        self._move = np.vstack([kick, 0 * response.gain, response.gain])

    def forecast(self, ahead: Array) -> Iterator[Array]:
        """The maps from the estimate to the outputs so many samples ahead, if no input moves.

        They come one at a time, because together they can take gigabytes.
        """
        transposed, columns = self._transition.T, self.output.T
        for gap in np.diff(ahead, prepend=0):
            for _ in range(gap):
                columns = transposed @ columns
            yield columns.T

    def outputs(self, state: MPCState) -> Array:
        """The estimate of the present outputs."""
        return self.output.dot(state.estimate)

    def effect(self, state: MPCState) -> Array:
        """The part of the present outputs that the model puts down to the inputs."""
        transient = self.output[:, : self.pending.start] @ state.estimate[: self.pending.start]
        return transient + self.response.gain @ state.inputs[-1]

    def at_rest(self, u: Array) -> MPCState:
        response = self.response
        estimate = np.zeros(self.size)
        estimate[self.steady] = response.model.y0 + response.gain @ (u - response.model.u0)
        inputs = np.tile(u, (response.settling + 1, 1))
        return MPCState(u, inputs, estimate, np.zeros((response.n_outputs, 4)), response.u_scale)

    def update(self, state: MPCState, y: Array) -> None:
        """Advance one sample under `state.u` and take in the readings that are finite."""
        inputs = state.inputs
        estimate = self._transition.dot(state.estimate) + self._move.dot(state.u - inputs[-1])
        inputs[:-1] = inputs[1:]
        inputs[-1] = state.u

        # Plain floats, because numpy's overhead would be most of the work at this size.
        errors = (y - self.output.dot(estimate)).tolist()
        records, creeps, jumps = state.errors.tolist(), [], []
        for error, record, (slowest, reach) in zip(errors, records, self._settings, strict=True):
            creep = jump = 0.0
            if abs(error) < 1e100:  # not NaN, and its square is finite
                seen, last, power, lagged = record
                # The first reading only finds the level, and says nothing about noise.
                news = error if seen else 0.0
                power += FORGETTING * (news * news - power)
                lagged += FORGETTING * (news * last - lagged)
                record[:] = seen + 1, news, power, lagged
                correlation = min(lagged / power, 1) if lagged > 0 < power else 0
                share = slowest + (FASTEST - slowest) * correlation**3
                creep = reach * _slope_share(share) * news
                jump = creep + max(share, 1 / (seen + 1)) * error
            creeps.append(creep)
            jumps.append(jump)
        estimate[self.pending.start :] += creeps + jumps
        state.estimate, state.errors = estimate, np.array(records)

    def spectra(self, z: Array) -> tuple[Array, Array]:
        """At each z, the maps to the estimate from the moves, and from what the model misses.

        The second is for the highest gain, at which the loop is least robust.
        """
        transition, identity = csc_array(self._transition), eye_array(self.size, format="csc")
        move = self._move.astype(complex)
        from_moves = np.array([splu(at * identity - transition).solve(move) for at in z])
        back, creep = 1 / z[:, None], self._reach * _slope_share(FASTEST)
        pending, steady = creep / (1 - self.fading * back), (creep + FASTEST) / (1 - back)
        error = 1 / (1 + back * (steady - self.fading * pending))
        each = np.eye(len(creep))
        from_misses = np.zeros((len(z), self.size, len(each)), dtype=complex)
        from_misses[:, self.pending] = (pending * error)[:, None] * each
        from_misses[:, self.steady] = (steady * error)[:, None] * each
        return from_moves, from_misses

    def adopt(self, state: MPCState, old: "Observer") -> None:
        """Rebuild `state` for this model, so that the estimate of the present output stays put."""
        estimate = np.zeros(self.size)
        for move in np.diff(state.inputs, axis=0):
            estimate = self._transition @ estimate + self._move @ move
        estimate[self.pending] = state.estimate[old.pending]
        estimate[self.steady] += old.outputs(state) - self.output @ estimate
        memory = self.response.settling + 1
        state.inputs = np.pad(state.inputs, [(memory, 0), (0, 0)], mode="edge")[-memory:].copy()
        state.estimate = estimate


def _slope_share(share: float) -> float:
    """The share of an error that goes to the slope, by Benedict and Bordner's alpha-beta rule."""
    return share * share / (2 - share)

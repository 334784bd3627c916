"""The estimate layer: a Kalman filter over the model's states and the disturbances."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import block_array, csc_array, diags_array, eye_array
from scipy.sparse.linalg import splu

from latentloop.controller.laws.cycling import Cycling
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.dynamics.statespace import DENSE, split_integrators
from latentloop.models.plain import Array

SPEEDS = np.geomspace(0.02, 0.64, 6)
"""How far a disturbance may step in a sample, in standard deviations of the noise."""

LOAD = 0.4
"""At the speed s, a load changes an output's slope by this times s² in a sample."""

WHITE, PER_SPEED = 0.1, 1 / 12
"""The autocorrelation that white errors reach by chance, and how much more calls for each speed."""

LOAD_LAG = 15.0
"""The longest lag of a load at one output. Slower loads are taken to come through the inputs:
one output's first slope, drawn out for long, would call for moves that no plant could make."""

MOST_AFTER_GAP = 0.6
"""The largest share of its error that one reading after a gap is trusted with."""

SLOWEST_WITH_RAMPS = 2
MOST_ROUNDS = 3000

FORGETTING = 0.05
"""The weight of each new error in that autocorrelation."""


@dataclass
class MPCState:
    """All that an `MPC` has learnt while running. `to_plain` and `from_plain` carry it."""

    u: Array
    """The latest input, which the estimate does not include yet."""
    inputs: Array
    """The inputs before it, oldest first, from which a new model's state is rebuilt."""
    estimate: Array
    """The model's transient, then for each output the load still to come and the steady value.
    An integrating output has its slope and its level in their places."""
    errors: Array
    """For each output: the count of good readings, the last prediction error, and running means
    of its square and of its product with the one before."""
    u_scale: Array
    """The typical change of each input, taken from the limits at the start."""
    fastest: int = 3
    """The highest of the estimator's `SPEEDS` that the tuning allows."""
    levels: Array | None = None
    """Where the integrating outputs are held while they have no setpoint."""
    measured: Array | None = None
    """The latest readings of the measured disturbances."""
    gaps: Array | None = None
    """For how many samples each output has had no reading, while any has none."""
    tested: Array | None = None
    """During a test: the share of the estimate that its moves caused, and then its latest move."""
    cycling: Cycling = field(default_factory=Cycling)
    version: int = 1


class Estimator:
    """Splits each prediction error into noise, loads at the inputs, and loads at the outputs.

    Errors that are white are noise, and errors that follow each other are a disturbance or a wrong
    model. So their autocorrelation sets how lively the disturbances are taken to be, which needs
    no units. There is a steady-state gain for each of the `SPEEDS`.
    """

    def __init__(self, response: StepResponse, feedforward: DynamicModel | None = None) -> None:
        self.response, model = response, response.model
        (A, B, C), ramps, asymptote = model.state_space, response.integrating, model.asymptote
        if feedforward is not None:  # its inputs are like ours, except that others move them
            more = feedforward.state_space
            A, B, C = block_diag(A, more.A), block_diag(B, more.B), np.hstack([C, more.C])
            asymptote = np.concatenate([asymptote, feedforward.asymptote], axis=2)
        order, n_outputs = len(A), response.n_outputs
        self.size = order + 2 * n_outputs
        self.pending, self.steady = slice(order, -n_outputs), slice(-n_outputs, None)
        self._fading = np.where(ramps, 1, np.exp(-1 / np.minimum(response.lags, LOAD_LAG)))
        self.output = np.hstack([C, -np.diag(1.0 * ~ramps), np.eye(n_outputs)])
        self.settled = np.hstack([0 * C, np.diag(response.ramp_samples * ramps), np.diag(~ramps)])
        """From the estimate to where each output settles, or to how far it ramps."""
        settling, moves = self._after_a_move(A, B, *asymptote)
        self.move, self.measured_load = map(np.copy, np.hsplit(moves, [response.n_inputs]))
        transition = block_array(
            [
                [settling, None, None],
                [None, diags_array(self._fading), None],
                [None, diags_array(1.0 * ramps), eye_array(n_outputs)],
            ],
            format="csr",
        )
        self.transition = transition.toarray() if self.size <= DENSE else transition
        # The states of the dead times only repeat inputs, so there is nothing to learn of them.
        self._learnt = np.r_[: len(model.undelayed.A), order : self.size]
        learning = transition[self._learnt][:, self._learnt]
        self._learning = learning.toarray() if self.size <= DENSE else learning
        # An error in a slope piles up in the level, so it must not be averaged for long.
        self.slowest = SLOWEST_WITH_RAMPS if ramps.any() else 0
        self._gains: dict[int, Array] = {}
        self._precisions = (self._noise**-2).tolist()

    def _after_a_move(
        self, A: Array, B: Array, offset: Array, slope: Array
    ) -> tuple[csc_array, Array]:
        """The dynamics without their integrators, and what a move adds to the estimate.

        The model's state is kept as its distance from where the last input will take it.
        """
        settling = csc_array(A)
        if self.response.integrating.any():
            projector, ends, _ = split_integrators(A, B)
            settling = csc_array(A - projector)
        else:
            ends = splu(eye_array(len(A), format="csc") - settling).solve(B)
        return settling, np.vstack([-(settling @ ends), slope, offset + slope])

    def gain(self, speed: int) -> Array:
        """The Kalman gain for `SPEEDS[speed]`."""
        if speed not in self._gains:
            steps, loads = self._disturbances
            noise, rate = self._noise, SPEEDS[speed]
            seen = self.output[:, self._learnt] / noise[:, None]
            shocks = np.hstack([rate * steps, LOAD * rate**2 * loads])
            self._gains[speed] = gain = np.zeros((self.size, len(seen)))
            gain[self._learnt] = _kalman_gain(self._learning, seen, shocks) / noise
        return self._gains[speed]

    @cached_property
    def _noise(self) -> Array:
        """The sensors' noise. Only ratios matter, and none is believed to be over ten."""
        noise, scale = self.response.model.noise_sd, self.response.y_scale
        if noise is None or not noise.all():
            return scale
        shares = noise / scale
        return scale * np.clip(shares / np.exp(np.log(shares).mean()), 10**-0.5, 10**0.5)

    @cached_property
    def _disturbances(self) -> tuple[Array, Array]:
        """A column for each unit step of an output, and for each load that gives a unit slope."""
        response, noise, ramps = self.response, self._noise, self.response.integrating
        A, B, C = response.model.undelayed
        offset = C @ split_integrators(A, B)[1] if ramps.any() else response.gain
        at_inputs = self._after_a_move(A, B, offset, response.slope)[1]
        rises = np.abs(np.diff(response.steps, axis=0)).max(axis=0) / noise[:, None]
        at_inputs = at_inputs / np.where(rises.any(axis=0), rises.max(axis=0), np.inf)
        lagged = np.diag(noise / np.where(ramps, 1, 1 - self._fading))
        none = np.zeros((len(A), len(noise)))
        loads = np.hstack([at_inputs, 0.5 * np.vstack([none, lagged, lagged])])
        steps = np.vstack([none, 0 * lagged, np.diag(noise)])
        return steps, loads

    def forecast(self, ahead: Array) -> Iterator[Array]:
        """The maps from the estimate to the outputs so many samples ahead, if no input moves.

        They come one at a time, because together they can take gigabytes.
        """
        transposed, columns = self.transition.T, self.output.T
        for gap in np.diff(ahead, prepend=0):
            for _ in range(gap):
                columns = transposed @ columns
            yield columns.T

    def at_rest(self, u: Array) -> MPCState:
        response, ramps = self.response, self.response.integrating
        estimate, moved = np.zeros(self.size), u - response.model.u0
        estimate[self.pending] = response.slope @ moved
        estimate[self.steady] = response.model.y0 + response.gain @ moved * ~ramps
        inputs = np.tile(u, (response.settling + 1, 1))
        return MPCState(u, inputs, estimate, np.zeros((response.n_outputs, 4)), response.u_scale)

    def advance(self, estimate: Array, move: Array) -> Array:
        return self.transition.dot(estimate) + self.move.dot(move)

    def update(self, state: MPCState, y: Array, measured: Array | None) -> None:
        """Advance one sample under `state.u` and take in the readings that are finite."""
        inputs = state.inputs
        estimate = self.advance(state.estimate, state.u - inputs[-1])
        inputs[:-1] = inputs[1:]
        inputs[-1] = state.u
        if measured is not None:
            before = measured if state.measured is None else state.measured
            state.measured = np.where(np.isfinite(measured), measured, before)
            estimate += self.measured_load.dot(np.nan_to_num(state.measured - before, posinf=0))

        # Plain floats, because numpy's overhead would be most of the work at this size.
        errors, records = (y - self.output.dot(estimate)).tolist(), state.errors.tolist()
        pooled_power, pooled_lagged, absent = 0.0, 0.0, []
        for output, (error, record) in enumerate(zip(errors, records, strict=True)):
            seen, last, power, lagged = record
            if not abs(error) < 1e100:  # NaN, or its square is not finite
                errors[output] = 0.0
                absent.append(output)
                continue
            if seen < 1 / SPEEDS[0]:  # the first readings only find the level
                estimate[output - len(errors)] += error / (seen + 1)
                errors[output] = error = error * seen / (seen + 1)
            power += FORGETTING * (error * error - power)
            lagged += FORGETTING * (error * last - lagged)
            record[:] = seen + 1, error, power, lagged
            pooled_power += power * self._precisions[output]
            pooled_lagged += lagged * self._precisions[output]
        correlation = pooled_lagged / pooled_power if pooled_power else 0.0
        speed = int(min(max((correlation - WHITE) / PER_SPEED, self.slowest), state.fastest))
        gain = self.gain(speed)
        if absent or state.gaps is not None:
            gain = self._after_gaps(state, gain, absent)
        state.estimate, state.errors = estimate + gain.dot(errors), np.array(records)

    def _after_gaps(self, state: MPCState, gain: Array, absent: list[int]) -> Array:
        """The gain for readings that stand for several samples each, as a slow analyser's do.

        Each takes up as much of its error as that many readings would have. It says little of a
        slope, so all that goes to the output's level.
        """
        gaps = np.zeros(gain.shape[1]) if state.gaps is None else state.gaps
        missing = np.isin(np.arange(len(gaps)), absent)
        state.gaps = (gaps + 1) * missing if absent else None
        if not (late := np.flatnonzero(gaps * ~missing)).size:
            return gain
        gain, samples = gain.copy(), gaps[late] + 1
        shares = np.vecdot(self.output[late], gain.T[late])
        gain[:, late] /= samples
        wanted = np.minimum(1 - (1 - shares) ** samples, np.maximum(shares, MOST_AFTER_GAP))
        gain[self.size - len(gaps) + late, late] += wanted - shares / samples
        return gain

    def from_moves(self, z: Array) -> Array:
        """At each z, the map from the moves to the estimate."""
        transition, identity = csc_array(self.transition), eye_array(self.size, format="csc")
        move = self.move.astype(complex)
        return np.array([splu(at * identity - transition).solve(move) for at in z])

    def from_misses(self, z: Array, speed: int) -> Array:
        """At each z, the map to the estimate from what the model misses in the outputs."""
        gain, seen = self.gain(speed)[self._learnt], self.output[:, self._learnt]
        closed = csc_array(self._learning)
        identity = eye_array(len(gain), format="csc")
        maps = np.zeros((len(z), self.size, len(seen)), dtype=complex)
        for row, at in zip(maps, z, strict=True):
            from_errors = splu(identity - closed / at).solve(gain.astype(complex))
            predicted = seen @ (closed @ from_errors) / at
            row[self._learnt] = from_errors @ np.linalg.inv(np.eye(len(seen)) + predicted)
        return maps

    def adopt(self, state: MPCState, old: "Estimator") -> None:
        """Rebuild `state` for this model, keeping the estimate of each output and its slope."""
        estimate = np.zeros(self.size)
        for move in np.diff(state.inputs, axis=0):
            estimate = self.advance(estimate, move)
        now, soon = (
            self.response.model.straightened(old.response.model.bent(old.output @ theirs))
            - self.output @ ours
            for theirs, ours in [
                (state.estimate, estimate),
                (old.transition @ state.estimate, self.transition @ estimate),
            ]
        )
        ramps = self.response.integrating
        pending = (soon - now) / np.where(ramps, 1, 1 - self._fading)
        estimate[self.pending] += pending
        estimate[self.steady] += now + pending * ~ramps
        memory = self.response.settling + 1
        state.inputs = np.pad(state.inputs, [(memory, 0), (0, 0)], mode="edge")[-memory:].copy()
        state.estimate, state.tested = estimate, None


def _kalman_gain(F: Array, C: Array, shocks: Array) -> Array:
    """The steady gain for z' = F z + shocks w and y = C z + v, with w and v of unit variance.

    Chandrasekhar's recursion follows only the change of the covariance, whose rank is that of
    `shocks`. A Riccati solver takes minutes for a large unit, and fails on hidden modes.
    """
    change, weights = shocks, np.eye(shocks.shape[1])
    cross, spread, inverse = np.zeros(C.T.shape), np.eye(len(C)), np.eye(len(C))
    for _ in range(MOST_ROUNDS):
        seen = C @ change
        weighted = weights @ seen.T
        step = change @ weighted
        cross, spread = cross + step, spread + seen @ weighted
        weights = weights + weighted @ inverse @ weighted.T
        inverse = np.linalg.inv(spread)
        if np.abs(C @ step).max() < 1e-7 * np.abs(spread - np.eye(len(C))).max():
            break
        change = F @ (change - cross @ (inverse @ seen))
    return cross @ inverse

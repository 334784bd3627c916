"""Constrained, offset-free predictive control that tunes itself."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.controller.laws.cycling import Cycling
from latentloop.controller.laws.estimator import Estimator, MPCState
from latentloop.controller.laws.limits import (
    Constraints,
    InputLimits,
    finite_vector,
    interval,
    vector,
)
from latentloop.controller.laws.plan import Plan
from latentloop.controller.laws.preferences import Preferences
from latentloop.controller.laws.programme import ActiveLimit, Bounds, Programme
from latentloop.controller.laws.tuning import linear_law, tune
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse, as_model
from latentloop.models.plain import Array
from latentloop.models.quadratic import UnsolvedError
from latentloop.models.threads import one_thread

KEPT_PROGRAMMES = 16
MOST_DETUNED = 3
DETUNED = "The loop was cycling, so moves are gentler from now on; identify a better model."


class _Limit:
    """A limit that reads as it was given, and is checked and put in force when assigned."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, mpc: "MPC", _owner: type) -> Any:
        return self if mpc is None else deepcopy(mpc._given[self.name])

    def __set__(self, mpc: "MPC", value: Any) -> None:
        mpc.set_limits(**{self.name: value})


class MPC:
    """Model predictive control in engineering units: `u = mpc.step(y, setpoint)`.

    `model` is a `DynamicModel`, a fitted `DynamicPLS` or a python-control system. Limits are
    one number or one for each signal, with None or NaN for no limit. Those on the inputs are hard,
    as are `constraints`, given as `(rows, lower, upper)` for `lower <= rows @ u <= upper`. Those
    on the outputs are soft, and come before the setpoints. `output_weights` say how much one
    engineering unit of each error counts. `u0` is the input before the first step: by default
    zero or, if the limits rule that out, the allowed input nearest to the model's operating point.

    `disturbance_model` gives the effect of measured disturbances, which are then fed forward. When
    not all output limits can hold, those of the highest of the `y_ranks` give way first. Inputs
    that setpoints and limits leave spare go to `u_rest`, or to where `u_cost @ u + y_cost @ y` is
    least. `speed` and each input's `move_suppression` are factors on the automatic tuning.

    After each step `problem` is None, or says why the move was a safe fallback.
    """

    u_min, u_max, du_max = _Limit(), _Limit(), _Limit()
    y_min, y_max, constraints = _Limit(), _Limit(), _Limit()

    def __init__(
        self,
        model: Any,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        du_max: ArrayLike | None = None,
        y_min: ArrayLike | None = None,
        y_max: ArrayLike | None = None,
        output_weights: ArrayLike | None = None,
        constraints: Constraints | None = None,
        u0: ArrayLike | None = None,
        *,
        disturbance_model: Any = None,
        y_ranks: ArrayLike = 1,
        u_cost: ArrayLike = 0,
        y_cost: ArrayLike = 0,
        u_rest: ArrayLike | None = None,
        move_suppression: ArrayLike = 1,
        speed: float = 1.0,
    ) -> None:
        self.problem: str | None = None
        self._output_weights = deepcopy(output_weights)
        self._given: dict[str, Any] = {"u_min": u_min, "u_max": u_max, "du_max": du_max}
        self._given |= {"y_min": y_min, "y_max": y_max, "constraints": constraints}
        model = as_model(model)
        limits = InputLimits.checked(len(model.u0), u_min, u_max, du_max)
        wishes = y_ranks, u_cost, y_cost, u_rest, move_suppression, speed
        self._preferences = Preferences.checked(model.gain.shape, *wishes)
        self._feedforward = _feedforward(disturbance_model, model)
        self._use(_scaled(model, limits.typical_change()))
        self._state = self._estimator.at_rest(self._start(u0))

    def __repr__(self) -> str:
        response = self._response
        return f"<MPC of {response.n_inputs} inputs and {response.n_outputs} outputs>"

    @property
    def state(self) -> MPCState:
        """A copy of the running state. An MPC with the same model and limits resumes from it."""
        return deepcopy(self._state)

    @state.setter
    def state(self, state: MPCState) -> None:
        if state.version != MPCState.version:
            raise ValueError(f"this release cannot read an MPC state of version {state.version}")
        names = ["u", "inputs", "estimate", "errors", "u_scale"]
        arrays = {name: np.array(getattr(state, name), dtype=float) for name in names}
        response, scale = self._response, arrays["u_scale"]
        if scale.shape == response.u_scale.shape and (scale > 0).all():
            response = StepResponse(response.model, scale)
        expected = Estimator(response, self._feedforward).at_rest(self._state.u)
        if arrays["inputs"].ndim == 2 and len(arrays["inputs"]):
            expected.inputs = np.zeros((len(arrays["inputs"]), response.n_inputs))
        for name, array in arrays.items():
            shape = getattr(expected, name).shape
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(
                    f"the state is not from this model: its {name} must be finite and of "
                    f"shape {shape}, and has shape {array.shape}"
                )
        self._use(response)
        self._state = replace(deepcopy(state), **arrays)  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the solvers behind, which cannot be copied, and builds its own."""
        return vars(self) | {"_programmes": {}, "_current": None, "_in_force": None}

    @property
    def steady_output(self) -> Array:
        """Where the outputs will settle under the latest input and the present disturbance.

        For an integrating output it is the level now, once the moves on their way have arrived.
        """
        state, response = self._state, self._response
        move = response.gain @ (state.u - state.inputs[-1])
        steady = state.estimate[self._estimator.steady] + move * ~response.integrating
        return response.model.bent(steady)

    def balanced(self, u: Array) -> Array:
        """The input nearest to `u` that would stop the integrating outputs' ramps."""
        state, response, free = self._state, self._response, self._bounds.free
        ramps, scale = response.integrating, response.y_scale
        slopes = state.estimate[self._estimator.pending] + response.slope @ (u - state.inputs[-1])
        gain = response.slope @ free / scale[:, None]
        return u - free @ np.linalg.lstsq(gain[ramps], (slopes / scale)[ramps])[0]

    @property
    def unexplained(self) -> Array:
        """The outputs less the inputs' modelled effect, up to a constant. NaN if they integrate."""
        state, response = self._state, self._response
        steps = response.at(np.arange(len(state.inputs) - 1, 0, -1))
        effect = np.einsum("kij,kj->i", steps, np.diff(state.inputs, axis=0))
        effect += response.gain @ state.inputs[0]
        outputs = self._estimator.output.dot(state.estimate)
        return np.where(response.integrating, np.nan, outputs - effect)

    @property
    def detuned(self) -> int:
        """By how many steps the loop is detuned, until the next `set_model`."""
        return self._state.cycling.detuned

    @detuned.setter
    def detuned(self, steps: int) -> None:
        self._state.cycling.detuned = min(steps, MOST_DETUNED)
        self._retune()

    def active_limits(self) -> list[ActiveLimit]:
        """The limits that the latest target lies on, and those that it has given up."""
        return [] if self._in_force is None else list(self._current.active_limits())

    def to_control(self, setpoint: ArrayLike = 0) -> Any:
        """The controller from y to u as a sampled `control.StateSpace`, with no limit active.

        An output is free where `setpoint` is NaN. The estimator is at its fastest, where the loop
        is least robust. The sign is its own: close the loop with positive feedback.
        """
        import control

        aimed = np.isfinite(vector("setpoint", setpoint, self._response.n_outputs))
        programme = self._programme(aimed)
        matrices = linear_law(programme.plan, self._estimator, programme.tuning)
        return control.ss(*matrices, self._response.model.sample_time)

    def blind_directions(self, setpoint: ArrayLike = 0) -> int:
        """In how many directions the gain is nil or of unknown sign, so that errors there stay."""
        aimed = np.isfinite(vector("setpoint", setpoint, self._response.n_outputs))
        return self._programme(aimed).plan.blind if self._bounds.free.size else 0

    def set_limits(self, **limits: Any) -> None:
        """Change any of `u_min`, `u_max`, `du_max`, `y_min`, `y_max` and `constraints` at once."""
        if unknown := limits.keys() - self._given.keys():
            raise ValueError(f"there is no limit called {', '.join(sorted(unknown))}")
        given, response = deepcopy(self._given | limits), self._response
        on_inputs = (given[name] for name in ("u_min", "u_max", "du_max", "constraints"))
        inputs = InputLimits.checked(response.n_inputs, *on_inputs)
        outputs = interval("y", given["y_min"], given["y_max"], response.n_outputs)
        self._given, self._limits = given, inputs
        low, high = map(response.model.straightened, outputs)
        self._bounds = Bounds.of(inputs, low, high, response.u_scale)
        self._in_force: bytes | None = None

    def set_model(self, model: Any, disturbance_model: Any = None) -> None:
        """Swap the model. The inputs and the estimate of the present outputs carry on."""
        model, old = as_model(model), self._estimator
        if model.gain.shape != self._response.gain.shape:
            raise ValueError(
                f"the new model has (outputs, inputs) {model.gain.shape}, "
                f"and the old one {self._response.gain.shape}"
            )
        response = StepResponse(model, self._state.u_scale)
        self._feedforward = _feedforward(disturbance_model, model)
        self._use(response)
        if self._state.levels is not None:
            self._state.levels = model.straightened(old.response.model.bent(self._state.levels))
        self._estimator.adopt(self._state, old)
        self._state.cycling = Cycling()
        if not self._state.errors.any():
            self._state = self._estimator.at_rest(self._state.u)

    def observe(
        self,
        y: ArrayLike,
        u: ArrayLike,
        applied: ArrayLike | None = None,
        *,
        disturbance: ArrayLike | None = None,
    ) -> None:
        """Take the place of `step` for a sample at which someone else chose `u`."""
        chosen = _signal("u", u, self._response.n_inputs).copy()
        if not np.isfinite(chosen).all():
            raise ValueError(f"u must be finite, not {chosen.tolist()}")
        self._measure(y, applied, disturbance)
        self._state.u, self._state.tested, self.problem = chosen, None, None

    def step(
        self,
        y: ArrayLike,
        setpoint: ArrayLike,
        applied: ArrayLike | None = None,
        *,
        disturbance: ArrayLike | None = None,
        rest: ArrayLike | None = None,
        test: ArrayLike | None = None,
    ) -> Array:
        """The input to apply until the next sample.

        NaN in `y` marks a sensor not to be trusted, and NaN in `setpoint` leaves that output free.
        Setpoints that are known ahead come as rows, one for each sample from this one on.
        `applied` is the input that the plant really had since the last sample, if it is known.
        The inputs go to `rest` as far as the setpoints and limits leave them free. A `test` move is
        added to the inputs, and its modelled effect to the setpoints, so feedback lets it be.
        """
        response, state = self._response, self._state
        setpoint, offsets = self._aims(setpoint)
        self._measure(y, applied, disturbance)
        self.problem = None
        estimate, untested, test_step = state.estimate, state.u, None
        if test is None:
            state.tested = None
        else:
            added, size = finite_vector("test", test, response.n_inputs), len(estimate)
            tested = np.zeros(size + len(added)) if state.tested is None else state.tested
            estimate, untested = estimate - tested[:size], untested - tested[size:]
            test_step = added - tested[size:]
            state.tested = np.append(self._estimator.advance(tested[:size], test_step), added)
        resting = None if rest is None else finite_vector("rest", rest, response.n_inputs)
        goal, via = self._goal(estimate, state.u, untested, resting, setpoint, offsets)
        if test_step is not None and self.problem is None:
            inside = self._limits.nearest(goal + test_step, response.u_scale)
            goal, via = goal if inside is None else inside, state.u if via is None else via
        limits = self._limits
        if test is not None:  # errors that its moves cause through a wrong model are no cycle
            setpoint = np.nan_to_num(setpoint) + self._estimator.output.dot(
                state.estimate - estimate
            )
        self._watch(estimate, untested, setpoint)
        state.u = limits.clip(goal, state.u) if via is None else limits.toward(goal, state.u, via)
        return state.u.copy()

    def _aims(self, setpoint: ArrayLike) -> tuple[Array, Array | None]:
        """The last setpoint that is known, and how far those before it differ, if they do."""
        size, model = self._response.n_outputs, self._response.model
        if type(setpoint) is not np.ndarray or setpoint.ndim != 1:
            rows = np.array(setpoint, dtype=object)
            if rows.ndim == 2 and len(rows):
                ahead = model.straightened(
                    np.array([vector("setpoint", row, size) for row in rows])
                )
                offsets = np.nan_to_num(ahead - ahead[-1], posinf=0, neginf=0)
                return ahead[-1], offsets if offsets.any() else None
        return model.straightened(_signal("setpoint", setpoint, size)), None

    def _watch(self, estimate: Array, u: Array, setpoint: Array) -> None:
        """Detune a loop that cycles."""
        cycling, response = self._state.cycling, self._response
        cycling.rows.append(
            [*self._estimator.output.dot(estimate).tolist(), *u.tolist(), *setpoint.tolist()]
        )
        if len(cycling.rows) < self._window:
            return
        ends = np.cumsum([response.n_outputs, response.n_inputs])
        outputs, inputs, setpoints = np.hsplit(np.array(cycling.rows), ends)
        cycling.rows = []
        effect = response.model.straightened(response.model.simulate(inputs, inputs.mean(axis=0)))
        window = np.stack([outputs, effect, np.nan_to_num(setpoints, posinf=0, neginf=0)], axis=1)
        # The part of the prediction errors that does not carry over is the sensors' noise.
        _, _, power, lagged = self._state.errors.T
        noise = float(np.sqrt(np.abs(power - np.abs(lagged)) @ self._weights**2))
        if cycling.found(window * self._weights, noise):
            self.detuned, self.problem = cycling.detuned, DETUNED

    def _goal(
        self,
        estimate: Array,
        u: Array,
        untested: Array,
        rest: Array | None,
        setpoint: Array,
        offsets: Array | None,
    ) -> tuple[Array, Array | None]:
        """Where the inputs should go, and the way there if they must first get within limits."""
        bounds, limits, start = self._bounds, self._limits, u
        if not bounds.allow(u):
            inside = limits.nearest(u, self._response.u_scale)
            if inside is None:
                self.problem = "The input limits contradict each other, so the inputs are held."
                return u, None
            if (np.abs(inside - u) > limits.rate).any():
                self.problem = "The inputs are outside their limits, and return at the rate limit."
                return inside, u
            start, untested = inside, untested + inside - u
        if not bounds.free.size:
            return start, None
        aimed = np.isfinite(setpoint)
        aims = setpoint if all(aimed.tolist()) else np.where(aimed, setpoint, 0)
        if self._has_ramps:  # one that is left free is held where it was
            state, now = self._state, estimate[self._estimator.steady]
            state.levels = np.where(aimed, aims, now if state.levels is None else state.levels)
            levels = np.clip(state.levels, bounds.y_low, bounds.y_high)
            aims = np.where(self._response.integrating, levels, aims)
        optimising, unstated = rest is None and self._optimises, self._unstated
        if rest is None:
            rest = (
                np.where(unstated, untested, self._preferences.u_rest) if optimising else untested
            )
        known = np.concatenate((estimate, untested, rest, aims))
        try:
            programme = self._programme(aimed)
            self._state.fastest = programme.tuning.fastest
            if optimising:
                if not unstated.all():
                    programme.complete_rest(known, unstated)
                known[-len(aims) - len(u) : -len(aims)] += self._downhill
            goal = start + programme.move(
                known, None if offsets is None else programme.plan.preview(offsets)
            )
        except UnsolvedError as error:
            self.problem = f"No plan was found ({error}), so the inputs are held."
            goal = start
        return goal, None if start is u else start

    def _programme(self, aimed: Array) -> Programme:
        if (key := aimed.tobytes()) != self._in_force:
            kept, kind = self._programmes, (key, self._bounds.shape)
            self._current = kept[kind] = kept.pop(kind) if kind in kept else self._build(aimed)
            if len(kept) > KEPT_PROGRAMMES:
                del kept[next(iter(kept))]  # the one unused for longest
            self._current.set_bounds(self._bounds)
            self._in_force = key
        return self._current

    @one_thread()
    def _build(self, aimed: Array) -> Programme:
        estimator, bounds = self._estimator, self._bounds
        aimed = aimed | self._response.integrating
        wishes = self._preferences
        plan = Plan(estimator, bounds.free, self._weights * aimed, wishes.move_suppression)
        # An output that is held at a limit is under feedback too.
        held = aimed | np.isfinite(bounds.y_low) | np.isfinite(bounds.y_high)
        plain = (held == aimed).all() and (wishes.move_suppression == 1).all()
        loop = plan if plain else Plan(estimator, bounds.free, self._weights * held)
        tuning = tune(loop, estimator, self.detuned, wishes.speed)
        return Programme(plan, estimator, bounds, tuning, wishes.ranks)

    def _use(self, response: StepResponse) -> None:
        self._weights = response.weights(self._output_weights)
        self._response: StepResponse = response
        self._estimator: Estimator = Estimator(response, self._feedforward)
        self._downhill = self._preferences.downhill(response)
        self._unstated = np.isnan(self._preferences.u_rest)
        self._optimises = bool(self._downhill.any() or not self._unstated.all())
        self._has_ramps = bool(response.integrating.any())
        self._window = int(40 + 6 * response.dead_times.max() + min(response.lags.max(), 100))
        self._retune()

    def _retune(self) -> None:
        self._programmes: dict[tuple[bytes, bytes], Programme] = {}
        self.set_limits()

    def _start(self, u0: ArrayLike | None) -> Array:
        response = self._response
        if u0 is not None:
            return finite_vector("u0", u0, response.n_inputs)
        if self._bounds.allow(zero := np.zeros(response.n_inputs)):
            return zero
        inside = self._limits.nearest(response.model.u0, response.u_scale)
        if inside is None:
            raise ValueError("no input meets u_min, u_max and the constraints together")
        return inside

    def _measure(
        self, y: ArrayLike, applied: ArrayLike | None, disturbance: ArrayLike | None
    ) -> None:
        y = self._response.model.straightened(_signal("y", y, self._response.n_outputs))
        measured = None
        if disturbance is not None:
            if self._feedforward is None:
                raise ValueError("a measured disturbance needs the MPC's disturbance_model")
            measured = _signal("disturbance", disturbance, len(self._feedforward.u0))
        if applied is not None:
            applied = _signal("applied", applied, self._response.n_inputs)
            if applied.tolist() != self._state.u.tolist():
                self._state.u = np.where(np.isfinite(applied), applied, self._state.u)
        self._estimator.update(self._state, y, measured)


def _feedforward(given: Any, model: DynamicModel) -> DynamicModel | None:
    if given is None:
        return None
    sampled = hasattr(given, "ninputs")
    effect = DynamicModel.from_control(given, model.sample_time) if sampled else as_model(given)
    if len(effect.y0) != len(model.y0) or effect.sample_time != model.sample_time:
        raise ValueError("the disturbance model needs the model's outputs and its sample time")
    if (effect.integrating & ~model.integrating).any():
        raise ValueError("a measured disturbance makes an output ramp that no input could stop")
    return effect


def _scaled(model: DynamicModel, change: Array | None) -> StepResponse:
    """Scaled by the limits, unless they are so uneven that some inputs would seem to do nothing."""
    response = StepResponse(model, change)
    if change is None or (weakest := np.linalg.norm(response.scaled_gain, -2)) > 1e-3:
        return response
    balanced = StepResponse(model)
    if np.linalg.norm(balanced.scaled_gain, -2) < 30 * weakest + 1e-6:
        return response
    return StepResponse(model, balanced.u_scale * np.min(change / balanced.u_scale))


def _signal(name: str, value: ArrayLike, size: int) -> Array:
    """`vector`, without its cost for what is an array of the right kind already."""
    if type(value) is np.ndarray and value.shape == (size,) and value.dtype == float:
        return value
    return vector(name, value, size)

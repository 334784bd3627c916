"""Constrained, offset-free predictive control that tunes itself."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.controller.laws.limits import (
    Constraints,
    InputLimits,
    finite_vector,
    interval,
    vector,
)
from latentloop.controller.laws.observer import MPCState, Observer
from latentloop.controller.laws.plan import Plan
from latentloop.controller.laws.programme import Bounds, Programme, UnsolvedError
from latentloop.controller.laws.swings import DETUNED, Swings
from latentloop.controller.laws.trial import REFUSED, Hold, Trial
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import Response, as_model
from latentloop.models.plain import Array
from latentloop.models.threads import one_thread

KEPT_PROGRAMMES = 16
# The samples that the observer may need to follow the plant, on top of its settling time.
FOLLOWING = 30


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

    `model` is a `DynamicModel`, a fitted `DynamicPLS` or a stable python-control system. Limits are
    one number or one for each signal, with None or NaN for no limit. Those on the inputs are hard,
    as are `constraints`, given as `(rows, lower, upper)` for `lower <= rows @ u <= upper`. Those
    on the outputs are soft, and come before the setpoints. `output_weights` say how much one
    engineering unit of each error counts. `u0` is the input before the first step: by default
    zero or, if the limits rule that out, the allowed input nearest to the model's operating point.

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
    ) -> None:
        self.problem: str | None = None
        self._output_weights = deepcopy(output_weights)
        self._given: dict[str, Any] = {"u_min": u_min, "u_max": u_max, "du_max": du_max}
        self._given |= {"y_min": y_min, "y_max": y_max, "constraints": constraints}
        model = as_model(model)
        limits = InputLimits.checked(len(model.u0), u_min, u_max, du_max)
        self._use(_scaled(model, limits.typical_change()), None)
        self._state = self._observer.at_rest(self._start(u0))

    @property
    def state(self) -> MPCState:
        """A copy of the running state. An MPC with the same model and limits resumes from it."""
        return deepcopy(self._state)

    @state.setter
    def state(self, state: MPCState) -> None:
        if state.version != MPCState.version:
            raise ValueError(f"this release cannot read an MPC state of version {state.version}")
        names = [name for name in vars(state) if name not in {"trial", "swings", "version"}]
        arrays = {name: np.array(getattr(state, name), dtype=float) for name in names}
        response, scale = self._response, arrays["u_scale"]
        if scale.shape == response.u_scale.shape and (scale > 0).all():
            response = Response(response.model, scale)
        expected = Observer(response).at_rest(self._state.u)
        for name, array in arrays.items():
            shape = getattr(expected, name).shape
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(
                    f"the state is not from this model: its {name} must be finite and of "
                    f"shape {shape}, and has shape {array.shape}"
                )
        trial, swings = deepcopy((state.trial, state.swings))
        self._use(response, trial.hold)
        self._state = MPCState(**arrays, trial=trial, swings=swings, version=state.version)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the solvers behind, which cannot be copied, and builds its own."""
        return vars(self) | {"_programmes": {}, "_current": None, "_in_force": None}

    @property
    def steady_output(self) -> Array:
        """Where the outputs will settle under the latest input and the present disturbance."""
        state = self._state
        move = state.u - state.inputs[-1]
        return state.estimate[self._observer.steady] + self._response.gain @ move

    def blind_directions(self, setpoint: ArrayLike = 0) -> int:
        """In how many directions the gain is nil or of unknown sign, so that errors there stay."""
        aimed = np.isfinite(vector("setpoint", setpoint, self._response.n_outputs))
        unused = self._programme(aimed).plan.blind if self._bounds.free.size else 0
        return unused + (self._hold is not None)

    def set_limits(self, **limits: Any) -> None:
        """Change any of `u_min`, `u_max`, `du_max`, `y_min`, `y_max` and `constraints` at once."""
        if unknown := limits.keys() - self._given.keys():
            raise ValueError(f"there is no limit called {', '.join(sorted(unknown))}")
        given, response = deepcopy(self._given | limits), self._response
        on_inputs = (given[name] for name in ("u_min", "u_max", "du_max", "constraints"))
        inputs = InputLimits.checked(response.n_inputs, *on_inputs)
        outputs = interval("y", given["y_min"], given["y_max"], response.n_outputs)
        if self._hold is not None:
            row = self._hold.direction.inputs
            home = inputs.nearest(response.model.u0, response.u_scale)
            inputs = inputs if home is None else inputs.holding(row, float(row @ home))
        self._given, self._limits = given, inputs
        self._bounds = Bounds.of(inputs, *outputs, response.u_scale)
        self._in_force: bytes | None = None

    def set_model(self, model: Any) -> None:
        """Swap the model. The inputs and the estimate of the present outputs carry on."""
        model, old = as_model(model), self._observer
        if model.gain.shape != self._response.gain.shape:
            raise ValueError(
                f"the new model has (outputs, inputs) {model.gain.shape}, "
                f"and the old one {self._response.gain.shape}"
            )
        self._use(Response(model, self._state.u_scale), None)
        self._observer.adopt(self._state, old)
        self._state.trial, self._state.swings = Trial(), Swings()
        if not self._state.errors.any():
            self._state = self._observer.at_rest(self._state.u)

    def observe(self, y: ArrayLike, u: ArrayLike, applied: ArrayLike | None = None) -> None:
        """Take the place of `step` for a sample at which someone else chose `u`."""
        chosen = _signal("u", u, self._response.n_inputs).copy()
        if not np.isfinite(chosen).all():
            raise ValueError(f"u must be finite, not {chosen.tolist()}")
        self._measure(y, applied)
        self._state.u, self.problem = chosen, None

    def step(self, y: ArrayLike, setpoint: ArrayLike, applied: ArrayLike | None = None) -> Array:
        """The input to apply until the next sample.

        NaN in `y` marks a sensor not to be trusted, and NaN in `setpoint` leaves that output free.
        `applied` is the input that the plant really had since the last sample, if it is known.
        """
        setpoint = _signal("setpoint", setpoint, self._response.n_outputs)
        self._measure(y, applied)
        state = self._state
        self.problem = None
        state.u = self._next_input(state.u, setpoint)
        state.swings.wait -= 1
        if state.swings.wait < 0:
            self._watch_swings(setpoint)
        if not state.trial.decided:
            self._watch_sign(setpoint)
        if self._hold is not None:
            self.problem = " ".join(filter(None, [REFUSED, self.problem]))
        return state.u.copy()

    def _watch_swings(self, setpoint: Array) -> None:
        state, aims = self._state, np.where(np.isfinite(setpoint), setpoint, 0)
        known = state.swings.unstable
        state.swings.look(state.u / state.u_scale, aims, self._response.settling, self._swinging)
        if state.swings.unstable and not known:
            self._use(self._response, self._hold)
            self.problem = DETUNED

    def _swinging(self) -> Array:
        observer, state = self._observer, self._state
        return np.array([observer.outputs(state), observer.effect(state)]) / self._response.y_scale

    def _watch_sign(self, setpoint: Array) -> None:
        """Hold a doubtful direction that does not answer, and free it if it then does."""
        state = self._state
        direction = None if self._in_force is None else self._current.plan.doubtful
        if direction is None and self._hold is None:
            return
        trial, model = state.trial, self._response.model
        window = self._response.settling + FOLLOWING
        u, y = state.inputs[-1], self._observer.outputs(state)
        if trial.hold is not None:
            if trial.acquits(trial.hold, u, y, window):
                self._set_hold(None)
        elif direction is not None:
            error, away = np.where(np.isfinite(setpoint), setpoint - y, 0), u - model.u0
            stalled = trial.stalled(direction, error, away, window)
            if stalled and not direction.answers(away, y - model.y0):
                self._set_hold(Hold(direction, u.copy(), y.copy()))

    def _set_hold(self, hold: Hold | None) -> None:
        self._hold: Hold | None = hold
        self._state.trial.hold = hold
        self.set_limits()

    def _next_input(self, u: Array, setpoint: Array) -> Array:
        bounds, limits = self._bounds, self._limits
        start = u
        if not bounds.allow(u):
            inside = limits.nearest(u, self._response.u_scale)
            if inside is None:
                self.problem = "The input limits contradict each other, so the inputs are held."
                return limits.clip(u, u)
            if (np.abs(inside - u) > limits.rate).any():
                self.problem = "The inputs are outside their limits, and return at the rate limit."
                return limits.toward(inside, u)
            start = inside
        if not bounds.free.size:
            return limits.clip(start, u)
        aimed = np.isfinite(setpoint)
        aims = setpoint if all(aimed.tolist()) else np.where(aimed, setpoint, 0)
        known = np.concatenate((self._state.estimate, start, aims))
        try:
            goal = start + self._programme(aimed).move(known)
        except UnsolvedError as error:
            self.problem = f"No plan was found ({error}), so the inputs are held."
            goal = start
        return limits.clip(goal, u) if start is u else limits.toward(goal, u, via=start)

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
        plan = Plan(self._observer, self._bounds.free, self._weights * aimed)
        return Programme(plan, self._observer, self._bounds, self._state.swings.unstable)

    def _use(self, response: Response, hold: Hold | None) -> None:
        self._weights = response.weights(self._output_weights)
        self._hold = hold
        self._response: Response = response
        self._observer: Observer = Observer(response)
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

    def _measure(self, y: ArrayLike, applied: ArrayLike | None) -> None:
        y = _signal("y", y, self._response.n_outputs)
        if applied is not None:
            applied = _signal("applied", applied, self._response.n_inputs)
            if applied.tolist() != self._state.u.tolist():
                self._state.u = np.where(np.isfinite(applied), applied, self._state.u)
        self._observer.update(self._state, y)


def _scaled(model: DynamicModel, change: Array | None) -> Response:
    """Scaled by the limits, unless they are so uneven that some inputs would seem to do nothing."""
    response = Response(model, change)
    if change is None or (weakest := np.linalg.norm(response.scaled_gain, -2)) > 1e-3:
        return response
    balanced = Response(model)
    if np.linalg.norm(balanced.scaled_gain, -2) < 30 * weakest + 1e-6:
        return response
    return Response(model, balanced.u_scale * np.min(change / balanced.u_scale))


def _signal(name: str, value: ArrayLike, size: int) -> Array:
    """`vector`, without its cost for what is an array of the right kind already."""
    if type(value) is np.ndarray and value.shape == (size,) and value.dtype == float:
        return value
    return vector(name, value, size)

"""Builds the control law, keeps it up to date, and checks what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from latentloop.bus.messages import Unit
from latentloop.controller.actuators import Actuators
from latentloop.controller.laws.mpc import MPC
from latentloop.controller.laws.observer import MPCState
from latentloop.controller.laws.pi import PI
from latentloop.controller.settings import ControllerSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array


class Law(Protocol):
    def step(self, y: Array, setpoint: Array) -> ArrayLike:
        """Take y[k] and return u[k], which acts until k+1. A NaN setpoint leaves an output free."""


@dataclass(frozen=True)
class Context:
    """What a control law is built from. `model` is None in a scenario with no experiment."""

    unit: Unit
    model: DynamicModel | None
    u0: Array  # the input before the first step
    u_min: Array
    u_max: Array
    du_max: Array

    @property
    def sample_time(self) -> float:
        return self.unit.sample_time


LawFactory = Callable[[Context], Law]


@dataclass
class PilotState:
    """A user's law has none to store: it starts again from the input that it finds."""

    mpc: MPCState | None = None
    pi: Array | None = None


class LawError(RuntimeError):
    """A control law raised an error or returned something that is not an input."""


class Pilot:
    """The MPC follows the plant even while idle. Other laws are built when first needed."""

    def __init__(
        self,
        unit: Unit,
        actuators: Actuators,
        settings: ControllerSettings,
        factory: LawFactory | None,
    ) -> None:
        self._unit = unit
        self._actuators = actuators
        self._limits = actuators.limits.low, actuators.limits.high, actuators.rate
        self._settings = settings
        self._factory = factory
        self._kind = settings.law if factory is None else "own"
        self._model: DynamicModel | None = None
        # At most one of these is ever set.
        self._mpc: MPC | None = None
        self._pi: PI | None = None
        self._own: Law | None = None

    @property
    def ready(self) -> bool:
        return self._model is not None or self._kind in ("own", "pi")

    @property
    def problem(self) -> str | None:
        return self._mpc.problem if self._mpc else None

    @property
    def steady_output(self) -> Array | None:
        return self._mpc.steady_output if self._mpc else None

    @property
    def state(self) -> PilotState:
        return PilotState(
            self._mpc.state if self._mpc else None, self._pi.state if self._pi else None
        )

    def restore(self, state: PilotState, u: Array) -> None:
        if state.mpc is not None and self._mpc:
            self._mpc.state = state.mpc
        elif state.pi is not None and self.ready and self._kind not in ("mpc", "own"):
            self._pi = self._new_pi(u)
            self._pi.state = state.pi

    def blind_directions(self, setpoint: Array) -> int:
        return self._mpc.blind_directions(setpoint) if self._mpc else 0

    def use(self, model: DynamicModel, u: Array) -> None:
        self._model = model
        if self._mpc:
            self._mpc.set_model(model)
        elif self._kind == "mpc":
            self._mpc = self._new_mpc(u)
            self.freeze()
        elif self._kind != "pi":
            self._pi = None  # it is tuned afresh, from the input that it finds

    def freeze(self) -> None:
        """Plan without the actuators that do not follow their commands."""
        if self._mpc:
            self._mpc.du_max = np.where(self._actuators.stuck, 0, self._actuators.rate)

    def idle(self, y: Array, u: Array, applied: Array) -> None:
        """Note a sample at which the input `u` was chosen without the law."""
        if self._mpc:
            self._mpc.observe(y, u, applied)
        self._pi = None

    def step(self, y: Array, setpoint: Array, applied: Array) -> Array:
        if self._mpc:
            return self._mpc.step(y, setpoint, applied)
        if self._factory is None:
            self._pi = self._pi or self._new_pi(applied)
            return self._pi.step(y, setpoint)
        try:
            if self._own is None:
                self._own = self._factory(self._context(applied))
            answer = self._own.step(y.copy(), setpoint.copy())
        except Exception as error:
            raise LawError(f"the controller raised {type(error).__name__}: {error}") from error
        return _checked(answer, len(applied))

    def _context(self, u: Array) -> Context:
        return Context(self._unit, self._model, u.copy(), *(limit.copy() for limit in self._limits))

    def _new_pi(self, u: Array) -> PI:
        settings, limits = self._settings, self._limits
        if self._kind == "pi":
            return PI(settings.gains, settings.integral_times, self._unit.sample_time, *limits, u)
        if self._kind == "blt":
            return PI.blt(self._model, *limits, u0=u)
        return PI.optimised(self._model, *limits, output_weights=settings.output_weights, u0=u)

    def _new_mpc(self, u: Array) -> MPC:
        low, high = np.array([(tag.low, tag.high) for tag in self._unit.measurements], float).T
        weights, constraints = self._settings.output_weights, self._actuators.constraints
        return MPC(self._model, *self._limits, low, high, weights, constraints, u)


def _checked(answer: Any, size: int) -> Array:
    try:
        u = np.array(answer, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise LawError(f"the controller returned {answer!r:.80}, not {size} numbers") from None
    if u.shape != (size,):
        raise LawError(f"the controller returned shape {u.shape}, not {size} numbers")
    if not isfinite(sum(u.tolist())):
        raise LawError(f"the controller returned {u.tolist()}, which is not finite")
    return u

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


class _StoredPI(PI):
    @property
    def state(self) -> Array:
        return np.array([self._u, self._integrals])

    @state.setter
    def state(self, state: Array) -> None:
        self._u, self._integrals = np.reshape(state, (2, len(self._u))).astype(float).tolist()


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
        self.law: Any = None
        self.model: DynamicModel | None = None
        self._unit = unit
        self._actuators = actuators
        self._limits = actuators.limits.low, actuators.limits.high, actuators.rate
        self._settings = settings
        self._factory = factory
        self._predictive = factory is None and settings.law == "mpc"

    @property
    def ready(self) -> bool:
        return self.model is not None or self._factory is not None or self._settings.law == "pi"

    @property
    def problem(self) -> str | None:
        return self.law.problem if self._predictive and self.law else None

    @property
    def steady_output(self) -> Array | None:
        return self.law.steady_output if self._predictive and self.law else None

    @property
    def state(self) -> PilotState:
        if self.law is None or self._factory is not None:
            return PilotState()
        return PilotState(mpc=self.law.state) if self._predictive else PilotState(pi=self.law.state)

    def restore(self, state: PilotState, u: Array) -> None:
        if state.mpc is not None and self._predictive and self.law:
            self.law.state = state.mpc
        elif state.pi is not None and self.ready and not (self._predictive or self._factory):
            self.law = self._build(u)
            self.law.state = state.pi

    def blind_directions(self, setpoint: Array) -> int:
        return self.law.blind_directions(setpoint) if self._predictive and self.law else 0

    def use(self, model: DynamicModel, u: Array) -> None:
        self.model = model
        if self._predictive and self.law:
            self.law.set_model(model)
        elif self._predictive:
            self.law = self._build(u)
            self.freeze()
        elif self._factory is None and self._settings.law != "pi":
            self.law = None  # it is tuned afresh, from the input that it finds

    def freeze(self) -> None:
        """Plan without the actuators that do not follow their commands."""
        if self._predictive and self.law:
            self.law.du_max = np.where(self._actuators.stuck, 0, self._actuators.rate)

    def idle(self, y: Array, u: Array, applied: Array) -> None:
        """Note a sample at which the input `u` was chosen without the law."""
        if self._predictive and self.law:
            self.law.observe(y, u, applied)
        elif self._factory is None:
            self.law = None

    def step(self, y: Array, setpoint: Array, applied: Array) -> Array:
        if self._predictive:
            return self.law.step(y, setpoint, applied)
        if self._factory is None:
            self.law = self.law or self._build(applied)
            return self.law.step(y, setpoint)
        try:
            if self.law is None:
                self.law = self._factory(self._context(applied))
            answer = self.law.step(y.copy(), setpoint.copy())
        except Exception as error:
            raise LawError(f"the controller raised {type(error).__name__}: {error}") from error
        return _checked(answer, len(applied))

    def _context(self, u: Array) -> Context:
        return Context(self._unit, self.model, u.copy(), *(limit.copy() for limit in self._limits))

    def _build(self, u: Array) -> Law:
        settings, actuators = self._settings, self._actuators
        limits = self._limits
        weights = settings.output_weights
        if settings.law == "pi":
            return _StoredPI(
                settings.gains, settings.integral_times, self._unit.sample_time, *limits, u
            )
        if settings.law == "blt":
            return _StoredPI.blt(self.model, *limits, u0=u)
        if settings.law == "optimised-pi":
            return _StoredPI.optimised(self.model, *limits, output_weights=weights, u0=u)
        soft = np.array([(tag.low, tag.high) for tag in self._unit.measurements], dtype=float).T
        return MPC(self.model, *limits, soft[0], soft[1], weights, actuators.constraints, u)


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

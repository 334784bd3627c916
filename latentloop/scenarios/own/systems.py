"""python-control systems, stepped a sample at a time."""

import sys
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from latentloop.controller.pilot import Context
from latentloop.models.plain import Array


def is_system(thing: object) -> bool:
    control = sys.modules.get("control")  # slow to import, and loaded if `thing` is one of its own
    return control is not None and isinstance(thing, control.InputOutputSystem)


class SteppedSystem:
    """Any system with states, from the state zero, with its inputs held between samples."""

    def __init__(self, system: Any, sample_time: float) -> None:
        if system.isdtime(strict=True) and system.dt is not True:  # noqa: SIM102
            if not np.isclose(system.dt, sample_time, atol=0):
                raise ValueError(f"the system is sampled every {system.dt}, not {sample_time}")
        self._system = system
        self._sample_time = sample_time
        self._state = np.zeros(system.nstates)
        self._time = 0.0

    def output(self, inputs: Array) -> Array:
        return self._system.output(self._time, self._state, inputs)

    def advance(self, inputs: Array) -> None:
        start, self._time = self._time, self._time + self._sample_time
        if self._system.isdtime(strict=True):
            self._state = self._system.dynamics(start, self._state, inputs)
        elif len(self._state):
            from scipy.integrate import solve_ivp

            def slope(time: float, state: Array) -> Array:
                return self._system.dynamics(time, state, inputs)

            path = solve_ivp(
                slope, (start, self._time), self._state, "LSODA", rtol=1e-8, atol=1e-10
            )
            if not path.success:
                raise ValueError(f"the system cannot be integrated: {path.message}")
            self._state = path.y[:, -1]

    def step(self, inputs: Array) -> Array:
        """As a plant: the outputs after a sample."""
        self.advance(inputs)
        return self.output(inputs)


class SystemLaw:
    """A system from the errors, or from the setpoints and then the measurements, to `u - u0`.

    A continuous linear one is sampled by Tustin's rule.
    """

    def __init__(self, system: Any, context: Context) -> None:
        inputs, outputs = len(context.u0), len(context.unit.measurements)
        if system.noutputs != inputs or system.ninputs not in (outputs, 2 * outputs):
            raise ValueError(
                f"the system has {system.ninputs} inputs and {system.noutputs} outputs, but needs "
                f"{outputs} errors (or setpoints and measurements) in and {inputs} moves out"
            )
        if hasattr(system, "den"):
            system = _state_space(system)
        if hasattr(system, "A") and not system.isdtime(strict=True) and system.nstates:
            system = system.sample(context.sample_time, "tustin")
        self._system = SteppedSystem(system, context.sample_time)
        self._takes_errors = system.ninputs == outputs
        self._u0 = context.u0
        self._y = np.zeros(outputs)

    def step(self, y: Array, setpoint: Array) -> Array:
        # A missing measurement keeps its last value, and a free output has no error.
        self._y = np.where(np.isnan(y), self._y, y)
        wanted = np.where(np.isnan(setpoint), self._y, setpoint)
        errors = np.nan_to_num(setpoint - y)
        inputs = errors if self._takes_errors else np.concatenate((wanted, self._y))
        move = self._system.output(inputs)
        self._system.advance(inputs)
        return self._u0 + move


def _state_space(ratios: Any) -> Any:
    """Element by element, because python-control needs Slycot to convert a whole matrix."""
    import control

    rows, columns = ratios.noutputs, ratios.ninputs
    parts = [control.ss(ratios[i, j]) for i in range(rows) for j in range(columns)]
    A, B, C, D = (block_diag(*(getattr(part, name) for part in parts)) for name in "ABCD")
    spread, gather = np.tile(np.eye(columns), (rows, 1)), np.repeat(np.eye(rows), columns, axis=1)
    return control.ss(A, B @ spread, gather @ C, gather @ D @ spread, ratios.dt)

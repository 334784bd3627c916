"""The sampled linear model that identification returns and that simulators and controllers use."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentloop.models.dynamics.curves import Curve, straightened
from latentloop.models.dynamics.latent import LatentDynamics
from latentloop.models.dynamics.statespace import Block, StateSpace, assemble, companion
from latentloop.models.dynamics.transfer import (
    Element,
    TransferMatrix,
    check_sample_time,
    hold,
    sampled_blocks,
    with_feedthrough,
)
from latentloop.models.inputs import as_matrix
from latentloop.models.plain import Array

COVARIANCE_SAMPLES = 2 * 4 ** np.arange(5)
MOST_GAINS_SHOWN = 16


@dataclass
class DynamicModel:
    """A linear plant around the steady operating point (`u0`, `y0`); u[k] first shows in y[k+1].

    An output that integrates is at `y0` to begin with, and stays there at `u0`.

    The response is the sum of `elements` (a row for each output) and `blocks`; a model with neither
    is its `latent` channels. `gain_covariance` is that of the gain flattened row by row, and None
    for an exact model. `noise_sd` is the standard deviation of the one-step prediction error.
    `fit` (free run) and `one_step_fit` are in % by output, on held-out rows, or on all
    rows of a step test. `misfit` is the share of each output's changes over some ten
    samples, beyond noise, that it misses there.
    `step_covariance` is that of each output's step responses at the `COVARIANCE_SAMPLES`.
    A table's columns are matched to `input_names`, if both have names.

    With `curves`, all this describes the straightened outputs. `feedforward` is the effect of a
    unit's measured disturbances, which only its controller uses.

    Rows logged slowly can show part of a move's effect at once. `simulate` then adds `same_row`
    times the move. The state space, which is for control, has that part a sample later.
    """

    sample_time: float
    u0: Array
    y0: Array
    elements: list[list[Element]] | None = None
    blocks: list[Block] | None = None
    latent: LatentDynamics | None = None
    gain_covariance: Array | None = None
    noise_sd: Array | None = None
    fit: Array | None = None
    one_step_fit: Array | None = None
    input_names: list[str] | None = None
    same_row: Array | None = None
    misfit: Array | None = None
    step_covariance: Array | None = None
    curves: list[Curve | None] | None = None
    feedforward: list[Block] | None = None

    def __post_init__(self) -> None:
        check_sample_time(self.sample_time)
        if self.elements is None and self.blocks is None and self.latent is None:
            raise ValueError("a dynamic model needs elements, blocks or latent channels")
        n_outputs, n_inputs = self.y0.size, self.u0.size
        shapes: dict[str, tuple[int, ...]] = {"u0": (n_inputs,)}
        shapes["same_row"] = (n_outputs, n_inputs)
        shapes["gain_covariance"] = (n_outputs * n_inputs,) * 2
        shapes["step_covariance"] = (len(COVARIANCE_SAMPLES), n_outputs, n_inputs, n_inputs)
        shapes |= dict.fromkeys(["y0", "noise_sd", "fit", "one_step_fit", "misfit"], (n_outputs,))
        for name, shape in shapes.items():
            value = getattr(self, name)
            if value is not None and (value.shape != shape or not np.isfinite(value).all()):
                raise ValueError(f"a dynamic model's {name} must be finite and of shape {shape}")
        if any(len(part.C) != n_outputs or max(part.inputs) >= n_inputs for part in self.parts):
            raise ValueError(f"the dynamics do not fit {n_inputs} inputs and {n_outputs} outputs")

    def __repr__(self) -> str:
        return f"<DynamicModel: {self.describe()}>"

    def describe(self) -> str:
        outputs, inputs = len(self.y0), len(self.u0)
        parts = [f"{inputs} input(s), {outputs} output(s), sample time {self.sample_time:g}"]
        with suppress(ValueError):  # A double integrator has no gain.
            if self.gain.size <= MOST_GAINS_SHOWN:
                rows = (", ".join(f"{gain:.3g}" for gain in row) for row in self.gain)
                parts.append(f"gain [{'; '.join(rows)}]")
            if self.integrating.any():
                parts.append(f"integrating output(s) {np.flatnonzero(self.integrating).tolist()}")
        if self.fit is not None:
            parts.append(f"free-run fit {self.fit.mean():z.1f}%")
        return ", ".join(parts)

    @classmethod
    def from_elements(cls, matrix: TransferMatrix, sample_time: float = 1.0) -> "DynamicModel":
        """The exact sampled form of a transfer matrix, a row for each output."""
        rows = [list(row) for row in matrix]
        n_inputs = max(map(len, rows), default=0)
        return cls(sample_time, np.zeros(n_inputs), np.zeros(len(rows)), elements=rows)

    @classmethod
    def from_control(cls, system: Any, sample_time: float | None = None) -> "DynamicModel":
        """The sampled form of a proper python-control transfer function or state-space system.

        The sample time defaults to the system's own, or 1. A direct feedthrough shows at the next
        sample, because outputs are read just before the inputs change.
        """
        if not hasattr(system, "A") and not hasattr(system, "den"):
            raise ValueError(f"a linear python-control system is needed, not {type(system)}")
        own = None if system.dt is True else system.dt
        sample_time = (own or 1.0) if sample_time is None else sample_time
        if own and not np.isclose(own, sample_time, atol=0):
            raise ValueError(f"the system is sampled every {own}, not every {sample_time}")
        if hasattr(system, "A"):
            blocks = [_from_state_space(system, sample_time)]
        elif system.dt:
            blocks = _from_sampled_ratios(system)
        else:
            return cls.from_elements(_from_ratios(system), sample_time)
        return cls(sample_time, np.zeros(system.ninputs), np.zeros(system.noutputs), blocks=blocks)

    @cached_property
    def state_space(self) -> StateSpace:
        """A, B and C, in deviations from `u0` and `y0`, with the dead times as states."""
        return assemble(self.parts, len(self.y0), len(self.u0))

    @cached_property
    def undelayed(self) -> StateSpace:
        """The leading states of `state_space`, with the inputs acting on them at once."""
        parts = [replace(part, delays=[0] * len(part.delays)) for part in self.parts]
        return assemble(parts, len(self.y0), len(self.u0))

    @cached_property
    def asymptote(self) -> Array:
        """The offset and the slope a sample of the line that each step response ends on."""
        zero = np.zeros((2, len(self.y0), len(self.u0)))
        return sum((part.asymptote(len(self.u0)) for part in self.parts), zero)

    @cached_property
    def integrating(self) -> Array:
        """Which outputs ramp after a step, as a level does."""
        return self.asymptote[1].any(axis=1)

    @cached_property
    def gain(self) -> Array:
        """The steady-state gain, outputs x inputs; for an integrating output, its slope."""
        offset, slope = self.asymptote
        return np.where(self.integrating[:, None], slope / self.sample_time, offset)

    @property
    def gain_sd(self) -> Array:
        """The standard error of each gain; zero for an exact model."""
        if self.gain_covariance is None:
            return np.zeros_like(self.gain)
        return np.sqrt(np.diag(self.gain_covariance)).reshape(self.gain.shape)

    def simulate(self, U: ArrayLike, u0: ArrayLike | None = None) -> Array:
        """The free-running outputs for rows of inputs, starting at rest at `u0` or the model's."""
        rows = as_matrix(U, "U", names=self.input_names, width=len(self.u0), vector="column")
        rest = self.u0 if u0 is None else np.asarray(u0, dtype=float)
        if rest.shape not in {(), (1,), self.u0.shape} or not np.isfinite(rest).all():
            raise ValueError(f"u0 must be one finite number or {len(self.u0)}, not {rest.tolist()}")
        moved, outputs = rows - rest, np.zeros((len(rows), 1)) + self.y0
        outputs += self.gain @ (rest - self.u0) * ~self.integrating
        for part in self.parts:
            outputs += part.simulate(moved)
        if self.same_row is not None:
            outputs += np.diff(moved, axis=0, prepend=0) @ self.same_row.T
        return self.bent(outputs)

    def straightened(self, y: Array) -> Array:
        """Readings, with an output to a column, on the scale on which they answer linearly."""
        return straightened(self.curves, y) if self.curves else y

    def bent(self, z: Array) -> Array:
        return straightened(self.curves, z, back=True) if self.curves else z

    def step_response(self, n: int) -> Array:
        """n x outputs x inputs: row k is y[k] after a unit step at sample 0, so row 0 is zero."""
        steps = np.zeros((len(self.y0), len(self.u0), n))
        for part in self.parts:
            reached = part.C.any(axis=1)
            alone = replace(part, C=part.C[reached])
            for j in set(part.inputs):
                held = np.broadcast_to(np.eye(1, len(self.u0), j), (n, len(self.u0)))
                steps[reached, j] += alone.simulate(held).T
        return steps.transpose(2, 0, 1).copy()

    def retimed(self, factor: float) -> "DynamicModel":
        """The same plant with every time multiplied by `factor`: 60 turns minutes into seconds."""
        elements = self.elements and [[e.retimed(factor) for e in row] for row in self.elements]
        covariance = self.gain_covariance
        if covariance is not None:
            rates = np.repeat(np.where(self.integrating, 1 / factor, 1), len(self.u0))
            covariance = covariance * np.outer(rates, rates)
        return replace(
            self,
            sample_time=self.sample_time * factor,
            elements=elements,
            gain_covariance=covariance,
        )

    def to_control(self) -> Any:
        """A sampled `control.StateSpace`, in deviations from `u0` and `y0`."""
        import control

        return control.ss(*self.state_space, 0, self.sample_time)

    @cached_property
    def parts(self) -> list[Block]:
        if self.elements is None and self.blocks is None and self.latent is not None:
            return [channel.block() for channel in self.latent.channels]
        sampled = [] if self.elements is None else sampled_blocks(self.elements, self.sample_time)
        return sampled + (self.blocks or [])


def _from_state_space(system: Any, sample_time: float) -> Block:
    A, B = (system.A, system.B) if system.dt else hold(system.A, system.B, sample_time)
    inputs = list(range(system.ninputs))
    return with_feedthrough(Block(A, B, system.C, inputs, [0] * len(inputs)), system.D)


def _from_ratios(system: Any) -> TransferMatrix:
    return [
        [
            Element(1.0, numerator=tuple(map(float, top)), denominator=tuple(map(float, bottom)))
            for top, bottom in zip(tops, bottoms, strict=True)
        ]
        for tops, bottoms in zip(system.num, system.den, strict=True)
    ]


def _from_sampled_ratios(system: Any) -> list[Block]:
    blocks = []
    for output, row in zip(np.eye(system.noutputs), _from_ratios(system), strict=True):
        for j, ratio in enumerate(row):
            if any(ratio.numerator):
                A, b, c, d = companion(*ratio.polynomials())
                block = Block(A, b[:, None], np.outer(output, c), [j], [0])
                blocks.append(with_feedthrough(block, d * output[:, None]))
    return blocks

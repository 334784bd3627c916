"""Sampled state-space systems, and their assembly from small blocks that read delayed inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # It loads its subpackages on first use.

from latentloop.models.plain import Array

MAX_STATES = 5000
ON_THE_CIRCLE = 1e-8
"""A pole this near to 1 is an integrator."""

DENSE = 200
"""The number of states up to which a dense product is quicker than a sparse one."""


class StateSpace(NamedTuple):
    """x[k+1] = A x[k] + B u[k] and y[k] = C x[k], in deviations from the operating point."""

    A: Array
    B: Array
    C: Array


@dataclass
class Block:
    """A state-space system whose i-th input is the plant's `inputs[i]`, `delays[i]` samples ago."""

    A: Array
    B: Array
    C: Array
    inputs: list[int]
    delays: list[int]

    def __post_init__(self) -> None:
        states = len(self.A)
        if (
            self.A.shape != (states, states)
            or self.B.shape != (states, len(self.inputs))
            or self.C.shape[1:] != (states,)
            or len(self.delays) != len(self.inputs)
            or min(self.inputs + self.delays, default=0) < 0
        ):
            raise ValueError(
                f"a state-space block with A {self.A.shape}, B {self.B.shape}, C {self.C.shape}, "
                f"inputs {self.inputs} and delays {self.delays} does not fit together"
            )

    def simulate(self, U: Array) -> Array:
        """The outputs from rest, for rows of all the plant's inputs."""
        taps = np.zeros((len(self.inputs), len(U)))
        for tap, j, delay in zip(taps, self.inputs, self.delays, strict=True):
            tap[delay + 1 :] = U[: -delay - 1, j]
        states = taps.T @ self.B.T
        accumulate(states, self.A)
        return states @ self.C.T

    def asymptote(self, n_inputs: int) -> Array:
        """The offset and the slope of the line that the step responses end on.

        Each is outputs x the plant's inputs. With no integrator the offset is the gain.
        """
        _, offset, slope = split_integrators(self.A, self.B)
        lines = self.C @ np.array([offset - slope * self.delays, slope])
        # An integrator that an output cannot see leaves only rounding there.
        lines[1, np.abs(lines[1]) < 1e-10 * np.abs(self.C) @ np.abs(slope + 1e-3 * offset)] = 0
        return lines @ np.eye(n_inputs)[self.inputs]

    def summed(self) -> "Block":
        """The block whose outputs are the running sums of this one's."""
        reached = self.C.any(axis=1)
        rows, count = self.C[reached], int(reached.sum())
        A = np.block([[self.A, np.zeros((len(self.A), count))], [rows @ self.A, np.eye(count)]])
        C = np.hstack([0 * self.C, np.eye(len(self.C))[:, reached]])
        return Block(A, np.vstack([self.B, rows @ self.B]), C, self.inputs, self.delays)


def poles(A: Array) -> Array:
    """Only states that feed each other share poles, so long delays and FIR models cost little."""
    if len(A) < 30:
        return np.linalg.eigvals(A)
    _, groups = scipy.sparse.csgraph.connected_components(
        scipy.sparse.csr_array(A), connection="strong"
    )
    sizes = np.bincount(groups)
    blocks = (A[np.ix_(groups == group, groups == group)] for group in np.flatnonzero(sizes > 1))
    return np.concatenate([np.diag(A)[sizes[groups] == 1], *map(np.linalg.eigvals, blocks)])


def split_integrators(A: Array, B: Array) -> tuple[Array, Array, Array]:
    """The projector onto the integrators, and X and V such that a unit step ends at X + kV."""
    gap, projector = np.eye(len(A)) - A, np.zeros(A.shape)
    if count := np.count_nonzero(np.abs(poles(A) - 1) < ON_THE_CIRCLE):
        left, _, right = np.linalg.svd(gap)
        left, right = left[:, -count:].T, right[-count:].T
        if np.abs(gap @ right).max() > ON_THE_CIRCLE or np.linalg.norm(left @ right, -2) < 1e-10:
            raise ValueError("the model integrates twice over; close a loop around one integrator")
        projector = right @ np.linalg.solve(left @ right, left)
    slope = projector @ B if count else 0 * B
    return projector, np.linalg.solve(gap + projector, B - slope), slope


def accumulate(rows: Array, A: Array) -> None:
    """Add `A` times each row to the next, in place and in order."""
    if len(A) > DENSE:
        sparse = scipy.sparse.csr_array(A)
        for earlier, later in pairwise(rows):
            later += sparse @ earlier
    elif len(rows) > 1:
        # Every other row obeys the same rule with A², so few array calls do it all.
        even, odd = rows[::2], rows[1::2]
        odd += even[: len(odd)] @ A.T
        accumulate(odd, A @ A)
        even[1:] += odd[: len(even) - 1] @ A.T


def companion(numerator: Array, denominator: Array) -> tuple[Array, Array, Array, float]:
    """A, b, c and d of a proper ratio of polynomials, highest power first, in observer form."""
    order = len(denominator) - 1
    poles = denominator / denominator[0]
    zeros = np.pad(numerator / denominator[0], (order + 1 - len(numerator), 0))
    A = np.eye(order, k=1)
    A[:, :1] = -poles[1:, None]
    return A, zeros[1:] - zeros[0] * poles[1:], np.eye(1, order)[0], float(zeros[0])


def assemble(blocks: Sequence[Block], n_outputs: int, n_inputs: int) -> StateSpace:
    """Add up blocks into one system, in which each input has one delay line that all share."""
    lines = [0] * n_inputs
    for block in blocks:
        for j, delay in zip(block.inputs, block.delays, strict=True):
            lines[j] = max(lines[j], delay)
    starts = sum(len(block.A) for block in blocks) + np.cumsum([0, *lines])
    size = int(starts[-1])
    if size > MAX_STATES:
        raise ValueError(
            f"the plant needs {size} states, over the limit of {MAX_STATES}; "
            "lengthen the sample time or shorten the dead times"
        )
    A, B, C = np.zeros((size, size)), np.zeros((size, n_inputs)), np.zeros((n_outputs, size))
    for j in np.flatnonzero(lines).tolist():
        line = slice(starts[j], starts[j + 1])
        A[line, line] = np.eye(lines[j], k=-1)
        B[starts[j], j] = 1.0
    own = slice(0, 0)
    for block in blocks:
        own = slice(own.stop, own.stop + len(block.A))
        A[own, own], C[:, own] = block.A, block.C
        for column, j, delay in zip(block.B.T, block.inputs, block.delays, strict=True):
            target = A[own, starts[j] + delay - 1] if delay else B[own, j]
            target += column
    return StateSpace(A, B, C)

"""Latent dynamics: independent single-input, single-output channels between two loadings."""

from dataclasses import dataclass, replace

import numpy as np

from latentloop.models.dynamics.statespace import Block, companion
from latentloop.models.plain import Array


@dataclass
class Channel:
    """One ARX or FIR channel, from the input score t = u · input_loading to the output score v.

    v[k] + a1 v[k-1] + ... = b1 t[k-1-delay] + b2 t[k-2-delay] + ...

    `denominator` is (1, a1, ...), or (1,) for FIR, and `numerator` is (b1, b2, ...). The channel
    adds v · output_loading to the outputs. Loadings are in the plant's own units.
    """

    numerator: Array
    denominator: Array
    input_loading: Array
    output_loading: Array
    delay: int = 0

    def __post_init__(self) -> None:
        parts = self.numerator, self.denominator, self.input_loading, self.output_loading
        if not all(part.ndim == 1 and len(part) and np.isfinite(part).all() for part in parts):
            raise ValueError(
                "a latent channel's coefficients and loadings must be lists of numbers"
            )
        if self.denominator[0] != 1 or self.delay < 0:
            raise ValueError(
                "a latent channel needs a denominator that starts with 1 and a delay of 0 or more, "
                f"not {self.denominator[0]} and {self.delay}"
            )

    @property
    def gain(self) -> float:
        """The steady change of the output score for a unit change of the input score."""
        return float(self.numerator.sum() / self.denominator.sum())

    def polynomials(self) -> tuple[Array, Array]:
        """The numerator and denominator in z, highest power first, without the delay."""
        order = max(len(self.numerator), len(self.denominator) - 1)
        return (
            np.pad(self.numerator, (0, order - len(self.numerator))),
            np.pad(self.denominator, (0, order + 1 - len(self.denominator))),
        )

    def as_fir(self, taps: int | None = None) -> "Channel":
        """The first `taps` of the impulse response; by default all that matter to four digits."""
        slowest = np.abs(np.roots(self.denominator)).max(initial=1e-3)
        pulse = np.eye((taps or len(self.numerator) + int(-9.2 / np.log(slowest))) + 1, 1)
        alone = Channel(self.numerator, self.denominator, np.ones(1), np.ones(1))
        return replace(self, numerator=alone.block().simulate(pulse)[1:, 0], denominator=np.ones(1))

    def block(self) -> Block:
        A, b, c, _ = companion(*self.polynomials())
        inputs = list(range(len(self.input_loading)))
        B, C = np.outer(b, self.input_loading), np.outer(self.output_loading, c)
        return Block(A, B, C, inputs, [self.delay] * len(inputs))


@dataclass
class LatentDynamics:
    """Channels whose effects add up, and their free-run fit on held-out rows, in % by output."""

    channels: list[Channel]
    fit: Array | None = None

    @property
    def input_loadings(self) -> Array:
        """Channels x inputs."""
        return np.array([channel.input_loading for channel in self.channels])

    @property
    def output_loadings(self) -> Array:
        """Channels x outputs."""
        return np.array([channel.output_loading for channel in self.channels])

"""Puts a gain direction of doubtful sign to the test, once the error along it stops falling.

With the wrong sign, integral action drives the inputs to their limits and keeps them there. A load
that is too large looks the same, so the inputs are taken back and the outputs' answer decides.
"""

from dataclasses import dataclass

from latentloop.models.plain import Array

STALLS = 3
"""How many settling times in a row the error must fail to fall. A new load takes two to arrive."""

FAR = 0.25
"""How far the inputs must be from the model's operating point, in their typical changes."""

ANSWER = 0.1
"""The least share of the model's gain that counts as an answer of the right sign."""

REFUSED = (
    "The plant does not answer in its weakest direction as the model says, so the inputs are held "
    "along it; identify a better model."
)


@dataclass
class Direction:
    """The model says that `outputs @ y` changes by as much as `gain * inputs @ u` does."""

    outputs: Array
    inputs: Array
    gain: float

    def answers(self, u_change: Array, y_change: Array) -> bool:
        travel = self.inputs @ u_change
        return bool(self.outputs @ y_change * travel >= ANSWER * self.gain * travel**2)


@dataclass
class Hold:
    """A direction in which the inputs are kept at the operating point, and where they came from."""

    direction: Direction
    u: Array
    y: Array


@dataclass
class Trial:
    """The running state. `total` sums the error over the `samples` of this window."""

    samples: int = 0
    total: float = 0.0
    last_error: float = 0.0
    stalls: int = 0
    hold: Hold | None = None
    decided: bool = False

    def stalled(self, direction: Direction, error: Array, away: Array, window: int) -> bool:
        """Take in a sample. True if the inputs, `away` from rest, keep pushing to no avail."""
        self.samples += 1
        self.total += float(direction.outputs.dot(error))
        if self.samples < window:
            return False
        mean = self.total / self.samples
        stuck = abs(mean) > max(0.95 * abs(self.last_error), 0.02 * direction.gain)
        self.samples, self.total, self.last_error = 0, 0.0, mean
        self.stalls = self.stalls + 1 if stuck else 0
        return self.stalls >= STALLS and bool(direction.inputs @ away * mean > FAR * abs(mean))

    def acquits(self, hold: Hold, u: Array, y: Array, window: int) -> bool:
        """Take in a sample of the hold. True, once, if the way back showed the sign to be right."""
        self.samples += 1
        self.decided = self.samples >= 2 * window
        return self.decided and hold.direction.answers(u - hold.u, y - hold.y)

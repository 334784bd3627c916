"""Makes each batch at other settings, if the user asks. With pass or fail alone, some must fail."""

from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import Lab
from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.safe_size import SafeSize
from latentloop.controller.settings import ExperimentSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.plain import Array

# Until there is a class model, learning goes on for up to this many times its usual length.
_LONGEST_LEARNING = 3
# Learning moves, in actuators' excitations, widen at each pass and narrow at each failure. That
# settles where about a third of the batches fail, which is where they tell most about the limits.
_WIDENING, _NARROWING = 1.08, 0.86
NARROWEST_SPREAD, WIDEST_SPREAD = 0.1, 2.5
# A limit falls behind if it fails less than once in this many batches, after the first few.
_BATCHES_PER_FAILURE, _FIRST_BATCHES = 5, 10


@dataclass
class VariedBatches:
    """`goal` holds the inputs for the running batch, while learning lasts."""

    seed: int
    goal: Array | None = None
    batches: int = 0
    spread: float = 1.0
    overdue: bool = False
    directions: tuple[Array, Array] | None = None
    failures: dict[str, int] = field(default_factory=dict)  # by limit

    def keep_within(self, safe: SafeSize | None) -> None:
        """Where the lab gives numbers no defect is needed, so the moves are sized as a test's."""
        if safe:
            self.spread = safe.size

    def begin(self, actuators: Actuators, model: DynamicModel | None) -> None:
        self.directions = _directions(actuators, model)
        self._next_level(actuators)

    def batch_ended(
        self, settings: ExperimentSettings, actuators: Actuators, has_classes: bool
    ) -> None:
        if self.goal is None:
            return
        self.batches += 1
        self.overdue = self.batches >= settings.learn_batches
        if self.batches >= settings.learn_batches * (1 if has_classes else _LONGEST_LEARNING):
            self.goal = None
        else:
            self._next_level(actuators)

    def graded(self, grade: Lab) -> None:
        if self.goal is None:
            return
        due = (self.batches - _FIRST_BATCHES) / _BATCHES_PER_FAILURE
        behind = False
        for limit, passed in grade.passed.items():
            self.failures[limit] = self.failures.get(limit, 0) + (passed == 0)
            behind |= passed == 1 and self.failures[limit] < due
        # One limit's failures must not keep the batches from ever reaching another.
        widen = grade.good or behind or self.overdue
        spread = self.spread * (_WIDENING if widen else _NARROWING)
        self.spread = min(max(spread, NARROWEST_SPREAD), WIDEST_SPREAD)

    def _next_level(self, actuators: Actuators) -> None:
        random = np.random.default_rng([self.seed, self.batches // 4, self.batches % 2])
        # Moves are longer where the plant answers weakly, so that the batches fill a ball.
        directions, strengths = self.directions or _directions(actuators, None)
        lengths = np.minimum(self.spread / np.sqrt(strengths), WIDEST_SPREAD)
        # Each comes again reversed two batches later, so that opposite limits are tried alike.
        sign = 1 if self.batches % 4 < 2 else -1
        move = sign * directions @ (lengths * random.uniform(-1, 1, len(lengths)))
        self.goal = actuators.nominal + actuators.excitation * move


def _directions(actuators: Actuators, model: DynamicModel | None) -> tuple[Array, Array]:
    """The allowed moves as columns, in excitations, and each one's gain against the strongest."""
    free = actuators.free_directions
    if model is None:
        return free, np.ones(free.shape[1])
    effect = StepResponse(model, actuators.excitation).scaled_gain @ free
    squares, turns = np.linalg.eigh(effect.T @ effect)
    return free @ turns, np.sqrt(np.maximum(squares / squares.max(), 1e-6))

"""Excites a new plant: quickly to identify its dynamics, then by batch to learn its classes."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from latentloop.bus.messages import Lab
from latentloop.controller.actuators import Actuators
from latentloop.controller.settings import ExperimentSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import Response
from latentloop.models.experiment.design import next_stage, stage_length
from latentloop.models.experiment.signals import prbs
from latentloop.models.plain import Array

# Until there is a class model, learning goes on for up to this many times its usual length.
_LONGEST_LEARNING = 3
# Learning moves, in actuators' excitations, widen at each pass and narrow at each failure. That
# settles where about a third of the batches fail, which is where they tell most about the limits.
_WIDENING, _NARROWING = 1.08, 0.86
NARROWEST_SPREAD, WIDEST_SPREAD = 0.1, 2.5
# A limit falls behind if it fails less than once in this many batches, after the first few.
_BATCHES_PER_FAILURE, _FIRST_BATCHES = 5, 10
_PROBE_SDS = 3.0


@dataclass
class Experiment:
    """A probe is a small dither on a running plant, so its plan holds offsets and not inputs."""

    seed: int
    phase: Literal["excite", "probe", "identify", "learn", "done"] = "excite"
    commissioned: bool = False
    plan: Array = field(default_factory=lambda: np.zeros(0))
    position: int = 0
    stages: int = 0
    samples: int = 0
    batches: int = 0
    spread: float = 1.0
    overdue: bool = False
    directions: tuple[Array, Array] | None = None
    failures: dict[str, int] = field(default_factory=dict)  # by limit, while learning

    def start(self, settings: ExperimentSettings, actuators: Actuators, learns: bool) -> None:
        self._next_stage(settings, actuators, None, learns)

    def next_row(self) -> Array:
        """The plan's entry for this sample. At its end the monitor is asked for a model."""
        if self.phase != "learn" and self.position >= len(self.plan):
            self.phase = "identify"
        self.position += 1
        return self.plan[min(self.position, len(self.plan)) - 1]

    def identified(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        learns: bool,
    ) -> None:
        """The monitor has answered, with the best `model` so far."""
        if self.phase != "identify":
            return
        if self.commissioned:
            self.phase = "done"
        else:
            self._next_stage(settings, actuators, model, learns)

    def batch_ended(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        has_classes: bool,
    ) -> None:
        if self.phase != "learn":
            return
        self.batches += 1
        self.overdue = self.batches >= settings.learn_batches
        if self.batches >= settings.learn_batches * (1 if has_classes else _LONGEST_LEARNING):
            self.phase, self.commissioned = "done", True
        else:
            self._next_level(actuators)

    def graded(self, grade: Lab) -> None:
        if self.phase != "learn":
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

    def probe(
        self, settings: ExperimentSettings, actuators: Actuators, model: DynamicModel
    ) -> None:
        """Dither each direction just enough to stand out of the sensors' noise."""
        if self.phase != "done" or not settings.probe_samples or model.noise_sd is None:
            return
        directions, _ = _directions(actuators, model)
        noise = np.maximum(model.noise_sd, 1e-100)[:, None]
        swing = np.abs(model.gain * actuators.excitation @ directions / noise).max(axis=0)
        sizes = np.minimum(_PROBE_SDS / np.maximum(swing, 1e-100), settings.probe_size)
        hold = max(min(int(Response(model).lags.mean()), settings.probe_samples // 20), 1)
        levels = prbs(settings.probe_samples, len(sizes), hold, self._next_seed())
        self.phase, self.position = "probe", 0
        self.plan = levels * sizes @ directions.T * actuators.excitation

    def _next_seed(self) -> int:
        self.stages += 1
        return 1000 * self.seed + self.stages

    def _next_stage(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        learns: bool,
    ) -> None:
        length = stage_length(
            model, self.samples, settings.samples, settings.stage_samples, actuators.equalities
        )
        if not (length and actuators.names):
            self._begin_learning(settings, actuators, model, learns)
            return
        room = np.minimum(actuators.high - actuators.nominal, actuators.nominal - actuators.low)
        amplitude = np.where(room > 0, np.minimum(actuators.excitation, room), actuators.excitation)
        seed, equalities = self._next_seed(), actuators.equalities
        self.plan = next_stage(
            model, actuators.nominal, amplitude, length, seed, equalities, settings.hold
        )
        self.phase, self.position, self.samples = "excite", 0, self.samples + length

    def _begin_learning(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        learns: bool,
    ) -> None:
        if learns and settings.learn_batches and actuators.names:
            self.phase, self.directions = "learn", _directions(actuators, model)
            self._next_level(actuators)
        else:
            self.phase, self.commissioned = "done", True

    def _next_level(self, actuators: Actuators) -> None:
        random = np.random.default_rng([self.seed, self.batches // 4, self.batches % 2])
        # Moves are longer where the plant answers weakly, so that the batches fill a ball.
        directions, strengths = self.directions or _directions(actuators, None)
        lengths = np.minimum(self.spread / np.sqrt(strengths), WIDEST_SPREAD)
        # Each comes again reversed two batches later, so that opposite limits are tried alike.
        sign = 1 if self.batches % 4 < 2 else -1
        move = sign * directions @ (lengths * random.uniform(-1, 1, len(lengths)))
        self.plan = (actuators.nominal + actuators.excitation * move)[None]


def _directions(actuators: Actuators, model: DynamicModel | None) -> tuple[Array, Array]:
    """The allowed moves as columns, in excitations, and each one's gain against the strongest."""
    free = actuators.free_directions
    if model is None:
        return free, np.ones(free.shape[1])
    effect = Response(model, actuators.excitation).scaled_gain @ free
    squares, turns = np.linalg.eigh(effect.T @ effect)
    return free @ turns, np.sqrt(np.maximum(squares / squares.max(), 1e-6))

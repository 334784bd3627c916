"""Excites a new plant: quickly to identify its dynamics, then by batch to learn its classes."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from latentloop.bus.messages import Lab
from latentloop.controller.actuators import Actuators
from latentloop.controller.settings import ExperimentSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import Response
from latentloop.models.experiment.design import good_enough, next_stage
from latentloop.models.plain import Array

# Until there is a class model, learning goes on for up to this many times its usual length.
_LONGEST_LEARNING = 3
# Learning moves, in actuators' excitations, widen at each pass and narrow at each failure. That
# settles where about a third of the batches fail, which is where they tell most about the limits.
_WIDENING, _NARROWING = 1.08, 0.86
NARROWEST_SPREAD, WIDEST_SPREAD = 0.1, 2.5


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

    def start(self, settings: ExperimentSettings, actuators: Actuators, learns: bool) -> None:
        if settings.samples and actuators.names:
            self._next_stage(settings, actuators, None)
        else:
            self._begin_learning(settings, actuators, None, learns)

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
        elif self.samples < settings.samples and not (
            model and good_enough(model, actuators.equalities)
        ):
            self._next_stage(settings, actuators, model)
        else:
            self._begin_learning(settings, actuators, model, learns)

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
        if self.batches >= settings.learn_batches * (1 if has_classes else _LONGEST_LEARNING):
            self.phase, self.commissioned = "done", True
        else:
            self._next_level(actuators, model)

    def graded(self, grade: Lab) -> None:
        if self.phase == "learn":
            spread = self.spread * (_WIDENING if grade.good else _NARROWING)
            self.spread = min(max(spread, NARROWEST_SPREAD), WIDEST_SPREAD)

    def probe(
        self, settings: ExperimentSettings, actuators: Actuators, model: DynamicModel
    ) -> None:
        if self.phase == "done" and settings.probe_samples:
            self._plan(settings.probe_samples, settings, actuators, model)
            self.phase, self.plan = "probe", settings.probe_size * (self.plan - actuators.nominal)

    def _next_stage(
        self, settings: ExperimentSettings, actuators: Actuators, model: DynamicModel | None
    ) -> None:
        length = min(settings.stage_samples, settings.samples - self.samples)
        self._plan(length, settings, actuators, model)
        self.phase, self.samples = "excite", self.samples + length

    def _plan(
        self,
        length: int,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
    ) -> None:
        room = np.minimum(actuators.high - actuators.nominal, actuators.nominal - actuators.low)
        amplitude = np.where(room > 0, np.minimum(actuators.excitation, room), actuators.excitation)
        self.stages += 1
        seed = 1000 * self.seed + self.stages
        self.plan = next_stage(
            model, actuators.nominal, amplitude, length, seed, actuators.equalities, settings.hold
        )
        self.position = 0

    def _begin_learning(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        learns: bool,
    ) -> None:
        if learns and settings.learn_batches and actuators.names:
            self.phase = "learn"
            self._next_level(actuators, model)
        else:
            self.phase, self.commissioned = "done", True

    def _next_level(self, actuators: Actuators, model: DynamicModel | None) -> None:
        random = np.random.default_rng([self.seed, self.batches])
        shape = _spreading(actuators, model, self.spread)
        move = shape @ random.uniform(-1, 1, shape.shape[1])
        self.plan = (actuators.nominal + actuators.excitation * move)[None]


def _spreading(actuators: Actuators, model: DynamicModel | None, spread: float) -> Array:
    """Directions to move in, longer where the plant answers weakly, so that batches fill a ball."""
    free = actuators.free_directions
    lengths = np.full(free.shape[1], spread)
    if model is not None:
        response = Response(model, actuators.excitation)
        effect = response.scaled_gain @ free
        squares, directions = np.linalg.eigh(effect.T @ effect)
        free = free @ directions
        lengths *= np.maximum(squares / squares.max(), 1e-6) ** -0.25
    return free * np.minimum(lengths, WIDEST_SPREAD)

"""Excites a new plant: quickly to identify its dynamics, then by batch to learn its classes."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from latentloop.controller.actuators import Actuators
from latentloop.controller.settings import ExperimentSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.experiment.design import good_enough, next_stage
from latentloop.models.plain import Array

# While the lab has seen too few defects, learning goes on with wider moves, up to this long.
_LONGEST_LEARNING = 3
_WIDENING_PER_BATCH = 0.03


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
            self._next_level(settings, actuators, model)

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
            self._next_level(settings, actuators, model)
        else:
            self.phase, self.commissioned = "done", True

    def _next_level(
        self, settings: ExperimentSettings, actuators: Actuators, model: DynamicModel | None
    ) -> None:
        random = np.random.default_rng([self.seed, self.batches])
        overdue = max(self.batches - settings.learn_batches, 0)
        spread = settings.learn_spread * (1 + _WIDENING_PER_BATCH * overdue)
        # Half the batches lean toward the weak directions, so that the model's box covers them too.
        shape = _spreading(actuators, model if self.batches % 2 else None)
        move = spread * shape @ random.uniform(-1, 1, shape.shape[1])
        self.plan = (actuators.nominal + actuators.excitation * move)[None]


def _spreading(actuators: Actuators, model: DynamicModel | None) -> Array:
    """Directions to move in, longer where the plant answers weakly, so that batches fill a ball."""
    free = actuators.free_directions
    if model is not None and model.noise_sd is not None:
        noise = np.maximum(model.noise_sd, 1e-12 * np.abs(model.gain).max() + 1e-300)
        gain = model.gain * actuators.excitation / noise[:, None] @ free
        strength, directions = np.linalg.eigh(gain.T @ gain)
        free = free @ directions * np.maximum(strength / strength.max(), 1e-3) ** -0.25
    return free / np.linalg.norm(free, axis=1).max()

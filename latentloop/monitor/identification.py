"""Identifies the plant's dynamics from the stream, and runs the model beside the plant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from latentloop.bus.messages import Phase
from latentloop.bus.service import Settings, Step
from latentloop.bus.tags import equality_rows
from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun
from latentloop.monitor.tick import Tick

_EXPERIMENT_PHASES = ("excite", "probe", "identify")


class DynamicsSettings(Settings, kw_only=True):
    """Without `refine` the model is the latent one alone.

    Where no controller runs an experiment, the plant's own moves are tried `every` samples.
    """

    refine: bool = True
    every: Step = 1000


@dataclass
class Identification:
    run: ModelRun | None = None
    revision: int = 0
    phase: Phase | None = None
    experiment_rows: int = 0
    wanted: bool = False

    def update(self, tick: Tick, settings: DynamicsSettings) -> Array | None:
        """Returns what the model expects the measurements to be, once there is a model."""
        self._follow_experiment(tick, settings)
        if self.wanted and (model := self._fit(tick, settings)):
            inputs = held_inputs(tick.recent()[0], model.u0)
            self.run = ModelRun.at_rest(model, inputs[0])
            self.run.follow(inputs[:-1])
            self.revision += 1
            fits = ", ".join(f"{fit:.0f}%" for fit in (() if model.fit is None else model.fit))
            tick.event("identified", f"New dynamics. Free-run fits on held-out samples: {fits}.")
        return None if self.run is None else self.run.step(self._known_input(tick))

    def _known_input(self, tick: Tick) -> Array:
        assert self.run is not None
        if np.isfinite(tick.u).all():
            return tick.u
        return held_inputs(tick.recent(100)[0], self.run.model.u0)[-1]

    def _follow_experiment(self, tick: Tick, settings: DynamicsSettings) -> None:
        if tick.phase is None and self.run is None and len(tick.u) and len(tick.y):
            self.experiment_rows = tick.history.count
            self.wanted |= settings.every > 0 and tick.history.count % settings.every == 0
        elif tick.phase in _EXPERIMENT_PHASES:
            began = self.phase not in _EXPERIMENT_PHASES
            self.experiment_rows = 1 if began else self.experiment_rows + 1
            self.wanted |= tick.phase == "identify" != self.phase
        self.phase = tick.phase

    def _fit(self, tick: Tick, settings: DynamicsSettings) -> DynamicModel | None:
        def prepare() -> Callable[[], DynamicModel]:
            inputs, outputs = tick.recent(self.experiment_rows + 1)
            # `identify` pairs each measurement with the input applied after it.
            return partial(
                identify,
                inputs[1:],
                outputs[:-1],
                sample_time=tick.unit.sample_time,
                refine=settings.refine,
                equalities=equality_rows(tick.unit),
            )

        try:
            model = tick.jobs.poll("dynamics", prepare)
        except ValueError as error:
            self.wanted = False
            tick.event("identification_failed", f"No dynamics were found: {error}", "warning")
            return None
        self.wanted = model is None
        return model


def held_inputs(inputs: Array, before: Array) -> Array:
    """An input that was not reported is taken to have stayed where it was."""
    rows = np.vstack([before, inputs])
    last_seen = np.where(np.isfinite(rows), np.arange(len(rows))[:, None], 0)
    return np.take_along_axis(rows, np.maximum.accumulate(last_seen), axis=0)[1:]

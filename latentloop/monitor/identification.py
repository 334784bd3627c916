"""Identifies the plant's dynamics from the stream, and runs the model beside the plant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np

from latentloop.bus.messages import Phase
from latentloop.bus.service import Settings, Step
from latentloop.bus.tags import equality_rows
from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun
from latentloop.monitor.mismatch import MismatchWatch
from latentloop.monitor.tick import Tick

_EXPERIMENT_PHASES = ("excite", "probe", "identify")
# A model replaces one that no longer matched only if its errors are this much smaller.
_BETTER = 0.95


class DynamicsSettings(Settings, kw_only=True):
    """Without `refine` the model is the latent one alone.

    With `renew`, a model that no longer matches the plant is identified again. Where no controller
    runs an experiment, the plant's own moves are tried `every` samples.
    """

    refine: bool = True
    renew: bool = True
    every: Step = 1000


@dataclass
class Identification:
    run: ModelRun | None = None
    watch: MismatchWatch | None = None
    revision: int = 0
    phase: Phase | None = None
    experiment_rows: int = 0
    wanted: bool = False
    mismatched: bool = False

    def update(self, tick: Tick, settings: DynamicsSettings) -> Array | None:
        """Returns what the model expects the measurements to be, once there is a model."""
        self._follow_experiment(tick, settings)
        if self.wanted and (model := self._fit(tick, settings)):
            self._consider(tick, model)
        if self.run is None:
            return None
        known = isfinite(sum(tick.u.tolist()))
        u = tick.u if known else held_inputs(tick.recent(100)[0], self.run.model.u0)[-1]
        expected = self.run.step(u)
        # An experiment is itself the cure for a mismatch, and must not be cut short by one.
        watching = (
            settings.renew
            and not self.mismatched
            and tick.phase not in (*_EXPERIMENT_PHASES, "learn")
        )
        if watching and self.watch is not None and self.watch.update(tick.y, expected):
            # The moves that showed the mismatch tell more of the settled gains than a probe does.
            self.mismatched, self.experiment_rows = True, self.watch.samples_since_change
            tick.event(
                "model_mismatch", "The plant no longer answers as its model does.", "warning"
            )
        return expected

    def _follow_experiment(self, tick: Tick, settings: DynamicsSettings) -> None:
        if tick.phase in _EXPERIMENT_PHASES:
            began = self.phase not in _EXPERIMENT_PHASES and not self.mismatched
            self.experiment_rows = 1 if began else self.experiment_rows + 1
            self.wanted |= tick.phase == "identify" != self.phase
        elif tick.phase is None and (self.run is None or self.mismatched) and settings.every:
            self.experiment_rows += 1
            has_dynamics = bool(len(tick.u) and len(tick.y))
            self.wanted |= has_dynamics and self.experiment_rows % settings.every == 0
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
                constraints=equality_rows(tick.unit) if tick.unit.constraints else None,
            )

        try:
            model = tick.jobs.poll("dynamics", prepare)
        except ValueError as error:
            self.wanted = False
            tick.event("identification_failed", f"No dynamics were found: {error}", "warning")
            return None
        self.wanted = model is None
        return model

    def _consider(self, tick: Tick, model: DynamicModel) -> None:
        """Run the new model up to the sample before this one, and take it if it is better."""
        inputs, outputs = (rows[:-1] for rows in tick.recent())
        inputs = held_inputs(inputs, model.u0)
        run = ModelRun.at_rest(model, inputs[0])
        expected, rows = run.follow(inputs), slice(-self.experiment_rows, None)
        if not model.gain.any():
            tick.event("identification_failed", "No input moves any measurement.", "warning")
            return
        if self.mismatched and self.run is not None:
            self.mismatched = False
            old = ModelRun.at_rest(self.run.model, inputs[0]).follow(inputs)
            errors = [np.nanstd((outputs - each)[rows], axis=0) for each in (expected, old)]
            if errors[0].all() and np.mean(errors[1] / errors[0]) < 1 / _BETTER:
                self.watch = MismatchWatch.learn(self.run.model, outputs[rows], old[rows])
                tick.event("model_kept", "A new model was no better, so the old one stays.")
                return
        self.run, self.watch = run, MismatchWatch.learn(model, outputs[rows], expected[rows])
        self.revision += 1
        fits = ", ".join(f"{fit:.0f}%" for fit in (() if model.fit is None else model.fit))
        tick.event("identified", f"New dynamics. Free-run fits on held-out samples: {fits}.")


def held_inputs(inputs: Array, before: Array) -> Array:
    """An input that was not reported is taken to have stayed where it was."""
    rows = np.vstack([before, inputs])
    last_seen = np.where(np.isfinite(rows), np.arange(len(rows))[:, None], 0)
    return np.take_along_axis(rows, np.maximum.accumulate(last_seen), axis=0)[1:]

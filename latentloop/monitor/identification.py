"""Identifies the plant's dynamics from the stream, and runs the model beside the plant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Literal

from latentloop.bus.messages import Phase, Rejected, Unit
from latentloop.bus.service import Settings, Step
from latentloop.bus.tags import equality_rows
from latentloop.models.dynamics.comparison import CLEARLY_WORSE, error_ratio
from latentloop.models.dynamics.curves import Shape
from latentloop.models.dynamics.for_control import (
    Identify,
    Signals,
    identify_for_control,
    unlearnt_loads,
    with_new_loads,
)
from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.integrators import UnstableError
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import Array
from latentloop.models.running import ModelRun, held_inputs
from latentloop.monitor.mismatch import MismatchWatch
from latentloop.monitor.tick import Tick

_EXPERIMENT_PHASES = ("excite", "probe", "identify")
# A model in service is replaced only by one whose errors are this much smaller, on this last share
# of the record, which neither has seen.
_BETTER, _FRESH = 0.95, 0.25

Candidate = tuple[DynamicModel, bool]
"""The model to use, and whether it is a new one."""


class DynamicsSettings(Settings, kw_only=True):
    """Without `refine` the model is the latent one alone.

    With `renew`, a model that no longer matches the plant is identified again. Where no controller
    runs an experiment, the plant's own moves are tried `every` samples. A measurement whose gain
    bends gets a curve from the data, unless `transforms` gives it one or `"none"`.
    """

    refine: bool = True
    renew: bool = True
    every: Step = 1000
    transforms: dict[str, Literal["log", "logit", "none"] | list[tuple[float, float]]] = {}

    def signals(self, unit: Unit) -> Signals:
        names, tags = unit.measurement_names, list(enumerate(unit.measurements))
        if unknown := self.transforms.keys() - set(names):
            raise Rejected(f"a transform names {min(unknown)!r}, not one of {', '.join(names)}")
        shapes: dict[int, Shape | None] = {
            names.index(name): None if shape == "none" else shape
            for name, shape in self.transforms.items()
        }
        loads = [i for i, tag in tags if tag.disturbance]
        return Signals(loads, {i: tag.every for i, tag in tags if tag.every > 1}, shapes)


@dataclass
class Identification:
    run: ModelRun | None = None
    watch: MismatchWatch | None = None
    revision: int = 0
    phase: Phase | None = None
    experiment_rows: int = 0
    wanted: bool = False
    mismatched: bool = False
    in_service: bool = True  # unless the model is a rough one from a test that is still running

    def update(self, tick: Tick, settings: DynamicsSettings) -> Array | None:
        """Returns what the model expects the measurements to be, once there is a model."""
        self._follow_experiment(tick, settings)
        if self.wanted and (candidate := self._fit(tick, settings)):
            self._take(tick, *candidate)
        if self.run is None:
            return None
        known = isfinite(sum(tick.u.tolist()))
        u = tick.u if known else held_inputs(tick.recent(100)[0], self.run.model.u0)[-1]
        expected = self.run.step(u)
        self.run.anchor(tick.y - expected)
        # An experiment is itself the cure for a mismatch, and must not be cut short by one.
        watching = (
            settings.renew
            and not self.mismatched
            and tick.phase not in (*_EXPERIMENT_PHASES, "learn")
        )
        if watching and self.watch is not None and self._missing(tick, self.watch, expected):
            # The moves that showed the mismatch tell more of the settled gains than a probe does.
            self.mismatched, self.experiment_rows = True, self.watch.samples_since_change
            tick.event(
                "model_mismatch", "The plant no longer answers as its model does.", "warning"
            )
        return expected

    @staticmethod
    def _missing(tick: Tick, watch: MismatchWatch, expected: Array) -> bool:
        if tick.new_setpoint or tick.phase is None:
            watch.expect_move()
        return watch.update(tick.y, expected)

    def _follow_experiment(self, tick: Tick, settings: DynamicsSettings) -> None:
        if tick.phase in _EXPERIMENT_PHASES or (
            tick.phase == "hold" and self.phase in _EXPERIMENT_PHASES
        ):
            began = self.phase not in _EXPERIMENT_PHASES and not self.mismatched
            self.experiment_rows = 1 if began else self.experiment_rows + 1
            self.wanted |= tick.phase == "identify" != self.phase
            if tick.phase in ("excite", "probe"):
                self.in_service = tick.phase == "probe"
        elif tick.phase is None and (self.run is None or self.mismatched) and settings.every:
            self.experiment_rows, self.in_service = self.experiment_rows + 1, True
            has_dynamics = bool(len(tick.u) and len(tick.y))
            self.wanted |= has_dynamics and self.experiment_rows % settings.every == 0
        if (
            self.run
            and self._in_production(tick)
            and settings.every
            and not tick.step % settings.every
        ):
            signals = settings.signals(tick.unit)
            self.wanted |= bool(
                signals.disturbances and unlearnt_loads(self.run.model, tick.recent()[1], signals)
            )
        if tick.phase != "hold":  # which may come at any time, and ends no test
            self.phase = tick.phase

    def _in_production(self, tick: Tick) -> bool:
        return not self.mismatched and tick.phase not in (*_EXPERIMENT_PHASES, "hold")

    def _fit(self, tick: Tick, settings: DynamicsSettings) -> Candidate | None:
        def prepare() -> Callable[[], Candidate]:
            plain = partial(identify, sample_time=tick.unit.sample_time, refine=settings.refine)
            rows, signals = equality_rows(tick.unit), settings.signals(tick.unit)
            fit = partial(identify_for_control, plain, equalities=rows, signals=signals)
            old = self.run.model if self.run else None
            if old is not None and self._in_production(tick):
                return partial(_extend, plain, old, *tick.recent(), signals)
            return partial(
                _challenge, fit, *tick.recent(), self.experiment_rows, old, self.in_service
            )

        try:
            candidate = tick.jobs.poll("dynamics", prepare)
        except ValueError as error:
            self.wanted = False
            if isinstance(error, UnstableError):
                tick.event("unstable_plant", f"No model is used, because {error}.", "warning")
            tick.event("identification_failed", f"No dynamics were found: {error}", "warning")
            return None
        self.wanted = candidate is None
        return candidate

    def _take(self, tick: Tick, model: DynamicModel, new: bool) -> None:
        """Run the model up to the sample before this one, and learn its usual errors."""
        inputs, outputs = (rows[:-1] for rows in tick.recent())
        inputs = held_inputs(inputs, model.u0)
        run = ModelRun.at_rest(model, inputs[0])
        expected, rows = run.follow(inputs, outputs), slice(-self.experiment_rows, None)
        self.watch, self.mismatched = (
            MismatchWatch.learn(model, outputs[rows], expected[rows]),
            False,
        )
        if not new:
            tick.event("model_kept", "A new model predicted no better, so the old one stays.")
            return
        self.run, self.revision = run, self.revision + 1
        fits = ", ".join(f"{fit:z.0f}%" for fit in (() if model.fit is None else model.fit))
        tick.event("identified", f"New dynamics. Free-run fits on held-out samples: {fits}.")


def _extend(
    fit: Identify, old: DynamicModel, inputs: Array, outputs: Array, signals: Signals
) -> Candidate:
    model = with_new_loads(fit, old, inputs, outputs, signals)
    return model, model is not old


def _challenge(
    fit: Callable[[Array, Array], DynamicModel],
    inputs: Array,
    outputs: Array,
    rows: int,
    old: DynamicModel | None,
    in_service: bool,
) -> Candidate:
    """Fit the last `rows`. A model in service yields only to one that wins on fresh samples."""
    # `identify` pairs each measurement with the input applied after it.
    U, Y = inputs[-rows - 1 :][1:], outputs[-rows - 1 :][:-1]
    if old is not None:
        inputs = held_inputs(inputs, old.u0)
    if old is not None and in_service:
        fresh = int(_FRESH * len(U))
        if error_ratio(fit(U[:-fresh], Y[:-fresh]), old, inputs, outputs, fresh) > _BETTER:
            return old, False
    model = fit(U, Y)
    if not model.gain.any():
        raise ValueError("no input moves any measurement")
    if old is not None and error_ratio(model, old, inputs, outputs, len(U)) > CLEARLY_WORSE:
        return old, False
    return model, True

"""Soft sensors: trained on the lab's values, run at every sample, and kept true by the lab."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from latentloop.bus.messages import Health, Lab, Rejected, Unit
from latentloop.bus.service import Settings, Share
from latentloop.models.history import History
from latentloop.models.plain import Array
from latentloop.models.sensors.fitting import fit_sensor_model
from latentloop.models.sensors.model import SensorModel
from latentloop.models.sensors.stream import SensorStream
from latentloop.monitor.tick import Tick

KEPT_BATCHES = 300
# A sensor that explains less of the held-out lab values than this is not published.
LEAST_R2 = 0.5
_SMOOTHING = 0.2


class SoftSensorSettings(Settings, kw_only=True):
    """Estimates the lab's value `target` from the measurements `tags`: by default, all others.

    It is first fitted on `min_values` lab values, and again after every `refit_every` more (0 for
    never). Each lab value removes the share `bias_gain` of the error that it shows.
    """

    target: str
    tags: list[str] = []
    min_values: Annotated[int, Meta(ge=15, le=KEPT_BATCHES)] = 30
    refit_every: Annotated[int, Meta(ge=0)] = 10
    bias_gain: Share = 0.3

    def positions(self, unit: Unit) -> list[int]:
        names = unit.measurement_names
        if unknown := set(self.tags) - set(names):
            raise Rejected(
                f"a soft sensor names {min(unknown)!r}, but the measurements are {', '.join(names)}"
            )
        return [names.index(tag) for tag in self.tags or names if self.tags or tag != self.target]


@dataclass
class SoftSensor:
    """Its terms are the smoothed tags or, with dynamics, the model's outputs and the tags' errors.

    The model's outputs carry the inputs' effect with its lags, and the errors carry the loads'.
    """

    tags: list[int]
    dynamics_revision: int = 0
    stream: SensorStream | None = None
    smooth: Array = field(default_factory=lambda: np.zeros(0))
    terms: History = field(default_factory=lambda: History(10_000))
    # By batch: its first and last step, and its mean terms.
    batches: dict[int, tuple[int, int, Array]] = field(default_factory=dict)
    examples: History = field(default_factory=lambda: History(KEPT_BATCHES))
    examples_at_fit: int = 0
    fitting: bool = False
    warned: bool = False

    def update(
        self, tick: Tick, settings: SoftSensorSettings, modelled: Array | None, health: Health
    ) -> None:
        terms = self._terms(tick, modelled)
        self.terms.add(np.append(tick.step, terms))
        estimate = self.stream.step(terms, tick.step).value[0] if self.stream else np.nan
        if estimate == estimate:
            health.estimate[settings.target] = float(estimate)
        for batch in tick.batches:
            self._remember(batch.batch, batch.first_step, batch.step)
        for grade in tick.grades:
            self._learn_from(grade, tick, settings)
        if self.fitting:
            self._fit(tick, settings)

    def _terms(self, tick: Tick, modelled: Array | None) -> Array:
        now = (tick.y if modelled is None else tick.y - modelled)[self.tags]
        before = self.smooth if self.smooth.size else now
        self.smooth = np.where(np.isnan(before), now, before + _SMOOTHING * (now - before))
        return self.smooth if modelled is None else np.concatenate((modelled, self.smooth))

    def _remember(self, batch: int, first: int, last: int) -> None:
        rows = self.terms.last(2 * (last - first + 1))
        rows = rows[(first <= rows[:, 0]) & (rows[:, 0] <= last) & ~np.isnan(rows).any(axis=1)]
        if len(rows) and len(rows) >= 0.8 * (last - first + 1):
            self.batches[batch] = first, last, rows[:, 1:].mean(axis=0)
        if len(self.batches) > KEPT_BATCHES:
            del self.batches[next(iter(self.batches))]

    def _learn_from(self, grade: Lab, tick: Tick, settings: SoftSensorSettings) -> None:
        value = grade.value.get(settings.target)
        if settings.target not in grade.value and not (self.examples.count or self.warned):
            self.warned, known = True, ", ".join(grade.value) or "none"
            text = f"The lab gave no value for {settings.target}; it gave {known}."
            tick.event("soft_sensor_failed", text, "warning", tag=settings.target)
        if value is None or grade.batch not in self.batches:
            return
        first, last, terms = self.batches.pop(grade.batch)
        self.examples.add(np.append(terms, value))
        if self.stream:
            self.stream.correct(value, first, last)
        fresh = self.examples.count - self.examples_at_fit
        wanted = self.stream is None or settings.refit_every > 0
        needed = max(settings.refit_every, 1) if self.examples_at_fit else settings.min_values
        self.fitting |= wanted and fresh >= needed

    def _fit(self, tick: Tick, settings: SoftSensorSettings) -> None:
        name = settings.target

        def prepare() -> Callable[[], SensorModel]:
            rows, self.examples_at_fit = self.examples.last(), self.examples.count
            return partial(fit_sensor_model, rows[:, :-1], rows[:, -1], targets=[name])

        try:
            model = tick.jobs.poll(f"soft sensor {name} {self.dynamics_revision}", prepare)
            if model and not model.r2[0] >= LEAST_R2:
                raise ValueError(f"its r² on held-out lab values is only {model.r2[0]:z.2f}")
        except ValueError as error:
            self.fitting = False
            text = f"No soft sensor was found for {name}: {error}"
            tick.event("soft_sensor_failed", text, "warning", tag=name)
            return
        self.fitting = model is None
        if model is not None:
            self._use(model, tick, settings)

    def _use(self, model: SensorModel, tick: Tick, settings: SoftSensorSettings) -> None:
        stream = SensorStream(model, settings.bias_gain)
        if self.stream is None:
            text = f"{settings.target} is estimated, with r² {model.r2[0]:z.2f} on held-out values."
            tick.event("soft_sensor", text, tag=settings.target)
        # The new model takes up the bias, and the lab values on their way, where the old left off.
        latest = self.examples.last(20)
        for error in latest[:, -1] - model.predict(latest[:, :-1]).value[:, 0]:
            stream.bias += settings.bias_gain * (error - stream.bias)
        rows = self.terms.last(stream.memory)
        rows = rows[rows[:, 0] > tick.step - stream.memory]
        stream.estimates[rows[:, 0].astype(int) % stream.memory] = model.predict(rows[:, 1:]).value
        stream.sample, self.stream = tick.step, stream

"""Learns a class model for each limit of the spec from the lab's grades, and judges batches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from latentloop.bus.messages import Lab, Model, Unit
from latentloop.bus.service import Settings
from latentloop.bus.tags import to_array
from latentloop.models.classes.fitting import fit_class_model
from latentloop.models.classes.model import ClassModel
from latentloop.models.plain import Array, to_plain
from latentloop.monitor.tick import Tick
from latentloop.monitor.verdicts import Lot, judge

Probability = Annotated[float, Meta(gt=0, lt=1)]

# A grade that comes more batches late than this finds its batch forgotten.
REMEMBERED_BATCHES = 1000


class QualitySettings(Settings, kw_only=True):
    """The first models need `min_grades`, with `min_per_class` on each side of every limit.

    They are refitted after every `refit_every` further grades (0 for never), on the latest
    `kept_per_class` of each side. `confidence` is that of the box outside which a batch is unknown.
    With `wait_for_model`, verdicts are held back until there is a model, instead of being unknown.
    """

    min_grades: Annotated[int, Meta(ge=6)] = 40
    min_per_class: Annotated[int, Meta(ge=3)] = 6
    refit_every: Annotated[int, Meta(ge=0)] = 5
    kept_per_class: Annotated[int, Meta(ge=3)] = 150
    components: Annotated[int, Meta(ge=1)] | None = None
    sensitivity: Probability | None = None
    specificity: Probability | None = None
    confidence: Probability = 0.99
    wait_for_model: bool = False


@dataclass
class Examples:
    """One limit's graded batches, in order of arrival."""

    rows: list[Array] = field(default_factory=list)
    passed: list[bool] = field(default_factory=list)

    def add(self, x: Array, passed: bool, kept_per_class: int) -> None:
        self.rows.append(x)
        self.passed.append(passed)
        # Each class has its own allowance, or a long good spell would push out every defect.
        if len(self.passed) > kept_per_class and self.passed.count(passed) > kept_per_class:
            oldest = self.passed.index(passed)
            del self.rows[oldest], self.passed[oldest]

    def suffice(self, settings: QualitySettings) -> bool:
        total, good = len(self.passed), sum(self.passed)
        return total >= settings.min_grades and min(good, total - good) >= settings.min_per_class


@dataclass
class Quality:
    models: dict[str, ClassModel] = field(default_factory=dict)
    revision: int = 0
    examples: dict[str, Examples] = field(default_factory=dict)
    lots: dict[int, Lot] = field(default_factory=dict)
    unjudged: list[Lot] = field(default_factory=list)
    grades: int = 0
    grades_at_fit: int = 0
    fitting: bool = False
    unknown_alarm: bool = False

    def __post_init__(self) -> None:
        self.revision = max(self.revision, int(bool(self.models)))

    def update(self, tick: Tick, settings: QualitySettings) -> None:
        if not (tick.batches or tick.grades or self.fitting):
            return
        for batch in tick.batches:
            if batch.batch not in self.lots:
                x = to_array(batch.x, tick.unit.feature_names)
                self.lots[batch.batch] = lot = Lot(batch.batch, batch.name, x)
                self.unjudged.append(lot)
        while len(self.lots) > REMEMBERED_BATCHES:
            del self.lots[next(iter(self.lots))]
        for grade in tick.grades:
            self._learn_from(grade, tick.unit, settings)
        if self.fitting or self._fit_is_due(tick.unit, settings):
            self._fit(tick, settings)
        if self.models or not settings.wait_for_model:
            self._judge(tick)

    def describe(self, unit: Unit, message: Model) -> None:
        message.classes_revision, message.grades = self.revision, self.grades
        for limit, model in self.models.items():
            message.classes[limit] = to_plain(model)
            message.threshold[limit] = float(model.threshold)
            message.sensitivity[limit] = model.sensitivity
            message.specificity[limit] = model.specificity
        message.feature_map = [
            [float(feature.mean_of == name) for name in unit.measurement_names]
            for feature in unit.features
        ]

    def _learn_from(self, grade: Lab, unit: Unit, settings: QualitySettings) -> None:
        lot = self.lots.get(grade.batch)
        if lot is None or lot.graded or not np.isfinite(lot.x).all():
            return
        lot.graded = True
        self.grades += 1
        for limit in unit.limits:
            # A lab that grades only the whole spec tells which limit failed only if there is one.
            overall = grade.good if grade.good or len(unit.limits) == 1 else None
            if (passed := grade.passed.get(limit, overall)) is not None:
                examples = self.examples.setdefault(limit, Examples())
                examples.add(lot.x, bool(passed), settings.kept_per_class)

    def _fit_is_due(self, unit: Unit, settings: QualitySettings) -> bool:
        fresh = self.grades - self.grades_at_fit
        # While batches fall outside the model, each grade may be the one that takes it there.
        needed = settings.refit_every if self.models and not self.unknown_alarm else 1
        if fresh < needed or (self.models and not settings.refit_every):
            return False
        return bool(unit.limits) and all(
            limit in self.examples and self.examples[limit].suffice(settings)
            for limit in unit.limits
        )

    def _fit(self, tick: Tick, settings: QualitySettings) -> None:
        def prepare() -> Callable[[], dict[str, ClassModel]]:
            self.grades_at_fit = self.grades
            data = {k: (np.array(e.rows), np.array(e.passed)) for k, e in self.examples.items()}
            fit = partial(
                fit_class_model,
                n_components=settings.components,
                sensitivity=settings.sensitivity,
                specificity=settings.specificity,
                confidence=settings.confidence,
                names=tick.unit.feature_names,
            )
            return lambda: {limit: fit(*rows) for limit, rows in data.items()}

        try:
            models = tick.jobs.poll("classes", prepare)
        except ValueError as error:
            self.fitting = False
            tick.event("class_model_failed", f"No class model was found: {error}", "warning")
            return
        self.fitting = models is None
        if models is not None:
            if not self.models:
                tick.event("class_model", f"Verdicts begin, on {self.grades} lab grades.")
            self.models = models
            self.revision += 1

    def _judge(self, tick: Tick) -> None:
        for lot in self.unjudged:
            verdict = judge(lot, self.models, tick.unit.feature_names)
            tick.messages.append(verdict)
            unknown = bool(self.models) and verdict.verdict == "unknown"
            if unknown != self.unknown_alarm:
                self.unknown_alarm = unknown
                text = f"is unknown: {verdict.reason}" if unknown else "is inside the model again"
                tick.event(
                    "unknown_batch", f"Batch {lot.name or lot.batch} {text}.", "alarm", unknown
                )
        self.unjudged = []

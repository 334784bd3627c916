"""Judges batches with the class models of their recipe, and learns those from the lab's grades."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from latentloop.bus.grading import limit_grades
from latentloop.bus.messages import Batch, Lab, Model, Unit, Verdict
from latentloop.bus.tags import to_array
from latentloop.models.classes.spec import LimitModel
from latentloop.models.plain import Array, to_plain
from latentloop.monitor.grades import KEPT_UNGRADED, QualitySettings
from latentloop.monitor.library import RecipeLibrary
from latentloop.monitor.offers import Offer, offer
from latentloop.monitor.overruling import Overruling
from latentloop.monitor.shifts import all_inside, is_foreign
from latentloop.monitor.tick import Tick
from latentloop.monitor.transfer import can_adapt
from latentloop.monitor.unknown_alarm import UnknownAlarm
from latentloop.monitor.verdicts import Lot, judge, withhold

__all__ = ["Quality", "QualitySettings"]

# A grade that comes more batches late than this finds its batch forgotten.
REMEMBERED_BATCHES = 1000


@dataclass
class Quality:
    """`models` are those in use. Nothing may rest on them while they are `provisional`.

    `suspects` are the latest batches, if they may be of another recipe. Their grades are `held`
    until that is settled. `fitting` names the recipe whose fit is running.
    """

    models: dict[str, LimitModel] = field(default_factory=dict)
    revision: int = 0
    library: RecipeLibrary = field(default_factory=RecipeLibrary)
    lots: dict[int, Lot] = field(default_factory=dict)
    unjudged: list[Lot] = field(default_factory=list)
    suspects: list[int] = field(default_factory=list)
    held: list[Lab] = field(default_factory=list)
    fitting: str | None = None
    unknown_alarm: UnknownAlarm = field(default_factory=UnknownAlarm)
    good_run: int = 0  # the latest batches in a row that were called good
    overruling: Overruling = field(default_factory=Overruling)
    offer: Offer | None = None

    def __post_init__(self) -> None:
        self.revision = max(self.revision, int(bool(self.models)))

    @property
    def provisional(self) -> bool:
        return self.library.current.provisional or bool(self.suspects)

    def approve(self, about: int | None) -> None:
        """The user's leave for the offer that was made at the step `about`, or else that stands."""
        if self.offer and about in (None, self.offer.step):
            self.offer.approved = True

    def update(self, tick: Tick, settings: QualitySettings) -> None:
        if self.offer and self.offer.approved:
            self.offer.take(self.library, tick)
            self.offer = None
            self._use_current()
        if not (tick.batches or tick.start_batches or tick.grades) and self.fitting is None:
            return
        # Models may have been put here from outside, such as from a file.
        self.library.current.models = self.models
        for batch in tick.start_batches:
            self._judge_start(batch, tick, settings)
        for batch in tick.batches:
            if batch.batch not in self.lots:
                self._take(batch, tick, settings)
        while len(self.lots) > REMEMBERED_BATCHES:
            del self.lots[next(iter(self.lots))]
        grades, self.held = [*self.held, *tick.grades], []
        for grade in grades:
            self._learn_from(grade, tick, settings)
        recipe = self.library.current
        if recipe.review(tick):
            self._use_current()
        if self.fitting is None and recipe.fit_is_due(
            tick.unit.limits, settings, self.unknown_alarm.outside
        ):
            self.fitting = recipe.name
        if self.fitting is not None:
            self._fit(tick, settings)
        if recipe.follow_bounds():
            self._use_current()
        self._judge(tick, settings)
        if recipe.transfer and (tick.batches or tick.grades):
            recipe.request(self._waiting(), tick, settings)

    def describe(self, unit: Unit, message: Model) -> None:
        recipe = self.library.current
        message.classes_revision, message.grades = self.revision, recipe.grades
        message.recipe, message.provisional = recipe.name, int(recipe.provisional)
        for limit, model in self.models.items():
            message.classes[limit] = to_plain(model)
            message.threshold[limit] = float(model.threshold)
            message.sensitivity[limit] = model.sensitivity
            message.specificity[limit] = model.specificity
        message.feature_map = recipe.feature_map.matrix(unit).tolist()

    def _follow_recipe(self, batch: Batch, tick: Tick, settings: QualitySettings) -> None:
        library = self.library
        if settings.adaptation.enabled and batch.recipe != library.announced:
            self._settle_suspects()
            self._judge(tick, settings)
            library.announce(batch.recipe, tick)
            self._use_current()
        library.current.bounds = tick.unit.bounds_of(batch.recipe) | library.current.bounds

    def _judge_start(self, batch: Batch, tick: Tick, settings: QualitySettings) -> None:
        """Its lot is not kept, so its grade teaches nothing. Nor is an odd one any alarm."""
        self._follow_recipe(batch, tick, settings)
        recipe, names = self.library.current, tick.unit.feature_names
        if recipe.follow_bounds():
            self._use_current()
        lot = Lot(batch.batch, batch.name, to_array(batch.x, names))
        verdict = judge(lot, self.models, names, recipe.biases)
        self._withhold_unless_vouched(verdict, lot)
        if verdict.reason:
            verdict.reason += ", and the plant was starting"
        tick.messages.append(verdict)

    def _take(self, batch: Batch, tick: Tick, settings: QualitySettings) -> None:
        library, adapts = self.library, settings.adaptation.enabled
        self._follow_recipe(batch, tick, settings)
        x = to_array(batch.x, tick.unit.feature_names)
        self.lots[batch.batch] = lot = Lot(batch.batch, batch.name, x, library.current.name)
        lot.announced = batch.recipe
        self.unjudged.append(lot)
        if not np.isfinite(x).all():
            return
        self.suspects.append(lot.batch)
        if not (adapts and self._is_suspect(x, batch, tick, settings)):
            self._settle_suspects()
            library.current.feature_map.observe(tick, batch, x)
        elif len(self.suspects) >= settings.adaptation.shift_batches:
            library.shift(np.array([each.x for each in self._suspect_lots()]), tick)
            self._use_current()
            self._settle_suspects()

    def _is_suspect(self, x: Array, batch: Batch, tick: Tick, settings: QualitySettings) -> bool:
        recipe = self.library.current
        source = self.library.source_of(recipe) or recipe
        if recipe.provisional:
            # What was taken for a new recipe may pass, as a fouled analyser's window does.
            return not recipe.announced and all_inside(x[None], source.models)
        adaptable = (
            settings.refit_every
            and not recipe.supplied
            and can_adapt(source.models, source.examples)
        )
        if not adaptable:
            return False
        feature_map = partial(recipe.feature_map.matrix, tick.unit)
        return is_foreign(x, recipe.models, feature_map, recipe.feature_map.doubt(tick, batch))

    def _suspect_lots(self) -> list[Lot]:
        return [self.lots[batch] for batch in self.suspects if batch in self.lots]

    def _settle_suspects(self) -> None:
        """They are of the current recipe."""
        recipe = self.library.current
        for lot in self._suspect_lots():
            lot.recipe = recipe.name
            if recipe.transfer:
                recipe.transfer.add(lot.batch, lot.x, recipe.models)
        self.suspects = []

    def _use_current(self) -> None:
        self.models = self.library.current.models
        self.revision += bool(self.models or self.revision)

    def _learn_from(self, grade: Lab, tick: Tick, settings: QualitySettings) -> None:
        lot = self.lots.get(grade.batch)
        if lot is None or lot.graded:
            return
        if lot.batch in self.suspects:
            self.held = [*self.held, grade][-KEPT_UNGRADED:]
            return
        grades = limit_grades(grade, tick.unit, lot.announced)
        if not (told := {limit: each for limit, each in grades.items() if limit not in lot.told}):
            return
        # Each of a batch's tests may come in a message of its own.
        known = replace(lot, told=(*lot.told, *told))
        whole = len(known.told) == len(tick.unit.limits)
        if whole or not all(each.passed for each in told.values()):
            self.overruling.hear(lot, told, tick)
        self.lots[lot.batch] = replace(known, x=np.zeros(0), graded=True) if whole else known
        if np.isfinite(lot.x).all() and (recipe := self.library.find(lot.recipe)):
            recipe.grades += not lot.told  # one for the batch, however many messages it takes
            recipe.learn(lot.batch, lot.x, told, settings.kept_per_class)

    def _waiting(self) -> dict[int, Array]:
        """The current recipe's latest batches that the lab has not graded."""
        return {
            lot.batch: lot.x
            for lot in list(self.lots.values())[-KEPT_UNGRADED:]
            if lot.recipe == self.library.current.name
            and not (lot.graded or lot.told or lot.batch in self.suspects)
            and np.isfinite(lot.x).all()
        }

    def _fit(self, tick: Tick, settings: QualitySettings) -> None:
        """Poll the fit. Its result goes to the recipe that it began for, in use or not."""
        recipe = self.library.find(self.fitting)
        source = recipe and self.library.source_of(recipe)
        if recipe is None:
            self.fitting = None
            return
        prepare = partial(recipe.prepare_fit, source, tick.unit.feature_names, settings)
        try:
            found = tick.jobs.poll(f"classes {recipe.name}", prepare)
        except ValueError as error:
            self.fitting = None
            tick.event("class_model_failed", f"No class model was found: {error}", "warning")
            return
        if found is not None:
            self.fitting = None
            if recipe.supplied:
                self.offer = offer(self.offer, recipe, found.models, tick)
                return
            recipe.accept(found, source, tick, settings)
            if recipe is self.library.current:
                self._use_current()

    def _judge(self, tick: Tick, settings: QualitySettings) -> None:
        if settings.wait_for_model and not self.models:
            return
        recipe = self.library.current
        biases = recipe.biases if self.unjudged else {}
        for lot in self.unjudged:
            verdict = judge(lot, self.models, tick.unit.feature_names, biases)
            blanked = [name for name in tick.distrusted if verdict.x[name] is None]
            if untrusted := bool(self.models and blanked and not verdict.limit):
                verdict.reason = f"{blanked[0]} is not trusted"
            tick.messages.append(verdict)
            if not recipe.provisional:
                self.unknown_alarm.update(tick, verdict, bool(self.models), untrusted)
            self._withhold_unless_vouched(verdict, lot)
            self.good_run = self.good_run + 1 if verdict.good else 0
        self.unjudged = []

    def _withhold_unless_vouched(self, verdict: Verdict, lot: Lot) -> None:
        if self.provisional:
            withhold(verdict, "the lab has not confirmed the model", provisional=True)
        elif not self.library.current.vouches:
            withhold(verdict, "the lab has passed too few like it", provisional=False)
        if verdict.good and lot.batch in self.lots:
            self.lots[lot.batch].promised = verdict.probability or 0.0
        if self.overruling.standing:
            withhold(verdict, "the lab has overruled the model", provisional=False)

"""What is known of one recipe: its grades, its class models and how far they can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from latentloop.bus.grading import LimitGrade
from latentloop.bus.messages import Bound, Request
from latentloop.models.classes.fitting import FEWEST_PER_CLASS
from latentloop.models.classes.spec import LimitModel
from latentloop.models.plain import Array
from latentloop.monitor.feature_map import FeatureMap
from latentloop.monitor.fitting import fit_limit, lab_bias
from latentloop.monitor.grades import Examples, QualitySettings
from latentloop.monitor.tick import Tick
from latentloop.monitor.transfer import (
    MISSES_TO_DOUBT,
    PATIENCE_BATCHES,
    Outcome,
    Transfer,
    can_adapt,
    carry_over,
)

PASSES_TO_VOUCH = 2


@dataclass
class Recipe:
    """It has a `transfer` while its models rest on another recipe's grades."""

    name: str
    announced: bool = True
    models: dict[str, LimitModel] = field(default_factory=dict)
    examples: dict[str, Examples] = field(default_factory=dict)
    feature_map: FeatureMap = field(default_factory=FeatureMap)
    transfer: Transfer | None = None
    grades: int = 0
    grades_at_fit: int = 0
    bounds: dict[str, Bound] = field(default_factory=dict)  # as the lab last applied them
    supplied: bool = False  # its models are the user's, and are replaced only with their leave

    @property
    def title(self) -> str:
        return self.name or "the first recipe"

    @property
    def provisional(self) -> bool:
        return self.transfer is not None and self.transfer.stage != "confirmed"

    @property
    def vouches(self) -> bool:
        """Whether a batch may be called good. Failures alone do not show where good begins."""
        shown = (sum(self._examples(limit).passed) >= PASSES_TO_VOUCH for limit in self._graded)
        return self.transfer is None or (not self.provisional and all(shown))

    @property
    def biases(self) -> dict[str, float]:
        """How far the lab now lies from each numeric limit's model, in its response."""
        return {
            limit: float(lab_bias(model, self._examples(limit)).mean[0])
            for limit, model in self.models.items()
            if model.limit is not None
        }

    @property
    def _graded(self) -> list[str]:
        """The limits whose models rest on pass and fail alone."""
        return [limit for limit, model in self.models.items() if model.limit is None]

    def follow_bounds(self) -> bool:
        """Move each numeric model's limit to this recipe's; say if any has moved."""
        moved = {
            limit: model.restated(limit=bound.value)
            for limit, model in self.models.items()
            if (bound := self.bounds.get(limit)) and model.limit not in (None, bound.value)
        }
        self.models = self.models | moved
        return bool(moved)

    def learn(self, batch: int, x: Array, told: Mapping[str, LimitGrade], kept: int) -> None:
        for limit, grade in told.items():
            self.examples.setdefault(limit, Examples()).add(x, grade.passed, grade.value, kept)
            self.bounds |= {limit: grade.bound} if grade.bound else {}
        if self.transfer and told:
            passed = {limit: grade.passed for limit, grade in told.items()}
            self.transfer.graded(batch, x, passed, self.models)

    def review(self, tick: Tick) -> bool:
        """Take back the confirmation if the lab keeps contradicting the models; say if so."""
        transfer = self.transfer
        if transfer is None or sum(transfer.misses) < MISSES_TO_DOUBT:
            return False
        score = f"{sum(transfer.misses)} of the last {len(transfer.misses)} grades"
        text = f"The model of {self.title} is provisional again: it got {score} wrong."
        tick.event("adaptation_doubted", text, "warning", tag=self.name)
        transfer.stage, transfer.misses, transfer.asked, transfer.stalled = "adapted", [], {}, False
        return True

    def fit_is_due(self, limits: list[str], settings: QualitySettings, outside: bool) -> bool:
        """While batches fall `outside` the model, each grade may be the one that takes it there."""
        fresh, transfer = self.grades - self.grades_at_fit, self.transfer
        if transfer is not None:
            if transfer.stage == "collecting":
                return transfer.batches >= settings.adaptation.batches
            if self._wants_grades() and not transfer.stalled:
                return fresh >= 1
            return fresh >= (1 if outside else max(settings.refit_every, 1))
        needed = settings.refit_every if self.models and not outside else 1
        if fresh < needed or (self.models and not settings.refit_every):
            return False
        return bool(limits) and all(self._suffices(limit, settings) for limit in limits)

    def prepare_fit(
        self, source: "Recipe | None", names: list[str], settings: QualitySettings
    ) -> Callable[[], Outcome]:
        """Copy the data, and return the slow work."""
        self.grades_at_fit = self.grades
        own = {limit: examples.copy() for limit, examples in self.examples.items()}
        before = {} if self.transfer else self.models
        retrain = partial(_fit_own, own, dict(self.bounds), before, names, settings)
        if self.transfer is None or source is None:
            return retrain
        theirs = {limit: examples.copy() for limit, examples in source.examples.items()}
        graded = min(len(self._examples(limit).passed) for limit in self.models)
        needed = settings.adaptation.grades if self._graded else settings.min_results
        on_trial = self.provisional and graded >= needed
        ungraded = list(self.transfer.ungraded.values())
        adapt = partial(carry_over, source.models, theirs, own, ungraded, settings, on_trial)
        # A confirmed model keeps its source, whose experiment covered more than production does.
        enough = all(self._suffices(limit, settings) for limit in self.models)
        # With a spec of its own it aims elsewhere, and an adapted box lies about the source's aim.
        elsewhere = any(
            limit in source.bounds and bound.value != source.bounds[limit].value
            for limit, bound in self.bounds.items()
        )
        enough &= elsewhere or graded >= settings.min_grades or not can_adapt(source.models, theirs)
        outgrown = enough and self.provisional

        def work() -> Outcome:
            found = retrain() if outgrown else None
            usable = found and all(model.informative for model in found.models.values())
            usable = usable or (found and not self._graded)
            return found if found and usable else adapt()

        return work

    def accept(
        self, found: Outcome, source: "Recipe | None", tick: Tick, settings: QualitySettings
    ) -> None:
        transfer = self.transfer
        if found.own or transfer is None or source is None:
            if transfer or not self.models:
                whose = f"{self.title} has models of its own" if transfer else "Verdicts begin"
                tick.event("class_model", f"{whose}, on {self.grades} lab grades.", tag=self.name)
            self.models, self.transfer = found.models, None
        elif found.old:
            self._decide(found, transfer, source, tick, settings)
        else:
            self.models = found.models or self.models
            if transfer.stage == "collecting":
                transfer.stage = "adapted"
                if found.models:
                    text = f"A provisional model of {self.title}, from {transfer.batches} batches."
                    tick.event("adapted", text, tag=self.name)

    def request(self, waiting: Mapping[int, Array], tick: Tick, settings: QualitySettings) -> None:
        """Ask the lab for some of this recipe's ungraded batches, if their grades would help."""
        transfer, wishes = self.transfer, settings.adaptation
        if transfer is None or transfer.stage == "collecting" or not self._wants_grades():
            return
        room = transfer.room(wishes, waiting)
        if not self.provisional:
            waiting = {batch: x for batch, x in waiting.items() if self._is_open(x)}
        if room > 0 and waiting:
            if batches := transfer.ask(room, waiting, self.models, self.examples):
                tick.messages += [Request(batch=batch) for batch in batches]
                text = f"The lab is asked to grade batch {', '.join(map(str, batches))}."
                tick.event("grades_requested", text, tag=self.name)
        elif len(transfer.asked) >= wishes.most_requests and not transfer.stalled:
            last = max(transfer.asked.values(), default=0)
            transfer.stalled = transfer.batches > last + PATIENCE_BATCHES
            if transfer.stalled and not self.vouches:
                text = f"No batch of {self.title} can be called good until more are graded."
                tick.event("adaptation_stalled", text, "warning", tag=self.name)

    def _decide(
        self,
        found: Outcome,
        transfer: Transfer,
        source: "Recipe",
        tick: Tick,
        settings: QualitySettings,
    ) -> None:
        new, old = (sum(tally.right for tally in each) for each in (found.new, found.old))
        total = sum(tally.grades for tally in found.old)
        score = f"of {total} grades the adapted model got {new} right and the old one {old}"
        score = score if found.new else f"the old model got {old} of {total} grades right"
        if new > old:
            self.models, transfer.stage = found.models, "adapted"
            if all(tally.sound for tally in found.new):
                transfer.stage = "confirmed"
                text = f"The model of {self.title} is confirmed: {score}."
                tick.event("adaptation_confirmed", text, tag=self.name)
            return
        self.models = source.models
        if all(tally.sound for tally in found.old):
            self._take_over(source, settings.kept_per_class)
            text = f"The model of {source.title} serves {self.title} too: {score}."
            tick.event("adaptation_rolled_back", text, tag=self.name)
        elif transfer.stage != "rejected":
            transfer.stage = "rejected"
            text = f"Back to the model of {source.title}, provisionally: {score}."
            tick.event("adaptation_rolled_back", text, "warning", tag=self.name)

    def _take_over(self, source: "Recipe", kept_per_class: int) -> None:
        own, self.transfer = self.examples, None
        self.examples = {limit: examples.copy() for limit, examples in source.examples.items()}
        for limit, examples in own.items():
            for example in zip(examples.rows, examples.passed, examples.values, strict=True):
                self.examples.setdefault(limit, Examples()).add(*example, kept_per_class)

    def _suffices(self, limit: str, settings: QualitySettings) -> bool:
        examples = self._examples(limit)
        varied = examples.results >= settings.min_results and np.ptp(examples.numbers[1]) > 0
        return bool(varied) or examples.suffice(settings)

    def _wants_grades(self) -> bool:
        """The level is pinned only by grades on both sides of it."""
        lacking = (self._examples(limit).fewer < FEWEST_PER_CLASS for limit in self._graded)
        return self.provisional or any(lacking)

    def _is_open(self, x: Array) -> bool:
        """Whether the grades so far leave this batch's own in doubt."""
        for limit, model in self.models.items():
            own = self._examples(limit)
            leads, passed = model.response(np.array(own.rows)) - model.response(x), own.passed
            # A batch is settled by enough passes among worse ones, or failures among better ones.
            worse, better = leads[passed] < 0, leads[np.logical_not(passed)] > 0
            if max(worse.sum(), better.sum()) < PASSES_TO_VOUCH:
                return True
        return False

    def _examples(self, limit: str) -> Examples:
        return self.examples.get(limit) or Examples()


def _fit_own(
    examples: Mapping[str, Examples],
    bounds: Mapping[str, Bound],
    old: Mapping[str, LimitModel],
    names: list[str],
    settings: QualitySettings,
) -> Outcome:
    models = {
        limit: fit_limit(each, bounds.get(limit), old.get(limit), names, settings)
        for limit, each in examples.items()
    }
    return Outcome(models, own=True)

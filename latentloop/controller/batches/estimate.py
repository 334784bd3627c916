"""The filter: where the running batch and the next are heading, and how the lab will find them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from latentloop.bus.grading import limit_grades
from latentloop.bus.messages import Batch, Lab, Unit
from latentloop.bus.tags import to_array
from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.effects import CONFIRMED, LimitRoom, MadeBatch
from latentloop.controller.batches.levels import MEMORY, LevelFilter
from latentloop.controller.batches.own_doing import ABSURD, OwnDoing
from latentloop.controller.batches.target import LimitForecast
from latentloop.controller.published import PublishedModels
from latentloop.models.plain import Array

READINGS_PER_BATCH = 10
KEPT_RESULTS, AWAITED_RESULTS = 100, 200


@dataclass
class BatchFilter:
    """`measured` follows the measurements less the inputs' doing, ten times a batch. `analysed`
    follows, once a batch, what the measurements leave unexplained of the features.

    By limit: `surprises` has the mean square error of the forecast, and the number of batches that
    it rests on; `confirmed` says that the lab has borne out the class model's gain.
    """

    own: OwnDoing = field(default_factory=OwnDoing)
    measured: LevelFilter = field(default_factory=LevelFilter)
    analysed: LevelFilter = field(default_factory=LevelFilter)
    awaited: dict[int, MadeBatch] = field(default_factory=dict)
    results: list[MadeBatch] = field(default_factory=list)
    batch: int = -1  # the last to end
    ended: int = -1
    length: int = 0
    read_until: int = -1
    foreseen: dict[str, float] = field(default_factory=dict)
    surprises: dict[str, tuple[float, int]] = field(default_factory=dict)
    confirmed: list[str] = field(default_factory=list)

    def use(
        self, new: PublishedModels, old: PublishedModels, actuators: Actuators, u: Array
    ) -> None:
        self._rooms.clear()
        if new.recipe != old.recipe and old.classes:
            self.analysed, self.results, self.foreseen = LevelFilter(), [], {}
            self.awaited = {k: v for k, v in self.awaited.items() if k == self.batch}
        if new.dynamics and (new.dynamics is not old.dynamics or self.own.run is None):
            limits, self.own.settable = actuators.limits, new.settable
            self.own.use(new.dynamics, u, actuators.nominal, limits.high - limits.low)
            self.measured = LevelFilter()
            for made in [*self.results, *self.awaited.values()]:
                if span := self.own.past(made.first_step, made.last_step):
                    made.effect, made.moved = span.effect, span.moved

    def observe(
        self, step: int, u: Array, y: Array, models: PublishedModels, actuators: Actuators
    ) -> None:
        if models.dynamics and self.own.run is None:  # as after a migration
            self.use(models, models, actuators, u)
        self.own.observe(step, u - actuators.nominal, y)

    def read(self, models: PublishedModels, ending: bool = False) -> bool:
        """Take in the latest samples if a tenth of a batch has passed, and say whether it has."""
        now, first = self.own.last_step, self.read_until + 1
        if not self.length or now - first + 1 < (1 if ending else self._block):
            return False
        self.read_until = now
        if span := self.own.past(first, now):
            pulls = [
                model.coefficients * model.unit @ models.feature_map for model in models.classes
            ]
            views = np.vstack([np.eye(len(span.free)), *pulls])
            self.measured.update(
                span.free, views, 0.1 ** max((first - self.ended - 1) // self._block, 0)
            )
        return True

    def batch_ended(self, batch: Batch, unit: Unit, models: PublishedModels) -> None:
        self.length = unit.batch_samples or max(batch.step - batch.first_step + 1, 1)
        self.read_until = max(self.read_until, batch.first_step - 1)
        self.read(models, ending=True)
        self.batch, self.ended = batch.batch, batch.step
        self.read_until, foreseen, self.foreseen = self.own.last_step, self.foreseen, {}
        x = to_array(batch.x, unit.feature_names)
        made = MadeBatch(batch.batch, batch.first_step, batch.step, batch.recipe, x)
        if span := self.own.past(batch.first_step, batch.step):
            made.effect, made.moved = span.effect, span.moved
            # The plant's own means include the readings that were not trusted.
            means = dict(zip(unit.measurement_names, span.free + span.effect, strict=True))
            x[:] = [means.get(tag.mean_of or "", each) for tag, each in zip(unit.features, x)]  # noqa: B905
        responses = np.array([model.response(x) for model in models.classes])
        if not (np.isfinite(x).all() and (np.abs(responses) < 10 * ABSURD).all()):
            return
        self.awaited[batch.batch] = made
        if len(self.awaited) > AWAITED_RESULTS:
            del self.awaited[next(iter(self.awaited))]
        if span is None or not models.classes:
            return
        views = np.array([model.coefficients * abs(model.unit) for model in models.classes])
        free = x - models.feature_map @ span.effect
        rest = free - models.feature_map @ np.nan_to_num(span.free)
        self.analysed.update(rest, views, new_batch=0)
        for limit, view, model in zip(models.limits, views, models.classes, strict=True):
            if limit in foreseen and not models.provisional:
                square = float(view @ (free - model.pls.x_mean) - foreseen[limit]) ** 2
                usual, count = self.surprises.get(limit, (0.0, 0))
                if count > 3:  # an upset's first batch is no guide to the usual
                    square = min(square, 9 * (usual + model.error_sd**2))
                self.surprises[limit] = usual + (square - usual) / min(count + 1, MEMORY), count + 1

    def graded(self, grade: Lab, unit: Unit) -> None:
        if (made := self.awaited.get(grade.batch)) and (
            told := limit_grades(grade, unit, made.recipe)
        ):
            # Each of a batch's tests may come in a message of its own.
            made.passed = {limit: each.passed for limit, each in told.items()} | made.passed
            made.values = {k: each.value for k, each in told.items() if each.bound} | made.values
            if made.passed.keys() >= set(unit.limits):
                del self.awaited[grade.batch]
            others = [each for each in self.results if each.batch != made.batch]
            self.results = sorted([*others, made], key=lambda each: each.batch)[-KEPT_RESULTS:]
            self._rooms.clear()

    def rooms(self, models: PublishedModels, actuators: Actuators, tests: bool) -> list[LimitRoom]:
        """Unless the controller `tests` the gains by moves of its own, they are the models'."""
        for limit in range(len(self._rooms), len(models.classes)):
            room = LimitRoom.fit(limit, models, actuators, self.results, float(tests))
            effects = models.classes[limit].effects
            if tests and room.tested(actuators.free_directions):
                others = [name for name in self.confirmed if name != room.name]
                self.confirmed = others if room.contradicted else [*others, room.name]
                confirmed = not room.contradicted
            else:
                confirmed = room.name in self.confirmed or bool(effects and all(effects.tested))
                confirmed &= not room.contradicted
            if tests and confirmed:
                room = LimitRoom.fit(limit, models, actuators, self.results, CONFIRMED)
            self._rooms.append(room)
        return self._rooms

    def forecasts(
        self,
        rooms: list[LimitRoom],
        models: PublishedModels,
        excitation: Array,
        mid_course: bool,
        loads: list[int],
    ) -> list[LimitForecast]:
        """Empty until each measurement that matters has been read. `loads` are fed forward."""
        if not (self.measured.levels.size and self.analysed.levels.size and models.dynamics):
            return []
        own, length, outputs = self.own, self.length, len(models.dynamics.y0)
        done = max(own.last_step - self.ended, 0)
        left, so_far = max(length - done, 0), own.past(self.ended + 1, own.last_step)
        share = 1 - left / length if so_far else 0.0
        spans = own.ahead(0, left), own.ahead(left, left + length)
        coasting, gains = (np.array(part) / length for part in zip(*spans, strict=True))
        if so_far:
            coasting[0] += share * np.concatenate([so_far.effect, so_far.moved])
        coming = own.loads_ahead(loads, [(0, left), (left, left + length)]) / length
        found = []
        for number, room in enumerate(rooms):
            level = self.measured.level(outputs + number)
            seen = np.where(np.isnan(so_far.free), level, so_far.free) if so_far else level
            levels = np.where(
                room.pull != 0, coming + np.array([share * seen + (1 - share) * level, level]), 0
            )
            free = levels @ room.pull + (self.analysed.level(number) - room.centre) @ room.weights
            if not np.isfinite(free).all():
                return []
            # With mid-course moves to come, the surprise that counts is after a batch's third.
            if done <= mid_course * length / 3:
                self.foreseen[room.name] = float(free[0])
            own_gain = room.pull @ gains[:, :outputs] * excitation
            # A late move does little for its own batch, and must not be made huge to do enough.
            say = min(float(np.linalg.norm(own_gain[0])) / room.reach, 1)
            moved_gain, weights = gains[:, outputs, 0], np.array([say, 1 - say * mid_course])
            found.append(
                LimitForecast(
                    room, free, coasting[:, :outputs] @ room.pull, own_gain,
                    coasting[:, outputs:] / excitation, moved_gain,
                    self.surprises.get(room.name, (0.0, 0))[0], weights,
                )
            )  # fmt: skip
        return found

    @property
    def _block(self) -> int:
        return max(self.length // READINGS_PER_BATCH, 1)

    @cached_property
    def _rooms(self) -> list[LimitRoom]:
        return []

"""The controller as a service: samples, health and verdicts in; setpoints and commands out."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from latentloop.bus.messages import (
    Action,
    Batch,
    Event,
    Health,
    Hold,
    Lab,
    Message,
    Model,
    Operate,
    Rejected,
    Role,
    Sample,
    Setpoint,
    Status,
    Unit,
    Verdict,
)
from latentloop.bus.tags import to_array, to_tags
from latentloop.controller.actuators import Actuators
from latentloop.controller.advice import advise
from latentloop.controller.batches.corrector import Corrector, Situation
from latentloop.controller.batches.estimate import BatchFilter
from latentloop.controller.batches.safe_size import SafeSize
from latentloop.controller.laws.mpc import MPC
from latentloop.controller.laws.pi import PI
from latentloop.controller.other_laws import LawFactory
from latentloop.controller.plant_test import PlantTest
from latentloop.controller.progress import supervision
from latentloop.controller.settings import ControllerSettings
from latentloop.controller.state import ControllerState
from latentloop.controller.steering import steer
from latentloop.controller.supervisor import Supervisor, SupervisorState
from latentloop.controller.varied_batches import VariedBatches
from latentloop.models.plain import Array

MONITOR_PATIENCE_SAMPLES = 20
BATCHES_TO_END_A_TEST = 3
_QUIET = Health()
_ANSWERS_TO_A_TEST = ("identified", "identification_failed", "model_kept")


class Controller:
    """Answers each sample once the monitor has, or at once where there is no monitor."""

    role: Role = "controller"

    def __init__(
        self,
        settings: ControllerSettings,
        seed: int = 0,
        law: LawFactory | None = None,
        monitored: bool = True,
    ) -> None:
        self.settings = settings
        self.state: ControllerState | None = None
        self._seed = seed
        self._factory = law
        self._monitored = monitored
        self._schedule = sorted(settings.setpoints, key=lambda change: change.at)
        self._out: list[Message] = []

    def handle(self, message: Message) -> Sequence[Message]:
        state = self.state
        if state is None:
            if isinstance(message, Unit):
                self._start(message)
        elif isinstance(message, Sample):
            if message.step > (state.samples[-1].step if state.samples else state.step):
                state.samples.append(message)
                if not self._monitored:
                    return self._answer(state, _QUIET)
                if len(state.samples) > MONITOR_PATIENCE_SAMPLES:
                    return self._answer(state, None)
        elif isinstance(message, Health):
            if state.samples and state.samples[0].step == message.step:
                return self._answer(state, message)
            if any(sample.step == message.step for sample in state.samples):
                state.samples = [each for each in state.samples if each.step >= message.step]
                return self._answer(state, message)
        elif isinstance(message, Batch):
            state.batches.append(message)
        elif isinstance(message, Lab):
            state.grades.append(message)
        elif isinstance(message, Model | Verdict | Event) and message.source == "monitor":
            state.news.append(message)
        elif isinstance(message, Operate) and message.action == "correction":
            state.correcting = bool(message.value) if state.unit.simulated else state.correcting
        elif isinstance(message, Action) and message.action == "lab":
            state.grades.append(message.grade())
        elif isinstance(message, Action) and message.action in ("manual", "auto"):
            if message.tag not in self._actuators.names:
                raise Rejected(f"{message.tag!r} is not an actuator")
            self._supervisor.set_manual(message.tag, message.action == "manual")
        elif isinstance(message, Action) and message.action == "reject":
            state.news.append(message)
        return ()

    @property
    def law(self) -> MPC | PI | None:
        return self._supervisor.law if self.state else None

    def describe(self, status: Status) -> None:
        if self.state is not None:
            status.supervision = supervision(self.state, self.settings, self._commands)

    def snapshot(self) -> ControllerState | None:
        if self.state is not None:
            self.state.supervisor = self._supervisor.state
        return self.state

    def resume(self, state: ControllerState) -> None:
        self.state, unit = state, state.unit
        self._actuators = Actuators(unit)
        self._actuators.nominal = np.array(unit.nominal_of(state.production.recipe), float)
        self._outputs = unit.measurement_names
        permitted = unit.simulated if self.settings.command is None else self.settings.command
        self._commands = bool(permitted and unit.actuators)
        self._corrects = bool(unit.limits and unit.actuators and unit.measurements)
        numeric = {bound.limit for bound in unit.bounds} >= set(unit.limits)
        experiment = self.settings.experiment
        self._makes_defects = experiment.risk == 1 or (experiment.learn_batches > 0 and not numeric)
        self._supervisor = Supervisor(
            unit, self._actuators, self.settings, state.supervisor, self._factory
        )
        self._supervisor.resume(state.models.dynamics if self._commands else None, state.u)
        self._freeze(state.stuck)

    def _start(self, unit: Unit) -> None:
        self.settings.check(unit)
        state = ControllerState(
            unit=unit,
            supervisor=SupervisorState(PlantTest(self._seed)),
            varied=VariedBatches(self._seed),
            u=Actuators(unit).nominal,
            target=np.full(len(unit.measurements), np.nan),
            correcting=self.settings.correction.enabled,
        )
        self.resume(state)
        if self._commands and self._monitored:
            if self.settings.experiment.samples:
                state.supervisor.test.stage = "listen"
            else:
                self._begin_varying(state)

    def _begin_varying(self, state: ControllerState) -> None:
        if state.unit.limits and self.settings.experiment.learn_batches:
            state.varied.keep_within(state.supervisor.test.safe)
            state.varied.begin(self._actuators, state.models.dynamics)

    def _answer(self, state: ControllerState, health: Health | None) -> list[Message]:
        sample = state.samples.pop(0)
        state.step, self._out = sample.step, []
        if state.production.follow(sample, health or _QUIET):
            self._change_recipe(state)
        if state.production.idle:
            return self._wait(state)
        if state.unit.nominals:
            text = "The recipe is not known, and so nor are its settings; holding."
            unknown = state.production.recipe not in state.unit.recipes
            self._out += state.alarm("no_recipe", unknown, text)
        if state.production.to_announce:
            state.production.to_announce = False
            u = to_tags(self._actuators.names, self._actuators.nominal)
            reason = f"the nominal settings of the recipe {state.production.recipe}"
            self._announce(state, [Setpoint(cause="relax", reason=reason, u=u)])
        # Seldom true, since a plant does as it was told.
        if list(map(sample.u.get, self._actuators.names)) != state.u.tolist():
            reported = to_array(sample.u, self._actuators.names)
            state.u = np.where(np.isnan(reported), state.u, reported)
        y = self._trusted(state, sample, health or _QUIET)
        silent = health is None
        blind = bool(sample.y) and not silent and all(map(isnan, y.tolist()))
        if silent or blind or state.alarms:
            self._out += state.alarm("monitor_silent", silent, "The monitor is silent; holding.")
            self._out += state.alarm(
                "no_measurements", blind, "No measurement can be trusted; holding."
            )
        if state.unit.limits and not (self._makes_defects or state.supervisor.test.safe):
            state.supervisor.test.safe = SafeSize()
        if self._corrects:
            state.corrector.filter.observe(sample.step, state.u, y, state.models, self._actuators)
        if state.batches or state.grades or state.news:
            self._take_news(state, y)
        if self._corrects and state.corrector.filter.read(state.models):
            self._correct(state, between=False)
        if state.scheduled < len(self._schedule):
            self._follow_schedule(state)
        supervisor = self._supervisor
        supervisor.watch(y, state.u, state.step)
        answer = steer(state, y, self._actuators, supervisor) if self._commands else None
        if supervisor.events:
            self._out += supervisor.events
            supervisor.events = []
        if answer or state.unit.clock == "lockstep":
            self._out.append(answer or Hold())
        for message in self._out:
            message.step = sample.step
        return self._out

    def _wait(self, state: ControllerState) -> list[Message]:
        """The plant is not running. Any test stands still, and the estimates see no readings."""
        unseen = np.full(len(self._outputs), np.nan)
        self._take_news(state, unseen)
        if self._commands:
            self._supervisor.hold(unseen, state.u)
        if self._commands or state.unit.clock == "lockstep":
            self._out.append(Hold())
        for message in self._out:
            message.step = state.step
        return self._out

    def _change_recipe(self, state: ControllerState) -> None:
        """The last recipe's correction ends, and a test about its settings begins again."""
        unit, old, test = state.unit, state.corrector, self._supervisor.test
        before, corrected = self._actuators.nominal, old.goal(self._actuators) is not None
        old.trial.move = None
        state.corrector = Corrector(BatchFilter(confirmed=old.filter.confirmed), old.trial)
        if moved := unit.nominal_of(state.production.recipe) != before.tolist():
            self.snapshot()
            if test.running:
                fresh = PlantTest(test.seed, "listen", stages=test.stages)
                state.supervisor.test = replace(test, stage="done") if test.probing else fresh
            self.resume(state)
        if moved or corrected:
            state.production.to_announce = True

    def _trusted(self, state: ControllerState, sample: Sample, health: Health) -> Array:
        """The measurements, with an estimate or else NaN in place of each that is not trusted."""
        y = to_array(sample.y, self._outputs)
        if health.distrusted:
            y[to_array(health.distrusted, self._outputs) == 1] = np.nan
        if health.estimate:
            y = np.where(np.isnan(y), to_array(health.estimate, self._outputs), y)
        if health.distrusted or state.stuck:
            places = np.flatnonzero(to_array(health.distrusted, self._actuators.names) == 1)
            stuck = {valve: float(state.u[valve]) for valve in places.tolist()}
            if stuck != state.stuck:
                state.stuck = stuck
                self._freeze(stuck)
        return y

    def _freeze(self, stuck: dict[int, float]) -> None:
        self._actuators.freeze(stuck)
        self._supervisor.freeze()

    def _take_news(self, state: ControllerState, y: Array) -> None:
        batches, news, state.batches, state.news = state.batches, state.news, [], []
        supervisor, settings = self._supervisor, self.settings.experiment
        corrector, safe = state.corrector, supervisor.test.safe
        for batch in batches:
            if not state.production.is_whole(batch):
                corrector.filter.ended = batch.step
                continue
            if safe:
                safe.batch_ended(batch, held=state.varied.goal is not None)
            if self._corrects:
                corrector.filter.batch_ended(batch, state.unit, state.models)
            state.varied.keep_within(safe)
            state.varied.batch_ended(settings, self._actuators, bool(state.models.classes))
        while state.grades:
            grade = state.grades.pop(0)
            state.varied.graded(grade)
            corrector.filter.graded(grade, state.unit)
            if safe:
                safe.graded(grade, state.unit, None if state.commissioned else settings.risk)
        for message in news:
            if isinstance(message, Model):
                self._adopt(state, message)
            elif isinstance(message, Verdict):
                self._answer_verdict(state, message)
            elif isinstance(message, Action):
                reason = f"{message.who} rejected the correction"
                corrector.rejected = True
                self._announce(state, corrector.end(reason, self._actuators))
            elif message.code in _ANSWERS_TO_A_TEST:
                commissioning = supervisor.test.running and not supervisor.test.probing
                supervisor.identified(y, failed=message.code == "identification_failed")
                if commissioning and not supervisor.test.running:
                    self._begin_varying(state)
            elif message.code == "model_mismatch" and self._commands and state.commissioned:
                supervisor.probe(y, state.u)

    def _adopt(self, state: ControllerState, message: Model) -> None:
        try:
            models = state.models.updated(message, state.unit)
            if self._commands and models.dynamics and models.dynamics is not state.models.dynamics:
                self._supervisor.use(models.dynamics, state.u)
            if self._corrects:
                state.corrector.filter.use(models, state.models, self._actuators, state.u)
        except ValueError as error:
            self._out += state.alarm("invalid_model", True, f"Holding, because {error}")
            return
        state.models, test = models, self._supervisor.test
        if self._corrects and models.dynamics and test.running and not test.probing:
            rooms = state.corrector.filter.rooms(models, self._actuators, self._commands)
            test.shape(rooms, models.dynamics, self._actuators, self.settings.experiment)
        self._out += state.alarm("invalid_model", False, "")

    def _answer_verdict(self, state: ControllerState, verdict: Verdict) -> None:
        corrector = state.corrector
        corrector.provisional = bool(verdict.provisional)
        corrector.rejected &= bool(verdict.good)
        if not state.correcting:
            self._announce(state, corrector.end("correction is switched off", self._actuators))
        elif self._corrects:
            self._correct(state, between=True)
        elif verdict.defective and not (verdict.provisional or state.unit.actuators):
            advice = self._may_correct(state) and advise(verdict, state.models.classes, state.unit)
            self._announce(state, [advice] if advice else [])

    def _correct(self, state: ControllerState, between: bool) -> None:
        test = self._supervisor.test
        if not self._may_correct(state):
            return
        testing = test.running and not (test.probing or test.cut_short)
        settings = self.settings.correction
        now = Situation(
            state.unit, state.models, self._actuators, settings, state.u, self._commands, testing,
            self._seed,
        )  # fmt: skip
        self._announce(state, state.corrector.decide(now, between))
        if testing and state.corrector.needed >= BATCHES_TO_END_A_TEST:
            test.stage, test.cut_short = "identify", True

    def _may_correct(self, state: ControllerState) -> bool:
        # Batches that are varied on purpose are no upset.
        varying = state.varied.goal is not None or (self._makes_defects and not state.commissioned)
        busy = state.scheduled or varying
        barred = busy or state.models.provisional or state.alarms or state.production.interrupted
        return bool(state.correcting and state.models.classes and not barred)

    def _follow_schedule(self, state: ControllerState) -> None:
        while state.scheduled < len(self._schedule):
            change = self._schedule[state.scheduled]
            if change.at > state.step:
                return
            kept = to_tags(self._outputs, state.target) if state.scheduled else {}
            state.scheduled += 1
            self._announce(state, [Setpoint(cause="schedule", y=kept | change.y)])
            if self._commands and not state.commissioned:
                text = "The scheduled setpoint waits until commissioning is over."
                self._out.append(Event(code="setpoint_waiting", text=text, level="warning"))
            elif blind := self._supervisor.blind_directions(state.target):
                text = (
                    f"The gain is nil or of unknown sign in {blind} direction(s), so errors remain."
                )
                self._out.append(Event(code="blind_directions", text=text, level="warning"))

    def _announce(self, state: ControllerState, messages: Sequence[Message]) -> None:
        for message in messages:
            if isinstance(message, Setpoint):
                state.target = to_array(message.y, self._outputs)
        self._out += messages

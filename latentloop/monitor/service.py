"""The monitor as a service: a unit's stream in; models, health and verdicts out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import (
    Action,
    Batch,
    Command,
    Event,
    Health,
    Lab,
    Message,
    Model,
    Phase,
    Request,
    Role,
    Sample,
    Setpoint,
    Tags,
    Unit,
)
from latentloop.bus.tags import to_numbers, to_tags
from latentloop.models.history import History
from latentloop.models.plain import Array, to_plain
from latentloop.models.running import ModelRun
from latentloop.monitor.health import HealthWatch
from latentloop.monitor.identification import Identification
from latentloop.monitor.jobs import BackgroundJobs, InlineJobs, Jobs
from latentloop.monitor.operation import Operation
from latentloop.monitor.quality import REMEMBERED_BATCHES, Quality
from latentloop.monitor.running_batch import RunningBatch
from latentloop.monitor.settings import MonitorSettings
from latentloop.monitor.soft_sensors import SoftSensor
from latentloop.monitor.tick import Tick

STEADY_BATCHES = 5


@dataclass(slots=True)
class MonitorState:
    """All that the monitor knows of one unit. It is plain data, so it can be stored."""

    unit: Unit
    history: History
    dynamics: Identification = field(default_factory=Identification)
    health: HealthWatch = field(default_factory=HealthWatch)
    quality: Quality = field(default_factory=Quality)
    running_batch: RunningBatch | None = None
    soft_sensors: dict[str, SoftSensor] = field(default_factory=dict)
    operation: Operation = field(default_factory=Operation)
    step: int = -1
    phase: Phase | None = None
    commanded: Tags = field(default_factory=dict)
    recipe: str = ""
    recipe_changed: bool = False
    new_setpoint: bool = False
    on_trial: bool = False  # whether the running batch has a trial's move
    setpoints: Tags = field(default_factory=dict)  # the scheduled ones
    batches: list[Batch] = field(default_factory=list)
    grades: list[Lab] = field(default_factory=list)
    published: tuple[int, int] = (0, 0)


class Monitor:
    """Pass `quality` to start from class models that were fitted earlier."""

    role: Role = "monitor"

    def __init__(self, settings: MonitorSettings, quality: Quality | None = None) -> None:
        self.settings = settings
        self.state: MonitorState | None = None
        self._first_quality = quality or Quality()

    def resume(self, state: MonitorState) -> None:
        self.state = state
        self._jobs: Jobs = InlineJobs() if state.unit.clock == "lockstep" else BackgroundJobs()
        self._inputs, self._outputs = state.unit.actuator_names, state.unit.measurement_names

    def handle(self, message: Message) -> Sequence[Message]:
        state = self.state
        if state is None:
            if isinstance(message, Unit):
                self.settings.check(message)
                history = History(self.settings.window)
                self.resume(MonitorState(message, history, quality=self._first_quality))
        elif isinstance(message, Sample):
            if message.step > state.step:
                return self._answer(state, message)
        elif isinstance(message, Command):
            state.phase = message.phase
            # A late command may have expired at the plant, which says nothing against a valve.
            state.commanded = message.u if message.step >= state.step else {}
        elif isinstance(message, Batch):
            state.batches.append(message)
            state.recipe, state.operation.last_batch = message.recipe, message.batch
            state.operation.recipe = state.operation.recipe or message.recipe
        elif isinstance(message, Setpoint):
            state.new_setpoint |= message.cause not in ("limits", "forecast")
            state.on_trial |= message.cause == "trial"
            if message.cause == "schedule":
                state.setpoints = message.y
        elif isinstance(message, Lab):
            state.grades.append(message)
        elif isinstance(message, Action) and message.action == "lab":
            state.grades.append(message.grade())
        elif isinstance(message, Action) and message.action == "approve":
            state.quality.approve(message.about)
        elif isinstance(message, Event) and message.code == "recipe_change":
            self._announce(state, message.tag)
        return ()

    def _announce(self, state: MonitorState, recipe: str) -> None:
        before = state.operation.recipe
        if state.operation.announce(recipe, state.history):
            state.recipe_changed = True
            state.health.change_recipe(before, recipe)

    def _answer(self, state: MonitorState, sample: Sample) -> list[Message]:
        tick = self._begin(state, sample)
        running = state.operation.state == "running"
        health = self._watch(state, tick) if running else self._wait(state, tick)
        if state.on_trial and tick.batches:
            # A trial's move risks a batch, and shows nothing unless the lab grades it.
            tick.messages.append(Request(batch=tick.batches[-1].batch))
            state.on_trial = False
        revisions = state.dynamics.revision, state.quality.revision
        # The model goes first, so that whoever reads a verdict has the model that gave it.
        messages = tick.messages
        if revisions != state.published:
            messages.insert(0, self._model(state))
            state.published = revisions
        messages.append(health)
        for message in messages:
            message.step = sample.step
        return messages

    def _wait(self, state: MonitorState, tick: Tick) -> Health:
        """Only batches are judged. The rest waits until the plant runs."""
        state.grades, tick.grades = tick.grades[-REMEMBERED_BATCHES:], []
        state.recipe_changed, tick.phase = tick.recipe_changed, "hold"
        state.health.pause(tick)
        if tick.batches or tick.start_batches:
            state.quality.update(tick, self.settings.quality)
        return Health(state="stopped" if state.operation.state == "stopped" else "starting")

    def _restart(self, state: MonitorState, tick: Tick) -> None:
        """The plant has settled, and what came before the stop says nothing of this sample."""
        if (run := state.dynamics.run) is not None:
            u = np.where(np.isnan(tick.u), run.model.u0, tick.u)
            state.dynamics.run = run = ModelRun.at_rest(run.model, u)
            for _ in range(100 * run.model.integrating.any()):
                run.anchor(tick.y - run.step(u))
        if state.dynamics.watch is not None:
            state.dynamics.watch.last_means = None
        state.running_batch = None
        state.health.restart()

    def _watch(self, state: MonitorState, tick: Tick) -> Health:
        expected = state.dynamics.update(tick, self.settings.dynamics)
        health = state.health.update(tick, self.settings.health, state.dynamics, expected)
        if state.health.trust.alarms and state.dynamics.watch is not None:
            # A faulty sensor's error is no evidence against the dynamics.
            state.dynamics.watch.last_means = None
        state.quality.update(tick, self.settings.quality)
        if not health.alarm:  # only batches made under the alarm show that it is answered
            state.quality.good_run = 0
        elif tick.batches and state.quality.good_run >= STEADY_BATCHES:
            state.health.accept_upset(tick, self.settings.health)
        if tick.phase == "track" and not state.quality.models:
            state.health.accept_if_settled(tick, self.settings.health, state.setpoints)
        if self.settings.soft_sensors:
            self._estimate(state, tick, expected, health)
        if state.quality.models and not state.quality.provisional:
            self._forecast(state, tick, expected, health)
        return health

    def _estimate(
        self, state: MonitorState, tick: Tick, expected: Array | None, health: Health
    ) -> None:
        revision = state.dynamics.revision
        for wanted in self.settings.soft_sensors:
            sensor = state.soft_sensors.get(wanted.target)
            if sensor is None or sensor.dynamics_revision != revision:
                sensor = SoftSensor(wanted.positions(state.unit), revision)
                state.soft_sensors[wanted.target] = sensor
            sensor.update(tick, wanted, expected, health)

    def _forecast(
        self, state: MonitorState, tick: Tick, expected: Array | None, health: Health
    ) -> None:
        run, revision = state.dynamics.run, state.dynamics.revision
        if state.running_batch and state.running_batch.dynamics_revision != revision:
            state.running_batch = None
        if run is not None and expected is not None and not run.model.integrating.any():
            if state.running_batch is None and tick.batches:
                state.running_batch = RunningBatch.of(tick, revision)
            if state.running_batch is not None:
                state.running_batch.update(
                    tick, run, expected, state.quality.models.values(), health
                )

    def _begin(self, state: MonitorState, sample: Sample) -> Tick:
        u = to_numbers(sample.u, self._inputs) if self._inputs else []
        row = np.array(u + to_numbers(sample.y, self._outputs), float)
        operation = state.operation
        if sample.recipe and sample.recipe != operation.recipe:
            operation.recipe = operation.recipe or sample.recipe
            self._announce(state, sample.recipe)
        given = state.unit, state.history, state.commanded, self.settings.stops
        news = operation.update(sample, row, *given)
        if running := operation.state == "running":
            # Samples that never came stay in the history as gaps, so that rows keep their times.
            # A stop leaves one, or a night's would push out all that has been seen.
            missed = 1 if news else sample.step - state.step - 1 if state.step >= 0 else 0
            for _ in range(min(missed, state.history.capacity)):
                state.history.add(np.full(len(row), np.nan))
            state.history.add(row)
        tick = Tick(
            unit=state.unit,
            jobs=self._jobs,
            history=state.history,
            step=sample.step,
            phase=state.phase,
            u=row[: len(u)],
            y=row[len(u) :],
            batches=state.batches,
            grades=state.grades,
            recipe=state.recipe,
            recipe_changed=state.recipe_changed,
            new_setpoint=state.new_setpoint,
            commanded=state.commanded,
        )
        state.step, state.batches, state.grades = sample.step, [], []
        state.recipe_changed, state.new_setpoint, state.commanded = False, False, {}
        if news:
            tick.messages.append(news)
            if running:
                self._restart(state, tick)
        if tick.batches and operation.pauses:
            operation.set_aside(tick, not state.health.trust.alarms)
        for grade in tick.grades if running else ():
            if operation.last_batch is not None and grade.batch > operation.last_batch:
                text = f"The lab has graded batch {grade.batch}, which has not been made."
                tick.event("unknown_lot", text, "warning")
        return tick

    def _model(self, state: MonitorState) -> Message:
        message = Model(dynamics_revision=state.dynamics.revision)
        if state.dynamics.run is not None:
            dynamics = state.dynamics.run.model
            message.dynamics = to_plain(dynamics)
            message.fit = {} if dynamics.fit is None else to_tags(self._outputs, dynamics.fit)
        state.quality.describe(state.unit, message)
        return message

"""The controller as a service: samples, health and verdicts in; setpoints and commands out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.messages import (
    Batch,
    Command,
    Event,
    Health,
    Hold,
    Message,
    Model,
    Operate,
    Phase,
    Role,
    Sample,
    Setpoint,
    Unit,
    Verdict,
)
from latentloop.bus.tags import to_array, to_tags
from latentloop.controller.actuators import Actuators
from latentloop.controller.advice import advise
from latentloop.controller.correction import Correction
from latentloop.controller.experiment import Experiment
from latentloop.controller.knowledge import Knowledge
from latentloop.controller.laws.observer import MPCState
from latentloop.controller.pilot import LawFactory, Pilot
from latentloop.controller.settings import ControllerSettings
from latentloop.models.plain import Array

COMMAND_LIFE_SAMPLES = 5
COMMAND_LIFE_SECONDS = 30
MONITOR_PATIENCE_SAMPLES = 20
_QUIET = Health()


@dataclass
class ControllerState:
    """All that the controller knows of one unit. It is plain data, so it can be stored."""

    unit: Unit
    experiment: Experiment
    u: Array
    target: Array  # NaN for a measurement with no setpoint
    correcting: bool
    known: Knowledge = field(default_factory=Knowledge)
    correction: Correction = field(default_factory=Correction)
    step: int = -1
    scheduled: int = 0
    samples: list[Sample] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    news: list[Model | Verdict | Event] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)
    law: MPCState | None = None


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
            if any(sample.step == message.step for sample in state.samples):
                state.samples = [each for each in state.samples if each.step >= message.step]
                return self._answer(state, message)
        elif isinstance(message, Batch):
            state.batches.append(message)
        elif isinstance(message, Model | Verdict | Event) and message.source == "monitor":
            state.news.append(message)
        elif isinstance(message, Operate) and message.action == "correction":
            state.correcting = bool(message.value) if state.unit.simulated else state.correcting
        return ()

    def snapshot(self) -> ControllerState | None:
        if self.state is not None:
            self.state.law = self._pilot.state
        return self.state

    def resume(self, state: ControllerState) -> None:
        self.state, unit = state, state.unit
        self._actuators = Actuators(unit)
        self._outputs = unit.measurement_names
        permitted = unit.simulated if self.settings.command is None else self.settings.command
        self._commands = bool(permitted and unit.actuators)
        self._pilot = Pilot(unit, self._actuators, self.settings, self._factory)
        if state.known.dynamics is not None and self._commands:
            self._pilot.use(state.known.dynamics, state.u)
            self._pilot.state = state.law

    def _start(self, unit: Unit) -> None:
        self.settings.check(unit)
        state = ControllerState(
            unit=unit,
            experiment=Experiment(self._seed),
            u=Actuators(unit).nominal,
            target=np.full(len(unit.measurements), np.nan),
            correcting=self.settings.correction.enabled,
        )
        self.resume(state)
        if self._commands and self._monitored:
            state.experiment.start(self.settings.experiment, self._actuators, bool(unit.limits))
        else:
            state.experiment.phase = "done"

    def _answer(self, state: ControllerState, health: Health | None) -> list[Message]:
        sample = state.samples.pop(0)
        state.step, self._out = sample.step, []
        reported = to_array(sample.u, self._actuators.names)
        state.u = np.where(reported == reported, reported, state.u)
        y = self._trusted(sample, health or _QUIET)
        self._alarm(state, "monitor_silent", health is None, "The monitor is silent; holding.")
        blind = bool(sample.y) and health is not None and not (y == y).any()
        self._alarm(state, "no_measurements", blind, "No measurement can be trusted; holding.")
        state.correction.observe(sample.step, state.u, y)
        if state.batches or state.news:
            self._take_news(state)
        self._follow_schedule(state)
        if self._commands:
            self._out.append(self._command(state, y))
        elif state.unit.clock == "lockstep":
            self._out.append(Hold())
        for message in self._out:
            message.step = sample.step
        return self._out

    def _trusted(self, sample: Sample, health: Health) -> Array:
        """The measurements, with a soft sensor or else NaN in place of each that is not trusted."""
        y = to_array(sample.y, self._outputs)
        if health.distrusted:
            y[to_array(health.distrusted, self._outputs) == 1] = np.nan
        if health.estimate:
            y = np.where(np.isnan(y), to_array(health.estimate, self._outputs), y)
        self._pilot.freeze(health.distrusted)
        return y

    def _take_news(self, state: ControllerState) -> None:
        batches, news, state.batches, state.news = state.batches, state.news, [], []
        experiment, settings = state.experiment, self.settings.experiment
        for batch in batches:
            state.correction.batch_ended(batch, state.unit, state.known)
            known = state.known
            experiment.batch_ended(settings, self._actuators, known.dynamics, bool(known.classes))
        for message in news:
            if isinstance(message, Model):
                self._adopt(state, message)
            elif isinstance(message, Verdict):
                self._announce(state, self._correct(state, message))
            elif message.code in ("identified", "identification_failed", "model_kept"):
                learns = bool(state.unit.limits)
                experiment.identified(settings, self._actuators, state.known.dynamics, learns)
            elif message.code == "model_mismatch" and self._commands and state.known.dynamics:
                experiment.probe(settings, self._actuators, state.known.dynamics)

    def _adopt(self, state: ControllerState, message: Model) -> None:
        try:
            known = state.known.updated(message, state.unit)
            if known.dynamics is not None and known.dynamics is not state.known.dynamics:
                if self._commands:
                    self._pilot.use(known.dynamics, state.u)
                state.correction.use(known.dynamics, self._actuators, state.u)
        except ValueError as error:
            self._alarm(state, "invalid_model", True, f"Holding, because {error}")
            return
        state.known = known
        self._alarm(state, "invalid_model", False, "")

    def _correct(self, state: ControllerState, verdict: Verdict) -> Setpoint | None:
        known, correction = state.known, state.correction
        busy = state.scheduled or not (state.experiment.commissioned or not self._commands)
        if busy or not known.classes or known.provisional or verdict.provisional or state.alarms:
            return None
        if not state.correcting:
            return correction.end("correction is switched off", self._actuators)
        if not state.unit.actuators:
            return advise(verdict, known.classes, state.unit) if verdict.defective else None
        return correction.respond(
            verdict, state.unit, known, self._actuators, self.settings.correction
        )

    def _follow_schedule(self, state: ControllerState) -> None:
        while state.scheduled < len(self._schedule):
            change = self._schedule[state.scheduled]
            if change.at > state.step:
                return
            kept = to_tags(self._outputs, state.target) if state.scheduled else {}
            state.scheduled += 1
            self._announce(state, Setpoint(cause="schedule", y=kept | change.y))

    def _announce(self, state: ControllerState, setpoint: Setpoint | None) -> None:
        if setpoint is not None:
            state.target = to_array(setpoint.y, self._outputs)
            self._out.append(setpoint)

    def _command(self, state: ControllerState, y: Array) -> Command:
        phase, u, clipped = self._move(state, y)
        state.u = u
        command = Command(
            phase=phase,
            expires_step=state.step + COMMAND_LIFE_SAMPLES,
            clipped=int(clipped),
            u=dict(zip(self._actuators.names, u.tolist(), strict=True)),
        )
        if state.unit.clock == "paced":
            command.expires_ts = int((time.time() + COMMAND_LIFE_SECONDS) * 1000)
        return command

    def _move(self, state: ControllerState, y: Array) -> tuple[Phase, Array, bool]:
        actuators, experiment, pilot, u = self._actuators, state.experiment, self._pilot, state.u
        steering = state.scheduled or state.correction.move is not None
        phase: Phase = "track" if state.scheduled else "correct" if steering else "watch"
        goal, target = actuators.nominal, state.target
        if any(alarm != "safe_move" for alarm in state.alarms):
            phase, goal, steering = "hold", u, False
        elif experiment.phase != "done":
            row = experiment.next_row()
            phase = experiment.phase
            if not experiment.commissioned:
                goal, steering = row, False
            elif state.known.dynamics is not None:
                goal, target = goal + row, target + state.known.dynamics.gain @ row
        if phase == "correct" and state.known.dynamics and pilot.steady_output is not None:
            gain, moved = state.known.dynamics.gain, u - actuators.nominal
            target = state.correction.aim(target, pilot.steady_output, gain, moved)
        if steering and pilot.ready:
            move, clipped = actuators.guard(pilot.step(y, target, u), u)
            self._alarm(state, "safe_move", pilot.problem is not None, pilot.problem or "")
            return phase, move, clipped
        move = u if phase == "hold" else actuators.toward(goal, u)
        pilot.idle(y, move, u)
        self._alarm(state, "safe_move", False, "")
        return phase, move, False

    def _alarm(self, state: ControllerState, code: str, active: bool, text: str) -> None:
        if active != (code in state.alarms):
            state.alarms = (
                [*state.alarms, code] if active else [c for c in state.alarms if c != code]
            )
            text = text if active else f"Cleared: {code.replace('_', ' ')}."
            self._out.append(Event(code=code, text=text, level="alarm", active=int(active)))

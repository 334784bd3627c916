"""Decides at each sample between testing, controlling and holding, and says why."""

from dataclasses import dataclass, field

import numpy as np

from latentloop.bus.alarms import switch
from latentloop.bus.messages import Event, Message, Tags, Unit
from latentloop.bus.tags import to_array
from latentloop.controller import survey
from latentloop.controller.actuators import Actuators
from latentloop.controller.gate import Trustworthiness, judge, runs_free, signs_agree
from latentloop.controller.laws.estimator import MPCState
from latentloop.controller.laws.mpc import MPC
from latentloop.controller.laws.pi import PI
from latentloop.controller.other_laws import LawFactory, OtherLaw
from latentloop.controller.output_limits import BACK_OFF_SDS, OutputLimits
from latentloop.controller.plant_test import PLANNED, PlantTest
from latentloop.controller.predictive import Predictive, PredictiveState
from latentloop.controller.settings import ControllerSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.experiment.design import TOLERANCE
from latentloop.models.plain import Array

# A breach that noise could explain raises the alarm at its second reading, unless the outputs have
# meanwhile been back within their limits for the samples that it takes to end the alarm.
RAISE_AFTER, CLEAR_AFTER = 2, 20


@dataclass
class SupervisorState:
    """A user's law has no state to store: it starts again from the input that it finds."""

    test: PlantTest
    mpc: MPCState | None = None
    pi: Array | None = None
    predictive: PredictiveState = field(default_factory=PredictiveState)
    manual: list[str] = field(default_factory=list)  # the actuators that operators have taken
    surveying: bool = False
    borne_out: bool = False  # whether the model's signs have held from one stage to the next
    refuted: bool = False  # whether a longer record than the model's has given none
    inside: int = 0  # for how many samples every output has been within its limits
    outside: int = 0  # the readings beyond a limit in this spell
    alarms: list[str] = field(default_factory=list)


class Supervisor:
    """The MPC follows the plant whoever moves it. It runs the tests and keeps the outputs' limits,
    even where another law tracks the setpoints. `events` gathers what there is to say."""

    def __init__(
        self,
        unit: Unit,
        actuators: Actuators,
        settings: ControllerSettings,
        state: SupervisorState,
        factory: LawFactory | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.test, self.events = state.test, list[Message]()
        self.model: DynamicModel | None = None
        self._unit, self._actuators, self._settings, self._state = unit, actuators, settings, state
        self._tolerance = tolerance
        self._outputs = unit.measurement_names
        self._controlled = np.array([tag.controlled for tag in unit.measurements], dtype=bool)
        self._limits = OutputLimits(unit)
        self._free = np.full(len(self._outputs), np.nan)
        self._predictive: Predictive | None = None
        self._step = 0
        self._planned_manual = {
            name: each.manual for name, each in settings.inputs.items() if each.manual
        }
        self._prepared = False
        self._trust = Trustworthiness("none", "no model has been found")
        other = factory is not None or settings.law != "mpc"
        self._law = OtherLaw(unit, actuators, settings, factory) if other else None

    @property
    def _mpc(self) -> MPC | None:
        return self._predictive.mpc if self._predictive else None

    @property
    def law(self) -> MPC | PI | None:
        """The built-in law that follows setpoints, if there is one yet."""
        return self._law.pi if self._law else self._mpc

    @property
    def state(self) -> SupervisorState:
        self._state.mpc = self._mpc.state if self._mpc else None
        self._state.pi = self._law.state if self._law else None
        return self._state

    @property
    def good_enough(self) -> bool:
        return not self._trust.doubt

    @property
    def _signs_known(self) -> bool:
        """One model of a short test may have seen only the first part of an inverse response."""
        return self._trust.signs_known and (self._state.borne_out or self.test.probing)

    @property
    def has_other_law(self) -> bool:
        return self._law is not None

    def resume(self, model: DynamicModel | None, u: Array) -> None:
        """Carry on from the state that it was built with."""
        if model is not None:
            self._install(model, u)
        if self._mpc and self._state.mpc is not None:
            self._mpc.state = self._state.mpc
        if self._law and self._state.pi is not None:
            self._law.restore(self._state.pi, u)

    def use(self, model: DynamicModel, u: Array) -> None:
        state, old = self._state, self.model
        if old is not None:
            followed = all(runs_free(each, self._controlled) for each in (old, model))
            # A load may spoil a later model's free run, and that takes nothing from the signs.
            followed |= state.borne_out
            state.borne_out = followed and signs_agree(old, model, self._actuators)
        self._install(model, u)

    def _install(self, model: DynamicModel, u: Array) -> None:
        actuators = self._actuators
        if self._predictive:
            self._predictive.use(model)
        else:
            given = self._unit, actuators, self._settings, self._state.predictive
            self._predictive = Predictive(*given, model, u)
            self.freeze()
        self.model = model
        self._trust = judge(
            model, self._outputs, self._controlled, actuators.equalities, self._tolerance
        )
        self._detune()
        if self._law:
            self._law.use(model)

    def _detune(self) -> None:
        """A rough model, or a gain that is about to change, gets gentle feedback too."""
        rough = self.test.running and not self.test.probing and not self._signs_known
        if self._mpc:
            self._mpc.detuned = int(
                self._trust.control != "tight" or rough or self._state.surveying
            )

    def set_manual(self, name: str, manual: bool) -> None:
        """An operator takes an actuator, or hands it back."""
        others = [each for each in self._state.manual if each != name]
        self._state.manual = [*others, name] if manual else others

    def freeze(self) -> None:
        """Plan without the actuators that do not follow their commands."""
        if self._mpc:
            self._mpc.du_max = np.where(self._actuators.stuck, 0, self._actuators.rate)

    def blind_directions(self, setpoint: Array) -> int:
        return self._mpc.blind_directions(setpoint) if self._mpc and not self._law else 0

    def probe(self, y: Array, u: Array) -> None:
        """Test a plant in production again."""
        model, settings = self.model, self._settings.experiment
        if (
            model
            and model.noise_sd is not None
            and settings.probe_samples
            and not self.test.running
        ):
            self.test.probe(
                settings, self._actuators, model, (self._limits.low, self._limits.high), y
            )
            self.test.rest = u

    def identified(self, y: Array, failed: bool = False) -> None:
        """The test's record has been fitted, and `use` has had any better model."""
        test, (control, doubt, _) = self.test, self._trust
        if test.stage != "identify":
            return
        self._state.refuted, onward = failed, self._onward()
        doubt = doubt or ("" if onward is None else "the gain bends on the way to the setpoints")
        settings, patient = self._settings.experiment, self._may_bend()
        test.identified(y, settings, self._actuators, self.model, not doubt, patient)
        self._state.surveying = onward is not None and test.stage == "move"
        if onward is not None and self._state.surveying:
            survey.lead(test, onward)
        elif not self._signs_known:  # a rough model is not to move the operating point
            test.easing = 0 * test.easing
        if not test.probing:  # a model that made the loop cycle stays detuned until it is replaced
            self._detune()
        if test.running:
            if doubt:
                self._say("test_continues", f"The test goes on, because {doubt}.")
        elif control == "detuned":
            self._say(
                "control_detuned", f"The test is over, but {doubt}: control is detuned.", True
            )
        else:
            self._say("test_finished", f"The test is over; {doubt or 'the model is good enough'}.")
        self._report_trouble()

    def _may_bend(self) -> bool:
        """Whether a straight model would be stretched to setpoints that are not yet due."""
        due = min((each.at for each in self._settings.setpoints), default=0)
        straight = self.model is not None and not self.model.curves
        return straight and survey.worth_waiting(self.test, self._setpoints(), due - self._step)

    def _setpoints(self) -> Array:
        return np.array(
            [to_array(Tags(each.y), self._outputs) for each in self._settings.setpoints]
        )

    def _onward(self) -> Array | None:
        if self.model is None or self.test.probing or not self._signs_known:
            return None
        return survey.destination(self.test, self.model, self._setpoints())

    def watch(self, y: Array, u: Array, step: int) -> None:
        """Begin a sample. An output outside its limits raises an alarm, whoever moves the plant."""
        state, self._step = self._state, step
        if state.manual or self._planned_manual or self._actuators.manual:
            self._follow_manual(u)
        if self._limits.any:
            text = self._limits.breach(y)
            state.inside = 0 if text else state.inside + 1
            if text:
                state.outside += 1
                noise = self.model.noise_sd if self.model else None
                if state.outside < RAISE_AFTER and noise is not None:
                    text = self._limits.breach(y, BACK_OFF_SDS * noise)
            elif state.inside >= CLEAR_AFTER:
                state.outside = 0
            if text or state.inside >= CLEAR_AFTER:
                self.events += switch(state.alarms, "output_limit", bool(text), text)

    def _follow_manual(self, u: Array) -> None:
        actuators, names = self._actuators, self._actuators.names
        taken = set(self._state.manual) | {
            name
            for name, spans in self._planned_manual.items()
            if any(start <= self._step < end for start, end in spans)
        }
        manual = {j: float(u[j]) for j, name in enumerate(names) if name in taken}
        changed = sorted(manual.keys() ^ actuators.manual.keys())
        if manual != actuators.manual:
            actuators.hand_over(manual)
        for j in changed:
            text = f"{names[j]} is {'in manual; the others carry on' if j in manual else 'back'}."
            self.events.append(
                Event(code="manual", text=text, active=int(j in manual), tag=names[j])
            )
        if changed:
            self.freeze()
            if self._law:
                self._law.pause()

    def hold(self, y: Array, u: Array) -> Array:
        return self._without_law(y, u, u)

    def step(
        self, y: Array, u: Array, goal: Array, setpoint: Array | None, banded: bool = False
    ) -> tuple[Array, bool]:
        """The next input, and whether a law asked for more than the limits allow.

        With no `setpoint` the inputs go to `goal`, as far as the outputs' limits let them. Those
        are the test's own while it commissions the plant, or where `banded` says so.
        """
        test, move = self.test, None
        usable = self._trust.control != "none"
        aims = self._free if setpoint is None else setpoint
        if test.running:
            if not self._prepared:
                self._prepare()
            if test.probing:
                test.centre = np.where(np.isnan(aims), test.centre, aims)
            holding, resting = self._holds_outputs(y), u
            if self._mpc and holding and self.model and self.model.integrating.any():
                # Feedback may stray only a little from `rest`, so a level must be still there.
                resting = self._mpc.balanced(u)
                if self._signs_known:
                    test.rest = self._mpc.balanced(test.rest)
            test.observe(y, resting, self._settings.experiment, self._actuators, holding)
            foreseen = self._trust.signs_known and not self._state.surveying
            if self._mpc and foreseen and test.watching:
                test.notice_load(self._mpc.unexplained)
            self._report_trouble()
            move = test.next_move()
            if not test.probing:
                return self._commissioning(y, u, move, goal), False
        wanted = setpoint is not None and not (self._law and self._law.needs_no_model)
        text = f"The inputs are held, because {self._trust.doubt}."
        self.events += switch(self._state.alarms, "control_held", wanted and not usable, text)
        if setpoint is not None and self._law and (usable or not wanted):
            if move is not None:
                setpoint = setpoint + test.effects[test.position - 1]
            chosen, clipped = self._actuators.guard(self._law.step(y, setpoint, u), u)
            if self._predictive:
                self._predictive.observe(y, chosen, u)
            return chosen, clipped
        if not usable or (setpoint is None and not (self._must_watch or banded)):
            goal = u if setpoint is not None else goal
            return self._without_law(y, u, self._toward(goal, move, u)), False
        assert self._predictive is not None
        # Costs must not override the settings that batches need, nor run ahead of setpoints.
        spoken_for = self._unit.limits or self._settings.setpoints
        optimising = self._predictive.optimises and not spoken_for
        rest = goal if setpoint is None and not optimising else None
        return self._with_mpc(y, u, aims, rest, move, banded)

    def _prepare(self) -> None:
        """A real plant is never tested without limits on its outputs."""
        limits, real = self._limits, not (self._unit.simulated or self.test.probing)
        banded = self._controlled & ~limits.stated & real
        self.test.prepare(self._actuators, limits.low, limits.high, banded)
        self._prepared = True

    @property
    def _must_watch(self) -> bool:
        mpc, model = self._predictive, self.model
        return bool(mpc and model and (mpc.limited or mpc.optimises or model.integrating.any()))

    def _holds_outputs(self, y: Array) -> bool:
        """Whether the test runs under feedback.

        Feedback of doubtful sign may itself be the trouble, and then the plant is safer at the
        inputs that it came from. Only a level that still runs away gets it as a last resort.
        """
        test = self.test
        if self.model is None or self._trust.control == "none" or test.plain(self.model):
            return False
        ramps = self.model.integrating
        credible = ramps.any() or (
            not self._state.refuted and runs_free(self.model, self._controlled)
        )
        if (test.trouble is None and credible) or self._signs_known:
            return bool(ramps.any() or test.bounded.any())
        return bool((test.used(y) > PLANNED)[ramps].any())

    def _commissioning(self, y: Array, u: Array, move: Array | None, goal: Array) -> Array:
        test, actuators = self.test, self._actuators
        if test.plain(self.model):
            move = None if move is None else _within(move, 0 * move, actuators.excitation)
            return self._without_law(y, u, self._toward(goal, move, u))
        if self.model is None or not self._holds_outputs(y):
            # Feedback that is now in doubt may have moved `rest`, so that is no refuge.
            rest = test.rest if test.trouble is None else goal
            return self._without_law(y, u, self._toward(rest, move, u))
        held = (test.bounded & self._controlled) | self.model.integrating
        aims = np.where(held, test.centre, np.nan)
        chosen, _ = self._with_mpc(y, u, aims, test.rest, move, banded=True)
        # A model is trusted with moves no larger than those that it was fitted to, until there is
        # trouble or somewhere to go.
        if test.trouble is None and not test.easing.any():
            planned = test.rest if move is None else test.rest + move
            chosen = _within(chosen, planned, test.size * actuators.excitation / 2)
        elif not self._signs_known:
            chosen = _within(chosen, test.rest, actuators.excitation)
        if test.trouble is None:
            chosen = _within(chosen, test.rest, actuators.excitation)
        return actuators.toward(chosen, u)

    def _toward(self, goal: Array, move: Array | None, u: Array) -> Array:
        return self._actuators.toward(goal if move is None else goal + move, u)

    def _without_law(self, y: Array, u: Array, chosen: Array) -> Array:
        if self._predictive:
            self._predictive.observe(y, chosen, u)
        if self._law:
            self._law.pause()
        if self._state.alarms:
            self.events += switch(self._state.alarms, "safe_move", False)
        return chosen

    def _with_mpc(
        self, y: Array, u: Array, aims: Array, rest: Array | None, move: Array | None, banded: bool
    ) -> tuple[Array, bool]:
        predictive, test = self._predictive, self.test
        assert predictive is not None
        mpc, band = predictive.mpc, (test.low, test.high) if banded and len(test.low) else None
        if self._law:
            self._law.pause()
        detuned = mpc.detuned
        answer = self._actuators.guard(predictive.step(y, u, aims, rest, move, band, self._step), u)
        if not band:
            self.events += predictive.report(aims, self._step)
        if mpc.detuned > detuned:
            self._say("control_detuned", mpc.problem or "", True)
            self.probe(y, u)
        elif mpc.problem or self._state.alarms:
            self.events += switch(
                self._state.alarms, "safe_move", bool(mpc.problem), mpc.problem or ""
            )
        return answer

    def _report_trouble(self) -> None:
        output, alarms = self.test.trouble, self._state.alarms
        if output is not None or alarms:
            name = "" if output is None else self._outputs[output]
            text = f"{name} neared a limit or left its plan, so the test backs off."
            self.events += switch(alarms, "test_backed_off", output is not None, text, name)

    def _say(self, code: str, text: str, warning: bool = False) -> None:
        self.events.append(Event(code=code, text=text, level="warning" if warning else "info"))


def _within(u: Array, centre: Array, reach: Array) -> Array:
    """As far from `centre` toward `u` as `reach` allows, in a line so that equalities hold."""
    return centre + (u - centre) / max(np.abs((u - centre) / reach).max(), 1)

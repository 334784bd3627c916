"""Chooses each sample's command: to hold, to experiment, to follow the law, or to go back."""

import time

from latentloop.bus.messages import Command, Message, Phase
from latentloop.controller.actuators import Actuators
from latentloop.controller.pilot import Pilot
from latentloop.controller.state import ControllerState
from latentloop.models.plain import Array

COMMAND_LIFE_SAMPLES = 5
COMMAND_LIFE_SECONDS = 30
# Only a request can show that a stuck valve is free again.
NUDGE_EVERY_SAMPLES = 20


def steer(state: ControllerState, y: Array, actuators: Actuators, pilot: Pilot) -> list[Message]:
    """The command, after any event that it gave rise to."""
    phase, goal, target = _plan(state, actuators, pilot)
    if target is not None and pilot.ready:
        u, clipped = actuators.guard(pilot.step(y, target, state.u), state.u)
        problem = pilot.problem
    else:
        u, clipped = state.u if phase == "hold" else actuators.toward(goal, state.u), False
        pilot.idle(y, u, state.u)
        problem = None
    state.u = u
    if state.stuck and phase != "hold" and state.step % NUDGE_EVERY_SAMPLES == 0:
        u = actuators.nudged(u, upward=state.step // NUDGE_EVERY_SAMPLES % 2 == 0)
    command = Command(
        phase=phase,
        expires_step=state.step + COMMAND_LIFE_SAMPLES,
        clipped=int(clipped),
        u=dict(zip(actuators.names, u.tolist(), strict=True)),
    )
    if state.unit.clock == "paced":
        command.expires_ts = int((time.time() + COMMAND_LIFE_SECONDS) * 1000)
    if problem is None and not state.alarms:
        return [command]
    return [*state.alarm("safe_move", problem is not None, problem or ""), command]


def _plan(
    state: ControllerState, actuators: Actuators, pilot: Pilot
) -> tuple[Phase, Array, Array | None]:
    """The phase, the inputs to go to, and the setpoint if the law is to find the way instead."""
    experiment, dynamics = state.experiment, state.known.dynamics
    if state.holding:
        return "hold", state.u, None
    steering = state.scheduled or state.correction.move is not None
    goal, target = actuators.nominal, state.target
    correcting = state.correction.move is not None and not state.scheduled
    if correcting and dynamics is not None and (steady := pilot.steady_output) is not None:
        target = state.correction.aim(target, steady, dynamics.gain, state.u - goal)
    if experiment.phase != "done":
        row = experiment.next_row()
        if not experiment.commissioned:
            return experiment.phase, row, None
        if dynamics is not None:
            goal, target = goal + row, target + dynamics.gain @ row
        return experiment.phase, goal, target if steering else None
    if state.scheduled:
        return "track", goal, target
    if state.mid_course.goal is not None:
        return "correct", state.mid_course.goal, None
    if not steering:
        return "watch", goal, None
    return "correct", goal, target

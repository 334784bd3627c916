"""One cause gives one alarm, which ends when it is answered and no sooner."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from latentloop import run
from latentloop.bus.grading import LimitGrade
from latentloop.bus.messages import Actuator, Measurement, Unit, Verdict
from latentloop.controller.actuators import Actuators
from latentloop.controller.plant_test import PlantTest
from latentloop.controller.settings import ControllerSettings
from latentloop.controller.supervisor import Supervisor, SupervisorState
from latentloop.monitor.overruling import Overruling
from latentloop.monitor.settled import has_settled
from latentloop.monitor.unknown_alarm import UnknownAlarm
from latentloop.scenarios.runner import prepare
from tests.monitor.guards.alarm_counts import count_alarms

UNIT = Unit(
    actuators=[Actuator(name="steam", low=-5, high=5)],
    measurements=[Measurement(name="top"), Measurement(name="bottom", high=2)],
)


@pytest.mark.parametrize(
    ("batches", "changes"),
    [
        ("guguggugggg", [(1, "warning"), (3, "alarm"), (9, "clear")]),
        ("guggguggg", [(1, "warning"), (5, "warning")]),
        ("gSSSsggg", []),
        ("gSSuuggg", [(3, "warning"), (4, "alarm"), (7, "clear")]),
        ("gssggg", [(1, "warning"), (2, "alarm"), (5, "clear")]),
        ("gUUUggg", [(1, "warning")]),
        ("gUUUuggg", [(1, "warning"), (4, "alarm"), (7, "clear")]),
    ],
)
def test_a_spell_of_unknown_batches_is_one_alarm(batches, changes):
    """`u` is outside the model, and `U` is so under `abnormal`.

    `S` lacks a sensor that is in alarm, and `s` one that is not.
    """
    alarm, heard = UnknownAlarm(), []

    def event(code, text, level, active=True, tag=""):
        heard.append((number, level if active else "clear"))

    for number, kind in enumerate(batches):
        tick = SimpleNamespace(sensor_alarm=kind == "S", upset_alarm=kind == "U", event=event)
        verdict = Verdict(batch=number, verdict="good" if kind == "g" else "unknown")
        alarm.update(tick, verdict, True, kind in "Ss")
    assert heard == changes


@pytest.mark.parametrize(
    ("noise", "readings", "changes"),
    [
        (0.1, {5: 2.2, 40: 2.2}, []),
        (0.1, {5: 2.4}, [(5, 1), (25, 0)]),
        (0.1, {5: 2.01, 6: 2.01}, [(6, 1), (26, 0)]),
        (0.1, {5: 2.01, 20: 2.01, 35: 2.01}, [(20, 1), (55, 0)]),
        (None, {5: 2.01}, [(5, 1), (25, 0)]),
    ],
)
def test_only_a_lone_reading_within_the_noise_of_a_limit_is_no_breach(noise, readings, changes):
    state = SupervisorState(PlantTest(0, "done"))
    supervisor, heard = Supervisor(UNIT, Actuators(UNIT), ControllerSettings(), state), []
    supervisor.model = noise and SimpleNamespace(noise_sd=np.full(2, noise))
    for step in range(70):
        supervisor.watch(np.array([0, readings.get(step, 1.8)]), np.zeros(1), step)
        heard += [(step, event.active) for event in supervisor.events]
        supervisor.events.clear()
    assert heard == changes


RAMP = np.linspace(0, 1, 120)


@pytest.mark.parametrize(
    ("steam", "top", "bottom", "settled"),
    [
        (3, 1, 1.5, True),
        (3, 1.3, 1.5, False),
        (3, 1, 2.5, False),
        (3, 1, RAMP, False),
        (RAMP, 1, 1.5, False),
        (3, 1 + np.sin(8 * np.pi * RAMP), 1.5, False),
        (3, np.nan, 1.5, False),
    ],
    ids=["steady", "offset", "breach", "drift", "growing load", "cycling", "unread"],
)
def test_a_plant_has_settled_only_at_rest_on_its_setpoints(steam, top, bottom, settled):
    rows = np.random.default_rng(0).normal(0, 0.1, (120, 3))
    rows += np.column_stack(np.broadcast_arrays(steam, top, bottom))
    assert has_settled(UNIT, rows[:, :1], rows[:, 1:], {"top": 1}, np.full(2, 0.1)) == settled


def test_a_load_that_feedback_rejects_becomes_a_notice_and_the_next_alarms_again():
    scenario = prepare("wood-berry")
    [load] = scenario.plant.upsets
    scenario.plant.upsets.append(replace(load, at=1500, size=40))  # more than steam can meet
    scenario.samples, scenario.expect = 1900, []
    events = [each for each in run(scenario).events if each.code in ("abnormal", "upset_corrected")]
    said = [(each.code, each.active) for each in events]
    assert said == [("abnormal", 1), ("abnormal", 0), ("upset_corrected", 1), ("abnormal", 1)]
    assert 1500 <= events[-1].step < 1520


def test_a_far_setpoint_is_no_upset_and_a_load_there_gives_one_alarm_that_ends():
    """The move is many times the test's, so the gains' error alone would pass the limits."""
    small = {f"plant.actuators.{k}.excitation": 0.01 for k in (0, 1)}
    scenario = prepare("wood-berry", changes=small | {"samples": 1800, "expect": []})
    counts = count_alarms(scenario, run(scenario))
    assert counts == ([], [["abnormal"]], [], True)


@pytest.mark.parametrize(("promised", "standing"), [(0.0, False), (0.99, True)])
def test_only_a_failure_that_the_models_did_not_foresee_prolongs_the_labs_alarm(promised, standing):
    overruling, tick = Overruling(standing=True), SimpleNamespace(event=lambda *_: None)
    for passed in (True, True, False, True):
        told = {"limit": LimitGrade(passed, np.nan, None)}
        overruling.hear(SimpleNamespace(promised=promised), told, tick)
    assert overruling.standing == standing

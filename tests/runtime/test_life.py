"""A plant that stops, starts and changes grade."""

from dataclasses import replace

import numpy as np
import pytest

from latentloop.bus.messages import Action, Event
from latentloop.models.faults.fitting import fit_fault_model
from latentloop.runtime.saved import SavedModels
from latentloop.scenarios.runner import run
from latentloop.scenarios.schema import load_scenario
from tests.runtime.life import LOT, NOMINAL, STATED, Dryer, a_week, right_verdicts

COMMANDS = "controller.command = true\n"


def idle_steps(dryer):
    return {each.step for each in dryer.heard["health"] if each.state in ("stopped", "starting")}


@pytest.mark.parametrize("state", [STATED, ""], ids=["stated", "found"])
def test_stops_and_grades_raise_no_alarm_and_each_grade_is_judged_by_its_own_spec(tmp_path, state):
    dryer = a_week(Dryer(tmp_path, state), 40)
    idle = idle_steps(dryer)
    assert dryer.stopped <= idle and len(idle - dryer.stopped) < 400
    assert len(dryer.events("plant_stopped")) == len(dryer.events("plant_running")) == 2
    assert not dryer.events("sensor_fault", "abnormal", "stuck_valve")
    assert not idle & {each.step for each in dryer.heard["setpoint"]}
    assert [each.batch for each in dryer.heard["verdict"]] == list(range(119))
    assert np.mean(list(right_verdicts(dryer, "B").values())[-20:]) >= 0.8
    advised = [list(each.u.values()) for each in dryer.heard["setpoint"]]
    assert advised == [NOMINAL["B"].tolist(), NOMINAL["A"].tolist()]


def test_a_test_stands_still_through_a_stop_and_a_grade_gets_its_own_settings(tmp_path):
    dryer = Dryer(tmp_path, STATED + COMMANDS + "controller.experiment.samples = 300")
    dryer.make(6, "A")
    test = dryer.services[1].state.supervisor.test
    samples, rows = test.samples, dryer.services[0].state.history.count
    dryer.stop(100)
    dryer.make(1, "A")
    assert (test.stage, test.samples) == ("move", samples)
    assert dryer.services[0].state.history.count == rows
    dryer.make(20, "A")
    assert dryer.events("identified") and not test.running
    dryer.make(1, "B")
    assert dryer.u == pytest.approx(NOMINAL["B"])
    assert not idle_steps(dryer) & {each.step for each in dryer.heard["command"]}


def test_with_no_known_recipe_the_plant_is_held(tmp_path):
    dryer = Dryer(tmp_path, COMMANDS)
    dryer.u = NOMINAL["B"]
    for _ in range(LOT):
        dryer._sample(True)
    assert dryer.events("no_recipe") and dryer.u.tolist() == NOMINAL["B"].tolist()


def test_announcing_the_recipe_in_force_leaves_the_health_model_watching(tmp_path):
    dryer = Dryer(tmp_path)
    dryer.make(30, "A")
    dryer.deliver(Event(code="recipe_change", text="", tag="A"), "plant")
    dryer.bias = 10
    dryer.make(3, "A")
    assert [each.tag for each in dryer.events("sensor_fault", "abnormal")][:1] == ["outlet"]


def test_one_sensor_that_falls_to_zero_is_no_stop(tmp_path):
    dryer = Dryer(tmp_path)
    dryer.make(30, "A")
    dryer.bias = -60
    dryer.make(3, "A")
    assert dryer.events("sensor_fault", "abnormal") and not idle_steps(dryer)


def test_supplied_models_are_replaced_only_with_leave(tmp_path):
    first = Dryer(tmp_path)
    first.make(15, "A")
    (model,) = first.services[0].state.quality.models.values()
    wrong = model.restated(pls=replace(model.pls, y_mean=model.pls.y_mean + 1))
    rows = first.services[0].state.history.last()
    faults = fit_fault_model(rows[:, 2:], 0.002, rows[:, :2])
    saved = SavedModels({"moisture_high": [wrong]}, None, faults, first.unit.feature_names)

    dryer = Dryer(tmp_path, seed=1)
    state = dryer.services[0].state
    replace(saved, protected=True).install(state)
    dryer.make(30, "A")
    (offer,) = dryer.events("model_offered")
    dryer.deliver(Action(action="approve", id="1", who="me", about=offer.step + 1), "observer")
    dryer.make(1, "A")
    assert state.quality.models["moisture_high"] is wrong
    dryer.deliver(Action(action="approve", id="2", who="me", about=offer.step), "observer")
    dryer.make(1, "A")
    assert state.quality.models["moisture_high"] is not wrong
    assert dryer.heard["model"][-1].step > offer.step

    dryer.make(2, "B")
    assert state.health.stream is None
    dryer.make(1, "A")
    assert state.health.stream.model is faults


@pytest.mark.parametrize("announced", [True, False])
def test_a_simulated_plant_stops_and_starts(tmp_path, announced):
    (path := tmp_path / "stop.toml").write_text(f"""
        samples = 1400
        [plant]
        kind = "pellets"
        [[plant.stops]]
        at = 800
        until = 950
        time_constant = 2
        announced = {str(announced).lower()}
        [controller]
        experiment = {{ samples = 0, learn_batches = 0 }}
    """)
    result = run(load_scenario(path))
    said = [(each.code, each.step) for each in result.events if each.code.startswith("plant_")]
    assert [code for code, _ in said] == ["plant_stopped", "plant_starting", "plant_running"]
    assert 800 < said[0][1] < 810 and 950 < said[1][1] < 955
    assert not [each for each in result.events if each.level == "alarm"]
    assert not result.batches["last_step"].between(801, 950).any()


def test_lots_made_in_a_start_are_judged_by_their_own_grade_and_teach_nothing(tmp_path):
    dryer = Dryer(tmp_path, STATED)
    dryer.make(30, "A")
    dryer.make(15, "B")
    dryer.stop(300)
    recipe = dryer.services[0].state.quality.library.find("A")
    grades, said = recipe.grades, len(dryer.heard["event"])
    dryer.make(6, "A")
    idle = idle_steps(dryer)
    lots = [each.name for each in dryer.heard["batch"][-5:] if each.first_step in idle]
    verdicts = {each.name: each for each in dryer.heard["verdict"]}
    assert len(lots) >= 3 and not verdicts[lots[0]].good
    assert verdicts[lots[0]].reason.endswith("the plant was starting")
    assert right_verdicts(dryer, "A")[lots[-1]]
    assert recipe.grades - grades == 5 - len(lots)
    assert not [each for each in dryer.heard["event"][said:] if each.level != "info"]

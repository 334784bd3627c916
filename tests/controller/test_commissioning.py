"""The plant test, judged by what the plant really did."""

import control
import numpy as np
import pytest

from benchmarks.commissioning.plants import CASES
from benchmarks.commissioning.trial import NoisyPlant, scenario
from benchmarks.topics.levels import random_level
from latentloop import identify, run, run_experiment
from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.safe_size import SafeSize
from latentloop.controller.gate import judge
from latentloop.controller.plant_test import PlantTest
from latentloop.controller.settings import ControllerSettings, ExperimentSettings
from latentloop.controller.supervisor import Supervisor, SupervisorState
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.dynamics.transfer import Element
from latentloop.models.experiment.shaping import within_room
from latentloop.models.experiment.signals import prbs
from latentloop.models.plain import from_plain
from latentloop.scenarios.runner import prepare
from latentloop.simulator.service import Simulator
from tests.controller.loop import Plant, lags

HEATER = {
    "kind": "matrix",
    "actuators": [{"name": "steam", "low": -10, "high": 10, "max_move": 1}],
    "measurements": [{"name": "temperature", "low": -2, "high": 2}],
    "matrix": [[{"gain": 2.0, "lags": [12.0], "delay": 2.0}]],
    "noise_sd": [0.02],
}


def commission(samples, plant=HEATER, seed=None, **controller):
    changes = {"samples": samples, "plant": plant, "controller": controller}
    return run(prepare("heater", changes=changes | {"monitor": {}, "expect": []}), seed=seed)


def raised(result, code):
    return [event for event in result.events if event.code == code and event.active]


def test_a_reactor_that_ignites_is_identified_within_its_limits_and_then_controlled():
    result = commission(900, {"kind": "cstr"}, setpoints=[{"at": 750, "y": {"temperature": 331}}])
    assert raised(result, "test_finished")[0].step < 750
    assert result.metrics["output_violations"] == 0
    assert result.metrics["final_error"] < 0.3
    moves = (result.samples["u_coolant"] - 300).abs()
    assert 0 < moves.loc[:38].max() <= 0.002 * 40 + 1e-9


def test_a_reactor_whose_gain_bends_is_not_taken_to_have_changed():
    levels = enumerate([330, 318, 326, 331, 317, 330, 320])
    steps = [{"at": 900 + 150 * k, "y": {"temperature": level}} for k, level in levels]
    # With this seed the moves are late by more than their ends are off.
    assert not raised(commission(2000, {"kind": "cstr"}, 4, setpoints=steps), "model_mismatch")


def test_a_load_in_mid_test_makes_it_back_off_and_then_go_on():
    load = {"name": "feed_temperature", "at": 230, "size": 4}
    result = commission(1200, {"kind": "cstr", "upsets": [load]})
    [alarm, cleared] = [event for event in result.events if event.code == "test_backed_off"]
    assert 230 < alarm.step < 260 and alarm.tag == "temperature" and not cleared.active
    assert result.metrics["output_violations"] == 0
    assert (result.samples["phase"].loc[cleared.step + 5 : cleared.step + 25] == "excite").all()


def test_an_output_that_nears_its_limit_during_a_slow_fit_is_trouble():
    limit, one = np.array([10.0]), np.ones(1)
    test = PlantTest(0, "identify", low=-limit, high=limit, centre=0 * one, spread=0.1 * one)
    for reading, trouble in [(7, None), (8, 0)]:
        test.observe(reading * one, one, ExperimentSettings(), None, controlled=True)
        assert (test.stage, test.trouble) == ("identify", trouble)


def test_a_level_is_found_to_integrate_and_is_held_with_no_setpoint():
    level = {"gain": 0.05, "lags": [3.0], "denominator": [1.0, 0.0]}
    load = {"name": "inflow", "response": [{"gain": 0.05, "denominator": [1.0, 0.0]}]}
    upset = {"name": "inflow", "at": 1100, "size": 1}
    result = commission(1500, HEATER | {"matrix": [[level]], "loads": [load], "upsets": [upset]})
    model = from_plain(result.model.dynamics, DynamicModel)
    assert model.integrating.all()
    assert model.gain == pytest.approx(0.05, rel=0.1)
    assert result.metrics["output_violations"] == 0
    assert abs(result.samples["true_temperature"].iloc[-1]) < 0.1


def test_a_level_with_an_inverse_response_is_not_steered_by_its_first_answer():
    # With this seed the first model has the wrong sign, and is sure of it.
    case = CASES["drum-level"]
    drum = NoisyPlant(case, 21_001)
    run(scenario(case), seed=21_001, changes={"samples": 500}, plant=lambda *_: drum)
    assert case.samples_inside(np.array(drum.truth)) == 500


@pytest.mark.parametrize("seed", [65, 327, 394, 51_059])
def test_a_level_whose_inverse_response_outlasts_the_first_stages_is_kept_within_its_limits(seed):
    # With these seeds the first models have the wrong sign.
    case = random_level(seed)
    level = NoisyPlant(case, seed)
    run(scenario(case), seed=seed, changes={"samples": 600}, plant=lambda *_: level)
    assert case.samples_inside(np.array(level.truth)) == 600


def test_a_limit_acts_with_no_setpoint_and_a_breach_raises_an_alarm():
    slow = {"name": "temperature", "at": 800, "until": 1100, "size": 4, "over": 100}
    sudden = {"name": "temperature", "at": 1400, "size": 4}
    result = commission(1500, HEATER | {"upsets": [slow, sudden]})
    y, u = result.samples["true_temperature"], result.samples["u_steam"]
    assert y.loc[:1100].max() < 2 and u.loc[1090] < -1
    assert abs(u.loc[1390]) < 1e-3
    [alarm] = [event for event in raised(result, "output_limit") if event.step > 1300]
    assert "above its limit of 2" in alarm.text and y.iloc[-1] < 2


@pytest.mark.parametrize(("setpoint", "patient"), [(0.1, False), (1.5, True)])
def test_the_test_looks_longer_for_a_bend_if_a_setpoint_lies_beyond_its_swing(setpoint, patient):
    later = [{"at": 5000, "y": {"temperature": setpoint}}]
    result = commission(900, experiment={"samples": 1300}, setpoints=later)
    assert bool([e for e in raised(result, "test_finished") if e.step < 650]) != patient


def test_a_setpoint_that_must_wait_says_so():
    result = commission(60, setpoints=[{"at": 30, "y": {"temperature": 1}}])
    assert [event.step for event in raised(result, "setpoint_waiting")] == [30]


def test_a_plant_that_does_not_answer_is_held_and_the_reason_is_given():
    dead = HEATER | {"matrix": [[{"gain": 1e-6}]]}
    setpoint = {"at": 450, "y": {"temperature": 1}}
    result = commission(500, dead, experiment={"samples": 400}, setpoints=[setpoint])
    assert "no model" in raised(result, "control_held")[0].text
    assert np.ptp(result.samples["u_steam"].loc[450:]) == 0


@pytest.mark.parametrize(
    ("misfit", "control_is"), [([0.1, 0.3], "tight"), ([0.1, 0.7], "detuned"), ([1, 0.95], "none")]
)
def test_a_model_that_predicts_badly_gets_no_tight_control(misfit, control_is):
    model = lags([[1.0, 0], [0, 1]])
    model.misfit = np.array(misfit, dtype=float)
    verdict = judge(model, ["top", "bottom"], np.ones(2, dtype=bool), np.zeros((0, 2)))
    assert verdict.control == control_is
    assert ("misses" in verdict.doubt) == (control_is != "tight")


def test_an_unstable_plant_is_named():
    rng, plant = np.random.default_rng(0), Plant(DynamicModel.from_control(control.tf(1, [15, -1])))

    def hold(u):
        plant.step(u)
        return plant.y + rng.normal(0, 0.01)

    result = run_experiment(hold, [0], 1, 200, y_min=-5, y_max=5)
    assert result.model is None and "unstable" in result.problem
    assert {"test_backed_off", "output_limit"} <= {event.code for event in result.events}


@pytest.mark.parametrize(
    "element",
    [Element(20, (10,), delay=30), Element(30, (200,)), Element(8, (20, 5), (-15,), 2)],
)
def test_run_experiment_keeps_output_limits(element):
    rng, plant, Y = np.random.default_rng(1), Plant(DynamicModel.from_elements([[element]])), []

    def hold(u):
        plant.step(u)
        Y.append(plant.y)
        return plant.y + rng.normal(0, 0.01)

    result = run_experiment(hold, [0], 1, 1000, y_min=-3, y_max=0.6)
    assert np.min(Y) > -3 and np.max(Y) < 0.6 and np.abs(result.U).max() <= 1
    early, true = (model.step_response(60) for model in (result.model, plant.model))
    assert np.abs(early - true).max() < 0.15 * np.abs(true).max()


def test_moves_are_cut_only_in_the_directions_that_would_leave_the_room():
    model, wanted = lags([[1.0, 1.0], [1.0, 1.02]], 20), prbs(400, 2, 10)
    moves, effects = within_room(
        wanted, StepResponse(model, np.ones(2)), np.full(2, 0.05), np.eye(2)
    )
    assert np.allclose(effects[:-1], model.simulate(moves)[1:], atol=1e-5)
    assert 0.03 < np.abs(effects).max() <= 0.05 + 1e-12 and np.abs(moves).max() <= 1
    assert np.std(moves @ [1, -1]) > 5 * np.std(moves @ [1, 1])


def test_the_others_carry_on_while_an_actuator_is_in_manual_and_it_returns_without_a_bump():
    second = {"name": "oil", "low": -10, "high": 10, "max_move": 1}
    row = [*HEATER["matrix"][0], {"gain": 1.0, "lags": [6.0]}]
    plant = HEATER | {"actuators": [*HEATER["actuators"], second], "matrix": [row]}
    result = commission(
        900,
        plant,
        experiment={"samples": 500},
        inputs={"steam": {"manual": [[600, 800]]}},
        setpoints=[{"at": 550, "y": {"temperature": 0}}, {"at": 650, "y": {"temperature": 1}}],
    )
    steam, y = result.samples["u_steam"], result.samples["true_temperature"]
    assert np.ptp(steam.loc[600:800]) == 0 and abs(y.loc[700:] - 1).max() < 0.05
    assert steam.loc[800:].diff().abs().max() < 0.1
    assert [(e.step, e.active) for e in result.events if e.code == "manual"] == [(600, 1), (800, 0)]


def test_a_measured_load_and_a_slow_analyser_are_learnt_in_the_test():
    plant = HEATER | {
        "loads": [{"name": "feed", "response": [{"gain": 1.0, "lags": [10.0], "delay": 12.0}]}],
        "wander": [{"name": "feed", "sd": 0.1, "time_constant": 10, "at": 0, "until": 900}],
        "upsets": [{"name": "feed", "at": 1200, "size": 1}],
        "analysers": [{"tag": "temperature", "every": 4, "delay": 4}],
    }
    options = {"experiment": {"samples": 900}, "setpoints": [{"at": 1000, "y": {"temperature": 0}}]}
    fed, blind = (commission(1400, plant | {"measured": m}, **options) for m in (["feed"], []))
    assert fed.metrics["iae"] < blind.metrics["iae"] / 2
    assert max(fed.metrics["final_error"], blind.metrics["final_error"]) < 0.05


def test_a_measured_load_that_was_still_in_the_test_is_learnt_when_it_moves():
    load = {"name": "feed", "response": [{"gain": 1.5, "lags": [10.0], "delay": 12.0}]}
    wander = {"name": "feed", "sd": 0.3, "time_constant": 30, "at": 600}
    plant = HEATER | {"loads": [load], "measured": ["feed"], "wander": [wander]}
    setpoint = {"at": 520, "y": {"temperature": 0}}
    result = commission(1400, plant, experiment={"samples": 500}, setpoints=[setpoint])
    blocks = from_plain(result.model.dynamics, DynamicModel).feedforward
    assert sum(block.asymptote(1)[0, 0, 0] for block in blocks) == pytest.approx(1.5, rel=0.1)
    y = result.samples["true_temperature"]
    assert y.loc[1100:].std() < y.loc[700:1000].std() / 3


def test_a_ph_grade_change_settles_on_a_curve_found_in_the_test():
    grades = [{"at": 1700, "y": {"pH": 8.5}}, {"at": 1800, "y": {"pH": 6.4}}]
    result = commission(1900, {"kind": "ph"}, experiment={"samples": 1600}, setpoints=grades)
    curve = from_plain(result.model.dynamics, DynamicModel).curves[0]
    assert curve.slope(6.5) > 4 * curve.slope(8.3)
    assert result.metrics["output_violations"] == 0
    assert (result.samples["true_pH"].loc[1730:1799] - 8.5).abs().max() < 0.15


def test_a_ramp_that_may_be_the_lots_drift_is_fitted_again_soon_even_with_no_output_limits():
    unit = Simulator(prepare("wine").plant, 1, 0).unit
    actuators, y, settings = Actuators(unit), np.zeros(6), ExperimentSettings()
    test = PlantTest(0, "identify", samples=300, safe=SafeSize())
    test.prepare(actuators, y - np.inf, y + np.inf, np.zeros(6, dtype=bool))
    random = np.random.default_rng(0)
    U = actuators.nominal + 0.01 * prbs(300, 3, 10, 0) @ actuators.free_directions.T
    Y = random.normal(size=(300, 6))
    Y[1:, 0] += 50 * np.cumsum(U[:-1, 0] - actuators.nominal[0])
    model = identify(U, Y, constraints=actuators.equalities)
    assert model.integrating[0]
    test.identified(y, settings, actuators, model, good_enough=False)
    assert (test.stage, len(test.moves)) == ("move", 150)


def test_the_drift_of_pellet_lots_is_not_taken_for_a_ramp():
    # With this seed the running sums of the inputs happen to follow one output's drift.
    result = run("pellets", seed=19_207, changes={"samples": 1950, "expect": []})
    assert raised(result, "test_finished")
    assert not from_plain(result.model.dynamics, DynamicModel).integrating.any()


def test_a_loop_that_cycled_stays_detuned_if_its_probe_finds_no_better_model():
    result, at_rest = commission(700), np.zeros(1)
    model, state = from_plain(result.model.dynamics, DynamicModel), SupervisorState(PlantTest(0))
    supervisor = Supervisor(result.unit, Actuators(result.unit), ControllerSettings(), state)
    supervisor.use(model, at_rest)
    supervisor.law.detuned = 1
    supervisor.probe(at_rest, at_rest)
    supervisor.test.stage = "identify"
    supervisor.identified(at_rest)
    assert not supervisor.test.running and supervisor.law.detuned == 1
    supervisor.use(model, at_rest)
    assert supervisor.law.detuned == 0

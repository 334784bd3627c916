import json
from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import control
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

from latentloop.controller.laws.estimator import LOAD, SPEEDS, Estimator, MPCState
from latentloop.controller.laws.mpc import MPC
from latentloop.models.dynamics.identification import identify
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.response import StepResponse, as_model
from latentloop.models.dynamics.transfer import Element
from latentloop.models.experiment.signals import prbs
from latentloop.models.plain import from_plain, to_plain
from latentloop.models.quadratic import Quadratic, UnsolvedError
from tests.controller.loop import (
    Plant,
    column,
    lags,
    plain_data,
    random_plant,
    rescaled,
    step_test,
    wood_berry,
)

NAN = np.nan


def test_halves_the_optimised_pi_on_the_true_column_within_the_limits():
    errors, U = step_test(column, lambda: MPC(column, -4, 4, 0.5, output_weights=1))
    assert np.abs(errors).sum() < 145
    assert np.abs(errors[:, -100:]).max() < 1e-4
    assert np.abs(U).max() <= 4
    assert np.abs(np.diff(U, axis=1, prepend=0)).max() == pytest.approx(0.5)


def test_no_offset_under_load_noise_and_a_wrong_model():
    mpc = MPC(rescaled(wood_berry, [[1.2, 0.9], [0.85, 1.1]]), -4, 4, 0.5)
    Y, U = Plant(wood_berry).run(mpc, [1, 0], 1500, load=[0.3, -0.2], noise=0.3)
    assert_allclose(Y[500:].mean(axis=0), [1, 0], atol=0.03)
    assert (Y[500:].std(axis=0) < 0.1).all()
    assert np.diff(U[500:], axis=0).std() < 0.02


@pytest.mark.parametrize("limited", [True, False])
def test_units_and_offsets_change_nothing(limited):
    per_u, per_y = np.array([1e4, 1e-3]), np.array([1e-5, 300.0])
    u0, y0 = np.array([5e4, -0.02]), np.array([1e-3, 4e4])
    other = replace(rescaled(wood_berry, per_y[:, None] / per_u), u0=u0, y0=y0)
    size = 0.2 if limited else NAN
    plain = MPC(wood_berry, -size, size, size / 10, y_max=[NAN, 0.1])
    reach, y_max = size * per_u, y0 + per_y * [NAN, 0.1]
    scaled = MPC(other, u0 - reach, u0 + reach, reach / 10, y_max=y_max, u0=u0)
    _, U = Plant(wood_berry).run(plain, [1, 0], 150, noise=0.05)
    _, V = Plant(other).run(scaled, y0 + per_y * [1, 0], 150, noise=0.05 * per_y)
    assert_allclose((V - u0) / per_u, U, atol=1e-6)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3), (1, 1)])
@pytest.mark.parametrize("size", [0.5, 30])
def test_settles_at_the_nearest_reachable_output(shape, size):
    model, setpoint = random_plant(1, shape), size * np.array([1.0, -1, 0.5])[: shape[0]]
    weights = np.array([1.0, 2, 3])[: shape[0]]
    mpc = MPC(model, -1, 1, 0.2, output_weights=weights)
    Y, _ = Plant(model).run(mpc, setpoint, 700)
    best = lsq_linear(weights[:, None] * model.gain, weights * setpoint, (-1, 1), method="bvls")
    assert_allclose(Y[-1], model.gain @ best.x, atol=2e-3)
    assert_allclose(mpc.steady_output, Y[-1], atol=2e-3)


def test_output_limit_comes_before_the_setpoint():
    Y, _ = Plant(wood_berry).run(MPC(wood_berry, -4, 4, 0.5, y_max=[0.6, NAN]), [1, 1], 300)
    assert Y[:, 0].max() < 0.61
    assert_allclose(Y[-1], [0.6, 1], atol=1e-3)


INVERSE = [
    DynamicModel.from_elements([[Element(gain, (27, 2), numerator=(-44, 1), denominator=below)]])
    for gain, below in [(2, ()), (0.05, (1, 0))]
]


@pytest.mark.parametrize("model", INVERSE)
def test_an_inverse_response_is_kept_within_the_limit_behind_it(model):
    free, held = (
        Plant(model).run(MPC(model, -3, 3, 0.3, y_min=low, speed=2), [1], 400)[0]
        for low in (None, -0.2)
    )
    assert free.min() < -0.9 and held.min() > -0.25
    assert held[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("model", INVERSE)
def test_a_breach_is_not_fought_with_the_inverse_response(model):
    Y, _ = Plant(model).run(MPC(model, -3, 3, 0.3, y_min=-0.2, y_max=0.2), [0], 600, load=0.5)
    assert np.abs(Y).max() > 1 and np.abs(Y[-100:]).max() < 0.05


def test_a_free_output_is_kept_within_its_limits_and_no_more():
    model = lags([[1.0, 0.0], [1.0, 1.0]])
    Y, _ = Plant(model).run(MPC(model, -4, 4, y_max=[NAN, 0.2]), [1, NAN], 100)
    assert Y[-1, 0] == pytest.approx(1, abs=1e-4)
    assert Y[:, 1].max() < 0.21
    _, U = Plant(model).run(MPC(model, -4, 4), [NAN, NAN], 5, load=1.0)
    assert not U.any()


def test_an_output_limit_out_of_reach_is_no_failure():
    mpc = MPC(lags([[1.0]]), -1, 1, 0.3, y_min=5)
    _, U = Plant(lags([[1.0]])).run(mpc, 0, 30)
    assert U[-1] == pytest.approx(1)
    assert mpc.problem is None


def test_runs_on_the_model_for_a_dead_sensor():
    mpc, plant = MPC(wood_berry, -4, 4, 0.5), Plant(wood_berry)
    plant.run(mpc, [0, 0], 200, load=0.1)
    for reading in [NAN, np.inf, 1e300] * 70:
        plant.step(mpc.step([plant.y[0], reading], [0.5, 1]) + 0.1)
    assert_allclose(plant.y, [0.5, 1], atol=0.01)


def test_fractions_keep_their_sum():
    model = replace(lags([[12.0, 10, 14], [3, 5, 4.5]]), u0=np.array([0.3, 0.3, 0.4]))
    rows = ([[1, 1, 1], [1, 1, 0]], [1, NAN], [1, 0.7])
    for setpoint in [[0.1, 0.1], [-50, 50]]:
        Y, U = Plant(model).run(MPC(model, 0, 1, 0.02, constraints=rows), setpoint, 200)
        assert_allclose(U.sum(axis=1), 1, atol=1e-9)
        assert U.min() >= 0
        assert U[:, :2].sum(axis=1).max() <= 0.7 + 1e-8
        assert_allclose(
            Y[-1] if setpoint[0] > 0 else U[-1],
            setpoint if setpoint[0] > 0 else [0, 0.7, 0.3],
            atol=1e-4,
        )


@given(st.integers(0, 10**6))
def test_no_limit_is_ever_exceeded_and_the_solver_never_fails(seed):
    rng = np.random.default_rng(seed)
    model = random_plant(seed, tuple(rng.integers(1, 4, 2)))
    n_outputs, n_inputs = model.gain.shape
    low, high, rate = rng.uniform(0.01, 2, (3, n_inputs))
    y_max = np.where(rng.random(n_outputs) < 0.5, rng.normal(0, 2, n_outputs), NAN)
    mpc, u = MPC(model, -low, high, rate / 5, y_max=y_max), np.zeros(n_inputs)
    for size in 10 ** rng.uniform(-1, 3, 6):
        y, setpoint = rng.normal(0, size, (2, n_outputs))
        for _ in range(5):
            previous, u = u, mpc.step(y, setpoint)
            assert mpc.problem is None
            assert ((-low <= u) & (u <= high) & (np.abs(u - previous) <= rate / 5)).all()


def test_limits_change_while_it_runs():
    mpc, plant = MPC(lags([[1.0]]), -4, 4, 0.5), Plant(lags([[1.0]]))
    plant.run(mpc, 3, 80)
    mpc.u_max = 1.2
    assert_allclose([mpc.step(plant.y, 3)[0] for _ in range(3)], [2.5, 2, 1.5], atol=1e-4)
    assert "outside their limits" in mpc.problem
    assert mpc.step(plant.y, 3) <= 1.2
    assert mpc.problem is None
    mpc.set_limits(u_max=None, du_max=None)
    assert plant.run(mpc, 7, 150)[0][-1] == pytest.approx(7, abs=1e-3)
    with pytest.raises(ValueError, match="no value lies between"):
        mpc.u_max = -5
    assert mpc.u_max is None


def test_a_new_constraint_within_reach_is_met_at_once():
    mpc = MPC(wood_berry, -4, 4, 0.1)
    mpc.constraints = ([1, 1], 0.15, 0.15)
    assert mpc.step([0, 0], [9, -9]).sum() == pytest.approx(0.15)


@pytest.mark.parametrize(("size", "rate"), [([1e9, 4], None), ([1e9, 4], 0.05), (1e12, 0.05)])
def test_a_huge_limit_acts_as_no_limit(size, rate):
    mpc = MPC(wood_berry, -np.array(size), size, rate)
    Y, _ = Plant(wood_berry).run(mpc, [1, 0], 200)
    assert np.abs(Y - [1, 0]).sum() < 12
    assert_allclose(Y[-1], [1, 0], atol=1e-3)


def test_a_frozen_input_leaves_the_work_to_the_others():
    model = lags([[1.0, 2.0]])
    Y, U = Plant(model).run(MPC(model, -4, 4, [0.5, 0], u0=[0, 0.25]), 2, 100)
    assert (U[:, 1] == 0.25).all()
    assert Y[-1] == pytest.approx(2, abs=1e-3)


def test_contradictory_limits_and_solver_failure_hold_the_inputs(monkeypatch):
    mpc = MPC(wood_berry, -1, 1, 0.01, u0=[0.2, 0.1])
    mpc.constraints = ([1, 1], 3, None)
    assert_array_equal(mpc.step([0, 0], [5, 5]), [0.2, 0.1])
    assert "contradict" in mpc.problem
    mpc.constraints = None

    def fail(*_):
        raise UnsolvedError("the solver stopped with code -4")

    monkeypatch.setattr(Quadratic, "solve", fail)
    assert_array_equal(mpc.step([0, 0], [5, 5]), [0.2, 0.1])
    assert "code -4" in mpc.problem


def test_a_restored_mpc_makes_the_same_moves_to_the_bit():
    mpc, plant = MPC(column, -2, 2, 0.1, y_max=1), Plant(column)
    plant.run(mpc, [1, 0, 0, 0], 20, noise=0.1)
    mpc.set_model(swapped := rescaled(column, 1.05))
    mpc.u_max = 0.8
    plant.run(mpc, [0, 1, 0, 0], 20, noise=0.1)
    twin = MPC(swapped, -2, 0.8, 0.1, y_max=1)
    twin.state = from_plain(json.loads(json.dumps(to_plain(mpc.state))), MPCState)
    for y in np.random.default_rng(0).normal(size=(40, 4)):
        assert_array_equal(twin.step(y, [0, 1, 0, 0]), mpc.step(y, [0, 1, 0, 0]))
    with pytest.raises(ValueError, match="not from this model"):
        MPC(wood_berry).state = mpc.state


def test_swaps_models_without_a_bump():
    mpc, plant = MPC(rescaled(wood_berry, 1.4), -4, 4, 0.5), Plant(wood_berry)
    _, before = plant.run(mpc, [1, 0], 400, load=0.1)
    mpc.set_model(replace(wood_berry, y0=np.array([3.0, 4])))
    _, after = plant.run(mpc, [1, 0], 50, load=0.1)
    assert np.abs(after - before[-1]).max() < 1e-4


def test_follows_inputs_that_it_did_not_choose():
    mpc, plant = MPC(wood_berry, -4, 4, 0.5), Plant(wood_berry)
    for u in np.random.default_rng(0).normal(size=(30, 2)):
        mpc.observe(plant.y, u)
        plant.step(u)
    mpc.set_model(wood_berry)
    assert_allclose(mpc.steady_output, wood_berry.gain @ u, atol=1e-9)
    for _ in range(20):
        wanted = mpc.step(plant.y, [9, 9], applied=u)
        assert np.abs(wanted - u).max() <= 0.5
        plant.step(u)
    assert_allclose(mpc.steady_output, wood_berry.gain @ wanted, atol=1e-9)


def test_doubt_about_the_gains_makes_it_gentler():
    def first_move(sd):
        model = replace(wood_berry, gain_covariance=sd**2 * np.eye(4))
        return np.linalg.norm(MPC(model).step([0, 0], [1, 0]))

    scored = replace(wood_berry, fit=np.array([20.0, 20]))
    assert np.linalg.norm(MPC(scored).step([0, 0], [1, 0])) < 0.9 * first_move(0)
    assert first_move(3) < 0.7 * first_move(0.01)


def test_doubt_does_not_spoil_a_plant_with_a_slow_zero():
    model = random_plant(100)
    doubtful = replace(model, gain_covariance=0.16**2 * np.eye(16))
    errors, _ = step_test(model, lambda: MPC(doubtful, -4, 4, 0.5), n=200)
    assert np.abs(errors[:, 100:]).max() < 0.1


@pytest.mark.parametrize(
    "element",
    [
        Element(1, (2,), delay=100),
        Element(1, (50, 2), leads=(500,)),
        Element(1, denominator=(4, 0.1, 1)),
        Element(2),
    ],
)
def test_awkward_dynamics_settle_with_little_overshoot(element):
    model = DynamicModel.from_elements([[element]])
    Y, _ = Plant(model).run(MPC(model, -4, 4, 0.5), 1, 400)
    assert Y.max() < 1.15
    assert Y[-1] == pytest.approx(1, abs=0.05)


def test_a_direction_of_unknown_sign_is_left_alone():
    plant, model = lags([[1, 1], [1, 1.02]]), lags([[1, 1], [1, 0.98]])
    doubtful = replace(model, gain_covariance=0.03**2 * np.eye(4))
    mpc = MPC(doubtful, -4, 4)
    Y, U = Plant(plant).run(mpc, [1, 0], 1500)
    assert (mpc.blind_directions(), mpc.blind_directions([1, NAN])) == (1, 0)
    assert np.abs(U).max() < 2
    assert_allclose(Y[-1], 0.5, atol=0.03)


def test_latent_channels_alone_settle_where_the_rows_barely_show_the_weak_gains():
    model = identify(*plain_data(column, 219), refine=False)
    errors, _ = step_test(column, lambda: MPC(model, -4, 4, 0.5))
    assert np.abs(errors[:, -100:]).max() < 0.1


@pytest.mark.parametrize(("true_delay", "samples"), [(7, 1000), (5.6, 400)])
def test_a_loop_that_swings_ever_wider_or_rings_is_detuned_and_settles(true_delay, samples):
    def delayed_by(delay):
        return DynamicModel.from_elements([[Element(2, (20,), delay=delay)]])

    plant, mpc = Plant(delayed_by(true_delay)), MPC(delayed_by(2), -4, 4)
    Y, _ = plant.run(mpc, 1, samples)
    assert mpc.detuned
    assert_allclose(Y[-100:], 1, atol=0.01)


def test_meeting_a_cycling_disturbance_is_not_ringing():
    plant, mpc, errors = Plant(wood_berry), MPC(wood_berry, -4, 4), []
    for step in range(1000):
        errors.append(plant.y + np.array([4, 0]) * np.sin(2 * np.pi * step / 200))
        plant.step(mpc.step(errors[-1], [0, 0]))
    assert not mpc.detuned
    assert np.abs(errors[-200:]).max() < 0.4


def test_noise_and_swinging_setpoints_do_not_detune():
    plant, mpc = Plant(wood_berry), MPC(wood_berry, -1, 1)
    for seed, size in enumerate(0.2 * (-1.5) ** np.arange(8)):
        plant.run(mpc, [size, 0], 200, noise=0.1, seed=seed)
    plant.run(mpc, [0, 0], 2000, noise=0.5)
    assert not mpc.detuned


def unsure():
    return replace(lags([[1, 1], [1, 0.9]]), gain_covariance=0.04**2 * np.eye(4))


@pytest.mark.parametrize("corner", [0.9, 1.0, 1.05])
@pytest.mark.parametrize("limit", [4, None])
def test_a_direction_within_two_standard_errors_of_zero_is_never_pushed(corner, limit):
    plant, mpc = Plant(lags([[1, 1], [1, corner]])), MPC(unsure(), limit and -limit, limit)
    Y, U = plant.run(mpc, [0.1, 0], 600, noise=0.01)
    assert np.abs(U).max() < 0.2
    assert_allclose(Y[-1], 0.05, atol=0.02)
    assert mpc.blind_directions() == 1
    mpc.set_model(lags([[1, 1], [1, 0.9]]))
    assert mpc.blind_directions() == 0


def test_a_very_slow_tail_still_gets_a_plan():
    tail = DynamicModel.from_elements([[Element(0.3, (900,))] + [Element(0)] * 3] * 4)
    mpc = MPC(replace(column, blocks=tail.parts), -4, 4, 0.5, y_max=0.9)
    Y, _ = Plant(column).run(mpc, [0.5, 0, 0, 0], 300)
    assert mpc.problem is None
    assert_allclose(Y[-1], [0.5, 0, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    "system",
    [
        control.tf(0.1, [1, 0]),
        control.tf([-0.5, 0.1], [5, 1, 0]),
        DynamicModel.from_elements([[Element(-0.05, (4,), delay=6.5, denominator=(1, 0))]]),
    ],
)
def test_a_level_reaches_its_setpoint_and_keeps_it_under_a_load(system):
    model = as_model(system)
    plant, mpc = Plant(model), MPC(system, -2, 2, 0.2)
    Y, _ = plant.run(mpc, 1, 200)
    assert Y.max() < 1.1
    Y, U = plant.run(mpc, 1, 400, load=0.3)
    assert_allclose([Y[-1], U[-1]], [[1], [-0.3]], atol=1e-3)
    Y, _ = plant.run(mpc, NAN, 400, load=0.5)
    assert np.ptp(Y[-50:]) < 1e-3


def test_a_level_behind_a_long_dead_time_keeps_a_quick_estimator():
    late = DynamicModel.from_elements([[Element(0.05, (3,), delay=60, denominator=(1, 0))]])
    Y, _ = Plant(late).run(MPC(late, -3, 3, 0.3), [0], 1000, load=0.1)
    # No law can stop the level before it has risen for the dead time, by 0.3.
    assert Y.max() < 0.36 and np.abs(Y).sum() < 32


def test_a_load_at_the_input_is_rejected_far_faster_than_the_plants_own_lag():
    slow = DynamicModel.from_elements([[Element(10, (200,), delay=1)]])
    plant, mpc = Plant(slow), MPC(slow, -4, 4, 0.5)
    plant.run(mpc, 0, 100, noise=0.005)
    Y, _ = plant.run(mpc, 0, 200, load=0.5, noise=0.005)
    assert np.abs(Y[40:]).max() < 0.01 * 5


def test_the_estimators_gain_is_the_kalman_gain():
    estimator = Estimator(StepResponse(lags([[1.0, 0.5], [0.2, 2.0]])))
    steps, loads = estimator._disturbances
    noise = SPEEDS[3] ** 2 * steps @ steps.T + (LOAD * SPEEDS[3] ** 2) ** 2 * loads @ loads.T
    F, C = estimator._learning, estimator.output[:, estimator._learnt]
    predictor = control.dlqe(F, np.eye(len(F)), C, noise, np.diag(estimator._noise**2))[0]
    assert_allclose(F @ estimator.gain(3)[estimator._learnt], predictor, atol=1e-6)


def test_inputs_leave_their_resting_values_only_while_a_limit_needs_it():
    model = lags([[2.0, 1.0]])
    plant, mpc = Plant(model), MPC(model, -4, 4, 0.5, y_max=1)
    resting = SimpleNamespace(step=partial(mpc.step, rest=[0.1, 0.2]))
    assert_allclose(plant.run(resting, NAN, 100)[1][-1], [0.1, 0.2], atol=1e-6)
    assert plant.run(resting, NAN, 200, load=1.0)[0][-1] == pytest.approx(1, abs=0.01)
    assert_allclose(plant.run(resting, NAN, 200)[1][-1], [0.1, 0.2], atol=1e-3)


def test_feedback_lets_a_test_move_be_if_the_model_is_right():
    plant, mpc = Plant(wood_berry), MPC(wood_berry, -4, 4)
    for move in 0.1 * prbs(100, 2, 5):
        plant.step(u := mpc.step(plant.y, [0, 0], test=move))
        assert_allclose(u, move, atol=1e-9)


def test_takes_a_python_control_system_and_leaves_its_arguments_alone():
    system = control.tf([-4, 2], [20, 9, 1])
    y, limit = np.array([NAN]), np.array([4.0])
    mpc = MPC(system, -4, limit)
    limit[0] = 0
    mpc.step(y, 0)[0] = 99
    assert np.isnan(y[0])
    Y, _ = Plant(DynamicModel.from_control(system)).run(mpc, 1, 100)
    assert Y[-1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: MPC("column"), "not str"),
        (lambda: MPC(control.tf(1, [1, -0.1])), "unstable"),
        (lambda: MPC(control.tf(1, [1, 0, 0])), "integrates twice"),
        (lambda: MPC(lags([[1.0]], 1e5)), "more slowly"),
        (lambda: MPC(wood_berry, 2, 1), "u_min"),
        (lambda: MPC(wood_berry, du_max=-1), "du_max"),
        (lambda: MPC(wood_berry, y_max=[1, 2, 3]), "y_max"),
        (lambda: MPC(wood_berry, output_weights=[1, -1]), "output_weights"),
        (lambda: MPC(wood_berry, constraints=([1, 1, 1], 1, 1)), "2 finite coefficients"),
        (lambda: MPC(wood_berry, 0, 1, constraints=([1, 1], 3, 3)), "no input meets"),
        (lambda: MPC(wood_berry, u0=[NAN, 0]), "u0"),
        (lambda: MPC(wood_berry).step([0, 0, 0], [0, 0]), "y must"),
        (lambda: MPC(wood_berry).step([0, 0], "high"), "setpoint"),
        (lambda: MPC(wood_berry).set_limits(umax=1), "umax"),
        (lambda: MPC(wood_berry).set_model(column), "new model"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_copy_of_a_running_controller_goes_its_own_way():
    mpc = MPC(column, -1, 1, 0.1)
    mpc.step(np.zeros(4), 1)
    twin = deepcopy(mpc)
    assert_array_equal(twin.step(np.zeros(4), 1), mpc.step(np.zeros(4), 1))
    twin.du_max, before = 0, mpc.state.u
    assert_array_equal(twin.step(np.zeros(4), 1), before)
    assert (mpc.step(np.zeros(4), 1) != before).any()

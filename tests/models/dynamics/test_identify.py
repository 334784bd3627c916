import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.recorded import identify
from latentloop.models.dynamics.scores import fit_percent
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import from_plain, to_plain
from tests.models.dynamics.experiments import (
    awkward,
    binary,
    closed_loop,
    column,
    drift,
    fresh_fit,
    gain_error,
    plain,
    random_plant,
    standard_errors,
    two_stage,
    weak_gain_error,
    wood_berry,
)


@pytest.fixture(scope="module")
def column_model():
    return identify(*plain(column, 0))


def test_the_column_is_identified_with_defaults(column_model):
    assert fresh_fit(column_model, column) > 96
    assert np.abs(standard_errors(column_model, column)).max() < 3
    assert_allclose(column_model.noise_sd, [0.69, 0.81, 1.34, 2.11], rtol=0.2)


def test_the_latent_channels_alone_fit_the_column(column_model):
    latent = DynamicModel(1.0, column_model.u0, column_model.y0, latent=column_model.latent)
    assert fresh_fit(latent, column) > 94
    assert_allclose(identify(*plain(column, 0), refine=False).gain, latent.gain)


def test_a_model_travels_as_small_json_and_goes_to_python_control(column_model):
    text = json.dumps(to_plain(column_model), allow_nan=False)
    assert len(text) < 20_000
    copy = from_plain(json.loads(text), DynamicModel)
    assert_array_equal(copy.step_response(50), column_model.step_response(50))
    assert_allclose(copy.to_control().dcgain(), column_model.gain, atol=1e-9)


@pytest.mark.parametrize(("refine", "most"), [(True, 0.4), (False, 0.75)])
def test_slow_correlated_moves_pin_down_the_weak_direction(refine, most):
    model = identify(*two_stage(column, 1), refine=refine)
    assert weak_gain_error(model, column) < most
    assert np.abs(standard_errors(model, column)).max() < 3.5


def test_data_without_noise_give_the_plant_itself():
    U = plain(column, 0)[0]
    assert fresh_fit(identify(U, column.simulate(U)), column) > 99.8


def test_gains_lags_and_dead_times_come_back_in_the_plants_units():
    plant = DynamicModel.from_elements([[Element(-40.0, (90.0,), delay=37.0)]], 5.0)
    U = binary(np.random.default_rng(0), 600, 1)
    [[found]] = identify(U[:, 0], plant.simulate(U)[:, 0], 5.0).elements
    lag, *slight = found.lags
    assert_allclose([found.gain, lag, found.delay + sum(slight)], [-40, 90, 37], rtol=1e-3)


@pytest.mark.parametrize(
    "element",
    [
        Element(2, (3,), delay=100),
        Element(2, delay=2, denominator=(25, 1, 1)),
        Element(2, (10, 20), (-15,), 3),
        Element(2, (300,), delay=5),
        Element(2, (8,) * 6),
        Element(2),
    ],
    ids=["long delay", "ringing", "inverse response", "slow", "sixth order", "static"],
)
def test_awkward_responses_are_found(element):
    plant = DynamicModel.from_elements([[element]])
    assert fresh_fit(identify(*plain(plant, 0)), plant) > 95


@settings(max_examples=4)
@given(st.integers(-6, 6), st.integers(-6, 6), st.floats(-1e3, 1e3))
def test_units_and_offsets_change_nothing(u_power, y_power, offset):
    U, Y = plain(wood_berry, 1, 400)
    u_scale, y_scale = np.array([10.0**u_power, 1]), np.array([1, 10.0**y_power])
    moved = identify((U + offset) * u_scale, (Y - offset) * y_scale)
    outputs = moved.simulate((U + offset) * u_scale) / y_scale + offset
    assert_allclose(outputs, identify(U, Y).simulate(U), atol=0.05)


def test_error_bars_cover_on_short_tests_of_quick_plants_under_drift():
    errors = []
    for seed in range(10):
        plant = random_plant(seed, 2, 3, lags=(1, 5), delay=4)
        errors += list(standard_errors(identify(*plain(plant, seed, 400, 4, 1.0)), plant))
    assert np.mean(np.abs(errors) < 1.96) > 0.85
    assert np.median(np.abs(errors)) > 0.4


def test_closed_loop_data_with_dither_give_the_plant():
    models = [identify(*closed_loop(seed)) for seed in range(4)]
    assert np.median([gain_error(model, wood_berry) for model in models]) < 15
    assert np.abs([standard_errors(model, wood_berry) for model in models]).max() < 4


@pytest.mark.parametrize("refine", [True, False])
def test_outputs_that_no_input_moves_have_no_gain(refine):
    rng = np.random.default_rng(0)
    U = binary(rng, 500, 2)
    idle = np.column_stack([rng.normal(size=500), drift(rng, (500, 1)), np.full(500, 5.0)])
    model = identify(U, idle, refine=refine)
    assert not model.gain.any()
    assert_allclose(model.simulate(U)[:, 2], 5.0)


def test_the_one_step_fit_is_kept_apart_from_the_free_run_fit():
    model = identify(*plain(wood_berry, 0, 1000, disturbance=6.0))
    assert (model.one_step_fit > model.fit + 30).all()


def test_the_free_run_fit_is_on_rows_that_the_model_did_not_see():
    U, Y = plain(wood_berry, 0, 800)
    Y[300:400] *= -1
    Y[700:] *= -1
    assert (identify(U, Y).fit < -50).all()


def test_gaps_spikes_and_a_moving_start_do_little_harm():
    U, Y = (values[333:] for values in plain(wood_berry, 0, 1500))
    rng = np.random.default_rng(1)
    Y[rng.random(Y.shape) < 0.1] = U[rng.random(U.shape) < 0.02] = U[300:340] = np.nan
    Y[500, 0] = -9999
    before = U.copy(), Y.copy()
    assert fresh_fit(identify(U, Y), wood_berry) > 93
    assert_array_equal((U, Y), before)


def test_an_effect_within_the_same_row_keeps_its_gain_and_its_timing():
    rng = np.random.default_rng(0)
    U = binary(rng, 1000, 2)
    model, fresh = identify(U, U @ [2, 3] + 0.1 * rng.normal(size=1000)), binary(rng, 200, 2)
    assert_allclose(model.gain, [[2, 3]], rtol=0.15)
    assert fit_percent(fresh @ [[2], [3]], model.simulate(fresh)) > 90


def test_a_same_row_effect_of_a_wandering_binary_input_is_not_taken_for_feedback():
    rng = np.random.default_rng(0)
    U = binary(rng, 600, 1, hold=1) + 0.08 * drift(rng, (600, 1))
    Y = 2 * U + DynamicModel.from_elements([[Element(3, (8,))]]).simulate(U)
    assert identify(U, Y + 0.1 * rng.normal(size=Y.shape)).gain == pytest.approx(5, rel=0.05)


def test_a_plant_of_another_form_runs_better_under_a_flatter_weighting(monkeypatch):
    record, (U, Y) = awkward(2, "curved")
    chosen = fit_percent(Y[800:], identify(*record).simulate(U)[800:])
    monkeypatch.setattr("latentloop.models.dynamics.refinement.FLATTER", ())
    by_noise = fit_percent(Y[800:], identify(*record).simulate(U)[800:])
    assert chosen.sum() > by_noise.sum() + 2


def test_fractions_that_sum_to_one_are_identified_within_that_constraint():
    rng, plant = np.random.default_rng(0), random_plant(0, 2, 3, lags=(1, 5), delay=3)
    U = rng.dirichlet([3] * 3, 100).repeat(5, axis=0)
    Y = plant.simulate(U, U[0]) + 0.05 * rng.normal(size=(500, 2))
    model, swaps = identify(U, Y, constraints=[1, 1, 1]), np.array([[1, -1, 0], [0, 1, -1]]).T
    assert_allclose(model.gain @ swaps, plant.gain @ swaps, atol=0.2)
    assert model.u0.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="only move together"):
        identify(U, Y)
    with pytest.raises(ValueError, match="do not keep"):
        identify(U, Y, constraints=[1, 0, 1])


@pytest.mark.parametrize(
    ("steam", "cause"),
    [
        (lambda u: 0 * u + 3, "'steam' never moves"),
        (lambda u: 2 * u, "'reflux', 'steam' only move together"),
        (lambda u: np.arange(300) > 295, "'steam' moves only in the last"),
        (lambda u: np.sin(np.arange(300)), "'steam' is a plain ramp or wave"),
        (lambda u: np.where(np.arange(300) < 20, u, np.nan), "'steam' has 20 usable"),
    ],
)
def test_too_little_excitation_is_refused_by_name(steam, cause):
    U, Y = plain(wood_berry, 0, 300)
    with pytest.raises(ValueError, match=cause):
        identify(pd.DataFrame({"reflux": U[:, 0], "steam": steam(U[:, 0])}), Y)


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(ValueError, match="over the limit of 200,000"):
        identify(np.zeros(300_000), np.zeros(300_000))


def test_poor_data_that_pass_are_not_trusted():
    rng = np.random.default_rng(0)
    U = binary(rng, 1000, 1) + [0, 0.02] * rng.normal(size=(1000, 2))
    for rows in ((U, wood_berry.simulate(U) + rng.normal(size=U.shape)), plain(wood_berry, 0, 80)):
        assert np.abs(standard_errors(identify(*rows), wood_berry)).max() < 4


def test_columns_are_matched_by_name():
    U, Y = plain(wood_berry, 0, 300)
    frame = pd.DataFrame(U, columns=["reflux", "steam"])
    model = identify(frame, Y)
    assert_array_equal(model.simulate(frame[["steam", "reflux"]]), model.simulate(U))


def test_a_real_hair_dryer_runs_free(data):
    rows = pd.read_csv(data / "daisy" / "hair_dryer.csv").to_numpy()
    predicted = identify(rows[:500, 0], rows[:500, 1]).simulate(rows[:, 0])
    assert fit_percent(rows[500:, 1:], predicted[500:])[0] > 86


def test_the_stated_fit_is_near_that_on_fresh_rows_when_the_noise_is_smooth(data):
    table = pd.read_csv(data / "daisy" / "steam_generator.csv.gz")[:4800]
    U, level = table.filter(regex="^u").to_numpy(), table.filter(regex="^y").to_numpy()[:, [2]]
    model = identify(U[:3200], level[:3200])
    fresh = fit_percent(level[3200:], model.simulate(U)[3200:])
    assert_allclose(model.fit, fresh, atol=10)


def test_identification_loads_no_slow_library():
    code = "import sys, latentloop.models.dynamics.identification; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"sklearn", "control", "pandas", "scipy.stats"} & set(loaded.stdout.split())


def test_a_wide_plant_is_identified_as_well_on_coarse_windows_as_on_fine_ones(monkeypatch):
    plant = random_plant(3, 2, 9, lags=(2, 12), delay=20)
    U, Y = plain(plant, 3, 1500, hold=4)
    coarse = identify(U, Y)
    monkeypatch.setattr("latentloop.models.dynamics.smooth.MANY_WINDOWS", 10**6)
    assert fresh_fit(coarse, plant) > max(fresh_fit(identify(U, Y), plant) - 0.5, 90)

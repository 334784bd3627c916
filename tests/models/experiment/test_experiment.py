from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import max_len_seq

from latentloop.controller.experiment import run_experiment
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.experiment.design import control_error, good_enough, next_stage
from latentloop.models.experiment.optimal import Design
from latentloop.models.experiment.signals import _shift_register, prbs
from tests.controller.loop import column, lags, noisy, random_plant, rescaled, wood_berry


def test_prbs_has_the_autocorrelation_of_a_maximum_length_sequence():
    signal = prbs(255, seed=4)[:, 0]
    assert [signal @ np.roll(signal, lag) for lag in range(255)] == [255] + [-1] * 254


@pytest.mark.parametrize("degree", range(7, 33))
def test_the_shift_register_gives_scipys_sequence(degree):
    start = np.random.default_rng(degree).integers(1, 2**degree) >> np.arange(degree) & 1
    for length in (3, 20_001):
        expected, _ = max_len_seq(degree, start, length)
        assert_array_equal(_shift_register(start, length), expected)


def test_prbs_columns_are_held_and_unrelated_at_every_lag():
    U = prbs(4003, 4, hold=10, seed=1)
    assert set(U.flat) == {-1, 1}
    assert_array_equal(U, U[::10].repeat(10, axis=0)[:4003])
    levels = U[::10]
    for lag in range(300):
        products = levels[lag:].T @ levels[: len(levels) - lag] / len(levels)
        assert np.abs(products - np.eye(4) * (lag == 0)).max() < 0.25
    assert not np.array_equal(U, prbs(4003, 4, hold=10, seed=2))


def test_a_stage_with_a_model_pushes_the_weak_directions_harder():
    weak = np.linalg.svd(column.gain)[2][-1]

    def slow_power(model):
        U = next_stage(model, np.zeros(4), 1, 1000)
        return np.mean((U @ weak).reshape(-1, 50).mean(axis=1) ** 2)

    assert slow_power(column) > 3 * slow_power(None)


def test_the_designs_slope_matches_finite_differences():
    U, nudge = prbs(200, 2, 5), np.random.default_rng(0).normal(size=(200, 2)) * 1e-5
    design = Design(StepResponse(wood_berry), np.eye(2), prbs(200, 2, 5, seed=1))
    change = (design.cost(U + nudge)[0] - design.cost(U - nudge)[0]) / 2
    assert np.sum(design.cost(U)[1] * nudge) == pytest.approx(change, rel=1e-3)


@given(st.integers(0, 10**6), st.integers(1, 150), st.booleans())
def test_stages_keep_to_the_box_and_the_equalities(seed, n_samples, informed):
    rng = np.random.default_rng(seed)
    model = random_plant(seed, (2, 4)) if informed else None
    centre, amplitude = rng.dirichlet(np.ones(4)), rng.uniform(0.01, 0.1, 4)
    amplitude[0] *= seed % 2
    U = next_stage(model, centre, amplitude, n_samples, seed, np.ones(4))
    assert U.shape == (n_samples, 4)
    assert (np.abs(U - centre) <= amplitude + 1e-15).all()
    assert_allclose(U.sum(axis=1), 1, atol=1e-12)


def test_the_design_does_not_hang_on_units():
    per_u, per_y = np.array([1e4, 1e-3]), np.array([[1e-5], [300.0]])
    other = next_stage(rescaled(wood_berry, per_y / per_u), 0, per_u, 300)
    assert_allclose(other / per_u, next_stage(wood_berry, 0, 1, 300), atol=1e-5)


def test_equal_doubt_is_enough_for_a_plain_plant_but_not_for_an_ill_conditioned_one():
    def doubted(gain):
        return replace(lags(gain), gain_covariance=0.02**2 * np.eye(len(gain) ** 2))

    assert control_error(doubted([[4.0]])) == pytest.approx(0.02 / 4)
    assert good_enough(doubted([[1, 1], [1, -1]]))
    assert not good_enough(doubted([[1, 1], [1, 0.95]]))
    assert good_enough(doubted([[1, 1], [1, 0.95]]), equalities=[1, -1])


def test_the_experiment_stops_once_the_model_is_good_enough():
    result = run_experiment(noisy(wood_berry, 0), [0, 0], 1, 5000, du_max=0.5)
    assert result.good_enough
    assert len(result.U) < 2500
    assert np.abs(result.U).max() <= 1
    assert np.abs(np.diff(result.U, axis=0)).max() <= 0.5 + 1e-12
    assert np.linalg.norm(result.model.gain @ np.linalg.inv(wood_berry.gain) - np.eye(2), 2) < 0.25


def test_a_refused_record_is_kept():
    result = run_experiment(lambda u: [np.nan], [0], 1, 100, 50)
    assert (result.model, result.good_enough, len(result.U)) == (None, False, 99)
    assert result.problem


def test_an_infinite_reading_is_a_gap():
    noise = iter(np.r_[np.inf, np.random.default_rng(0).normal(0, 0.1, 99)])
    result = run_experiment(lambda u: 2 * u + next(noise), [0], 1, 100, 100)
    assert result.model.gain[0, 0] == pytest.approx(2, abs=0.1)


def test_a_plant_that_does_not_answer_keeps_its_record():
    rng = np.random.default_rng(0)
    result = run_experiment(lambda u: [rng.normal()], [0], 1, 200, 100)
    assert (result.model, result.good_enough, len(result.U)) == (None, False, 199)
    assert "no input of the model has any effect" in result.problem


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: prbs(10, 2, hold=0), "hold"),
        (lambda: prbs(10.5), "n_samples"),
        (lambda: next_stage(None, [0, 0], [1, 1, 1], 10), "3 numbers"),
        (lambda: next_stage(column, [0, 0], 1, 10), "4 numbers"),
        (lambda: next_stage(None, [0, 0], -1, 10), "not negative"),
        (lambda: next_stage(None, [0, 0], [1, 0], 10, equalities=[1, 1]), "no input free"),
        (lambda: next_stage(None, [0, 0], 1, 10, equalities=[1, 1, 1]), "equality"),
        (lambda: run_experiment(print, [0], 1, du_max=0), "du_max"),
        (lambda: run_experiment(print, [0, 0], 1, du_max=[1, 1, 1]), "du_max"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()

"""Records of tests under control: levels, inputs that move as one, a plant that runs away."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentloop.models import DynamicModel, Element, identify, prbs
from latentloop.models.dynamics.model import COVARIANCE_SAMPLES
from tests.controller.loop import Plant


def under_control(rows, gains, samples=500):
    """Proportional loops follow PRBS setpoints, with a dither and a steady load on the inputs."""
    plant, rng = Plant(DynamicModel.from_elements(rows)), np.random.default_rng(0)
    U, Y = [], []
    for wanted, dither in zip(*(prbs(samples, len(rows), h, h) for h in (40, 5)), strict=True):
        Y.append(plant.y + rng.normal(0, 0.05, len(rows)))
        U.append(gains * (wanted - Y[-1]) + 0.3 * np.abs(gains) * dither)
        plant.step(U[-1] + 0.05)
    return np.array(U) + 5, np.array(Y) + 10


def test_a_level_is_told_from_a_lag_and_gets_its_slope_and_its_balance():
    level = Element(-0.1, (3,), delay=2, denominator=(1, 0))
    U, Y = under_control([[level, Element(0)], [Element(1, (10,)), Element(2, (8,))]], [-0.7, 0.5])
    model = identify(U, Y, sample_time=2)
    assert model.integrating.tolist() == [True, False]
    assert_allclose(model.gain, [[-0.05, 0], [1, 2]], rtol=0.05, atol=0.002)
    assert model.u0[0] == pytest.approx(4.95, abs=0.01)
    assert (np.std((model.simulate(U) - Y)[50:], axis=0) < 0.15).all()


def test_a_short_record_of_a_level_does_not_give_the_sign_of_its_inverse_response():
    level = Element(0.05, (20, 2), numerator=(-25, 1), denominator=(1, 0))
    out = 0.1 * prbs(150, 1, 8, seed=1)
    U = np.vstack([out, -out])
    Y = DynamicModel.from_elements([[level]]).simulate(U)
    model = identify(U, Y + np.random.default_rng(1).normal(0, 0.01, Y.shape))
    assert model.integrating.all() and model.gain == pytest.approx(0.05, rel=0.1)


def test_the_early_response_of_a_level_is_known_better_than_its_slow_tail():
    level = Element(0.05, (25, 2), numerator=(8, 1), denominator=(1, 0))
    out = 0.1 * prbs(150, 1, 8, seed=0)
    U = np.vstack([out, -out])
    Y = DynamicModel.from_elements([[level]]).simulate(U)
    model = identify(U, Y + np.random.default_rng(0).normal(0, 0.01, Y.shape))
    slope_errors = np.sqrt(model.step_covariance.ravel()) / COVARIANCE_SAMPLES
    assert slope_errors[2] < slope_errors[-1] / 2
    assert slope_errors[-1] == pytest.approx(model.gain_sd.item(), rel=0.05)


def test_a_slow_lag_is_not_taken_for_a_level():
    model = identify(*under_control([[Element(5, (50,), delay=2)]], np.ones(1)))
    assert not model.integrating.any()
    assert model.gain == pytest.approx(5, rel=0.1)


def test_an_unstable_plant_is_refused_with_its_doubling_time():
    with pytest.raises(ValueError, match=r"unstable.*doubling about every 1[345] samples"):
        identify(*under_control([[Element(1, denominator=(20, -1))]], np.full(1, 4.0)))


def test_inputs_that_nearly_move_as_one_give_both_the_strong_and_the_weak_direction():
    strong, weak = (
        DynamicModel.from_elements([[Element(*each)]]) for each in [(50, (60,)), (1, (6,))]
    )
    apart, together = 0.02 * prbs(1200, 1, 6, 1), prbs(1200, 1, 9, 2)
    big, small = strong.simulate(apart), weak.simulate(together)
    Y = np.hstack([big + small, big - small]) + np.random.default_rng(0).normal(0, 0.02, (1200, 2))
    gain = identify(np.hstack([together + apart, together - apart]), Y).gain
    assert_allclose(gain @ [1, -1], [50, 50], rtol=0.05)
    assert_allclose(gain @ [1, 1], [1, -1], rtol=0.05)

"""The parts of the correction, against answers that are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm

from latentloop.bus.grading import limit_grades
from latentloop.bus.memory import MemoryBus
from latentloop.bus.messages import Batch, Bound, Lab, Unit
from latentloop.controller.batches.levels import LevelFilter
from latentloop.controller.batches.own_doing import OwnDoing
from latentloop.controller.batches.safe_size import SafeSize
from latentloop.models.classes.bias import fit_bias
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.runner import drive, prepare, run

UNIT = Unit(
    limits=["weak"],
    bounds=[
        Bound(limit="weak", result="assay", side="lower", value=9.0),
        Bound(limit="weak", result="assay", side="lower", value=9.5, recipe="strong"),
    ],
)


def test_a_value_alone_is_graded_by_its_recipes_limit():
    grade = Lab(batch=0, value={"assay": 9.2})
    usual, strong = (limit_grades(grade, UNIT, recipe)["weak"] for recipe in ("", "strong"))
    assert (usual.passed, strong.passed, strong.room) == (True, False, pytest.approx(-0.3))
    assert not limit_grades(Lab(batch=0, value={"other": 1.0}), UNIT, "")


def test_the_bias_follows_a_jump_but_not_one_wrong_entry():
    misses = np.random.default_rng(0).normal(0, 0.1, 40)
    assert abs(fit_bias(np.r_[misses, 900.0], 0.1).mean[0]) < 0.1
    assert abs(fit_bias(np.r_[misses, 900.0, misses[:2]], 0.1).mean[0]) < 0.1
    jumped = fit_bias(np.r_[misses, 2.0, 2.0], 0.1)
    assert jumped.mean[0] == pytest.approx(2, abs=0.05)
    assert jumped.jumped[[0, -1]] == pytest.approx([2, 0], abs=0.15)


def test_the_weights_beside_a_steady_bias_are_those_of_least_squares():
    random = np.random.default_rng(1)
    terms = random.normal(size=(80, 2))
    misses = terms @ [0.5, -0.3] + random.normal(0, 0.1, 80)
    found = fit_bias(misses, 0.1, terms=terms)
    design = np.column_stack([np.ones(80), terms])
    assert found.mean[1:] == pytest.approx(np.linalg.lstsq(design, misses)[0][1:], abs=0.005)
    assert np.sqrt(found.covariance[1, 1]) == pytest.approx(0.1 / 80**0.5, rel=0.35)


def test_a_level_is_averaged_while_steady_and_follows_a_step_at_once():
    levels, strays = LevelFilter(), []
    for reading in np.random.default_rng(2).normal(size=(300, 1)):
        levels.update(reading, np.eye(1), 0)
        strays.append(levels.level(0)[0])
    assert np.std(strays[50:]) < 0.3
    for _ in range(2):
        levels.update(np.array([10.0]), np.eye(1), 0)
    assert levels.level(0)[0] > 9


def test_the_inputs_coming_effect_is_the_step_response():
    own = OwnDoing(settable=np.ones(1))
    own.use(DynamicModel.from_elements([[Element(2.0, (5.0,))]]), *np.zeros((2, 1)), np.ones(1))
    for step in range(3):
        own.observe(step, np.ones(1), np.zeros(1))
    coasting, gain = own.ahead(0, 10)
    steps = 2 * (1 - np.exp(-np.arange(1, 14) / 5))
    assert (gain[0, 0], coasting[0] + gain[0, 0]) == pytest.approx(
        (steps[:10].sum(), steps[3:].sum())
    )


@pytest.mark.parametrize("added", [0.5, 2.0, 5.0])
def test_a_test_grows_until_its_risk_is_near_that_stated(added):
    random, safe = np.random.default_rng(3), SafeSize()
    for batch in range(60):
        safe.batch_ended(Batch(batch=batch), held=True)
        value = 10 + random.normal(0, np.hypot(0.05, added * safe.size))
        safe.graded(Lab(batch=batch, value={"assay": value}), UNIT, 0.01)
    assert 0.0005 < norm.cdf(-1 / np.hypot(0.05, added * safe.size)) < 0.03


@given(arrays(float, (3, 3), elements=st.floats(-5, 5)), st.floats(0.01, 1))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_a_shaped_test_takes_no_more_room_than_plain_prbs(gains, size):
    exposure, safe = gains.T @ gains + 1e-3 * np.eye(3), SafeSize(size)
    safe.reshape(exposure, np.eye(3))
    assert np.trace(safe.shape @ exposure @ safe.shape) <= np.trace(exposure) * (1 + 1e-9)
    assert size * np.linalg.norm(safe.shape, 2) <= 1 + 1e-9


def test_a_shaped_test_moves_the_harmless_input_most():
    safe = SafeSize(0.1)
    safe.reshape(np.diag([49.0, 1.0]), np.eye(2))
    assert safe.shape == pytest.approx(np.diag([5 / 7, 5]))


def test_a_doubled_upset_is_met_along_the_columns_weak_direction():
    # With plain PRBS this seed got that direction's sign wrong, and lost all 15 batches.
    metrics = run("column", seed=3, changes={"plant.upsets.0.size": 2, "samples": 3000}).metrics
    assert metrics["output_violations"] == 0
    assert metrics["off_spec_whole_run"] <= 6 < 15 == metrics["off_spec_whole_run_uncorrected"]


def test_a_move_that_overshoots_into_dust_is_not_taken_for_the_labs_bias():
    # With this seed the class model's gain flattens, and the inputs once stayed at their ends.
    batches = run("pellets", seed=18106, changes={"samples": 2700}).batches.iloc[70:]
    assert (batches["on_spec"] == 0).sum() <= 2 < 10 < (batches["on_spec_uncorrected"] == 0).sum()


def test_a_measured_load_is_counted_before_it_shows():
    model = DynamicModel.from_elements([[Element(1, (5,))], [Element(0)]])
    model.feedforward = DynamicModel.from_elements([[Element(2, delay=10)], [Element(0)]]).parts
    own = OwnDoing(settable=np.array([1.0, 0.0]))
    own.use(model, np.zeros(1), np.zeros(1), np.ones(1))
    for step in range(30):
        own.observe(step, np.zeros(1), np.array([0.0, 0.5 * (step >= 26)]))
    # It acted up to sample 26, so it shows from sample 36, the seventh from now.
    assert own.loads_ahead([1], [(0, 10), (10, 20)])[:, 0] == pytest.approx([4, 10])


def test_each_of_a_batchs_tests_may_come_in_a_message_of_its_own():
    def learnt(split):
        loop = Loop(prepare("column", changes={"samples": 1200}))
        tick = loop.simulator.tick
        loop.simulator.tick = lambda: [part for message in tick() for part in split(message)]
        drive(bus := MemoryBus(), [loop.attach(bus)])
        _, monitor, _ = loop.services
        return loop.recorder.model.classes, monitor.state.health.trust.lab_check.results

    def one_by_one(message):
        if not isinstance(message, Lab):
            return [message]
        return [
            Lab(batch=message.batch, step=message.step, value={k: v})
            for k, v in message.value.items()
        ]

    (whole, _), (apart, checked) = learnt(lambda message: [message]), learnt(one_by_one)
    assert list(apart) == list(checked) == ["top_purity", "side_purity"]
    assert apart == whole

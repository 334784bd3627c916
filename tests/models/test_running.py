import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from latentloop.models.running import ModelRun
from tests.controller.loop import wood_berry


@given(st.integers(0, 70), st.integers(0, 1000))
def test_following_many_rows_at_once_is_the_same_as_stepping(rows, seed):
    inputs = np.random.default_rng(seed).normal(size=(rows + 2, 2))
    whole, stepped = (ModelRun.at_rest(wood_berry, np.array([1.0, -2.0])) for _ in range(2))
    found = [whole.step(inputs[0]), *whole.follow(inputs[1:-1]), whole.step(inputs[-1])]
    assert_allclose(found, [stepped.step(u) for u in inputs], atol=1e-10)

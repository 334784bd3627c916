import numpy as np
import pandas as pd
import pytest

from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.models.running import ModelRun
from latentloop.simulator.plants import pellets, wine
from latentloop.simulator.settings import PlantSettings


def test_the_pellet_lines_rule_and_statistics_are_those_of_the_real_lots(data):
    lots = pd.read_csv(data / "pellets.csv", index_col=0)
    adequate = lots.pop("Outcome") == "Adequate"
    [limit] = pellets.PelletLine.limits
    graded = [limit.allows(pellets.defect_index(lot)) for lot in lots.to_numpy()]
    assert (graded == adequate).sum() == 23

    line = pellets.PelletLine(PlantSettings(kind="pellets"), np.random.default_rng(0))
    nominal = np.array([actuator.nominal for actuator in line.description.actuators])
    made = []
    for _ in range(2000):
        line.start_batch()
        made.append([line.step(nominal, np.zeros(3)) for _ in range(6)][-1])
    made = pd.DataFrame(made, columns=lots.columns)
    sizes, raw = list(lots.columns[:3]), list(lots.columns[3:])
    assert made[sizes].mean().to_numpy() == pytest.approx(lots[adequate][sizes].mean(), rel=0.02)
    assert made[raw].mean().to_numpy() == pytest.approx(lots[raw].mean(), rel=0.02)
    assert made[raw].std().to_numpy() == pytest.approx(lots[raw].std(), rel=0.1)
    assert made[raw].corr().to_numpy() == pytest.approx(lots[raw].corr().to_numpy(), abs=0.08)


@pytest.mark.parametrize("delay", [3, 400])
def test_a_step_comes_through_a_short_or_a_long_dead_time(delay):
    model = DynamicModel.from_elements([[Element(2.0, lags=(10.0,), delay=delay)]], 1.0)
    since = np.maximum(np.arange(1, 451) - delay, 0)
    outputs = ModelRun.at_rest(model).follow(np.ones((450, 1)))
    np.testing.assert_allclose(outputs[:, 0], 2 * (1 - np.exp(-since / 10)), atol=1e-12)


def test_water_is_white_and_red_pigment_makes_a_wine_darker_and_redder():
    a, b, lightness, *_ = wine.colour(np.zeros(3))
    assert (a, b, lightness) == pytest.approx((0, 0, 100), abs=1e-9)
    a, b, lightness, chroma, hue, saturation = wine.colour(np.array([0.8, 0.1, 0.6]))
    assert a > 30 and lightness < 70
    assert chroma * np.exp(1j * np.radians(hue)) == pytest.approx(a + 1j * b)
    assert saturation == pytest.approx(chroma / lightness)

import numpy as np
import pytest
from scipy.signal import lfilter

from latentloop.bus.messages import Measurement, Sample, Unit
from latentloop.monitor.service import Monitor
from latentloop.monitor.settings import MonitorSettings

TAGS = ["feed", "steam", "reflux"]


def first_stop(rows):
    monitor = Monitor(MonitorSettings())
    monitor.handle(Unit(source="plant", measurements=[Measurement(name=tag) for tag in TAGS]))
    for step, row in enumerate(rows.tolist()):
        sample = Sample(source="plant", step=step, y=dict(zip(TAGS, row, strict=True)))
        if any(getattr(each, "code", "") == "plant_stopped" for each in monitor.handle(sample)):
            return step
    return None


def test_tags_that_wander_about_zero_do_not_pass_for_a_stop_in_their_first_samples():
    random = np.random.default_rng(0)
    causes = lfilter([1], [1, -0.8], random.normal(size=(200, 80, 1)), axis=1)[:, 40:]
    assert {first_stop(rows + random.normal(0, 0.3, (40, 3))) for rows in causes} == {None}


@pytest.mark.parametrize("at", [12, 100])
def test_flows_that_fall_to_zero_are_a_stop_however_early(at):
    rows = np.random.default_rng(1).normal(30, 1, (at + 5, 3))
    rows[at:] = 0
    assert first_stop(rows) == at

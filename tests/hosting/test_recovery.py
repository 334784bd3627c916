import random
from pathlib import Path

import pytest

from latentloop.bus.memory import MemoryBus
from latentloop.controller.service import Controller
from latentloop.files.state import pack
from latentloop.hosting import services
from latentloop.hosting.plans import Plan
from latentloop.monitor.service import Monitor
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.runner import drive
from latentloop.scenarios.schema import load_scenario
from tests.hosting.chaos import disturbed_run

SHORT = Path(__file__).with_name("short.toml")


class Twinned:
    """A service, beside a twin that is resumed from its snapshot and must answer just the same."""

    def __init__(self, service, plan, share):
        self.role, self.service = service.role, service
        self.resumed = 0
        self._plan, self._share, self._twin = plan, share, None
        self._chance = random.Random(0)

    def handle(self, message):
        state = self.service.state
        if state is not None and self._chance.random() < self._share:
            packed = services.snapshot(self.service)
            self._twin = services.resume(self._plan, self.role, state.unit, packed)
            self.resumed += 1
        answers = self.service.handle(message)
        if self._twin is not None:
            again = self._twin.handle(message)
            assert pack(list(again)) == pack(list(answers)), (again, answers)
        return answers


def twinned_run(scenario, share):
    loop = Loop(scenario)
    plan = Plan(scenario.name, scenario.monitor, scenario.controller, scenario.seed)
    loop.services = [
        Twinned(each, plan, share) if isinstance(each, Monitor | Controller) else each
        for each in loop.services
    ]
    bus = MemoryBus()
    assert drive(bus, [loop.attach(bus)]) == ""
    return loop


@pytest.fixture(scope="module")
def undisturbed():
    return twinned_run(load_scenario(SHORT), share=0.1)


def test_a_snapshot_at_any_message_resumes_to_identical_messages(undisturbed):
    assert {"excite", "learn", "correct"} <= set(undisturbed.recorder.phases.values())
    assert [each.resumed > 100 for each in undisturbed.services[1:]] == [True, True]


def test_three_processes_that_are_killed_give_the_metrics_of_one(undisturbed, tmp_path):
    outcome = disturbed_run(tmp_path, SHORT, kills=3)
    assert outcome.kills == 3
    assert (outcome.without_one_verdict, outcome.applied_twice, outcome.expired) == (0, 0, 0)
    assert outcome.result.metrics == undisturbed.result().metrics
    assert outcome.result.metrics["limit_violations"] == 0

"""A mapped dryer that stops, starts and changes grade, read through the gateway at no set pace."""

import json
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from latentloop.runtime.mapped.batcher import Progress
from latentloop.runtime.mapped.gateway import Gateway
from tests.runtime.site import setups_of

LOT = 20
NOMINAL = {"A": np.array([5.0, 2.0]), "B": np.array([6.5, 1.6])}
WETTEST = {"A": 8.35, "B": 6.35}
DRYER = """
[[units]]
name = "dryer"
read = { topic = "dryer/data", field = "{tag}" }
write = { topic = "dryer/set/{tag}" }
actuators = [
    { name = "steam", low = 2, high = 8, nominal = 5, max_move = 0.5 },
    { name = "belt", low = 1, high = 3, nominal = 2, max_move = 0.2 },
]
measurements = [{ name = "probe" }, { name = "outlet" }, { name = "exhaust" }, { name = "load" }]
features = [
    { name = "probe", mean_of = "probe" },
    { name = "outlet", mean_of = "outlet" },
    { name = "exhaust", mean_of = "exhaust" },
]
batch = { topic = "dryer/lot", field = "lot", recipe = "grade" }
lab = { topic = "dryer/lab", batch = "lot" }
spec.moisture.high = 8.35
recipes.A = {}
recipes.B = { nominal = { steam = 6.5, belt = 1.6 }, spec.moisture.high = 6.35 }
"""
STATED = 'state = { topic = "dryer/state" }\n'
# The measurements: at A's settings, by steam, belt and the feed's wetness, and when cold.
LEVEL = np.array([8.0, 60, 30, 40])
GAIN = np.array([[-0.8, 2, 0.4], [4, -2, -1], [1, 1.5, 0.8], [0, 18, 0.5]])
COLD, SPEED, NOISE = np.array([14.0, 20, 5, 0]), np.array([0.3, 0.08, 0.2, 0.7]), 0.01 * LEVEL


class Dryer:
    """`heard` has the messages by kind, and `truth` each lot's grade and whether it was good."""

    def __init__(self, folder, more="", seed=0, grade="A"):
        self.setup = setup = setups_of(folder, DRYER + more)["dryer"]
        self.unit = replace(setup.mapping.unit, clock="lockstep")  # so that fits end at once
        self.gateway = Gateway(setup.mapping, Progress())
        self.gateway._allowances = defaultdict(lambda: SimpleNamespace(take=lambda: True))
        self.services = [setup.start(role, self.unit) for role in ("monitor", "controller")]
        self.heard, self.truth, self.stopped = defaultdict(list), {}, set()
        self.grade, self.u, self.bias, self.step = grade, NOMINAL[grade], 0.0, 0
        self._random, self._feed = np.random.default_rng(seed), 0.0
        self._y = LEVEL + GAIN[:, :2] @ (self.u - NOMINAL["A"])

    def make(self, lots, grade):
        if grade != self.grade:
            self.grade, self.u = grade, NOMINAL[grade]
        self.say("state", "running")
        for _ in range(lots):
            name = f"L{len(self.truth)}"
            self.say("lot", {"lot": name, "grade": grade})
            moisture = np.mean([self._sample(True) for _ in range(LOT)])
            moisture += self._random.normal(0, 0.05)
            self.truth[name] = grade, moisture <= WETTEST[grade]
            self.say("lab", {"lot": name, "moisture": moisture})

    def stop(self, samples):
        self.say("state", "stopped")
        for _ in range(samples):
            self.stopped.add(self.step)
            self._sample(False)

    def say(self, topic, document):
        if f"dryer/{topic}" in self.setup.mapping.topics:
            payload = json.dumps(document).encode()
            for message in self.gateway.read(f"dryer/{topic}", payload, False, 1.0 + self.step):
                self.deliver(message, "plant")

    def deliver(self, message, source):
        queue = [(message, source)]
        for message, source in queue:
            message.source = source
            self.heard[message.kind()].append(message)
            if message.kind() == "command":
                self.u = np.array(list(message.u.values()))
            for service in (each for each in self.services if each.role != source):
                queue += [(answer, service.role) for answer in service.handle(message)]

    def events(self, *codes):
        return [each for each in self.heard["event"] if each.code in codes and each.active]

    def _sample(self, running):
        self._feed = 0.95 * self._feed + 0.31 * self._random.normal()
        goal = LEVEL + GAIN @ np.r_[self.u - NOMINAL["A"], self._feed] if running else COLD
        self._y = self._y + SPEED * (goal - self._y)
        y = self._y + NOISE * self._random.normal(size=4) + [0, self.bias, 0, 0]
        names = self.unit.actuator_names + self.unit.measurement_names
        self.say("data", dict(zip(names, [*(self.u * running), *y], strict=True)))
        self.step += 1
        return self._y[0]


def a_week(dryer, lots):
    """Two stops and two changes of grade, one of them on the run."""
    dryer.make(lots, "A")
    dryer.stop(300)
    dryer.make(lots // 2, "A")
    dryer.make(lots, "B")
    dryer.stop(300)
    dryer.make(lots // 2, "A")
    return dryer


def right_verdicts(dryer, grade):
    """By lot of the grade: was it judged rightly? `unknown` never is."""
    return {
        each.name: each.verdict == ("good" if dryer.truth[each.name][1] else "defective")
        for each in dryer.heard["verdict"]
        if dryer.truth[each.name][0] == grade
    }

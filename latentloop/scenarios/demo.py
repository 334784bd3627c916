"""Plants to play with: each hurries through its commissioning, then runs on and on."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from latentloop.bus.direct import DirectBus
from latentloop.bus.endpoint import Stamper
from latentloop.bus.messages import Command, Message, Model, Operate, Role
from latentloop.bus.mqtt import MqttBus
from latentloop.runtime.governor import Governor
from latentloop.runtime.local_unit import LocalUnit
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.metrics import COMMISSIONING_PHASES
from latentloop.scenarios.runner import drive, prepare
from latentloop.scenarios.schema import Scenario

PLANTS = ("wine", "pellets", "column", "recipe-change")
SAMPLES = 10**7
CALM_SAMPLES = 60
# A hurried plant shows one sample in this many, and then its last few hundred in full.
SHOWN_EVERY = 20
SHOWN_IN_FULL = 300

Tell = Callable[[str], None]


class Demo:
    def __init__(self, names: Sequence[str], speed: float, tell: Tell) -> None:
        scenarios = {scenario.name: scenario for scenario in map(prepare, names)}
        self._plants = [_DemoPlant(scenario, speed, tell) for scenario in scenarios.values()]

    def run(self, connection: MqttBus) -> str:
        """As `drive`. The plants hurry in turn, so that the first is soon ready."""
        bus = _HurriedBus(connection.client, connection.prefix)

        def take_turns() -> None:
            if plant := next((each for each in self._plants if each.ready_at is None), None):
                plant.hurry()

        return drive(bus, [plant.attach(bus) for plant in self._plants], take_turns)


class _HurriedBus(DirectBus):
    """Shows few of one unit's ticks, as a dashboard could not follow them all."""

    hurried = ""

    def _is_shown(self, message: Message) -> bool:
        hurried = message.every_tick and message.unit == self.hurried
        return not (hurried and message.step % SHOWN_EVERY)


class _DemoPlant:
    """Listens to one loop, sets its pace, and brings on its first upset once it is commissioned."""

    role: Role = "observer"

    def __init__(self, scenario: Scenario, speed: float, tell: Tell) -> None:
        self.ready_at: int | None = None
        self._name, self._upsets = scenario.name, scenario.plant.upsets[:1]
        plant = replace(scenario.plant, upsets=[], recipes=[])
        self._loop = Loop(replace(scenario, samples=SAMPLES, plant=plant), speed)
        # Nothing is scored, and a recorder would grow for as long as the demo lasts.
        self._loop.services[self._loop.services.index(self._loop.recorder)] = self
        self._speed, self._tell = speed, tell
        self._phase, self._has_classes = "excite", False
        self._test_left = scenario.controller.experiment.samples

    def attach(self, bus: _HurriedBus) -> LocalUnit:
        unit = self._loop.attach(bus)
        self._bus, self._clock = bus, unit.clock
        self._clock.governor = None  # until it is commissioned, `hurry` sets its pace
        return unit

    def hurry(self) -> None:
        # With no speed, a clock ticks as soon as the last sample has been answered.
        self._clock.speed = self._speed if self._phase == "identify" else None
        far_off = self._test_left > SHOWN_IN_FULL or not self._has_classes
        self._bus.hurried = self._name if far_off and self._phase != "identify" else ""

    def handle(self, message: Message) -> Sequence[Message]:
        self._has_classes |= isinstance(message, Model) and bool(message.classes)
        if not isinstance(message, Command):
            return ()
        self._phase = message.phase
        self._test_left -= message.phase == "excite"
        if self.ready_at is None:
            if message.phase not in (*COMMISSIONING_PHASES, "hold"):
                self.ready_at, self._clock.speed, self._bus.hurried = message.step, self._speed, ""
                self._clock.governor = Governor()
                self._tell(f"{self._name} is commissioned.")
        elif self._upsets and message.step >= self.ready_at + CALM_SAMPLES:
            upset = self._upsets.pop()
            self._tell(f"{self._name} meets the upset {upset.name}.")
            order = Operate(action="upset", name=upset.name, value=upset.size, who="the demo")
            self._bus.publish(
                Stamper(message.unit, message.run, self.role).stamp(order, numbered=False)
            )
        return ()

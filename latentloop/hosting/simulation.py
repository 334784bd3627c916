"""A scenario's plants, for a monitor and a controller in other processes."""

from msgspec.structs import replace

from latentloop.bus.clock import Clock
from latentloop.bus.service import Bus
from latentloop.hosting.config import fleet_names
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.schema import Scenario
from latentloop.simulator.plants.catalogue import PlantFactory


def fleet_of(
    scenario: Scenario, count: int, speed: float | None, plant: PlantFactory
) -> list[Loop]:
    return [
        Loop(replace(scenario, name=name, seed=scenario.seed + number), speed, plant=plant)
        for number, name in enumerate(fleet_names(scenario.name, count))
    ]


def attach_plant(loop: Loop, bus: Bus, speed: float | None, patience: float) -> Clock:
    name, run = loop.scenario.name, loop.run_id
    bus.attach(loop.recorder, name, run, speed is None)
    return Clock(bus, loop.simulator, name, run, speed, patience)

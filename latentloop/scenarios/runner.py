"""Runs scenarios to their end, or as far as they get."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from latentloop.bus.clock import Clock
from latentloop.bus.connect import open_bus
from latentloop.bus.service import Bus
from latentloop.controller.pilot import LawError, LawFactory
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.result import Result
from latentloop.scenarios.schema import Scenario, load_scenario
from latentloop.simulator.plants.catalogue import PlantFactory, build_plant

INTERRUPTED = "it was interrupted"


def run(
    scenario: Scenario | str | Path,
    broker: str = "memory",
    seed: int | None = None,
    controller: LawFactory | None = None,
    plant: PlantFactory = build_plant,
    speed: float | None = None,
) -> Result:
    """Run a scenario, a bundled name or a file. `broker` is `memory`, `embedded` or a URL."""
    loop = Loop(prepare(scenario, seed), speed, controller, plant)
    with open_bus(broker) as bus:
        problem = drive(bus, [loop.attach(bus)])
    if problem == INTERRUPTED:
        raise KeyboardInterrupt
    return loop.result(problem)


def prepare(scenario: Scenario | str | Path, seed: int | None = None) -> Scenario:
    scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    if seed is not None and seed < 0:
        raise ValueError(f"the seed must not be negative: {seed}")
    return scenario if seed is None else replace(scenario, seed=seed)


def drive(bus: Bus, clocks: Sequence[Clock], progress: Callable[[], None] | None = None) -> str:
    """Tick the plants until all are done. Returns why they stopped early, if they did."""
    # One thread gives the same digits on any machine's core count, and is quickest at this size.
    with threadpool_limits(1):
        try:
            while not all(clock.done for clock in clocks):
                bus.pump(min([clock.advance() for clock in clocks]))
                if progress:
                    progress()
        except KeyboardInterrupt:
            return INTERRUPTED
        except (LawError, TimeoutError, ConnectionError) as error:
            return str(error)
    return ""

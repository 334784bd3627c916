"""A scenario: a plant, its monitor and controller, and what is expected of a run."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from latentloop.bus.service import Settings, Step
from latentloop.controller.settings import ControllerSettings
from latentloop.monitor.settings import MonitorSettings
from latentloop.scenarios.catalogue import locate, read_toml
from latentloop.scenarios.expectations import Expectation
from latentloop.simulator.settings import PlantSettings


class Scenario(Settings, kw_only=True):
    """`name` is also the unit's name in topics, and is the file's name unless it is given.

    Batches are scored from `score_from`: by default the first disturbance or, with none, the end
    of the experiment.
    """

    format: Literal[1] = 1
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    description: str = ""
    samples: Annotated[int, Meta(ge=1, le=10**7)]
    seed: Annotated[int, Meta(ge=0)] = 0
    score_from: Step | None = None
    plant: PlantSettings
    monitor: MonitorSettings = field(default_factory=MonitorSettings)
    controller: ControllerSettings = field(default_factory=ControllerSettings)
    expect: list[Expectation] = []


def load_scenario(scenario: str | Path) -> Scenario:
    """Read a bundled scenario by name, or a TOML file."""
    path = locate(scenario)
    try:
        return msgspec.convert({"name": path.stem} | read_toml(path), Scenario)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object contains unknown field", "there is no key")
        raise ValueError(f"{path}: {problem.replace(' - at `$.', ', in `')}") from None

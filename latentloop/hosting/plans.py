"""From a deployment file to what is needed to serve each unit, checked before anything starts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from latentloop.controller.pilot import LawFactory
from latentloop.controller.settings import ControllerSettings
from latentloop.hosting.config import Deployment, UnitConfig
from latentloop.hosting.mapping import Mapping, map_unit
from latentloop.hosting.saved import SavedModels
from latentloop.monitor.settings import MonitorSettings
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.schema import load_scenario

# For a unit that describes itself, whose sample time need not be in seconds.
STALE_SECONDS = 30.0


@dataclass(frozen=True)
class Plan:
    name: str
    monitor: MonitorSettings = field(default_factory=MonitorSettings)
    controller: ControllerSettings = field(default_factory=ControllerSettings)
    seed: int = 0
    law: LawFactory | None = None
    models: SavedModels = field(default_factory=SavedModels)
    mapping: Mapping | None = None
    stale_seconds: float = STALE_SECONDS


def make_plans(deployment: Deployment, folder: Path, seed: int | None = None) -> dict[str, Plan]:
    """Files are looked for from `folder`. Like units take seeds that count up."""
    plans: dict[str, Plan] = {}
    for config in deployment.units:
        try:
            plans |= {plan.name: plan for plan in _plans(config, folder, seed)}
        except ValueError as error:
            raise ValueError(f"the unit {config.names[0]!r}: {error}") from None
    _check_topics(plans, deployment.prefix)
    return plans


def _plans(config: UnitConfig, folder: Path, seed: int | None) -> Iterator[Plan]:
    monitor, controller, first_seed = MonitorSettings(), ControllerSettings(), 0
    if config.scenario:
        name = config.scenario
        scenario = load_scenario(name if name in bundled() else folder / name)
        monitor, controller, first_seed = scenario.monitor, scenario.controller, scenario.seed
    monitor, controller = config.monitor or monitor, config.controller or controller
    if config.mapped:
        # Only this unit's own table turns commands on; no scenario and no message does.
        controller = replace(controller, command=bool(config.controller and controller.command))
        if not monitor.enabled:
            raise ValueError("its monitor reads the plant's topics, so it cannot be switched off")
    models = SavedModels.load(config.models, folder)
    for number, name in enumerate(config.names):
        mapping = None
        if config.mapped:
            mapping = map_unit(config, name, models.features, bool(controller.command))
            models.check(mapping.unit)
            monitor.check(mapping.unit)
            controller.check(mapping.unit)
        yield Plan(
            name=name,
            monitor=monitor,
            controller=controller,
            seed=(first_seed if seed is None else seed) + number,
            models=models,
            mapping=mapping,
            stale_seconds=mapping.stale_seconds
            if mapping
            else config.stale_seconds or STALE_SECONDS,
        )


def _check_topics(plans: dict[str, Plan], prefix: str) -> None:
    mappings = [plan.mapping for plan in plans.values() if plan.mapping]
    read = {topic for mapping in mappings for topic in mapping.topics}
    writers: dict[tuple[str, str], str] = {}
    for mapping in mappings:
        for name, target in mapping.targets.items():
            writer = f"{name!r} of {mapping.unit.unit!r}"
            if (other := writers.setdefault((target.topic, target.field), writer)) != writer:
                raise ValueError(f"{other} and {writer} are both written to {target.topic}")
            if target.topic in read:
                raise ValueError(
                    f"{target.topic} is both read and written, so commands would pass for readings"
                )
    for topic in read | {topic for topic, _ in writers}:
        if topic.startswith(f"{prefix}/"):
            raise ValueError(f"the plant's topic {topic} lies under our prefix {prefix!r}")

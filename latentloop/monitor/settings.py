"""The `[monitor]` table of a scenario. Each part of the monitor has a table of its own."""

from typing import Annotated

from msgspec import Meta, field

from latentloop.bus.service import Settings
from latentloop.monitor.health import HealthSettings
from latentloop.monitor.identification import DynamicsSettings
from latentloop.monitor.quality import QualitySettings


class MonitorSettings(Settings, kw_only=True):
    """`window` is how many of the latest samples are kept to fit models on."""

    enabled: bool = True
    window: Annotated[int, Meta(ge=100, le=1_000_000)] = 4000
    dynamics: DynamicsSettings = field(default_factory=DynamicsSettings)
    health: HealthSettings = field(default_factory=HealthSettings)
    quality: QualitySettings = field(default_factory=QualitySettings)

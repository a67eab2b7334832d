"""Settings of one group: a fleet or a station network."""

from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.models.rules.settings import MiningSettings
from roadwatch.telemetry.section import Section


class GroupSettings(Section):
    timezone: ZoneInfo = ZoneInfo("UTC")
    country: str | None = None  # ISO 3166 code, for public holidays
    temperature_unit: Literal["C", "F"] = "C"  # for display only
    speed_unit: Literal["km/h", "mph"] = "km/h"  # for display only
    map: Path | None = None  # reads foreign messages on the group's telemetry topics, and its station list
    stations: Path | None = None
    routes: dict[str, list[str]] = {}
    hazards_from: list[str] = []
    pavement: PavementSettings = Field(default_factory=PavementSettings)
    driving: DrivingSettings = Field(default_factory=DrivingSettings)
    trees: DriverTreeSettings = Field(default_factory=DriverTreeSettings)
    mining: MiningSettings = Field(default_factory=MiningSettings)

    def or_in_zone(self, zone: ZoneInfo | None) -> "GroupSettings":
        """A group with no time zone of its own takes its map's."""
        return self.model_copy(update={"timezone": zone}) if zone and "timezone" not in self.model_fields_set else self

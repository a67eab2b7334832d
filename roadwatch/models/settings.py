"""Settings of one group: a fleet or a station network."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from msgspec import field
from pydantic import BeforeValidator, Field, model_validator

from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.pavement.plan_settings import PlanSettings
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.models.rules.settings import MiningSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.telemetry.lists import Roster, Station, Zone
from roadwatch.telemetry.section import Section
from roadwatch.telemetry.speeds import WRITTEN_IN_MPH


class GroupSettings(Section):
    timezone: ZoneInfo = ZoneInfo("UTC")
    country: str | None = None  # ISO 3166 code, for public holidays
    temperature_unit: Literal["C", "F"] = "C"  # for display only
    speed_unit: Literal["km/h", "mph"] = "km/h"  # for display; with mph, each speed in the settings needs its unit
    map: Path | None = None  # reads foreign messages on the group's telemetry topics, and its station list
    stations: Path | None = None
    osm: Path | None = None  # the road map: an OpenStreetMap extract
    routes: dict[str, list[str]] = {}
    hazards_from: list[str] = []
    pavement: PavementSettings = Field(default_factory=PavementSettings)
    plan: PlanSettings = Field(default_factory=PlanSettings)
    driving: DrivingSettings = Field(default_factory=DrivingSettings)
    trees: DriverTreeSettings = Field(default_factory=DriverTreeSettings)
    mining: MiningSettings = Field(default_factory=MiningSettings)

    @model_validator(mode="after")
    def _sizes_are_of_routes(self) -> Self:
        if unknown := sorted(self.plan.routes.keys() - self.routes.keys()):
            raise ValueError(f"plan.routes names {', '.join(map(repr, unknown))}, which `routes` does not")
        return self


def _refuse_bare_speeds(table: Any) -> Any:
    if isinstance(table, dict) and table.get("speed_unit") == "mph":
        GroupSettings.model_validate(table, context=WRITTEN_IN_MPH)
    return table


# As a person wrote them. The journal holds plain `GroupSettings`, whose bare speeds have always been km/h.
WrittenGroupSettings = Annotated[GroupSettings, BeforeValidator(_refuse_bare_speeds)]


class RoadMap(State):
    """Where the network that was built from an extract is kept. An id stands for one version of the extract."""

    folder: str
    id: str


class ResolvedSettings(State):
    """A group's settings with the contents of the files that they name. See `store.group_settings.resolve`."""

    settings: GroupSettings = field(default_factory=GroupSettings)
    column_map: dict[str, Any] = {}  # the map's TOML tables
    stations: dict[str, Station] = {}
    zones: list[Zone] = []
    roster: Roster = field(default_factory=Roster)
    road_map: RoadMap | None = None
    has_timezone: bool = False  # somebody has stated it; stored settings no longer show which values were defaults

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        """Their shifts become empty, so that nobody is named for those hours."""
        for shift, driver in enumerate(self.roster.drivers):
            if pseudonymise(driver) != driver:
                self.roster.drivers[shift] = pseudonymise(driver)
                self.roster.shifts[shift, 1] = self.roster.shifts[shift, 0]
        if history := self.roster.history:
            for shifts in (history.listed, history.dropped, history.unmarked):
                shifts[:] = [shift for shift in shifts if pseudonymise(shift.driver) == shift.driver]

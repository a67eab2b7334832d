"""Reads and checks the files that a group's settings name. Every command gets a group's settings from here."""

from pathlib import Path

from roadwatch.models.driving.risk_trees.periods import Calendar
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.readers.column_maps import MapSource, load_map
from roadwatch.readers.roster import read_roster
from roadwatch.readers.speed_zones import read_zones
from roadwatch.readers.stations import read_stations


def resolve(settings: GroupSettings, map: MapSource | None = None, stations: Path | None = None) -> ResolvedSettings:
    """`map` and `stations` take the place of the group's own. Any fault is an `InputError` that names its file."""
    column_map = load_map(map or settings.map)
    # A roster's local times are refused unless somebody has stated their zone, here or in the map.
    zone = settings.timezone if "timezone" in settings.model_fields_set else column_map.timezone
    settings = settings.model_copy(update={"timezone": zone or settings.timezone})
    Calendar(settings)  # refuses a country whose holidays are unknown
    return ResolvedSettings(
        settings,
        column_map.tables,
        read_stations(stations or settings.stations, column_map),
        read_zones(settings.driving.zones, settings.speed_unit),
        read_roster(settings.driving.roster, zone),
    )

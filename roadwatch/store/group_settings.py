"""Reads and checks the files that a group's settings name. Every command gets a group's settings from here."""

import logging
from pathlib import Path

from msgspec.structs import replace

from roadwatch.models.driving.risk_trees.periods import Calendar
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.settings import GroupSettings, ResolvedSettings, RoadMap
from roadwatch.readers.column_maps import MapSource, load_map
from roadwatch.readers.roster import read_roster
from roadwatch.readers.speed_zones import read_zones
from roadwatch.readers.stations import read_stations
from roadwatch.store.road_maps import RoadMaps
from roadwatch.telemetry.errors import RoadwatchError

log = logging.getLogger(__name__)


def resolve(settings: GroupSettings, map: MapSource | None = None, stations: Path | None = None) -> ResolvedSettings:
    """`map` and `stations` take the place of the group's own. Any fault is an `InputError` that names its file.

    The road map can take minutes to read, so that is left to `with_road_map`.
    """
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
        has_timezone=zone is not None,
    )


def with_road_map(resolved: ResolvedSettings, data: Path, osm: Path | None = None) -> ResolvedSettings:
    """Builds the network in the `data` folder, unless it is there. `osm` takes the place of the group's own."""
    if (extract := osm or resolved.settings.osm) is None:
        return resolved
    folder = roads_folder(data)
    return replace(resolved, road_map=RoadMap(str(folder), RoadMaps(folder).add(extract)))


def roads_folder(data: Path) -> Path:
    return data.absolute() / "roads"


def open_network(road_map: RoadMap | None) -> RoadNetwork | None:
    """None also for one that is gone or damaged, since driving must still be watched."""
    if road_map is None:
        return None
    try:
        return RoadMaps(Path(road_map.folder)).open(road_map.id)
    except RoadwatchError as error:
        log.warning("A road map is not in use: %s", error)
        return None

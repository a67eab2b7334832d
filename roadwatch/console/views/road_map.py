"""The roads of a group's OpenStreetMap extract, and its salting routes along them."""

from collections.abc import Collection
from math import cos, inf, radians

import numpy as np
from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.views import roads
from roadwatch.models.roads.nearby import edges_near
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.roads.paths import RoadPath, path_through
from roadwatch.store.group_settings import open_network
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

CREDIT = "© OpenStreetMap contributors"
MOST_ROADS = 5000
MOST_POINTS = 50_000
_STATION_ASIDE_M = 750  # as far as rounding to a hundredth of a degree can move a place
_STEPS_ACROSS = 4000  # detail finer than this share of a box does not show on a screen

Line = list[tuple[float, float]]  # lat, lon


class MapRoad(Struct):
    name: str | None
    kind: str
    points: Line


class MapRoads(Struct):
    """The most important first. `credit` must be shown with them, and is null where the group has no extract."""

    roads: list[MapRoad]
    has_more: bool
    credit: str | None


class RouteLine(Struct):
    """Past its stations in the order of the settings. A leg is straight where no road is known."""

    name: str
    points: Line


class RouteLines(Struct):
    routes: list[RouteLine]


def as_line(points: Floats | Line) -> Line:
    """To about a metre."""
    return [(lat, lon) for lat, lon in np.round(points, 5).tolist()]


def network_of(console: Console, group: Group) -> RoadNetwork | None:
    return open_network(console.resolved_settings(group.name).road_map)


def roads_within(console: Console, group: Group, south: float, west: float, north: float, east: float) -> MapRoads:
    if (network := network_of(console, group)) is None:
        return MapRoads([], False, None)
    found, shown, room = network.roads_within(south, west, north, east, MOST_ROADS + 1), [], MOST_POINTS
    step = max(north - south, 1e-5) / _STEPS_ACROSS
    for road in found[:MOST_ROADS]:
        points = _thinned(road.points, step)
        if (room := room - len(points)) < 0:
            break
        shown.append(MapRoad(road.name, road.kind, as_line(points)))
    return MapRoads(shown, len(shown) < len(found), CREDIT)


def _thinned(points: Floats, step: float) -> Floats:
    """Keeps the ends, at which roads join, and each point that lies in another square than the one before it."""
    squares = points // step
    keep = np.ones(len(points), bool)
    keep[1:-1] = (squares[1:-1] != squares[:-2]).any(axis=1)
    return points[keep]


def stops_of(group: Group, stations: dict[str, roads.StationView]) -> dict[str, Line]:
    """For each route, the places of those of its stations that have one."""
    return {
        name: [(s.lat, s.lon) for each in route if (s := stations[each].status).lat is not None and s.lon is not None]
        for name, route in group.settings.routes.items()
    }


def route_lines(console: Console, group: Group) -> RouteLines:
    network = network_of(console, group)
    return RouteLines(
        [
            RouteLine(name, as_line(_path(console, group, network, name, stops).points if network else stops))
            for name, stops in stops_of(group, roads.stations(console, group)).items()
            if len(stops) > 1
        ]
    )


def estimated_lengths_km(console: Console, group: Group, names: Collection[str]) -> dict[str, float]:
    """By road, for those of these routes that have every station placed and joined by roads."""
    if not names or (network := network_of(console, group)) is None:
        return {}
    paths = {
        name: _path(console, group, network, name, stops)
        for name, stops in stops_of(group, roads.stations(console, group)).items()
        if name in names and len(stops) == len(group.settings.routes[name]) > 1
    }
    return {name: path.metres / 1000 for name, path in paths.items() if path.metres and not path.off_road_metres}


def _path(console: Console, group: Group, network: RoadNetwork, name: str, stops: Line) -> RoadPath:
    def find() -> RoadPath:
        return path_through(network, [_beside_a_road(network, *stop) for stop in stops])

    return console.remembered(("route path", group.name, name), (network.id, stops), find)


def _beside_a_road(network: RoadNetwork, lat: float, lon: float) -> tuple[float, float]:
    """Lists often round a station's coordinates, which can put it too far from its road for a path to find it."""
    if len(edges_near(network.arrays, lat, lon)):
        return lat, lon
    high, shrink = _STATION_ASIDE_M / METRES_PER_DEGREE, cos(radians(lat))
    near = network.roads_within(lat - high, lon - high / shrink, lat + high, lon + high / shrink)
    points = np.vstack([np.empty((0, 2)), *(road.points for road in near)])
    gaps = np.hypot(points[:, 0] - lat, (points[:, 1] - lon) * shrink)
    return tuple(points[gaps.argmin()].tolist()) if gaps.min(initial=inf) <= high else (lat, lon)

"""Lines that follow the roads: through matched readings, and through a list of points."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadwatch.models.roads.compiling import compiled, inlined, shared
from roadwatch.models.roads.geometry import as_drawn, distance, frame_at
from roadwatch.models.roads.nearby import edges_near
from roadwatch.models.roads.network import (
    NO_BACKWARD,
    NO_FORWARD,
    NONE,
    UNITS_PER_DEGREE,
    RoadArrays,
    RoadNetwork,
    without_repeats,
)
from roadwatch.models.roads.routing import Search, arc_before, metres_between, new_search
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Column, Floats

_PLACE = np.dtype([("arc", "i8"), ("along", "f8"), ("lat", "f8"), ("lon", "f8")])
_DETOUR = 3.0  # a route may be this many times the straight line, and longer still by one of these:
_READINGS_DETOUR_M, _PLANNED_DETOUR_M = 300.0, 5000.0
_ASIDE_COST = 10.0  # metres of driving that it is worth to pass one metre nearer to a point
_OFF_ROAD_COST = 1e6  # a straight leg is the last resort
_CHOICES = 6

_Place = tuple[int, float, float, float]


class RoadPath(NamedTuple):
    points: Floats  # lat, lon
    metres: float
    off_road_metres: float = 0.0  # the part of `metres` that is straight lines, for want of a road


def path_along(network: RoadNetwork, arcs: ArrayLike, alongs: ArrayLike, lats: ArrayLike, lons: ArrayLike) -> RoadPath:
    """Through a run of matched readings. A leg is straight where an arc is NONE, or no plausible route joins them."""
    places = np.empty(np.size(arcs), _PLACE)
    places["arc"], places["along"], places["lat"], places["lon"] = arcs, alongs, lats, lons
    return _path(network.arrays, places, _READINGS_DETOUR_M, new_search(2048))


def path_between(network: RoadNetwork, start: Any, end: Any) -> RoadPath | None:
    """From one `MATCH` to a later one. None if either is unmatched, or if no plausible route joins them."""
    path = path_along(network, *([start[name], end[name]] for name in ("arc", "along", "lat", "lon")))
    return None if NONE in (start["arc"], end["arc"]) or path.off_road_metres else path


def path_through(network: RoadNetwork, points: Sequence[tuple[float, float]]) -> RoadPath:
    """The shortest drive past each latitude and longitude in turn. A leg with no road is a straight line."""
    roads, search = network.arrays, new_search(min(2 * len(network.arrays.exits) + 2, 1 << 19))

    def path(places: list[_Place]) -> RoadPath:
        return _path(roads, np.array(places, _PLACE), _PLANNED_DETOUR_M, search)

    def cost(start: _Place, end: _Place) -> float:
        leg = path([start, end])
        return leg.metres + _OFF_ROAD_COST * (leg.off_road_metres > 0)

    # For each place that the latest point may stand for: the cost of the best drive that ends there, and its places.
    drives: list[tuple[float, list[_Place]]] = [(0.0, [])]
    for lat, lon in points:
        drives = [
            min((spent + aside + (cost(run[-1], place) if run else 0), [*run, place]) for spent, run in drives)
            for aside, place in _places_near(roads, lat, lon)
        ]
    return path(min(drives)[1])


def _places_near(roads: RoadArrays, lat: float, lon: float) -> list[tuple[float, _Place]]:
    """A place on each of the nearest arcs, with the cost of choosing it; or else the point itself."""
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        raise InputError(f"{lat}, {lon} is not a latitude and longitude")
    places = [
        (_ASIDE_COST * gap, (2 * edge + backward, roads.edges[edge]["metres"] - along if backward else along, *point))
        for gap, edge, along, *point in edges_near(roads, lat, lon).tolist()
        for backward, barred in enumerate((NO_FORWARD, NO_BACKWARD))
        if not roads.edges[edge]["flags"] & barred
    ]
    return places[:_CHOICES] or [(0.0, (NONE, 0.0, lat, lon))]


def _path(roads: RoadArrays, places: Column, detour_m: float, search: Search) -> RoadPath:
    count, line = 64 * len(places), np.empty((0, 2))
    if not count:
        return RoadPath(line, 0.0)
    while count > len(line):
        line = np.empty((count, 2))
        count, metres, off_road_metres = _trace(roads, search, places, detour_m, line)
    return RoadPath(without_repeats(line[:count][::-1]), metres, off_road_metres)


@compiled
def _trace(
    roads: RoadArrays, search: Search, places: Column, detour_m: float, line: Floats
) -> tuple[int, float, float]:
    """Write the line from its end to its start, which is how a search remembers a route.

    Returns its number of points, which may be more than there was room for, its length, and that of its straight legs.
    """
    count, total, off_road = _add_point(line, 0, places[-1].lat, places[-1].lon), 0.0, 0.0
    for leg in range(len(places) - 1, 0, -1):
        start, end = places[leg - 1], places[leg]
        straight = distance(frame_at(start.lat, start.lon), end.lat * UNITS_PER_DEGREE, end.lon * UNITS_PER_DEGREE)
        searches, longest = search.number[0], _DETOUR * straight + detour_m
        metres = abs(metres_between(roads, search, start.arc, start.along, end.arc, end.along, longest))
        if metres > longest:
            metres, off_road = straight, off_road + straight
        elif search.number[0] == searches:  # both are on one edge
            along = start.along if start.arc == end.arc else roads.edges[end.arc >> 1].metres - start.along
            count = _add_stretch(roads, line, count, end.arc, end.along, along)
        else:
            count = _add_stretch(roads, line, count, end.arc, end.along, 0.0)
            arc = arc_before(roads, search, end.arc)
            while arc != start.arc:
                count = _add_stretch(roads, line, count, arc, inf, 0.0)
                arc = arc_before(roads, search, arc)
            count = _add_stretch(roads, line, count, arc, inf, start.along)
        count, total = _add_point(line, count, start.lat, start.lon), total + metres
    return count, total, off_road


@shared
def _add_stretch(roads: RoadArrays, line: Floats, count: int, arc: int, start: float, end: float) -> int:
    """Add an arc's points from one distance along it to another."""
    edge = roads.edges[arc >> 1]
    start, end = as_drawn(roads.edges, arc, start), as_drawn(roads.edges, arc, end)
    for step in range(edge.last_point - edge.first_point + 1):
        point = roads.points[edge.first_point + step if start <= end else edge.last_point - step]
        if min(start, end) <= point.along <= max(start, end):
            count = _add_point(line, count, point.lat / UNITS_PER_DEGREE, point.lon / UNITS_PER_DEGREE)
    return count


@inlined
def _add_point(line: Floats, count: int, lat: float, lon: float) -> int:
    if count < len(line):
        line[count, 0], line[count, 1] = lat, lon
    return count + 1

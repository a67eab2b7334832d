"""Finds the speed zone that a position lies in."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.geometry import Grid, build_grid, candidates
from roadwatch.models.driving.inputs import Names
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY
from roadwatch.telemetry.lists import Zone
from roadwatch.telemetry.readings import Column, Floats


class Zones(NamedTuple):
    """Polygon `p` has the sides `edges[firsts[p]:firsts[p + 1]]`, its holes' among them."""

    grid: Grid
    firsts: Column
    edges: Floats  # lat, lon, lat, lon
    limits: Floats
    names: Column


def index_zones(zones: Sequence[Zone], names: Names) -> Zones:
    sides = [zone.edges for zone in zones]
    boxes = np.array([[*edges[:, :2].min(axis=0), *edges[:, :2].max(axis=0)] for edges in sides])
    limits = np.array([zone.speed_limit for zone in zones], np.float64)
    firsts, edges = np.cumsum([0, *map(len, sides)]), np.vstack([np.empty((0, 4)), *sides])
    return Zones(build_grid(boxes), firsts, edges, limits, np.array([names[zone.name] for zone in zones], np.int64))


@kernel
def zone_at(zones: Zones, lat: float, lon: float) -> tuple[int, float]:
    """The name and limit of the zone that holds the point. Where zones overlap, the one with the lowest limit."""
    found = NOBODY
    first, last = candidates(zones.grid, lat, lon)
    for place in range(first, last):
        zone = zones.grid.members[place]
        if found != NOBODY and zones.limits[zone] >= zones.limits[found]:
            continue
        inside = False
        for edge in range(zones.firsts[zone], zones.firsts[zone + 1]):
            from_lat, to_lat = zones.edges[edge, 0], zones.edges[edge, 2]
            if (from_lat > lat) != (to_lat > lat):
                share = (lat - from_lat) / (to_lat - from_lat)
                if lon < zones.edges[edge, 1] + share * (zones.edges[edge, 3] - zones.edges[edge, 1]):
                    inside = not inside
        if inside:
            found = zone
    return (NOBODY, inf) if found == NOBODY else (zones.names[found], zones.limits[found])

"""The roads around one position."""

import numpy as np

from roadwatch.models.roads.compiling import compiled
from roadwatch.models.roads.geometry import clamped_foot, frame_at, gap_of, line_of, position_at
from roadwatch.models.roads.grid import REACH_M, segments_near
from roadwatch.models.roads.network import RoadArrays, RoadNetwork
from roadwatch.telemetry.readings import Column

_NEAR = np.dtype([("gap", "f8"), ("edge", "i8"), ("along", "f8"), ("lat", "f8"), ("lon", "f8")])


def edges_near(roads: RoadArrays, lat: float, lon: float, within_m: float = REACH_M) -> Column:
    """The nearest point of each edge, the nearest first. None that is further than `REACH_M` is found."""
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        return np.empty(0, _NEAR)
    first, end = segments_near(roads, frame_at(lat, lon))
    near = np.empty(end - first, _NEAR)
    _measure(roads, float(lat), float(lon), first, near)
    near = near[np.argsort(near["gap"], kind="stable")]
    near = near[near["gap"] <= min(within_m, REACH_M)]
    return near[np.sort(np.unique(near["edge"], return_index=True)[1])]


def name_near(network: RoadNetwork, lat: float, lon: float, within_m: float = REACH_M) -> str | None:
    """The name of the nearest road that has one."""
    ways = network.arrays.edges["way"][edges_near(network.arrays, lat, lon, within_m)["edge"]]
    return next(filter(None, map(network.name, ways.tolist())), None)


@compiled
def _measure(roads: RoadArrays, lat: float, lon: float, first: int, near: Column) -> None:
    frame = frame_at(lat, lon)
    for index in range(len(near)):
        segment, found = roads.segments[first + index], near[index]
        line, start = line_of(roads.points, segment, frame), roads.points[segment]
        found.gap, found.edge, found.along = gap_of(line), start.edge, start.along + clamped_foot(line)
        found.lat, found.lon = position_at(roads, 2 * found.edge, found.along)

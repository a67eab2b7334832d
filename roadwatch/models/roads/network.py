"""The road network, as flat arrays that can be memory-mapped.

A *way* is OpenStreetMap's. It is cut at its junctions into *edges*, which join two *nodes*. An edge is a run of
*points*, and a *segment* is the line from one point to the next. An *arc* is an edge in one direction: `2 * edge` as
the way is drawn, and `2 * edge + 1` against it. A place on the network is an arc and the metres `along` it.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadwatch.telemetry.readings import Column, Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

# From the most important down. Networks store a kind by its place here, so a new one goes at the end.
KINDS = (
    *("motorway", "motorway_link", "trunk", "trunk_link", "primary", "primary_link", "secondary", "secondary_link"),
    *("tertiary", "tertiary_link", "unclassified", "residential", "road", "living_street", "busway", "service"),
    *("track", "ferry"),
)
BRIDGE, TUNNEL, FERRY, ROUNDABOUT, NO_FORWARD, NO_BACKWARD, RESTRICTED, LIKELY_ONE_WAY = (1 << bit for bit in range(8))
NONE = -1  # in place of an index

UNITS_PER_DEGREE = 10_000_000  # coordinates are whole numbers, as in OpenStreetMap
METRES_PER_UNIT = METRES_PER_DEGREE / UNITS_PER_DEGREE

_BOX = [("south", "i4"), ("west", "i4"), ("north", "i4"), ("east", "i4")]
WAY = np.dtype([("id", "i8"), ("name", "i4"), ("limits", "i4"), ("first_edge", "i4"), ("last_edge", "i4"), *_BOX])
EDGE = np.dtype(
    [
        *[("way", "i4"), ("first_point", "i4"), ("last_point", "i4"), ("first_node", "i4"), ("last_node", "i4")],
        *[("metres", "f4"), ("kind", "i2"), ("flags", "i2")],
    ]
)
POINT = np.dtype([("lat", "i4"), ("lon", "i4"), ("edge", "i4"), ("along", "f4")])
NODE = np.dtype([("lat", "i4"), ("lon", "i4"), ("first_exit", "i4"), ("end_exit", "i4")])
EXIT = np.dtype([("arc", "i4"), ("node", "i4"), ("metres", "f4"), ("cost", "f4")])  # an arc that may be driven


class RoadArrays(NamedTuple):
    """What the compiled functions need. Bucket `b` of the grid holds `segments[buckets[b]:buckets[b + 1]]`."""

    ways: Column  # in order of id
    edges: Column
    points: Column
    nodes: Column
    exits: Column
    buckets: Column
    segments: Column  # each by its first point


class Road(NamedTuple):
    way_id: int
    name: str | None
    kind: str
    points: Floats  # lat, lon


@dataclass(frozen=True, eq=False)
class RoadNetwork:
    id: str
    arrays: RoadArrays
    name_bytes: Column  # name `n` is `name_bytes[name_starts[n]:name_starts[n + 1]]`, in UTF-8
    name_starts: Column
    limit_tags: list[dict[str, str]]  # each distinct set of a way's tags on speed

    def __post_init__(self) -> None:
        for array in self.arrays:
            array.flags.writeable = False  # as mapped ones are: numba would compile everything again for the other kind

    @classmethod
    def empty(cls) -> "RoadNetwork":
        """A network on which nothing matches."""
        tables = (np.empty(0, layout) for layout in (WAY, EDGE, POINT, NODE, EXIT))
        arrays = RoadArrays._make((*tables, np.zeros(2, np.int64), np.empty(0, np.int32)))
        return cls("", arrays, np.empty(0, np.uint8), np.zeros(1, np.int64), [{}])

    def name(self, way: int) -> str | None:
        """The way's name, or else its number, such as "A 13"."""
        if way == NONE:
            return None
        number = self.arrays.ways[way]["name"]
        return self.name_bytes[self.name_starts[number] : self.name_starts[number + 1]].tobytes().decode() or None

    def name_of(self, way_id: int) -> str | None:
        """By OpenStreetMap's id, which outlasts a change of map."""
        ids = self.arrays.ways["id"]
        way = bisect_left(ids, way_id)
        return self.name(way) if way < len(ids) and ids[way] == way_id else None

    def roads_within(self, south: float, west: float, north: float, east: float, most: int = 5000) -> list[Road]:
        """The roads that may cross a box, the most important first. `west > east` spans the 180th meridian."""
        ways, edges = self.arrays.ways, self.arrays.edges
        after_west, before_east = ways["east"] >= west * UNITS_PER_DEGREE, ways["west"] <= east * UNITS_PER_DEGREE
        inside = after_west & before_east if west <= east else after_west | before_east
        inside &= (ways["north"] >= south * UNITS_PER_DEGREE) & (ways["south"] <= north * UNITS_PER_DEGREE)
        found = np.flatnonzero(inside)
        kinds = edges["kind"][ways["first_edge"][found]]
        return [self._road(way) for way in found[np.argsort(kinds, kind="stable")[:most]].tolist()]

    def _road(self, way: int) -> Road:
        record = self.arrays.ways[way]
        first, last = self.arrays.edges[record["first_edge"]], self.arrays.edges[record["last_edge"]]
        points = degrees(self.arrays.points[first["first_point"] : last["last_point"] + 1])
        return Road(int(record["id"]), self.name(way), KINDS[first["kind"]], without_repeats(points))


def degrees(points: Column) -> Floats:
    line: Floats = np.column_stack([points["lat"], points["lon"]]) / UNITS_PER_DEGREE
    return line


def without_repeats(line: Floats) -> Floats:
    """Edges that meet both hold the point of their junction."""
    return line.compress(np.append(True, (line[1:] != line[:-1]).any(axis=1)), axis=0)

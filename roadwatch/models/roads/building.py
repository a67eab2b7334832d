"""Turns ways into a network: cuts them at their junctions, and links and indexes the pieces."""

from array import array
from collections.abc import Sequence

import numpy as np

from roadwatch.models.roads.grid import build_grid
from roadwatch.models.roads.network import (
    EDGE,
    EXIT,
    KINDS,
    METRES_PER_UNIT,
    NO_BACKWARD,
    NO_FORWARD,
    NODE,
    POINT,
    RESTRICTED,
    UNITS_PER_DEGREE,
    WAY,
    RoadArrays,
    RoadNetwork,
)
from roadwatch.models.roads.way_tags import WayTags
from roadwatch.telemetry.readings import Column, Floats
from roadwatch.telemetry.text import tidy

# A route is chosen by its length times these, since drivers keep to the larger roads.
_DETOUR_WORTH = {
    "unclassified": 1.1,
    "residential": 1.15,
    "living_street": 1.5,
    "busway": 1.5,
    "service": 1.6,
    "track": 2,
}
_COST_PER_METRE = np.array([_DETOUR_WORTH.get(kind, 1.0) for kind in KINDS])
_RESTRICTED_COST = 1.5


class NetworkBuilder:
    """Collects ways in packed arrays, since a country has tens of millions of points."""

    def __init__(self) -> None:
        self._ways = array("q")  # id, name, limits, kind, flags and number of points, way after way
        self._node_ids, self._lats, self._lons = array("q"), array("i"), array("i")
        self._names: dict[str, int] = {"": 0}
        self._limit_tags: dict[tuple[tuple[str, str], ...], int] = {(): 0}

    def __len__(self) -> int:
        return len(self._ways) // 6

    def add(self, way_id: int, tags: WayTags, nodes: Sequence[tuple[int, int, int]]) -> None:
        """Each node is its id, latitude and longitude, in `UNITS_PER_DEGREE`."""
        if len(nodes) < 2:
            return
        name = self._names.setdefault(tags.name, len(self._names))
        limits = self._limit_tags.setdefault(tags.limit_tags, len(self._limit_tags))
        self._ways.extend((way_id, name, limits, tags.kind, tags.flags, len(nodes)))
        for column, values in zip((self._node_ids, self._lats, self._lons), zip(*nodes, strict=True), strict=True):
            column.extend(values)

    def build(self, network_id: str) -> RoadNetwork:
        """There must be at least one way."""
        way_ids, names, limits, kinds, flags, sizes = np.asarray(self._ways).reshape(-1, 6).T
        edges, points = _cut(np.asarray(self._node_ids), np.asarray(self._lats), np.asarray(self._lons), sizes)
        edges["kind"], edges["flags"] = kinds[edges["way"]], flags[edges["way"]]
        _measure(edges, points)
        ways = _outline(edges, points)
        ways["id"], ways["name"], ways["limits"] = way_ids, names, limits
        by_id = np.argsort(way_ids, kind="stable")
        ways, edges["way"] = ways[by_id], np.argsort(by_id)[edges["way"]]
        arrays = RoadArrays(ways, edges, points, *_link(edges, points), *build_grid(points))
        texts = [tidy(name).encode() for name in self._names]
        name_bytes, name_starts = np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)])
        return RoadNetwork(network_id, arrays, name_bytes, name_starts, [dict(tags) for tags in self._limit_tags])


def _cut(node_ids: Column, lats: Column, lons: Column, sizes: Column) -> tuple[Column, Column]:
    """Edges and their points. Ways meet only where they share a node, so a flyover is no junction."""
    way_ends = np.cumsum(sizes) - 1
    way_starts = way_ends - sizes + 1
    order = np.argsort(node_ids)
    is_repeat = np.diff(node_ids[order]) == 0
    is_junction = np.zeros(len(node_ids), bool)
    is_junction[order[1:][is_repeat]] = is_junction[order[:-1][is_repeat]] = True
    del order
    begins, ends = is_junction.copy(), is_junction
    begins[way_starts], begins[way_ends], ends[way_starts], ends[way_ends] = True, False, False, True
    firsts, lasts = np.flatnonzero(begins), np.flatnonzero(ends)

    edges, counts = np.zeros(len(firsts), EDGE), lasts - firsts + 1
    edges["way"] = np.searchsorted(way_ends, firsts)
    edges["last_point"] = np.cumsum(counts) - 1
    edges["first_point"] = edges["last_point"] - counts + 1
    nodes = np.unique(node_ids[np.concatenate([firsts, lasts])], return_inverse=True)[1]
    edges["first_node"], edges["last_node"] = nodes.reshape(2, -1)

    points, copies = np.zeros(counts.sum(), POINT), 1 + (begins & ends)
    points["lat"], points["lon"] = np.repeat(lats, copies), np.repeat(lons, copies)
    points["edge"] = np.repeat(np.arange(len(edges), dtype=np.int32), counts)
    return edges, points


def _steps(points: Column) -> Floats:
    """The metres from each point to the next."""
    lats, turn = points["lat"].astype(np.float64), 360 * UNITS_PER_DEGREE
    east = (np.diff(points["lon"].astype(np.float64)) + turn / 2) % turn - turn / 2
    east *= np.cos(np.radians((lats[1:] + lats[:-1]) / (2 * UNITS_PER_DEGREE)))
    steps: Floats = np.hypot(east, np.diff(lats)) * METRES_PER_UNIT
    return steps


def _measure(edges: Column, points: Column) -> None:
    travelled = np.append(0, _steps(points))
    travelled[edges["first_point"]] = 0
    np.cumsum(travelled, out=travelled)
    points["along"] = travelled - travelled[edges["first_point"]][points["edge"]]
    edges["metres"] = points["along"][edges["last_point"]]


def _outline(edges: Column, points: Column) -> Column:
    """Each way's edges and bounding box."""
    ways = np.zeros(edges["way"][-1] + 1, WAY)
    ways["first_edge"] = np.searchsorted(edges["way"], np.arange(len(ways)))
    ways["last_edge"] = np.append(ways["first_edge"][1:], len(edges)) - 1
    firsts = edges["first_point"][ways["first_edge"]]
    for axis, low, high in (("lat", "south", "north"), ("lon", "west", "east")):
        ways[low], ways[high] = np.minimum.reduceat(points[axis], firsts), np.maximum.reduceat(points[axis], firsts)
    return ways


def _link(edges: Column, points: Column) -> tuple[Column, Column]:
    """The nodes, and the arcs by which each may be left."""
    starts = np.column_stack([edges["first_node"], edges["last_node"]]).ravel()  # by arc
    nodes = np.zeros(starts.max() + 1, NODE)
    for axis in ("lat", "lon"):
        nodes[axis][starts] = points[axis][np.column_stack([edges["first_point"], edges["last_point"]]).ravel()]
    arcs = np.flatnonzero(edges["flags"][:, None] & np.array([NO_FORWARD, NO_BACKWARD], np.int16) == 0)
    arcs = arcs[np.argsort(starts[arcs], kind="stable")]
    costs = (
        edges["metres"] * _COST_PER_METRE[edges["kind"]] * np.where(edges["flags"] & RESTRICTED, _RESTRICTED_COST, 1)
    )
    exits = np.zeros(len(arcs), EXIT)
    exits["arc"], exits["node"] = arcs, starts[arcs ^ 1]
    exits["metres"], exits["cost"] = edges["metres"][arcs >> 1], costs[arcs >> 1]
    counts = np.bincount(starts[arcs], minlength=len(nodes))
    nodes["end_exit"] = np.cumsum(counts)
    nodes["first_exit"] = nodes["end_exit"] - counts
    return nodes, exits

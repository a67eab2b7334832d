"""Places on the network, and metres on the ground around a position."""

from math import cos, radians, sqrt
from typing import NamedTuple

from roadwatch.models.roads.compiling import inlined, widened
from roadwatch.models.roads.network import METRES_PER_UNIT, UNITS_PER_DEGREE, RoadArrays
from roadwatch.telemetry.readings import Column

FULL_TURN = 360.0 * UNITS_PER_DEGREE


class Frame(NamedTuple):
    """A flat map with a position at its centre. Its coordinates are in the network's units."""

    lat: float
    lon: float
    metres_per_unit_east: float


class Line(NamedTuple):
    """A segment as seen from a frame's centre."""

    east: float  # its direction, as a unit vector
    north: float
    length: float
    foot: float  # from its start to the point abreast of the centre, which may lie beyond either end
    left: float  # how far the centre lies to its left


@inlined
def frame_at(lat: float, lon: float) -> Frame:
    return Frame(lat * UNITS_PER_DEGREE, lon * UNITS_PER_DEGREE, METRES_PER_UNIT * cos(radians(lat)))


@inlined
def wrapped(units: float) -> float:
    """A longitude, or the difference of two, brought within half a turn."""
    return units - FULL_TURN if units > FULL_TURN / 2 else units + FULL_TURN if units < -FULL_TURN / 2 else units


@inlined
def offset(frame: Frame, lat: float, lon: float) -> tuple[float, float]:
    """Metres east and north of the centre."""
    return wrapped(lon - frame.lon) * frame.metres_per_unit_east, (lat - frame.lat) * METRES_PER_UNIT


@inlined
def distance(frame: Frame, lat: float, lon: float) -> float:
    east, north = offset(frame, lat, lon)
    return sqrt(east * east + north * north)


@inlined
def line_of(points: Column, segment: int, frame: Frame) -> Line:
    """The segment must have a length."""
    start, end = points[segment], points[segment + 1]
    x, y = offset(frame, start.lat, start.lon)
    to_x, to_y = offset(frame, end.lat, end.lon)
    length = sqrt((to_x - x) ** 2 + (to_y - y) ** 2)
    east, north = (to_x - x) / length, (to_y - y) / length
    return Line(east, north, length, -x * east - y * north, x * north - y * east)


@inlined
def clamped_foot(line: Line) -> float:
    return min(max(line.foot, 0.0), line.length)


@inlined
def gap_of(line: Line) -> float:
    """From the centre to the nearest point of the segment."""
    return sqrt(line.left**2 + (line.foot - clamped_foot(line)) ** 2)


@inlined
def gap_and_span(points: Column, segment: int, frame: Frame) -> tuple[float, float, float]:
    """The square of `gap_of`, and the segment's metres east and north: a first look, at half the cost of `line_of`."""
    start, end = points[segment], points[segment + 1]
    x, y = offset(frame, start.lat, start.lon)
    to_x, to_y = offset(frame, end.lat, end.lon)
    east, north = to_x - x, to_y - y
    share = min(max(-(x * east + y * north) / (east**2 + north**2), 0.0), 1.0)
    return (x + share * east) ** 2 + (y + share * north) ** 2, east, north


@inlined
def start_node(edges: Column, arc: int) -> int:
    node: int = edges[arc >> 1].last_node if arc & 1 else edges[arc >> 1].first_node
    return node


@inlined
def as_drawn(edges: Column, arc: int, along: float) -> float:
    """Metres along an arc as metres along its edge, or the other way round."""
    metres: float = edges[arc >> 1].metres
    return metres - along if arc & 1 else along


@inlined
def segment_at(roads: RoadArrays, arc: int, along: float) -> int:
    edge, drawn = roads.edges[arc >> 1], as_drawn(roads.edges, arc, along)
    low, high = edge.first_point, edge.last_point - 1
    while low < high:
        middle = (low + high + 1) // 2
        if roads.points[middle].along <= drawn:
            low = middle
        else:
            high = middle - 1
    return widened(low)


@inlined
def position_at(roads: RoadArrays, arc: int, along: float) -> tuple[float, float]:
    """Latitude and longitude, in degrees."""
    segment = segment_at(roads, arc, along)
    start, end = roads.points[segment], roads.points[segment + 1]
    share = (as_drawn(roads.edges, arc, along) - start.along) / max(end.along - start.along, 1e-6)
    share = min(max(share, 0.0), 1.0)
    lon = wrapped(start.lon + share * wrapped(float(end.lon) - float(start.lon)))
    return (start.lat + share * (end.lat - start.lat)) / UNITS_PER_DEGREE, lon / UNITS_PER_DEGREE

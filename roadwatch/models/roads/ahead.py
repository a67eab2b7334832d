"""What lies on the road ahead of a vehicle: the road that it would follow if it took no turning."""

from math import inf, nan, sqrt

from roadwatch.models.roads.compiling import compiled, inlined, shared, widened
from roadwatch.models.roads.geometry import (
    Frame,
    as_drawn,
    clamped_foot,
    frame_at,
    gap_of,
    line_of,
    offset,
    position_at,
    start_node,
)
from roadwatch.models.roads.grid import REACH_M, segments_near
from roadwatch.models.roads.network import (
    FERRY,
    KINDS,
    LIKELY_ONE_WAY,
    NO_BACKWARD,
    NO_FORWARD,
    NONE,
    ROUNDABOUT,
    TUNNEL,
    UNITS_PER_DEGREE,
    RoadArrays,
)

_MOST_ARCS = 2000  # a road may be a loop
_ROUNDABOUT_ARCS = 24
_BEARING_M = 15.0  # an arc's direction is taken over this much of it, since roads flare at junctions
_ROADSIDE_M = 8.0  # a point belongs to each road that is within this of being its nearest
_FIRST_MINOR_KIND = KINDS.index("service")
_DRIVEWAY_M = 20.0  # a station's own access road does not take it from the road that it watches
_ONE_WAY = NO_FORWARD | NO_BACKWARD | LIKELY_ONE_WAY


@inlined
def _direction(roads: RoadArrays, arc: int) -> tuple[float, float]:
    """East and north at the start of an arc, as a unit vector."""
    lat, lon = position_at(roads, arc, 0.0)
    to_lat, to_lon = position_at(roads, arc, _BEARING_M)
    east, north = offset(frame_at(lat, lon), to_lat * UNITS_PER_DEGREE, to_lon * UNITS_PER_DEGREE)
    length = max(sqrt(east**2 + north**2), 1e-6)
    return east / length, north / length


@shared
def _likeness(roads: RoadArrays, arc: int, onward: int) -> float:
    """How much `onward` looks like the continuation of `arc`. Above 0 it is no turning."""
    edge, other = roads.edges[arc >> 1], roads.edges[onward >> 1]
    (back_east, back_north), (east, north) = _direction(roads, arc ^ 1), _direction(roads, onward)
    name = roads.ways[edge.way].name
    same_road = edge.way == other.way or (name != 0 and name == roads.ways[other.way].name)
    straightness = -back_east * east - back_north * north
    if straightness < -0.7:  # the other carriageway, where the two join
        return straightness
    likeness: float = straightness + (1.0 if same_road else -0.3) - 0.1 * min(max(other.kind - edge.kind, 0), 6)
    return likeness


@shared
def _next_arc(roads: RoadArrays, arc: int, approach: int) -> int:
    """The arc after `arc`, or NONE where the road ends. `approach` is the last arc that was not on a roundabout."""
    best, best_likeness, first_step, choices, here = NONE, -inf, NONE, 0, arc
    # On a roundabout, look at each exit that is still to come, and go on round if a later one is the best.
    for turn in range(_ROUNDABOUT_ARCS):
        node, circling = roads.nodes[start_node(roads.edges, here ^ 1)], NONE
        for index in range(node.first_exit, node.end_exit):
            onward = widened(roads.exits[index].arc)
            if onward == here ^ 1:
                continue
            if roads.edges[onward >> 1].flags & ROUNDABOUT:
                circling = onward
                continue
            choices += roads.edges[onward >> 1].kind < _FIRST_MINOR_KIND
            likeness = _likeness(roads, approach, onward)
            if likeness > best_likeness:
                best, best_likeness = first_step if turn else onward, likeness
        if circling == NONE or circling in (first_step, arc):
            break
        first_step, here = first_step if turn else circling, circling
    return best if best_likeness > 0 or (choices <= 1 and best_likeness > -0.7) else first_step


@compiled
def tunnel_ahead(roads: RoadArrays, arc: int, along: float, within_m: float) -> float:
    """Metres to the next tunnel or ferry on the road ahead: 0 in one, and infinite if there is none so near."""
    approach, travelled = arc, -along
    for _ in range(_MOST_ARCS):
        if arc == NONE or travelled > within_m:
            break
        edge = roads.edges[arc >> 1]
        if edge.flags & (TUNNEL | FERRY):
            return max(travelled, 0.0)
        approach = approach if edge.flags & ROUNDABOUT else arc
        arc, travelled = _next_arc(roads, arc, approach), travelled + edge.metres
    return inf


@compiled
def distance_ahead(roads: RoadArrays, arc: int, along: float, lat: float, lon: float, within_m: float) -> float:
    """Metres along the road ahead to a point at its side, such as a weather station.

    Infinite if the point is on another road, behind, or further than `within_m`. NaN if the map cannot tell, because
    the vehicle or the point is on no road.
    """
    if arc == NONE or not (abs(lat) <= 90 and abs(lon) <= 180):
        return nan
    frame = frame_at(lat, lon)
    home, home_gap = _nearest_segment(roads, frame)
    if home == NONE:
        return nan
    approach, travelled, found, found_gap = arc, -along, inf, inf
    for _ in range(_MOST_ARCS):
        if arc == NONE or travelled > min(within_m, found) + REACH_M:
            break
        edge = roads.edges[arc >> 1]
        first, end = segments_near(roads, frame)
        for place in range(first, end):
            segment = roads.segments[place]
            if edge.first_point <= segment < edge.last_point:
                line = line_of(roads.points, segment, frame)
                gap = gap_of(line)
                metres = travelled + as_drawn(roads.edges, arc, roads.points[segment].along + clamped_foot(line))
                is_beside = gap <= home_gap + _ROADSIDE_M or (
                    gap <= REACH_M and _are_twins(roads, segment, home, frame)
                )
                if is_beside and gap < found_gap and metres >= 0:
                    found, found_gap = metres, gap
        approach = approach if edge.flags & ROUNDABOUT else arc
        arc, travelled = _next_arc(roads, arc, approach), travelled + edge.metres
    return found if found <= within_m else inf


@inlined
def _nearest_segment(roads: RoadArrays, frame: Frame) -> tuple[int, float]:
    nearest, nearest_gap, least = NONE, inf, inf
    first, end = segments_near(roads, frame)
    for place in range(first, end):
        segment = widened(roads.segments[place])
        gap = gap_of(line_of(roads.points, segment, frame))
        handicap = _DRIVEWAY_M if roads.edges[roads.points[segment].edge].kind >= _FIRST_MINOR_KIND else 0.0
        if gap <= REACH_M and gap + handicap < least:
            nearest, nearest_gap, least = segment, gap, gap + handicap
    return nearest, nearest_gap


@inlined
def _are_twins(roads: RoadArrays, segment: int, other: int, frame: Frame) -> bool:
    """Whether two segments are the two carriageways of one road."""
    edge, other_edge = roads.edges[roads.points[segment].edge], roads.edges[roads.points[other].edge]
    if not (edge.flags & _ONE_WAY and other_edge.flags & _ONE_WAY and edge.kind == other_edge.kind):
        return False
    line, other_line = line_of(roads.points, segment, frame), line_of(roads.points, other, frame)
    cosine = line.east * other_line.east + line.north * other_line.north
    return (cosine if (edge.flags ^ other_edge.flags) & NO_FORWARD else -cosine) > 0.9

"""Chooses the segments that a reading may be on, each in one direction."""

from math import isnan
from typing import Any

import numpy as np

from roadwatch.models.roads.compiling import inlined
from roadwatch.models.roads.geometry import Frame, Line, as_drawn, line_of, squared_gap
from roadwatch.models.roads.grid import REACH_M, segments_near
from roadwatch.models.roads.movement import Movement
from roadwatch.models.roads.network import KINDS, LIKELY_ONE_WAY, NO_BACKWARD, NO_FORWARD, RESTRICTED, RoadArrays
from roadwatch.models.roads.tracks import CANDIDATES
from roadwatch.telemetry.readings import Column

# How much less often a vehicle is on each kind of road than on a main road, as a natural logarithm;
# and the km/h beyond which that kind is less likely still.
_BY_KIND = {
    "motorway": (0.0, 250),
    "trunk": (0.0, 160),
    "primary": (0.0, 130),
    "secondary": (0.2, 120),
    "tertiary": (0.5, 110),
    "unclassified": (1.0, 90),
    "residential": (1.2, 65),
    "road": (1.2, 90),
    "living_street": (2.5, 35),
    "busway": (2.5, 80),
    "service": (3.0, 40),
    "track": (3.5, 45),
    "ferry": (2.0, 70),
}
_ODDITY = np.array([_BY_KIND[kind.removesuffix("_link")][0] + 0.5 * kind.endswith("_link") for kind in KINDS])
_FAST_KMH = np.array([_BY_KIND[kind.removesuffix("_link")][1] for kind in KINDS], np.float64)
_RESTRICTED_ODDITY, _TOO_FAST_ODDITY, _BACKWARD_ODDITY = 1.5, 2.0, 0.3
_WRONG_WAY_FIT = 0.01  # maps are sometimes wrong about one-way streets, and so are drivers
_WRONG_HEADING_FIT = 0.001
_LEAST_RANK = 0.002  # as a share of the best


@inlined
def find_candidates(roads: RoadArrays, frame: Frame, movement: Movement, speed: float, candidates: Column) -> int:
    """Fill `candidates`, the likeliest first by this reading alone, and return how many there are."""
    count = 0
    first, end = segments_near(roads, frame)
    for place in range(first, end):
        segment = roads.segments[place]
        line = line_of(roads.points, segment, frame)
        gap = squared_gap(line)
        if not gap <= REACH_M**2:
            continue
        nearness = 1 / (1 + gap / 100) ** 2 + 0.01
        number = roads.points[segment].edge
        for backward in range(2):
            fit = _heading_fit(movement, line, backward)
            least = _LEAST_RANK * candidates[0].rank if count else 0.0
            if fit * nearness < least:
                continue
            edge = roads.edges[number]
            if edge.flags & (NO_BACKWARD if backward else NO_FORWARD):
                fit *= _WRONG_WAY_FIT
            oddity = _oddity(edge, speed) + (_BACKWARD_ODDITY if backward and edge.flags & LIKELY_ONE_WAY else 0.0)
            rank, slot = fit * nearness / (1 + oddity), count
            while slot and candidates[slot - 1].rank < rank:
                candidates[slot] = candidates[slot - 1]
                slot -= 1
            count = min(count + 1, CANDIDATES)
            candidate = candidates[slot]
            candidate.arc, candidate.rank, candidate.fit, candidate.oddity = 2 * number + backward, rank, fit, oddity
            _lay_out(roads, segment, line, candidate)
    while count and candidates[count - 1].rank < _LEAST_RANK * candidates[0].rank:
        count -= 1
    return count


@inlined
def _heading_fit(movement: Movement, line: Line, backward: int) -> float:
    """From 1 down. Its tails are long, since vehicles round the corners that the map draws sharp."""
    if isnan(movement.east):
        return 1.0
    cosine = (1 - 2 * backward) * (movement.east * line.east + movement.north * line.north)
    return 1 / (1 + (1 - cosine) / (4 * movement.heading_variance)) ** 4 + _WRONG_HEADING_FIT


@inlined
def _oddity(edge: Any, speed: float) -> float:
    oddity: float = _ODDITY[edge.kind] + (_RESTRICTED_ODDITY if edge.flags & RESTRICTED else 0.0)
    if speed > _FAST_KMH[edge.kind]:
        oddity += _TOO_FAST_ODDITY * min(2 * (speed / _FAST_KMH[edge.kind] - 1), 1.0)
    return oddity


@inlined
def _lay_out(roads: RoadArrays, segment: int, line: Line, candidate: Any) -> None:
    """`foot` is the place on the arc abreast of the reading, and the segment runs from `low` to `high` beyond it."""
    sign = -1 if candidate.arc & 1 else 1
    candidate.east, candidate.north, candidate.left = sign * line.east, sign * line.north, sign * line.left
    candidate.foot = as_drawn(roads.edges, candidate.arc, roads.points[segment].along + line.foot)
    candidate.low = line.foot - line.length if candidate.arc & 1 else -line.foot
    candidate.high = candidate.low + line.length
    candidate.weight = candidate.shift = candidate.shift_squared = candidate.astray_s = 0.0
    for origin in range(len(candidate.origins)):
        candidate.origins[origin] = 0.0

"""Chooses the segments that a reading may be on, each in one direction."""

from math import exp, isnan, sqrt
from typing import Any

import numpy as np

from roadwatch.models.roads.compiling import inlined
from roadwatch.models.roads.geometry import Frame, as_drawn, gap_and_span, line_of
from roadwatch.models.roads.grid import REACH_M, segments_near
from roadwatch.models.roads.movement import Movement
from roadwatch.models.roads.network import KINDS, LIKELY_ONE_WAY, NO_BACKWARD, NO_FORWARD, RESTRICTED, RoadArrays
from roadwatch.models.roads.tracks import CANDIDATES, Workspace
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
_FAR_NEARNESS = 0.003  # keeps the true segment in view when the position leaps
_RIVAL_FIT, _ABREAST_M = 0.1, 2.0  # a rival runs beside the reading, in about its direction
_LEAST_RANK = 0.002  # as a share of the best


@inlined
def find_candidates(roads: RoadArrays, frame: Frame, movement: Movement, work: Workspace) -> int:
    """Fill `work.candidates`, the likeliest first by this reading alone, and return how many there are."""
    seen, least = _look_around(roads, frame, movement, work.sightings)
    shortlist, count = work.shortlist, 0
    for index in range(seen):
        sighting = work.sightings[index]
        for backward in range(2):
            fit = _heading_fit(movement, -sighting.cosine if backward else sighting.cosine)
            if fit * sighting.nearness < least:
                continue
            edge = roads.edges[roads.points[sighting.segment].edge]
            if edge.flags & (NO_BACKWARD if backward else NO_FORWARD):
                fit *= _WRONG_WAY_FIT
            oddity = _oddity(edge, backward, movement.pace)
            rank, slot = fit * sighting.nearness / (1 + oddity), count
            while slot and shortlist[slot - 1].rank < rank:
                shortlist[slot] = shortlist[slot - 1]
                slot -= 1
            entry, count = shortlist[slot], min(count + 1, CANDIDATES)
            entry.segment, entry.backward = sighting.segment, backward
            entry.rank, entry.fit, entry.oddity = rank, fit, oddity
    for index in range(count):
        if shortlist[index].rank < _LEAST_RANK * shortlist[0].rank:
            return index
        _lay_out(roads, frame, shortlist[index], movement, work.candidates[index])
        # Kinds of road are weighed against each other only, or a long drive on a track would seem to be on no road.
        oddity = shortlist[index].oddity - shortlist[0].oddity
        work.candidates[index].fit = shortlist[index].fit * exp(-oddity * movement.novelty)
    return count


@inlined
def _look_around(roads: RoadArrays, frame: Frame, movement: Movement, sightings: Column) -> tuple[int, float]:
    """List the segments that lie well enough. Returns their number, and the least nearness times fit that will do.

    Most of the matcher's time goes here, so the loop has no branch for the processor to guess wrong.
    """
    first, end = segments_near(roads, frame)
    count, least = 0, 0.0
    for place in range(first, end):
        sighting, segment = sightings[count], roads.segments[place]
        gap, east, north = gap_and_span(roads.points, segment, frame)
        nearness = (gap <= REACH_M**2) * (1 / (1 + gap / 100) ** 2 + _FAR_NEARNESS)
        cosine = (movement.east * east + movement.north * north) / sqrt(east**2 + north**2)
        sighting.segment, sighting.nearness, sighting.cosine = segment, nearness, cosine
        rank = nearness * _heading_fit(movement, abs(cosine))
        count, least = min(count + (rank > least), len(sightings) - 1), max(least, _LEAST_RANK * rank)
    return count, least


@inlined
def _heading_fit(movement: Movement, cosine: float) -> float:
    """From 1 down. Its tails are long, since vehicles round the corners that the map draws sharp."""
    if isnan(movement.east):
        return 1.0
    spread = 4 * movement.heading_variance
    return (spread / (spread + 1 - cosine)) ** 4 + _WRONG_HEADING_FIT


@inlined
def _oddity(edge: Any, backward: int, speed: float) -> float:
    oddity: float = _ODDITY[edge.kind] + (_RESTRICTED_ODDITY if edge.flags & RESTRICTED else 0.0)
    if backward and edge.flags & LIKELY_ONE_WAY:
        oddity += _BACKWARD_ODDITY
    if speed > _FAST_KMH[edge.kind]:
        oddity += _TOO_FAST_ODDITY * min(2 * (speed / _FAST_KMH[edge.kind] - 1), 1.0)
    return oddity


@inlined
def _lay_out(roads: RoadArrays, frame: Frame, entry: Any, movement: Movement, candidate: Any) -> None:
    """`foot` is the place on the arc abreast of the reading, and the segment runs from `low` to `high` beyond it."""
    start, line, sign = roads.points[entry.segment], line_of(roads.points, entry.segment, frame), 1 - 2 * entry.backward
    candidate.arc = 2 * start.edge + entry.backward
    candidate.east, candidate.north, candidate.left = sign * line.east, sign * line.north, sign * line.left
    candidate.foot = as_drawn(roads.edges, candidate.arc, start.along + line.foot)
    candidate.low = line.foot - line.length if candidate.arc & 1 else -line.foot
    candidate.high = candidate.low + line.length
    is_too_fast = movement.pace > _FAST_KMH[roads.edges[start.edge].kind]
    is_abreast = -_ABREAST_M < line.foot < line.length + _ABREAST_M
    candidate.is_rival = entry.fit > _RIVAL_FIT and is_abreast and not is_too_fast
    candidate.weight = candidate.shift = candidate.shift_squared = candidate.astray_s = 0.0
    for origin in range(len(candidate.origins)):
        candidate.origins[origin] = 0.0

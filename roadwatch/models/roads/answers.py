"""Turns a track's hypotheses into one way and one limit for a reading."""

from math import inf, isnan, nan
from typing import Any

import numpy as np

from roadwatch.models.roads.compiling import inlined, shared, widened
from roadwatch.models.roads.geometry import position_at
from roadwatch.models.roads.limit_lookup import is_higher, limit_on
from roadwatch.models.roads.limits import NO_SOURCE, LimitTable
from roadwatch.models.roads.network import BRIDGE, FERRY, NONE, TUNNEL, RoadArrays
from roadwatch.models.roads.routing import STEP_BACK_M, Search, metres_between
from roadwatch.models.roads.tracks import KEPT, RIVALS, STEPS, Workspace
from roadwatch.telemetry.readings import Floats

DOUBT = 0.1  # the limit is raised until the chance that the true one is higher, or unknown, is below this
_OVER_KMH = 4.0
_WILD_M = 40.0  # a position that is this far out could hide an exit, so it gets no limit


@inlined
def leave_unmatched(match: Any) -> None:
    match.way = match.arc = match.kind = NONE
    match.along = match.lat = match.lon = match.limit = match.metres = nan
    match.way_id, match.confidence, match.limit_source = 0, 0.0, NO_SOURCE
    match.bridge = match.tunnel = match.ferry = False


@shared
def answer(roads: RoadArrays, limits: LimitTable, track: Any, settling: np.bool, work: Workspace, match: Any) -> None:
    """For the latest reading; or, when `settling`, for the oldest that waits, in the light of those since."""
    track.waiting -= settling
    age, shares = track.waiting if settling else 0, work.shares
    step = track.steps[(track.latest + STEPS - age) % STEPS]
    _look_back(track, age, shares)
    match.time, match.speed = step.time, step.speed
    leave_unmatched(match)
    best, confidence = _likeliest(roads, step, shares)
    if step.arc[best] != NONE:
        match.arc, match.along, match.confidence = step.arc[best], step.along[best], confidence
        _describe(roads, match)
        match.limit, match.limit_source = limit_on(roads, limits, match.arc, step)
        if confidence < 1 - DOUBT or _may_face_back(step, shares, match.arc):
            _give_benefit_of_doubt(roads, limits, step, shares, match)
        if step.pace > match.limit + _OVER_KMH:
            _presume_innocence(roads, limits, step, match)
        if step.error > _WILD_M:
            match.limit, match.limit_source = nan, NO_SOURCE
    _measure(roads, work.search, track.settled if settling else track.current, np.float64(step.longest), match)


@inlined
def _may_face_back(step: Any, shares: Floats, arc: int) -> bool:
    """A way may have another limit in the other direction."""
    for place in range(step.count):  # noqa: SIM110, since numba cannot compile `any` of a generator
        if (step.arc[place] ^ arc) & 1 and shares[0, place] > DOUBT / KEPT:
            return True
    return False


@inlined
def _describe(roads: RoadArrays, match: Any) -> None:
    edge = roads.edges[match.arc >> 1]
    match.way, match.way_id, match.kind = edge.way, roads.ways[edge.way].id, edge.kind
    match.bridge, match.tunnel, match.ferry = (
        edge.flags & BRIDGE != 0,
        edge.flags & TUNNEL != 0,
        edge.flags & FERRY != 0,
    )
    match.lat, match.lon = position_at(roads, match.arc, match.along)


@inlined
def _measure(roads: RoadArrays, search: Search, mark: Any, longest: float, match: Any) -> None:
    """The metres from the mark to the match, which becomes the mark."""
    arc, along = widened(mark.arc), np.float64(mark.along)
    mark.arc, mark.along = match.arc, match.along
    if not longest:
        return
    metres = metres_between(roads, search, arc, along, match.arc, match.along, longest)
    if -STEP_BACK_M < metres < 0:
        # Counting on from the furthest place keeps a wandering position from adding up to a distance.
        metres, mark.along = 0.0, along
    match.metres = metres if 0 <= metres <= longest else nan


@inlined
def _look_back(track: Any, age: int, shares: Floats) -> None:
    """Leave in `shares[0]` the chance of each hypothesis of an earlier step."""
    for place in range(KEPT):
        shares[0, place] = track.beliefs[place].weight
    for back in range(age):
        step, total = track.steps[(track.latest + STEPS - back) % STEPS], 0.0
        for origin in range(KEPT):
            shares[1, origin] = 0.0
        for place in range(step.count):
            share = shares[0, place]
            for origin in range(KEPT):
                shares[1, origin] += share * step.origins[place, origin]
        for origin in range(KEPT):
            total += shares[1, origin]
        for origin in range(KEPT):
            shares[0, origin] = shares[1, origin] * (1 / total)


@inlined
def _likeliest(roads: RoadArrays, step: Any, shares: Floats) -> tuple[int, float]:
    """The best hypothesis of the best way, and that way's chance."""
    for place in range(step.count):
        shares[1, place] = NONE if step.arc[place] == NONE else roads.edges[step.arc[place] >> 1].way
    best, best_chance = 0, -inf
    for place in range(step.count):
        chance = 0.0
        for other in range(step.count):
            chance += shares[0, other] if shares[1, other] == shares[1, place] else 0.0
        if chance > best_chance or (chance == best_chance and shares[0, place] > shares[0, best]):
            best, best_chance = place, chance
    return best, min(best_chance, 1.0)


@inlined
def _give_benefit_of_doubt(roads: RoadArrays, limits: LimitTable, step: Any, shares: Floats, match: Any) -> None:
    for place in range(step.count):
        shares[1, place], shares[2, place] = limit_on(roads, limits, widened(step.arc[place]), step)
    while True:
        chance, next_up = 0.0, NONE
        for place in range(step.count):
            if is_higher(shares[1, place], match.limit):
                chance += shares[0, place]
                if next_up == NONE or is_higher(shares[1, next_up], shares[1, place]):
                    next_up = place
        if chance < DOUBT:
            return
        match.limit, match.limit_source = shares[1, next_up], int(shares[2, next_up])


@inlined
def _presume_innocence(roads: RoadArrays, limits: LimitTable, step: Any, match: Any) -> None:
    """Over the limit, every road that the reading itself allows counts, however unlikely the route there seems.

    A vehicle that seems to speed beside a faster road is far more often on that road.
    """
    for place in range(RIVALS):
        arc = widened(step.rivals[place])
        if arc != NONE and roads.edges[arc >> 1].way != match.way:
            limit, source = limit_on(roads, limits, arc, step)
            # A smaller road with no tag, such as a slip road, is no likely excuse.
            if is_higher(limit, match.limit) and not (isnan(limit) and roads.edges[arc >> 1].kind > match.kind):
                match.limit, match.limit_source = limit, source

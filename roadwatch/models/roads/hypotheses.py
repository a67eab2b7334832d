"""Carries a vehicle's hypotheses from one reading to the next, along the roads that join them."""

from math import inf, isnan, pi, sqrt
from typing import Any

from roadwatch.models.roads.candidates import find_candidates
from roadwatch.models.roads.compiling import inlined, shared, widened
from roadwatch.models.roads.geometry import Frame, frame_at
from roadwatch.models.roads.likelihood import begin, follow
from roadwatch.models.roads.movement import Movement, movement_of
from roadwatch.models.roads.network import NONE, RoadArrays
from roadwatch.models.roads.routing import find_routes
from roadwatch.models.roads.tracks import CERTAIN, KEPT, OFF_ROAD, RIVALS, STEPS, Workspace
from roadwatch.telemetry.readings import Column

_LEAST_WEIGHT = 3e-4  # as a share of all
_TURN_BACK_PER_S = 0.0005
_DETOUR_M, _DETOUR_M_PER_S = 30.0, 2.0  # a route that is longer than the straight line by this is e times less likely
_UNLINKED = 1e-6  # the chance in a second of reaching a road by a link that the map lacks
_LEAVE_PER_S, _RETURN_PER_S = 2e-5, 0.01  # the chances of leaving the mapped roads, and of coming back
_OFF_ROAD_FIT, _OFF_ROAD_HEADING_FIT = 0.03, 0.2
_ASTRAY_M, _ASTRAY_S = 25.0, 15.0  # no receiver is so far out for so long: the vehicle is beside the road, not on it
_ASTRAY_FIT = 0.003
_RIVAL_M = 16.0  # an ordinary error can put the true road this much further away than the nearest


@shared
def advance(roads: RoadArrays, track: Any, reading: Any, work: Workspace) -> None:
    """Add a step to the track. The ring must have room for it."""
    frame = frame_at(reading.lat, reading.lon)
    movement = movement_of(track, reading, frame)
    count = find_candidates(roads, frame, movement, work)
    if movement.seconds:
        _follow_roads(roads, track, movement, frame, count, work)
    off_road = work.candidates[count]
    _weigh_off_road(track, movement, off_road)
    _weigh_candidates(track, movement, work.candidates, count)

    track.latest, track.waiting = (track.latest + 1) % STEPS, track.waiting + 1
    step = track.steps[track.latest]
    step.time, step.speed, step.longest = reading.time, reading.speed, movement.longest
    step.utc_offset, step.vehicle_class = reading.utc_offset, reading.vehicle_class
    _note_rivals(step, movement, work.candidates, count)
    _keep_best(track, step, work.candidates, count)
    step.error = sqrt(track.beliefs[1].error_east ** 2 + track.beliefs[1].error_north ** 2) if step.count > 1 else inf
    track.time, track.lat, track.lon = reading.time, reading.lat, reading.lon
    track.surplus = (movement.straight - movement.driven) / movement.seconds if movement.seconds else 0.0
    track.speed, track.heading = reading.speed, reading.heading


@inlined
def _follow_roads(roads: RoadArrays, track: Any, movement: Movement, frame: Frame, count: int, work: Workspace) -> None:
    """Weigh each pair of a hypothesis and a candidate. Hypotheses on one arc share one search."""
    step, targets, best = track.steps[track.latest], work.search.targets, 0.0
    for first in range(1, step.count):
        arc, furthest, is_first = widened(step.arc[first]), 0.0, True
        for origin in range(1, step.count):
            if step.arc[origin] == arc:
                furthest, is_first = max(furthest, step.along[origin]), is_first and origin >= first
        if not is_first:
            continue
        length = roads.edges[arc >> 1].metres
        longest = movement.longest - (length - furthest)
        wanted = _list_targets(work.candidates, count, arc, furthest, length, longest, targets)
        if wanted:
            find_routes(roads, work.search, arc, wanted, frame, longest)
        for origin in range(first, step.count):
            if step.arc[origin] == arc:
                for index in range(count):
                    candidate = work.candidates[index]
                    _weigh_pair(track, origin, length, candidate, movement, targets, _LEAST_WEIGHT * best)
                    best = max(best, candidate.weight * candidate.fit)


@inlined
def _list_targets(
    candidates: Column, count: int, arc: int, along: float, length: float, longest: float, targets: Column
) -> int:
    """The candidates' arcs that need a search from a place, once each."""
    wanted = 0
    for index in range(count):
        candidate = candidates[index]
        candidate.target, nearest = NONE, candidate.foot + max(candidate.low, min(candidate.high, 0.0))
        comes_round = candidate.arc == arc and along - nearest > length / 2
        if nearest > longest or (candidate.arc >> 1 == arc >> 1 and not comes_round):
            continue
        target = 0
        while target < wanted and targets[target].arc != candidate.arc:
            target += 1
        if target == wanted:
            targets[target].arc, targets[target].along, wanted = candidate.arc, nearest, wanted + 1
        candidate.target = target
    return wanted


@inlined
def _weigh_pair(
    track: Any, origin: int, length: float, candidate: Any, movement: Movement, targets: Column, least: float
) -> None:
    step, belief = track.steps[track.latest], track.beliefs[origin]
    arc, along, prior = step.arc[origin], step.along[origin], float(belief.weight)
    if candidate.target != NONE and targets[candidate.target].metres < inf:
        route = length - along + targets[candidate.target].metres + candidate.foot
        if targets[candidate.target].turns_back:
            prior *= _TURN_BACK_PER_S * movement.seconds
    elif candidate.arc == arc:
        route = candidate.foot - along
    elif candidate.arc == arc ^ 1:
        # It may have turned anywhere that leaves the distance driven about right.
        route = max(abs(length - candidate.foot - along), min(movement.driven, length - along + candidate.foot))
        prior *= _TURN_BACK_PER_S * movement.seconds
    else:
        return
    detour = max(route - movement.straight, 0.0)
    prior /= (1 + detour / (_DETOUR_M + _DETOUR_M_PER_S * movement.seconds) / 2) ** 2
    weight = follow(belief, candidate, movement, route, prior, least / candidate.fit)
    candidate.origins[origin] += weight
    if belief.error_east**2 + belief.error_north**2 > _ASTRAY_M**2:
        candidate.astray_s += weight * (belief.astray_s + min(movement.seconds, _ASTRAY_S / 2))


@inlined
def _along_density(movement: Movement) -> float:
    """What a hypothesis that predicts nothing of the distance driven is credited with, to be weighed with the rest."""
    return 0.5 / sqrt(2 * pi * (movement.error_variance + movement.driven_variance))


@inlined
def _weigh_off_road(track: Any, movement: Movement, off_road: Any) -> None:
    fit = _OFF_ROAD_FIT * (1.0 if isnan(movement.east) else _OFF_ROAD_HEADING_FIT)
    fit *= _along_density(movement) / sqrt(2 * pi * movement.error_variance)
    off_road.weight = 0.0
    for origin in range(KEPT):
        if not movement.seconds:
            chance = 0.02 if origin == OFF_ROAD else 0.0
        else:
            chance = track.beliefs[origin].weight * (1.0 if origin == OFF_ROAD else _LEAVE_PER_S * movement.seconds)
        off_road.origins[origin] = fit * chance
        off_road.weight += fit * chance


@inlined
def _weigh_candidates(track: Any, movement: Movement, candidates: Column, count: int) -> None:
    """Add the ways onto a candidate that follow no road, and then what the reading says of the road itself."""
    returning, unlinked, best = 1.0, 0.0, 0.0
    if movement.seconds:
        returning = track.beliefs[OFF_ROAD].weight * min(_RETURN_PER_S * movement.seconds, 0.5)
        unlinked = _UNLINKED * movement.seconds**2
    prior = (returning + unlinked) * _along_density(movement)
    for index in range(count):
        best = max(best, candidates[index].weight * candidates[index].fit)
    for index in range(count):
        candidate = candidates[index]
        if prior * candidate.fit > _LEAST_WEIGHT * best:
            weight = begin(candidate, prior)
            candidate.astray_s += weight * (_ASTRAY_S if movement.seconds else 0.0)
            candidate.origins[OFF_ROAD] += weight * returning / (returning + unlinked)
            for origin in range(KEPT):
                candidate.origins[origin] += weight * unlinked / (returning + unlinked) * track.beliefs[origin].weight
        candidate.rank = 0.0
        if candidate.weight > 0:
            candidate.rank = candidate.weight * candidate.fit
            if abs(candidate.left) > _ASTRAY_M and candidate.astray_s >= 0.99 * _ASTRAY_S * candidate.weight:
                candidate.rank *= _ASTRAY_FIT


@inlined
def _keep_best(track: Any, step: Any, candidates: Column, count: int) -> None:
    """`candidates[count]` is the hypothesis of no road."""
    total = candidates[count].weight
    for index in range(count):
        total += candidates[index].rank
    step.count, step.arc[OFF_ROAD] = 1, NONE
    track.beliefs[OFF_ROAD].weight = max(candidates[count].weight / total, 1e-30)
    _note_origins(step, OFF_ROAD, candidates[count])
    for place in range(1, KEPT):
        best = 0
        for index in range(1, count):
            best = index if candidates[index].rank > candidates[best].rank else best
        candidate, belief = candidates[best], track.beliefs[place]
        if not count or candidate.rank <= _LEAST_WEIGHT * total:
            for unused in range(place, KEPT):
                track.beliefs[unused].weight = 0.0
            return
        shift = min(max(candidate.shift / candidate.weight, candidate.low), candidate.high)
        belief.weight, belief.east, belief.north = candidate.rank / total, candidate.east, candidate.north
        belief.variance = max(candidate.shift_squared / candidate.weight - shift**2, 0.05)
        belief.error_east = -candidate.left * candidate.north - shift * candidate.east
        belief.error_north = candidate.left * candidate.east - shift * candidate.north
        belief.astray_s = candidate.astray_s / candidate.weight
        step.count, step.arc[place], step.along[place] = place + 1, candidate.arc, candidate.foot + shift
        _note_origins(step, place, candidate)
        candidate.rank = 0.0


@inlined
def _note_rivals(step: Any, movement: Movement, candidates: Column, count: int) -> None:
    step.pace = movement.pace
    for place in range(RIVALS):
        step.rivals[place] = NONE
    for index in range(count):
        if not candidates[index].is_rival or abs(candidates[index].left) > abs(candidates[0].left) + _RIVAL_M:
            continue
        for place in range(RIVALS):
            if step.rivals[place] == NONE or step.rivals[place] == candidates[index].arc:
                step.rivals[place] = candidates[index].arc
                break


@inlined
def _note_origins(step: Any, place: int, candidate: Any) -> None:
    scale = CERTAIN / candidate.weight
    for origin in range(KEPT):
        step.origins[place, origin] = int(candidate.origins[origin] * scale + 0.5)

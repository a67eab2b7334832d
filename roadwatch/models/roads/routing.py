"""A* search over the network, in a table of fixed size that bounds its work."""

from math import inf
from typing import NamedTuple

import numpy as np

from roadwatch.models.roads.compiling import inlined, shared, widened
from roadwatch.models.roads.geometry import Frame, distance, frame_at, position_at, start_node
from roadwatch.models.roads.network import NO_BACKWARD, NO_FORWARD, NONE, RoadArrays
from roadwatch.telemetry.readings import Column

# A visit belongs to the search whose `number` it bears, so the table is never cleared.
_VISIT = np.dtype(
    [("number", "i8"), ("cost", "f8"), ("metres", "f8"), ("node", "i4"), ("arc", "i4"), ("done", "?")], align=True
)
_QUEUED = np.dtype([("priority", "f8"), ("visit", "i8")])
_TARGET = np.dtype([("arc", "i8"), ("along", "f8"), ("metres", "f8"), ("turns_back", "?")], align=True)
STEP_BACK_M = 30.0  # a standing vehicle's position wanders this far
_SLACK_M = 120.0  # targets lie close together, so one that is this much further than another is no rival to it


class Search(NamedTuple):
    visits: Column  # a hash table by node
    queue: Column  # a binary heap
    targets: Column  # the caller gives `arc` and `along`, and gets the `metres` to the arc's start
    number: Column  # of the latest search


def new_search(most_nodes: int, most_targets: int = 1) -> Search:
    size = 2 << (most_nodes - 1).bit_length()
    return Search(
        np.zeros(size, _VISIT), np.zeros(size, _QUEUED), np.zeros(most_targets, _TARGET), np.zeros(1, np.int64)
    )


@inlined
def _visit_of(search: Search, node: int) -> int:
    """The node's place in the table, or the free one that it would take."""
    mask = len(search.visits) - 1
    place = (node * 2_654_435_761 >> 8) & mask
    while search.visits[place].number == search.number[0] and search.visits[place].node != node:
        place = (place + 1) & mask
    return place


@inlined
def arc_before(roads: RoadArrays, search: Search, arc: int) -> int:
    """On the route that the latest search found to `arc`."""
    return widened(search.visits[_visit_of(search, start_node(roads.edges, arc))].arc)


@inlined
def _push(queue: Column, size: int, priority: float, visit: int) -> None:
    while size and queue[(size - 1) >> 1].priority > priority:
        queue[size] = queue[(size - 1) >> 1]
        size = (size - 1) >> 1
    queue[size].priority, queue[size].visit = priority, visit


@inlined
def _drop_first(queue: Column, last: int) -> None:
    place = 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        if child + 1 < last and queue[child + 1].priority < queue[child].priority:
            child += 1
        if queue[child].priority >= queue[last].priority:
            break
        queue[place] = queue[child]
        place = child
    queue[place] = queue[last]


@shared
def find_routes(roads: RoadArrays, search: Search, arc: int, count: int, goal: Frame, longest: float) -> None:
    """Search from the end of `arc` for the first `count` targets, which lie around `goal`.

    A target that no route reaches within `longest` metres is left with infinite `metres`.
    """
    visits, queue, targets, wanted = search.visits, search.queue, search.targets, 0
    for index in range(count):
        targets[index].metres = inf
        wanted += targets[index].along <= longest
    if not wanted:
        return
    search.number[0] += 1
    number, origin = search.number[0], start_node(roads.edges, arc ^ 1)
    place = _visit_of(search, origin)
    here = visits[place]
    here.number, here.node, here.arc, here.cost, here.metres, here.done = number, origin, arc, 0.0, 0.0, False
    queue[0].priority, queue[0].visit = 0.0, place
    queued, room, give_up = 1, len(visits) // 2, inf
    while queued and queue[0].priority <= give_up:
        here = visits[queue[0].visit]
        queued -= 1
        _drop_first(queue, queued)
        if here.done:
            continue
        here.done = True
        for index in range(count):
            target = targets[index]
            if target.along <= longest and start_node(roads.edges, target.arc) == here.node:
                target.metres, target.turns_back = here.metres, target.arc == here.arc ^ 1
                give_up = min(give_up, here.cost + 2 * target.along + _SLACK_M)
                wanted -= 1
        if not wanted:
            return
        for index in range(roads.nodes[here.node].first_exit, roads.nodes[here.node].end_exit):
            way_out = roads.exits[index]
            metres, cost = here.metres + way_out.metres, here.cost + way_out.cost
            if metres > longest or way_out.arc == here.arc ^ 1 or not room:
                continue
            remaining = distance(goal, roads.nodes[way_out.node].lat, roads.nodes[way_out.node].lon)
            place = _visit_of(search, way_out.node)
            there = visits[place]
            if metres + remaining > longest + _SLACK_M / 2 or (there.number == number and there.cost <= cost):
                continue
            there.number, there.node, there.arc, there.done = number, way_out.node, way_out.arc, False
            there.cost, there.metres = cost, metres
            _push(queue, queued, cost + remaining, place)
            queued, room = queued + 1, room - 1


@shared
def metres_between(
    roads: RoadArrays, search: Search, arc: int, along: float, to_arc: int, to_along: float, longest: float
) -> float:
    """Along the road from one place to another: negative for a step back on one arc, and infinite with no route."""
    if arc == NONE or to_arc == NONE:
        return inf
    length: float = roads.edges[arc >> 1].metres
    if to_arc == arc ^ 1:
        return abs(length - to_along - along)
    is_one_way = roads.edges[arc >> 1].flags & (NO_FORWARD | NO_BACKWARD)
    if to_arc == arc and along - to_along < (STEP_BACK_M if is_one_way else max(STEP_BACK_M, length / 2)):
        return to_along - along
    target = search.targets[0]
    target.arc, target.along = to_arc, to_along
    lat, lon = position_at(roads, to_arc, to_along)
    find_routes(roads, search, arc, widened(1), frame_at(lat, lon), longest - (length - along))
    metres: float = length - along + target.metres + to_along
    return metres

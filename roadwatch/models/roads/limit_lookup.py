"""The limit on one arc, for one vehicle at one time."""

from math import isnan, nan
from typing import Any

import numpy as np

from roadwatch.models.roads.compiling import inlined
from roadwatch.models.roads.limit_tags import UNTAGGED
from roadwatch.models.roads.limits import CORRECTED, DEFAULT, NO_SOURCE, TAGGED, VEHICLE_CLASSES, LimitTable
from roadwatch.models.roads.network import NONE, UNITS_PER_DEGREE, RoadArrays
from roadwatch.models.roads.weekly_hours import DAY_MINUTES, WEEK_MINUTES

_CLASS_COUNT = len(VEHICLE_CLASSES)
_EPOCH_MINUTE = 3 * DAY_MINUTES  # 1970 began on a Thursday
_BEHIND_SUN, _AHEAD_OF_SUN = 90.0, 210.0  # minutes: how far clocks stray from solar time, with summer time


@inlined
def is_higher(limit: float, other: float) -> bool:
    """An unknown limit is the highest of all, since it accuses nobody."""
    return not isnan(other) and not limit <= other


@inlined
def limit_on(roads: RoadArrays, table: LimitTable, arc: int, step: Any) -> tuple[float, int]:
    """The limit and its source. `step` gives the time, its offset from UTC and the class of vehicle."""
    if arc == NONE:
        return nan, NO_SOURCE
    edge = roads.edges[arc >> 1]
    way = roads.ways[edge.way]
    if len(table.corrected_ways):
        place = _place_of(table.corrected_ways, way.id)
        if table.corrected_ways[place] == way.id:
            return table.corrections[place], CORRECTED
    # The local time is a span of minutes, which is one moment where the time zone is known.
    earliest, span = (step.time + step.utc_offset) / 60, 0.0
    if isnan(earliest):
        earliest, span = step.time / 60 + 4 * way.west / UNITS_PER_DEGREE - _BEHIND_SUN, _BEHIND_SUN + _AHEAD_OF_SUN
    week = (way.limits * 2 + (arc & 1)) * _CLASS_COUNT + step.vehicle_class
    first, end = table.starts[week], table.starts[week + 1]
    highest, source = 0.0, NO_SOURCE
    for index in range(first, end):
        change = table.changes[index]
        if end - first > 1:
            lasts = (table.changes[index + 1].minute if index + 1 < end else WEEK_MINUTES) - change.minute
            since = np.mod(earliest + _EPOCH_MINUTE - change.minute, WEEK_MINUTES)
            if since >= lasts and since + span < WEEK_MINUTES:
                continue
        limit = table.defaults[edge.kind] if change.limit == UNTAGGED else change.limit
        if is_higher(limit, highest):
            highest, source = limit, NO_SOURCE if isnan(limit) else DEFAULT if change.limit == UNTAGGED else TAGGED
    return highest, source


@inlined
def _place_of(ids: Any, wanted: int) -> int:
    low, high = 0, len(ids) - 1
    while low < high:
        middle = (low + high) // 2
        if ids[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low

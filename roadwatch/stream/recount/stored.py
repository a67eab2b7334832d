"""Reads what the store holds of one vehicle, around the time that is to be counted again."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.stint import STINT_S
from roadwatch.store.series import Series
from roadwatch.telemetry.events import Alert, Trip, last_revisions
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.spans import Span, hull, joined
from roadwatch.telemetry.units import DAY_S, HOUR_S

# Detectors learn about a vehicle's sensors as it drives, so they are given this many readings on either side.
CONTEXT_ROWS = 20_000
CONTEXT_S = 7 * DAY_S
_REACHES_S = (0, 6 * HOUR_S, 36 * HOUR_S, CONTEXT_S)  # it reads further until there are enough
TICK_S = 1e-6  # the stores' resolution


class StoredPast(NamedTuple):
    """Drivers are keys."""

    window: Span  # what may be changed; the readings before it only prepare the detectors
    readings: Readings  # in time order, and with any repeats
    alerts: list[Alert]
    trips: list[Trip]


def reach_of(record: Alert | Trip, trip_gap_s: float) -> Span:
    """The time that a record takes up. For one that is still open, as far as it may have got."""
    start = record.start.timestamp()
    if record.end:
        return Span(start, record.end.timestamp())
    return Span(start, start + record.driving_s + STINT_S + trip_gap_s if isinstance(record, Trip) else inf)


def read_past(
    stores: Sequence[Series], group: str, device: str, wanted: Span, trip_gap_s: float, *, with_sequel: bool
) -> StoredPast:
    """The span, with the whole of every trip and episode that it touches. `with_sequel` adds what followed."""
    around = wanted.widened(CONTEXT_S)
    alerts = last_revisions(alert for store in stores for alert in store.records(Alert, group, device, *around))
    trips = last_revisions(trip for store in stores for trip in store.records(Trip, group, device, *around))
    episodes: list[Alert | Trip] = [*trips, *(alert for alert in alerts if alert.end and "source" in alert.evidence)]
    busy = joined(reach_of(record, trip_gap_s).widened(trip_gap_s / 2) for record in episodes)
    wanted = wanted.widened(trip_gap_s)
    core = hull([wanted, *(span for span in busy if span.overlaps(wanted))])

    def read(since: float, until: float) -> list[Readings]:
        return [chunk for store in stores for chunk in store.readings(group, device, since, until)]

    before = after = Readings.concat([])
    for near_s, far_s in pairwise(_REACHES_S):
        if len(before) < CONTEXT_ROWS:
            before = _in_order([*read(core.first - far_s, core.first - near_s), before])
        if with_sequel and len(after) < CONTEXT_ROWS:
            after = _in_order([after, *read(core.last + near_s, core.last + far_s)])
    end = core.last + CONTEXT_S * with_sequel
    if len(after) >= CONTEXT_ROWS:
        end = after.time[CONTEXT_ROWS - 1]
    end = max(core.last, min([end, *(span.first for span in busy if span.first < end <= span.last)]))  # no half trip
    parts = [before[-CONTEXT_ROWS:], *read(*core), after[after.time < end]]
    return StoredPast(Span(core.first, end - TICK_S), _in_order(parts), alerts, trips)


def _in_order(parts: Iterable[Readings]) -> Readings:
    readings = Readings.concat([part for part in parts if len(part)])
    return readings if (np.diff(readings.time) >= 0).all() else readings.in_time_order()

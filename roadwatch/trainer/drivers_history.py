"""A recording, with the alerts and trips that the engine found in it, as each driver's local hours."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from roadwatch.models.drivers.hours import SPEED_BINS, SPEED_STEP, Hour, Stretch
from roadwatch.models.drivers.periods import HOUR_S, Calendar
from roadwatch.models.driving.kinds import behaviour
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Readings, is_present

STRETCH_S = 300  # as in the worker

Revised = TypeVar("Revised", Alert, Trip)


def latest(records: Sequence[Revised]) -> list[Revised]:
    """Each alert or trip once, in its last revision."""
    return list({record.id: record for record in sorted(records, key=lambda record: record.revision)}.values())


def driver_hours(
    readings: Readings, alerts: Sequence[Alert], trips: Sequence[Trip], calendar: Calendar
) -> dict[str, list[Hour]]:
    """In time order. What lies outside every trip is a long standstill, and is left out."""
    history: dict[str, list[Hour]] = defaultdict(list)
    for driver, stretch in sorted(_stretches(readings, alerts, trips), key=lambda pair: pair[1].start):
        hours, when = history[driver], calendar.hour(stretch.start)
        if not hours or hours[-1].when != when:
            hours.append(Hour.after(hours[-1] if hours else None, when))
        hours[-1].add(stretch)
    return dict(sorted(history.items()))


def _trip_of(time: Any, device: Any, trips: Sequence[Trip]) -> Any:
    """The place in `trips` of the trip that each row is part of, or -1."""
    found = np.full(len(time), -1)
    by_device = defaultdict(list)
    for place, trip in enumerate(trips):
        by_device[trip.device].append((trip.start.timestamp(), trip.end.timestamp() if trip.end else np.inf, place))
    for name, rows in pd.Series(time).groupby(device, sort=False).indices.items():
        if name in by_device:
            starts, ends, places = np.array(sorted(by_device[str(name)])).T
            times = np.round(time[rows], 6)  # as a datetime holds them
            begun = np.searchsorted(starts, times, side="right") - 1
            found[rows] = np.where((begun >= 0) & (times <= ends[begun]), places[begun], -1)
    return found


def _stretches(readings: Readings, alerts: Sequence[Alert], trips: Sequence[Trip]) -> list[tuple[str, Stretch]]:
    trip = _trip_of(readings.time, readings.device, trips)
    rows = np.flatnonzero(trip >= 0)
    if not len(rows):
        return []
    rows = rows[np.lexsort((readings.time[rows], trip[rows]))]
    trip, time, speed, area = trip[rows], readings.time[rows], *(readings.column(n)[rows] for n in ("speed", "area"))
    slot = time // STRETCH_S
    is_first = np.concatenate([[True], (trip[1:] != trip[:-1]) | (slot[1:] != slot[:-1])])
    first, stretch_of = np.flatnonzero(is_first), np.cumsum(is_first) - 1

    known = ~np.isnan(speed)
    cells = stretch_of[known] * SPEED_BINS + np.minimum(speed[known] // SPEED_STEP, SPEED_BINS - 1).astype(int)
    speed_counts = np.bincount(cells, minlength=len(first) * SPEED_BINS).reshape(-1, SPEED_BINS)
    last_named = np.maximum.reduceat(np.where(is_present(area), np.arange(len(area)), -1), first)
    happened = _alerts_by_slot(alerts, trips)

    stretches = []
    for place, start, end, counts, speed_sum, top, name in zip(
        trip[first].tolist(),
        time[first].tolist(),
        np.maximum.reduceat(time, first).tolist(),
        speed_counts.tolist(),
        np.add.reduceat(np.where(known, speed, 0), first).tolist(),
        np.fmax.reduceat(speed, first).tolist(),
        np.append(area, np.array([None]))[last_named].tolist(),
        strict=True,
    ):
        within, n_speeds = happened.get((place, start // STRETCH_S), ()), sum(counts)
        stretch = Stretch(
            start=start,
            readings=n_speeds,
            mean_speed=speed_sum / n_speeds if n_speeds else None,
            max_speed=top if n_speeds else None,
            speed_counts=tuple(counts),
            hours_driven=(end - trips[place].start.timestamp()) / HOUR_S,
            area=name,
            road_state="icy" if any(alert.kind == "ice_ahead" for alert in within) else "normal",
            alerts=tuple(filter(None, map(behaviour, within))),
        )
        stretches.append((trips[place].driver or trips[place].device, stretch))
    return stretches


def _alerts_by_slot(alerts: Sequence[Alert], trips: Sequence[Trip]) -> dict[tuple[int, float], list[Alert]]:
    times = np.array([alert.start.timestamp() for alert in alerts])
    places = _trip_of(times, np.array([alert.device for alert in alerts], dtype=object), trips)
    found = defaultdict(list)
    for alert, place, slot in zip(alerts, places.tolist(), (times // STRETCH_S).tolist(), strict=True):
        found[place, slot].append(alert)
    return found

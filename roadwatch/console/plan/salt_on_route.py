"""Gathers what the estimate of a route's salt needs: its treatments, the rain since, a measured freezing point."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from roadwatch.console.core import Console, Group
from roadwatch.console.plan.log import Entry
from roadwatch.models.pavement.prospects import Prospect
from roadwatch.models.pavement.salt import SaltLeft, Spreading, salt_left
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.events import StationStatus
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

SALT_COUNTS_S = DAY_S
_SENSOR_SETTLES_S = 30 * 60  # a status gives the highest freezing point of this long
_UNMEASURED_MM_H = 1.0  # taken to fall where a sensor tells the kind of precipitation, but no amount
_NOTHING_FALLS = (None, "none", "fog")
_READ_AGAIN_S = 30


def salt_on_route(
    console: Console,
    group: Group,
    entries: Sequence[Entry],
    statuses: Sequence[StationStatus],
    prospects: Sequence[Prospect],
) -> SaltLeft | None:
    """None for a route that has no recent treatment, or whose mark has been taken off since."""
    spreadings: list[Spreading] = []
    for entry in entries:
        done = (entry.start or entry.time).timestamp()
        if entry.kind == "unmarked":
            spreadings.clear()
        elif entry.kind == "treatment" and group.now - SALT_COUNTS_S < done <= group.now:
            marked_until = entry.time.timestamp() + (entry.marked_hours or 0) * HOUR_S
            if entry.dose or group.now < marked_until:
                spreadings.append(Spreading(done, entry.dose, marked_until))
    if not spreadings:
        return None
    settled = max(each.time for each in spreadings) + _SENSOR_SETTLES_S
    measured = [
        status.freezing_point
        for status in statuses
        if status.surface_state != "dry"  # a sensor finds salt only once it has dissolved
        if status.freezing_point is not None and status.last_reading and status.last_reading.timestamp() >= settled
    ]

    def rain_since(since: float) -> float | None:
        gauges = (_rainfall(console, group, status.station) for status in statuses)
        return max((round(float(mm[times > since].sum()), 1) for times, mm in gauges if len(times)), default=None)

    watch_chance = group.settings.plan.watch_chance
    salt = salt_left(spreadings, rain_since, max(measured, default=None), prospects, group.now, watch_chance)
    # Once salt is gone and no ice threatens, there is nothing to say of it.
    is_spent = salt.g_m2 is not None and salt.g_m2 < 0.5 and group.now - salt.treated.timestamp() > DAY_S / 2
    return None if is_spent else salt


def _rainfall(console: Console, group: Group, station: str) -> tuple[Floats, Floats]:
    version = (group.now // 300, time.monotonic() // _READ_AGAIN_S)
    return console.remembered(("rain", group.name, station), version, partial(_read_rainfall, console, group, station))


def _read_rainfall(console: Console, group: Group, station: str) -> tuple[Floats, Floats]:
    """The times of the last day's readings of precipitation, and the mm since the reading before each."""
    try:
        chunks = list(console.series.readings(group.name, station, group.now - SALT_COUNTS_S, group.now + 1))
    except StoreUnavailableError:
        chunks = []
    readings = Readings.concat(chunks)
    amount, kinds = readings.column("precipitation"), readings.column("precipitation_type").tolist()
    by_kind = [np.nan if kind is None else 0 if kind in _NOTHING_FALLS else _UNMEASURED_MM_H for kind in kinds]
    rate = np.where(np.isnan(amount), by_kind, amount)
    times, rate = readings.time[~np.isnan(rate)], rate[~np.isnan(rate)]
    if not len(times) or group.now - times[-1] > 2 * HOUR_S:  # a gauge that has stopped tells nothing of the rain
        return times[:0], rate[:0]
    return times, rate * np.minimum(np.diff(times, prepend=times[0]), HOUR_S) / HOUR_S

"""A vehicle's stored readings around its alerts. An alert's own trace holds only some seconds of a long episode."""

from collections.abc import Sequence

import numpy as np

from roadwatch.console.core import Console, Group
from roadwatch.models.driving.geometry import offset
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import DAY_S

MARGIN_S = 120.0  # before and after an alert; a slow tracker has a reading or two in it
_WORST_ACCURACY_M = 100
_JUMP_KMH = 250  # faster than this, the receiver moved and not the vehicle
_FIX_EVERY_S = 5  # between closer fixes, their noise would swamp the speed


def is_episode(alert: Alert) -> bool:
    """Whether a vehicle's alert is of a kind that can last for minutes."""
    return alert.kind == "speeding" or alert.kind in ABOUT_THE_VEHICLE or alert.evidence.get("source") == "rule"


def episode_span(alert: Alert, now: float) -> tuple[float, float]:
    """Up to its first day, since a fault can last for months."""
    start = alert.start.timestamp()
    return start, max(start, min(alert.end.timestamp() if alert.end else now, start + DAY_S))


def readings_around(console: Console, group: Group, alerts: Sequence[Alert]) -> Readings:
    """Of one vehicle's alerts. There are none while the store is out of reach, and the page makes do with the trace."""
    if not alerts:
        return Readings.concat([])
    starts, ends = zip(*(episode_span(alert, group.now) for alert in alerts), strict=True)
    try:
        chunks = console.series.readings(group.name, alerts[0].device, min(starts) - MARGIN_S, max(ends) + MARGIN_S)
        return Readings.concat(list(chunks))
    except StoreUnavailableError:
        return Readings.concat([])


def fixes(readings: Readings) -> Readings:
    """The usable positions, some seconds apart."""
    lat, lon = readings.column("lat"), readings.column("lon")
    usable = readings[(np.abs(lat) + np.abs(lon) > 0) & ~(readings.column("accuracy") > _WORST_ACCURACY_M)]
    return usable[np.unique(usable.time // _FIX_EVERY_S, return_index=True)[1]]


def speed_from_positions(readings: Readings) -> tuple[Floats, Floats]:
    """The time halfway between each two fixes, and the km/h that they show, or NaN for a jump."""
    known = fixes(readings)
    lat, lon, time = known.column("lat"), known.column("lon"), known.time
    metres = [offset(*step)[2] for step in zip(lat[:-1], lon[:-1], lat[1:], lon[1:], strict=True)]
    speed = 3.6 * np.array(metres) / np.diff(time)
    return (time[:-1] + time[1:]) / 2, np.where(speed > _JUMP_KMH, np.nan, speed)

"""Checks of the times of readings, and of devices' own alerts, live or in replay."""

from collections.abc import Iterator
from typing import Any

import msgspec

from roadwatch.telemetry.events import Alert, event_id
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.wire import is_id

EARLIEST_TIME = 631_152_000.0  # 1990; a clock that was never set says 1970, or 1980 in a GPS receiver
LATEST_TIME = 7_258_118_400.0  # 2200; InfluxDB's times end in 2262
MAX_AHEAD_S = 300.0
MAX_ALERT_BYTES = 32_000  # InfluxDB's strings end at 64 kB
MAX_EVIDENCE_DEPTH = 8
MAX_REVISION = 1 << 31


def impossible_times(readings: Readings) -> Iterator[tuple[Mask, str]]:
    """The rows that cannot be stored, with the reason for each lot."""
    if (unset := ~(readings.time >= EARLIEST_TIME)).any():
        yield unset, "its time is before 1990: set the device's clock"
    if (absurd := readings.time >= LATEST_TIME).any():
        yield absurd, "its time is after 2199: check the device's clock, and the unit of its times"


def wrong_clocks(readings: Readings, wall_time: float) -> Iterator[tuple[Mask, str]]:
    """The rows to leave out of a recording, which is still there to be read again."""
    yield from impossible_times(readings)
    if (ahead := (readings.time > wall_time + MAX_AHEAD_S) & (readings.time < LATEST_TIME)).any():
        yield ahead, "its time is over 5 minutes ahead: check the device's clock and time zone"


def alert_fault(alert: Alert, group: str) -> str | None:
    """Why a device's alert cannot be taken. One that the journal or a store choked on would block all behind it."""
    if not (is_id(alert.device) and is_id(alert.kind)) or alert.group != group:
        return "with a bad device or kind, or of another group"
    if not all(time.tzinfo and 0 <= time.timestamp() < 9e9 for time in (alert.start, alert.end or alert.start)):
        return "whose time has no zone, or is impossible"
    if alert.id != event_id(alert.group, alert.device, alert.kind, alert.start, alert.detail):
        return "whose id is not the hash of its group, device, kind, detail and start"
    if not 0 <= alert.revision < MAX_REVISION or abs(alert.lat or 0) > 90 or abs(alert.lon or 0) > 180:
        return "whose revision or position is impossible"
    if len(msgspec.json.encode(alert)) > MAX_ALERT_BYTES:
        return f"that is larger than {MAX_ALERT_BYTES:,} bytes"
    if not _is_storable(alert.evidence, MAX_EVIDENCE_DEPTH):
        return f"whose evidence is nested over {MAX_EVIDENCE_DEPTH} deep, or has a whole number beyond 64 bits"
    return None


def _is_storable(value: Any, depth: int) -> bool:
    if type(value) is dict:
        value = list(value.values())
    if type(value) is list:
        return depth > 0 and all(type(item) is float or _is_storable(item, depth - 1) for item in value)
    return type(value) is not int or abs(value) < 1 << 63

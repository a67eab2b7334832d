"""Stores the events of which only the newest is kept: statuses, forecasts, rules and quarantine counts."""

import sqlite3
from collections.abc import Iterable

import msgspec

from roadwatch.telemetry.events import (
    DeviceRemoved,
    DeviceStatus,
    Event,
    Forecast,
    ModelStatus,
    Quarantined,
    Rules,
    StationStatus,
    Training,
)

MINED_RULES = "mined"
_ABOUT_A_DEVICE = ("station", "vehicle", "feed", StationStatus.__name__, Forecast.__name__)


def rules_key(driver: str | None) -> str:
    return MINED_RULES if driver is None else f"tree:{driver}"


def store_latest(sql: sqlite3.Connection, group: str, events: Iterable[Event], wall: float) -> None:
    """A worker's events come in order, so the last of each key wins, even if its clock has gone back."""
    newest: dict[tuple[str, str], Event | None] = {}  # None for a row to delete
    for event in events:
        match event:
            case DeviceStatus():
                newest[event.source, event.device] = event
            case StationStatus() | Forecast():
                newest[type(event).__name__, event.station] = event
            case ModelStatus() | Training():
                newest[type(event).__name__, event.kind] = event
            case Rules():
                newest[Rules.__name__, rules_key(event.driver)] = event
            case DeviceRemoved():
                newest |= {(stored_as, event.device): None for stored_as in _ABOUT_A_DEVICE}
    sql.executemany(
        "DELETE FROM latest WHERE (grp, type, key) = (?, ?, ?)",
        [(group, *key) for key, event in newest.items() if event is None],
    )
    sql.executemany(
        """INSERT INTO latest VALUES (?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET stored = excluded.stored, body = excluded.body""",
        [(group, *key, wall, msgspec.msgpack.encode(event)) for key, event in newest.items() if event is not None],
    )


def store_quarantined(sql: sqlite3.Connection, group: str, events: list[Quarantined], wall: float) -> None:
    sql.executemany(
        """INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        time = excluded.time, stored = excluded.stored, count = count + excluded.count, sample = excluded.sample""",
        [(group, e.device, e.reason, e.time.timestamp(), wall, e.count, e.sample) for e in events],
    )

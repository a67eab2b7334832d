"""Stores the events of which only the newest is kept: statuses, forecasts, rules and quarantine counts."""

import sqlite3
from collections import defaultdict
from typing import Any

import msgspec

from roadwatch.telemetry.events import DeviceStatus, Forecast, ModelStatus, Quarantined, Rules, StationStatus

MINED_RULES = "mined"
EventsByType = defaultdict[type, list[Any]]


def rules_key(driver: str | None) -> str:
    return MINED_RULES if driver is None else f"tree:{driver}"


def store_latest(sql: sqlite3.Connection, group: str, by_type: EventsByType, wall: float) -> None:
    """A worker's events come in order, so the last of each key wins, even if a new run has set its clock back."""
    newest = {
        **{(event.source, event.device): event for event in by_type[DeviceStatus]},
        **{(StationStatus.__name__, event.station): event for event in by_type[StationStatus]},
        **{(Forecast.__name__, event.station): event for event in by_type[Forecast]},
        **{(ModelStatus.__name__, event.kind): event for event in by_type[ModelStatus]},
        **{(Rules.__name__, rules_key(event.driver)): event for event in by_type[Rules]},
    }
    sql.executemany(
        """INSERT INTO latest VALUES (?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET stored = excluded.stored, body = excluded.body""",
        [(group, *key, wall, msgspec.msgpack.encode(event)) for key, event in newest.items()],
    )


def store_quarantined(sql: sqlite3.Connection, group: str, events: list[Quarantined], wall: float) -> None:
    sql.executemany(
        """INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        time = excluded.time, stored = excluded.stored, count = count + excluded.count, sample = excluded.sample""",
        [(group, e.device, e.reason, e.time.timestamp(), wall, e.count, e.sample) for e in events],
    )

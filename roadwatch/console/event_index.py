"""Takes the workers' events into the database, a batch at a time."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec

from roadwatch.broker.delivery import CursorRow
from roadwatch.broker.events import EventBatch
from roadwatch.console.core import Console
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.notifications.queue import enlist
from roadwatch.telemetry.events import (
    SEVERITIES,
    Alert,
    DeviceStatus,
    Forecast,
    ModelStatus,
    Quarantined,
    Rules,
    StationStatus,
    Trip,
)

ALL_DISTANCE = "km"  # stands beside the parts of the score in a trip's distances
MINED_RULES = "mined"
_ByType = defaultdict[type, list[Any]]
_encode = msgspec.msgpack.Encoder().encode


def rules_key(driver: str | None) -> str:
    return MINED_RULES if driver is None else f"tree:{driver}"


def stored_cursors(console: Console) -> list[CursorRow]:
    return console.database.sql.execute("SELECT * FROM cursors").fetchall()


def take(console: Console, event_batches: Sequence[EventBatch], cursors: Sequence[CursorRow] = ()) -> None:
    """One transaction holds the events, the notifications that they call for, and the cursors."""
    wall = time.time()
    changed: defaultdict[str, set[str]] = defaultdict(set)
    with console.database.writing() as sql:
        for quiet, run in groupby(event_batches, lambda event_batch: event_batch.quiet):
            clocks: dict[str, tuple[float, bool]] = {}
            events: defaultdict[str, _ByType] = defaultdict(lambda: defaultdict(list))
            for event_batch in run:
                clocks |= {group: (clock.timestamp(), event_batch.live) for group, clock in event_batch.clocks.items()}
                for event in event_batch.events:
                    events[event.group][type(event)].append(event)
            sql.executemany(
                """INSERT INTO groups (name, clock, live, importing, heard) VALUES (?, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET
                    clock = excluded.clock, live = excluded.live, importing = excluded.importing, heard = excluded.heard
                """,
                [(group, *clock, quiet, wall) for group, clock in clocks.items()],
            )
            for group, by_type in events.items():
                _take_group(console, sql, group, by_type, wall, quiet)
                for event in (*by_type[Trip], *by_type[Alert]):
                    # A revision that names the driver at last takes the event away from the vehicle.
                    changed[group].update((event.driver or event.device, event.device))
        sql.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?)", cursors)
    for event_batch in event_batches:
        console.worker_counters[event_batch.worker] = event_batch.counters
    for group, drivers in changed.items():
        console.rescore(group, drivers)


def _take_group(
    console: Console, sql: sqlite3.Connection, group: str, by_type: _ByType, wall: float, quiet: bool
) -> None:
    """Quiet events are imported history: they notify nobody and wait for nobody."""
    _take_latest(sql, group, by_type, wall)
    _take_quarantined(sql, group, by_type[Quarantined], wall)
    if by_type[Trip]:
        _take_trips(console, sql, group, by_type[Trip], wall)
    if by_type[Alert]:
        _take_alerts(console, sql, group, by_type[Alert], wall, quiet)


def _take_latest(sql: sqlite3.Connection, group: str, by_type: _ByType, wall: float) -> None:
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
        [(group, *key, wall, _encode(event)) for key, event in newest.items()],
    )


def _take_quarantined(sql: sqlite3.Connection, group: str, events: list[Quarantined], wall: float) -> None:
    sql.executemany(
        """INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        time = excluded.time, stored = excluded.stored, count = count + excluded.count, sample = excluded.sample""",
        [(group, e.device, e.reason, e.time.timestamp(), wall, e.count, e.sample) for e in events],
    )


def _local_day(console: Console, group: str, start: datetime) -> int:
    return start.astimezone(console.group_settings(group).timezone).toordinal()


def _take_trips(console: Console, sql: sqlite3.Connection, group: str, trips: list[Trip], wall: float) -> None:
    sql.executemany(
        """INSERT INTO trips (id, grp, driver, start, ended, day, revision, km, stored, body)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET driver = excluded.driver,
            ended = excluded.ended, revision = excluded.revision, km = excluded.km, body = excluded.body
        WHERE excluded.revision > revision""",
        [
            (
                *(trip.id, group, trip.driver or trip.device, trip.start.timestamp(), trip.end is not None),
                *(_local_day(console, group, trip.start), trip.revision),
                msgspec.json.encode({ALL_DISTANCE: trip.distance_km, **trip.measured_km}).decode(),
                *(wall, _encode(trip)),
            )
            for trip in trips
        ],
    )


def _take_alerts(
    console: Console, sql: sqlite3.Connection, group: str, alerts: list[Alert], wall: float, quiet: bool
) -> None:
    known = {
        id: (revision, SEVERITIES.index(severity), worst, state, was_quiet)
        for id, revision, severity, worst, state, was_quiet in sql.execute(
            """SELECT id, revision, severity, worst, state, quiet FROM alerts
            WHERE id IN (SELECT value FROM json_each(?))""",
            [msgspec.json.encode([alert.id for alert in alerts]).decode()],
        )
    }
    rows, news, reopened = {}, {}, []
    for alert in alerts:
        revision, before, worst, state, was_quiet = known.get(alert.id, (-1, -1, -1, "new", quiet))
        if alert.revision <= revision:
            continue
        rank = SEVERITIES.index(alert.severity)
        # A road can thaw and freeze again within one episode, and the second ice is news as the first was.
        is_worse = rank > (before if alert.kind == "icing" else worst)
        # An episode that began in imported history is news if it still lasts when live data takes over.
        is_quiet = was_quiet and (quiet or alert.end is not None)
        if not quiet and not is_quiet and (is_worse or was_quiet):
            news[alert.id] = alert
        if is_worse and state != "new":
            # Whoever handled it judged something milder.
            state = "new"
            reopened.append((alert.id, state, None, wall, f"It became {alert.severity}{' again' * (rank <= worst)}."))
        worst = max(worst, rank)
        known[alert.id] = (alert.revision, rank, worst, state, is_quiet)
        rows[alert.id] = (
            *(alert.id, group, alert.kind, alert.severity, worst, alert.device, alert.driver or alert.device),
            *(alert.start.timestamp(), alert.end.timestamp() if alert.end else OPEN_ENDED),
            *(_local_day(console, group, alert.start), alert.revision, is_quiet, state, wall, _encode(alert)),
        )
    sql.executemany(
        """INSERT INTO alerts
            (id, grp, kind, severity, worst, device, driver, start, until, day, revision, quiet, state, stored, body)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
            severity = excluded.severity, worst = excluded.worst, driver = excluded.driver, until = excluded.until,
            revision = excluded.revision, quiet = excluded.quiet, state = excluded.state, body = excluded.body""",
        rows.values(),
    )
    sql.executemany("INSERT INTO actions VALUES (?, ?, ?, ?, ?)", reopened)
    sql.executemany("INSERT OR IGNORE INTO kinds VALUES (?, ?)", {(group, alert.kind) for alert in alerts})
    sql.execute("UPDATE groups SET alert_changes = alert_changes + 1 WHERE name = ?", [group])
    enlist(sql, console.settings.notify, group, news.values(), wall)

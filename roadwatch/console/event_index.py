"""Stores the workers' events in the database, a batch at a time."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import msgspec

from roadwatch.broker.delivery import CursorRow
from roadwatch.broker.events import EventBatch
from roadwatch.console.alert_text import STATION_KINDS
from roadwatch.console.core import Console, is_group_fault
from roadwatch.console.corrections import make_way, settle
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.latest import store_latest, store_quarantined
from roadwatch.console.local_days import book_afresh, book_with_trips, local_day
from roadwatch.console.notifications.queue import add_mended, add_pending
from roadwatch.models.driving.booking import span_of
from roadwatch.models.driving.standings import distances_of
from roadwatch.models.pavement.alert_texts import is_subsiding
from roadwatch.models.pavement.rhythm import STEP_S
from roadwatch.telemetry.events import SEVERITIES, Alert, Event, GroupRemoved, Quarantined, StationStatus, Trip

_encode = msgspec.msgpack.Encoder().encode


def store_events(console: Console, batches: Sequence[EventBatch], cursors: Sequence[CursorRow] = ()) -> None:
    """Store the events, the notifications that they call for, and the cursors, in one transaction."""
    wall = time.time()
    drivers: defaultdict[str, set[str]] = defaultdict(set)
    with console.database.writing() as sql:
        for (quiet, correction), run in groupby(batches, lambda batch: (batch.quiet, batch.correction)):
            clocks: dict[str, tuple[float, bool]] = {}
            events: defaultdict[str, list[Event]] = defaultdict(list)
            for batch in run:
                clocks |= {group: (clock.timestamp(), batch.live) for group, clock in batch.clocks.items()}
                for event in batch.events:
                    events[event.group].append(event)
            sql.executemany(
                """INSERT INTO groups (name, clock, live, importing, heard) VALUES (?, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET
                    clock = excluded.clock, live = excluded.live, importing = excluded.importing, heard = excluded.heard
                """,
                [(group, *clock, quiet, wall) for group, clock in clocks.items()],
            )
            obsolete = make_way(sql, correction, events[correction.group]) if correction else []
            for group, own in events.items():
                trips, alerts = [e for e in own if type(e) is Trip], [e for e in own if type(e) is Alert]
                store_latest(sql, group, own, wall)
                store_quarantined(sql, group, [e for e in own if type(e) is Quarantined], wall)
                _store_trips(console, group, trips, wall)
                if alerts:
                    _store_alerts(console, group, alerts, wall, quiet)
                if not quiet and group in clocks:
                    _wake_imported_icing(console, group, own, clocks[group][0])
                if any(type(event) is GroupRemoved for event in own):  # or its worker would be taken for silent
                    sql.execute("DELETE FROM groups WHERE name = ?", [group])
                if correction:
                    settle(sql, correction, wall)
                scored: list[Trip | Alert] = [*trips, *alerts, *obsolete]
                book_with_trips(sql, group, console.group_settings(group).timezone, scored)
                for record in scored:
                    # A later revision may name the driver, which takes the event out of the vehicle's own score.
                    drivers[group].update((record.driver or record.device, record.device))
        sql.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?)", cursors)
    console.workers_heard.update({batch.worker: time.monotonic() for batch in batches})
    console.worker_counters.update({batch.worker: batch.counters for batch in batches if not batch.quiet})
    for group, changed in drivers.items():
        console.rescore(group, changed)


def follow_time_zones(console: Console) -> None:
    """Move alerts and trips to their new local days, in each group whose time zone has changed."""
    for group, stored_zone in console.database.sql.execute("SELECT name, zone FROM groups").fetchall():
        if (zone := console.group_settings(group).timezone).key == stored_zone:
            continue
        with console.database.writing() as sql:
            book_afresh(sql, group, zone)
            sql.execute("UPDATE groups SET zone = ? WHERE name = ?", (zone.key, group))
        console.rankings.clear()


def _store_trips(console: Console, group: str, trips: list[Trip], wall: float) -> None:
    sql, zone = console.database.sql, console.group_settings(group).timezone
    sql.executemany(
        """INSERT INTO trips (id, grp, driver, device, start, until, ended, day, revision, km, stored, body)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET driver = excluded.driver,
            device = excluded.device, until = excluded.until, day = excluded.day,
            ended = excluded.ended, revision = excluded.revision, km = excluded.km, body = excluded.body
        WHERE excluded.revision > revision""",
        [
            (
                *(trip.id, group, trip.driver or trip.device, trip.device, start, until, trip.end is not None),
                *(local_day(until, zone), trip.revision),
                msgspec.json.encode(distances_of(trip)).decode(),
                *(wall, _encode(trip)),
            )
            for trip in trips
            for start, until in [span_of(trip)]
        ],
    )


def _store_alerts(console: Console, group: str, alerts: list[Alert], wall: float, quiet: bool) -> None:
    """`quiet` marks imported history, which notifies nobody and needs no handling."""
    sql, zone = console.database.sql, console.group_settings(group).timezone
    if any(is_group_fault(alert) for alert in alerts):
        # A group with no readings has no clock in its worker's reports. Its worker must not be taken for silent.
        sql.execute("INSERT OR IGNORE INTO groups (name, clock, live, heard) VALUES (?, 0, 1, ?)", (group, OPEN_ENDED))
    known = {
        id: (revision, SEVERITIES.index(severity), worst, state, was_quiet)
        for id, revision, severity, worst, state, was_quiet in sql.execute(
            """SELECT id, revision, severity, worst, state, quiet FROM alerts
            WHERE id IN (SELECT value FROM json_each(?))""",
            [msgspec.json.encode([alert.id for alert in alerts]).decode()],
        )
    }
    rows, to_notify, reopened, revisions = {}, {}, [], []
    for alert in alerts:
        revision, before, worst, state, was_quiet = known.get(alert.id, (-1, -1, -1, "new", quiet))
        if alert.revision <= revision:
            continue
        rank = SEVERITIES.index(alert.severity)
        # A road can thaw and freeze again within one episode, and the second ice is notified like the first.
        is_worse = rank > (before if alert.kind == "icing" else worst)
        # An episode that began in imported history is notified if it is still open when live data takes over.
        is_quiet = was_quiet and (quiet or alert.end is not None or (alert.kind == "icing" and is_subsiding(alert)))
        if not quiet and not is_quiet and (is_worse or was_quiet):
            to_notify[alert.id] = alert
        if is_worse and state != "new" and not quiet:
            # It was milder when it was handled, so it needs handling again.
            state = "new"
            reopened.append((alert.id, state, None, wall, f"It became {alert.severity}{' again' * (rank <= worst)}."))
        worst, body = max(worst, rank), _encode(alert)
        if alert.kind in STATION_KINDS and alert.end is None:
            revisions.append((alert.id, alert.revision, body))
        known[alert.id] = (alert.revision, rank, worst, state, is_quiet)
        rows[alert.id] = (
            *(alert.id, group, alert.kind, alert.severity, worst, alert.device, alert.driver or alert.device),
            *(alert.start.timestamp(), alert.end.timestamp() if alert.end else OPEN_ENDED),
            *(local_day(alert.start.timestamp(), zone), alert.revision, is_quiet, state, wall, body),
        )
    sql.executemany(
        """INSERT INTO alerts
            (id, grp, kind, severity, worst, device, driver, start, until, day, revision, quiet, state, stored, body)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
            severity = excluded.severity, worst = excluded.worst, driver = excluded.driver, until = excluded.until,
            revision = excluded.revision, quiet = excluded.quiet, state = excluded.state, body = excluded.body""",
        rows.values(),
    )
    sql.executemany("INSERT OR REPLACE INTO revisions VALUES (?, ?, ?)", revisions)
    sql.executemany("INSERT INTO actions VALUES (?, ?, ?, ?, ?)", reopened)
    sql.executemany("INSERT OR IGNORE INTO kinds VALUES (?, ?)", {(group, alert.kind) for alert in alerts})
    sql.execute("UPDATE groups SET alert_changes = alert_changes + 1 WHERE name = ?", [group])
    add_pending(console, to_notify.values())
    add_mended(console, [alert for alert in alerts if alert.end and alert.id in rows and is_group_fault(alert)])


def _wake_imported_icing(console: Console, group: str, events: list[Event], now: float) -> None:
    """Ice that lasts from imported history into the present may never revise its alert, so its status does this."""
    stations = [
        event.station
        for event in events
        if type(event) is StationStatus
        and event.outlook in ("icing", "icing_expected")
        and now - event.time.timestamp() < 2 * STEP_S  # not a step that is only being caught up on
    ]
    if not stations:
        return
    sql = console.database.sql
    woken = sql.execute(
        """SELECT id, body FROM alerts WHERE grp = ? AND kind = 'icing' AND until = ? AND quiet
        AND device IN (SELECT value FROM json_each(?))""",
        (group, OPEN_ENDED, msgspec.json.encode(stations).decode()),
    ).fetchall()
    if woken:
        sql.executemany("UPDATE alerts SET quiet = FALSE WHERE id = ?", [(id,) for id, _ in woken])
        sql.execute("UPDATE groups SET alert_changes = alert_changes + 1 WHERE name = ?", [group])
        add_pending(console, [msgspec.msgpack.decode(body, type=Alert) for _, body in woken])

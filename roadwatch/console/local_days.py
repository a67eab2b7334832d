"""Keeps each trip and alert on the local day on which it counts. `models.driving.booking` has the rule."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, tzinfo

import msgspec

from roadwatch.models.driving.booking import NEAR_S, TripSpans, span_of
from roadwatch.models.driving.standings import charged_to
from roadwatch.telemetry.events import Alert, Trip

_decode_trip = msgspec.msgpack.Decoder(Trip).decode


def local_day(time: float, zone: tzinfo) -> int:
    return datetime.fromtimestamp(time, zone).toordinal()


def book_with_trips(sql: sqlite3.Connection, group: str, zone: tzinfo, stored: Iterable[Trip | Alert]) -> None:
    """Moves the alerts around these records to their trips' days. Either can arrive first, so call it for both."""
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for record in stored:
        span = span_of(record) if isinstance(record, Trip) else [record.start.timestamp()]
        times[charged_to(record), record.device] += span
    for (driver, device), own in times.items():
        _book_alerts(sql, zone, (group, device, driver), min(own) - NEAR_S, max(own) + NEAR_S)


def _book_alerts(sql: sqlite3.Connection, zone: tzinfo, whose: tuple[str, str, str], first: float, last: float) -> None:
    alerts = sql.execute(
        """SELECT arrival, start, day FROM alerts INDEXED BY alerts_by_device
        WHERE (grp, device, driver) = (?, ?, ?) AND start BETWEEN ? AND ?""",
        (*whose, first, last),
    ).fetchall()
    if not alerts:
        return
    near = "SELECT start, until FROM trips INDEXED BY trips_by_span WHERE (grp, device, driver) = (?, ?, ?)"
    trips = TripSpans(sql.execute(f"{near} AND until >= ? AND start <= ?", (*whose, first - NEAR_S, last + NEAR_S)))
    moved = [(day, row) for row, start, old in alerts if (day := local_day(trips.booked_at(start), zone)) != old]
    sql.executemany("UPDATE alerts SET day = ? WHERE arrival = ?", moved)


def book_afresh(sql: sqlite3.Connection, group: str, zone: tzinfo) -> None:
    """All of a group's trips and alerts. Call it in a transaction."""
    moved = []
    for row, *booked, body in sql.execute("SELECT arrival, until, day, body FROM trips WHERE grp = ?", [group]):
        _, until = span_of(trip := _decode_trip(body))
        if [until, day := local_day(until, zone)] != booked:
            moved.append((trip.device, until, day, row))
    sql.executemany("UPDATE trips SET device = ?, until = ?, day = ? WHERE arrival = ?", moved)
    spans = "SELECT driver, device, min(start), max(start) FROM alerts WHERE grp = ? GROUP BY driver, device"
    for driver, device, first, last in sql.execute(spans, [group]).fetchall():
        _book_alerts(sql, zone, (group, device, driver), first, last)

"""Drivers' scores, trips and vehicles."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from heapq import nlargest
from typing import Any

import msgspec
from msgspec import Struct

from roadwatch.console.core import CachedRanking, Console, Group, NotFoundError
from roadwatch.console.latest import rules_key
from roadwatch.console.views.alerts import AlertFilter, AlertView, alerts_by_id, find_alerts
from roadwatch.console.views.paging import Page, Paging
from roadwatch.models.driving.booking import NEAR_S, span_of
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE
from roadwatch.models.driving.score import SCORED_KINDS, DriverScore
from roadwatch.models.driving.standings import ALL_DISTANCE, CRASH, Standing, charged_to, gravity, ranked, standing_of
from roadwatch.telemetry.events import Rules, RuleText, Severity, Trip, moment
from roadwatch.telemetry.units import HOUR_S

TREND_STEPS = 12
TRIP_ALERTS = 500
WORST_EVENTS = 3
_LEAD_S = 5  # a harsh start from rest begins a little before the movement that shows it
_decode_trip = msgspec.msgpack.Decoder(Trip).decode

# An open trip is revised often, so it is added here and not kept in the totals.
_UNDER_WAY = (
    "SELECT driver, day, key, value FROM trips INDEXED BY trips_under_way, json_each(km) WHERE grp = ? AND NOT ended"
)


class TrendPoint(Struct):
    first_day: date
    last_day: date
    score: DriverScore
    distance_km: float


class DriverDetail(Struct):
    standing: Standing
    trend: list[TrendPoint]
    rules: list[RuleText]
    rules_are_own: bool  # otherwise they are the fleet's


class TripView(Struct):
    trip: Trip
    alerts: int


class TripDetail(Struct):
    """`alerts` are the driver's, and the vehicle's own faults during the trip."""

    trip: Trip
    alerts: list[AlertView]
    has_more_alerts: bool = False


class _Figures(Struct):
    peak: Any = None
    threshold: Any = None


class _Event(Struct):
    """As little of an alert as it takes to rank it, since decoding its trace is slow."""

    id: str
    kind: str
    severity: Severity
    evidence: _Figures


def _scored(console: Console, group: Group, days: tuple[int, int], drivers: Sequence[str] = ()) -> dict[str, Standing]:
    """The standings of these drivers, or of all, from the first to the last of `days`."""
    wanted, parameters = "AND day BETWEEN ? AND ?", [group.name, *days]
    if drivers:
        wanted += " AND driver IN (SELECT value FROM json_each(?))"
        parameters.append(json.dumps(drivers))
    totals = f"SELECT driver, 0, item, sum(amount) FROM totals WHERE grp = ? {wanted} GROUP BY driver, item"
    amounts = defaultdict(list)
    for query in (totals, f"{_UNDER_WAY} {wanted}"):
        for driver, _, item, amount in console.database.sql.execute(query, parameters):
            amounts[driver].append((item, amount))
    found = (standing_of(driver, items) for driver, items in amounts.items())
    return {s.driver: s for s in found if s.alerts or ALL_DISTANCE in dict(amounts[s.driver])}


def standings(console: Console, group: Group, first_day: int, last_day: int) -> list[Standing]:
    """Best first, over local days given as ordinals."""
    return ranked(_scored(console, group, (first_day, last_day)).values())


def ranking(console: Console, group: Group, days: int) -> list[Standing]:
    """Over the last `days` days, or all that is kept for 0."""
    span = group.period(days)
    cached = console.rankings.setdefault((group.name, days), CachedRanking())
    with cached.lock:
        outdated = [cached.outdated.pop() for _ in range(len(cached.outdated))]
        # Everyone is scored afresh each hour, to reflect what retention has removed.
        key = span, time.monotonic() // HOUR_S
        cached_key, cached.key = cached.key, None  # so that a failure below leaves the cache invalid
        if cached_key != key:
            cached.standings = _scored(console, group, span)
        elif outdated:
            for driver in outdated:
                cached.standings.pop(driver, None)
            cached.standings |= _scored(console, group, span, outdated)
        cached.key = key
        return ranked(cached.standings.values())


def driver_detail(console: Console, group: Group, driver: str, days: int) -> DriverDetail:
    sql, whose = console.database.sql, (group.name, driver)
    rows = sql.execute("SELECT day, item, amount FROM totals WHERE grp = ? AND driver = ?", whose).fetchall()
    rows += [row[1:] for row in sql.execute(f"{_UNDER_WAY} AND driver = ?", whose)]
    if not rows and not sql.execute("SELECT 1 FROM alerts WHERE grp = ? AND driver = ?", whose).fetchone():
        raise NotFoundError("There is no such driver, or they have not driven yet.")
    first_day, last_day = group.period(days)
    rows = [row for row in rows if first_day <= row[0] <= last_day]
    own, fleet = (console.latest(group.name, Rules, rules_key(name)) for name in (driver, ""))
    own = [tree for tree in own if tree.has_tree]
    rules = next((tree.rules for tree in own or fleet), [])
    return DriverDetail(standing_of(driver, (row[1:] for row in rows)), _trend(driver, rows), rules, bool(own))


def _trend(driver: str, rows: list[tuple[int, str, float]]) -> list[TrendPoint]:
    """Day by day for a short span, and otherwise week by week."""
    days = [day for day, _, _ in rows]
    width = 1 if not days or max(days) - min(days) < TREND_STEPS else 7
    steps = defaultdict(list)
    for day, item, amount in rows:
        steps[day - (day - 1) % width].append((item, amount))  # ordinal 1 is a Monday
    return [
        TrendPoint(date.fromordinal(first), date.fromordinal(first + width - 1), step.score, step.distance_km)
        for first in sorted(steps)
        for step in [standing_of(driver, steps[first])]
    ]


def worst_events(console: Console, group: Group, driver: str, days: int) -> list[AlertView]:
    """Worst first, and the newer of two that are equal."""
    rows = console.database.sql.execute(
        """SELECT body FROM alerts INDEXED BY alerts_by_driver WHERE grp = ? AND driver = ? AND day BETWEEN ? AND ?
        AND state != 'dismissed' AND kind IN (SELECT value FROM json_each(?)) ORDER BY start DESC""",
        (group.name, driver, *group.period(days), json.dumps([CRASH, *SCORED_KINDS])),
    )
    events = (msgspec.msgpack.decode(body, type=_Event) for (body,) in rows)
    worst = nlargest(WORST_EVENTS, events, lambda e: gravity(e.kind, e.severity, e.evidence.peak, e.evidence.threshold))
    return alerts_by_id(console, (event.id for event in worst))


def _during(trip: Trip) -> AlertFilter:
    """A trip's end is its last movement, at which an alert can still start."""
    until = trip.end and moment(trip.end.timestamp() + 1)
    since = moment(trip.start.timestamp() - _LEAD_S)
    return AlertFilter(device=trip.device, driver=charged_to(trip), since=since, until=until)


def _trips(console: Console, query: str, *parameters: object) -> list[Trip]:
    """`query` is what follows the table's name."""
    rows = console.database.sql.execute(f"SELECT body FROM trips {query}", parameters)
    return [_decode_trip(body) for (body,) in rows]


def trips_of(console: Console, group: Group, driver: str, paging: Paging, days: int = 0) -> Page[TripView]:
    """Newest first."""
    query = "WHERE grp = ? AND driver = ? AND day BETWEEN ? AND ? ORDER BY start DESC LIMIT ? OFFSET ?"
    trips = _trips(console, query, group.name, driver, *group.period(days), paging.limit + 1, paging.offset)
    views = []
    for trip in trips[: paging.limit]:
        clauses = _during(trip).clauses(group)
        count = f"SELECT count(*) FROM alerts WHERE {' AND '.join(clauses)} AND state != 'dismissed'"
        views.append(TripView(trip, console.database.sql.execute(count, list(clauses.values())).fetchone()[0]))
    return Page(views, str(paging.offset + paging.limit) if len(trips) > paging.limit else None)


def one_trip(console: Console, group: Group, trip_id: str) -> Trip:
    if not (found := _trips(console, "WHERE id = ? AND grp = ?", trip_id, group.name)):
        raise NotFoundError("There is no such trip.")
    return found[0]


def latest_end(console: Console, group: Group, trip: Trip) -> float:
    """In epoch seconds. A trip whose end never came stops short of its vehicle's next, maybe another driver's."""
    if trip.end:
        return trip.end.timestamp()
    query = "SELECT min(start) FROM trips INDEXED BY trips_by_span WHERE grp = ? AND device = ? AND start > ?"
    (next_start,) = console.database.sql.execute(query, (group.name, trip.device, trip.start.timestamp())).fetchone()
    return group.now if next_start is None else float(next_start) - 1


def trip_detail(console: Console, group: Group, trip_id: str) -> TripDetail:
    trip = one_trip(console, group, trip_id)
    own = find_alerts(console, [group], _during(trip), Paging(limit=TRIP_ALERTS))
    alerts = {alert.id: alert for alert in (*own.items[::-1], *_vehicles_alerts(console, group, trip))}
    return TripDetail(trip, sorted(alerts.values(), key=lambda alert: alert.start), own.next is not None)


def _vehicles_alerts(console: Console, group: Group, trip: Trip) -> list[AlertView]:
    """They name no driver, and may have begun long before the trip. A fault explains what was not measured."""
    rows = console.database.sql.execute(
        """SELECT id FROM alerts INDEXED BY alerts_by_device WHERE grp = ? AND device = ? AND start < ? AND until > ?
        AND kind IN (SELECT value FROM json_each(?)) ORDER BY start DESC LIMIT ?""",
        (group.name, trip.device, *span_of(trip)[::-1], json.dumps([*ABOUT_THE_VEHICLE]), TRIP_ALERTS),
    )
    return alerts_by_id(console, (alert_id for (alert_id,) in rows), earlier=0)


def trip_at(console: Console, group: Group, alert: AlertView) -> Trip | None:
    """A trip under way reaches only a little past its last revision, in case its end never came."""
    query = """INDEXED BY trips_by_span WHERE grp = ?1 AND device = ?2 AND driver = ?3
        AND start <= ?4 + ?5 AND until >= ?4 - ?6 AND (until + 1 > ?4 OR NOT ended) ORDER BY start DESC LIMIT 1"""
    whose = group.name, alert.device, charged_to(alert)
    return next(iter(_trips(console, query, *whose, alert.start.timestamp(), _LEAD_S, NEAR_S)), None)


def recent_trips(console: Console, group: Group, limit: int) -> list[Trip]:
    return _trips(console, "NOT INDEXED WHERE grp = ? ORDER BY arrival DESC LIMIT ?", group.name, limit)

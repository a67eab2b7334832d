"""Drivers' scores, trips and vehicles."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import msgspec
from msgspec import Struct

from roadwatch.console.core import CachedRanking, Console, Group, NotFoundError
from roadwatch.console.latest import rules_key
from roadwatch.console.views.alerts import AlertFilter, AlertView, find_alerts
from roadwatch.console.views.paging import Page, Paging
from roadwatch.models.driving.score import DriverScore
from roadwatch.models.driving.standings import ALL_DISTANCE, Standing, ranked, standing_of
from roadwatch.telemetry.events import Rules, RuleText, Trip, moment
from roadwatch.telemetry.units import HOUR_S

TREND_STEPS = 12
TRIP_ALERTS = 500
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
    trip: Trip
    alerts: list[AlertView]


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


def _first_day(group: Group, days: int) -> int:
    return group.local_now.toordinal() - days + 1 if days else 0


def ranking(console: Console, group: Group, days: int) -> list[Standing]:
    """Over the last `days` days, or all that is kept for 0."""
    span = _first_day(group, days), group.local_now.toordinal() + 1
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
    rows = [row for row in rows if row[0] >= _first_day(group, days)]
    own, fleet = (console.latest(group.name, Rules, rules_key(name)) for name in (driver, ""))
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


def _during(trip: Trip) -> AlertFilter:
    """A trip's end is its last movement, at which an alert can still start."""
    until = trip.end and moment(trip.end.timestamp() + 1)
    return AlertFilter(device=trip.device, driver=trip.driver or trip.device, since=trip.start, until=until)


def _trips(console: Console, query: str, *parameters: object) -> list[Trip]:
    """`query` is what follows the table's name."""
    rows = console.database.sql.execute(f"SELECT body FROM trips {query}", parameters)
    return [_decode_trip(body) for (body,) in rows]


def trips_of(console: Console, group: Group, driver: str, paging: Paging) -> Page[TripView]:
    """Newest first."""
    query = "WHERE grp = ? AND driver = ? ORDER BY start DESC LIMIT ? OFFSET ?"
    trips = _trips(console, query, group.name, driver, paging.limit + 1, paging.offset)
    views = []
    for trip in trips[: paging.limit]:
        clauses = _during(trip).clauses(group)
        count = f"SELECT count(*) FROM alerts WHERE {' AND '.join(clauses)} AND state != 'dismissed'"
        views.append(TripView(trip, console.database.sql.execute(count, list(clauses.values())).fetchone()[0]))
    return Page(views, str(paging.offset + paging.limit) if len(trips) > paging.limit else None)


def trip_detail(console: Console, group: Group, trip_id: str) -> TripDetail:
    if not (found := _trips(console, "WHERE id = ? AND grp = ?", trip_id, group.name)):
        raise NotFoundError("There is no such trip.")
    return TripDetail(found[0], find_alerts(console, [group], _during(found[0]), Paging(limit=TRIP_ALERTS)).items[::-1])


def trip_at(console: Console, group: Group, alert: AlertView) -> Trip | None:
    query = "WHERE grp = ? AND driver = ? AND start <= ? ORDER BY start DESC LIMIT 5"
    trips = _trips(console, query, group.name, alert.driver or alert.device, alert.start.timestamp())
    return next((t for t in trips if t.device == alert.device and alert.start <= (t.end or alert.start)), None)


def recent_trips(console: Console, group: Group, limit: int) -> list[Trip]:
    return _trips(console, "NOT INDEXED WHERE grp = ? ORDER BY arrival DESC LIMIT ?", group.name, limit)

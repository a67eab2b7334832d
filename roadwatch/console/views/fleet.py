"""Drivers' scores, trips and vehicles."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roadwatch.console.core import HOUR, Console, Group, KeptRanking, NotFoundError
from roadwatch.console.event_index import ALL_DISTANCE, rules_key
from roadwatch.console.views.alerts import AlertFilter, AlertView, find_alerts
from roadwatch.console.views.paging import Page, offset_of
from roadwatch.models.driving.score import SCORED_KINDS, DriverScore, score
from roadwatch.telemetry.events import Rules, RuleText, Trip, moment

TREND_STEPS = 12
TRIP_ALERTS = 500
_decode_trip = msgspec.msgpack.Decoder(Trip).decode

# An open trip is revised often, so it is added here and not kept in the totals.
_UNDER_WAY = (
    "SELECT driver, day, key, value FROM trips INDEXED BY trips_under_way, json_each(km) WHERE grp = ? AND NOT ended"
)


class Standing(Struct):
    """`driver` is a vehicle's id where nobody is named. `rank` is null without a score, and equal scores share one."""

    driver: str
    score: DriverScore
    distance_km: float
    alerts: int
    rank: int | None = None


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


def _standing(driver: str, totals: Mapping[str, float]) -> Standing:
    counts, measured_km = {}, {}
    for item, amount in totals.items():
        kind, is_count, severity = item.rpartition("/")
        if is_count and kind in SCORED_KINDS:
            counts[kind, severity] = round(amount)
        elif not is_count:
            measured_km[item] = amount
    distance = measured_km.pop(ALL_DISTANCE, 0.0)
    return Standing(driver, score(counts, measured_km), distance, sum(counts.values()))


def _summed(rows: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for item, amount in rows:
        totals[item] += amount
    return totals


def _scored(
    console: Console, group: Group, first_day: int, last_day: int, drivers: list[str] | None = None
) -> dict[str, Standing]:
    sql, parameters, only = console.database.sql, [group.name, first_day, last_day], ""
    if drivers is not None:
        parameters, only = [*parameters, json.dumps(drivers)], "AND driver IN (SELECT value FROM json_each(?))"
    wanted = f"AND day BETWEEN ? AND ? {only}"
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for query in (
        f"SELECT driver, 0, item, sum(amount) FROM totals WHERE grp = ? {wanted} GROUP BY driver, item",
        f"{_UNDER_WAY} {wanted}",
    ):
        for driver, _, item, amount in sql.execute(query, parameters):
            totals[driver][item] += amount
    found = (_standing(driver, items) for driver, items in totals.items())
    return {s.driver: s for s in found if s.alerts or ALL_DISTANCE in totals[s.driver]}


def _ranked(found: Iterable[Standing]) -> list[Standing]:
    ranks: dict[int, int] = {}
    in_order = sorted(found, key=lambda s: (s.score.value is None, -(s.score.value or 0), -s.distance_km, s.driver))
    return [
        s if s.score.value is None else replace(s, rank=ranks.setdefault(s.score.value, place))
        for place, s in enumerate(in_order, start=1)
    ]


def standings(console: Console, group: Group, first_day: int, last_day: int) -> list[Standing]:
    """Best first, over local days given as ordinals."""
    return _ranked(_scored(console, group, first_day, last_day).values())


def _first_day(group: Group, days: int) -> int:
    return group.local_now.toordinal() - days + 1 if days else 0


def ranking(console: Console, group: Group, days: int) -> list[Standing]:
    """Over the last `days` days, or all that is kept for 0."""
    span = _first_day(group, days), group.local_now.toordinal() + 1
    kept = console.rankings.setdefault((group.name, days), KeptRanking())
    with kept.lock:
        outdated = [kept.outdated.pop() for _ in range(len(kept.outdated))]
        # Everyone is scored afresh each hour, which takes in what retention has removed.
        wanted, made_for, kept.made_for = (span, time.monotonic() // HOUR), kept.made_for, None
        if made_for != wanted:
            kept.standings = _scored(console, group, *span)
        elif outdated:
            for driver in outdated:
                kept.standings.pop(driver, None)
            kept.standings |= _scored(console, group, *span, outdated)
        kept.made_for = wanted
        return _ranked(kept.standings.values())


def driver_detail(console: Console, group: Group, driver: str, days: int) -> DriverDetail:
    sql, whose = console.database.sql, (group.name, driver)
    rows = sql.execute("SELECT day, item, amount FROM totals WHERE grp = ? AND driver = ?", whose).fetchall()
    rows += [row[1:] for row in sql.execute(f"{_UNDER_WAY} AND driver = ?", whose)]
    if not rows and not sql.execute("SELECT 1 FROM alerts WHERE grp = ? AND driver = ?", whose).fetchone():
        raise NotFoundError("There is no such driver, or they have not driven yet.")
    rows = [row for row in rows if row[0] >= _first_day(group, days)]
    own, fleet = (console.latest(group.name, Rules, rules_key(name)) for name in (driver, ""))
    return DriverDetail(
        _standing(driver, _summed(row[1:] for row in rows)),
        _trend(driver, rows),
        next((rules.rules for rules in own or fleet), []),
        bool(own),
    )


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
        for step in [_standing(driver, _summed(steps[first]))]
    ]


def _during(trip: Trip) -> AlertFilter:
    """A trip's end is its last movement, at which an alert can still start."""
    until = trip.end and moment(trip.end.timestamp() + 1)
    return AlertFilter(device=trip.device, driver=trip.driver or trip.device, since=trip.start, until=until)


def trips_of(console: Console, group: Group, driver: str, cursor: str | None, limit: int) -> Page[TripView]:
    """Newest first."""
    sql, offset = console.database.sql, offset_of(cursor)
    rows = sql.execute(
        "SELECT body FROM trips WHERE grp = ? AND driver = ? ORDER BY start DESC LIMIT ? OFFSET ?",
        (group.name, driver, limit + 1, offset),
    ).fetchall()
    views = []
    for (body,) in rows[:limit]:
        trip = _decode_trip(body)
        clauses = _during(trip).clauses(group)
        query = f"SELECT count(*) FROM alerts WHERE {' AND '.join(clauses)} AND state != 'dismissed'"
        views.append(TripView(trip, sql.execute(query, list(clauses.values())).fetchone()[0]))
    return Page(views, str(offset + limit) if len(rows) > limit else None)


def trip_detail(console: Console, group: Group, trip_id: str) -> TripDetail:
    row = console.database.sql.execute("SELECT body FROM trips WHERE id = ? AND grp = ?", (trip_id, group.name))
    for (body,) in row.fetchall():
        trip = _decode_trip(body)
        return TripDetail(trip, find_alerts(console, [group], _during(trip), limit=TRIP_ALERTS).items[::-1])
    raise NotFoundError("There is no such trip.")


def trip_at(console: Console, group: Group, alert: AlertView) -> Trip | None:
    rows = console.database.sql.execute(
        "SELECT body FROM trips WHERE grp = ? AND driver = ? AND start <= ? ORDER BY start DESC LIMIT 5",
        (group.name, alert.driver or alert.device, alert.start.timestamp()),
    )
    trips = [_decode_trip(body) for (body,) in rows]
    return next((t for t in trips if t.device == alert.device and alert.start <= (t.end or alert.start)), None)


def recent_trips(console: Console, group: Group, limit: int) -> list[Trip]:
    rows = console.database.sql.execute(
        "SELECT body FROM trips NOT INDEXED WHERE grp = ? ORDER BY arrival DESC LIMIT ?", (group.name, limit)
    )
    return [_decode_trip(body) for (body,) in rows]

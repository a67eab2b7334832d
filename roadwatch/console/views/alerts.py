"""Alerts, with what people have done about them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from math import inf
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from pydantic import BeforeValidator, Field

from roadwatch.console.alert_text import CONDITIONS, STATION_KINDS, AlertTexts, Level, Statement, station_name
from roadwatch.console.core import Console, Group, NotFoundError
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.handling import State
from roadwatch.console.views.paging import BAD_CURSOR, Page, Paging
from roadwatch.models.driving.alert_units import restate_units
from roadwatch.models.driving.standings import CRASH
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import SEVERITIES, Alert, Severity, StationStatus, moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.units import DAY_S

_UNHANDLED = "state = 'new' AND worst > 0 AND NOT quiet"
_IS_EVENT = f"kind NOT IN ({', '.join(map(repr, CONDITIONS))})"
_WAITING = f"{_UNHANDLED} AND until > ? AND (until = {OPEN_ENDED} OR {_IS_EVENT})"
_RECENT_EVENT = f"{_UNHANDLED} AND until > ? AND until < {OPEN_ENDED} AND {_IS_EVENT}"
_SHOWN, _CRITICAL_SHOWN = 4, 20
_EARLIER = 4  # a night near freezing can revise an alert fifty times
_BLANK = BeforeValidator(lambda value: value or None)  # a form sends its empty fields too
_Time = Annotated[datetime | None, _BLANK, Field(description="In the group's zone, unless it has an offset.")]
_Days = Annotated[
    Annotated[int, Field(ge=0, le=100_000)] | None, _BLANK, Field(description="The last local days, as for a score.")
]


class Action(Struct):
    state: State
    by: str | None  # None when roadwatch reopened the alert because it grew worse
    at: datetime
    note: str


class AlertView(Alert, kw_only=True, tag="alert"):
    """An alert as it stands now, with the record of its handling.

    `message` is its present state, and `level` how grave that is. `worst` is the highest severity that it has had.
    `history` is what a station's alert has said, oldest first, and in a list only the last five times.
    `evidence` belongs to the last of those.
    `original_message` is the last revision's message as it was written, in the units and zone of that time.
    """

    worst: Severity = "info"
    level: Level = "info"
    history: list[Statement] = []
    original_message: str = ""
    state: State = "new"
    actions: list[Action] = []
    station_name: str | None = None  # None for a vehicle


class Waiting(Struct):
    """Warnings and critical alerts that nobody has handled: those that last, and the last day's events."""

    count: int
    critical: int
    shown: list[AlertView]
    also_critical: list[AlertView]  # critical now, but too many to show in full


class _Ongoing(NamedTuple):
    id: str
    kind: str
    level: Level


@dataclass(frozen=True)
class AlertFilter:
    """Its fields are also the query parameters of the Alerts page and the API."""

    kind: Annotated[str | None, _BLANK] = None
    severity: Annotated[Severity | None, _BLANK, Field(description="At least this, at its worst.")] = None
    state: Annotated[State | Literal["waiting", "ongoing"] | None, _BLANK] = None
    device: Annotated[str | None, _BLANK] = None
    driver: Annotated[str | None, _BLANK] = None
    since: _Time = None
    until: _Time = None
    days: _Days = None

    def clauses(self, group: Group) -> dict[str, Any]:
        """SQL conditions with one parameter each."""

        def seconds(time: datetime | None) -> float | None:
            return time.replace(tzinfo=time.tzinfo or group.settings.timezone).timestamp() if time else None

        special = {"waiting": {_WAITING: group.now - DAY_S}, "ongoing": {"until = ?": OPEN_ENDED}}
        clauses = {
            "grp = ?": group.name,
            "kind = ?": self.kind,
            "worst >= ?": SEVERITIES.index(self.severity) if self.severity else None,
            "device = ?": self.device,
            "driver = ?": self.driver,
            "start >= ?": seconds(self.since),
            "start < ?": seconds(self.until),
            "day >= ?": group.period(self.days)[0] if self.days else None,
            **special.get(self.state or "", {"state = ?": self.state}),
        }
        return {clause: value for clause, value in clauses.items() if value is not None}


_decode = msgspec.msgpack.Decoder(AlertView).decode
_decode_status = msgspec.msgpack.Decoder(StationStatus).decode


def alerts_by_id(console: Console, ids: Iterable[str], earlier: float = _EARLIER) -> list[AlertView]:
    """In the order given, without any that are gone, and worded as of now. Histories go `earlier` revisions back."""
    sql, wanted = console.database.sql, [json.dumps(list(ids))]
    rows = sql.execute(
        """SELECT alerts.body, worst, state, latest.body FROM json_each(?) AS wanted
        CROSS JOIN alerts ON alerts.id = wanted.value
        LEFT JOIN latest ON (latest.grp, latest.type, latest.key) = (alerts.grp, 'StationStatus', alerts.device)
        ORDER BY wanted.key""",
        wanted,
    ).fetchall()
    if not rows:
        return []
    actions = defaultdict(list)
    for alert_id, state, account, at, note in sql.execute(
        "SELECT * FROM actions WHERE alert IN (SELECT value FROM json_each(?)) ORDER BY rowid", wanted
    ):
        actions[alert_id].append(Action(state, account, moment(at), note))
    groups = {group.name: group for group in console.groups()}
    texts_of = cache(lambda name: AlertTexts(console, groups[name]))
    alerts = []
    for body, worst, state, stored_status in rows:
        alert, status = _decode(body), _decode_status(stored_status) if stored_status else None
        if alert.group not in groups:  # its worker has yet to report a clock
            continue
        texts = texts_of(alert.group)
        alert.worst, alert.state, alert.actions = SEVERITIES[worst], state, actions[alert.id]
        alert.station_name = station_name(status) if status else None
        alert.original_message = alert.message
        restate_units(alert, texts.settings)
        alert.level = texts.level(alert, status)
        if alert.kind in STATION_KINDS:
            alert.history = texts.history(alert, _earlier_revisions(console, alert, earlier), status)
            alert.message = texts.present(alert, status)
        alerts.append(alert)
    return alerts


def _earlier_revisions(console: Console, alert: Alert, count: float) -> list[AlertView]:
    if not count:
        return []
    query = "SELECT body FROM revisions WHERE alert = ? AND revision >= ? AND revision < ? ORDER BY revision"
    rows = console.database.sql.execute(query, (alert.id, alert.revision - count, alert.revision))
    return [_decode(body) for (body,) in rows]


def one_alert(console: Console, groups: Sequence[Group], alert_id: str) -> tuple[Group, AlertView]:
    for alert in alerts_by_id(console, [alert_id], earlier=inf):
        for group in groups:
            if group.name == alert.group:
                return group, alert
    raise NotFoundError("There is no such alert.")


def _position(cursor: str | None) -> tuple[float, str]:
    start, _, alert_id = (cursor or f"{OPEN_ENDED}_").partition("_")
    try:
        return float(start), alert_id
    except ValueError:
        raise InputError(BAD_CURSOR) from None


def find_alerts(
    console: Console, groups: Sequence[Group], wanted: AlertFilter, paging: Paging, earlier: float = _EARLIER
) -> Page[AlertView]:
    """Newest first. The cursor is a start time and an id, so alerts that arrive between pages shift nothing."""
    index = "by_device" if wanted.device else "by_driver" if wanted.driver else "by_time"
    found: list[tuple[float, str]] = []
    for group in groups:
        clauses = wanted.clauses(group)
        if wanted.state == "waiting":
            passed = [alert.id for alert in _unhandled_ongoing(console, group) if alert.level == "passed"]
            clauses["id NOT IN (SELECT value FROM json_each(?))"] = json.dumps(passed)
        found += console.database.sql.execute(
            f"""SELECT start, id FROM alerts INDEXED BY alerts_{index}
            WHERE {" AND ".join(clauses)} AND (start, id) < (?, ?) ORDER BY start DESC, id DESC LIMIT ?""",
            [*clauses.values(), *_position(paging.cursor), paging.limit + 1],
        )
    found.sort(reverse=True)
    following = "{!r}_{}".format(*found[paging.limit - 1]) if len(found) > paging.limit else None
    return Page(alerts_by_id(console, (alert_id for _, alert_id in found[: paging.limit]), earlier), following)


def _unhandled_ongoing(console: Console, group: Group) -> list[_Ongoing]:
    """Newest first."""
    texts = AlertTexts(console, group)
    rows = console.database.sql.execute(
        f"""SELECT id, kind, severity, iif(kind = 'icing', alerts.body, NULL), latest.body
        FROM alerts INDEXED BY alerts_waiting
        LEFT JOIN latest ON (latest.grp, latest.type, latest.key) = (alerts.grp, 'StationStatus', alerts.device)
        WHERE alerts.grp = ? AND until = ? AND {_UNHANDLED} ORDER BY arrival DESC""",
        (group.name, OPEN_ENDED),
    )
    return [
        _Ongoing(alert_id, kind, texts.level(_decode(icing), _decode_status(status)) if icing and status else severity)
        for alert_id, kind, severity, icing, status in rows
    ]


def _count(console: Console, group: Group, ongoing: list[_Ongoing]) -> tuple[int, int]:
    events, critical = console.database.sql.execute(
        f"SELECT count(*), total(worst = 2) FROM alerts INDEXED BY alerts_waiting WHERE grp = ? AND {_RECENT_EVENT}",
        (group.name, group.now - DAY_S),
    ).fetchone()
    levels = [alert.level for alert in ongoing if alert.level != "passed"]
    return events + len(levels), int(critical) + levels.count("critical")


def count_waiting(console: Console, group: Group) -> tuple[int, int]:
    """How many wait, and how many of those are critical."""
    return _count(console, group, _unhandled_ongoing(console, group))


def _recent_events(console: Console, group: Group) -> list[str]:
    """By arrival, so that a late one is seen too. Crashes come first, then critical ones for up to half the list."""
    query = f"""SELECT id FROM alerts WHERE arrival IN (
        SELECT arrival FROM alerts INDEXED BY alerts_waiting WHERE grp = ? AND {_RECENT_EVENT} AND worst >= ?
        AND kind GLOB ? ORDER BY arrival DESC LIMIT ?
    ) ORDER BY arrival DESC"""
    ids = dict.fromkeys(
        alert_id
        for wanted in ((0, CRASH, _SHOWN), (SEVERITIES.index("critical"), "*", _SHOWN // 2), (0, "*", _SHOWN))
        for (alert_id,) in console.database.sql.execute(query, (group.name, group.now - DAY_S, *wanted))
    )
    return list(ids)[:_SHOWN]


def waiting(console: Console, group: Group) -> Waiting:
    """All that is critical now, then a few of the warnings that last, with ice first, then a few recent events."""
    ongoing = sorted(_unhandled_ongoing(console, group), key=lambda alert: alert.kind != "icing")
    critical = [alert.id for alert in ongoing if alert.level == "critical"]
    warnings = [alert.id for alert in ongoing if alert.level not in ("critical", "passed")]
    room = max(_SHOWN - len(critical), _SHOWN // 2)
    shown = [*critical[:_CRITICAL_SHOWN], *warnings[:room], *_recent_events(console, group)]
    also_critical = alerts_by_id(console, critical[_CRITICAL_SHOWN:], earlier=0)
    return Waiting(*_count(console, group, ongoing), alerts_by_id(console, shown, earlier=0), also_critical)


def open_faults(console: Console, group: Group) -> list[AlertView]:
    """The faults that the group's worker has reported and not yet withdrawn, unless somebody has dismissed them."""
    return alerts_by_id(console, _open_ids(console, group, [*GROUP_FAULTS], "device = ''"))


def wrong_clocks(console: Console, group: Group) -> tuple[AlertView, int] | None:
    """The newest open alert about a device's clock, and how many there are. A wrong server gives every device one."""
    ids = _open_ids(console, group, ["clock_skew"], "device != ''")
    return next(((newest, len(ids)) for newest in alerts_by_id(console, ids[:1])), None)


def _open_ids(console: Console, group: Group, kinds: list[str], condition: str) -> list[str]:
    query = f"""SELECT id FROM alerts INDEXED BY alerts_open WHERE grp = ? AND until = {OPEN_ENDED} AND {condition}
        AND state != 'dismissed' AND kind IN (SELECT value FROM json_each(?)) ORDER BY worst DESC, arrival DESC"""
    return [alert_id for (alert_id,) in console.database.sql.execute(query, (group.name, json.dumps(kinds)))]


def kinds(console: Console, groups: Sequence[Group]) -> list[str]:
    names = {group.name for group in groups}
    return sorted({kind for group, kind in console.database.sql.execute("SELECT * FROM kinds") if group in names})

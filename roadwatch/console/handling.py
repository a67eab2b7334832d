"""What operators do: acknowledge or dismiss an alert, and mark a route as treated."""

import json
import sqlite3
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from roadwatch.console.core import Console, Group, NotFoundError
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.notifications.queue import add_pending
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.units import HOUR_S

State = Literal["new", "acknowledged", "dismissed"]
_CLOCK_SLACK_S = HOUR_S / 2


class Treatment(Struct):
    start: datetime
    until: datetime
    by: str
    note: str


def note_edit(sql: sqlite3.Connection, group: str) -> None:
    """Tells open pages that they are out of date."""
    sql.execute("UPDATE groups SET edits = edits + 1 WHERE name = ?", [group])


def set_state(console: Console, group: str, alert: str, state: State, account: str, note: str) -> None:
    with console.database.writing() as sql:
        row = sql.execute("SELECT driver FROM alerts WHERE id = ? AND grp = ?", (alert, group)).fetchone()
        if row is None:
            raise NotFoundError("There is no such alert.")
        sql.execute("UPDATE alerts SET state = ? WHERE id = ?", (state, alert))
        sql.execute("INSERT INTO actions VALUES (?, ?, ?, ?, ?)", (alert, state, account, time.time(), note))
        note_edit(sql, group)
    console.rescore(group, row)


def treat(console: Console, group: Group, route: str, hours: float, account: str, note: str) -> None:
    """The newest treatment of a route is the one that counts, so zero hours takes the mark off."""
    row = (group.name, route, group.now, group.now + hours * HOUR_S, account, note, time.time())
    console.database.sql.execute("INSERT INTO treatments VALUES (?, ?, ?, ?, ?, ?, ?, FALSE)", row)
    note_edit(console.database.sql, group.name)


def treatments(console: Console, group: Group) -> dict[str, Treatment]:
    """Those in force, by route."""
    rows = console.database.sql.execute(
        """SELECT max(rowid), route, start, until, account, note FROM treatments
        WHERE grp = ? AND NOT lapsed GROUP BY route""",
        [group.name],
    )
    return {
        route: Treatment(moment(start), moment(until), account, note)
        for _, route, start, until, account, note in rows
        if start <= group.now < until
    }


def treated_stations(console: Console, group: Group) -> set[str]:
    """A station on several routes counts only once all of them are treated."""
    treated, routes = treatments(console, group), group.settings.routes
    if not routes:
        return set(treated)  # each station stands for a route
    untreated = {station for route, stations in routes.items() if route not in treated for station in stations}
    return {station for stations in routes.values() for station in stations} - untreated


def end_lapsed_treatments(console: Console, groups: Mapping[str, Group]) -> None:
    """Ice that outlasts a route's mark needs handling again, and is notified again, even if it was acknowledged."""
    marked = """SELECT grp, route, max(rowid), start, until, total(until - start) > 0 FROM treatments
        WHERE NOT lapsed GROUP BY grp, route"""
    for name, route, newest, start, until, was_marked in console.database.sql.execute(marked).fetchall():
        group = groups.get(name)
        # A mark that starts well ahead was made by a wrong clock, and must not silence ice when that time comes.
        if group is None or start - _CLOCK_SLACK_S <= group.now < until:
            continue
        with console.database.writing() as sql:
            sql.execute(
                "UPDATE treatments SET lapsed = TRUE WHERE (grp, route) = (?, ?) AND rowid <= ?", (name, route, newest)
            )
            if was_marked:
                _reopen_icing(console, group, route, until)
            note_edit(sql, name)


def _reopen_icing(console: Console, group: Group, route: str, began_by: float) -> None:
    sql = console.database.sql
    rows = sql.execute(
        """SELECT body FROM alerts WHERE grp = ? AND device IN (SELECT value FROM json_each(?)) AND start <= ?
        AND kind = 'icing' AND until = ? AND state != 'dismissed' AND NOT quiet""",
        (group.name, json.dumps(list(group.settings.routes.get(route, [route]))), began_by, OPEN_ENDED),
    )
    alerts = [msgspec.msgpack.decode(body, type=Alert) for (body,) in rows]
    for alert in alerts:
        note = f"Route {route} is no longer marked as treated."
        sql.execute("UPDATE alerts SET state = 'new' WHERE id = ?", [alert.id])
        sql.execute("INSERT INTO actions VALUES (?, 'new', NULL, ?, ?)", (alert.id, time.time(), note))
        sql.execute("DELETE FROM pending WHERE alert = ? AND topic = 'escalation'", [alert.id])  # its wait starts anew
    add_pending(console, alerts)

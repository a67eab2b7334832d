"""What operators do: acknowledge or dismiss an alert, and mark a route as treated."""

import sqlite3
import time
from datetime import datetime
from typing import Literal

from msgspec import Struct

from roadwatch.console.core import Console, Group, NotFoundError
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.units import HOUR_S

State = Literal["new", "acknowledged", "dismissed"]


class Treatment(Struct):
    start: datetime
    until: datetime
    by: str
    note: str


def _note_edit(sql: sqlite3.Connection, group: str) -> None:
    """Tells open pages that they are out of date."""
    sql.execute("UPDATE groups SET edits = edits + 1 WHERE name = ?", [group])


def set_state(console: Console, group: str, alert: str, state: State, account: str, note: str) -> None:
    with console.database.writing() as sql:
        row = sql.execute("SELECT driver FROM alerts WHERE id = ? AND grp = ?", (alert, group)).fetchone()
        if row is None:
            raise NotFoundError("There is no such alert.")
        sql.execute("UPDATE alerts SET state = ? WHERE id = ?", (state, alert))
        sql.execute("INSERT INTO actions VALUES (?, ?, ?, ?, ?)", (alert, state, account, time.time(), note))
        _note_edit(sql, group)
    console.rescore(group, row)


def treat(console: Console, group: Group, route: str, hours: float, account: str, note: str) -> None:
    """The newest treatment of a route is the one that counts, so zero hours takes the mark off."""
    if route not in group.settings.routes:
        raise NotFoundError("There is no such route.")
    with console.database.writing() as sql:
        row = (group.name, route, group.now, group.now + hours * HOUR_S, account, note, time.time())
        sql.execute("INSERT INTO treatments VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        _note_edit(sql, group.name)


def treatments(console: Console, group: Group) -> dict[str, Treatment]:
    """Those in force, by route."""
    rows = console.database.sql.execute(
        "SELECT max(rowid), route, start, until, account, note FROM treatments WHERE grp = ? GROUP BY route",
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
    untreated = {station for route, stations in routes.items() if route not in treated for station in stations}
    return {station for stations in routes.values() for station in stations} - untreated

"""The log of decisions, treatments and warnings. An entry is never changed: a new one takes its place."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.handling import note_edit
from roadwatch.console.views.paging import Page, Paging
from roadwatch.models.pavement.prospects import Prospect, night_end, night_of
from roadwatch.models.pavement.salt import SaltLeft
from roadwatch.models.pavement.treatment import START_STEP_S, Action, Dose, Proposal
from roadwatch.telemetry.events import moment

Kind = Literal["decision", "treatment", "unmarked", "warning"]
Turn = Literal["eased", "back", "unseen", "worse", "ice"]  # mildest first
URGENT_TURNS: tuple[Turn, ...] = ("worse", "ice")
Amendment = Literal["kept", "changed", "cancelled"]
_COLUMNS = "id, route, kind, time, body"


class Grounds(Struct):
    """What roadwatch said of a route at one moment, in the words of that moment."""

    proposal: Proposal
    reason: str
    table: str
    stations: list[Prospect]
    salt_left: SaltLeft | None = None

    @property
    def issued(self) -> datetime | None:
        """The time of the oldest forecast that it rests on."""
        return min((station.issued for station in self.stations if station.issued), default=None)


class Entry(Struct, kw_only=True):
    """`time` is when it was recorded. `start` is when a treatment is to begin, or when it was done."""

    id: int = 0
    route: str
    kind: Kind
    time: datetime
    by: str | None = None  # None for roadwatch's own warnings
    note: str = ""
    action: Action | None = None
    dose: Dose | None = None
    salt_t: float | None = None
    start: datetime | None = None
    marked_hours: float | None = None
    turn: Turn | None = None
    amends: Amendment | None = None  # what a decision does to an earlier order to treat
    grounds: Grounds | None = None  # None for a mark from a release that had no plan

    @property
    def departs(self) -> bool:
        """Whether it is a decision for another action or rate than was proposed."""
        proposal = self.grounds.proposal if self.grounds and self.kind == "decision" else None
        return proposal is not None and (self.action, self.dose) != (proposal.action, proposal.dose)

    def is_ended_by(self, treatment: "Entry") -> bool:
        """A late record of an earlier run does not carry out an order. Its time is given to a quarter of an hour."""
        ordered = min(self.time, self.start or self.time) - timedelta(seconds=START_STEP_S)
        return self.action != "treat" or (treatment.start or treatment.time) >= ordered

    def route_in(self, routes: Mapping[str, Sequence[str]]) -> str:
        """The present name of its route. One that has been renamed is known by its stations."""
        if self.route in routes or self.grounds is None:
            return self.route
        own = {each.station for each in self.grounds.stations}
        same = [name for name, stations in routes.items() if set(stations) == own]
        return same[0] if len(same) == 1 else self.route


def add_entry(console: Console, group: Group, entry: Entry) -> None:
    """Call it in a transaction. It gives the entry its id."""
    body = {name: value for name, value in msgspec.to_builtins(entry).items() if name not in _COLUMNS.split(", ")}
    row = (group.name, entry.route, entry.kind, entry.time.timestamp(), time.time(), json.dumps(body))
    insert = "INSERT INTO plan_log (grp, route, kind, time, stored, body) VALUES (?, ?, ?, ?, ?, ?) RETURNING id"
    ((entry.id,),) = console.database.sql.execute(insert, row).fetchall()
    note_edit(console.database.sql, group.name)


def _entries(rows: Iterable[Sequence[Any]]) -> list[Entry]:
    return [
        msgspec.convert(
            {**msgspec.json.decode(body), "id": id, "route": route, "kind": kind, "time": moment(at)}, Entry
        )
        for id, route, kind, at, body in rows
    ]


def entries_between(
    console: Console, group: Group, since: float, until: float, kind: Kind | None = None
) -> list[Entry]:
    """In the order in which they were made."""
    query = f"""SELECT {_COLUMNS} FROM plan_log WHERE grp = ? AND time >= ? AND time < ? AND kind = coalesce(?, kind)
        ORDER BY id"""
    return _entries(console.database.sql.execute(query, (group.name, since, until, kind)))


def night_span(group: Group, night: date | None = None) -> tuple[float, float]:
    """Of the present night, unless one is named."""
    zone = group.settings.timezone
    night = night or night_of(group.now, zone)
    return night_end(night - timedelta(days=1), zone), night_end(night, zone)


def open_warnings(console: Console, group: Group) -> list[Entry]:
    """Tonight's warnings that no decision or treatment has answered: the latest of each route."""
    query = f"""SELECT {_COLUMNS} FROM plan_log WHERE kind = 'warning' AND id IN (
        SELECT max(id) FROM plan_log WHERE grp = ? AND time >= ? AND time < ? AND kind != 'unmarked' GROUP BY route)"""
    found = _entries(console.database.sql.execute(query, (group.name, *night_span(group))))
    # Nobody could answer one about a route that has been taken out of the settings.
    return [entry for entry in found if entry.route in (group.settings.routes or [entry.route])]


def find_entries(
    console: Console, group: Group, first: date | None, last: date | None, route: str | None, paging: Paging
) -> Page[Entry]:
    """Newest first, from the night `first` to the night `last`. The cursor is the id below which a page starts."""
    since, until = night_span(group, first)[0] if first else None, night_span(group, last)[1] if last else None
    found = _entries(
        console.database.sql.execute(
            f"""SELECT {_COLUMNS} FROM plan_log WHERE grp = ? AND time >= coalesce(?, time)
            AND time < coalesce(?, time + 1) AND route = coalesce(?, route) AND id < coalesce(?, id + 1)
            ORDER BY id DESC LIMIT ?""",
            (group.name, since, until, route or None, paging.offset or None, paging.limit + 1),
        )
    )
    return Page(found[: paging.limit], str(found[paging.limit - 1].id) if len(found) > paging.limit else None)

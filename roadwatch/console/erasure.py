"""Deletes a driver's data from the console, or a retired group's."""

import json
import re
from collections.abc import Callable
from itertools import combinations_with_replacement

import msgspec

from roadwatch.console.database import Database
from roadwatch.console.latest import MINED_RULES, rules_key
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import DeviceStatus, Rules, Trip


def erase_drivers(database: Database, group: str, is_erased: Callable[[str | None], bool]) -> int:
    """Remove those drivers' alerts with their notes, trips, rules and last position. Return the count of records."""
    erased = 0
    with database.writing() as sql:
        owners = _owners_of_latest(database, group)
        for driver in filter(is_erased, drivers_named(database, group)):
            own = [(group, *row) for row, owner in owners.items() if owner == driver]
            erased += sql.executemany("DELETE FROM latest WHERE grp = ? AND type = ? AND key = ?", own).rowcount
            for table in ("alerts", "trips"):
                erased += sql.execute(f"DELETE FROM {table} WHERE grp = ? AND driver = ?", (group, driver)).rowcount
            query = "DELETE FROM quarantine WHERE grp = ? AND (instr(sample, ?) OR instr(sample, ?))"
            erased += sql.execute(query, (group, driver, json.dumps(driver))).rowcount
        # Bad input can name anyone, and be sent to a mistyped group.
        sql.execute("UPDATE quarantine SET sample = ''")
        for rowid, text in sql.execute("SELECT rowid, device || ' ' || reason FROM quarantine").fetchall():
            if mentions(text, is_erased):
                erased += sql.execute("DELETE FROM quarantine WHERE rowid = ?", [rowid]).rowcount
    # Deleted rows are overwritten in the file, but their old pages stay in the write-ahead log until it is emptied.
    database.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return erased


def drivers_named(database: Database, group: str) -> set[str | None]:
    named = "SELECT driver FROM alerts WHERE grp = ?1 UNION SELECT driver FROM trips WHERE grp = ?1"
    return {*_owners_of_latest(database, group).values(), *(name for (name,) in database.sql.execute(named, [group]))}


def _owners_of_latest(database: Database, group: str) -> dict[tuple[str, str], str | None]:
    """Whose each row of `latest` is, by its type and key."""
    latest = "SELECT key, body FROM latest WHERE grp = ? AND type = ?"
    trees = database.sql.execute(latest, (group, Rules.__name__))
    owners = {(Rules.__name__, key): key.removeprefix(rules_key("")) for key, _ in trees if key != MINED_RULES}
    for key, body in database.sql.execute(latest, (group, "vehicle")):
        owners["vehicle", key] = msgspec.msgpack.decode(body, type=DeviceStatus).driver
    return owners


def trips_of(database: Database, group: str, driver: str) -> list[Trip]:
    rows = database.sql.execute("SELECT body FROM trips WHERE grp = ? AND driver = ?", (group, driver))
    return [msgspec.msgpack.decode(body, type=Trip) for (body,) in rows]


def quarantined_texts(database: Database) -> list[str]:
    return [text for row in database.sql.execute("SELECT reason, sample FROM quarantine") for text in row]


def mentions(text: str, is_erased: Callable[[str | None], bool]) -> bool:
    """Whether any run of words in the text is an erased name. After a restore, names can be tested but not listed."""
    words = list(re.finditer(r"\w+|\S", text))
    return any(is_erased(text[first.start() : last.end()]) for first, last in combinations_with_replacement(words, 2))


def forget_group(database: Database, group: str) -> None:
    """Remove all that the console holds on a group."""
    with database.writing() as sql:
        about_roads = ("treatments", "plan_log", "nights")
        for table in ("alerts", "trips", "totals", "kinds", "latest", "quarantine", "messages", *about_roads):
            sql.execute(f"DELETE FROM {table} WHERE grp = ?", [group])
        known = sql.execute("DELETE FROM groups WHERE name = ?", [group]).rowcount
    if not known:
        raise InputError(f"the console knows no group named {group}")

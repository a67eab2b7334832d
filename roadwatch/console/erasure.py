"""Deletes data from the console: a driver's, a retired group's, and whatever is past its retention."""

import json
import re
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from itertools import combinations_with_replacement

import msgspec

from roadwatch.console.database import Database
from roadwatch.console.latest import MINED_RULES, rules_key
from roadwatch.store.retention import RetentionClock
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import DeviceStatus, Rules, Trip
from roadwatch.telemetry.units import DAY_S

CLOCK_FILE = "console-retention.json"
QUARANTINE_ROWS = 1000  # for each group
_DELETE_ROWS = 500
# The notification queue ages by its own clock, so that a leap of the wall clock takes nothing out of it.
_QUEUE_CUTOFF = "(SELECT time FROM queue_clock) - :retention"
_YET_TO_BE_SENT = f"""SELECT alert FROM pending WHERE due > {_QUEUE_CUTOFF}
    UNION SELECT value FROM messages, json_each(alerts) WHERE state = 'waiting'"""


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
        for table in ("alerts", "trips", "totals", "kinds", "latest", "quarantine", "treatments", "messages"):
            sql.execute(f"DELETE FROM {table} WHERE grp = ?", [group])
        known = sql.execute("DELETE FROM groups WHERE name = ?", [group]).rowcount
    if not known:
        raise InputError(f"the console knows no group named {group}")


def expire(database: Database, retention_s: float) -> None:
    """Age counts from when the console received a record, so that imported history is not dropped as it arrives."""
    now = _believed_time(database, retention_s)
    cutoff = now - retention_s
    for table in ("alerts", "trips"):
        oldest = f"""SELECT arrival FROM {table} WHERE arrival <= :last AND id NOT IN ({_YET_TO_BE_SENT})
            ORDER BY arrival LIMIT {_DELETE_ROWS}"""
        delete = f"DELETE FROM {table} WHERE arrival IN ({oldest})"
        last = _last_expired(database, table, cutoff, time.time() + 2 * DAY_S)
        removed = _DELETE_ROWS
        while removed == _DELETE_ROWS:  # in small transactions, so that new events can be stored in between
            with database.writing() as sql:
                removed = sql.execute(delete, {"last": last, "retention": retention_s}).rowcount
            time.sleep(0.01)
    with database.writing() as sql:
        for table in ("quarantine", "treatments"):
            sql.execute(f"DELETE FROM {table} WHERE stored < ?", [cutoff])
        sql.execute(f"DELETE FROM messages WHERE queued < {_QUEUE_CUTOFF}", {"retention": retention_s})
        # Rules and models are sent only when they change, so age says nothing about them.
        sql.execute("DELETE FROM latest WHERE stored < ? AND type NOT IN ('Rules', 'ModelStatus')", [cutoff])
        sql.execute("DELETE FROM credentials WHERE expires < ?", [now])
        sql.execute(
            """DELETE FROM quarantine WHERE rowid IN (SELECT rowid FROM (
                SELECT rowid, row_number() OVER (PARTITION BY grp ORDER BY stored DESC) AS place FROM quarantine
            ) WHERE place > ?)""",
            [QUARANTINE_ROWS],
        )


def _believed_time(database: Database, retention_s: float) -> float:
    clock, start_at = RetentionClock(database.folder / CLOCK_FILE, retention_s), None
    if not clock.is_started:
        # If the wall clock says that pruning is days overdue, it may be wrong already. Most stamps will not be.
        query = "SELECT stored FROM alerts UNION ALL SELECT stored FROM trips"
        stamps = sorted(stored for (stored,) in database.sql.execute(query))
        if stamps and time.time() - stamps[0] > retention_s + DAY_S:
            start_at = min(statistics.median_low(stamps), time.time())
    return clock.now(start_at)


def _last_expired(database: Database, table: str, cutoff: float, far_ahead: float) -> int:
    """The arrival up to which all rows go. A row that a wrong clock stamped goes when its neighbours do.

    A stamp is wrong if it is `far_ahead`, or says that the row has expired although its own start is recent.
    """
    last = 0
    with closing(database.sql.execute(f"SELECT arrival, stored, start FROM {table} ORDER BY arrival")) as rows:
        for arrival, stored, start in rows:
            if max(stored, start) < cutoff:
                last = arrival
            elif cutoff <= stored <= far_ahead:
                break
    return last

"""Deletes from the console whatever is past its retention."""

import json
import statistics
import time
from contextlib import closing
from math import inf

from roadwatch.console.database import Database
from roadwatch.store.retention import RetentionClock
from roadwatch.telemetry.units import DAY_S

CLOCK_FILE = "console-retention.json"
QUARANTINE_ROWS = 1000  # for each group
_DELETE_ROWS = 500
_LONGEST_TRIP_S = 3 * DAY_S  # bounds the search for the rest of a day
# The notification queue ages by its own clock, so that a leap of the wall clock takes nothing out of it.
_QUEUE_CUTOFF = "(SELECT time FROM queue_clock) - :retention"
_YET_TO_BE_SENT = f"""SELECT alert FROM pending WHERE due > {_QUEUE_CUTOFF}
    UNION SELECT value FROM messages, json_each(alerts) WHERE state = 'waiting'"""


def expire(database: Database, retention_s: float, plan_log_s: float = inf) -> None:
    """Age counts from when the console received a record, so that imported history is not dropped as it arrives."""
    now = _believed_time(database, retention_s)
    cutoff = now - retention_s
    for table, arrivals in _expired(database, cutoff).items():
        delete = f"""DELETE FROM {table}
            WHERE arrival IN (SELECT value FROM json_each(:arrivals)) AND id NOT IN ({_YET_TO_BE_SENT})"""
        for first in range(0, len(arrivals), _DELETE_ROWS):  # in small transactions, so that events are stored between
            some = json.dumps(arrivals[first : first + _DELETE_ROWS])
            with database.writing() as sql:
                sql.execute(delete, {"arrivals": some, "retention": retention_s})
            time.sleep(0.01)
    with database.writing() as sql:
        for table in ("quarantine", "treatments"):
            sql.execute(f"DELETE FROM {table} WHERE stored < ?", [cutoff])
        for table in ("plan_log", "nights"):
            # By both clocks, since a row that was stamped while one was wrong is still evidence.
            aged = "max(stored, time)" if table == "plan_log" else "max(stored, as_of)"
            sql.execute(f"DELETE FROM {table} WHERE {aged} < ?", [now - plan_log_s])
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


def _expired(database: Database, cutoff: float) -> dict[str, list[int]]:
    """The arrivals of the rows to delete, by table.

    A driver's day goes as a whole, once the last of it has expired. A score needs its distance and its alerts both.
    """
    last = {table: _last_expired(database, table, cutoff, time.time() + 2 * DAY_S) for table in ("alerts", "trips")}

    def has_row(table: str, condition: str = "") -> str:
        return f"""EXISTS (SELECT 1 FROM {table} INDEXED BY {table}_by_driver
            WHERE (grp, driver, day) = (old.grp, old.driver, old.day) {condition}
            AND start BETWEEN old.start - {_LONGEST_TRIP_S} AND old.start + {_LONGEST_TRIP_S})"""

    waits = f"""{has_row("trips", "AND arrival > :trips")}
        OR ({has_row("trips")} AND {has_row("alerts", "AND arrival > :alerts")})"""
    query = "SELECT arrival FROM {0} AS old WHERE arrival <= :{0} AND NOT ({1})"
    return {table: [row for (row,) in database.sql.execute(query.format(table, waits), last)] for table in last}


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

"""Decides who is told what, and when: from alerts that are pending to messages that wait for delivery."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal

from roadwatch.console.core import DAY, HOUR, WORKER_SILENT_AFTER_S, Console, Group
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.handling import treated_stations
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.events import SEVERITIES, Alert, event_id

Topic = Literal["alerts", "escalation", "outlook", "summary", "silence", "recovery", "test"]

DIGEST_ALERTS = 5000
CRITICAL = SEVERITIES.index("critical")
_CONDITIONS = ("icing", "sensor_fault", "device_silent")  # once these are over, nobody need be chased about them
_OUTLOOK_USEFUL_S, _SUMMARY_USEFUL_S = 9 * HOUR, 3 * DAY


def enlist(
    sql: sqlite3.Connection, recipients: Mapping[str, Recipient], group: str, alerts: Iterable[Alert], wall: float
) -> None:
    """For alerts that are new, or worse than before."""
    sql.executemany(
        "INSERT OR IGNORE INTO pending VALUES (?, ?, 'alerts', ?, ?)",
        [
            (name, group, alert.id, wall + recipient.gather_seconds)
            for alert in alerts
            for name, recipient in recipients.items()
            if recipient.covers(group)
            and "alerts" in recipient.send
            and (not recipient.kinds or alert.kind in recipient.kinds)
            and SEVERITIES.index(alert.severity) >= SEVERITIES.index(recipient.min_severity)
        ],
    )


def plan(console: Console, wall: float) -> None:
    """Queues whatever has fallen due. People's delays run on the wall clock, and times of day on the group's."""
    groups = {group.name: group for group in console.groups()}
    recipients = console.settings.notify
    due = "SELECT recipient, grp, topic FROM pending GROUP BY recipient, grp, topic HAVING min(due) <= ?"
    for name, group_name, topic in console.database.sql.execute(due, [wall]).fetchall():
        if name in recipients and group_name in groups:
            _gather(console, name, groups[group_name], topic, wall)
    for name, recipient in recipients.items():
        for group in groups.values():
            if recipient.covers(group.name) and not group.importing:
                _queue_reports(console, name, group, wall)
            if recipient.covers(group.name) and "alerts" in recipient.send:
                _tell_of_worker(console, name, group, wall)


def is_quiet(recipient: Recipient, local_now: datetime) -> bool:
    if recipient.quiet_hours is None:
        return False
    (start, end), now = recipient.quiet_hours, local_now.time()
    return start <= now < end if start <= end else not end <= now < start


def _gather(console: Console, name: str, group: Group, topic: Topic, wall: float) -> None:
    recipient, sql, whose = console.settings.notify[name], console.database.sql, (name, group.name, topic)
    treated = treated_stations(console, group)
    ready, dropped = [], []
    for alert, due, kind, device, worst, state, until in sql.execute(
        """SELECT alert, due, kind, device, worst, state, until FROM pending JOIN alerts ON id = alert
        WHERE (recipient, pending.grp, topic) = (?, ?, ?) ORDER BY worst DESC, arrival""",
        whose,
    ).fetchall():
        over, is_treated = until < OPEN_ENDED, kind == "icing" and device in treated
        settled = topic == "escalation" and (state != "new" or (over and kind in _CONDITIONS))
        if state == "dismissed" or settled or (is_treated and over) or not recipient.covers(group.name):
            dropped.append(alert)
        elif not is_treated and (topic == "alerts" or due <= wall):  # a treated one waits for the mark to lapse
            ready.append((alert, worst, due))
    if is_quiet(recipient, group.local_now):
        ready = [entry for entry in ready if entry[1] == CRITICAL and recipient.wake_for_critical]
    # The first alert of a front goes out at once, and the rest together later, unless they are worse.
    (lately,) = sql.execute(
        "SELECT max(worst) FROM messages WHERE (recipient, grp, topic) = (?, ?, ?) AND stored > ?",
        (*whose, wall - recipient.digest_minutes * 60),
    ).fetchone()
    if ready and (min(due for *_, due in ready) > wall or (lately is not None and ready[0][1] <= lately)):
        ready = []
    if not ready and not dropped:
        return
    alerts = [alert for alert, _, _ in ready[:DIGEST_ALERTS]]
    with console.database.writing():
        sql.executemany(
            "DELETE FROM pending WHERE (recipient, grp, topic, alert) = (?, ?, ?, ?)",
            [(*whose, alert) for alert in alerts + dropped],
        )
        if alerts:
            _add_message(sql, secrets.token_hex(10), name, group, topic, wall, alerts, ready[0][1])
        if topic == "alerts":
            sql.execute(
                """INSERT OR IGNORE INTO pending SELECT ?, grp, 'escalation', id, ? FROM alerts
                WHERE id IN (SELECT value FROM json_each(?)) AND worst = ?""",
                (recipient.escalate_to or name, wall + recipient.escalate_minutes * 60, json.dumps(alerts), CRITICAL),
            )


def _tell_of_worker(console: Console, name: str, group: Group, wall: float) -> None:
    """To someone who waits for alerts, a dead worker looks like a safe night. Says so once, and when it is back."""
    recipient, sql = console.settings.notify[name], console.database.sql
    last, state = sql.execute(
        """SELECT topic, state FROM messages INDEXED BY messages_on_workers
        WHERE recipient = ? AND grp = ? AND topic IN ('silence', 'recovery') AND state IN ('waiting', 'sent')
        ORDER BY stored DESC LIMIT 1""",
        (name, group.name),
    ).fetchone() or (None, None)
    may_wake = recipient.wake_for_critical or not is_quiet(recipient, group.local_now)
    # A console that has just started has heard nobody lately, through no fault of theirs.
    has_listened = wall - console.started > WORKER_SILENT_AFTER_S
    if group.worker_silent and last != "silence" and may_wake and has_listened:
        _add_message(sql, secrets.token_hex(10), name, group, "silence", wall, worst=CRITICAL)
    elif not group.worker_silent and (last, state) == ("silence", "sent") and may_wake:
        _add_message(sql, secrets.token_hex(10), name, group, "recovery", wall)


def _queue_reports(console: Console, name: str, group: Group, wall: float) -> None:
    """A report that fell due while the console was down still goes out, for as long as it is of use."""
    recipient, now = console.settings.notify[name], group.local_now
    monday = now.date() - timedelta(days=now.weekday())
    reports: list[tuple[Topic, bool, datetime, float]] = [
        ("outlook", group.has_stations, datetime.combine(now, recipient.outlook_at, now.tzinfo), _OUTLOOK_USEFUL_S),
        ("summary", group.has_vehicles, datetime.combine(monday, recipient.summary_at, now.tzinfo), _SUMMARY_USEFUL_S),
    ]
    for topic, applies, due, useful_s in reports:
        if applies and topic in recipient.send and 0 <= group.now - due.timestamp() < useful_s:
            message = event_id(group.name, name, topic, due.replace(hour=0, minute=0, second=0))
            _add_message(console.database.sql, message, name, group, topic, wall)


def _add_message(
    sql: sqlite3.Connection,
    message: str,
    recipient: str,
    group: Group,
    topic: Topic,
    wall: float,
    alerts: Sequence[str] = (),
    worst: int = 0,
) -> None:
    if not sql.execute("SELECT 1 FROM messages WHERE id = ?", [message]).fetchone():
        sql.execute(
            "INSERT INTO messages (id, recipient, grp, topic, alerts, worst, stored, due) VALUES (?,?,?,?,?,?,?,?)",
            (message, recipient, group.name, topic, json.dumps(alerts), worst, wall, wall),
        )

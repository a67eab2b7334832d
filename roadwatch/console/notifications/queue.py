"""Decides who is told what, and when. An alert is first pending, and then joins a message that waits for delivery."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import product
from typing import Literal

from roadwatch.console.core import WORKER_SILENT_AFTER_S, Console, Group
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.handling import treated_stations
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.events import SEVERITIES, Alert, event_id
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.units import DAY_S, HOUR_S

Topic = Literal["alerts", "escalation", "outlook", "summary", "silence", "recovery", "test"]

DIGEST_ALERTS = 5000
CRITICAL = SEVERITIES.index("critical")
_CONDITIONS = ("icing", "sensor_fault", "device_silent", *GROUP_FAULTS)  # these do not escalate once they are over
_ALERT_TOPICS: tuple[Topic, ...] = ("alerts", "escalation")


def add_pending(
    sql: sqlite3.Connection, recipients: Mapping[str, Recipient], group: str, alerts: Iterable[Alert], wall: float
) -> None:
    """Note who is to be told of these alerts, which are new or worse than before."""
    sql.executemany(
        "INSERT OR IGNORE INTO pending VALUES (?, ?, 'alerts', ?, ?)",
        [
            (name, group, alert.id, wall + recipient.gather_seconds)
            for alert in alerts
            for name, recipient in recipients.items()
            if recipient.covers(group)
            and "alerts" in recipient.send
            # A worker's fault stops alerts of every kind, so it concerns every recipient.
            and (
                not recipient.kinds
                or alert.kind in recipient.kinds
                or (alert.kind, alert.device) == ("worker_fault", "")
            )
            and SEVERITIES.index(alert.severity) >= SEVERITIES.index(recipient.min_severity)
        ],
    )


def queue_due(console: Console, wall: float) -> None:
    """Queue every message that is due. Delays run on the wall clock, and times of day on the group's clock."""
    due = "SELECT recipient, grp, topic FROM pending GROUP BY recipient, grp, topic HAVING min(due) <= ?"
    pending = set(console.database.sql.execute(due, [wall]))
    for (name, recipient), group in product(console.settings.notify.items(), console.groups()):
        queue = _Queue(console, name, group, wall)
        for topic in _ALERT_TOPICS:
            if (name, group.name, topic) in pending:
                queue.add_digest(topic)
        if recipient.covers(group.name) and not group.importing:
            queue.add_reports()
        if recipient.covers(group.name) and "alerts" in recipient.send:
            queue.add_worker_notice()


class _Queue:
    """The messages for one recipient about one group."""

    def __init__(self, console: Console, name: str, group: Group, wall: float) -> None:
        self._console, self._sql, self._wall = console, console.database.sql, wall
        self._name, self._recipient, self._group = name, console.settings.notify[name], group

    def add_digest(self, topic: Topic) -> None:
        """Turn pending alerts into one message, and schedule the escalation of its critical ones."""
        recipient, sql, wall, key = self._recipient, self._sql, self._wall, (self._name, self._group.name, topic)
        ready, dropped = self._sort_pending(topic)
        # The first alert of a weather front goes out at once, and the rest together later, unless they are worse.
        (worst_lately,) = sql.execute(
            "SELECT coalesce(max(worst), -1) FROM messages WHERE (recipient, grp, topic) = (?, ?, ?) AND stored > ?",
            (*key, wall - recipient.digest_minutes * 60),
        ).fetchone()
        worst = max((severity for _, severity, _ in ready), default=-1)
        is_due = worst > worst_lately and any(due <= wall for _, _, due in ready)
        alerts = [alert for alert, _, _ in ready[:DIGEST_ALERTS]] if is_due else []
        if not alerts and not dropped:
            return
        with self._console.database.writing():
            done = [(*key, alert) for alert in alerts + dropped]
            sql.executemany("DELETE FROM pending WHERE (recipient, grp, topic, alert) = (?, ?, ?, ?)", done)
            if alerts:
                self._add(topic, alerts, worst)
            if topic == "alerts":
                escalation = (recipient.escalate_to or self._name, wall + recipient.escalate_minutes * 60)
                sql.execute(
                    """INSERT OR IGNORE INTO pending SELECT ?, grp, 'escalation', id, ? FROM alerts
                    WHERE id IN (SELECT value FROM json_each(?)) AND worst = ?""",
                    (*escalation, json.dumps(alerts), CRITICAL),
                )

    def _sort_pending(self, topic: Topic) -> tuple[list[tuple[str, int, float]], list[str]]:
        """Return the id, severity and due time of each alert to send, and the ids to drop. The rest are held."""
        treated = treated_stations(self._console, self._group)
        ready, dropped = [], []
        for alert, due, kind, device, worst, state, until in self._sql.execute(
            """SELECT alert, due, kind, device, worst, state, until FROM pending JOIN alerts ON id = alert
            WHERE (recipient, pending.grp, topic) = (?, ?, ?) ORDER BY worst DESC, arrival""",
            (self._name, self._group.name, topic),
        ).fetchall():
            over, is_treated = until < OPEN_ENDED, kind == "icing" and device in treated
            settled = topic == "escalation" and (state != "new" or (over and kind in _CONDITIONS))
            if state == "dismissed" or settled or (is_treated and over) or not self._recipient.covers(self._group.name):
                dropped.append(alert)
            elif not is_treated and self._may_disturb(worst) and (topic == "alerts" or due <= self._wall):
                ready.append((alert, worst, due))
        return ready, dropped

    def add_worker_notice(self) -> None:
        """Report a silent worker once, and its return once. Otherwise a dead worker would look like a safe night."""
        last, state = self._sql.execute(
            """SELECT topic, state FROM messages INDEXED BY messages_on_workers
            WHERE recipient = ? AND grp = ? AND topic IN ('silence', 'recovery') AND state IN ('waiting', 'sent')
            ORDER BY stored DESC LIMIT 1""",
            (self._name, self._group.name),
        ).fetchone() or (None, None)
        # A console that has just started cannot have heard from the worker yet.
        has_listened = self._wall - self._console.started > WORKER_SILENT_AFTER_S
        if self._group.worker_silent and last != "silence" and self._may_disturb(CRITICAL) and has_listened:
            self._add("silence", worst=CRITICAL)
        elif not self._group.worker_silent and (last, state) == ("silence", "sent") and self._may_disturb(CRITICAL):
            self._add("recovery")

    def add_reports(self) -> None:
        """A report that fell due while the console was down still goes out, for as long as it is useful."""
        recipient, group, now = self._recipient, self._group, self._group.local_now
        monday = now.date() - timedelta(days=now.weekday())
        reports: list[tuple[Topic, bool, datetime, float]] = [
            ("outlook", group.has_stations, datetime.combine(now, recipient.outlook_at, now.tzinfo), 9 * HOUR_S),
            ("summary", group.has_vehicles, datetime.combine(monday, recipient.summary_at, now.tzinfo), 3 * DAY_S),
        ]
        for topic, applies, due, useful_s in reports:
            if applies and topic in recipient.send and 0 <= group.now - due.timestamp() < useful_s:
                message_id = event_id(group.name, self._name, topic, due.replace(hour=0, minute=0, second=0))
                if not self._sql.execute("SELECT 1 FROM messages WHERE id = ?", [message_id]).fetchone():
                    self._add(topic, message_id=message_id)

    def _may_disturb(self, severity: int) -> bool:
        """False in the recipient's quiet hours, unless they want to be woken for this."""
        if self._recipient.quiet_hours is None or (severity == CRITICAL and self._recipient.wake_for_critical):
            return True
        (start, end), now = self._recipient.quiet_hours, self._group.local_now.time()
        return not start <= now < end if start <= end else end <= now < start

    def _add(self, topic: Topic, alerts: Sequence[str] = (), worst: int = 0, message_id: str = "") -> None:
        key = (message_id or secrets.token_hex(10), self._name, self._group.name, topic)
        self._sql.execute(
            "INSERT INTO messages (id, recipient, grp, topic, alerts, worst, stored, due) VALUES (?,?,?,?,?,?,?,?)",
            (*key, json.dumps(alerts), worst, self._wall, self._wall),
        )

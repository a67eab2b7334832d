"""Decides when each recipient gets a message. Delays run on the queue's clock, and times of day on the group's."""

import json
import logging
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from roadwatch.console.alert_text import CONDITIONS
from roadwatch.console.core import WORKER_SILENT_AFTER_S, Console, Group
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.handling import end_lapsed_treatments, treated_stations
from roadwatch.console.notifications.message import Topic
from roadwatch.console.notifications.queue import add_message
from roadwatch.console.notifications.routing import Filter
from roadwatch.models.driving.standings import CRASH
from roadwatch.telemetry.events import SEVERITIES, event_id
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.units import DAY_S, HOUR_S

log = logging.getLogger(__name__)

DIGEST_ALERTS = 5000
CRITICAL = SEVERITIES.index("critical")
_CLOCK_SLACK_S = 300


class _Pending(NamedTuple):
    alert: str
    group: str
    worst: int
    due: float


def queue_due(console: Console, now: float) -> None:
    """Queue every message that is due."""
    groups = {group.name: group for group in console.groups()}
    silent = {name for name, group in groups.items() if group.worker_silent}
    # Asked last, so that it covers any leap that the times above have seen.
    trust_wall = not console.queue_clock.wall_has_just_leapt()
    if trust_wall:
        end_lapsed_treatments(console, groups)
    # A console that has just started cannot have heard from every worker yet.
    has_listened = now - console.queue_clock.started > WORKER_SILENT_AFTER_S
    due = "SELECT DISTINCT topic FROM pending WHERE recipient = ? AND due <= ?"
    for name in console.settings.notify:
        schedule = _Schedule(console, name, groups, now, trust_wall)
        for (topic,) in console.database.sql.execute(due, (name, now)).fetchall():
            schedule.add_digests(topic)
        schedule.add_plans()
        if trust_wall:
            schedule.add_reports()
            schedule.add_worker_notices(silent, has_listened)
        if has_listened and groups:
            schedule.add_settings_notice()


class _Schedule:
    """One recipient's messages."""

    def __init__(self, console: Console, name: str, groups: dict[str, Group], now: float, trust_wall: bool) -> None:
        self._console, self._sql, self._now, self._trust_wall = console, console.database.sql, now, trust_wall
        self._name, self._recipient, self._all_groups = name, console.settings.notify[name], groups
        self._groups = {group.name: group for group in groups.values() if self._recipient.covers(group.name)}

    def add_digests(self, topic: Topic) -> None:
        """Turn pending alerts into a message for each group, and one for each kind of group fault."""
        with self._console.database.writing():
            for subject, ready in self._sort_pending(topic).items():
                if any(each.due <= self._now for each in ready) and ready[0].worst > self._worst_lately(topic, subject):
                    self._add_digest(topic, subject, ready[:DIGEST_ALERTS])

    def _sort_pending(self, topic: Topic) -> dict[str, list[_Pending]]:
        """Return what may be sent, by subject and worst first. Drop what is out of date, and hold the rest."""
        treated = cache(lambda group: treated_stations(self._console, self._groups[group]))
        ready, dropped = defaultdict(list), []
        for alert, group, worst, due, kind, device, state, until in self._sql.execute(
            """SELECT alert, pending.grp, worst, due, kind, device, state, until FROM pending JOIN alerts ON id = alert
            WHERE recipient = ? AND topic = ? ORDER BY worst DESC, arrival""",
            (self._name, topic),
        ).fetchall():
            pending, over = _Pending(alert, group, worst, due), until < OPEN_ENDED
            is_fault = not device and kind in GROUP_FAULTS
            is_treated = kind == "icing" and group in self._groups and device in treated(group)
            settled = topic == "escalation" and (state != "new" or (over and kind in CONDITIONS))
            dismissed = state == "dismissed" and topic != "mended"
            if dismissed or settled or (is_treated and over) or not self._recipient.covers(group):
                dropped.append(pending)
            elif group not in self._groups or is_treated or (topic == "escalation" and due > self._now):
                continue
            elif self._may_disturb(self._groups[group], worst):
                # A crash has a subject of its own, so that it never waits for the digest of the fleet's other alerts.
                subject = f"fault {kind}" if is_fault else f"crash {group} {device}" if kind == CRASH else group
                ready[subject].append(pending)
        self._remove_pending(topic, dropped)
        return ready

    def _worst_lately(self, topic: Topic, subject: str) -> int:
        """The first alert of a weather front goes out at once, and the rest together later, unless they are worse."""
        lately = "FROM messages WHERE (recipient, subject, topic) = (?, ?, ?) AND queued > ?"
        whose, since = (self._name, subject), self._now - self._recipient.digest_minutes * 60
        if topic == "alerts":  # someone who has been told that a fault is over must hear at once that it is back
            since = self._sql.execute(f"SELECT max(queued) {lately}", (*whose, "mended", since)).fetchone()[0] or since
        (worst,) = self._sql.execute(f"SELECT max(worst) {lately}", (*whose, topic, since)).fetchone()
        return -1 if worst is None else int(worst)

    def _add_digest(self, topic: Topic, subject: str, ready: list[_Pending]) -> None:
        by_group = defaultdict(list)
        for each in ready:
            by_group[each.group].append(each.alert)
        self._remove_pending(topic, ready)
        add_message(self._console, self._name, topic, by_group, self._now, subject=subject, worst=ready[0].worst)
        if topic == "alerts":
            to, due = self._recipient.escalate_to or self._name, self._now + self._recipient.escalate_minutes * 60
            self._sql.executemany(
                "INSERT OR IGNORE INTO pending VALUES (?, ?, 'escalation', ?, ?)",
                [(to, each.group, each.alert, due) for each in ready if each.worst == CRITICAL],
            )

    def _remove_pending(self, topic: Topic, done: list[_Pending]) -> None:
        self._sql.executemany(
            "DELETE FROM pending WHERE (recipient, grp, topic, alert) = (?, ?, ?, ?)",
            [(self._name, each.group, topic, each.alert) for each in done],
        )

    def add_plans(self) -> None:
        """Decisions that come together make one message, and so do warnings. Its subject lists their log entries."""
        waiting = defaultdict(list)
        for entry, group, topic, worst, due in self._sql.execute(
            """SELECT entry, grp, topic, worst, due FROM plan_pending JOIN plan_log ON id = entry
            WHERE recipient = ? ORDER BY entry""",
            [self._name],
        ).fetchall():
            if group in self._groups and self._may_disturb(self._groups[group], worst):
                waiting[group, topic].append((entry, worst, due))
        for (group, topic), rows in waiting.items():
            entries, worsts, dues = zip(*rows, strict=True)
            if min(dues) <= self._now:
                with self._console.database.writing() as sql:
                    done = [(self._name, entry) for entry in entries]
                    sql.executemany("DELETE FROM plan_pending WHERE (recipient, entry) = (?, ?)", done)
                    listed, worst = json.dumps(entries), max(worsts)
                    add_message(self._console, self._name, topic, {group: ()}, self._now, subject=listed, worst=worst)

    def add_worker_notices(self, silent: set[str], has_listened: bool) -> None:
        """Report a silent worker once, and its return once. Otherwise a dead worker would look like a safe night."""
        stopped, back = [], []
        for name, group in self._groups.items() if "alerts" in self._recipient.send else ():
            last, was_received = self._sql.execute(
                """SELECT topic, state = 'sent' OR receipts != '[]' AS received
                FROM messages INDEXED BY messages_on_workers
                WHERE recipient = ? AND grp = ? AND topic IN ('silence', 'recovery') AND (received OR state = 'waiting')
                ORDER BY rowid DESC LIMIT 1""",
                (self._name, name),
            ).fetchone() or (None, False)
            if name in silent and last != "silence" and has_listened and self._may_disturb(group, CRITICAL):
                stopped.append(name)
            elif name not in silent and last == "silence" and was_received and self._may_disturb(group, CRITICAL):
                back.append(name)
        if stopped:
            self._add_notice("silence", stopped, worst=CRITICAL)
        if back:
            self._add_notice("recovery", back)

    def add_reports(self) -> None:
        """A report that fell due while the console was down still goes out, for as long as it is useful."""
        recipient = self._recipient
        for group in self._groups.values():
            now = group.local_now
            monday = now.date() - timedelta(days=now.weekday())
            reports: list[tuple[Topic, bool, datetime, float]] = [
                ("outlook", group.has_stations, datetime.combine(now, recipient.outlook_at, now.tzinfo), 9 * HOUR_S),
                ("summary", group.has_vehicles, datetime.combine(monday, recipient.summary_at, now.tzinfo), 3 * DAY_S),
            ]
            for topic, applies, due, useful_s in reports:
                overdue_s = group.now - due.timestamp()
                if applies and not group.importing and topic in recipient.send and 0 <= overdue_s < useful_s:
                    subject = event_id(group.name, self._name, topic, due.replace(hour=0, minute=0, second=0))
                    # One that went out long before it was due did so by a wrong clock, and does not count.
                    since = self._now - overdue_s - _CLOCK_SLACK_S if group.live else 0
                    if not self._was_queued(topic, subject, since):
                        self._add_notice(topic, [group.name], subject)

    def add_settings_notice(self) -> None:
        """Tell a recipient once that their filters name something unknown, or they would take silence for safety."""
        mistakes = Filter.of(self._console, self._recipient).mistakes(self._all_groups)
        if mistakes and not self._was_queued("settings", subject := " ".join(mistakes)):
            log.warning("console.notify.%s: %s", self._name, subject)
            self._add_notice("settings", [""], subject)

    def _was_queued(self, topic: Topic, subject: str, since: float = 0) -> bool:
        query = "SELECT 1 FROM messages WHERE (recipient, topic, subject) = (?, ?, ?) AND queued >= ?"
        return bool(self._sql.execute(query, (self._name, topic, subject, since)).fetchone())

    def _add_notice(self, topic: Topic, groups: list[str], subject: str = "", worst: int = 0) -> None:
        with self._console.database.writing():
            no_alerts = dict.fromkeys(groups, ())
            add_message(self._console, self._name, topic, no_alerts, self._now, subject=subject, worst=worst)

    def _may_disturb(self, group: Group, severity: int) -> bool:
        """False in the recipient's quiet hours, unless they want to be woken for this."""
        if self._recipient.quiet_hours is None or (severity == CRITICAL and self._recipient.wake_for_critical):
            return True
        (start, end), now = self._recipient.quiet_hours, group.local_now.time()
        return self._trust_wall and (not start <= now < end if start <= end else end <= now < start)

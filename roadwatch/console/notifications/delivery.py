"""Sends queued messages, and tries again for the addresses that did not take them."""

import json
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence

from roadwatch.backoff import Backoff
from roadwatch.console.core import Console, Group
from roadwatch.console.handling import treated_stations
from roadwatch.console.notifications.channels import Channel, DeliveryError, open_channel
from roadwatch.console.notifications.message import Line, Message, Receipts, Topic
from roadwatch.console.notifications.plan_messages import about_plan
from roadwatch.console.notifications.wording import about_settings, compose
from roadwatch.console.settings import Recipient
from roadwatch.console.views.alerts import AlertView, alerts_by_id, open_faults
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

RETRIES = Backoff(first_s=5, longest_s=300)
GIVE_UP_AFTER_S = DAY_S
_ITS_ROWS = "recipient = ? AND state = 'waiting' AND sent_as = ?"


def deliver_next(console: Console, name: str, channel: Channel, now: float) -> bool:
    """Try to send the recipient's most urgent message that is due. Return False if there is none."""
    sql = console.database.sql
    # First attempts go first, so that retries for one slow address do not hold up news for the others.
    row = sql.execute(
        """SELECT sent_as, topic, queued, attempts, receipts FROM messages INDEXED BY messages_waiting
        WHERE recipient = ? AND state = 'waiting' AND due <= ? ORDER BY attempts > 0, worst DESC, rowid LIMIT 1""",
        (name, now),
    ).fetchone()
    if row is None:
        return False
    message_id, topic, queued, attempts, receipts = row

    def update(changes: str, *values: object) -> None:
        sql.execute(f"UPDATE messages SET {changes} WHERE {_ITS_ROWS}", (*values, name, message_id))

    # Scheduled before the attempt, so that a message that kills the process cannot block those behind it.
    update("attempts = attempts + 1, due = ?", now + RETRIES.after(attempts))
    problem = ""
    try:
        if (message := _as_of_now(console, name, message_id, topic, now)) is None:
            update("state = 'withdrawn'")
            return True
        message.receipts = Receipts(json.loads(receipts), lambda keys: _save_receipts(console, name, message_id, keys))
        channel.send(message_id, message)
    except DeliveryError as error:
        problem = str(error)
    except Exception as error:
        problem = f"roadwatch could not word or send it ({type(error).__name__}); see the log"
        log.exception("A message for %s could not be worded or sent.", name)
    state = "sent" if not problem else "failed" if now - queued > GIVE_UP_AFTER_S else "waiting"
    if problem and (state == "failed" or not attempts):
        log.warning("Notifying %s: %s. %s.", name, problem, "Gave up" if state == "failed" else "Trying again")
    with console.database.writing():
        update("state = ?, error = ?", state, problem)
        sql.execute("INSERT OR REPLACE INTO last_attempts VALUES (?, ?)", (name, problem))
    return True


def _save_receipts(console: Console, name: str, message_id: str, keys: list[str]) -> None:
    """A channel may call this from a thread of its own."""
    query = f"UPDATE messages SET receipts = ? WHERE {_ITS_ROWS}"
    console.database.sql.execute(query, (json.dumps(keys), name, message_id))


def _as_of_now(console: Console, name: str, message_id: str, topic: Topic, now: float) -> Message | None:
    """Word what is still true of a queued message, and withdraw the rest. Return None if nothing is left."""
    if topic == "settings":
        return about_settings(console, name)
    sql, recipient = console.database.sql, console.settings.notify[name]
    covered = {group.name: group for group in console.groups() if recipient.covers(group.name)}
    if topic in ("plan", "plan_warning"):
        about, listed = sql.execute(
            f"SELECT grp, subject FROM messages WHERE {_ITS_ROWS}", (name, message_id)
        ).fetchone()
        return about_plan(console, covered[about], topic, json.loads(listed)) if about in covered else None
    rows = sql.execute(f"SELECT id, grp, alerts FROM messages WHERE {_ITS_ROWS} ORDER BY grp", (name, message_id))
    groups, alerts, withdrawn = [], [], []
    for row_id, group_name, stored_ids in rows.fetchall():
        group, ids, current = covered.get(group_name), json.loads(stored_ids), []
        if group and ids:
            current = _current_alerts(console, group, topic, ids)
            current = _hold_treated(console, group, row_id, current, now)
        is_outdated = group and topic in ("silence", "recovery") and group.worker_silent != (topic == "silence")
        if group is None or is_outdated or (ids and not current):
            withdrawn.append([row_id])
        else:
            groups.append(group)
            alerts += current
    sql.executemany("UPDATE messages SET state = 'withdrawn' WHERE id = ?", withdrawn)
    return compose(console, groups, topic, alerts) if groups else None


def _current_alerts(console: Console, group: Group, topic: Topic, ids: list[str]) -> list[AlertView]:
    alerts = alerts_by_id(console, ids)
    if topic == "mended":
        failed_again = {fault.kind for fault in open_faults(console, group)}
        return [alert for alert in alerts if alert.kind not in failed_again]
    if topic == "escalation":
        return [alert for alert in alerts if alert.state == "new" and alert.level != "passed"]
    return [alert for alert in alerts if alert.state != "dismissed"]


def _hold_treated(console: Console, group: Group, row_id: str, alerts: list[AlertView], now: float) -> list[AlertView]:
    """Icing on a route that was marked after the message was queued becomes pending again. Return the other alerts."""
    treated = treated_stations(console, group)
    held = {alert.id for alert in alerts if alert.kind == "icing" and alert.device in treated}
    rest = [alert for alert in alerts if alert.id not in held]
    if held:
        with console.database.writing() as sql:
            sql.executemany(
                "INSERT OR IGNORE INTO pending SELECT recipient, grp, topic, ?, ? FROM messages WHERE id = ?",
                [(alert_id, now, row_id) for alert_id in held],
            )
            if rest:
                sql.execute("UPDATE messages SET alerts = ? WHERE id = ?", (json.dumps([a.id for a in rest]), row_id))
    return rest


def send_tests(recipients: Mapping[str, Recipient], names: Sequence[str]) -> Iterator[str]:
    """Send a test message to the named recipients, or to all. Yield each success, then raise for any failures."""
    if not recipients:
        raise InputError("the settings have no recipient: add a table such as [console.notify.duty]")
    if unknown := set(names) - recipients.keys():
        raise InputError(f"no recipient is named {', '.join(sorted(unknown))}; there are {', '.join(recipients)}")
    failures = []
    for name in names or recipients:
        lines = [Line(f"This is a test. Messages for {name} arrive here.")]
        message = Message(topic="test", title="roadwatch test message", lines=lines)
        try:
            open_channel(name, recipients[name]).send(secrets.token_hex(10), message)
            yield name
        except DeliveryError as error:
            failures.append(f"{name}: {error}")
    if failures:
        raise DeliveryError("; ".join(failures))

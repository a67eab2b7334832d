"""Sends queued messages, at least once each, and tries again when that fails."""

import json
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence

from roadwatch.backoff import Backoff
from roadwatch.console.core import Console
from roadwatch.console.notifications.channels import Channel, DeliveryError, open_channel
from roadwatch.console.notifications.wording import Message, compose
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

RETRIES = Backoff(first_s=5, longest_s=300)
GIVE_UP_AFTER_S = DAY_S


def deliver_next(console: Console, name: str, channel: Channel, wall: float) -> bool:
    """Try to send the recipient's most urgent message that is due. Return False if there is none."""
    sql = console.database.sql
    row = sql.execute(
        """SELECT id, grp, topic, alerts, stored, attempts FROM messages INDEXED BY messages_waiting
        WHERE recipient = ? AND state = 'waiting' AND due <= ? ORDER BY worst DESC, stored LIMIT 1""",
        (name, wall),
    ).fetchone()
    if row is None:
        return False
    message_id, group_name, topic, alerts, stored, attempts = row
    retry_at = wall + RETRIES.after(attempts)
    # Scheduled before the attempt, so that a message that crashes its channel cannot block those behind it.
    sql.execute("UPDATE messages SET attempts = attempts + 1, due = ? WHERE id = ?", (retry_at, message_id))
    group = next((group for group in console.groups() if group.name == group_name), None)
    allowed = console.settings.notify[name].covers(group_name)
    message = compose(console, group, topic, json.loads(alerts)) if group and allowed else None
    state, problem = "sent" if message else "withdrawn", ""
    try:
        if message:
            channel.send(message_id, message)
    except DeliveryError as error:
        state, problem = "failed" if wall - stored > GIVE_UP_AFTER_S else "waiting", str(error)
        if state == "failed" or not attempts:
            log.warning("Notifying %s: %s. %s.", name, problem, "Gave up" if state == "failed" else "Trying again")
    sql.execute("UPDATE messages SET state = ?, error = ? WHERE id = ?", (state, problem, message_id))
    return True


def send_tests(recipients: Mapping[str, Recipient], names: Sequence[str]) -> Iterator[str]:
    """Send a test message to the named recipients, or to all. Yield each success, then raise for any failures."""
    if not recipients:
        raise InputError("the settings have no recipient: add a table such as [console.notify.duty]")
    if unknown := set(names) - recipients.keys():
        raise InputError(f"no recipient is named {', '.join(sorted(unknown))}; there are {', '.join(recipients)}")
    failures = []
    for name in names or recipients:
        text = f"This is a test. Messages for {name} arrive here."
        message = Message(topic="test", group=None, title="roadwatch test message", text=text)
        try:
            open_channel(name, recipients[name]).send(secrets.token_hex(10), message)
            yield name
        except DeliveryError as error:
            failures.append(f"{name}: {error}")
    if failures:
        raise DeliveryError("; ".join(failures))

"""Sends queued messages, at least once each, and tries again when that fails."""

import json
import logging

from roadwatch.console.core import DAY, Console
from roadwatch.console.notifications.channels import Channel, DeliveryError
from roadwatch.console.notifications.wording import compose

log = logging.getLogger(__name__)

FIRST_RETRY_S, LAST_RETRY_S = 5, 300
GIVE_UP_AFTER_S = DAY


def deliver_next(console: Console, name: str, channel: Channel, wall: float) -> bool:
    """Tries the recipient's most urgent message that is due. False if there is none."""
    sql = console.database.sql
    row = sql.execute(
        """SELECT id, grp, topic, alerts, stored, attempts FROM messages INDEXED BY messages_waiting
        WHERE recipient = ? AND state = 'waiting' AND due <= ? ORDER BY worst DESC, stored LIMIT 1""",
        (name, wall),
    ).fetchone()
    if row is None:
        return False
    message_id, group_name, topic, alerts, stored, attempts = row
    retry_at = wall + min(FIRST_RETRY_S * 2**attempts, LAST_RETRY_S)
    # Put off before the attempt, so that a message that crashes its sender cannot hold up those behind it.
    sql.execute("UPDATE messages SET attempts = attempts + 1, due = ? WHERE id = ?", (retry_at, message_id))
    group = next((group for group in console.groups() if group.name == group_name), None)
    allowed = group is not None and console.settings.notify[name].covers(group.name)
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

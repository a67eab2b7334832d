"""The queue's two stages. An alert is first pending for a recipient, and then joins a message that awaits delivery.

A message has a row for each group that it concerns. Those rows share `sent_as`, the id that the recipient sees.
"""

import json
import secrets
import time
from collections.abc import Collection, Mapping, Sequence

from roadwatch.console.core import Console
from roadwatch.console.notifications.message import Topic
from roadwatch.console.notifications.routing import Filter
from roadwatch.telemetry.events import Alert


def add_pending(console: Console, alerts: Collection[Alert]) -> None:
    """Note who is to be told of these alerts, which are new or worse than before."""
    for name, recipient in console.settings.notify.items() if alerts else ():
        due = console.queue_clock.now() + recipient.gather_seconds
        console.database.sql.executemany(
            "INSERT OR IGNORE INTO pending VALUES (?, ?, 'alerts', ?, ?)",
            [(name, alert.group, alert.id, due) for alert in filter(Filter.of(console, recipient).passes, alerts)],
        )


def add_mended(console: Console, faults: Collection[Alert]) -> None:
    """Whoever has been sent one of these group faults is to hear that it has ended."""
    for name, recipient in console.settings.notify.items() if faults else ():
        due = console.queue_clock.now() + recipient.gather_seconds
        console.database.sql.executemany(
            """INSERT OR IGNORE INTO pending SELECT recipient, grp, 'mended', ?3, ?4 FROM messages
            WHERE recipient = ?1 AND grp = ?2 AND topic IN ('alerts', 'escalation') AND instr(alerts, ?3)
                AND (state != 'withdrawn' OR receipts != '[]')""",
            [(name, fault.group, fault.id, due) for fault in faults],
        )


def add_message(
    console: Console,
    recipient: str,
    topic: Topic,
    alerts_by_group: Mapping[str, Sequence[str]],
    now: float,
    *,
    subject: str = "",
    worst: int = 0,
) -> None:
    """Call it in a transaction. `subject` is the key by which a later message finds that this one was queued."""
    shared = (secrets.token_hex(10), recipient, topic, subject, worst, time.time(), now, now)
    console.database.sql.executemany(
        """INSERT INTO messages (id, grp, alerts, sent_as, recipient, topic, subject, worst, stored, queued, due)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [(secrets.token_hex(10), group, json.dumps(alerts), *shared) for group, alerts in alerts_by_group.items()],
    )

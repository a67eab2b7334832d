"""Takes a recount's trips and alerts in place of the stored ones, and keeps what people have done with those."""

import sqlite3
from collections.abc import Sequence

import msgspec

from roadwatch.broker.events import Correction
from roadwatch.store.privacy import is_stand_in
from roadwatch.telemetry.events import SEVERITIES, Alert, Event, Trip

WITHDRAWN = "A recount of the readings no longer finds this event."
_IN_IDS = "+grp = ? AND id IN (SELECT value FROM json_each(?))"  # the plus makes SQLite look them up by id


def make_way(sql: sqlite3.Connection, correction: Correction, events: Sequence[Event]) -> list[Trip | Alert]:
    """Prepares for the events to be stored whatever their revisions. Returns the records that they make obsolete."""
    records = [event for event in events if isinstance(event, Alert | Trip)]
    names = {
        stand_in: next((record.driver for record in _stored(sql, correction.group, [id])), None)
        for stand_in, id in correction.named_like.items()
    }
    for record in records:
        if record.driver and is_stand_in(record.driver):  # with no name to be had, the vehicle is shown
            record.driver = names.get(record.driver)
    obsolete = _stored(sql, correction.group, [*(record.id for record in records), *correction.withdrawn])
    sql.executemany("UPDATE trips SET revision = -1 WHERE id = ?", [[r.id] for r in records if isinstance(r, Trip)])
    alerts = [record for record in records if isinstance(record, Alert)]
    # With `worst` already set, an alert that was handled is not reopened.
    ranks = [(SEVERITIES.index(alert.severity), alert.id) for alert in alerts]
    sql.executemany("UPDATE alerts SET revision = -1, worst = ? WHERE id = ?", ranks)
    sql.executemany("DELETE FROM revisions WHERE alert = ?", [[alert.id] for alert in alerts if not alert.revision])
    for alert in alerts:
        if sql.execute(
            "DELETE FROM actions WHERE alert = ? AND account IS NULL AND note = ?", (alert.id, WITHDRAWN)
        ).rowcount:
            _take_last_state(sql, alert.id)
    return obsolete


def settle(sql: sqlite3.Connection, correction: Correction, wall: float) -> None:
    """Once the events are stored: they inherit from the alerts that they replace, and what is withdrawn goes."""
    for heir, earlier in correction.heirs.items():
        _inherit(sql, heir, earlier)
    which = correction.group, msgspec.json.encode(correction.withdrawn).decode()
    sql.execute(f"DELETE FROM trips WHERE {_IN_IDS}", which)
    # An alert that somebody has handled, and that has no heir, stays with its notes but leaves the score.
    sql.execute(
        f"""DELETE FROM alerts WHERE {_IN_IDS} AND (id IN (SELECT value FROM json_each(?))
            OR NOT EXISTS (SELECT 1 FROM actions WHERE alert = alerts.id AND account IS NOT NULL))""",
        (*which, msgspec.json.encode(correction.inherited).decode()),
    )
    sql.execute(
        f"INSERT INTO actions SELECT id, 'dismissed', NULL, ?, ? FROM alerts WHERE {_IN_IDS} AND state != 'dismissed'",
        (wall, WITHDRAWN, *which),
    )
    sql.execute(f"UPDATE alerts SET state = 'dismissed' WHERE {_IN_IDS}", which)
    sql.execute("UPDATE groups SET alert_changes = alert_changes + 1 WHERE name = ?", [correction.group])


def _inherit(sql: sqlite3.Connection, heir: str, earlier: list[str]) -> None:
    """Doing it twice changes nothing, since a worker may send a batch again."""
    values = {"heir": heir, "earlier": msgspec.json.encode(earlier).decode(), "withdrawn": WITHDRAWN}
    among = "IN (SELECT value FROM json_each(:earlier))"
    copied = sql.execute(
        f"""INSERT INTO actions SELECT * FROM (
            SELECT :heir, state, account, at, note FROM actions WHERE alert {among} AND note != :withdrawn
            EXCEPT SELECT * FROM actions WHERE alert = :heir
        ) ORDER BY at""",
        values,
    )
    if copied.rowcount:
        _take_last_state(sql, heir)
    # What was heard live still needs handling. Its heir takes over who is yet to be told, and who has been.
    sql.execute(
        f"UPDATE alerts SET quiet = FALSE WHERE id = :heir AND (SELECT NOT min(quiet) FROM alerts WHERE id {among})",
        values,
    )
    sql.execute(
        f"INSERT OR IGNORE INTO pending SELECT recipient, grp, topic, :heir, due FROM pending WHERE alert {among}",
        values,
    )


def _take_last_state(sql: sqlite3.Connection, alert: str) -> None:
    last = "SELECT state FROM actions WHERE alert = ?1 ORDER BY at DESC LIMIT 1"
    sql.execute(f"UPDATE alerts SET state = coalesce(({last}), 'new') WHERE id = ?1", [alert])


def _stored(sql: sqlite3.Connection, group: str, ids: list[str]) -> list[Trip | Alert]:
    query = f"SELECT body FROM alerts WHERE {_IN_IDS} UNION ALL SELECT body FROM trips WHERE {_IN_IDS}"
    return [_decode(body) for (body,) in sql.execute(query, (group, msgspec.json.encode(ids).decode()) * 2)]


_decode = msgspec.msgpack.Decoder(Trip | Alert).decode

"""The console's own SQLite file: an index of the workers' events, and all that people change."""

import sqlite3
import threading
from contextlib import AbstractContextManager
from pathlib import Path

from roadwatch.store.database import connect, transaction
from roadwatch.store.later_changes import CONSOLE_FILE as CONSOLE_FILE

OPEN_ENDED = 1e18  # stands for a time that has not come, such as the end of an open alert

# Times are epoch seconds; `heard`, `stored`, `at`, `due` and `expires` are by the wall clock, the rest by the group's.
# A `body` is the event in MessagePack. Where an event names no driver, `driver` is its device.
_EVENTS = """
CREATE TABLE cursors (topic TEXT, epoch TEXT, lane INTEGER, seq INTEGER NOT NULL, PRIMARY KEY (topic, epoch, lane));
CREATE TABLE groups (
    name TEXT PRIMARY KEY, clock REAL NOT NULL, live INTEGER NOT NULL, heard REAL NOT NULL,
    importing INTEGER NOT NULL DEFAULT 0, alert_changes INTEGER NOT NULL DEFAULT 0, edits INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE latest (
    grp TEXT NOT NULL, type TEXT NOT NULL, key TEXT NOT NULL, stored REAL NOT NULL,
    body BLOB NOT NULL, PRIMARY KEY (grp, type, key)
);
CREATE TABLE quarantine (
    grp TEXT NOT NULL, device TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL, stored REAL NOT NULL,
    count INTEGER NOT NULL, sample TEXT NOT NULL, PRIMARY KEY (grp, device, reason)
);
CREATE TABLE alerts (
    arrival INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, grp TEXT NOT NULL, kind TEXT NOT NULL,
    severity TEXT NOT NULL, worst INTEGER NOT NULL, device TEXT NOT NULL, driver TEXT NOT NULL, start REAL NOT NULL,
    until REAL NOT NULL, day INTEGER NOT NULL, revision INTEGER NOT NULL, quiet INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'new', stored REAL NOT NULL, body BLOB NOT NULL
);
CREATE INDEX alerts_by_time ON alerts (grp, start, id, kind, worst, state, until, quiet);
CREATE INDEX alerts_by_device ON alerts (grp, device, start);
CREATE INDEX alerts_by_driver ON alerts (grp, driver, start);
CREATE INDEX alerts_waiting ON alerts (grp, until, worst, state, quiet) WHERE state = 'new' AND worst > 0 AND NOT quiet;
CREATE TABLE kinds (grp TEXT NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (grp, kind)) WITHOUT ROWID;
CREATE TABLE trips (
    arrival INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, grp TEXT NOT NULL, driver TEXT NOT NULL, start REAL NOT NULL,
    ended INTEGER NOT NULL, day INTEGER NOT NULL, revision INTEGER NOT NULL, km TEXT NOT NULL, stored REAL NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX trips_by_driver ON trips (grp, driver, start);
CREATE INDEX trips_under_way ON trips (grp) WHERE NOT ended;
"""

# For each driver and local day: kilometres by part of the score, and undismissed alerts by kind and severity.
# Triggers maintain them, so that they follow every change to an alert or a trip.
# A trip counts here once it has ended.
_TOTALS = """
CREATE TABLE totals (
    grp TEXT NOT NULL, driver TEXT NOT NULL, item TEXT NOT NULL, day INTEGER NOT NULL, amount REAL NOT NULL,
    PRIMARY KEY (grp, driver, item, day)
) WITHOUT ROWID;
CREATE VIEW additions AS SELECT * FROM totals;
CREATE TRIGGER add_to_totals INSTEAD OF INSERT ON additions BEGIN
    INSERT INTO totals VALUES (new.grp, new.driver, new.item, new.day, new.amount)
        ON CONFLICT DO UPDATE SET amount = amount + excluded.amount;
    DELETE FROM totals WHERE new.amount < 0 AND amount < 1e-6
        AND (grp, driver, item, day) = (new.grp, new.driver, new.item, new.day);
END;
CREATE TRIGGER alert_added AFTER INSERT ON alerts BEGIN {count_new} END;
CREATE TRIGGER alert_changed AFTER UPDATE OF severity, driver, state ON alerts
    WHEN (old.severity, old.driver, old.state) != (new.severity, new.driver, new.state)
    BEGIN {count_old} {count_new} END;
CREATE TRIGGER alert_removed AFTER DELETE ON alerts BEGIN {count_old} END;
CREATE TRIGGER trip_added AFTER INSERT ON trips WHEN new.ended BEGIN {km_new} END;
CREATE TRIGGER trip_changed AFTER UPDATE ON trips WHEN old.ended OR new.ended BEGIN {km_old} {km_new} END;
CREATE TRIGGER trip_removed AFTER DELETE ON trips BEGIN {km_old} END;
"""
_COUNT = """INSERT INTO additions SELECT {0}.grp, {0}.driver, {0}.kind || '/' || {0}.severity, {0}.day, {1}
    WHERE {0}.state != 'dismissed';"""
_KM = """INSERT INTO additions SELECT {0}.grp, {0}.driver, key, {0}.day, {1} * value FROM json_each({0}.km)
    WHERE {0}.ended AND value > 0;"""

_PEOPLE = """
CREATE TABLE accounts (
    name TEXT PRIMARY KEY, kind TEXT NOT NULL, role TEXT NOT NULL, groups TEXT NOT NULL, password TEXT
);
CREATE TABLE credentials (
    digest BLOB PRIMARY KEY, account TEXT NOT NULL REFERENCES accounts ON DELETE CASCADE, kind TEXT NOT NULL,
    expires REAL NOT NULL
);
CREATE TABLE actions (
    alert TEXT NOT NULL REFERENCES alerts (id) ON DELETE CASCADE, state TEXT NOT NULL, account TEXT, at REAL NOT NULL,
    note TEXT NOT NULL
);
CREATE INDEX actions_by_alert ON actions (alert);
CREATE TABLE treatments (
    grp TEXT NOT NULL, route TEXT NOT NULL, start REAL NOT NULL, until REAL NOT NULL, account TEXT NOT NULL,
    note TEXT NOT NULL, stored REAL NOT NULL
);
"""

# A queued message holds alert ids and no text. It is worded when sent, so it is current and names no erased driver.
_NOTIFICATIONS = """
CREATE TABLE pending (
    recipient TEXT NOT NULL, grp TEXT NOT NULL, topic TEXT NOT NULL,
    alert TEXT NOT NULL REFERENCES alerts (id) ON DELETE CASCADE, due REAL NOT NULL,
    PRIMARY KEY (recipient, grp, topic, alert)
);
CREATE INDEX pending_by_alert ON pending (alert);
CREATE TABLE messages (
    id TEXT PRIMARY KEY, recipient TEXT NOT NULL, grp TEXT NOT NULL, topic TEXT NOT NULL, alerts TEXT NOT NULL,
    worst INTEGER NOT NULL, stored REAL NOT NULL, due REAL NOT NULL, state TEXT NOT NULL DEFAULT 'waiting',
    attempts INTEGER NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT ''
);
CREATE INDEX messages_by_recipient ON messages (recipient, grp, stored);
CREATE INDEX messages_waiting ON messages (recipient, due) WHERE state = 'waiting';
"""

# What each station's alert has said. One that is already open starts its history with its latest revision.
# The indexes find the alerts that are open, and those that wait, which depends on their kind.
_REVISIONS = f"""
CREATE TABLE revisions (
    alert TEXT NOT NULL REFERENCES alerts (id) ON DELETE CASCADE, revision INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (alert, revision)
) WITHOUT ROWID;
INSERT INTO revisions SELECT id, revision, body FROM alerts
    WHERE until = {OPEN_ENDED} AND kind IN ('icing', 'sensor_fault', 'device_silent');
CREATE INDEX alerts_open ON alerts (grp, kind) WHERE until = {OPEN_ENDED};
DROP INDEX alerts_waiting;
CREATE INDEX alerts_waiting ON alerts (grp, until, worst, kind, state, quiet)
    WHERE state = 'new' AND worst > 0 AND NOT quiet;
"""

# From here on, `due` and `queued` are by the queue's own clock, which starts no earlier than anything that is stored.
# `receipts` lists the addresses that have a message, as hashes. `last_attempts` has each recipient's latest outcome.
_STEADY_QUEUE = """
CREATE TABLE queue_clock AS SELECT max(time) AS time, max(time) AS wall FROM (
    SELECT (julianday('now') - julianday('1970-01-01')) * 86400 AS time
    UNION SELECT max(stored) FROM messages UNION SELECT max(stored) FROM pending JOIN alerts ON id = alert
);
ALTER TABLE messages ADD COLUMN sent_as TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN queued REAL NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN receipts TEXT NOT NULL DEFAULT '[]';
UPDATE messages SET sent_as = id, subject = CASE WHEN topic IN ('outlook', 'summary') THEN id ELSE grp END,
    queued = CASE state WHEN 'waiting' THEN (SELECT time FROM queue_clock) ELSE stored END;
CREATE INDEX messages_by_subject ON messages (recipient, topic, subject, queued);
CREATE TABLE last_attempts (recipient TEXT PRIMARY KEY, error TEXT NOT NULL);
INSERT OR REPLACE INTO last_attempts
    SELECT recipient, error FROM messages WHERE attempts AND state != 'withdrawn' ORDER BY due;
ALTER TABLE treatments ADD COLUMN lapsed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX treatments_in_force ON treatments (grp, route) WHERE NOT lapsed;
"""

# A trip's `until` is its latest movement, whose `day` it shares with its alerts. With no `zone`, a group's stored
# trips and alerts are booked afresh by `event_index.follow_time_zones`, which also fills in these columns.
_TRIP_SPANS = """
ALTER TABLE trips ADD COLUMN device TEXT;
ALTER TABLE trips ADD COLUMN until REAL;
CREATE INDEX trips_by_span ON trips (grp, device, driver, until, start);
UPDATE groups SET zone = NULL;
"""

# The totals gain `standings.LONG_SPEEDING`. Its figures are written out, since a released step must never change.
_LONG = """INSERT INTO additions
    SELECT {0}.grp, {0}.driver, 'long speeding', {0}.day, {1} * ({0}.until - {0}.start - 300) {2}
    WHERE {0}.kind = 'speeding' AND {0}.state != 'dismissed' AND {0}.until - {0}.start BETWEEN 300.001 AND 1e17;"""
_LONG_NEW, _LONG_OLD = _LONG.format("new", 1, ""), _LONG.format("old", -1, "")
_LONG_SPEEDING = f"""
CREATE TRIGGER speeding_added AFTER INSERT ON alerts WHEN new.kind = 'speeding' BEGIN {_LONG_NEW} END;
CREATE TRIGGER speeding_changed AFTER UPDATE OF until, driver, state, day ON alerts WHEN new.kind = 'speeding'
    BEGIN {_LONG_OLD} {_LONG_NEW} END;
CREATE TRIGGER speeding_removed AFTER DELETE ON alerts WHEN old.kind = 'speeding' BEGIN {_LONG_OLD} END;
{_LONG.format("alerts", 1, "FROM alerts").removesuffix(";")}
"""

# `plan_log` is only ever added to, and an id is never used twice. Its `body` is JSON; earlier marks become its first
# entries. `plan_pending` has the entries that a recipient is yet to be told of. `nights` has each night's forecasts
# beside what came, as they were known at `as_of`.
_PLAN = """
CREATE TABLE plan_log (
    id INTEGER PRIMARY KEY AUTOINCREMENT, grp TEXT NOT NULL, route TEXT NOT NULL, kind TEXT NOT NULL,
    time REAL NOT NULL, stored REAL NOT NULL, body TEXT NOT NULL
);
CREATE INDEX plan_log_by_time ON plan_log (grp, time);
INSERT INTO plan_log (grp, route, kind, time, stored, body)
    SELECT grp, route, iif(until > start, 'treatment', 'unmarked'), start, stored,
        json_object('by', account, 'note', note, 'marked_hours', (until - start) / 3600)
    FROM treatments ORDER BY rowid;
CREATE TABLE plan_pending (
    recipient TEXT NOT NULL, entry INTEGER NOT NULL REFERENCES plan_log ON DELETE CASCADE, topic TEXT NOT NULL,
    worst INTEGER NOT NULL, due REAL NOT NULL, PRIMARY KEY (recipient, entry)
);
CREATE INDEX messages_on_plans ON messages (grp, queued) WHERE topic = 'plan';
CREATE TABLE nights (
    grp TEXT NOT NULL, night TEXT NOT NULL, as_of REAL NOT NULL, stored REAL NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (grp, night)
);
"""

_COUNT_NEW, _UNCOUNT_OLD = _COUNT.format("new", 1), _COUNT.format("old", -1)
_TOTALS = _TOTALS.format(
    count_new=_COUNT_NEW, count_old=_UNCOUNT_OLD, km_new=_KM.format("new", 1), km_old=_KM.format("old", -1)
)

SCHEMA_STEPS = [
    _EVENTS + _TOTALS + _PEOPLE + _NOTIFICATIONS,
    "CREATE INDEX messages_on_workers ON messages (recipient, grp, stored) WHERE topic IN ('silence', 'recovery');",
    # `zone` is the time zone in which the group's `day` columns were computed.
    "ALTER TABLE groups ADD COLUMN zone TEXT; CREATE TRIGGER alert_moved AFTER UPDATE OF day ON alerts "
    f"BEGIN {_UNCOUNT_OLD} {_COUNT_NEW} END",
    _REVISIONS,
    _STEADY_QUEUE,
    _TRIP_SPANS,
    # Earlier releases sent rules that had passed no gate. The worker sends the reliable ones again.
    "DELETE FROM latest WHERE type = 'Rules'",
    _LONG_SPEEDING,
    _PLAN,
]


class Database:
    """Gives each thread a connection of its own."""

    def __init__(self, data: Path) -> None:
        self.folder, self._path = data, data / CONSOLE_FILE
        self._local = threading.local()

    @property
    def sql(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = connect(self._path, SCHEMA_STEPS)
            self._local.connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        connection: sqlite3.Connection = self._local.connection
        return connection

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.sql)

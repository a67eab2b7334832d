"""The worker's durable state: snapshots, the inputs since, delivery cursors, and outputs that wait to be sent on."""

import secrets
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from roadwatch.store.database import DamagedFileError, connect, is_damage, transaction
from roadwatch.store.locks import exclusive

JOURNAL_FILE = "journal.sqlite"
Queue = Literal["series", "console", "mqtt"]

SCHEMA = (
    """
    CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE snapshots (grp TEXT PRIMARY KEY, crc INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE inputs (seq INTEGER PRIMARY KEY, grp TEXT NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE cursors (
        topic TEXT, epoch TEXT, lane INTEGER, seq INTEGER NOT NULL, PRIMARY KEY (topic, epoch, lane)
    ) WITHOUT ROWID;
    CREATE TABLE queues (
        name TEXT NOT NULL, seq INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (name, seq)
    )
    """,
)


@dataclass(slots=True)
class Changes:
    """What one transaction does."""

    inputs: list[tuple[str, bytes]] = field(default_factory=list)
    snapshots: dict[str, bytes] = field(default_factory=dict)  # each covers, and replaces, all its group's inputs
    cursors: list[tuple[str, str, int, int]] = field(default_factory=list)
    retired_epochs: list[tuple[str, str]] = field(default_factory=list)
    queued: list[tuple[Queue, bytes]] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any((self.inputs, self.snapshots, self.cursors, self.retired_epochs, self.queued, self.notes))


class Journal:
    """One thread commits. Any thread may read a queue and mark it done."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = connect(path, SCHEMA)
        self._lock = threading.Lock()
        # New at each start: a journal restored from a backup would otherwise reuse numbers that the console has seen.
        self.epoch = secrets.token_hex(8)
        self._last: dict[Queue, int] = dict.fromkeys(get_args(Queue), 0)
        self._done = dict(self._last)
        self.queued_bytes = dict(self._last)
        extents = "SELECT name, min(seq), max(seq), sum(length(body)) FROM queues GROUP BY name"
        for name, first, last, size in self._read(extents):
            self._done[name], self._last[name], self.queued_bytes[name] = first - 1, last, size
        self._deleted = dict(self._done)

    def note(self, name: str) -> Any:
        rows = self._read("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else None

    def cursors(self, topic_prefix: str) -> list[tuple[str, str, int, int]]:
        return self._read("SELECT topic, epoch, lane, seq FROM cursors WHERE topic GLOB ?", f"{topic_prefix}*")

    def groups(self) -> list[str]:
        return [group for (group,) in self._read("SELECT grp FROM snapshots UNION SELECT grp FROM inputs")]

    def snapshot(self, group: str) -> bytes | None:
        rows = self._read("SELECT crc, body FROM snapshots WHERE grp = ?", group)
        return self._checked(*rows[0]) if rows else None

    def inputs(self, group: str) -> Iterator[bytes]:
        for (seq,) in self._read("SELECT seq FROM inputs WHERE grp = ? ORDER BY seq", group):
            yield self._checked(*self._read("SELECT crc, body FROM inputs WHERE seq = ?", seq)[0])

    def waiting(self, queue: Queue, after: int = 0, limit: int = 1) -> list[tuple[int, bytes]]:
        """Items that are not yet done, numbered without gaps."""
        after = max(after, self._done[queue])
        if after >= self._last[queue]:
            return []
        query = "SELECT seq, crc, body FROM queues WHERE name = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [(seq, self._checked(crc, body)) for seq, crc, body in self._read(query, queue, after, limit)]

    def is_empty(self, queue: Queue) -> bool:
        return self._done[queue] >= self._last[queue]

    def mark_done(self, queue: Queue, seq: int) -> None:
        """The next commit deletes the queue's items up to `seq`. A crash before it only sends them again."""
        self._done[queue] = seq

    def commit(self, changes: Changes) -> None:
        """All or nothing: after an error, such as a full disk, the same changes can be tried again."""
        done = dict(self._done)
        if not changes and done == self._deleted:
            return
        last, sizes = dict(self._last), dict(self.queued_bytes)
        with self._lock, transaction(self._db) as db:
            for name in (name for name in done if done[name] != self._deleted[name]):
                finished = "FROM queues WHERE name = ? AND seq <= ?"
                sizes[name] -= db.execute(f"SELECT total(length(body)) {finished}", (name, done[name])).fetchone()[0]
                db.execute(f"DELETE {finished}", (name, done[name]))
            for group, body in changes.snapshots.items():
                db.execute("DELETE FROM inputs WHERE grp = ?", (group,))
                db.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)", (group, zlib.crc32(body), body))
            db.executemany(
                "INSERT INTO inputs (grp, crc, body) VALUES (?, ?, ?)",
                ((group, zlib.crc32(body), body) for group, body in changes.inputs if group not in changes.snapshots),
            )
            for name, body in changes.queued:
                last[name] += 1
                sizes[name] += len(body)
                db.execute("INSERT INTO queues VALUES (?, ?, ?, ?)", (name, last[name], zlib.crc32(body), body))
            db.executemany("DELETE FROM cursors WHERE topic = ? AND epoch = ?", changes.retired_epochs)
            db.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?)", changes.cursors)
            db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", changes.notes.items())
        self._last, self._deleted, self.queued_bytes = last, done, sizes

    def close(self) -> None:
        self._db.close()

    def _read(self, query: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                raise self._damaged(str(error)) from None
            raise

    def _checked(self, crc: int, body: bytes) -> bytes:
        if zlib.crc32(body) != crc:
            raise self._damaged("a checksum does not match")
        return body

    def _damaged(self, cause: str) -> DamagedFileError:
        return DamagedFileError(f"{self._path} is damaged ({cause}): restore a backup, or move it away")


@contextmanager
def owned_journal(data: Path) -> Iterator[Journal]:
    with exclusive(data / "worker.lock", "another `roadwatch serve`"), closing(Journal(data / JOURNAL_FILE)) as journal:
        yield journal

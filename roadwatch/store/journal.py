"""The worker's durable state: snapshots, the inputs since, delivery cursors, and outputs that wait to be sent on."""

import secrets
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from roadwatch.store.database import DamagedFileError, connect, is_damage, transaction
from roadwatch.store.locks import exclusive

JOURNAL_FILE = "journal.sqlite"
Queue = Literal["series", "console", "mqtt"]
INBOX = ""  # stands in the sender's place for what the embedded broker has confirmed
WHOLE_GROUP = ""  # stands in the device's place in a request for removal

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
    """
    CREATE TABLE held (seq INTEGER PRIMARY KEY, sender TEXT NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX held_by_sender ON held (sender);
    CREATE TABLE devices (
        grp TEXT, device TEXT, feed TEXT NOT NULL, is_station INTEGER NOT NULL, readings INTEGER NOT NULL,
        heard REAL NOT NULL, PRIMARY KEY (grp, device)
    ) WITHOUT ROWID;
    CREATE TABLE removals (grp TEXT, device TEXT, PRIMARY KEY (grp, device)) WITHOUT ROWID
    """,
    "ALTER TABLE cursors ADD COLUMN digests BLOB",  # of the last batches; see stream/agent_copies.py
    """
    CREATE TABLE corrections (
        id INTEGER PRIMARY KEY AUTOINCREMENT, grp TEXT NOT NULL, device TEXT NOT NULL, first REAL NOT NULL,
        last REAL NOT NULL
    )
    """,
    "ALTER TABLE corrections ADD COLUMN has_backlog INTEGER NOT NULL DEFAULT FALSE",
)
_HOLD = "INSERT INTO held (sender, crc, body) VALUES (?, ?, ?)"


class Recount(NamedTuple):
    """A span of a vehicle's past whose trips and alerts are to be counted again."""

    group: str
    device: str
    first: float
    last: float
    has_backlog: bool = False  # more data has come for it; otherwise its roster has changed


@dataclass(slots=True)
class Changes:
    """What one transaction does."""

    inputs: list[tuple[str, bytes]] = field(default_factory=list)
    snapshots: dict[str, bytes] = field(default_factory=dict)  # each covers, and replaces, all its group's inputs
    cursors: list[tuple[str, str, int, int, bytes | None]] = field(default_factory=list)
    retired_epochs: list[tuple[str, str]] = field(default_factory=list)
    queued: list[tuple[Queue, bytes]] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    removed_notes: list[str] = field(default_factory=list)  # before `notes` are written
    held: list[tuple[str, bytes]] = field(default_factory=list)  # by sender: messages that are yet to be decoded
    released: list[int] = field(default_factory=list)  # the numbers of held items that this transaction uses up
    devices: list[tuple[str, str, str, bool, int, float]] = field(default_factory=list)
    removed_devices: list[tuple[str, str]] = field(default_factory=list)
    removed_groups: list[str] = field(default_factory=list)  # with their notes: "WHAT GROUP" and "WHAT GROUP/ID"
    corrections: list[Recount] = field(default_factory=list)
    corrected: list[int] = field(default_factory=list)  # the numbers of corrections that this transaction carries out

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in self.__dataclass_fields__)


class Journal:
    """Safe to share between threads. Each queue has one reader, which marks its items done."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = connect(path, SCHEMA)
        self._file, self._inode = path.absolute(), path.stat().st_ino
        self._lock = threading.Lock()
        self.commit_lock = threading.RLock()  # its holder knows that no queue grows meanwhile
        # New at each start: a journal restored from a backup would otherwise reuse numbers that the console has seen.
        self.epoch = secrets.token_hex(8)
        self._last: dict[Queue, int] = dict.fromkeys(get_args(Queue), 0)
        self._done = dict(self._last)
        self.queued_bytes = dict(self._last)
        extents = "SELECT name, min(seq), max(seq), sum(length(body)) FROM queues GROUP BY name"
        for name, first, last, size in self._read(extents):
            self._done[name], self._last[name], self.queued_bytes[name] = first - 1, last, size
        self._deleted = dict(self._done)
        self.inbox_bytes = self.held_bytes().get(INBOX, 0)

    def note(self, name: str) -> Any:
        rows = self._read("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else None

    def notes(self, prefix: str) -> dict[str, Any]:
        return dict(self._read("SELECT name, value FROM notes WHERE name GLOB ?", f"{prefix}*"))

    def devices(self, group: str) -> list[tuple[str, str, bool, int, float]]:
        return self._read("SELECT device, feed, is_station, readings, heard FROM devices WHERE grp = ?", group)

    def request_removal(self, group: str, devices: Iterable[str]) -> None:
        """For another process than the worker's, which finds the request in `requested_removals`."""
        with self._lock, transaction(self._db) as db:
            db.executemany("INSERT OR IGNORE INTO removals VALUES (?, ?)", ((group, device) for device in devices))

    def requested_removals(self) -> list[tuple[str, str]]:
        return self._read("SELECT grp, device FROM removals")

    def corrections(self, after: int = 0) -> list[tuple[int, Recount]]:
        """Those that are yet to be carried out, with their numbers."""
        rows = self._read("SELECT * FROM corrections WHERE id > ? ORDER BY id", after)
        return [(number, Recount(*rest)) for number, *rest in rows]

    def held_bytes(self) -> dict[str, int]:
        return dict(self._read("SELECT sender, sum(length(body)) FROM held GROUP BY sender"))

    def held(self, sender: str) -> Iterator[tuple[int, bytes]]:
        """The sender's held items with their numbers, oldest first. Each is read when it is asked for."""
        seq, query = 0, "SELECT seq, crc, body FROM held WHERE sender = ? AND seq > ? ORDER BY seq LIMIT 1"
        while rows := self._read(query, sender, seq):
            seq, crc, body = rows[0]
            yield seq, self._checked(crc, body)

    def add_to_inbox(self, body: bytes) -> None:
        """In a transaction of its own, so that a publisher need not wait for the worker's next."""
        with self._lock:
            self._db.execute(_HOLD, (INBOX, zlib.crc32(body), body))
            self.inbox_bytes += len(body)

    def rewrite_held(self, rewritten: Callable[[bytes], bytes]) -> None:
        """Only while no worker runs. Each item keeps its place."""
        with transaction(self._db) as db:
            for sender in self.held_bytes():
                for seq, body in self.held(sender):
                    if (new := rewritten(body)) != body:
                        db.execute("UPDATE held SET crc = ?, body = ? WHERE seq = ?", (zlib.crc32(new), new, seq))
        self.inbox_bytes = self.held_bytes().get(INBOX, 0)

    def cursors(self, topic_prefix: str) -> list[tuple[str, str, int, int]]:
        return self._read("SELECT topic, epoch, lane, seq FROM cursors WHERE topic GLOB ?", f"{topic_prefix}*")

    def digests(self, topic_prefix: str) -> dict[tuple[str, str, int], bytes]:
        query = "SELECT topic, epoch, lane, digests FROM cursors WHERE topic GLOB ? AND digests IS NOT NULL"
        return {row[:3]: row[3] for row in self._read(query, f"{topic_prefix}*")}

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

    def all_waiting(self, queue: Queue) -> Iterator[bytes]:
        done = 0
        while items := self.waiting(queue, done, 100):
            done = items[-1][0]
            yield from (body for _, body in items)

    def is_empty(self, queue: Queue) -> bool:
        return self._done[queue] >= self._last[queue]

    def done(self, queue: Queue) -> int:
        """The number of the last item that its receiver has."""
        return self._done[queue]

    def mark_done(self, queue: Queue, seq: int) -> None:
        """The next commit deletes the queue's items up to `seq`. A crash before it only sends them again."""
        self._done[queue] = seq

    def commit(self, changes: Changes) -> None:
        """All or nothing: after an error, such as a full disk, the same changes can be tried again."""
        with self.commit_lock:
            self._commit(changes)

    def _commit(self, changes: Changes) -> None:
        done = dict(self._done)
        if not changes and done == self._deleted:
            return
        self._check_in_place()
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
            db.executemany("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", changes.cursors)
            db.executemany("DELETE FROM notes WHERE name = ?", ((name,) for name in changes.removed_notes))
            db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", changes.notes.items())
            db.executemany("DELETE FROM corrections WHERE id = ?", ((id,) for id in changes.corrected))
            db.executemany("INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?)", changes.corrections)
            taken_from_inbox = _write_held(db, changes)
            _write_devices(db, changes)
        self._last, self._deleted, self.queued_bytes = last, done, sizes
        with self._lock:
            self.inbox_bytes -= taken_from_inbox

    def close(self) -> None:
        self._db.close()

    def _check_in_place(self) -> None:
        """SQLite would go on writing to a deleted file, and all that was acknowledged would go at the next start."""
        if not self._file.exists() or self._file.stat().st_ino != self._inode:
            raise DamagedFileError(
                f"{self.path} was deleted or replaced in use: put it back, or start again without it"
            )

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
        return DamagedFileError(f"{self.path} is damaged ({cause}): restore a backup, or move it away")


def _write_held(db: sqlite3.Connection, changes: Changes) -> int:
    """Returns how many bytes leave the inbox."""
    taken = 0
    for seq in changes.released:
        size_in_inbox = "SELECT coalesce(sum(length(body)), 0) FROM held WHERE seq = ? AND sender = ?"
        taken += db.execute(size_in_inbox, (seq, INBOX)).fetchone()[0]
        db.execute("DELETE FROM held WHERE seq = ?", (seq,))
    db.executemany(_HOLD, ((sender, zlib.crc32(body), body) for sender, body in changes.held))
    return taken


def _write_devices(db: sqlite3.Connection, changes: Changes) -> None:
    for table in ("devices", "removals"):
        db.executemany(f"DELETE FROM {table} WHERE grp = ? AND device = ?", changes.removed_devices)
    db.executemany("INSERT OR REPLACE INTO devices VALUES (?, ?, ?, ?, ?, ?)", changes.devices)
    for group in changes.removed_groups:
        for table in ("snapshots", "inputs", "devices", "removals", "corrections"):
            db.execute(f"DELETE FROM {table} WHERE grp = ?", (group,))
        db.execute("DELETE FROM cursors WHERE topic GLOB ?", (f"*/*/{group}/*/ack",))
        db.execute("DELETE FROM notes WHERE name GLOB ? OR name GLOB ?", (f"* {group}", f"* {group}/*"))


@contextmanager
def owned_journal(data: Path) -> Iterator[Journal]:
    with exclusive(data / "worker.lock", "another `roadwatch serve`"), closing(Journal(data / JOURNAL_FILE)) as journal:
        yield journal

"""The embedded store's file: its tables, its transactions and its upkeep."""

import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roadwatch.store.database import DamagedFileError, connect, is_damage, transaction
from roadwatch.store.series.base import EARLIEST, LATEST, R, Series, Stored, StoreUnavailableError, key_of
from roadwatch.store.series.embedded import buffer, reading
from roadwatch.store.series.embedded.blocks import DeviceBlocks
from roadwatch.store.series.embedded.checking import check_in_steps
from roadwatch.store.series.embedded.encoding import ChecksumError
from roadwatch.store.series.embedded.format_1 import OldRows
from roadwatch.telemetry.events import Forecast
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

SCHEMA = (
    """
    CREATE TABLE devices (id INTEGER PRIMARY KEY, grp TEXT NOT NULL, device TEXT NOT NULL, UNIQUE (grp, device));
    CREATE TABLE readings (
        id INTEGER NOT NULL, time REAL NOT NULL, adas_alert TEXT NOT NULL DEFAULT '', driver TEXT,
        PRIMARY KEY (id, time, adas_alert)
    ) WITHOUT ROWID;
    CREATE TABLE records (
        id INTEGER NOT NULL, type TEXT NOT NULL, time REAL NOT NULL, name TEXT NOT NULL,
        revision INTEGER NOT NULL, driver TEXT, body BLOB NOT NULL,
        UNIQUE (id, type, time, name)
    )
    """,
    """
    CREATE TABLE buffer (key INTEGER PRIMARY KEY, first REAL NOT NULL, last REAL NOT NULL, body BLOB NOT NULL);
    CREATE TABLE blocks (
        id INTEGER NOT NULL, first REAL NOT NULL, last REAL NOT NULL, rows INTEGER NOT NULL, body BLOB NOT NULL,
        UNIQUE (id, last)
    );
    CREATE TABLE vacuum_due (reason TEXT PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO vacuum_due VALUES ('new format')
    """,
)
_UPSERT_RECORD = """INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET revision = excluded.revision, driver = excluded.driver, body = excluded.body
    WHERE excluded.revision >= revision"""
MIGRATE_FOR_S = 0.2  # in each call of `upkeep`
CHECK_FOR_S = 0.01  # in each call of `check`


class EmbeddedSeries(Series):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._writer: sqlite3.Connection | None = None
        self._inode = 0
        self._needs_upkeep = True
        self._check: Iterator[None] | None = None
        self._damage: StoreUnavailableError | None = None
        is_new = not path.exists()
        # A damaged file must not keep `serve` from alerting. Each use of it raises the error again.
        with suppress(StoreUnavailableError), self._errors_explained():
            self._connected()
            if is_new:
                self.upkeep()

    def write(self, group: str, readings: Readings, records: Sequence[Stored] = ()) -> list[str]:
        devices = readings.device.tolist()
        with self._writing() as db:
            ids = _register(db, group, {*devices, *(key_of(record)[0] for record in records)})
            if devices:
                buffer.add(db, [ids[device] for device in devices], readings)
            if records:
                db.executemany(_UPSERT_RECORD, (_record_row(record, ids) for record in records))
        return []

    def readings(
        self, group: str, device: str | None = None, since: float = EARLIEST, until: float = LATEST
    ) -> Iterator[Readings]:
        with self._reading() as db:
            yield from reading.readings(db, _devices(db, group, device), since, until)

    def records(self, kind: type[R], group: str, device: str | None, since: float, until: float) -> Iterator[R]:
        decode, tag = msgspec.msgpack.Decoder(kind).decode, kind.__struct_config__.tag
        query = "SELECT body FROM records WHERE id = ? AND type = ? AND time >= ? AND time < ? ORDER BY time"
        with self._reading() as db:
            for id in _devices(db, group, device).values():
                yield from (decode(body) for (body,) in db.execute(query, (id, tag, since, until)))

    def groups(self) -> list[str]:
        with self._reading() as db:
            return [group for (group,) in db.execute("SELECT DISTINCT grp FROM devices ORDER BY 1")]

    def devices(self, group: str) -> list[str]:
        with self._reading() as db:
            return list(_devices(db, group))

    def newest(self, group: str, until: float = LATEST) -> float | None:
        with self._reading() as db:
            return reading.newest(db, list(_devices(db, group).values()), until)

    def erase(self, group: str, driver_key: str, until: float) -> None:
        for shard, ids in self._shards(group).items():
            with self._writing() as db:
                buffer.flush(db, shard)
                old, query = OldRows(db), "DELETE FROM records WHERE id = ? AND driver = ? AND time < ?"
                deleted = db.executemany(query, ((id, driver_key, until) for id in ids)).rowcount
                for id in ids:
                    deleted += old.delete_driver(id, driver_key, until)
                    deleted += DeviceBlocks(db, id).delete_driver(driver_key, until)
                if deleted:  # `secure_delete` wipes freed pages, but copies can linger in the slack of used ones
                    db.execute("INSERT OR IGNORE INTO vacuum_due VALUES ('erasure')")
        self._vacuum_if_due()
        with self._errors_explained(), self._lock:
            self._connected().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def of_driver(self, group: str, driver_key: str) -> Iterator[Readings]:
        with self._reading() as db:
            yield from reading.of_driver(db, _devices(db, group), driver_key)

    def prune(self, group: str, before: float) -> None:
        self.delete_readings(group, None, -np.inf, before)
        with self._writing() as db:
            query = "DELETE FROM records WHERE id IN (SELECT id FROM devices WHERE grp = ?) AND time < ?"
            db.execute(query, (group, before))

    def delete_readings(self, group: str, device: str | None, since: float, until: float) -> None:
        for shard, ids in self._shards(group, device).items():
            with self._writing() as db:
                buffer.flush_span(db, shard, since, until)
                old = OldRows(db)
                for id in ids:
                    old.delete_span(id, since, until)
                    DeviceBlocks(db, id).delete_span(since, until)

    def delete_alerts_and_trips(self, group: str, device: str, since: float, until: float) -> None:
        with self._writing() as db:
            query = "DELETE FROM records WHERE id = ? AND type IN ('alert', 'trip') AND time >= ? AND time < ?"
            db.executemany(query, ((id, since, until) for id in _devices(db, group, device).values()))

    def delete_records(self, group: str, records: Sequence[Stored]) -> None:
        with self._writing() as db:
            ids = _register(db, group, {key_of(record)[0] for record in records})
            keys = (_record_row(record, ids)[:4] for record in records)
            db.executemany("DELETE FROM records WHERE (id, type, time, name) = (?, ?, ?, ?)", keys)

    def upkeep(self) -> None:
        deadline = time.monotonic() + MIGRATE_FOR_S
        while self._needs_upkeep:
            with self._writing() as db:
                if (old := OldRows(db)).exist:
                    old.move_a_lot()
                self._needs_upkeep = OldRows(db).exist
            if not self._needs_upkeep:
                self._vacuum_if_due()
            if time.monotonic() >= deadline:
                return

    def check(self) -> None:
        self._check = self._check or check_in_steps(self._reading)
        deadline = time.monotonic() + CHECK_FOR_S
        try:
            for _ in self._check:
                if time.monotonic() >= deadline:
                    break
            else:
                self._check = self._damage = None
        except StoreUnavailableError as error:
            self._check, self._damage = None, error
        if self._damage:  # it stands until the whole file has been read without fault
            raise self._damage.with_traceback(None)

    def close(self) -> None:
        if self._writer:
            if self._lock.locked():
                self._writer.interrupt()  # a vacuum can take minutes, and is begun again at the next start
            with self._lock:
                self._writer.close()

    def _vacuum_if_due(self) -> None:
        """Writes the file afresh, with nothing but its present content. From then on it shrinks as data is deleted."""
        with self._errors_explained(), self._lock:
            db = self._connected()
            if not db.execute("SELECT 1 FROM vacuum_due").fetchall():
                return
            sizes = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
            (content_bytes,) = db.execute(f"{sizes} pragma_page_size").fetchone()
            # There is a copy in a temporary file and one in the write-ahead log, and the journal needs room too.
            if shutil.disk_usage(self._path).free < 3 * content_bytes:
                log.warning("The disk has no room to compact %s. Its free pages are wiped, and reused.", self._path)
                return
            db.executescript("PRAGMA auto_vacuum=FULL; VACUUM; DELETE FROM vacuum_due; PRAGMA wal_checkpoint(TRUNCATE)")

    def _shards(self, group: str, device: str | None = None) -> dict[int, list[int]]:
        """The devices' ids, by shard. Deleting takes a transaction for each, which keeps the write-ahead log small."""
        with self._reading() as db:
            ids = sorted(_devices(db, group, device).values())
        return {shard: list(members) for shard, members in groupby(ids, lambda id: id // buffer.SHARD_DEVICES)}

    def _connected(self) -> sqlite3.Connection:
        if self._writer is None:
            writer = connect(self._path, SCHEMA)
            writer.execute("PRAGMA secure_delete=ON")
            self._writer, self._inode = writer, self._path.stat().st_ino
        return self._writer

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._errors_explained(), self._lock, transaction(self._connected()) as db:
            # SQLite would go on writing to a deleted file.
            if self._path.stat().st_ino != self._inode:
                raise FileNotFoundError
            yield db

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """A connection for each query lets readers in other threads go on beside the writer."""
        with self._errors_explained():
            if self._writer is None:
                with self._lock:
                    self._connected()
            address = f"{self._path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, timeout=30, check_same_thread=False, uri=True)) as db:
                db.execute("BEGIN")  # so that no reading is missed as it moves from one table to another
                yield db

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise StoreUnavailableError(f"{self._path} was deleted or replaced in use: restart `serve`.") from None
        except (sqlite3.Error, DamagedFileError, ChecksumError, msgspec.DecodeError, UnicodeDecodeError) as error:
            if isinstance(error, sqlite3.Error) and not is_damage(error):
                raise StoreUnavailableError(f"{self._path}: {error}.") from None
            raise StoreUnavailableError(
                f"{self._path} is damaged: stop `serve`, then restore a backup, or move the file away to start afresh."
            ) from error


def _devices(db: sqlite3.Connection, group: str, device: str | None = None) -> dict[str, int]:
    """The ids of a group's devices, or of one, in the order of their names."""
    if device:
        return dict(db.execute("SELECT device, id FROM devices WHERE grp = ? AND device = ?", (group, device)))
    return dict(db.execute("SELECT device, id FROM devices WHERE grp = ? ORDER BY device", [group]))


def _register(db: sqlite3.Connection, group: str, devices: set[str]) -> dict[str, int]:
    query = "SELECT device, id FROM devices WHERE grp = ? AND device IN (SELECT value FROM json_each(?))"
    ids = dict(db.execute(query, (group, msgspec.json.encode(devices).decode())))
    for device in sorted(devices - ids.keys()):
        ids[device] = db.execute("INSERT INTO devices (grp, device) VALUES (?, ?)", (group, device)).lastrowid
    return ids


def _record_row(record: Stored, ids: dict[str, int]) -> tuple[Any, ...]:
    device, time = key_of(record)
    identity = ("", 0, None) if isinstance(record, Forecast) else (record.id, record.revision, record.driver)
    return ids[device], record.__struct_config__.tag, time.timestamp(), *identity, msgspec.msgpack.encode(record)

"""The series store in one SQLite file."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec

from roadwatch.store.database import connect, transaction
from roadwatch.store.series.base import CHUNK_ROWS, EARLIEST, LATEST, R, Series, Stored, StoreUnavailableError, key_of
from roadwatch.telemetry.events import Forecast
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings, is_present

# `readings` gains a column for each field that it lacks, so a new field needs no new step.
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
)
_DEVICES = "SELECT id FROM devices WHERE grp = ?"


class EmbeddedSeries(Series):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer = connect(path, SCHEMA)
        self._writer.execute("PRAGMA cache_size=-65536")  # each device appends to a page of its own
        self._lock = threading.Lock()
        with self._writing() as db:
            present = {row[1] for row in db.execute("PRAGMA table_info(readings)")}
            for name in (name for name in FIELDS if name not in present):
                db.execute(f"ALTER TABLE readings ADD COLUMN {name} {'TEXT' if FIELDS[name].text else 'REAL'}")

    def write(self, group: str, readings: Readings, records: Sequence[Stored] = ()) -> list[str]:
        columns = {name: c.tolist() for name, c in readings.columns.items() if is_present(c).any()}
        adas = (text or "" for text in columns.pop("adas_alert")) if "adas_alert" in columns else repeat("")
        if "sensor" in columns:  # it shares the key's third column
            pairs = zip(adas, columns["sensor"], strict=False)
            adas = (f"{alert}\n{sensor}" if sensor else alert for alert, sensor in pairs)
        merge = ", ".join(f"{name} = coalesce(excluded.{name}, {name})" for name in columns)
        on_repeat = f"UPDATE SET {merge}" if merge else "NOTHING"
        devices = readings.device.tolist()
        with self._writing() as db:
            ids = self._ids(db, group, {*devices, *(key_of(record)[0] for record in records)})
            db.executemany(
                f"INSERT INTO readings ({', '.join(['id', 'time', 'adas_alert', *columns])}) "
                f"VALUES (?, ?, ?{', ?' * len(columns)}) ON CONFLICT DO {on_repeat}",
                zip(map(ids.get, devices), readings.time.round(6).tolist(), adas, *columns.values(), strict=False),
            )
            db.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET revision = "
                "excluded.revision, driver = excluded.driver, body = excluded.body WHERE excluded.revision >= revision",
                (_record_row(record, ids) for record in records),
            )
        return []

    def readings(
        self, group: str, device: str | None = None, since: float = EARLIEST, until: float = LATEST
    ) -> Iterator[Readings]:
        adas = "nullif(substr(adas_alert, 1, length(adas_alert) - coalesce(length(sensor) + 1, 0)), '')"
        selected = ", ".join(adas if name == "adas_alert" else name for name in FIELDS)
        for rows in self._select(f"time, device, {selected}", "readings", "", group, device, since, until):
            time, devices, *values = zip(*rows, strict=True)
            present = {name: v for name, v in zip(FIELDS, values, strict=True) if v.count(None) < len(v)}
            yield Readings.of(time, devices, **present)

    def records(self, kind: type[R], group: str, device: str | None, since: float, until: float) -> Iterator[R]:
        decode = msgspec.msgpack.Decoder(kind).decode
        of_type = f"AND type = '{kind.__struct_config__.tag}'"
        for rows in self._select("body", "records", of_type, group, device, since, until):
            yield from (decode(body) for (body,) in rows)

    def groups(self) -> list[str]:
        return [group for rows in self._query("SELECT DISTINCT grp FROM devices ORDER BY 1", ()) for (group,) in rows]

    def newest(self, group: str) -> float | None:
        each = "SELECT max(time) FROM readings WHERE readings.id = devices.id"
        [[(time,)]] = self._query(f"SELECT max(({each})) FROM devices WHERE grp = ?", (group,))
        return None if time is None else float(time)

    def erase(self, group: str, driver_key: str, until: float) -> None:
        self._writer.execute("PRAGMA secure_delete=ON")
        self._delete("driver = ? AND time < ?", group, driver_key, until)
        self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def prune(self, group: str, before: float) -> None:
        self._delete("time < ?", group, before)

    def close(self) -> None:
        self._writer.close()

    def _delete(self, condition: str, group: str, *values: Any) -> None:
        with self._writing() as db:
            for table in ("readings", "records"):
                db.execute(f"DELETE FROM {table} WHERE id IN ({_DEVICES}) AND {condition}", (group, *values))

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, transaction(self._writer) as db:
                yield db
        except sqlite3.Error as error:
            raise StoreUnavailableError(f"{self._path}: {error}") from None

    @staticmethod
    def _ids(db: sqlite3.Connection, group: str, devices: set[str]) -> dict[str, int]:
        names = msgspec.json.encode(devices).decode()
        db.execute("INSERT OR IGNORE INTO devices (grp, device) SELECT ?, value FROM json_each(?)", (group, names))
        query = "SELECT device, id FROM devices WHERE grp = ? AND device IN (SELECT value FROM json_each(?))"
        return dict(db.execute(query, (group, names)))

    def _select(
        self, what: str, table: str, condition: str, group: str, device: str | None, since: float, until: float
    ) -> Iterator[list[Any]]:
        return self._query(
            f"SELECT {what} FROM devices CROSS JOIN {table} USING (id) WHERE grp = :group {condition} "
            f"{'AND device = :device' if device else ''} AND time >= :since AND time < :until ORDER BY device, time",
            {"group": group, "device": device, "since": since, "until": until},
        )

    def _query(self, sql: str, values: Any) -> Iterator[list[Any]]:
        # A connection for each query lets readers in other threads go on beside the writer.
        try:
            with closing(sqlite3.connect(self._path, timeout=30, check_same_thread=False)) as db:
                cursor = db.execute(sql, values)
                while rows := cursor.fetchmany(CHUNK_ROWS):
                    yield rows
        except sqlite3.Error as error:
            raise StoreUnavailableError(f"{self._path}: {error}") from None


def _record_row(record: Stored, ids: dict[str, int]) -> tuple[Any, ...]:
    device, time = key_of(record)
    identity = ("", 0, None) if isinstance(record, Forecast) else (record.id, record.revision, record.driver)
    return ids[device], record.__struct_config__.tag, time.timestamp(), *identity, msgspec.msgpack.encode(record)

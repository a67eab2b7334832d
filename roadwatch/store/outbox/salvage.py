"""Getting what can still be read out of a damaged SQLite file."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from roadwatch.store.files import move_durably
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.send_order import SendQueue
from roadwatch.telemetry.wire import BACKLOG, LIVE

_GIVE_UP_AFTER = 200_000  # failures in a row
_READ_TRUNCATED = "PRAGMA writable_schema=ON"  # or SQLite refuses the whole of a truncated file


def set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.stem}-damaged-{time.time_ns()}{path.suffix}")
    for suffix in ("", "-wal", "-shm"):
        if (part := Path(f"{path}{suffix}")).exists():
            move_durably(part, Path(f"{aside}{suffix}"))
    return aside


def copy_batches(path: Path, queue: SendQueue) -> tuple[int, bool]:
    """Adds the file's batches to the queue, without their numbers. Returns the readings saved, and if that was all."""
    # A numbered batch goes first, wherever it lies in the table.
    places = list(_readable_rows(path, "parcels", "seq IS NULL, rowid"))
    saved, whole = 0, None not in places
    with closing(_opened(path)) as database:
        for _, rowid in sorted(filter(None, places)):
            try:
                database.execute(_READ_TRUNCATED)
                row = database.execute("SELECT * FROM parcels WHERE rowid = ?", (rowid,)).fetchone()
                _, lane, _, _, _, _, _, _, _, body, *provisional = row  # an earlier format lacks the last
                batch = OutboxBatch.from_stored(body)
            except (sqlite3.Error, zlib.error, TypeError):
                whole = False
                continue
            queue.add(batch, BACKLOG if lane == BACKLOG else LIVE, provisional=any(provisional))
            saved += len(batch.readings)
    return saved, whole


def readable_notes(path: Path) -> dict[str, bytes]:
    notes = {}
    for name, body in filter(None, _readable_rows(path, "notes", "name, body")):
        with suppress(zlib.error, TypeError):
            notes[name] = zlib.decompress(body)
    return notes


def _opened(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _readable_rows(path: Path, table: str, columns: str) -> Iterator[tuple[Any, ...] | None]:
    """The rows of a table in order, going round bad pages, with None for each stretch that cannot be read."""
    with closing(_opened(path)) as database:
        after, failures = 0, 0
        while failures < _GIVE_UP_AFTER:
            try:
                database.execute(_READ_TRUNCATED)
                query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
                if (row := database.execute(query, (after,)).fetchone()) is None:
                    return
            except sqlite3.Error as error:
                if not failures:
                    yield None
                if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                    return
                after, failures = after + 1 + failures // 1000, failures + 1  # the first id may be in the millions
            else:
                after, failures = max(row[0], after + 1), 0
                yield row[1:]

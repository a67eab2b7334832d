"""Getting what can still be read out of a damaged SQLite file."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

_GIVE_UP_AFTER = 200_000  # failures in a row


def set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.stem}-damaged-{time.time_ns()}{path.suffix}")
    for suffix in ("", "-wal", "-shm"):
        if (part := Path(f"{path}{suffix}")).exists():
            part.rename(f"{aside}{suffix}")
    return aside


def readable_rows(path: Path, table: str, columns: str) -> Iterator[tuple[Any, ...] | None]:
    """The rows of a table in order, going round bad pages, with None for each stretch that cannot be read."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        after, failures = 0, 0
        while failures < _GIVE_UP_AFTER:
            try:
                database.execute("PRAGMA writable_schema=ON")  # or SQLite refuses the whole of a truncated file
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

"""Reads the whole file in small steps, since damage to old pages would otherwise wait until somebody needs them."""

import random
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from roadwatch.store.series.base import Stored
from roadwatch.store.series.embedded.encoding import ChecksumError, verified

_ROWS_A_STEP = 200
# Each table's key, and the test of a row's body. Going by the key reads its index too.
_TABLES: dict[str, tuple[tuple[str, ...], Callable[[bytes], Any]]] = {
    "buffer": (("key",), verified),
    "blocks": (("id", "last"), verified),
    "records": (("id", "type", "time", "name"), msgspec.msgpack.Decoder(Stored).decode),
}


def check_in_steps(reading: Callable[[], AbstractContextManager[sqlite3.Connection]]) -> Iterator[None]:
    """Holds no transaction between steps. It starts anywhere, so that frequent restarts leave no part unread."""
    with reading() as db:
        if (verdict := db.execute("PRAGMA quick_check(devices)").fetchone()[0]) != "ok":
            raise ChecksumError(verdict)
        middle = random.randint(0, db.execute("SELECT count(*) FROM devices").fetchone()[0])
    for low, high in ((middle, float("inf")), (0, middle)):
        for table, (key, test) in _TABLES.items():
            columns, after = ", ".join(key), [low - 0.5, *[0] * (len(key) - 1)]
            where = f"({columns}) > ({', '.join('?' * len(key))}) AND {key[0]} < ?"
            while True:
                with reading() as db:
                    query = f"SELECT {columns}, body FROM {table} WHERE {where} ORDER BY {columns} LIMIT {_ROWS_A_STEP}"
                    rows = db.execute(query, [*after, high]).fetchall()
                    for row in rows:
                        test(row[-1])
                if len(rows) < _ROWS_A_STEP:
                    break
                after = rows[-1][:-1]
                yield

"""The table `blocks`: each device's compressed readings, in spans of time that never overlap."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from roadwatch.store.series.embedded.encoding import decode, encode
from roadwatch.store.series.embedded.repeats import merged
from roadwatch.telemetry.readings import Mask, Readings

# A block of this size fills several pages. Smaller ones can leave half of each page empty, so they are joined.
FULL_ROWS = 1024
_MOST_SMALL_IN_A_ROW = 24


class Block(NamedTuple):
    rowid: int
    first: float  # the times of its first and last reading
    last: float
    rows: int


_SELECT = "SELECT rowid, first, last, rows FROM blocks WHERE id = ?"


class DeviceBlocks:
    def __init__(self, db: sqlite3.Connection, id: int, device: str = "") -> None:
        self._db, self._id, self._device = db, id, device

    def overlapping(self, since: float, until: float) -> Iterator[Block]:
        with closing(self._db.execute(f"{_SELECT} AND last >= ? ORDER BY last", (self._id, since))) as found:
            yield from takewhile(lambda block: block.first < until, map(Block._make, found))

    def before(self, time: float, count: int) -> list[Block]:
        """The latest blocks that end before `time`, latest first."""
        query = f"{_SELECT} AND last < ? ORDER BY last DESC LIMIT ?"
        return list(map(Block._make, self._db.execute(query, (self._id, time, count))))

    def read(self, block: Block) -> Readings:
        (body,) = self._db.execute("SELECT body FROM blocks WHERE rowid = ?", [block.rowid]).fetchone()
        return decode(body, self._device)

    def add(self, readings: Readings, *, is_older: bool = False) -> None:
        """Where a reading is already stored, the new values win, unless they were written earlier (`is_older`)."""
        left = merged([readings])
        while len(left):
            following = next(self.overlapping(left.time[0], np.inf), None)
            if following and following.first <= left.time[0]:
                count = int(np.searchsorted(left.time, following.last, "right"))
                parts = [self._take(following), left[:count]]
                self._insert(merged(parts[::-1] if is_older else parts))
            else:
                count = int(np.searchsorted(left.time, following.first)) if following else len(left)
                self._insert(Readings.concat([*self._take_small_before(left[:count]), left[:count]]))
            left = left[count:]

    def delete_span(self, since: float, until: float) -> None:
        for block in list(self.overlapping(since, until)):
            if since <= block.first and block.last < until:
                self._delete(block)
            else:
                self._delete_rows(block, lambda rows: (rows.time >= since) & (rows.time < until))

    def delete_driver(self, driver_key: str, until: float) -> int:
        """Returns how many readings that was."""

        def is_theirs(rows: Readings) -> Mask:
            return np.asarray((rows.column("driver") == driver_key) & (rows.time < until))

        return sum(self._delete_rows(block, is_theirs) for block in self.naming(driver_key) if block.first < until)

    def naming(self, driver_key: str) -> list[Block]:
        found = self._db.execute(f"{_SELECT} AND instr(body, ?)", (self._id, driver_key.encode()))
        return list(map(Block._make, found))

    def _delete_rows(self, block: Block, is_unwanted: Callable[[Readings], Mask]) -> int:
        readings = self.read(block)
        if (unwanted := is_unwanted(readings)).any():
            self._delete(block)
            self._insert(readings[~unwanted])
        return int(unwanted.sum())

    def _take_small_before(self, new: Readings) -> list[Readings]:
        """The small blocks that lead up to `new`, once they are worth joining."""
        earlier = self.before(new.time[0], _MOST_SMALL_IN_A_ROW)
        small = list(takewhile(lambda block: block.rows < FULL_ROWS, earlier))
        if len(small) < _MOST_SMALL_IN_A_ROW and len(new) + sum(block.rows for block in small) < FULL_ROWS:
            return []
        return [self._take(block) for block in reversed(small)]

    def _take(self, block: Block) -> Readings:
        readings = self.read(block)
        self._delete(block)
        return readings

    def _delete(self, block: Block) -> None:
        self._db.execute("DELETE FROM blocks WHERE rowid = ?", [block.rowid])

    def _insert(self, readings: Readings) -> None:
        parts = [readings] if len(readings) else []
        if len(readings) >= 2 * FULL_ROWS:
            # Rows of one time stay together.
            starts = np.searchsorted(readings.time, readings.time[: 1 - FULL_ROWS : FULL_ROWS])
            parts = [readings[start:end] for start, end in pairwise([*starts, len(readings)]) if start < end]
        self._db.executemany(
            "INSERT INTO blocks (id, first, last, rows, body) VALUES (?, ?, ?, ?, ?)",
            ((self._id, part.time[0], part.time[-1], len(part), encode(part)) for part in parts),
        )

"""The table `readings` of format 1, with a row for each reading.

Its rows are moved to `blocks` a few at a time, each lot in one transaction, and the blocks take the pages that this
frees. Until the table is empty and has been dropped, readers see both.
"""

import sqlite3

import numpy as np

from roadwatch.store.series.embedded.blocks import FULL_ROWS, DeviceBlocks
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings

_LOT_ROWS = 4 * FULL_ROWS
_IN_SPAN = "FROM readings WHERE id = ? AND time >= ? AND time < ?"


class OldRows:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._names = [name for _, name, *_ in db.execute("PRAGMA table_info(readings)") if name in FIELDS]
        self.exist = bool(self._names)

    def end_of_lot(self, id: int, since: float) -> float:
        """A time after `since` before which the device has a manageable number of rows."""
        query = "SELECT time FROM readings WHERE id = ? AND time > ? ORDER BY time LIMIT 1 OFFSET ?"
        row = self.exist and self._db.execute(query, (id, since, _LOT_ROWS)).fetchone()
        return row[0] if row else np.inf

    def read(self, id: int, device: str, since: float, until: float) -> list[Readings]:
        if not self.exist:
            return []
        selected = ", ".join("nullif(adas_alert, '')" if name == "adas_alert" else name for name in self._names)
        rows = self._db.execute(f"SELECT time, {selected} {_IN_SPAN} ORDER BY time", (id, since, until)).fetchall()
        if not rows:
            return []
        time, *values = zip(*rows, strict=True)
        present = {name: v for name, v in zip(self._names, values, strict=True) if v.count(None) < len(v)}
        return [Readings.of(time, device, **present)]

    def of_driver(self, id: int, device: str, driver_key: str) -> list[Readings]:
        """Only their times."""
        query = "SELECT time FROM readings WHERE id = ? AND driver = ?"
        times = [time for (time,) in self._db.execute(query, (id, driver_key))] if self.exist else []
        return [Readings.of(times, device, driver=driver_key)]

    def newest(self, id: int, until: float) -> list[float]:
        query = "SELECT time FROM readings WHERE id = ? AND time < ? ORDER BY time DESC LIMIT 1"
        return [time for (time,) in self._db.execute(query, (id, until))] if self.exist else []

    def delete_span(self, id: int, since: float, until: float) -> None:
        if self.exist:
            self._db.execute(f"DELETE {_IN_SPAN}", (id, since, until))

    def delete_driver(self, id: int, driver_key: str, until: float) -> int:
        query = "DELETE FROM readings WHERE id = ? AND driver = ? AND time < ?"
        return self._db.execute(query, (id, driver_key, until)).rowcount if self.exist else 0

    def move_a_lot(self) -> None:
        (id,) = self._db.execute("SELECT min(id) FROM readings").fetchone()
        if id is None:
            self._db.execute("DROP TABLE readings")
            return
        span = (-np.inf, self.end_of_lot(id, -np.inf))
        DeviceBlocks(self._db, id).add(Readings.concat(self.read(id, "", *span)), is_older=True)
        self.delete_span(id, *span)

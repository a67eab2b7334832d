"""The time by which the notification queue waits."""

import threading
import time
from math import inf

from roadwatch.console.database import Database

_SAVE_EVERY_S = 10
_DOWNTIME_COUNTED_S = 300  # only the wall clock can measure it, and that may be wrong
_LEAP_S = 30
_SETTLING_S = 15  # long enough for a short leap to end, and for the workers to report again


class QueueClock:
    """Counts seconds as they pass, and carries on after a restart. Any thread may read it.

    Setting the wall clock does not move it, so no message can seem a year old, or be due a year from now.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        saved, wall_then = database.sql.execute("SELECT time, wall FROM queue_clock").fetchone()
        downtime = time.time() - wall_then
        self.started: float = saved + (min(downtime, _DOWNTIME_COUNTED_S) if downtime > -1 else _SAVE_EVERY_S)
        self._offset, self._saved = self.started - time.monotonic(), -inf
        self._wall_offset, self._leapt_at = time.time() - time.monotonic(), -inf

    def now(self) -> float:
        now: float = time.monotonic() + self._offset
        if now - self._saved > _SAVE_EVERY_S:
            self._saved = now
            self._database.sql.execute("UPDATE queue_clock SET time = ?, wall = ?", (now, time.time()))
        return now

    def wall_has_just_leapt(self) -> bool:
        """While this is true, nothing should be concluded from the time of day, or from the age of a report."""
        with self._lock:
            steady = time.monotonic()
            before, self._wall_offset = self._wall_offset, time.time() - steady
            if abs(self._wall_offset - before) > _LEAP_S:
                self._leapt_at = steady
            return steady - self._leapt_at < _SETTLING_S

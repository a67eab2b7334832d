"""What a worker gives up, and what it tells people, as the journal fills because a receiver is down.

Live alerts come last: first agents keep their backlogs, and only on a nearly full disk do vehicles keep everything.
"""

import logging
import shutil

from roadwatch.store.journal import Journal, Queue
from roadwatch.telemetry.wire import BACKLOG, LIVE

log = logging.getLogger(__name__)

WARN_AT, EMPTIED_AT = 0.25, 0.8  # of the limit
DISK_RESERVE_BYTES = 500e6  # for stations, plain JSON and the console
_RECEIVERS: dict[Queue, str] = {"series": "the series store", "console": "the console", "mqtt": "the broker"}


class JournalRoom:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.is_full = self.is_short_of_disk = False
        self.problem: str | None = None

    def measure(self, limit_mb: float) -> None:
        waiting = self._journal.queued_bytes
        share, was_full = sum(waiting.values()) / (limit_mb * 1e6), self.is_full
        self.is_full = share > (EMPTIED_AT if was_full else 1)
        self.is_short_of_disk = self.is_full and shutil.disk_usage(self._journal.path).free < DISK_RESERVE_BYTES
        if self.is_full and not was_full:
            log.warning("The journal is full (worker.max_backlog_mb): agents keep their backlogs until it drains.")
        if share <= WARN_AT * (EMPTIED_AT if self.problem else 1):
            self.problem = None
            return
        state = (
            "is full: agents keep their backlogs, and live data is kept for as long as the disk has room"
            if self.is_full
            else "has passed a quarter of worker.max_backlog_mb"
        )
        self.problem = f"The journal {state}. Most of it waits for {_RECEIVERS[max(waiting, key=waiting.__getitem__)]}."

    def lanes_taken(self, *, live: bool, has_vehicles: bool) -> tuple[int, ...]:
        """A batch in another lane is not acknowledged, so its agent keeps it. A recording can always wait."""
        if not self.is_full:
            return LIVE, BACKLOG
        if not live or (has_vehicles and self.is_short_of_disk):
            return ()
        return (LIVE,) if has_vehicles else (LIVE, BACKLOG)

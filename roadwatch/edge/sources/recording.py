"""Finished files, in time order, as fast as the outbox takes them or at a multiple of real time."""

import hashlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roadwatch.edge.sources.source import GATHER_S, Chunk, Source, SourceContext
from roadwatch.readers.recordings import read_recording
from roadwatch.store.outbox.batch import BATCH_ROWS
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)


class Recording(Source):
    """The position is a count of rows and a digest of them: a file that grew resumes, and any other starts over."""

    can_read_again = True

    def __init__(self, paths: Sequence[Path], context: SourceContext, speed: float | None = None) -> None:
        self.name = ", ".join(sorted(str(path.resolve()) for path in paths))
        self.readings, report = read_recording(paths, context.map, context.device, context.stations)
        self.rows_read = 0
        self._speed = speed
        for line in report.lines():
            log.warning("%s", line)

    def _rows_done(self, position: Any) -> int:
        rows, digest = position or (0, b"")
        return int(rows) if hashlib.sha1(_identities(self.readings[:rows])).digest() == digest else 0

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        row, times = self._rows_done(position), self.readings.time
        digest = hashlib.sha1(_identities(self.readings[:row]))
        first_row, began = row, time.monotonic()
        while row < len(times) and not stop.is_set():
            end = min(row + 4 * BATCH_ROWS, len(times))
            if self._speed:
                due = times[first_row] + (time.monotonic() - began) * self._speed
                end = min(end, int(np.searchsorted(times, due, side="right")))
            if len(rows := self.readings[row:end]):
                digest.update(_identities(rows))
                yield Chunk(rows, (end, digest.digest()), current=False, can_wait=True)
            if self._speed and len(rows) < BATCH_ROWS:
                stop.wait(GATHER_S)
            row = self.rows_read = end


def _identities(readings: Readings) -> bytes:
    """Each row's time and device, as bytes that do not depend on where the rows were cut."""
    return np.rec.fromarrays([readings.time, readings.device.astype("S64")]).tobytes()

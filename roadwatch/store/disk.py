"""Warns before the data folder's disk fills, from its free space and the rate at which that falls."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.telemetry.units import DAY_S, HOUR_S

FORMAT = 1
LEAST_FREE_MB = 1000
SAMPLE_EVERY_S = 300
WINDOW_S = 2 * DAY_S  # so that each half holds a working day and a nightly backup
FORESIGHT = 50  # times as far ahead as the samples reach back: ten minutes say nothing about next week
_FULL_WITHIN = {"6 hours": 6 * HOUR_S, "2 days": 2 * DAY_S, "14 days": 14 * DAY_S}
_MARGIN_TO_END = 1.5  # keeps a warning from coming and going
_LOW = f"has less than {LEAST_FREE_MB:,} MB free"


class _History(Versioned):
    """Kept on disk, so that a restart does not end a warning."""

    free: list[tuple[float, int]] = []  # seconds of running time, and bytes
    finding: str | None = None


class DiskWatch:
    def __init__(self, data: Path) -> None:
        self._data, self._file, self._history = data, data / "disk-space.json", _History(FORMAT)
        with suppress(DamagedFileError):  # or missing
            self._history = read_versioned(self._file, _History, FORMAT)
        self._started = time.monotonic() - (self._history.free[-1][0] if self._history.free else 0)

    @property
    def problem(self) -> str | None:
        """It has no running figures, since each change is sent to people."""
        finding = self._history.finding
        return finding and f"The disk that holds {self._data} {finding}. Make room, or lower store.retention_days."

    def measure(self) -> None:
        history, now, free = self._history, time.monotonic() - self._started, shutil.disk_usage(self._data).free
        if is_sample_due := not history.free or now - history.free[-1][0] >= SAMPLE_EVERY_S:
            history.free = [*(sample for sample in history.free if sample[0] >= now - WINDOW_S), (now, free)]
        earlier, history.finding = history.finding, self._finding(free)
        if is_sample_due or history.finding != earlier:
            with suppress(OSError):  # on a full disk, the warning matters more than its history
                write_durably(self._file, msgspec.json.encode(history))

    def _finding(self, free: int) -> str | None:
        def margin(finding: str) -> float:
            return _MARGIN_TO_END if finding == self._history.finding else 1

        if free < LEAST_FREE_MB * 1e6 * margin(_LOW):
            return _LOW
        samples = self._history.free
        if len(samples) < 3:
            return None
        # The lesser of the two halves' rates, so that one large file is not taken for growth.
        first, middle, last = samples[0], samples[len(samples) // 2], samples[-1]
        rate = min((older[1] - newer[1]) / (newer[0] - older[0]) for older, newer in ((first, middle), (middle, last)))
        for words, seconds in _FULL_WITHIN.items():
            finding = f"will be full within {words} at its present rate"
            if free < rate * min(seconds, FORESIGHT * (last[0] - first[0])) * margin(finding):
                return finding
        return None

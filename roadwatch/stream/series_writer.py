"""Moves committed outputs from the journal to the series store, however long that takes."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from roadwatch.backoff import Backoff
from roadwatch.store.journal import Journal
from roadwatch.store.packing import pack, unpack
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series
from roadwatch.store.series.base import Stored, StoreUnavailableError
from roadwatch.stream.inputs import readings_state
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

PAUSE_S = 0.5  # between writes when there is little to write: larger writes cost both sides less
RETRY = Backoff(first_s=0.5, longest_s=10)
BYTES_A_ROUND = 4 << 20
PRUNE_EVERY_S = DAY_S / 4


def series_item(group: str, out: Outputs) -> bytes | None:
    records = [
        event
        for event in out.events
        if isinstance(event, Alert | Trip) or (isinstance(event, Forecast) and event.is_hourly)
    ]
    readings = Readings.concat(out.readings)
    return pack([group, readings_state(readings), records]) if len(readings) or records else None


class SeriesWriter:
    """An item leaves the journal only once the store has it, so retention never deletes what is yet to be stored."""

    def __init__(self, journal: Journal, series: Series, privacy: Privacy, retention_days: float) -> None:
        self._journal, self._series, self._privacy, self._retention_s = journal, series, privacy, retention_days * DAY_S
        self.problem: str | None = None
        self.written = self.refusals = 0
        self.erasures_done = int(journal.note("erasures_done") or 0)
        self._newest: dict[str, float] = {}
        self._prune_at = time.monotonic() + 600

    def run(self, stop: threading.Event) -> None:
        failures = 0
        while not stop.is_set():
            try:
                more = self.write_some()
                self._tidy()
            except StoreUnavailableError as error:
                if self.problem is None:
                    log.warning("%s The journal holds the data meanwhile.", error)
                self.problem = str(error)
                stop.wait(RETRY.after(failures))
                failures += 1
                continue
            if self.problem:
                log.info("The series store takes data again.")
            self.problem, failures = None, 0
            if not more:
                stop.wait(PAUSE_S)

    def write_some(self) -> bool:
        """Returns whether it stopped short of the end of the queue."""
        readings: dict[str, list[Readings]] = defaultdict(list)
        records: dict[str, list[Stored]] = defaultdict(list)
        last = size = 0
        while size < BYTES_A_ROUND and (items := self._journal.waiting("series", last)):
            ((last, body),) = items
            size += len(body)
            group, columns, stored = unpack(body)
            readings[group].append(Readings(*columns))
            records[group] += msgspec.convert(stored, list[Stored])
        for group, parts in readings.items():
            self._write(group, Readings.concat(parts), records[group])
        if last:
            self._journal.mark_done("series", last)
        return size >= BYTES_A_ROUND

    def _write(self, group: str, readings: Readings, records: Sequence[Stored]) -> None:
        privacy = self._privacy
        readings = privacy.masked_readings(group, privacy.without_erased(group, readings))
        records = [r if isinstance(r, Forecast) else privacy.masked(r) for r in records if not privacy.is_erased(r)]
        refusals = self._series.write(group, readings, records)
        if refusals:
            log.error("The series store will not take some points of group %s: %s", group, refusals[0])
        self.refusals += len(refusals)
        self.written += len(readings)
        if len(readings):
            self._newest[group] = max(self._newest.get(group, 0.0), float(readings.time.max()))

    def _tidy(self) -> None:
        # The erasing command has done this too, but a write of ours may have overtaken it, or a restore undone it.
        for erasure in self._privacy.erasures[self.erasures_done :]:
            self._series.erase(erasure.group, erasure.driver_key, erasure.until)
            self.erasures_done += 1
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + PRUNE_EVERY_S
            self.prune()

    def prune(self) -> None:
        for group, newest in self._newest.items():
            self._series.prune(group, newest - self._retention_s)

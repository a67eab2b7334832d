"""Moves committed outputs from the journal to the series store, however long that takes."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from roadwatch.backoff import Backoff
from roadwatch.store.disk import DiskWatch
from roadwatch.store.journal import Journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.retention import RetentionClock
from roadwatch.store.series import Series
from roadwatch.store.series.base import Stored
from roadwatch.store.series.refused import RefusedPoints
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.recount.corrections import Corrections
from roadwatch.stream.series_items import SeriesItem
from roadwatch.stream.settings import WorkerSettings
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

PAUSE_S = 0.5  # between writes when there is little to write: larger writes cost both sides less
RETRY = Backoff(first_s=0.5, longest_s=10)
BYTES_A_ROUND = 1 << 20
OFFER_AGAIN_EVERY_S = 5.0
CHECK_EVERY_S = 5.0
COUNT_TIME_EVERY_S = 600.0
FIRST_PRUNE_S, PRUNE_EVERY_S = 600.0, DAY_S / 4
CLOCK_FILE = "series-retention.json"


def series_item(group: str, out: Outputs) -> bytes | None:
    records: list[Stored] = [
        event
        for event in out.events
        if isinstance(event, Alert | Trip) or (isinstance(event, Forecast) and event.is_hourly)
    ]
    readings = Readings.concat(out.readings)
    return SeriesItem(group, readings, records).packed() if len(readings) or records else None


@dataclass
class _Job:
    work: Callable[[], bool | None]  # true if it should go on at once
    every_s: float
    due: float = 0.0
    failures: int = 0
    problem: str | None = None


class SeriesWriter:
    """An item leaves the journal only once it is stored, so retention never deletes what is yet to be stored.

    It also looks after the store. No error ends it: each becomes its `problem`, and the work is tried again.
    """

    def __init__(
        self,
        journal: Journal,
        series: Series,
        privacy: Privacy,
        retention_days: float,
        owns: Callable[[str], bool] = lambda group: True,
        worker: Callable[[], WorkerSettings] = WorkerSettings,
    ) -> None:
        """`owns` says which of the store's groups it prunes, since workers can share an InfluxDB."""
        self._journal, self._series, self._privacy, self._owns = journal, series, privacy, owns
        data, retention_s = journal.path.parent, retention_days * DAY_S
        self._refused = RefusedPoints(series, data)
        self._corrections = Corrections(journal, privacy, worker)
        self._clock = RetentionClock(data / CLOCK_FILE, retention_s)
        self._clock.now()  # so that it has been set by the time of any leap
        self.disk = DiskWatch(data)
        self.problem = self._refused.problem
        self.erasures_done = int(journal.note("erasures_done") or 0)
        prune_every_s = min(PRUNE_EVERY_S, max(retention_s / 10, 1))
        self._jobs = [
            _Job(self.write_some, PAUSE_S),
            _Job(self._erase, PAUSE_S),
            _Job(self.correct_some, PAUSE_S),
            _Job(self._refused.retry, OFFER_AGAIN_EVERY_S),
            _Job(series.upkeep, PAUSE_S),
            _Job(self._check, CHECK_EVERY_S),
            _Job(self.disk.measure, CHECK_EVERY_S),
            _Job(self._count_time, COUNT_TIME_EVERY_S),
            _Job(self.prune, prune_every_s, due=time.monotonic() + min(FIRST_PRUNE_S, prune_every_s)),
        ]

    @property
    def written(self) -> int:
        """Readings that the store has confirmed."""
        return self._refused.readings_stored

    @property
    def refusals(self) -> int:
        return self._refused.refusals

    @property
    def failed_recounts(self) -> Mapping[tuple[str, str], Exception]:
        """By group and device."""
        return self._corrections.failures

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.do_what_is_due()
            stop.wait(min(job.due for job in self._jobs) - time.monotonic())

    def do_what_is_due(self) -> None:
        """The jobs fail apart: a full disk that stops the writing must not stop the pruning."""
        for job in self._jobs:
            if time.monotonic() >= job.due:
                self._do(job)
        problem = next((job.problem for job in self._jobs if job.problem), self._refused.problem)
        if self.problem and not problem:
            log.info("The series store takes data again.")
        self.problem = problem

    def _do(self, job: _Job) -> None:
        try:
            pause = 0.0 if job.work() else job.every_s
            job.problem, job.failures = None, 0
        except Exception as error:
            is_expected = isinstance(error, RoadwatchError | OSError)
            problem = str(error) if is_expected else f"Unexpected {type(error).__name__}: please report the log."
            if job.problem is None:
                log.warning("%s The journal holds any data that cannot be stored.", problem, exc_info=not is_expected)
            pause = Backoff(RETRY.first_s, max(RETRY.longest_s, job.every_s)).after(job.failures)
            job.problem, job.failures = problem, job.failures + 1
        job.due = time.monotonic() + pause

    def write_some(self) -> bool:
        """Returns whether it stopped short of the end of the queue."""
        readings: dict[str, list[Readings]] = defaultdict(list)
        records: dict[str, list[Stored]] = defaultdict(list)
        last = size = 0
        while size < BYTES_A_ROUND and (items := self._journal.waiting("series", last)):
            ((number, body),) = items
            item = SeriesItem.unpacked(body)
            if item.clearing:
                if last:  # what came before it is written first
                    size = BYTES_A_ROUND
                    break
                for store in self.stores():
                    item.clearing.carry_out(store, item.group)
            last, size = number, size + len(body)
            readings[item.group].append(item.readings)
            records[item.group] += item.records
        for group, parts in readings.items():
            self._write(group, Readings.concat(parts), records[group])
        if last:
            self._journal.mark_done("series", last)
        return size >= BYTES_A_ROUND

    def write_all(self) -> None:
        while self.write_some():
            pass

    def correct_some(self) -> bool:
        """Counts some of the past again, after a corrected roster or a backlog. Returns whether any was due."""
        if is_due := self._corrections.is_due():
            self.write_all()
            self._corrections.do_one(self.stores())
        return is_due

    def _write(self, group: str, readings: Readings, records: Sequence[Stored]) -> None:
        privacy = self._privacy
        readings = privacy.masked_readings(group, privacy.without_erased(group, readings))
        masked = [r if isinstance(r, Forecast) else privacy.masked(r) for r in privacy.cleared(records)]
        self._refused.write(group, readings, masked)
        self._corrections.note_stored(records)

    def stores(self) -> list[Series]:
        return [self._refused.held, self._series] if self._refused.held else [self._series]

    def _erase(self) -> None:
        # The erasing command has done this too, but a write of ours may have overtaken it, or a restore undone it.
        for erasure in self._privacy.erasures[self.erasures_done :]:
            for store in self.stores():
                store.erase(erasure.group, erasure.driver_key, erasure.until)
            self.erasures_done += 1

    def _check(self) -> None:
        for store in self.stores():
            store.check()

    def _count_time(self) -> None:
        """What has not been counted is lost at a reboot."""
        self._clock.now()

    def prune(self) -> None:
        groups = sorted({group for store in self.stores() for group in store.groups() if self._owns(group)})
        for group, horizon in self._clock.horizons(self.stores(), groups).items():
            for store in self.stores():
                store.prune(group, horizon)

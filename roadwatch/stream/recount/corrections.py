"""Carries out the recounts that wait in the journal, a vehicle and a few days at a time."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from roadwatch.store.journal import Changes, Journal, Recount
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series
from roadwatch.store.series.base import Stored, StoreUnavailableError
from roadwatch.stream.recount.outcome import Outcome, queued
from roadwatch.stream.recount.stored import TICK_S
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.series_items import SeriesItem
from roadwatch.stream.settings import WorkerSettings
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.spans import Span, hull
from roadwatch.telemetry.units import DAY_S

if TYPE_CHECKING:
    from roadwatch.stream.recount.vehicle import Recounter

log = logging.getLogger(__name__)

AT_ONCE_S = 2 * DAY_S
SAME_BACKLOG_S = 600.0  # the parts of a backlog that are this near are counted in one go


class _Task(NamedTuple):
    ids: list[int]  # in the journal
    group: str
    device: str
    span: Span
    has_backlog: bool
    has_waited: bool = False  # for the end of one of the vehicle's trips

    def is_same_backlog(self, other: "_Task") -> bool:
        alike = self.has_backlog and other.has_backlog and (self.group, self.device) == (other.group, other.device)
        return alike and self.span.widened(SAME_BACKLOG_S).overlaps(other.span)


class Corrections:
    """The series writer runs it, between writes. What is still open is corrected once the live engine has ended it."""

    def __init__(self, journal: Journal, privacy: Privacy, worker: Callable[[], WorkerSettings]) -> None:
        self._journal, self._privacy, self._worker = journal, privacy, worker
        self._due: deque[_Task] = deque()
        self._waiting: dict[tuple[str, str], list[_Task]] = {}  # by group and device, for a trip or an alert to end
        self._open_alerts: set[str] = set()
        self._own_trips: set[str] = set()  # which it has queued itself, and which are no news
        self._last_id = 0
        self._own_parts: set[Recount] = set()  # the tasks into which it has just cut one
        self._recounters: dict[str, Recounter] = {}
        self.failures: dict[tuple[str, str], Exception] = {}  # by group and device; the worker's thread reads it

    def note_stored(self, records: Iterable[Stored]) -> None:
        for record in records if self._waiting else ():
            if isinstance(record, Forecast) or record.end is None:
                continue
            if record.id in self._own_trips:
                self._own_trips.remove(record.id)
            elif isinstance(record, Trip) or record.id in self._open_alerts:
                self._open_alerts.discard(record.id)
                for task in self._waiting.pop((record.group, record.device), ()):
                    self._add(task)

    def is_due(self) -> bool:
        for id, recount in self._journal.corrections(self._last_id):
            self._add(
                _Task([id], recount.group, recount.device, Span(recount.first, recount.last), recount.has_backlog)
            )
            self._last_id = id
            if not (recount.has_backlog or recount in self._own_parts):
                self._recounters.pop(recount.group, None)  # it has the roster before this one
        self._own_parts.clear()
        if not self._due:
            self._recounters.clear()
        return bool(self._due)

    def do_one(self, stores: Sequence[Series]) -> None:
        """Call it when one is due, and the stores have all that waited for them."""
        self._due.rotate(-1)  # so that one which fails holds up no other
        task = self._due[-1]
        first_rows = (next(store.readings(task.group, task.device, *task.span), None) for store in stores)
        first = min((float(rows.time[0]) for rows in first_rows if rows), default=task.span.last)
        if (cut := first + AT_ONCE_S) + AT_ONCE_S < task.span.last:
            spans = (task.span.first, cut), (cut, task.span.last)
            parts = [Recount(task.group, task.device, *span, task.has_backlog) for span in spans]
            self._journal.commit(Changes(corrections=parts, corrected=task.ids))
            self._own_parts.update(parts)
        elif (recounter := self._recounter(task.group, stores)) is None:
            self._journal.commit(Changes(corrected=task.ids))
        else:
            count = recounter.after_backlog if task.has_backlog else recounter.after_correction
            try:
                outcome, worker = count(task.device, task.span), self._worker()
            except (StoreUnavailableError, OSError):
                raise
            except Exception as error:
                self._set_aside(task, error)
                return
            is_final = not (outcome.left_open or _may_go_on(task, outcome, stores))
            items = list(queued(task.group, [outcome], worker.name, worker.clock == "live"))
            with self._journal.commit_lock:
                waiting = list(map(SeriesItem.unpacked, self._journal.all_waiting("series")))
                if any(item.group == task.group and outcome.clearing.would_delete(item) for item in waiting):
                    return
                self._journal.commit(Changes(queued=items, corrected=task.ids if is_final else []))
            if not is_final:
                self._waiting.setdefault((task.group, task.device), []).append(task._replace(has_waited=True))
                self._open_alerts.update(record.id for record in outcome.left_open if isinstance(record, Alert))
            if (task.group, task.device) in self._waiting:
                self._own_trips.update(
                    record.id for record in outcome.stored if isinstance(record, Trip) and record.end
                )
        self._due.remove(task)

    def _set_aside(self, task: _Task, error: Exception) -> None:
        """It would fail again. It stays in the journal, for the next start and perhaps a mended release."""
        log.error("Group %s: the past of %s could not be counted again.", task.group, task.device, exc_info=error)
        self.failures = self.failures | {(task.group, task.device): error.with_traceback(None)}
        self._due.remove(task)

    def _add(self, task: _Task) -> None:
        """A backlog comes a little at a time, and each recount reads much around it."""
        if task.has_backlog and (earlier := next(filter(task.is_same_backlog, self._due), None)):
            self._due.remove(earlier)
            task = task._replace(ids=earlier.ids + task.ids, span=hull([earlier.span, task.span]))
        self._due.append(task)

    def _recounter(self, group: str, stores: Sequence[Series]) -> "Recounter | None":
        from roadwatch.stream.recount.vehicle import Recounter  # a station network never loads numba

        if group not in self._recounters:
            if (resolved := StateLog(group, self._journal).stored().settings) is None:
                return None  # the group has been removed
            self._recounters[group] = Recounter(group, resolved, stores, self._privacy)
        return self._recounters[group]


def _may_go_on(task: _Task, outcome: Outcome, stores: Sequence[Series]) -> bool:
    """Whether the live engine may be counting the rest of the last trip, and not have announced it yet."""
    if outcome.loose_end is None:
        return False
    if task.has_backlog and not task.has_waited:  # newer readings can have overtaken the rest of it
        return True
    later = (rows for store in stores for rows in store.readings(task.group, task.device, outcome.loose_end + TICK_S))
    return not any(map(len, later))

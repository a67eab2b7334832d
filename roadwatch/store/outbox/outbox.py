"""The agent's durable queue: nothing leaves it until the worker has acknowledged it, unless it overflows."""

import logging
import math
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from roadwatch.store.database import DamagedFileError, connect, is_damage, transaction
from roadwatch.store.outbox.batch import BATCH_BYTES, BATCH_ROWS, Gap, OutboxBatch, Redating
from roadwatch.store.outbox.header import Header
from roadwatch.store.outbox.salvage import copy_batches, readable_notes, set_aside
from roadwatch.store.outbox.send_order import PROVISIONAL_COLUMN, TABLES, SendQueue
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import BACKLOG, LIVE, is_feed

log = logging.getLogger(__name__)

CURRENT_S = 7200  # older readings are history, even from a station that reports hourly
_STALLED_AFTER_S, _OVERTAKEN_AFTER_S = 10, 60
_DISK_RESERVE = 32 << 20  # deleting from SQLite needs room too
_MOST_UNWRITTEN = 20_000

_SCHEMA = [
    f"{TABLES}; CREATE TABLE notes (name TEXT PRIMARY KEY, body BLOB)",
    "",  # The agent's state gains a format number. The first release would misread it, and this makes it refuse.
    PROVISIONAL_COLUMN,
]


class OutboxBusyError(RoadwatchError):
    """The file could not be used just now. It has been logged, and nothing has changed: try again."""


class Refusals(NamedTuple):
    readings: int
    reason: str  # for the last of them


class _Unwritten(NamedTuple):
    batch: OutboxBatch
    current: bool
    provisional: bool


class Outbox:
    """Numbered batches in a live and a backlog lane, for the sender. Safe to share between threads."""

    def __init__(
        self,
        path: Path,
        group: str,
        device: str,
        max_bytes: float,
        linger_s: float = 0,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.lock = threading.RLock()
        self.linger_s = linger_s  # the least time between batches of a vehicle's ordinary readings
        self._path, self._max_bytes, self._now = path, max_bytes, now
        self._header = Header(group, device)
        self._unwritten: list[_Unwritten] = []
        self._unwritten_state = b""
        self._dropped: list[Gap] = []
        self._is_epoch_closed = False
        self._kept_up_at = time.monotonic()  # when the sender last had room for more than the live lane held
        self._emptied_at = -math.inf  # when it last took all that was waiting there
        self._problem: str | None = None
        try:
            self._open()
        except DamagedFileError:
            self._salvage()
        try:
            self._claim(group, device)
        except OutboxBusyError:  # the file may have been damaged, and has now been salvaged
            self._claim(group, device)

    @property
    def epoch(self) -> str:
        return self._header.epoch

    @property
    def is_saved(self) -> bool:
        return not self._unwritten

    def state(self) -> bytes | None:
        """What was given to the last `append`, or None."""
        with self._guarded():
            return self._note("state")

    def append(self, batch: OutboxBatch, state: bytes, *, current: bool = False, provisional: bool = False) -> None:
        """Commits the batch together with the state that produced it, or holds both until the disk takes them.

        A `current` batch goes ahead of those that an outage has held up, and old ones are thinned to make room.
        A `provisional` one is not sent until `redate` releases it.
        """
        with self.lock:
            earlier = self._unwritten
            if sum(len(held.batch.readings) for held in earlier) > _MOST_UNWRITTEN:
                whole = OutboxBatch.join([held.batch for held in earlier])
                earlier = [_Unwritten(kept := whole.thinned(0), current, provisional)]
                self._dropped += filter(None, [Gap.between(whole, kept)])
            self._unwritten = [*earlier, _Unwritten(batch, current, provisional)]
            self._unwritten_state = state
            self.save()

    def save(self) -> None:
        with self.lock, suppress(OutboxBusyError):
            self._write_unwritten()

    def redate(self, change: Redating | None, state: bytes, *, release: bool) -> None:
        """Moves the times of the provisional batches, and with `release` lets them be sent."""
        with self._changing_state(state):
            if change:
                self._queue.redate(change)
                for cause, gap in self._header.gaps.items():
                    self._header.gaps[cause] = replace(gap, start=change.time(gap.start), end=change.time(gap.end))
            if release:
                self._queue.release()

    @property
    def has_lost_batches(self) -> bool:
        """True from the time that damage is found until `start_again`, across restarts too."""
        return self._header.has_lost_batches

    def start_again(self, state: bytes) -> None:
        """Commits a state in which the sources are read again, to make up for what was lost or refused."""
        with self._changing_state(state):
            self._header.has_lost_batches = False

    @property
    def refusals(self) -> Refusals:
        return Refusals(self._header.refused, self._header.refusal)

    def note_refused(self, in_this_epoch: int, reason: str) -> bool:
        """Returns whether the worker's count has risen."""
        with self.lock:
            if (new := in_this_epoch - self._header.refused_in_epoch) > 0:
                with self._changing():
                    self._header.refused += new
                    self._header.refused_in_epoch, self._header.refusal = in_this_epoch, reason
            return new > 0

    def forget_refusals(self) -> None:
        with suppress(OutboxBusyError), self._changing():
            self._header.refused, self._header.refusal = 0, ""

    def has_room(self) -> bool:
        with suppress(OutboxBusyError), self._guarded():
            return self.is_saved and self._fullness() < 1
        return False

    def is_empty(self) -> bool:
        with suppress(OutboxBusyError), self._guarded():
            return self.is_saved and not (self._queue.holds(LIVE) or self._queue.holds(BACKLOG) or self._header.gaps)
        return False

    def backlog(self) -> int:
        """How many readings await acknowledgement."""
        with self._guarded():
            return self._queue.readings()

    def awaits_answer(self) -> bool:
        """Whether a batch has been sent and not yet acknowledged."""
        with self._guarded():
            return self._queue.holds_numbered()

    def holds_provisional(self) -> bool:
        with self._guarded():
            return self._queue.holds_provisional()

    def batches(
        self, lane: int, after: int, limit: int, *, compact: bool = False, most_rows: int = BATCH_ROWS
    ) -> list[tuple[int, bytes]]:
        """`most_rows` is about how large a batch may be, if it has not been given out before."""
        with self._guarded():
            found = self._queue.numbered(lane, after, limit)
            if len(found) < limit and not self._is_epoch_closed:
                found += self._number(lane, limit - len(found), most_rows)
        feed = is_feed(self._header.device)
        return [(seq, batch.message_body(feed=feed, compact=compact)) for seq, batch in found]

    def acknowledge(self, lane: int, seq: int) -> None:
        with self.lock:
            with self._changing():
                self._queue.delete(lane, seq)
                if leaves_epoch := self._is_epoch_closed and not self._queue.holds_numbered():
                    self._header = self._header.in_new_epoch([0, 0])
            if leaves_epoch:
                self._is_epoch_closed = False

    def close_epoch(self) -> None:
        """Numbers nothing more in this epoch. A new one starts once what it has numbered is acknowledged.

        Every run begins with this. The file may be a copy or a backup, whose next numbers the original has already
        used for other readings, and the worker would take ours for repeats.
        """
        with self.lock:
            self._is_epoch_closed = True
            self.acknowledge(LIVE, 0)  # leaves the epoch at once if nothing is numbered

    def renumber(self) -> None:
        """Starts a new epoch, in which all that is unacknowledged is sent again."""
        with self.lock:
            with self._changing():
                self._header = self._header.in_new_epoch(self._header.numbered)
            self._is_epoch_closed = False

    def ask_for_an_answer(self) -> None:
        """Numbers an empty batch, which any release of the worker acknowledges, unless one is unanswered already."""
        with self._changing():
            if not self._queue.holds_numbered():
                self._header.numbered[LIVE] += 1
                self._queue.add_empty(self._header.numbered[LIVE])

    def was_numbered(self, lane: int, seq: int) -> bool:
        return seq <= self._header.numbered[lane]

    def close(self) -> None:
        with self.lock:
            self._database.close()

    def _open(self) -> None:
        self._database = connect(self._path, _SCHEMA)
        self._queue = SendQueue(self._database)

    def _claim(self, group: str, device: str) -> None:
        """Load the header. Another device's outbox is taken over only if it is empty."""
        with self._changing():
            self._note("state")  # damage is better found now than when it is read
            note = self._note("ledger")
            stored = typed(unpack(note), Header) if note else self._header
            if (stored.group, stored.device) == (group, device):
                self._header = stored
            elif self._queue.holds(LIVE) or self._queue.holds(BACKLOG):
                raise InputError(
                    f"{self._path} holds unsent data: send it with --group {stored.group} --device {stored.device},"
                    " or choose another --data"
                )
            else:
                self._database.execute("DELETE FROM notes")
                self._header = Header(group, device)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except (sqlite3.Error, zlib.error) as error:
                if isinstance(error, zlib.error) or is_damage(error):
                    self._database.close()
                    self._salvage()
                elif self._problem != str(error):
                    self._problem = str(error)
                    log.warning("%s: %s. Trying again.", self._path, error)
                raise OutboxBusyError(f"{self._path}: {error}") from None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """One transaction. If it fails, the header in memory is rolled back too."""
        with self._guarded():
            before = self._header
            self._header = before.copy()
            try:
                with transaction(self._database):
                    yield
                    self._write_note("ledger", pack(self._header))
            except BaseException:
                self._header = before
                raise

    @contextmanager
    def _changing_state(self, state: bytes) -> Iterator[None]:
        with self.lock:
            self._write_unwritten()  # or its older state would be written over this one
            with self._changing():
                yield
                self._write_note("state", state)

    def _write_unwritten(self) -> None:
        if not self._unwritten:
            return
        with self._changing():
            for gap in self._dropped:
                self._record(gap)
            for batch, current, provisional in self._unwritten:
                if current and len(batch.readings):
                    self._add_current(batch, provisional)
                else:
                    self._queue.add(batch, provisional=provisional)
            self._write_note("state", self._unwritten_state)
        self._unwritten, self._dropped = [], []

    def _number(self, lane: int, limit: int, most_rows: int) -> list[tuple[int, OutboxBatch]]:
        is_live, now = lane == LIVE, time.monotonic()
        is_dated = not self._queue.holds_provisional()
        reporting = is_live and is_dated and bool(self._header.gaps)
        found: list[tuple[int, OutboxBatch]] = []
        if reporting or self._queue.is_due(lane, lingering=is_live and now < self._emptied_at + self.linger_s):
            with self._changing():
                if reporting:
                    self._report_gaps()
                numbered = self._header.numbered
                while len(found) < limit and (batch := self._queue.number_next(lane, numbered[lane] + 1, most_rows)):
                    numbered[lane] += 1
                    found.append((numbered[lane], batch))
            if is_live:
                self._emptied_at = -math.inf if self._queue.is_due(LIVE, lingering=False) else now
        if is_live and is_dated and len(found) < limit:
            self._kept_up_at = now
        return found

    def _write_note(self, name: str, body: bytes) -> None:
        self._database.execute("REPLACE INTO notes VALUES (?, ?)", (name, zlib.compress(body, 1)))

    def _note(self, name: str) -> bytes | None:
        row = self._database.execute("SELECT body FROM notes WHERE name = ?", (name,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def _fullness(self) -> float:
        query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        pages, spare, page_size = self._database.execute(query).fetchone()
        disk_allows = pages * page_size + shutil.disk_usage(self._path.parent).free - _DISK_RESERVE
        return float((pages - spare) * page_size / min(self._max_bytes, max(disk_allows, 2 * BATCH_BYTES)))

    def _add_current(self, batch: OutboxBatch, provisional: bool) -> None:
        newest = float(batch.readings.time.max())
        self._make_way(newest)
        self._queue.add(batch, provisional=provisional)
        if batch.readings.time.min() < newest - CURRENT_S:  # one read of a file can hold history too
            self._queue.overtake(newest - CURRENT_S, 0)

    def _make_way(self, now: float) -> None:
        """Before current readings are added, move old ones to the backlog, and thin it if the file is full."""
        stalled = time.monotonic() > self._kept_up_at + _STALLED_AFTER_S
        full = self._fullness() >= 1
        self._queue.overtake(now - (_OVERTAKEN_AFTER_S if stalled or full else CURRENT_S), _OVERTAKEN_AFTER_S)
        while full and self._fullness() > 0.98:
            full, gap = self._queue.thin()
            if gap:
                self._record(gap)

    def _record(self, gap: Gap) -> None:
        if earlier := self._header.gaps.get(gap.cause):
            gap = earlier + gap
        else:
            log.warning("%s", gap.message)
        self._header.gaps[gap.cause] = gap

    def _report_gaps(self) -> None:
        alerts = [gap.alert(self._header.group, self._header.device) for gap in self._header.gaps.values()]
        self._queue.add(OutboxBatch(Readings.concat([]), alerts))
        self._header.gaps.clear()

    def _salvage(self) -> None:
        """Moves what can be read into a new file, under a new epoch: the worker knows repeats by device and time."""
        aside = set_aside(self._path)
        self._open()
        with transaction(self._database):
            saved, whole = copy_batches(aside, self._queue)
            notes = readable_notes(aside)
            if "ledger" in notes:
                self._header = replace(typed(unpack(notes["ledger"]), Header), gaps=self._header.gaps)
            self._header, self._is_epoch_closed = self._header.in_new_epoch([0, 0]), False
            self._header.has_lost_batches |= not whole
            if whole and "state" in notes:
                self._write_note("state", notes["state"])
            rest = "none" if whole else "any others that no source file still holds"
            what = f"it was set aside as {aside.name}; {saved:,} unsent readings were saved, and {rest} were lost"
            self._record(Gap("damaged", self._now(), self._now(), note=what))
            self._write_note("ledger", pack(self._header))

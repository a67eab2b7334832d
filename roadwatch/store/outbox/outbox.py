"""The agent's durable queue: nothing leaves it until the worker has acknowledged it, unless it overflows."""

import logging
import secrets
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from roadwatch.store.database import DamagedFileError, connect, is_damage, transaction
from roadwatch.store.outbox.batch import BATCH_BYTES, Gap, OutboxBatch
from roadwatch.store.outbox.salvage import readable_rows, set_aside
from roadwatch.store.outbox.send_order import TABLES, SendQueue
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
]


class OutboxBusyError(RoadwatchError):
    """The file could not be used just now. It has been logged, and nothing has changed: try again."""


@dataclass
class _Header:
    """Whose outbox this is, and how far its batches are numbered. It is stored as the note "ledger"."""

    group: str
    device: str
    epoch: str = field(default_factory=lambda: secrets.token_hex(8))
    numbered: list[int] = field(default_factory=lambda: [0, 0])  # the last number given in each lane
    gaps: dict[str, Gap] = field(default_factory=dict)  # by cause; not yet reported


class Outbox:
    """Numbered batches in a live and a backlog lane, for the sender. Safe to share between threads."""

    def __init__(self, path: Path, group: str, device: str, max_bytes: float, linger_s: float = 0) -> None:
        self.lock = threading.RLock()
        self.linger_s = linger_s  # the least time between batches of a vehicle's ordinary readings
        self._path, self._max_bytes = path, max_bytes
        self._header = _Header(group, device)
        self._unwritten: list[tuple[OutboxBatch, bool]] = []
        self._unwritten_state = b""
        self._dropped: list[Gap] = []
        self._acknowledged_at, self._numbered_at = time.monotonic(), -float("inf")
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

    def append(self, batch: OutboxBatch, state: bytes, *, current: bool = False) -> None:
        """Commits the batch together with the state that produced it, or holds both until the disk takes them.

        A `current` batch goes ahead of those that an outage has held up, and old ones are thinned to make room.
        """
        with self.lock:
            self._unwritten.append((batch, current))
            self._unwritten_state = zlib.compress(state, 1)
            if sum(len(held.readings) for held, _ in self._unwritten[:-1]) > _MOST_UNWRITTEN:
                whole = OutboxBatch.join([held for held, _ in self._unwritten[:-1]])
                self._unwritten[:-1] = [(kept := whole.thinned(0), current)]
                self._dropped += filter(None, [Gap.between(whole, kept)])
            self.save()

    def save(self) -> None:
        with self.lock, suppress(OutboxBusyError):
            if self._unwritten:
                with self._changing():
                    for gap in self._dropped:
                        self._record(gap)
                    for batch, current in self._unwritten:
                        if current and len(batch.readings):
                            self._make_way(float(batch.readings.time.max()))
                        self._queue.add(batch)
                    self._database.execute("REPLACE INTO notes VALUES ('state', ?)", (self._unwritten_state,))
                self._unwritten, self._dropped = [], []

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

    def batches(self, lane: int, after: int, limit: int) -> list[tuple[int, bytes]]:
        with self._guarded():
            found = self._queue.numbered(lane, after, limit)
            reporting = lane == LIVE and bool(self._header.gaps)
            lingering = lane == LIVE and time.monotonic() < self._numbered_at + self.linger_s
            if len(found) < limit and (reporting or self._queue.is_due(lane, lingering=lingering)):
                with self._changing():
                    if lane == LIVE:
                        self._report_gaps()
                        self._numbered_at = time.monotonic()
                    numbered = self._header.numbered
                    while len(found) < limit and (batch := self._queue.number_next(lane, numbered[lane] + 1)):
                        numbered[lane] += 1
                        found.append((numbered[lane], batch))
        return [(seq, batch.message_body(feed=is_feed(self._header.device))) for seq, batch in found]

    def acknowledge(self, lane: int, seq: int) -> None:
        with self._changing():
            self._queue.delete(lane, seq)
        self._acknowledged_at = time.monotonic()

    def renumber(self) -> None:
        """Starts a new epoch, in which all that is unacknowledged is sent again."""
        with self._changing():
            self._queue.forget_numbers()
            self._header = _Header(self._header.group, self._header.device, gaps=self._header.gaps)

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
            stored = typed(unpack(note), _Header) if note else self._header
            if (stored.group, stored.device) == (group, device):
                self._header = stored
            elif self._queue.holds(LIVE) or self._queue.holds(BACKLOG):
                raise InputError(
                    f"{self._path} holds unsent data: send it with --group {stored.group} --device {stored.device},"
                    " or choose another --data"
                )
            else:
                self._database.execute("DELETE FROM notes")
                self._header = _Header(group, device)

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
            self._header = replace(before, numbered=list(before.numbered), gaps=dict(before.gaps))
            try:
                with transaction(self._database):
                    yield
                    self._write_header()
            except BaseException:
                self._header = before
                raise

    def _write_header(self) -> None:
        self._database.execute("REPLACE INTO notes VALUES ('ledger', ?)", (zlib.compress(pack(self._header), 1),))

    def _note(self, name: str) -> bytes | None:
        row = self._database.execute("SELECT body FROM notes WHERE name = ?", (name,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def _fullness(self) -> float:
        query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        pages, spare, page_size = self._database.execute(query).fetchone()
        disk_allows = pages * page_size + shutil.disk_usage(self._path.parent).free - _DISK_RESERVE
        return float((pages - spare) * page_size / min(self._max_bytes, max(disk_allows, 2 * BATCH_BYTES)))

    def _make_way(self, now: float) -> None:
        """Before current readings are added, move old ones to the backlog, and thin it if the file is full."""
        stalled = time.monotonic() > self._acknowledged_at + _STALLED_AFTER_S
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
        self._header = _Header(self._header.group, self._header.device, gaps=self._header.gaps)
        saved, whole = 0, True
        with transaction(self._database):
            for row in readable_rows(aside, "parcels", "lane, body"):
                try:
                    lane, body = row or (LIVE, b"")
                    batch = OutboxBatch.from_stored(body)
                except (zlib.error, TypeError):
                    whole = False
                    continue
                self._queue.add(batch, BACKLOG if lane == BACKLOG else LIVE)
                saved += len(batch.readings)
            for name, body in filter(None, readable_rows(aside, "notes", "name, body")):
                with suppress(zlib.error, TypeError):
                    note = zlib.decompress(body)
                    if name == "ledger":
                        stored = typed(unpack(note), _Header)
                        self._header = _Header(stored.group, stored.device, gaps=self._header.gaps)
                    elif whole:  # otherwise files are read again from their start, which makes up for the loss
                        self._database.execute("REPLACE INTO notes VALUES ('state', ?)", (body,))
            rest = "none" if whole else "any others that no source file still holds"
            what = f"it was set aside as {aside.name}; {saved:,} unsent readings were saved, and {rest} were lost"
            self._record(Gap("damaged", time.time(), time.time(), note=what))
            self._write_header()

"""The order in which an outbox sends its batches, and what it drops when it is full."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from roadwatch.store.outbox.batch import BATCH_BYTES, BATCH_ROWS, Gap, OutboxBatch, Redating
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import BACKLOG, LIVE

TABLES = """
    CREATE TABLE parcels (
        id INTEGER PRIMARY KEY, lane INTEGER, seq INTEGER, thinned INTEGER, newest REAL,
        urgent INTEGER, final INTEGER, readings INTEGER, size INTEGER, body BLOB);
    CREATE INDEX queue ON parcels (lane, seq, id, readings);
    CREATE INDEX thinning ON parcels (thinned, id) WHERE lane = 1 AND seq IS NULL
"""
PROVISIONAL_COLUMN = """
    ALTER TABLE parcels ADD COLUMN provisional INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX provisional ON parcels (id) WHERE provisional
"""
_WAITING = "lane = ? AND seq IS NULL"
_MOST_MOVED = 10  # messages at a time, so that a long queue never holds up the cab


class _Run(NamedTuple):
    """Neighbouring rows of the table, joined."""

    ids: list[int]
    batch: OutboxBatch
    provisional: bool


class SendQueue:
    """The table `parcels`, which has a row for each batch. The caller holds the transaction.

    A batch waits with no number, so that it can still be merged, overtaken or thinned. It is numbered when it is first
    sent, and never changes again. A provisional one was dated by a clock that may be wrong, and is not sent.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, batch: OutboxBatch, lane: int = LIVE, *, provisional: bool = False) -> None:
        for piece in batch.pieces():
            self._put(piece, lane, provisional=provisional)

    def add_empty(self, seq: int) -> None:
        self._database.execute(
            "INSERT INTO parcels VALUES (NULL, ?, ?, 0, NULL, 1, 0, 0, 0, ?, 0)",
            (LIVE, seq, OutboxBatch(Readings.concat([])).stored()),
        )

    def holds(self, lane: int) -> bool:
        return bool(self._database.execute("SELECT 1 FROM parcels WHERE lane = ? LIMIT 1", (lane,)).fetchone())

    def holds_numbered(self) -> bool:
        query = "SELECT 1 FROM parcels WHERE lane IN (0, 1) AND seq > 0 LIMIT 1"
        return bool(self._database.execute(query).fetchone())

    def holds_provisional(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM parcels WHERE provisional LIMIT 1").fetchone())

    def readings(self) -> int:
        return int(self._database.execute("SELECT total(readings) FROM parcels").fetchone()[0])

    def numbered(self, lane: int, after: int, limit: int) -> list[tuple[int, OutboxBatch]]:
        query = "SELECT seq, body FROM parcels WHERE lane = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [
            (seq, OutboxBatch.from_stored(body)) for seq, body in self._database.execute(query, (lane, after, limit))
        ]

    def is_due(self, lane: int, *, lingering: bool) -> bool:
        """Whether there is a batch to number. While `lingering`, a vehicle's ordinary readings wait for more."""
        query = f"SELECT urgent, readings FROM parcels WHERE {_WAITING} AND {self._may_leave(lane)} ORDER BY id"
        rows = 0
        for urgent, readings in self._database.execute(query, (lane,)):
            rows += readings
            if urgent or not lingering or rows >= BATCH_ROWS:
                return True
        return False

    def number_next(self, lane: int, seq: int, most_rows: int) -> OutboxBatch | None:
        if not (run := self._join_oldest(lane, self._may_leave(lane), most_rows=most_rows)):
            return None
        batch, id_ = run.batch, run.ids[0]
        if (rows := len(batch.readings)) > 1.5 * most_rows:
            batch, rest = batch.split(most_rows, len(batch.alerts) * most_rows // rows)
            self._put(rest, lane, run.ids)
            id_ = self._put(batch, lane)  # at the end of the table, but its number now gives its place
        elif len(run.ids) > 1:
            self._put(batch, lane, run.ids)
        self._database.execute("UPDATE parcels SET seq = ? WHERE id = ?", (seq, id_))
        return batch

    def delete(self, lane: int, seq: int) -> None:
        self._database.execute("DELETE FROM parcels WHERE lane = ? AND seq <= ?", (lane, seq))

    def redate(self, change: Redating) -> None:
        for id_, lane, thinned in self._database.execute(
            "SELECT id, lane, thinned FROM parcels WHERE provisional"
        ).fetchall():
            (body,) = self._database.execute("SELECT body FROM parcels WHERE id = ?", (id_,)).fetchone()
            self._put(OutboxBatch.from_stored(body).redated(change), lane, [id_], thinned, provisional=True)

    def release(self) -> None:
        self._database.execute("UPDATE parcels SET provisional = 0 WHERE provisional")

    def overtake(self, before: float, slack_s: float) -> None:
        """Moves live batches older than `before` to the backlog, once one is `slack_s` older, so that they merge."""
        query = f"SELECT newest FROM parcels WHERE {_WAITING} AND newest <= ? ORDER BY id LIMIT 1"
        if not self._database.execute(query, (LIVE, before - slack_s)).fetchone():
            return
        for _ in range(_MOST_MOVED):
            if not (run := self._join_oldest(LIVE, "newest < ?", before)):
                return
            self._put(replace(run.batch, final=False), BACKLOG, run.ids, provisional=run.provisional)
        self._database.execute(
            f"UPDATE parcels SET lane = ? WHERE {_WAITING} AND newest < ? AND NOT final", (BACKLOG, LIVE, before)
        )

    def thin(self) -> tuple[bool, Gap | None]:
        """Thins the oldest of the backlog's least thinned batches. Returns whether there were any, and what went."""
        query = "SELECT min(thinned) FROM parcels INDEXED BY thinning WHERE lane = 1 AND seq IS NULL"
        if (times := self._database.execute(query).fetchone()[0]) is None:
            return False, None
        run = self._join_oldest(BACKLOG, "thinned = ?", times, index="thinning")
        assert run is not None
        self._put(kept := run.batch.thinned(times), BACKLOG, run.ids, times + 1, provisional=run.provisional)
        return True, Gap.between(run.batch, kept)

    def _may_leave(self, lane: int) -> str:
        """The end of a recording is announced only when none of it is still to come by the other lane."""
        return "NOT provisional AND NOT final" if lane == LIVE and self.holds(BACKLOG) else "NOT provisional"

    def _join_oldest(
        self, lane: int, condition: str, *values: float, index: str = "queue", most_rows: int = BATCH_ROWS
    ) -> _Run | None:
        """As many waiting batches as fit in one message."""
        query = (
            f"SELECT id, readings, size, provisional, body FROM parcels INDEXED BY {index}"
            f" WHERE lane = {lane} AND seq IS NULL AND {condition} ORDER BY id"
        )
        run: dict[int, OutboxBatch] = {}
        rows = size = provisional = 0
        for id_, batch_rows, batch_size, is_provisional, body in self._database.execute(query, values):
            rows, size = rows + batch_rows, size + batch_size
            if run and (rows > most_rows or size > BATCH_BYTES or is_provisional != provisional):
                break
            run[id_], provisional = OutboxBatch.from_stored(body), is_provisional
            if run[id_].final:
                break
        return _Run(list(run), OutboxBatch.join(list(run.values())), bool(provisional)) if run else None

    def _put(
        self, batch: OutboxBatch, lane: int, replacing: Sequence[int] = (), thinned: int = 0, provisional: bool = False
    ) -> int:
        """A batch takes the place in the queue of the first that it replaces. Returns its id, or 0 if it is empty."""
        self._database.executemany("DELETE FROM parcels WHERE id = ?", [(id_,) for id_ in replacing])
        if not (len(batch.readings) or batch.alerts or batch.final):
            return 0
        urgent = bool(batch.alerts) or batch.final or not batch.detected
        facts = max(batch.times(), default=None), urgent, batch.final, len(batch.readings), len(batch.packed)
        added = self._database.execute(
            "INSERT INTO parcels VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (replacing[0] if replacing else None, lane, thinned, *facts, batch.stored(), provisional),
        )
        return added.lastrowid or 0

"""Sends an outbox's batches in the form that the worker reads, and in sizes that suit the link."""

import math
import time
from collections.abc import Sequence

import msgspec
from msgspec import Raw

from roadwatch.broker.delivery import COMPACT, Ack, CompactAck, Envelope, Probe, Sender
from roadwatch.broker.session import Session
from roadwatch.store.outbox.batch import BATCH_ROWS
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.telemetry.wire import BACKLOG, LIVE

_ROW_BYTES, _JSON_ROW_BYTES = 10, 90  # about, for a vehicle
_SILENT_RESENDS = 4  # after these, the worker may have been replaced by one that reads only JSON
# What has been sent cannot be taken back when a fast link turns slow. This much takes 16 s at 16 kbit/s.
_MOST_BACKLOG_BYTES = 32_000


class BatchSender(Sender):
    """It writes JSON, which every release reads, until a compact ack shows that the worker reads compact batches."""

    def __init__(self, session: Session, outbox: Outbox, topic: str) -> None:
        super().__init__(session, outbox, topic, lanes=(LIVE, BACKLOG))
        self.compact: bool | None = None  # None until the worker has had time to answer
        self.greeted_at = -math.inf
        self._outbox = outbox
        self._greeting: Probe | None = None
        self._greeted_connection = 0
        self._silent_resends = 0

    def pump(self) -> None:
        if self._session.connected and self._greeted_connection != self._session.connections:
            self.greet()
        if self.compact is None and self._greeting and self._greeting.has_had_time_for_an_answer(time.monotonic()):
            self.compact = False
        if self.compact is not None:
            super().pump()

    def greet(self) -> None:
        """Asks for an answer, which gives the worker's time."""
        greeting, self.greeted_at = self._probe(LIVE), time.monotonic()
        if self._greeted_connection != self._session.connections:
            self._greeting, self._greeted_connection = greeting, self._session.connections

    def take_ack(self, ack: Ack) -> None:
        self.compact, self._silent_resends = isinstance(ack, CompactAck), 0
        super().take_ack(ack)

    def _room(self, lane: int) -> float:
        room = super()._room(lane)
        if lane == BACKLOG and self.compact:
            return min(room, _MOST_BACKLOG_BYTES - self._lanes[lane].bytes_in_flight)
        return room

    def _start_again(self, lane: int) -> None:
        super()._start_again(lane)
        self._silent_resends += 1
        if self._silent_resends >= _SILENT_RESENDS:
            self.compact = False

    def _batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        rows = math.ceil(self._window.bytes / 2 / (_ROW_BYTES if self.compact else _JSON_ROW_BYTES))
        return self._outbox.batches(lane, after, limit, compact=bool(self.compact), most_rows=min(rows, BATCH_ROWS))

    def _message(self, lane: int, seq: int, floor: int, body: bytes) -> bytes:
        fields = self._outbox.epoch, lane, seq, floor, Raw(body)
        if body.startswith(b"{"):
            return msgspec.json.encode(Envelope(1, *fields, accepts=COMPACT))  # type: ignore[arg-type]
        return msgspec.msgpack.encode((COMPACT, *fields))

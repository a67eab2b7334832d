"""Delivery that the receiver acknowledges after its commit, since a broker confirms messages that it then loses.

A sender numbers its batches 1, 2, ... in each lane of an epoch. The receiver takes them in that order only, and
answers with the last number that it has committed. On silence the sender starts again from the first one unanswered,
but only once a probe has shown that the first copies are no longer queued on the link.
"""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple, Protocol

import msgspec
from msgspec import Meta, Raw, Struct

from roadwatch.backoff import Backoff
from roadwatch.broker.link_window import LinkWindow
from roadwatch.broker.session import Session
from roadwatch.telemetry.wire import BACKLOG, LIVE, MALFORMED

WINDOW = 8  # batches in flight in a lane
RESEND = Backoff(first_s=2, longest_s=16)
ANSWER_S = 1.0  # for the receiver to answer what has reached the broker
PROBE = 0  # the number of a message that only asks for an answer
COMPACT = 2  # the version of the compact form

_Number = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Envelope(Struct, omit_defaults=True, gc=False):
    v: Literal[1]
    epoch: Annotated[str, Meta(min_length=1, max_length=64)]
    lane: Literal[0, 1]
    seq: _Number
    floor: _Number  # the lowest number that the sender still holds; the receiver need not wait for earlier ones
    body: Raw
    accepts: int = 1  # the newest form of ack that the sender reads


class CompactEnvelope(Envelope, array_like=True, gc=False):
    """In MessagePack, and so is its body."""

    v: Literal[2]  # type: ignore[assignment]
    accepts: int = COMPACT


class Ack(Struct, gc=False):
    epoch: str
    lane: int
    seq: int


class CompactAck(Ack, array_like=True, omit_defaults=True, gc=False):
    """In MessagePack. It also tells the sender that the receiver reads compact batches."""

    time: Annotated[float, Meta(ge=0, lt=9e9)] | None = None  # the receiver's, in answer to a probe
    refused: _Number = 0  # readings of this epoch, in either lane, that were acknowledged but not stored
    reason: str = ""  # for the last of them


decode_envelope = msgspec.json.Decoder(Envelope).decode
decode_compact_envelope = msgspec.msgpack.Decoder(CompactEnvelope).decode


def is_compact(payload: bytes) -> bool:
    """Whether it begins as a short MessagePack array, which no JSON does."""
    return b"\x90" <= payload < b"\xa0"


def decode_ack(payload: bytes) -> Ack | None:
    try:
        if is_compact(payload):
            return msgspec.msgpack.decode(payload, type=CompactAck)
        return msgspec.json.decode(payload, type=Ack)
    except MALFORMED:
        return None


class Unsent(Protocol):
    """Durable storage of what is to be delivered."""

    @property
    def epoch(self) -> str:
        """Random, and new whenever the numbering starts again."""

    def batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        """Up to `limit` unacknowledged batches with numbers above `after`, in order, as (number, JSON body).

        Numbers have no gaps, and once a batch is given out its number and body never change.
        """

    def acknowledge(self, lane: int, seq: int) -> None:
        """Deletes the lane's batches up to and including `seq`."""


class Probe:
    """An empty message that the broker confirms, which shows that all sent before it has crossed the link."""

    def __init__(self, session: Session, topic: str, payload: bytes) -> None:
        self._receipt = session.publish(topic, payload, 1)
        self._crossed_at: float | None = None

    def has_had_time_for_an_answer(self, now: float) -> bool:
        receipt = self._receipt
        if self._crossed_at is None and (receipt is None or receipt.rc or receipt.is_published()):
            self._crossed_at = now
        return self._crossed_at is not None and now >= self._crossed_at + ANSWER_S


class _InFlight(NamedTuple):
    seq: int
    size: int
    sent_at: float | None  # None for a second copy, since an answer could be to either
    delivered_before: int


@dataclass(slots=True)
class _LaneProgress:
    acked: int | None = None
    sent: int = 0
    highest: int = 0
    resend_at: float = 0.0
    resends: int = 0  # since the last ack
    probe: Probe | None = None
    last_size: int | None = None
    in_flight: deque[_InFlight] = field(default_factory=deque)

    @property
    def bytes_in_flight(self) -> int:
        return sum(batch.size for batch in self.in_flight)

    def go_back(self, resends: int) -> None:
        self.sent, self.resends, self.probe = self.acked or 0, resends, None
        self.in_flight.clear()


class Sender:
    """Call `pump` after each poll of the session, and `on_ack` with each message on the ack topic."""

    def __init__(self, session: Session, unsent: Unsent, topic: str, lanes: Sequence[int] = (LIVE,)) -> None:
        self._session, self._unsent, self._topic = session, unsent, topic
        self._lanes = {lane: _LaneProgress() for lane in lanes}
        self._epoch, self._connection = unsent.epoch, 0
        self._window, self._delivered = LinkWindow(), 0

    def pump(self) -> None:
        if not self._session.connected:
            return
        now = time.monotonic()
        if self._epoch != self._unsent.epoch:
            self._epoch, self._lanes = self._unsent.epoch, {lane: _LaneProgress() for lane in self._lanes}
        if self._connection != self._session.connections:
            self._connection, self._window = self._session.connections, LinkWindow()
            for progress in self._lanes.values():
                progress.go_back(resends=0)
        for lane, progress in self._lanes.items():
            if progress.in_flight and now >= progress.resend_at - ANSWER_S:
                # Silence may mean only that the link is slow, and then a second copy would make it slower.
                progress.probe = progress.probe or self._probe(lane)
                if progress.probe.has_had_time_for_an_answer(now):
                    self._start_again(lane)
            if not progress.in_flight:
                progress.resend_at = now + self._patience_s(progress)
            self._fill(lane, progress, now)

    def on_ack(self, payload: bytes) -> None:
        if ack := decode_ack(payload):
            self.take_ack(ack)

    def take_ack(self, ack: Ack) -> None:
        progress = self._lanes.get(ack.lane)
        if progress is None or progress.acked is None or not ack.epoch == self._epoch == self._unsent.epoch:
            return
        # After our restart the receiver can be ahead of what we have sent again. Never delete what we have not sent.
        if (seq := min(ack.seq, progress.highest)) <= progress.acked:
            return
        self._unsent.acknowledge(ack.lane, seq)
        now, last = time.monotonic(), None
        while progress.in_flight and progress.in_flight[0].seq <= seq:
            last = progress.in_flight.popleft()
            self._delivered += last.size
        if last and last.sent_at is not None:
            self._window.measure(self._delivered - last.delivered_before, now - last.sent_at)
        is_back = progress.resends > 0 or ack.lane != LIVE
        progress.acked, progress.sent, progress.resends, progress.probe = seq, max(progress.sent, seq), 0, None
        progress.resend_at = now + self._patience_s(progress)
        for other in self._lanes.values():
            # Live data must not sit out a long pause while the backlog flows. The reverse can be the receiver's choice.
            if is_back and other.resends:
                other.go_back(resends=0)

    def _patience_s(self, progress: _LaneProgress) -> float:
        usual_s = min(1.5 * self._window.slowest_s + ANSWER_S, RESEND.longest_s)
        return max(RESEND.after(progress.resends), usual_s)

    def _start_again(self, lane: int) -> None:
        self._lanes[lane].go_back(self._lanes[lane].resends + 1)
        self._window = LinkWindow()

    def _fill(self, lane: int, progress: _LaneProgress, now: float) -> None:
        while (room := self._room(lane)) > 0 and len(progress.in_flight) < WINDOW:
            limit = min(int(room // (progress.last_size or room)) or 1, WINDOW - len(progress.in_flight))
            batches = self._batches(lane, progress.sent, limit)
            for seq, body in batches:
                if self._room(lane) <= 0:
                    return
                if progress.acked is None:
                    progress.acked = seq - 1
                message = self._message(lane, seq, progress.acked + 1, body)
                self._session.publish(self._topic, message)
                sent_at = now if seq > progress.highest else None
                progress.in_flight.append(_InFlight(seq, len(message), sent_at, self._delivered))
                progress.sent, progress.highest, progress.last_size = seq, max(seq, progress.highest), len(message)
            if len(batches) < limit:
                return

    def _room(self, lane: int) -> float:
        """In bytes. Live batches do not wait for room that the backlog has taken."""
        return self._window.bytes - sum(
            other.bytes_in_flight for number, other in self._lanes.items() if number <= lane
        )

    def _probe(self, lane: int) -> Probe:
        return Probe(self._session, self._topic, self._message(lane, PROBE, 0, b"{}"))

    def _batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        return self._unsent.batches(lane, after, limit)

    def _message(self, lane: int, seq: int, floor: int, body: bytes) -> bytes:
        return msgspec.json.encode(Envelope(1, self._unsent.epoch, lane, seq, floor, Raw(body)))  # type: ignore[arg-type]


Stream = tuple[str, str, int]  # the ack topic, the epoch and the lane
CursorRow = tuple[str, str, int, int]


class Cursors:
    """The receiver's place in each stream. Commit `changed()` with the batches' effects, then `acknowledge`."""

    def __init__(self, rows: Iterable[CursorRow] = (), skip_gaps: bool = False) -> None:
        self._skip_gaps = skip_gaps  # for a listener, to whom nothing is sent again
        self._places = {(topic, epoch, lane): seq for topic, epoch, lane, seq in rows}
        self._changed: set[Stream] = set()
        self._heard: set[Stream] = set()

    def admit(self, ack_topic: str, envelope: Envelope) -> bool:
        """Whether this is the next batch of its stream. If so, the cursor moves past it."""
        stream = (ack_topic, envelope.epoch, envelope.lane)
        expected = max(self._places.get(stream, 0) + 1, envelope.floor)
        if envelope.seq < expected or (envelope.seq > expected and not self._skip_gaps):
            if stream in self._places:
                self._heard.add(stream)  # our last answer may have been lost
            return False
        self.move(stream, envelope.seq)
        return True

    def place(self, stream: Stream) -> int:
        return self._places.get(stream, 0)

    def move(self, stream: Stream, seq: int) -> None:
        self._places[stream] = seq
        self._changed.add(stream)
        self._heard.add(stream)

    def hear(self, stream: Stream) -> None:
        """It is answered, even if it has no place yet."""
        self._heard.add(stream)

    def forget(self, ack_topic: str, epoch: str) -> None:
        for lane in (LIVE, BACKLOG):
            stream = (ack_topic, epoch, lane)
            self._places.pop(stream, None)
            self._changed.discard(stream)
            self._heard.discard(stream)

    def changed(self) -> list[CursorRow]:
        return [(*stream, self._places[stream]) for stream in self._changed]

    def answers(self) -> list[CursorRow]:
        """The place of each stream that has been heard from since the last call."""
        rows = [(*stream, self._places.get(stream, 0)) for stream in self._heard]
        self._changed.clear()
        self._heard.clear()
        return rows

    def acknowledge(self, session: Session) -> None:
        for topic, epoch, lane, seq in self.answers():
            session.publish(topic, msgspec.json.encode(Ack(epoch, lane, seq)))

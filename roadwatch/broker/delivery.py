"""Delivery that the receiver acknowledges after its commit, since a broker confirms messages that it then loses.

A sender numbers its batches 1, 2, ... in each lane of an epoch. The receiver takes them in that order only, and
answers with the last number that it has committed. On silence the sender starts again from the first one unanswered.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta, Raw, Struct

from roadwatch.backoff import Backoff
from roadwatch.broker.session import Session
from roadwatch.telemetry.wire import BACKLOG, LIVE

WINDOW = 8  # batches in flight in a lane
RESEND = Backoff(first_s=2, longest_s=16)

_Number = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Envelope(Struct, gc=False):
    v: Literal[1]
    epoch: Annotated[str, Meta(min_length=1, max_length=64)]
    lane: Literal[0, 1]
    seq: _Number
    floor: _Number  # the lowest number that the sender still holds; the receiver need not wait for earlier ones
    body: Raw


class Ack(Struct, gc=False):
    epoch: str
    lane: int
    seq: int


decode_envelope = msgspec.json.Decoder(Envelope).decode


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


@dataclass(slots=True)
class _LaneProgress:
    acked: int | None = None
    sent: int = 0
    highest: int = 0
    resend_at: float = 0.0
    resends: int = 0  # since the last ack


class Sender:
    """Call `pump` after each poll of the session, and `on_ack` with each message on the ack topic."""

    def __init__(self, session: Session, unsent: Unsent, topic: str, lanes: Sequence[int] = (LIVE,)) -> None:
        self._session, self._unsent, self._topic = session, unsent, topic
        self._lanes = {lane: _LaneProgress() for lane in lanes}
        self._connection = 0

    def pump(self) -> None:
        if not self._session.connected:
            return
        now = time.monotonic()
        reconnected, self._connection = self._connection != self._session.connections, self._session.connections
        for lane, progress in self._lanes.items():
            acked = progress.acked or 0
            if reconnected:
                progress.sent, progress.resends = acked, 0
            elif progress.sent > acked and now >= progress.resend_at:
                progress.sent, progress.resends = acked, progress.resends + 1
            if progress.sent == acked:
                progress.resend_at = now + RESEND.after(progress.resends)
            if room := WINDOW - (progress.sent - acked):
                self._send(lane, progress, self._unsent.batches(lane, progress.sent, room))

    def _send(self, lane: int, progress: _LaneProgress, batches: Sequence[tuple[int, bytes]]) -> None:
        for seq, body in batches:
            if progress.acked is None:
                progress.acked = seq - 1
            envelope = Envelope(1, self._unsent.epoch, lane, seq, progress.acked + 1, Raw(body))  # type: ignore[arg-type]
            self._session.publish(self._topic, msgspec.json.encode(envelope))
            progress.sent, progress.highest = seq, max(seq, progress.highest)

    def on_ack(self, payload: bytes) -> None:
        try:
            ack = msgspec.json.decode(payload, type=Ack)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        progress = self._lanes.get(ack.lane)
        if progress is None or progress.acked is None or ack.epoch != self._unsent.epoch:
            return
        # After our restart the receiver can be ahead of what we have sent again. Never delete what we have not sent.
        if (seq := min(ack.seq, progress.highest)) > progress.acked:
            self._unsent.acknowledge(ack.lane, seq)
            progress.acked, progress.sent, progress.resends = seq, max(progress.sent, seq), 0
            progress.resend_at = time.monotonic() + RESEND.first_s
            for other in self._lanes.values():
                # The receiver is back. Live data must not sit out a long pause while the backlog flows.
                if other.resends:
                    other.sent, other.resends = other.acked or 0, 0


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
        self._places[stream] = envelope.seq
        self._changed.add(stream)
        self._heard.add(stream)
        return True

    def forget(self, ack_topic: str, epoch: str) -> None:
        for lane in (LIVE, BACKLOG):
            stream = (ack_topic, epoch, lane)
            self._places.pop(stream, None)
            self._changed.discard(stream)
            self._heard.discard(stream)

    def changed(self) -> list[CursorRow]:
        return [(*stream, self._places[stream]) for stream in self._changed]

    def acknowledge(self, session: Session) -> None:
        for stream in self._heard:
            topic, epoch, lane = stream
            session.publish(topic, msgspec.json.encode(Ack(epoch, lane, self._places[stream])))
        self._changed.clear()
        self._heard.clear()

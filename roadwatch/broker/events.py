"""How workers' events reach the console, by acknowledged delivery."""

import logging
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from roadwatch.broker import topics
from roadwatch.broker.delivery import CursorRow, Cursors, decode_envelope
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.telemetry.events import Event

log = logging.getLogger(__name__)

EVENT_BATCH_BYTES = 500_000


class Correction(Struct, eq=False):
    """The batch's trips and alerts come from a recount, and replace those with their ids whatever the revisions."""

    group: str
    heirs: dict[str, list[str]] = {}  # for an alert with a new id, those whose place it takes
    named_like: dict[str, str] = {}  # for a driver whose name the worker does not know, the id of a record of theirs
    withdrawn: list[str] = []  # the ids of trips and alerts that are no more
    inherited: list[str] = []  # those of them that have heirs


class EventBatch(Struct):
    """Events from one worker, in order. A batch comes every few seconds even when there are none."""

    worker: str
    clocks: dict[str, datetime]  # `now` in each of its groups
    live: bool  # False when the clocks follow the data's time
    quiet: bool  # imported history, of which nobody is to be notified
    events: list[Event]
    counters: dict[str, float] = {}  # for metrics: names ending in `_total` count since the worker started
    faults: dict[str, str] = {}  # a message for each kind of fault that is open in some group
    correction: Correction | None = None


def event_batches(
    worker: str,
    clocks: dict[str, datetime],
    events: list[Event],
    live: bool,
    quiet: bool = False,
    counters: dict[str, float] | None = None,
    faults: dict[str, str] | None = None,
    correction: Correction | None = None,
) -> Iterator[bytes]:
    """At least one, encoded, and each small enough for any broker."""
    body = msgspec.json.encode(
        EventBatch(worker, clocks, live, quiet, events, counters or {}, faults or {}, correction)
    )
    if len(body) <= EVENT_BATCH_BYTES or len(events) <= 1:
        yield body
        return
    size = max(len(events) * EVENT_BATCH_BYTES // (2 * len(body)), 1)
    for start in range(0, len(events), size):
        yield from event_batches(
            worker, clocks, events[start : start + size], live, quiet, counters, faults, correction
        )


_decode_event_batch = msgspec.json.Decoder(EventBatch).decode


class EventReceiver:
    def __init__(self, settings: BrokerSettings, cursors: Iterable[CursorRow]) -> None:
        self.session = Session(settings, "roadwatch-console", {topics.topic(topics.WORKERS, topics.ANY, "events"): 0})
        self._cursors = Cursors(cursors)

    def receive(self, commit: Callable[[list[EventBatch], list[CursorRow]], None], timeout: float = 0.2) -> None:
        """Hands new batches to `commit`, which stores them and their cursors in one transaction.

        If `commit` raises, nothing is acknowledged: close this receiver and make another from the stored cursors.
        """
        event_batches = []
        for message in self.session.poll(timeout):
            try:
                envelope = decode_envelope(message.payload)
                if self._cursors.admit(f"{message.topic}-ack", envelope):
                    event_batches.append(_decode_event_batch(envelope.body))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                log.warning("Skipped a bad message on %r: %s", message.topic, error)
        if cursors := self._cursors.changed():
            commit(event_batches, cursors)
        self._cursors.acknowledge(self.session)

    def close(self) -> None:
        self.session.close()

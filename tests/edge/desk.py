"""The worker's end of the protocol and nothing more, so that a test sees exactly what an agent delivers."""

import json
import threading
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from roadwatch.broker.delivery import Cursors, decode_compact_envelope, decode_envelope, is_compact
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.store.journal import Journal
from roadwatch.stream.agent_batches import AgentBatches, TakenBatch
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import (
    MALFORMED,
    MAX_MESSAGE_BYTES,
    Batch,
    CompactBatch,
    Joiner,
    Status,
    decode_body,
    encode_body,
)
from tests.servers import wait_for


class Received(NamedTuple):
    sender: str
    lane: int
    batch: Batch
    at: float


class Desk:
    """An `old` one answers as releases did before the compact form."""

    def __init__(self, url, group="g", old=False, **broker):
        self.received, self.statuses, self.outgoing = [], [], []
        self.answering, self.old, self.unreadable = True, old, 0
        subscriptions = {f"roadwatch/v1/{group}/+/batch": 0, f"roadwatch/v1/{group}/+/status": 1}
        self._session = Session(BrokerSettings(urls=[url], **broker), "desk", subscriptions)
        self._group, self._old_cursors, self._stop = group, Cursors(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        wait_for(lambda: self.connected, "the desk to connect")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._session.close()

    @property
    def connected(self):
        return self._session.connected

    def _run(self):
        with TemporaryDirectory() as folder, closing(Journal(Path(folder) / "journal.sqlite")) as journal:
            batches = AgentBatches(self._group, journal)
        while not self._stop.is_set():
            for message in self._session.poll(0.02):
                assert len(message.payload) < MAX_MESSAGE_BYTES
                sender, now = message.topic.split("/")[3], time.time()
                if message.topic.endswith("/status"):
                    self.statuses.append(msgspec.json.decode(message.payload, type=Status))
                elif self.answering:
                    taken = self._take_as_of_old(message) if self.old else batches.take(sender, message.payload, now)
                    if taken:
                        self.received.append(Received(sender, taken.lane, expanded(taken.batch), now))
            batches.acknowledge(self._session, time.time())
            self._old_cursors.acknowledge(self._session)
            while self.outgoing:
                self._session.publish(*self.outgoing.pop(0))

    def _take_as_of_old(self, message):
        try:
            envelope = decode_envelope(message.payload)
        except MALFORMED:
            self.unreadable += 1
            return None
        if self._old_cursors.admit(message.topic.removesuffix("batch") + "ack", envelope):
            return TakenBatch(msgspec.json.decode(envelope.body, type=Batch), envelope.lane)
        return None

    @property
    def readings(self):
        received = list(self.received)
        joiner = Joiner()
        for each in received:
            joiner.add(each.batch, each.sender)
        return joiner.readings() if received else Readings.concat([])

    @property
    def alerts(self):
        return [alert for received in self.received for alert in received.batch.alerts]

    def wait_for_readings(self, count):
        wait_for(lambda: len(self.readings) >= count, f"{count} readings")
        return self.readings


def expanded(batch):
    """A batch of either form as a `Batch`, whose times and columns are lists."""
    if not isinstance(batch, CompactBatch):
        return batch
    joiner = Joiner()
    joiner.add(batch, "")
    rest = {"alerts": batch.alerts, "detected": batch.detected, "final": batch.final}
    return msgspec.json.decode(encode_body(joiner.readings(), feed=bool(batch.device), **rest), type=Batch)


def batches_in(messages):
    """The envelope and the batch of each of a listener's messages on a `batch` topic."""
    for topic, payload in messages:
        if topic.endswith("/batch"):
            compact = is_compact(payload)
            envelope = decode_compact_envelope(payload) if compact else decode_envelope(payload)
            yield envelope, expanded(decode_body(envelope.body, compact=compact))


def as_json_lines(readings: Readings) -> str:
    return "".join(json.dumps(row) + "\n" for row in readings.rows())

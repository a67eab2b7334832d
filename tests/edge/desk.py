"""The worker's end of the protocol and nothing more, so that a test sees exactly what an agent delivers."""

import json
import threading
from typing import NamedTuple

import msgspec

from roadwatch.broker.delivery import Cursors, decode_envelope
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import MAX_MESSAGE_BYTES, Batch, Joiner, Status
from tests.servers import wait_for


class Received(NamedTuple):
    sender: str
    lane: int
    batch: Batch


class Desk:
    def __init__(self, url):
        self.received, self.statuses, self.outgoing = [], [], []
        self.answering = True
        self._session = Session(
            BrokerSettings(urls=[url]), "desk", {"roadwatch/v1/+/+/batch": 0, "roadwatch/v1/+/+/status": 1}
        )
        self._cursors, self._stop = Cursors(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        wait_for(lambda: self._session.connected, "the desk to connect")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._session.close()

    def _run(self):
        while not self._stop.is_set():
            for message in self._session.poll(0.02):
                assert len(message.payload) < MAX_MESSAGE_BYTES
                if message.topic.endswith("/status"):
                    self.statuses.append(msgspec.json.decode(message.payload, type=Status))
                    continue
                envelope = decode_envelope(message.payload)
                if self.answering and self._cursors.admit(message.topic.removesuffix("batch") + "ack", envelope):
                    batch = msgspec.json.decode(envelope.body, type=Batch)
                    self.received.append(Received(message.topic.split("/")[3], envelope.lane, batch))
            self._cursors.acknowledge(self._session)
            while self.outgoing:
                self._session.publish(*self.outgoing.pop(0))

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


def as_json_lines(readings: Readings) -> str:
    return "".join(json.dumps(row) + "\n" for row in readings.rows())

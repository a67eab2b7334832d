"""A worker with no broker, cycled by hand on a clock that the test sets."""

import json
import threading

import msgspec

from roadwatch.app.live_settings import LiveSettings
from roadwatch.broker.events import EventBatch
from roadwatch.broker.message import Message
from roadwatch.broker.settings import BrokerSettings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.stream.worker import Worker
from roadwatch.telemetry.events import Alert

NOW = 1_800_000_000.0
HOUR = 3600


def batch(body, seq=1, epoch="e"):
    text = body if isinstance(body, str) else json.dumps(body)
    return f'{{"v":1,"epoch":"{epoch}","lane":0,"seq":{seq},"floor":1,"body":{text}}}'.encode()


def weather(time, station="s"):
    row = {"time": time, "surface_temp": -2 - time % 7 / 10, "air_temp": -1 - time % 11 / 10, "surface_state": "wet"}
    return f"{station}/telemetry", row


class Bench:
    def __init__(self, folder):
        self.folder, self.now, self.broker = folder, NOW, BrokerSettings()
        self.clock_error = 0  # how far the server's clock is ahead of the true time, `now`
        self.series, self.bundles = open_series(StoreSettings(), folder), Bundles(folder / "models")
        self.config = folder / "bench.toml"
        self.config.touch()

    def start(self, settings=None):
        """As after a crash, since the worker before is not stopped."""
        if settings is not None:
            self.config.write_text(settings)
        self.journal, privacy = Journal(self.folder / "journal.sqlite"), Privacy(self.folder)
        self.writer = SeriesWriter(self.journal, self.series, privacy, 400)
        live = self.live = LiveSettings(self.config, {}, self.journal)
        self.worker = Worker(lambda: live.current, self.broker, self.journal, self.bundles, privacy, self.writer)
        self.worker.session.connected = True
        return self

    def edit(self, name, text):
        """Writes a file, or with no text deletes it, and gives the worker time to notice."""
        (self.folder / name).unlink() if text is None else (self.folder / name).write_text(text)
        for _ in range(4):
            self.live.check()
        self.cycle()

    def cycle(self, *messages, after=0.1):
        """A topic is `device/channel` in the group g, or `group/device/channel`."""
        self.now += after
        encoded = [
            Message(
                f"roadwatch/v1/{'g/' * (topic.count('/') == 1)}{topic}",
                body if isinstance(body, bytes) else json.dumps(body).encode(),
            )
            for topic, body in messages
        ]
        self.worker.cycle(encoded, threading.Event())
        while self.writer.write_some():
            pass

    def run_until(self, time, *messages):
        while time - self.now > 50:
            self.cycle(after=50)
        self.cycle(*messages, after=max(time - self.now, 1))

    def drive(self, seconds, topic="v/telemetry", **fields):
        for _ in range(seconds):
            self.cycle((topic, {"time": self.now + 1, **fields}), after=1)

    def event_batches(self):
        return [msgspec.json.decode(body, type=EventBatch) for _, body in self.journal.waiting("console", limit=9999)]

    def events(self, shape):
        return [event for sent in self.event_batches() for event in sent.events if isinstance(event, shape)]

    def alerts(self, kind):
        """The last revision of each."""
        return list({alert.id: alert for alert in self.events(Alert) if alert.kind == kind}.values())

    def rows(self, group="g"):
        return [row for readings in self.series.readings(group) for row in readings.rows()]

    def stored(self, group="g"):
        return sum(map(len, self.series.readings(group)))

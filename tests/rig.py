"""A running roadwatch, and the means to talk to it as its users do."""

import csv
import io
import json
import os
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.events import Alert
from tests.servers import ROADWATCH, Process, free_port, is_listening, wait_for


def write_recording(path, readings):
    path.write_bytes(msgspec.json.Encoder().encode_lines(list(readings.rows())))
    return path


def essentials(alerts):
    """Each alert's last revision, less what depends on how and when it travelled."""
    last = {alert.id: alert for alert in sorted(alerts, key=lambda alert: alert.revision)}
    return sorted((a.id, a.kind, a.device, a.start, a.end, a.severity, a.message) for a in last.values())


def read_alerts(path):
    return msgspec.json.Decoder(Alert).decode_lines(path.read_bytes())


class Listener:
    """A plain MQTT client that keeps all that it hears."""

    def __init__(self, port, *topics):
        self.messages, subscribed = [], threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe([(topic, 1) for topic in topics])
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _, __, message: self.messages.append((message.topic, bytes(message.payload)))
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(60)

    def publish(self, topic, payload):
        text = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self.client.publish(f"roadwatch/v1/{topic}", text, qos=1).wait_for_publish(60)

    def heard(self, channel):
        return [json.loads(payload) for topic, payload in self.messages if topic.endswith(f"/{channel}")]

    def alerts(self):
        return msgspec.convert(self.heard("alerts"), list[Alert])

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Rig(ExitStack):
    """Uses the embedded broker and store unless it is given servers."""

    def __init__(self, folder, broker=None, influx=None, settings=""):
        super().__init__()
        self.folder, self.influx, self.data = folder, influx, folder / "data"
        self.port = broker.port if broker else free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / "served.toml"
        self.config.write_text(settings)
        self.store_flags = ["--data", self.data, *(["--influx", influx.url] if influx else [])]
        self._broker_flags = ["--broker", self.url] if broker else []

    def worker(self, *flags, only="worker"):
        return self.serve(*flags, *(["--only", only] if only else ["--http", f"127.0.0.1:{free_port()}"]))

    def serve(self, *flags):
        command = [*ROADWATCH, "serve", "--config", self.config, *self.store_flags, *self._broker_flags, *flags]
        environment = os.environ | {"ROADWATCH_BROKER__EMBEDDED_PORT": str(self.port)}
        process = Process(command, self.folder / "worker", env=environment)
        self.callback(process.kill)
        return self.restart(process)

    def restart(self, process):
        """Starts a process, and waits for a worker to be subscribed if its broker is up."""
        starts = process.log.read_text().count("is ready") if process.log.exists() else 0
        process.start()
        if "serve" in process.command and (not self._broker_flags or is_listening(self.port)):
            wait_for(lambda: process.log.read_text().count("is ready") > starts or not process.running, "the worker")
            assert process.running, process.log.read_text()
        return process

    def wait_until_stored(self):
        """Until the series store has all that the worker has committed."""
        with closing(sqlite3.connect(self.data / "journal.sqlite")) as journal:
            waiting = "SELECT count(*) FROM queues WHERE name = 'series'"
            wait_for(lambda: journal.execute(waiting).fetchall() == [(0,)], "the journal to drain")

    def agent(self, name, *arguments):
        return self.enter_context(Process([*ROADWATCH, "agent", "--broker", self.url, *arguments], self.folder / name))

    def send(self, name, *arguments):
        agent = self.agent(name, *arguments)
        assert agent.process.wait(300) == 0, agent.log.read_text()

    def listen(self, *channels):
        topics = [f"roadwatch/v1/+/+/{channel}" for channel in channels]
        return self.enter_context(closing(Listener(self.port, *topics)))

    def series(self):
        return self.enter_context(
            closing(open_series(StoreSettings(influx=self.influx and self.influx.url), self.data))
        )

    def count(self, group):
        with closing(open_series(StoreSettings(influx=self.influx and self.influx.url), self.data)) as series:
            return sum(map(len, series.readings(group)))

    def wait_for_count(self, group, count):
        wait_for(lambda: self.count(group) >= count, f"{count} readings in the store")
        assert self.count(group) == count

    def wait_for_alerts(self, group, expected):
        series = self.series()
        try:
            wait_for(lambda: essentials(series.alerts(group)) == essentials(expected), "the alerts", seconds=30)
        finally:
            assert essentials(series.alerts(group)) == essentials(expected)

    def export(self, what, *flags):
        command = [*ROADWATCH, "export", what, *map(str, self.store_flags), *flags]
        return list(
            csv.DictReader(io.StringIO(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
        )

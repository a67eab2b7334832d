"""Simulated traffic for the worker's benchmarks, and the means to send it and to see it arrive."""

import json
import subprocess
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import msgspec
import numpy as np
import psutil

from roadwatch.broker.delivery import COMPACT, Envelope
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import compact_body, encode_body
from tests.rig import write_recording
from tests.servers import ROADWATCH, wait_for

FIELDS = ("lat", "lon", "speed", "heading", "speed_limit", "rpm", "throttle", "fuel_level", "coolant_temp", "driver")
EPOCH = "0123456789abcdef"
NO_DROPS = "max_queued_messages 0\nmax_inflight_messages 0\n"  # for the peer, which cannot ask again
SETTINGS = '[groups.fleet]\nhazards_from = ["roads"]\n'


class Traffic:
    """Messages from simulated vehicles at 1 Hz and stations once a minute, as (topic, payload, readings)."""

    def __init__(self, vehicles, stations, start, size, fields, form):
        self.network = Network(stations, start=start, interval=60)
        self.fleet = Fleet(vehicles, start=start, places=self.network.places)
        self.size, self.fields, self.form, self.sent = size, FIELDS[:fields], form, {}

    def next(self, seconds):
        messages = []
        for _ in range(seconds // self.size):
            driven, vehicles = self.fleet.drive(self.size), len(self.fleet.devices)
            driven = driven.with_columns({"coolant_temp": np.round(88 + driven.column("throttle") / 20)})
            driven = Readings(driven.time, driven.device, {name: driven.columns[name] for name in self.fields})
            messages += [self.message("fleet", driven[n::vehicles]) for n in range(vehicles)]
            weather = self.network.observe(self.fleet.time)
            messages += [self.message("roads", weather[n : n + 1]) for n in range(len(weather))]
        return messages

    def message(self, group, readings):
        device = readings.device[0]
        if self.form != "plain":
            seq = self.sent[device] = self.sent.get(device, 0) + 1
            # Not marked `detected`, so the worker runs every detector itself.
            if self.form == "compact":
                fields = (COMPACT, EPOCH, 0, seq, 1, msgspec.Raw(compact_body(readings, feed=False)))
                payload = msgspec.msgpack.encode(fields)
            else:
                body = msgspec.Raw(encode_body(readings, feed=False))
                payload = msgspec.json.encode(Envelope(1, EPOCH, 0, seq, 1, body))
            return f"roadwatch/v1/{group}/{device}/batch", payload, len(readings)
        rows = [{name: value for name, value in row.items() if name != "device"} for row in readings.rows()]
        payload = msgspec.json.encode(rows if self.size > 1 else rows[0])
        return f"roadwatch/v1/{group}/{device}/telemetry", payload, len(readings)


def train_trees(folder):
    """So that the fleet's worker has a model to apply. The stations use the starter."""
    recording = write_recording(folder / "history.jsonl", Fleet(30, seed=9).drive(4 * 3600))
    subprocess.run(
        [*ROADWATCH, "train", "drivers", recording, "--models", folder / "models"], check=True, capture_output=True
    )
    return folder / "models"


def connect(broker, subscriptions=None):
    session = Session(BrokerSettings(urls=[broker.url]), "load", subscriptions or {})
    wait_for(lambda: session.poll(0.05) is not None and session.connected, "the broker")
    return session


def publish(session, messages, rate=None, each=lambda heard: None):
    """At `rate` readings a second, or as fast as the broker takes them. Returns how many readings that was."""
    started, readings = time.monotonic(), 0
    for topic, payload, count in messages:
        while rate and (ahead := started + readings / rate - time.monotonic()) > 0.002:
            each(session.poll(ahead))
        info = session.publish(topic, payload)
        while not info.is_published():
            each(session.poll(0.01))
        readings += count
    return readings


def stored(influx):
    query = urlencode({"db": "roadwatch", "q": "SELECT count(speed), count(air_temp) FROM readings"})
    with urlopen(f"{influx.url}/query?{query}") as answer:
        series = json.load(answer)["results"][0].get("series")
    return sum(count or 0 for count in series[0]["values"][0][1:]) if series else 0


def wait_until_stored(influx, readings):
    """Returns the time at which InfluxDB had them all. Counting is slow, so it first watches a cheap counter."""

    def points():
        with urlopen(f"{influx.url}/debug/vars") as answer:
            return sum(v["values"]["pointsWrittenOK"] for k, v in json.load(answer).items() if k.startswith("httpd"))

    wait_for(lambda: points() >= readings, "InfluxDB to take the points", 600)
    deadline = time.monotonic() + 120
    while (now := time.monotonic()) < deadline:
        if (count := stored(influx)) >= readings:
            assert count == readings
            return now
        time.sleep(0.1)
    raise AssertionError(f"only {count} of {readings} readings arrived")


def cpu_seconds(process):
    parent = psutil.Process(process.process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))


def megabytes(process):
    return psutil.Process(process.process.pid).memory_info().rss / 1e6

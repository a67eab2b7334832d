"""A live installation with simulated traffic, and a watcher that knows what it should have stored and raised."""

import json
import math
import os
import sqlite3
import struct
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.rig import Rig
from tests.servers import ROADWATCH, Process, free_port, influx_server, mosquitto_server, wait_for
from tests.slow_link import SlowLink

TICK_S = 0.5
UNSAVED_S = 32  # Mosquitto confirms a message at once, and saves it within this time
GROUPS = {"van": "vans", "bridge": "roads", "tracker": "vans"}
# As `roadwatch init` sets Mosquitto up, but with no TLS or logins.
BROKER_SETTINGS = "persistence true\nautosave_interval 30\nmax_queued_messages 2000000\n"


def reading(device, now, tick):
    if device == "bridge":
        wobble = tick // 20 % 5 / 10
        return {"time": now, "surface_temp": -2 - wobble, "air_temp": -1 + wobble, "surface_state": "ice"}
    return {"time": now, "speed": 40 + tick % 7} | ({"adas_alert": "FCW"} if tick % 4 == 0 else {})


class Site(ExitStack):
    """Two agents follow files, each over a link of its own. A tracker publishes plain JSON.

    Every fourth row of a vehicle is a collision warning, which must become an alert in the console.
    """

    def __init__(self, folder, with_mosquitto=False):
        super().__init__()
        self.folder, self.http, self.with_mosquitto = folder, free_port(), with_mosquitto
        self.broker_killed_at = []
        self.sent = {device: set() for device in GROUPS}  # the times of what a file holds, or the broker has confirmed
        self.alerts_due = {"van": set(), "tracker": set()}
        self.unraised = {}  # the tracker's warnings, each with the seconds for which /healthz has passed meanwhile
        self.longest_unreported_s = self.healthy_s = self.watched_s = 0.0
        self._in_flight, self._confirmed, self._confirmed_at = {}, {}, {}
        self._quiet, self._closed = threading.Event(), threading.Event()

    def start(self):
        folder = self.folder
        self.broker = None
        if self.with_mosquitto:
            self.broker = self.enter_context(mosquitto_server(folder / "mosquitto", BROKER_SETTINGS))
        self.database = self.enter_context(influx_server(folder / "influx"))
        self.rig = rig = self.enter_context(Rig(folder, self.broker, self.database, "worker.max_backlog_mb = 0.2"))
        (folder / "shift").write_bytes(struct.pack("d", 0))
        serve = [sys.executable, Path(__file__).with_name("shifted_clock.py"), folder / "shift", "serve"]
        serve += ["--config", rig.config, *rig.store_flags, "--http", f"127.0.0.1:{self.http}"]
        serve += ["--broker", rig.url] if self.broker else []
        environment = os.environ | {"ROADWATCH_BROKER__EMBEDDED_PORT": str(rig.port)}
        self.server = Process(serve, folder / "server", env=environment)
        self.callback(self.server.kill)
        rig.restart(self.server)
        self.links, self.agents = {}, {}
        for device in ("van", "bridge"):
            (folder / f"{device}.jsonl").touch()
            link = self.links[device] = self.enter_context(SlowLink(rig.port))
            command = [*ROADWATCH, "agent", f"follow:{folder / device}.jsonl", "--broker", link.url]
            command += ["--group", GROUPS[device], "--device", device, "--data", folder / device / "state"]
            self.agents[device] = self.enter_context(Process(command, folder / device))
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_publish = lambda _, __, mid, *___: self._confirmed.update({mid: time.time()})
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", rig.port)
        self.client.loop_start()
        self.callback(self.client.loop_stop)
        for job in (self._send, self._watch):
            (thread := threading.Thread(target=job, daemon=True)).start()
            self.callback(thread.join)
        self.callback(self._closed.set)
        self.callback(self._quiet.set)
        wait_for(lambda: self.alert_times("van") and self.alert_times("tracker"), "the first alerts")
        self.longest_unreported_s = 0.0  # the first run may have had to compile the detectors
        return self

    def shift_clock(self, seconds):
        with (self.folder / "shift").open("r+b") as file:
            file.write(struct.pack("d", seconds))

    def is_healthy(self):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.http}/healthz", timeout=2):
            return True
        return False

    def console_rows(self, query, *values):
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.rig.data / "console.sqlite")) as console:
            return console.execute(query, values).fetchall()
        return []

    def mosquitto_may_have_lost(self, sent_at):
        """Whether it was killed before it had saved the tracker's reading of that time."""
        confirmed_at = self._confirmed_at.get(sent_at, math.inf)
        return any(-2 <= killed_at - confirmed_at <= UNSAVED_S for killed_at in self.broker_killed_at)

    def alert_times(self, device):
        query = "SELECT start FROM alerts WHERE device = ? AND kind = 'adas_alert'"
        return {round(start, 3) for (start,) in self.console_rows(query, device)}

    def missing(self):
        """By device: the readings that the series store lacks, and the alerts that the console does."""
        series, stored = self.rig.series(), {device: set() for device in GROUPS}
        for group in set(GROUPS.values()):
            for readings in series.readings(group):
                for device, times in stored.items():
                    times.update(readings.time[readings.device == device].round(3).tolist())
        readings = {device: self.sent[device] - stored[device] for device in GROUPS}
        return readings, {device: due - self.alert_times(device) for device, due in self.alerts_due.items()}

    def settle(self, seconds):
        """Stops the traffic, and waits for all of it to arrive. Returns what has not."""
        self._quiet.set()
        deadline = time.monotonic() + seconds
        while True:
            time.sleep(2)
            readings, alerts = self.missing()
            awaited = (t for times in (*readings.values(), *alerts.values()) for t in times)
            if (not self._in_flight and all(map(self.mosquitto_may_have_lost, awaited))) or time.monotonic() > deadline:
                return readings, alerts

    def _send(self):
        tick = 0
        while not self._quiet.wait(TICK_S):
            now, tick = round(time.time(), 3), tick + 1
            row = reading("tracker", now, tick)
            message = self.client.publish("roadwatch/v1/vans/tracker/telemetry", json.dumps(row), qos=1)
            self._in_flight[message.mid] = row
            for device in self.agents if tick % 4 == 0 else ():  # an agent thins faster readings
                with (self.folder / f"{device}.jsonl").open("a") as file:
                    file.write(json.dumps(row := reading(device, now, tick // 4)) + "\n")
                self._expect(device, row)

    def _expect(self, device, row):
        self.sent[device].add(row["time"])
        if "adas_alert" in row:
            self.alerts_due[device].add(row["time"])

    def _watch(self):
        looked_at = time.monotonic()
        while not self._closed.wait(TICK_S):
            healthy, raised = self.is_healthy(), self.alert_times("tracker")
            passed, looked_at = time.monotonic() - looked_at, time.monotonic()
            self.watched_s, self.healthy_s = self.watched_s + passed, self.healthy_s + passed * healthy
            self.unraised = {when: s + passed * healthy for when, s in self.unraised.items() if when not in raised}
            waits = (s for when, s in self.unraised.items() if not self.mosquitto_may_have_lost(when))
            self.longest_unreported_s = max(self.longest_unreported_s, 0, *waits)
            for mid in set(self._confirmed) & set(self._in_flight):
                self._expect("tracker", row := self._in_flight.pop(mid))
                self._confirmed_at[row["time"]] = self._confirmed.pop(mid)
                if "adas_alert" in row:
                    self.unraised[row["time"]] = 0.0

"""Runs roadwatch's commands on simulated data, and keeps what they stored: `python -m tests.store.served_sample ZIP`.

The file holds a working folder:

- `backups/`: a backup taken after `serve` was killed, so each group has a snapshot and inputs since;
- `agent/`: the data folder of an agent that was stopped while speeding, with readings unsent;
- the settings, the files that they name, and the two files that the agent followed;
- `facts.json`: the token, and what the API said before the kill.

A released sample is never written again. A later release adds its own under another name.
"""

import csv
import io
import json
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import httpx

from tests.rig import Listener
from tests.servers import ROADWATCH, Process, free_port, is_listening, mosquitto_server, wait_for

HOUR, DAY = 3600, 86400
SNAPSHOT = 1_768_338_000  # 2026-01-13 21:00 UTC, on the simulator's freezing night
KILLED, AGENT_STOPPED = SNAPSHOT + 30, SNAPSHOT + 50
FIRST_SECOND = SNAPSHOT - 40  # of the two scripted vehicles
USER, PASSWORD = "operator-01", "a simulated password"
ERASED, DRIVERS = "driver-01", ("driver-02", "driver-03", "driver-04", "driver-05")
PLAIN_VAN, AGENT_VAN = "van-04", "van-05"
FOLLOWED = ("gps.jsonl", "engine.jsonl")

SETTINGS = """\
data = "data"

[worker]
retrain = false

[console]
retention_days = 36500  # counted by the wall clock

[console.notify.duty]
groups = ["roads"]
kinds = ["device_silent"]
send = ["alerts"]
gather_seconds = 0
webhook = "http://127.0.0.1:{port}/"
secret = "c2ltdWxhdGVkIHNlY3JldCBvZiBhIHNhbXBsZS4uLi4="

[groups.roads]
stations = "stations.csv"
routes = {{ north = ["station-01", "station-02"], south = ["station-03", "station-04"] }}
pavement = {{ retrain_days = 0, weather = {{ file = "weather.csv" }} }}

[groups.vans]
timezone = "Europe/Vilnius"
hazards_from = ["roads"]
driving = {{ zones = "zones.geojson", roster = "roster.csv" }}
"""


class Site(ExitStack):
    """A working folder, with a broker of its own."""

    def __init__(self, folder, logs):
        super().__init__()
        self.folder, self.logs = folder, logs
        self.broker = self.enter_context(mosquitto_server(logs / "mosquitto"))
        self.mqtt = self.enter_context(closing(Listener(self.broker.port, "roadwatch/v1/+/+/batch")))
        self.port = free_port()
        self.http = self.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False))

    def run(self, *arguments, typed=""):
        done = subprocess.run([*ROADWATCH, *arguments], cwd=self.folder, input=typed, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *arguments):
        process = Process([*ROADWATCH, *arguments], self.folder)
        process.log = self.logs / f"{arguments[0]}.log"
        process.log.unlink(missing_ok=True)
        return self.enter_context(process)

    def serve(self):
        serve = self.start("serve", "--clock", "data", "--broker", self.broker.url, "--http", f"127.0.0.1:{self.port}")
        wait_for(lambda: ("is ready" in serve.log.read_text() and is_listening(self.port)) or not serve.running, "it")
        assert serve.running, serve.log.read_text()
        return serve

    def agent(self, broker_url):
        # An agent knows a followed file by its absolute path, and this one is the same wherever the folder is.
        sources = [f"follow:/proc/self/cwd/{name}" for name in FOLLOWED]
        flags = ["--group", "vans", "--device", AGENT_VAN, "--data", "agent", "--broker", broker_url]
        return self.start("agent", *sources, *flags)

    def append(self, name, rows):
        with (self.folder / name).open("a") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows))

    def send(self, group, rows):
        for first in range(0, len(rows), 2000):
            self.mqtt.publish(f"{group}/feed-simulated/telemetry", rows[first : first + 2000])

    def use_token(self, token):
        self.http.headers["authorization"] = f"Bearer {token}"

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()

    def items(self, path, **query):
        return self.get(path, limit=1000, **query)["items"]

    def post(self, path, **body):
        return self.http.post(f"/api/{path}", json=body).raise_for_status().json()

    def trips(self, driver):
        return [item["trip"] for item in self.items("groups/vans/trips", driver=driver)]

    def export(self, what, *flags):
        return list(csv.DictReader(io.StringIO(self.run("export", what, *flags))))

    def wait_for_clock(self, group, at):
        wait_for(lambda: any(g["name"] == group and seconds(g["now"]) >= at for g in self.items("groups")), group)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def northwards(first, last, speed, **rest):
    """A row a second inside the zone, whose limit is 50 km/h. `speed` gives km/h for a time."""
    return [
        {"time": at, "speed": speed(at), "lat": round(56 + (at - FIRST_SECOND) * 1.8e-4, 6), "lon": 24.0, **rest}
        for at in range(first, last)
    ]


def plain_speed(at):
    return 68 + at % 2


def agent_speed(at):
    """Turns critical while the agent is cut off."""
    return min(68 + max(at - KILLED, 0), 80)


def stop(process):
    process.process.terminate()
    assert process.process.wait(60) == 0, process.log.read_text()


def _write_table(path, *rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def _write_settings(folder, network, closed_port):
    (folder / "roadwatch.toml").write_text(SETTINGS.format(port=closed_port))
    places = zip(network.devices, network.names, network.lat, network.lon, strict=True)
    _write_table(folder / "stations.csv", ("station", "name", "lat", "lon"), *places)
    shifts = [(van, van.replace("van", "driver"), iso(SNAPSHOT - HOUR)) for van in (PLAIN_VAN, AGENT_VAN)]
    _write_table(folder / "roster.csv", ("device", "driver", "start"), *shifts)
    hours = [
        (station, iso(SNAPSHOT - HOUR), iso(SNAPSHOT + hour * HOUR), -2 + hour / 2, 10)
        for station in network.devices
        for hour in range(26)
    ]
    _write_table(folder / "weather.csv", ("station", "issued", "time", "air_temp", "cloud_cover"), *hours)
    ring = [[23.9, 55.9], [24.1, 55.9], [24.1, 56.1], [23.9, 56.1], [23.9, 55.9]]
    zone = {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"name": "town", "speed_limit": 50}}
    (folder / "zones.geojson").write_text(json.dumps({"type": "Feature", **zone}))


def _rows(readings):
    return [{name: value for name, value in row.items() if value is not None} for row in readings.rows()]


def _train(site, kind, group, readings):
    site.append("history.jsonl", _rows(readings))
    site.run("train", kind, "history.jsonl", "--group", group)
    (site.folder / "history.jsonl").unlink()
    (manifest,) = site.folder.glob(f"data/models/{kind}/*/manifest.json")
    content = json.loads(manifest.read_text())
    del content["sha256"]["report.html"]  # larger than all the rest, and no part of the bundle's id
    manifest.write_text(json.dumps(content, indent=2))
    manifest.with_name("report.html").unlink()
    return manifest.parent.name


def _with_faults(rows):
    """Three hours before the snapshot, station-03 loses its air temperature and station-04 falls silent."""
    for row in rows:
        faulty = row["device"] if row["time"] > SNAPSHOT - 3 * HOUR else None
        if faulty != "station-04":
            yield {name: value for name, value in row.items() if (faulty, name) != ("station-03", "air_temp")}


def _ongoing(site, kind, **query):
    return wait_for(lambda: site.items("alerts", state="ongoing", kind=kind, **query), f"an open {kind} alert")[0]


def _run_agent(site, closed_port):
    """Its episode opens while it is connected, and goes on while it is not."""
    site.append("gps.jsonl", northwards(FIRST_SECOND, KILLED, agent_speed))
    site.append("engine.jsonl", [])
    agent = site.agent(site.broker.url)
    _ongoing(site, "speeding", device=AGENT_VAN)
    time.sleep(2)  # an idle agent gives out its last second
    stop(agent)
    site.append("gps.jsonl", northwards(KILLED, AGENT_STOPPED, agent_speed))
    agent = site.agent(f"mqtt://127.0.0.1:{closed_port}")
    wait_for(lambda: "critical" in agent.log.read_text(), "the alert in the cab")
    site.append("engine.jsonl", [{"time": AGENT_STOPPED - 0.8, "rpm": 2345}])  # the merger holds it for the next fix
    time.sleep(0.8)  # long enough to read it, and too short to be idle
    stop(agent)


def _fill(site, closed_port):
    from roadwatch.edge.simulator.fleet import Fleet
    from roadwatch.edge.simulator.network import Network

    network = Network(4, start=SNAPSHOT - 12 * DAY, seed=1)
    _write_settings(site.folder, network, closed_port)
    bundles = {
        "roads": _train(site, "pavement", "roads", network.observe(SNAPSHOT - 2 * DAY)),
        "vans": _train(site, "drivers", "vans", Fleet(3, start=SNAPSHOT - DAY, seed=3).drive(12 * HOUR)),
    }
    site.run("user", "add", USER, "--role", "operator", "--group", "*", typed=PASSWORD + "\n")
    token = site.run("token", "add", "script-01", "--role", "operator", "--group", "*").strip()
    site.use_token(token)

    serve = site.serve()
    site.send("roads", list(_with_faults(_rows(network.observe(SNAPSHOT - 600)))))
    icing = _ongoing(site, "icing")
    time.sleep(2)  # for the weather file to be read
    fleet = Fleet(3, start=SNAPSHOT - 2400, seed=3, places=network.places)
    driven = [row for row in _rows(fleet.drive(2400)) if row["device"] != "van-03" or row["time"] < SNAPSHOT - 1200]
    driven += northwards(FIRST_SECOND, SNAPSHOT, plain_speed, device=PLAIN_VAN, rpm=4800)
    site.send("vans", sorted(driven, key=lambda row: row["time"]))
    site.wait_for_clock("vans", SNAPSHOT - 1)
    assert site.trips(ERASED)
    stop(serve)
    site.run("erase-driver", ERASED, "--group", "vans", "--yes")

    serve = site.serve()
    last_rows = _rows(network.observe(SNAPSHOT + 601))
    site.send("roads", list(_with_faults(last_rows)))
    driven = [row for row in _rows(fleet.drive(KILLED - SNAPSHOT)) if row["device"] == "van-02"]
    driven += northwards(SNAPSHOT, KILLED, plain_speed, device=PLAIN_VAN, rpm=4800)
    site.send("vans", sorted(driven, key=lambda row: row["time"]))
    site.mqtt.publish("vans/van-02/telemetry", "a simulated fault")
    _run_agent(site, closed_port)
    site.wait_for_clock("roads", SNAPSHOT + 600)

    dismissed = next(alert for alert in site.items("alerts", group="vans") if alert["end"])
    site.post(f"alerts/{icing['id']}/state", state="acknowledged", note="Truck 2 sent")
    site.post(f"alerts/{dismissed['id']}/state", state="dismissed", note="A false alarm")
    facts = {
        "token": token,
        "bundles": bundles,
        "last_station_rows": last_rows[-4:],
        "acknowledged": icing["id"],
        "dismissed": dismissed["id"],
        "treatment": site.post("groups/roads/treatments", route="north", hours=4, note="Salted"),
        "open": {
            "icing": _ongoing(site, "icing", device=icing["device"]),
            "sensor_fault": _ongoing(site, "sensor_fault", device="station-03"),
            "device_silent": _ongoing(site, "device_silent"),
            "speeding": _ongoing(site, "speeding", device=PLAIN_VAN),
            "over_revving": _ongoing(site, "over_revving", device=PLAIN_VAN),
            "agent": _ongoing(site, "speeding", device=AGENT_VAN),
        },
        "quarantine": wait_for(lambda: site.items("groups/vans/quarantine"), "the quarantine"),
        "trips": {driver: site.trips(driver) for driver in DRIVERS},
        "alerts": site.items("alerts"),
    }
    serve.kill()
    site.run("backup", "backups")
    with closing(sqlite3.connect(site.folder / "data/console.sqlite")) as console:  # the API gives no message's id
        ((facts["waiting_message"],),) = console.execute("SELECT id FROM messages WHERE state = 'waiting'")
    facts["readings"] = {group: len(site.export("readings", "--group", group)) for group in bundles}
    (site.folder / "facts.json").write_text(json.dumps(facts, indent=1))


def _without_paths(backup):
    """A backup lists the folders that backups went to, by their absolute paths. `restore` does without the list."""
    kept = io.BytesIO()
    with ZipFile(backup) as whole, ZipFile(kept, "w", ZIP_DEFLATED) as archive:
        for name in whole.namelist():
            if name != "data/backup-folders.json":
                archive.writestr(name, whole.read(name))
    return kept.getvalue()


def write_sample(target):
    with TemporaryDirectory() as scratch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        (folder := Path(scratch, "site")).mkdir()
        with Site(folder, Path(scratch)) as site:
            _fill(site, closed.getsockname()[1])
        with ZipFile(target, "x", ZIP_DEFLATED) as archive:
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                name = path.relative_to(folder)
                if name.parts[0] != "data" and path.suffix != ".lock":
                    archive.writestr(str(name), _without_paths(path) if path.suffix == ".zip" else path.read_bytes())


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))

"""What the first release's `serve` and `agent` stored must go on in this one. The data is simulated.

`served_sample.py` wrote `format-1-served.zip`. A failure here calls for a migration, not for a new file.
"""

import json
import re
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import httpx
import pytest

from roadwatch.telemetry.units import METRES_PER_DEGREE
from tests.edge.desk import batches_in
from tests.servers import wait_for
from tests.store.served_sample import (
    AGENT_STOPPED,
    AGENT_VAN,
    DRIVERS,
    ERASED,
    FIRST_SECOND,
    HOUR,
    KILLED,
    PASSWORD,
    PLAIN_VAN,
    SNAPSHOT,
    USER,
    Site,
    northwards,
    seconds,
    stop,
)

SAMPLE = Path(__file__).with_name("format-1-served.zip")
FACTS = json.loads(ZipFile(SAMPLE).read("facts.json"))
SLOWS, LAST_SECOND = AGENT_STOPPED + 10, AGENT_STOPPED + 60
THAWS, THAWED = SNAPSHOT + HOUR, SNAPSHOT + 15 * HOUR


class Recipient(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages[self.headers["webhook-id"]] = json.loads(
            self.rfile.read(int(self.headers["content-length"]))
        )
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ZipFile(SAMPLE) as archive:
        archive.extractall(folder)
    with HTTPServer(("127.0.0.1", 0), Recipient) as recipient, Site(folder, tmp_path_factory.mktemp("logs")) as site:
        site.notified = recipient.messages = {}
        threading.Thread(target=recipient.serve_forever, daemon=True).start()
        site.callback(recipient.shutdown)
        # The recipient is back, since a message that fails after its first day is given up.
        settings = folder / "roadwatch.toml"
        settings.write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{recipient.server_port}", settings.read_text()))
        site.run("restore", *folder.glob("backups/*.zip"))
        # Bad input is listed only for a day by the wall clock.
        with closing(sqlite3.connect(folder / "data" / "console.sqlite")) as console, console:
            console.execute("UPDATE quarantine SET stored = ?", [time.time()])
        site.serving = site.serve()
        site.use_token(FACTS["token"])
        yield site


@pytest.fixture(scope="module")
def before(site):
    """The API's answers before any new reading."""
    return SimpleNamespace(
        alerts={alert["id"]: alert for alert in site.items("alerts")},
        routes={route["name"]: route for route in site.items("groups/roads/routes")},
        trips={driver: site.trips(driver) for driver in DRIVERS},
        quarantine=site.items("groups/vans/quarantine"),
    )


def slowing(first, speed, **rest):
    """The positions slow down with the speed, or they would show that the speeding goes on."""
    rows = northwards(first, LAST_SECOND + 1, lambda at: max(speed - 2 * max(at - SLOWS, 0), 40), **rest)
    for last, row in pairwise(rows):
        if row["time"] > SLOWS:
            row["lat"] = round(last["lat"] + row["speed"] / 3.6 / METRES_PER_DEGREE, 6)
    return rows


def thaw():
    """Another cold hour, and then the roads warm and dry. Every station and sensor reports."""
    for at in range(SNAPSHOT + 1200, THAWED + 1, 600):
        rise = max(at - THAWS, 0) / HOUR + at // 600 % 2 / 10
        for last in FACTS["last_station_rows"]:
            warmed = {"surface_temp": rise * 1.1, "air_temp": rise, "dew_point": rise / 2}
            row = last | {name: round(last[name] + change, 1) for name, change in warmed.items()} | {"time": at}
            yield row | ({"surface_state": "dry"} if row["surface_temp"] > 2 else {})


@pytest.fixture(scope="module")
def after(site, before):
    """The vehicles go on speeding and slow down, the roads thaw, and the erased driver's old rows come again."""
    going_on = slowing(KILLED, 68, device=PLAIN_VAN)
    site.send("vans", [row | {"rpm": 4800 if row["time"] <= SLOWS else 2000} for row in going_on])
    for device, driver in (("van-01", ERASED), ("van-09", "driver-09")):
        site.send("vans", northwards(SNAPSHOT, SNAPSHOT + 10, lambda _: 40, device=device, driver=driver))
    site.send("roads", list(thaw()))
    site.append("gps.jsonl", slowing(AGENT_STOPPED, 80))
    agent = site.agent(site.broker.url)
    wait_for(lambda: site.get(f"alerts/{FACTS['open']['agent']['id']}")["end"] or not agent.running, "the agent", 30)
    site.wait_for_clock("roads", THAWED)
    rows = []

    def all_is_stored():
        rows[:] = site.export("readings")
        return any(row["device"] == AGENT_VAN and seconds(row["time"]) >= LAST_SECOND for row in rows)

    wait_for(lambda: LAST_SECOND in sent_by_agent(site) or not agent.running, "the agent's last reading", 30)
    stop(agent)
    wait_for(all_is_stored, "the series store", 30)
    return SimpleNamespace(alerts={alert["id"]: alert for alert in site.items("alerts")}, readings=rows)


def sent_by_agent(site):
    """A batch that is sent again under its number counts once, as it does for the worker."""
    batches = {(sent.epoch, sent.lane, sent.seq): batch for sent, batch in batches_in(site.mqtt.messages)}
    return sorted(int(at) for body in batches.values() for at in body.time)


def only(names, record):
    return {name: record[name] for name in names.split()}


def test_the_password_and_the_token_still_work(site):
    assert {group["name"] for group in site.items("groups")} == {"roads", "vans"}
    with httpx.Client(base_url=site.http.base_url, trust_env=False) as browser:
        assert browser.post("/login", data={"name": USER, "password": "not the password"}).status_code == 401
        assert browser.get("/api/groups").status_code == 401
        assert browser.post("/login", data={"name": USER, "password": PASSWORD}).status_code == 303
        assert browser.get("/api/groups").status_code == 200


def test_every_alert_is_there_with_what_was_done_about_it(before):
    kept = "group kind device driver start end severity message evidence state"
    # `message` is worded anew each time that it is shown.
    stored = {key: alert | {"message": alert["original_message"]} for key, alert in before.alerts.items()}
    assert {key: only(kept, alert) for key, alert in stored.items()} == {
        alert["id"]: only(kept, alert) for alert in FACTS["alerts"]
    }
    for state, note in (("acknowledged", "Truck 2 sent"), ("dismissed", "A false alarm")):
        alert = before.alerts[FACTS[state]]
        assert alert["state"] == state
        assert [(act["state"], act["by"], act["note"]) for act in alert["actions"]] == [(state, "script-01", note)]


def test_the_treatment_the_trips_and_the_quarantine_are_there(before):
    assert only("start until by note", before.routes["north"]["treatment"]) == FACTS["treatment"]
    assert before.routes["south"]["treatment"] is None
    kept = "id device driver start end distance_km route"
    for driver, trips in FACTS["trips"].items():
        assert [only(kept, trip) for trip in before.trips[driver]] == [only(kept, trip) for trip in trips]
    assert [only("device reason time count sample", entry) for entry in before.quarantine] == FACTS["quarantine"]


def test_the_waiting_notification_is_delivered_under_its_id(site):
    message = wait_for(lambda: site.notified.get(FACTS["waiting_message"]), "the notification", 30)
    assert [alert["id"] for alert in message["alerts"]] == [FACTS["open"]["device_silent"]["id"]]


def test_the_bundles_are_the_ones_in_use(site, after):
    (pavement,) = site.get("groups/roads/models")["models"]
    assert seconds(pavement["time"]) > THAWS  # said by this worker, not remembered by the console
    assert pavement["bundle"] == FACTS["bundles"]["roads"]
    assert [model["bundle"] for model in site.get("groups/vans/models")["models"]] == [FACTS["bundles"]["vans"]]
    assert not re.search("Traceback|is not used|now uses", site.serving.log.read_text())


@pytest.mark.parametrize(
    ("name", "lasts_until"),
    [
        ("icing", THAWS),
        ("sensor_fault", SNAPSHOT + 600),
        ("device_silent", SNAPSHOT + 600),
        ("speeding", SLOWS),
        ("over_revving", SLOWS),
        ("agent", SLOWS),
    ],
)
def test_an_open_alert_goes_on_and_closes_under_its_id(before, after, name, lasts_until):
    old = FACTS["open"][name]
    alert, same = after.alerts[old["id"]], "kind device detail"
    assert only("start driver", alert) == only("start driver", old)
    assert alert["end"]
    assert seconds(alert["end"]) >= lasts_until
    assert alert["revision"] > old["revision"]
    assert not [
        key for key, new in after.alerts.items() if key not in before.alerts and only(same, new) == only(same, old)
    ]


def test_the_trip_under_way_goes_on(site, after):
    (old,) = FACTS["trips"]["driver-04"]
    site.send("vans", northwards(SNAPSHOT + HOUR, SNAPSHOT + HOUR + 1, lambda _: 0, device="van-09"))  # time passes
    (trip,) = wait_for(lambda: [trip for trip in site.trips("driver-04") if trip["end"]], "the trip's end", 30)
    assert (trip["id"], seconds(trip["start"]), seconds(trip["end"])) == (old["id"], FIRST_SECOND, LAST_SECOND)


def test_the_stored_readings_are_there(after):
    for group, last in (("roads", SNAPSHOT + 600), ("vans", KILLED - 1)):
        old = [row for row in after.readings if row["group"] == group and seconds(row["time"]) <= last]
        assert sum(row["device"] != "van-09" for row in old) == FACTS["readings"][group]


def test_the_erased_drivers_old_rows_are_still_refused(site, after):
    devices = {row["device"] for row in after.readings}
    assert "van-09" in devices  # the same rows under another name
    assert "van-01" not in devices
    assert ERASED not in {alert["driver"] for alert in after.alerts.values()}


def test_the_agent_delivers_each_unsent_reading_once(site, after):
    assert sent_by_agent(site) == list(range(KILLED, LAST_SECOND + 1))
    stored = [row for row in after.readings if row["device"] == AGENT_VAN]
    assert [int(seconds(row["time"])) for row in stored] == list(range(FIRST_SECOND, LAST_SECOND + 1))
    # The unfinished second has its fix, and the row that the merger held.
    assert only("speed rpm", stored[AGENT_STOPPED - 1 - FIRST_SECOND]) == {"speed": "80.0", "rpm": "2345.0"}
    assert after.alerts[FACTS["open"]["agent"]["id"]]["worst"] == "critical"

"""What the fleet's pages show: the chosen period, whole episodes, places, and the new kinds in plain words."""

import asyncio
import html
import json
import re

import httpx
import numpy as np
import pytest

from roadwatch.console.accounts import Account
from roadwatch.console.handling import set_state
from roadwatch.console.views import alerts, fleet
from roadwatch.console.web.app import build_app
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.readings import Readings
from tests.console.scene import DAY, HOUR, NOW, driving, trip
from tests.console.test_scores import GPS, MIDNIGHT

START = NOW - 2 * HOUR


@pytest.fixture
def get(scene):
    scene.accounts.add(Account("script", "token", "viewer", ["*"]))
    token = scene.accounts.issue("script", "token")
    app, login = httpx.ASGITransport(build_app(scene.console)), {"authorization": f"Bearer {token}"}
    client = httpx.AsyncClient(transport=app, base_url=scene.url, headers=login)
    return lambda path: asyncio.run(client.get(path)).raise_for_status()


def embedded(page, attribute):
    return [json.loads(html.unescape(found)) for found in re.findall(f"data-{attribute}='([^']*)'", page.text)]


def lines_of(page):
    (figure,) = embedded(page, "figure")
    return {line["name"].replace("\N{NO-BREAK SPACE}", " "): line for line in figure["data"]}


def episode(kind, seconds, driver="Ann", **evidence):
    opening = {"t": list(range(-5, 11)), "speed": [69.0] * 16}
    return driving(driver, START, kind, end=moment(START + seconds), evidence={"trace": opening} | evidence)


def speeding(seconds=200, **evidence):
    return episode("speeding", seconds, peak=97.0, threshold=50.0, limit_from="fleet", **evidence)


def recorded(seconds=200, every=1, fields=("speed", "lat")):
    """At 69 km/h, but for 97 in the middle."""
    time = np.arange(-60, seconds + 60)
    speed = np.where(abs(time - seconds / 2) <= 15, 97.0, 69.0)
    columns = {"speed": speed, "lat": 55 + np.cumsum(speed) / 3.6 / 111_195, "rpm": 40 * speed}
    return Readings.of(START + time, "van-1", lon=24, **{name: columns[name] for name in fields})[::every]


def test_a_drivers_trips_and_alerts_follow_the_period(scene, get):
    starts = {"night": MIDNIGHT - HOUR / 2, "week": NOW - 3 * DAY, "old": NOW - 40 * DAY}
    trips, events = ({name: make("Ann", at) for name, at in starts.items()} for make in (trip, driving))
    scene.feed(*trips.values(), *events.values())
    for days, expected in {1: ["night"], 7: ["night", "week"], 0: [*starts]}.items():
        page = get(f"/drivers/vans?name=Ann&days={days}").text
        for records in (trips, events):
            assert [name for name in starts if records[name].id in page] == expected
        for path in ("groups/vans/trips", "alerts"):
            assert len(get(f"/api/{path}?driver=Ann&days={days}").json()["items"]) == len(expected)
    assert len(get("/api/groups/vans/trips?driver=Ann").json()["items"]) == 3
    assert events["old"].id in get("/alerts?days=").text and events["old"].id not in get("/alerts?days=7").text


def test_the_median_is_true_and_a_partly_measured_100_neither_lifts_it_nor_leads(scene, get):
    for name, count in (("Ann", 5), ("Bob", 20)):
        scene.feed(
            trip(name, START, device=name, parts=GPS), *(driving(name, START + n, device=name) for n in range(count))
        )
    scene.feed(trip("Phone", START, parts=["speeding"]))
    assert "<b>77.5</b>Median score<" in get("/fleet").text  # of 84 and 71
    for query, order in (("", ["Ann", "Bob", "Phone"]), ("?worst_first=true", ["Bob", "Ann", "Phone"])):
        assert re.findall(r'id="driver/(\w+)', get(f"/fleet{query}").text) == order
    page = get("/drivers/vans?name=Phone").text
    assert "Partly measured</b>100 on speeding alone" in page and "30% of what a score covers" in page


def test_the_worst_events_are_the_gravest_of_the_period_that_stand(scene):
    def event(second, peak, **rest):
        return driving("Ann", START + second, evidence={"peak": peak, "threshold": 0.35}, **rest)

    crash, critical, hard = event(1, 3, kind="suspected_crash"), event(2, 0.6, severity="critical"), event(3, 0.5)
    others = [
        event(4, 0.4),
        event(5, "junk"),
        event(-9 * DAY, 0.9, severity="critical"),
        event(7, 9, kind="driver_risk"),
    ]
    scene.feed(crash, critical, hard, *others, dismissed := event(6, 0.8, severity="critical"))
    set_state(scene.console, "vans", dismissed.id, "dismissed", "boss", "")
    worst = fleet.worst_events(scene.console, scene.group("vans"), "Ann", 7)
    assert [alert.id for alert in worst] == [crash.id, critical.id, hard.id]


@pytest.mark.parametrize(
    ("seconds", "every", "fields"),
    [(200, 1, ["speed"]), (200, 30, ["speed"]), (200, 1, ["lat"]), (20_000, 1, ["speed"])],
)
def test_a_speeding_chart_has_the_whole_episode_its_peak_and_the_limit(scene, get, seconds, every, fields):
    scene.console.series.write("vans", recorded(seconds, every, fields))
    scene.feed(alert := speeding(seconds), drive := trip("Ann", START - 60))
    for path in (f"/alerts/{alert.id}", f"/trips/vans/{drive.id}"):
        (_, speed), (limit_name, limit), (peak_name, peak) = lines_of(get(path)).items()
        length = seconds if seconds < 300 else seconds / 60
        assert speed["x"][0] <= 0 and speed["x"][-1] >= length and len(speed["x"]) < 500
        assert max(speed["y"]) == pytest.approx(97, abs=0.2)
        assert (limit_name, limit["y"], peak_name, peak["y"]) == ("Limit, 50 km/h", [50, 50], "Peak, 97 km/h", [97])
        assert peak["x"][0] == pytest.approx(length / 2, rel=0.16)


def test_without_its_readings_the_chart_still_has_the_peak_and_the_limit_in_the_groups_unit(scene, get, monkeypatch):
    def unavailable(*_):
        raise StoreUnavailableError("down")

    scene.edit("vans", speed_unit="mph")
    scene.feed(alert := speeding(peak_after_s=120.0))
    lines = lines_of(get(f"/alerts/{alert.id}"))
    assert (lines["Peak, 60 mph"]["x"], lines["Limit, 31 mph"]["y"]) == ([120], [31.1, 31.1])
    monkeypatch.setattr(scene.console.series, "readings", unavailable)
    assert lines_of(get(f"/alerts/{alert.id}")) == lines


def test_a_rules_chart_shows_what_the_rule_watches_and_breaks_where_readings_are_missing(scene, get):
    readings = recorded(fields=["speed", "rpm"])
    scene.console.series.write("vans", readings[abs(readings.time - START - 40) > 10])
    scene.feed(alert := episode("over_revving", 200, source="rule"))
    rpm = lines_of(get(f"/alerts/{alert.id}"))["Rpm"]
    assert rpm["y"].count(None) == 1 and 3880 in rpm["y"] and rpm["x"][-1] >= 200


def test_a_faults_chart_shows_both_speeds_and_no_jump_of_the_position(scene, get):
    readings = recorded()
    readings.columns["speed"] *= 1.609344
    readings.columns["lat"][100:] += 0.1
    scene.console.series.write("vans", readings)
    scene.feed(fault := episode("sensor_fault", 200, None))
    highest = {name: round(max(filter(None, line["y"]))) for name, line in lines_of(get(f"/alerts/{fault.id}")).items()}
    assert highest == {"Reported speed": 156, "Speed, from the positions": 97}


def test_an_event_outside_a_trip_has_a_map_with_the_way_that_the_vehicle_went(scene, get):
    scene.feed(alone := driving("Ann", START - DAY), tow := episode("towing", 200, None))
    scene.console.series.write("vans", recorded())
    (point,), (path,) = (embedded(get(f"/alerts/{alert.id}"), "drawing") for alert in (alone, tow))
    assert point["marks"][0][:2] == [55.01, 24.01] and len(path["lines"][0]) > 50
    assert "Nobody was driving" in get(f"/alerts/{tow.id}").text


def test_a_trip_shows_its_harsh_start_and_the_fault_that_its_vehicle_had(scene, get):
    fault = driving(None, START - 9 * DAY, "sensor_fault", end=None, message="The speed is stuck", evidence={})
    scene.feed(drive := trip("Ann", START), start := driving("Ann", START - 2, "harsh_acceleration"), fault)
    assert [a["id"] for a in get(f"/api/groups/vans/trips/{drive.id}").json()["alerts"]] == [fault.id, start.id]
    assert drive.id in get(f"/alerts/{start.id}").text
    assert [(s.driver, s.alerts) for s in fleet.ranking(scene.console, scene.group("vans"), 0)] == [("Ann", 1)]
    assert "about the vehicle" in get(f"/alerts/{fault.id}").text


@pytest.mark.parametrize("junk", [None, "x", 1e308, -1, True, [[]], {"t": "x"}, {"t": [None, 1], "speed": [3]}])
def test_a_devices_own_evidence_breaks_no_page(scene, get, junk):
    evidence = dict.fromkeys(("peak", "threshold", "peak_after_s", "agreed_by", "trace", "source"), junk)
    scene.console.series.write("vans", recorded())
    scene.feed(drive := trip("Ann", START), alert := driving("Ann", START, "speeding", evidence=evidence))
    for path in (f"/alerts/{alert.id}", f"/trips/vans/{drive.id}", "/drivers/vans?name=Ann"):
        assert alert.id in get(path).text


@pytest.mark.parametrize(
    ("sensors", "words"),
    [
        (["accelerometer"], "Seen only in the accelerometer"),
        (
            ["positions", "wheel_speed", "gyroscope"],
            "Confirmed by the GPS positions, the wheel speed and the gyroscope",
        ),
    ],
)
def test_pages_and_messages_say_which_sensors_agree(notifying, scene, get, sensors, words):
    sending, sent_by = notifying(manager={})
    sending.feed(alert := driving("Ann", NOW, evidence={"agreed_by": sensors}))
    assert all(words in get(path).text for path in ("/alerts", f"/alerts/{alert.id}", "/drivers/vans?name=Ann"))
    assert words in sent_by(20)[0]["text"]


def test_a_crash_is_sent_at_once_with_its_place_and_stays_in_view_among_other_critical_alerts(notifying):
    scene, sent_by = notifying(manager={})
    scene.feed(driving("Ann", NOW - 60, severity="critical"))
    assert len(sent_by(20)) == 1
    scene.feed(crash := driving("Bob", NOW - 30, "suspected_crash", "critical", "van-2"))
    scene.feed(*(driving("Ann", NOW - second, severity="critical") for second in range(6)))
    (message,) = sent_by(40)
    assert "Suspected crash, Bob in van-2" in message["title"] and "At 55.01000, 24.01000." in message["text"]
    assert alerts.waiting(scene.console, scene.group("vans")).shown[0].id == crash.id


def test_the_weeks_best_is_measured_and_a_partly_measured_score_is_marked(notifying):
    scene, sent_by = notifying(manager={"send": ["summary"]})
    last_week = NOW - 4 * DAY
    scene.feed(trip("Ann", last_week, parts=GPS), driving("Ann", last_week))
    scene.feed(
        trip("Phone", last_week, device="p", parts=["speeding"]), driving("Phone", last_week, "speeding", device="p")
    )
    (summary,) = sent_by(0)
    assert "Best: Ann, 96." in summary["text"] and "Only partly measured: that is on speeding alone" in summary["text"]

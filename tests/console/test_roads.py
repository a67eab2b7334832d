"""What the Roads and Station pages put first, and that they never show a road as safe on old or doubtful word."""

import json
import re
from datetime import UTC, datetime
from html import unescape
from itertools import pairwise

import pytest
from msgspec.structs import replace

from roadwatch.console.display import Display, title
from roadwatch.console.handling import set_state
from roadwatch.console.views import alerts, roads, station
from roadwatch.console.views.paging import Paging
from roadwatch.console.web.map_layers import fleet_map
from roadwatch.console.web.station_charts import temperature_chart
from roadwatch.telemetry.events import DeviceRemoved, DeviceStatus, moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.readings import Readings
from tests.console.scene import DAY, HOUR, NOW, bridge, driving, fault, forecast, icing, status, vehicle

BLINDING = [kind for kind, entry in GROUP_FAULTS.items() if entry.blinds]


def waiting(scene, group="roads"):
    """The card, checked against the Alerts page's filter."""
    group = scene.group(group)
    card = alerts.waiting(scene.console, group)
    listed = alerts.find_alerts(scene.console, [group], alerts.AlertFilter(state="waiting"), Paging(limit=1000)).items
    assert (card.count, card.critical) == (len(listed), sum(alert.level == "critical" for alert in listed))
    assert {alert.id for alert in card.shown} <= {alert.id for alert in listed}
    return card


def view(scene, name="valley"):
    return roads.stations(scene.console, scene.group("roads"))[name]


@pytest.mark.parametrize("count", [1, 13, 45])
def test_every_station_on_ice_waits_ahead_of_newer_alerts_and_what_has_passed_does_not_wait(scene, count):
    icy = {f"icy-{number}" for number in range(count)}
    scene.feed(*(icing(name, "critical", NOW - 9 * HOUR) for name in icy), *(status(name, "icing") for name in icy))
    scene.feed(*(icing(f"over-{number}", "critical", NOW - HOUR, end=moment(NOW)) for number in range(5)))
    scene.feed(icing("soon"), *(replace(icing(f"mute-{number}"), kind="device_silent") for number in range(5)))
    scene.feed(replace(icing("mended"), kind="sensor_fault", end=moment(NOW)), fault("roads", end=moment(NOW)))
    card = waiting(scene)
    first = card.shown[: count - len(card.also_critical)]
    assert {alert.device for alert in first + card.also_critical} == icy
    assert card.shown[len(first)].device == "soon"
    assert (card.count, card.critical) == (count + 6, count)


def test_an_open_alert_waits_only_while_its_road_is_at_risk_or_unknown(scene):
    scene.feed(icing("valley", "critical", NOW - HOUR))
    for outlook, counts in (("clear", (0, 0)), ("icing_expected", (1, 0)), ("cold_dry", (0, 0)), ("unknown", (1, 1))):
        scene.feed(status("valley", outlook))
        assert (waiting(scene).count, waiting(scene).critical) == counts, outlook


def test_a_driving_event_waits_for_a_day_after_it_is_over_and_behind_what_lasts(scene):
    lasting = driving("Bob", NOW - HOUR, "speeding", device="van-2", end=None)
    scene.feed(lasting, driving("Ann", NOW - 2 * DAY), recent := driving("Ann", NOW - 60, severity="critical"))
    assert [alert.id for alert in waiting(scene, "vans").shown] == [lasting.id, recent.id]


def test_an_alert_that_has_passed_is_not_red(served):
    served.feed(status("valley"), over := icing("valley", "critical", NOW - HOUR, end=moment(NOW)))
    client = served.client()
    for path in ("/roads", "/alerts", f"/alerts/{over.id}", "/stations/roads/valley"):
        main = re.search(r"<main>.*</main>", client.get(path).text, re.DOTALL)[0]
        assert not re.search(r'class="[^"]*critical', main), path
        assert path == "/roads" or "was critical" in main


@pytest.mark.parametrize(
    ("changes", "headline"),
    [
        ({"first_freeze": moment(NOW + 11 * HOUR)}, "Freezes about 09:00, 85%, wet road"),
        ({"first_freeze": moment(NOW + 16 * HOUR), "p_freeze": 0.51}, "May freeze, 51%, wet road"),
        ({"first_freeze": moment(NOW - 60)}, "May be freezing now, 85%, wet road"),
        ({"surface_state": "dry", "reason": "wet road, still possible"}, "Freezes about 03:40, 85%, dry at present"),
        ({"surface_state": "dry", "reason": "hoar frost"}, "Freezes about 03:40, 85%, hoar frost"),
        ({"surface_state": "salted", "freezing_point": -3.0}, "Ice expected, wet road"),
        ({"last_reading": moment(NOW - 80 * 60)}, "Freezes about 03:40, 85%, wet road, last reading 80 min ago"),
    ],
)
def test_a_headline_agrees_with_itself(scene, changes, headline):
    scene.feed(status("valley", "icing_expected", **changes))
    assert view(scene).headline == headline


def test_a_late_stations_age_goes_wherever_its_outlook_does(served):
    late = status("valley", "icing", last_reading=moment(NOW - 80 * 60))
    served.feed(late, alert := icing("valley", "critical", NOW - HOUR), vehicle("van-1", "Ann"))
    served.edit("vans", hazards_from=["roads"])
    client = served.client()
    for path in ("/roads", "/fleet", "/stations/roads/valley", f"/alerts/{alert.id}", "/api/groups/roads/routes"):
        assert re.search("[Ii]ce now, last reading 80 min ago", client.get(path).text), path


@pytest.mark.parametrize(
    ("known", "outlook", "headline"),
    [
        ("cold_dry", "unknown", "Cold but dry; 6 stations below freezing; unknown at Pass, ridge"),
        ("icing", "icing", "Ice now; unknown at Pass, ridge"),
    ],
)
def test_a_route_gives_its_worst_known_state_and_names_the_unknown_stations(scene, known, outlook, headline):
    cold = [f"cold-{number}" for number in range(6)]
    scene.edit("roads", routes={"North": ["valley", "ridge", "pass", *cold]})
    scene.feed(status("valley"), status("pass", "unknown"), *(status(name, known, surface_temp=-2.0) for name in cold))
    (route,) = roads.roads(scene.console, scene.group("roads")).routes
    assert (route.outlook, route.known_outlook, route.unknown) == (outlook, known, ["pass", "ridge"])
    assert route.headline == headline


@pytest.mark.parametrize("cause", [*BLINDING, "silent", "stale", "ahead"])
def test_no_page_or_answer_shows_a_road_as_safe_while_roadwatch_cannot_tell(served, cause):
    at = NOW + {"stale": -HOUR, "ahead": HOUR}.get(cause, 0)
    served.feed(bridge("clear", at), status("valley", "cold_dry", at), status("ridge", "icing", at))
    served.feed(forecast("bridge", at), alert := icing("valley", at=NOW - 2 * HOUR), vehicle("van-1", "Ann"))
    if cause in BLINDING:
        served.feed(blinding := fault("roads", cause))
        set_state(served.console, "roads", blinding.id, "dismissed", "duty", "")
    if cause == "silent":
        served.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    client = served.client()
    answers = [f"/api/groups/roads/{part}" for part in ("routes", "stations", "stations/bridge")]
    for path in ("/roads", "/stations/roads/bridge", f"/alerts/{alert.id}", "/api/alerts", *answers):
        text = re.sub(r'<ul class="tiles outlooks".*?</ul>', "", client.get(path).text, flags=re.DOTALL)
        assert "nknown" in text and not re.search("(?i)clear|cold.dry|cold but|passed|Road forecast", text), path
    assert roads.roads(served.console, served.group("roads")).counts["unknown"] == 3
    assert waiting(served).count == 1
    served.edit("vans", hazards_from=["roads"])
    (mark,) = fleet_map(served.console, served.group("vans"), [])["marks"]
    assert (mark.label, mark.shape) == ("Ridge", "unknown") and "then: ice now" in mark.note


def test_a_station_whose_readings_cannot_be_analysed_is_unknown_alone_and_only_meanwhile(scene):
    scene.feed(status("valley"), status("ridge"), failure := replace(fault("roads", "worker_fault"), device="valley"))
    assert (view(scene).status.outlook, view(scene, "ridge").status.outlook) == ("unknown", "clear")
    scene.feed(replace(failure, revision=1, end=moment(NOW)))
    assert view(scene).status.outlook == "clear"


@pytest.mark.parametrize("leap", [HOUR, DAY, 365 * DAY])
def test_the_next_status_mends_a_leap_of_the_clock(scene, leap):
    scene.feed(status("valley", at=NOW + leap), forecast("valley", NOW + leap), now=NOW + leap)
    scene.feed()
    assert (scene.group("roads").now, view(scene).status.outlook) == (NOW, "unknown")
    scene.feed(status("valley", "icing"))
    assert (view(scene).status.outlook, view(scene).strip) == ("icing", "?" * 24)
    scene.feed(forecast("valley"))
    assert "F" in view(scene).strip


def test_every_fault_and_a_wrong_clock_get_a_banner_until_they_end(served):
    skews = [replace(icing(name), kind="clock_skew", message="It is 10 min ahead.") for name in ("ridge", "valley")]
    faults = [fault("roads", kind) for kind in GROUP_FAULTS]
    served.feed(status("valley"), *skews, *faults)
    client = served.client()
    page = client.get("/stations/roads/valley").text
    assert "Clock skew at Valley and 1 other device in roads." in page
    assert all(f"{title(kind)} in roads." in unescape(page) and "_" not in title(kind) for kind in GROUP_FAULTS)
    served.feed(*(replace(alert, revision=1, end=moment(NOW)) for alert in skews + faults))
    assert 'role="alert"><a' not in client.get("/roads").text


@pytest.mark.parametrize("together", [True, False])
def test_a_removed_device_leaves_the_pages_unless_it_comes_back(scene, together):
    events = []
    for name in ("junk", "back"):
        contact = DeviceStatus(group="roads", device=name, source="station", last_contact=moment(NOW))
        events += [contact, status(name), forecast(name), DeviceRemoved(group="roads", device=name)]
    events.append(status("back"))
    for batch in [events] if together else [[event] for event in events]:
        scene.feed(*batch)
    assert scene.console.database.sql.execute("SELECT type, key FROM latest").fetchall() == [("StationStatus", "back")]


@pytest.mark.parametrize("change", [datetime(2026, 10, 25, 1, tzinfo=UTC), datetime(2026, 3, 29, 1, tzinfo=UTC)])
@pytest.mark.parametrize("hours_after", [-5, 0.5, 5])
def test_the_chart_runs_evenly_through_a_change_of_the_clocks(scene, change, hours_after):
    now = change.timestamp() + hours_after * HOUR
    scene.console.series.write(
        "roads", Readings.of(range(int(now - DAY), int(now), 600), "valley", surface_temp=1.0), []
    )
    scene.feed(status("valley", at=now), forecast("valley", now), now=now)
    group = scene.group("roads")
    chart = temperature_chart(station.station_detail(scene.console, group, "valley"), Display(group))
    lines = {line["name"]: line for line in chart["data"]}
    for name, step in (("Road", 600), ("Road forecast", HOUR)):
        times = map(datetime.fromisoformat, lines[name]["x"])
        assert {(later - earlier).total_seconds() for earlier, later in pairwise(times)} == {step}
    ticks = chart["layout"]["xaxis"]
    assert {text[:5] for text in ticks["ticktext"]} == {"00:00", "12:00"}
    assert {text.split()[-1] for text in ticks["ticktext"]} == {"EET", "EEST"}
    assert len(set(lines[""]["text"])) == len(lines[""]["x"]), "each point's tooltip names its own time"


def test_each_pavement_sensor_is_in_the_answer_and_the_charts(served):
    times = range(int(NOW - 8 * HOUR), int(NOW) + 1, 600)
    deck = Readings.of(times, "bridge", sensor="deck", surface_temp=-1.5, surface_state="ice", grip=0.25)
    lane = Readings.of(times, "bridge", sensor="lane", surface_temp=2.0, freezing_point=-4.0, air_temp=1.0)
    earlier = replace(forecast("bridge", NOW - 2 * HOUR), surface_temp=[-1.0] * 24)
    served.console.series.write("roads", Readings.concat([deck, lane]), [earlier])
    served.feed(bridge("icing"))
    client = served.client()
    answer = client.get("/api/groups/roads/stations/bridge").json()
    rows = {(r["sensor"], r["surface_state"], r["grip"], r["freezing_point"]) for r in answer["readings"]}
    assert rows == {("deck", "ice", 0.25, None), ("lane", None, None, -4.0)}
    assert answer["leads"][0]["error"] == 0.5, "against the coldest sensor"
    figures = re.findall(r"data-figure='(.*?)'", client.get("/stations/roads/bridge").text)
    drawn = {line["name"]: set(line["y"]) for figure in figures for line in json.loads(figure)["data"]}
    expected = {"Road, deck": -1.5, "Road, lane": 2.0, "Freezing point, lane": -4.0, "Air": 1.0, "Grip, deck": 0.25}
    assert drawn == {name: {value} for name, value in expected.items()}

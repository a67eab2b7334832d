import csv
import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import numpy as np
import pytest

from roadwatch.console.database import CONSOLE_FILE, SCHEMA_STEPS
from roadwatch.console.erasure import forget_group
from roadwatch.console.plan.decisions import Choice, decide, record_treatment
from roadwatch.console.plan.log import find_entries, open_warnings
from roadwatch.console.plan.review import review_plans
from roadwatch.console.plan.season import NightKeeper, verification
from roadwatch.console.plan.tonight import tonight
from roadwatch.console.retention import expire
from roadwatch.console.views.paging import Paging
from roadwatch.console.views.roads import roads
from roadwatch.models.pavement.plan_settings import PlanSettings
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.models.pavement.treatment import Dose
from roadwatch.store.database import connect
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.readings import Readings
from tests.console.scene import DAY, HOUR, Scene, status
from tests.pavement.nights import TWO_PM, night_forecast

PLAN = PlanSettings(treat_chance=0.3, watch_chance=0.1, routes={"North": {"length_km": 50}})
SAFE = {"minimum": 4.0, "chance": 0.0}
API = "/api/groups/roads"


def weather(scene, at=TWO_PM, valley=SAFE, valley_status=None, rain=0.0, **north):
    """Frost from 22:00 on North, and a mild night on South, unless told otherwise."""
    scene.edit("roads", plan=PLAN)
    for name, figures in {"bridge": north, "ridge": SAFE, "valley": valley}.items():
        own = valley_status if name == "valley" and valley_status else {}
        scene.feed(status(name, at=at, **own), night_forecast(name, issued=at, **figures), now=at)
        times = np.arange(at - 3 * HOUR, at + 1, 900)
        scene.console.series.write("roads", Readings.of(times, name, precipitation=rain))
    scene.console.results.clear()


def route(scene, name):
    return next(each for each in tonight(scene.console, scene.group("roads")).routes if each.name == name)


def choose(scene, name, **changes):
    return decide(scene.console, scene.group("roads"), [Choice(name, route(scene, name).basis, **changes)], "ann", "")


def log(scene):
    return find_entries(scene.console, scene.group("roads"), None, None, None, Paging()).items


def test_an_officer_confirms_and_changes_the_plan_and_the_log_keeps_what_they_knew(served):
    weather(served)
    client = served.client("ann")
    plan = client.get(f"{API}/plan").json()
    north, south = plan["routes"]
    assert (plan["night"], plan["salt"]) == ("2026-01-13", {"tonnes": {"dry salt": 2.8}, "not_known": []})
    assert "Transport Scotland" in plan["table"] and north["reason"] == "80% chance of ice at Bridge: hoar frost."
    assert (north["proposal"]["latest_start"], south["proposal"]["action"]) == ("2026-01-13T18:00:00Z", "none")
    changed = {"route": "South", "basis": south["basis"], "action": "treat", "rate": 12, "material": "brine"}
    body = {"routes": [{"route": "North", "basis": north["basis"]}, changed], "note": "=A burst main"}
    assert served.client("guest", "viewer").post(f"{API}/plan/decisions", json=body).status_code == 403
    assert client.post(f"{API}/plan/decisions", json=body).status_code == 200
    assert client.get(f"{API}/plan").json()["salt"]["not_known"] == ["South"]
    assert client.post(f"{API}/treatments", json={"route": "North"}).status_code == 200

    weather(served, TWO_PM + 3 * DAY, minimum=-9)
    rows = list(csv.DictReader(io.StringIO(client.get(f"{API}/plan/log.csv").text.removeprefix("\ufeff"))))
    wanted = ("kind", "route", "by", "rate_g_m2", "salt_t", "proposed_action", "minimum_c", "start", "note")
    assert [tuple(row[name] for name in wanted) for row in rows] == [
        ("treatment", "North", "ann", "8.0", "2.8", "treat", "-1.5", "2026-01-13T14:00:00+02:00", ""),
        ("decision", "South", "ann", "12.0", "", "none", "2.0", "2026-01-13T14:00:00+02:00", "'=A burst main"),
        ("decision", "North", "ann", "8.0", "2.8", "treat", "-1.5", "2026-01-13T20:00:00+02:00", "'=A burst main"),
    ]
    assert "not as proposed" in client.get("/tonight/log?first=&last=2026-01-13").text
    assert client.get(f"{API}/plan/log?first=2026-01-14").json()["items"] == []
    first = client.get(f"{API}/plan/log?limit=2").json()
    assert [entry["id"] for entry in client.get(f"{API}/plan/log?cursor={first['next']}").json()["items"]] == [1]
    assert route(served, "North").decision is None, "a new night needs a new decision"


def test_bad_input_and_a_plan_that_has_changed_save_nothing(served):
    weather(served)
    client, seen = served.client(), {name: route(served, name).basis for name in ("North", "South")}

    def post(**south):
        routes = [{"route": "North", "basis": seen["North"]}, {"route": "South", "basis": seen["South"], **south}]
        return client.post(f"{API}/plan/decisions", json={"routes": routes})

    for wrong in ({"rate": -1}, {"actoin": "treat"}, {"passes": 2}, {"start": "2026-01-13T20:00"}):
        assert post(**wrong).status_code == 422, wrong
    for wrong in ({"rate": 5}, {"route": "North"}, {"action": "treat", "start": "2027-01-01T00:00Z"}):
        assert post(**wrong).status_code == 400, wrong
    assert post(route="West").status_code == client.post(f"{API}/treatments", json={"route": "West"}).status_code == 404
    assert client.post(f"{API}/treatments", json={"route": "North", "done": "2030-01-01T00:00Z"}).status_code == 400
    assert client.get("/tonight/verification?last=0001-01-01").status_code == 422
    weather(served, valley={})
    assert (post().status_code, "The proposal for South has changed. Treat: 8" in post().text) == (409, True)
    assert log(served) == []


@pytest.mark.parametrize("path", ["plan/decisions", "treatments"])
def test_of_officers_who_act_at_once_one_succeeds_and_the_rest_are_told_who(served, path):
    weather(served)
    this = {"route": "North", "basis": route(served, "North").basis}
    body = this if path == "treatments" else {"routes": [this]}
    clients = [served.client(f"officer-{number}") for number in range(4)]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda client: client.post(f"{API}/{path}", json=body), clients))
    (entry,) = log(served)
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    assert all(f"{entry.by} acted on North" in answer.text for answer in answers if answer.is_error)


def test_each_crew_hears_the_last_word_on_its_own_routes(notifying):
    asleep = {"send": ["plan"], "quiet_hours": ["09:00", "18:00"]}
    scene, sent_by = notifying(
        north={"send": ["plan"], "routes": ["North"]},
        typo={"send": ["plan"], "routes": ["Nrth"]},
        asleep=asleep,
        duty={},
    )
    weather(scene)
    choose(scene, "South")
    assert [message["to"] for message in sent_by(20)] == ["typo"], "no action wakes nobody"
    choose(scene, "North", action="none")
    choose(scene, "North", dose=Dose("dry salt", 15, 2))
    assert route(scene, "North").told == dict.fromkeys(("north", "typo", "asleep"), "waiting")
    messages = {message["to"]: message for message in sent_by(40)}
    assert route(scene, "North").told == dict.fromkeys(messages, "sent") and len(messages) == 3
    assert messages["north"]["title"] == "roads: tonight's plan: treat 1"
    assert (
        "North: Treat: 2 × 15 g/m² of dry salt, start by 20:00 (10.5 t). By ann at 14:00." in messages["north"]["text"]
    )
    choose(scene, "North", action="none")
    assert ["North: No action" in message["text"] for message in sent_by(60)] == [True] * 3, "standing down is urgent"
    assert ["No route is named 'Nrth'" in message["text"] for message in sent_by(200)] == [True]


@pytest.mark.parametrize(
    ("name", "decided", "later", "says"),
    [
        ("South", {}, {"valley": {}}, "one is now needed"),
        ("South", {}, {"valley_status": {"outlook": "icing"}}, "Ice has formed before"),
        ("South", {}, {"valley_status": {"outlook": "unknown"}}, "no longer be relied on"),
        ("South", {}, {"valley": {"chance": 0.2}}, None),
        ("North", {}, {"minimum": -6}, "more than was planned"),
        ("North", {}, {"rises_at": 4}, "sooner"),
        ("North", {}, {"rises_at": 7}, None),
        ("North", {}, {"chance": 0.2}, None),
        ("North", {"dose": Dose("dry salt", 20)}, {"minimum": -6}, None),
        ("North", {"action": "none"}, {}, None),
        ("North", {"action": "none"}, {"mechanism": "snow"}, "more than was planned"),
    ],
)
def test_a_turn_against_the_plan_is_told_at_once_and_once(notifying, name, decided, later, says):
    scene, sent_by = notifying(duty={"kinds": ["icing"]}, other={"kinds": ["sensor_fault"]})
    weather(scene)
    choose(scene, name, **decided)
    for figures in (later, {"rises_at": 7}, later):  # the forecast wavers
        weather(scene, TWO_PM + HOUR, **figures)
        review_plans(scene.console)
    told = [(message["to"], message["topic"], says in message["text"]) for message in sent_by(0)]
    assert told == [("duty", "plan_warning", True)] * bool(says)
    assert len(open_warnings(scene.console, scene.group("roads"))) == len(log(scene)) - 1 == bool(says)
    choose(scene, name, action="none")
    review_plans(scene.console)
    assert (open_warnings(scene.console, scene.group("roads")), sent_by(HOUR)) == ([], [])


def test_rain_washes_the_salt_off_and_a_repeat_is_advised_until_a_sensor_says_otherwise(notifying):
    scene, sent_by = notifying(duty={})
    mild_frost = {"minimum": -0.5, "rises_at": 1}
    weather(scene, valley=mild_frost)
    record_treatment(scene.console, scene.group("roads"), "South", 4, "ann", "", Dose("dry salt", 20, 2))
    review_plans(scene.console)
    south = route(scene, "South")
    assert (south.proposal.cause, south.salt_left.g_m2, south.awaits_decision, sent_by(0)) == ("salted", 32, False, [])
    weather(scene, TWO_PM + 2 * HOUR, mild_frost, rain=2.0)
    review_plans(scene.console)
    assert (route(scene, "South").proposal.cause, route(scene, "South").salt_left.rain_mm) == ("repeat", 4)
    assert ["By estimate, the salt will not last" in message["text"] for message in sent_by(0)] == [True]
    weather(scene, TWO_PM + 2 * HOUR, mild_frost, {"freezing_point": -9.0}, rain=2.0)
    salt = route(scene, "South").salt_left
    assert (salt.measured, salt.freezing_point, salt.lasts_until > moment(TWO_PM + 12 * HOUR)) == (True, -9, True)
    record_treatment(scene.console, scene.group("roads"), "South", 0, "ann", "")
    assert (route(scene, "South").salt_left, route(scene, "South").proposal.cause) == (None, "likely")


@pytest.mark.parametrize("cause", ["silent worker", "stale"])
def test_no_route_is_called_safe_while_roadwatch_cannot_tell(scene, cause):
    weather(scene)
    if cause == "stale":
        scene.feed(now=TWO_PM + HOUR)
    else:
        scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    assert [route(scene, name).proposal.action for name in ("North", "South")] == ["treat", "watch"]
    assert "Check by other means: Valley (no update since 14:00)" in route(scene, "South").reason


@pytest.mark.parametrize(
    ("members", "minimum", "p_icing", "outlook", "action"),
    [
        (["valley", "span"], 6, 0.0, "clear", "none"),
        (["valley", "span"], 0.5, 0.0, "unknown", "watch"),
        (["valley", "span"], 6, None, "unknown", "watch"),
        (["span"], 6, 0.0, "unknown", "watch"),
    ],
)
def test_a_place_with_no_station_holds_its_route_only_near_freezing(scene, members, minimum, p_icing, outlook, action):
    weather(scene)
    scene.edit("roads", routes={"South": members})
    place = status("span", "unknown", TWO_PM, estimated=True, last_reading=None, p_icing=p_icing, surface_temp=6.0)
    scene.feed(place, night_forecast("span", minimum, 0.0, estimated=True), now=TWO_PM)
    assert roads(scene.console, scene.group("roads")).routes[0].outlook == outlook
    assert route(scene, "South").proposal.action == action


def test_an_order_from_before_noon_stands_if_it_is_to_start_after_noon(scene):
    weather(scene, TWO_PM - 3 * HOUR)
    choose(scene, "North", action="treat", start=moment(TWO_PM + HOUR))
    choose(scene, "South")
    weather(scene)
    assert (route(scene, "North").decision.action, route(scene, "South").decision) == ("treat", None)


def test_earlier_marks_enter_the_log_which_outlives_alerts_but_not_its_group(tmp_path):
    then = time.time() - 200 * DAY
    with closing(connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:8])) as released:
        marks = [(then, then + 4 * HOUR, "Salted", then), (then + 60, then + 60, "", then)]
        released.executemany("INSERT INTO treatments VALUES ('roads', 'North', ?, ?, 'bob', ?, ?, 1)", marks)
    scene = Scene(tmp_path)
    weather(scene)
    expire(scene.console.database, 180 * DAY, 3650 * DAY)
    assert [(e.kind, e.by, e.note, e.marked_hours) for e in log(scene)] == [
        ("unmarked", "bob", "", 0),
        ("treatment", "bob", "Salted", 4),
    ]
    choose(scene, "North")
    expire(scene.console.database, 180 * DAY, 190 * DAY)
    assert [entry.id for entry in log(scene)] == [3]
    forget_group(scene.console.database, "roads")
    assert scene.console.database.sql.execute("SELECT * FROM plan_log").fetchall() == []


def store_night(scene, hours=(0, 23)):
    """On South, ice comes at 02:00 that the afternoon's forecast did not foresee."""
    ahead = np.arange(*hours, 0.5)
    surface = np.where(ahead < 12, 3.0, -1.0)
    readings = Readings.of(TWO_PM + ahead * HOUR, "valley", surface_temp=surface, surface_state="wet")
    scene.console.series.write("roads", readings, [night_forecast("valley", **SAFE)])


def test_a_night_is_verified_once_it_is_over_and_again_when_late_readings_have_come(scene):
    def judged(at):
        weather(scene, at)
        while keeper.record_next():
            pass
        return verification(scene.console, scene.group("roads"), None, None)

    keeper = NightKeeper(scene.console)
    store_night(scene, (0, 10))
    assert (judged(TWO_PM + 10 * HOUR).unjudged, judged(TWO_PM + DAY).unjudged) == (0, 1)
    done = moment(TWO_PM + 11 * HOUR)
    record_treatment(scene.console, scene.group("roads"), "South", 4, "ann", "", Dose("dry salt", 10), done)
    store_night(scene, (10, 23))
    season = judged(TWO_PM + 2 * DAY)
    assert (season.judged, season.unjudged, season.misses[0].night) == (1, 0, date(2026, 1, 13))
    assert [(each.missed, each.g_m2) for each in season.outcomes if each.policy == "logged"] == [(0, 10)]


def test_the_weather_service_is_credited_wherever_its_forecasts_are_used(served):
    weather(served)
    served.edit("roads", pavement=PavementSettings(weather={"service": "open-meteo"}))
    client = served.client()
    for path in ("/roads", "/stations/roads/valley", "/tonight", "/tonight/log"):
        assert '<a href="https://open-meteo.com/"' in client.get(path).text, path

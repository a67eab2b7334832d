"""An alert gives its present state, and its history, in the units and zone that its group has when it is shown."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from roadwatch.console.database import CONSOLE_FILE, OPEN_ENDED, SCHEMA_STEPS
from roadwatch.console.display import Display
from roadwatch.console.views.alerts import alerts_by_id, one_alert, waiting
from roadwatch.store.database import connect
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.readings import Readings
from roadwatch.testing import replay
from tests.console.scene import HOUR, NOW, Scene, driving, icing, status

START = NOW - 2 * HOUR
NBSP = "\N{NO-BREAK SPACE}"


def warning():
    """As the first release wrote it."""
    evidence = {"mechanism": "wet_road", "present": False, "estimated": False, "surface_temp": 2.0, "p_icing": 0.63}
    evidence |= {"first_freeze": moment(NOW + 43 * 60).isoformat(), "as_of": moment(START).isoformat()}
    message = "Valley: the wet road may freeze: a 63% chance within 3 h, freezing at about 22:43 EET. "
    return icing("valley", at=START, message=f"{message}The surface is 2.0 °C.", evidence=evidence)


def ice(at=NOW - HOUR):
    evidence = {"mechanism": "wet_road", "present": True, "surface_temp": -0.2, "as_of": moment(at).isoformat()}
    return icing("valley", "critical", at=START, revision=1, evidence=evidence)


def shown(scene, alert):
    (view,) = alerts_by_id(scene.console, [alert.id])
    return view


def test_an_ongoing_alert_gives_the_road_as_it_is_now_and_its_first_figures_as_history(scene):
    scene.feed(warning(), status("valley", "icing_expected", surface_temp=0.7, first_freeze=moment(NOW + 1800)))
    view = shown(scene, warning())
    assert view.message == f"Valley: freezes about 22:30, 85%, wet road. The surface is 0.7{NBSP}°C."
    (first,) = view.history
    assert first.time == moment(START) and "was 2.0 °C" in first.message and "63%" in first.message


def test_a_disputed_freeze_is_not_given_the_chance_and_temperature_that_leave_it_out(scene):
    reason = "a sensor in doubt reads frozen"
    scene.feed(warning(), status("valley", "icing_expected", reason=reason, surface_temp=4.4, p_freeze=0.13))
    assert shown(scene, warning()).message == f"Valley: ice expected, {reason}."


@pytest.mark.parametrize("together", [True, False])
def test_the_history_has_each_revision_however_they_were_batched(scene, together):
    why = {"ended": "The risk has passed."}
    renamed = replace(ice(), revision=2)
    events = [status("valley"), warning(), ice(), renamed]
    events.append(replace(ice(), revision=3, end=moment(NOW), evidence=ice().evidence | why))
    for batch in [events] if together else [[event] for event in events]:
        scene.feed(*batch)
    view = shown(scene, warning())
    told = [(said.time.timestamp(), said.severity) for said in view.history]
    assert told == [(START, "warning"), (NOW - HOUR, "critical"), (NOW, "passed")]
    assert (view.level, view.worst) == ("passed", "critical")
    assert view.message.startswith("Valley: the risk has passed.")


def test_a_list_has_the_end_of_a_long_history_and_the_alert_itself_has_it_all(scene):
    scene.feed(*(replace(ice(START + 60 * number), revision=number) for number in range(30)))
    _, whole = one_alert(scene.console, scene.console.groups(), ice().id)
    assert len(whole.history) == 30 and shown(scene, ice()).history == whole.history[-5:]


def test_the_engines_alert_for_a_station_with_two_sensors_follows_the_icy_one(scene):
    times = np.arange(NOW - 3 * HOUR, NOW + 1, 600)
    cooling = np.linspace(1, 0, len(times)).round(2)
    air = {"air_temp": cooling, "dew_point": cooling - 2}
    lane = Readings.of(times, "A7", sensor="lane", surface_temp=cooling + 2, surface_state="wet", **air)
    deck = Readings.of(times, "A7", sensor="deck", surface_temp=cooling - 2, surface_state="ice")
    result = replay(Readings.concat([lane, deck]), group="roads")
    scene.feed(*result.revisions, *result.statuses)
    (view,) = waiting(scene.console, scene.group("roads")).shown
    assert view.level == "critical" and view.message.startswith("A7: ice now")
    assert f"The surface at sensor deck is −2.0{NBSP}°C" in view.message


@pytest.mark.parametrize("said", [NOW - HOUR, NOW])
@pytest.mark.parametrize(
    ("outlook", "level"),
    [("icing", "critical"), ("icing_expected", "warning"), ("unknown", "critical"), ("clear", "passed")],
)
def test_an_open_alert_is_as_grave_as_its_road_is_now(scene, outlook, level, said):
    scene.feed(ice(said), status("valley", outlook))
    assert shown(scene, ice()).level == level


def test_an_alert_that_an_earlier_release_stored_follows_a_new_unit_and_zone(tmp_path):
    old, alert = connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:3]), warning()
    row = (alert.id, "roads", "icing", "warning", 1, "valley", "valley", START, OPEN_ENDED, 1, 0, 0, "new", NOW)
    old.execute(f"INSERT INTO alerts VALUES (1{', ?' * 15})", (*row, msgspec.msgpack.encode(alert)))
    old.close()
    scene = Scene(tmp_path)
    scene.feed(ice(), status("valley", "icing", surface_temp=-1.0))
    scene.edit("roads", temperature_unit="F", timezone=ZoneInfo("America/Chicago"))
    view = shown(scene, alert)
    first, second = (said.message for said in view.history)
    assert f"30.2{NBSP}°F" in view.message and "35.6 °F" in first and "14:43 CST" in first and "31.6 °F" in second
    assert "°C" not in first + second and "EET" not in first + second


BAND = {"conditions": {"area": "Zone 30 km/h", "speed": "30-40 km/h"}}
RULE = "In Zone 30 km/h, with a mean speed of over {} but at most {}"
VEHICLES_ALERTS = [
    ("speeding", {"peak": 100.4, "threshold": 80.0}, "Speeding: {} where the limit is {}", (100, 80), (62, 50)),
    ("too_fast_for_conditions", {"speed": 71.0}, "Still at {} after the warning of ice at 5 km/h bend", (71,), (44,)),
    ("driver_risk", {"conditions": RULE.format("30 km/h", "64 km/h")}, f"Watch. {RULE}.", (30, 64), (19, 40)),
    ("emerging_risk", BAND, "Idling in Zone 30 km/h at {}: in 9 of 20", ("30-40",), ("19-25",)),
]


@pytest.mark.parametrize(("kind", "evidence", "text", "kmh", "mph"), VEHICLES_ALERTS)
def test_a_vehicles_alert_follows_the_speed_unit_and_leaves_names_alone(scene, kind, evidence, text, kmh, mph):
    metric, imperial = text.format(*(f"{n} km/h" for n in kmh)), text.format(*(f"{n} mph" for n in mph))
    scene.feed(alert := driving("Ann", NOW, kind, message=metric, evidence=evidence))
    assert shown(scene, alert).message == metric
    scene.edit("vans", speed_unit="mph")
    view = shown(scene, alert)
    assert view.message == imperial
    scene.feed(replace(alert, revision=1, message=view.message, evidence=view.evidence))
    scene.edit("vans", speed_unit="km/h")
    assert shown(scene, alert).message == metric


def test_the_distance_to_ice_follows_the_unit_but_a_stations_name_does_not(scene):
    text = "Risk of ice {} ahead, at A1, 35.2 km (snow). Slow down."
    scene.feed(alert := driving("Ann", NOW, "ice_ahead", message=text.format("3.2 km"), evidence={"distance_km": 3.22}))
    scene.edit("vans", speed_unit="mph")
    assert shown(scene, alert).message == text.format("2.0 miles")


@pytest.mark.parametrize("kind", ["icing", "speeding", "ice_ahead", "driver_risk", "emerging_risk"])
@pytest.mark.parametrize("junk", [None, "x", 1e999, [1], {"speed": 3}, "0001-01-01T00:00:00+14:00"])
def test_an_alert_with_a_devices_own_evidence_keeps_its_words(scene, kind, junk):
    evidence = dict.fromkeys(("as_of", "mechanism", "peak", "distance_km", "conditions"), junk)
    scene.feed(status("valley", at=NOW - 60), alert := replace(icing("valley", evidence=evidence), kind=kind))
    assert shown(scene, alert).message == alert.message


@pytest.mark.parametrize(
    ("zone", "change", "times"),
    [
        ("Europe/Vilnius", datetime(2026, 10, 25, 1, tzinfo=UTC), ["02:45", "03:45 EEST", "03:15 EET", "04:15"]),
        ("Europe/Vilnius", datetime(2026, 3, 29, 1, tzinfo=UTC), ["01:45", "02:45", "04:15", "05:15"]),
        ("Europe/Moscow", datetime(2014, 10, 25, 22, tzinfo=UTC), ["00:45", "01:45 +0400", "01:15 +0300", "02:15"]),
    ],
)
def test_the_zone_is_named_in_the_hour_that_the_clocks_repeat(scene, zone, change, times):
    scene.edit("roads", timezone=ZoneInfo(zone))
    scene.feed(now=change.timestamp())
    display = Display(scene.group("roads"))
    assert [display.time(change.timestamp() + minutes * 60) for minutes in (-75, -15, 15, 75)] == times

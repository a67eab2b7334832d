import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.console.erasure import erase_drivers, forget_group
from roadwatch.console.handling import set_state
from roadwatch.console.retention import expire
from roadwatch.console.views import alerts, fleet, roads, station
from roadwatch.console.views.paging import Paging
from roadwatch.models.driving.score import score
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import SEVERITIES, Quarantined, Rules, RuleText, moment
from tests.console.scene import DAY, HOUR, NOW, Scene, driving, forecast, history, icing, status, trip, vehicle


def test_routes_come_soonest_freeze_first_and_a_station_that_never_reported_is_unknown(scene):
    scene.feed(status("bridge"), status("valley", "icing_expected"), forecast("valley"), forecast("bridge"))
    south, north = roads.roads(scene.console, scene.group("roads")).routes
    assert (south.name, south.headline) == ("South", "Freezes about 03:40, 85%, wet road")
    assert south.strip == ".PFFFFFFFP" + "." * 14
    assert (north.outlook, north.unknown_stations, north.strip[0]) == ("unknown", 1, "?")


def test_a_status_that_the_worker_has_not_kept_up_is_unknown(scene):
    scene.feed(status("valley", at=time.time() - HOUR), forecast("valley", time.time() - HOUR), live=True)
    view = roads.stations(scene.console, scene.group("roads"))["valley"]
    assert (view.status.outlook, view.status.surface_temp, view.strip) == ("unknown", None, "?" * 24)


def test_a_dead_worker_makes_stations_unknown_even_though_the_data_clock_stops_with_it(scene):
    scene.feed(status("valley"))
    assert roads.stations(scene.console, scene.group("roads"))["valley"].status.outlook == "clear"
    scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    assert roads.stations(scene.console, scene.group("roads"))["valley"].status.outlook == "unknown"
    assert "a worker is silent" in scene.console.problems()


def test_past_forecasts_are_judged_only_against_unflagged_readings():
    readings, forecasts = history("valley", days=2)
    stuck = readings.time > NOW - 5 * HOUR
    faulty = {
        "surface_temp": np.where(stuck, 50, readings.column("surface_temp")),
        "flags": np.where(stuck, "surface_temp:stuck", None),
    }
    leads, freezing = station.track_record(forecasts, readings.with_columns(faulty))
    assert [(lead.lead_h, lead.cases) for lead in leads] == [(1, 43), (3, 41), (6, 38), (12, 32), (24, 20)]
    assert all(lead.error == pytest.approx(0.5) and lead.within_band == 1 for lead in leads)
    assert leads[-1].no_change_error == pytest.approx(0, abs=0.01)
    assert (freezing.caught, freezing.missed, freezing.false_alarms) == (4, 1, 0)  # too warm, so an hour late


@given(st.lists(st.tuples(st.sampled_from("atd"), st.integers(0, 3), st.integers(0, 2), st.booleans()), max_size=25))
def test_a_score_equals_that_of_the_last_revisions_less_dismissals(tmp_path_factory, steps):
    scene = Scene(tmp_path_factory.mktemp("score"))
    scene.feed(trip("Ann", NOW - 9 * DAY))
    trips = {}
    for what, slot, revision, flag in steps:
        at = NOW - (slot + 1) * DAY
        event = driving("Ann", at, severity=SEVERITIES[revision], revision=revision)
        if what == "t":
            scene.feed(trip("Ann", at, 30.0 * (revision + 1), ended=flag, revision=revision))
            trips[slot] = max(trips.get(slot, 0), 30.0 * (revision + 1))
        else:
            scene.feed(event)
        if what == "d":
            set_state(scene.console, "vans", event.id, "dismissed" if flag else "new", "boss", "")
        if flag:
            fleet.ranking(scene.console, scene.group("vans"), 30)  # so that later rankings build on a kept one
    group = scene.group("vans")
    stored = alerts.find_alerts(scene.console, [group], alerts.AlertFilter(), Paging()).items
    counts = Counter((alert.kind, alert.severity) for alert in stored if alert.state != "dismissed")
    expected = score(counts, {"braking": 100 + sum(trips.values())})
    assert fleet.ranking(scene.console, group, 30)[0].score == expected
    assert fleet.driver_detail(scene.console, group, "Ann", 30).standing.score == expected


def test_an_acknowledged_alert_waits_again_once_it_grows_worse(scene):
    scene.feed(alert := icing("valley"))
    set_state(scene.console, "roads", alert.id, "acknowledged", "duty", "")
    scene.feed(icing("valley", revision=1))
    assert alerts.waiting(scene.console, scene.group("roads")).count == 0
    scene.feed(icing("valley", "critical", revision=2))
    assert alerts.waiting(scene.console, scene.group("roads")).critical == 1


def test_erasure_leaves_no_byte_of_the_name_and_spares_other_drivers(scene):
    name = "Zebedee Quill"
    for driver, device in ((name, "van-1"), ("Ann", "van-2")):
        rules = Rules(group="vans", time=moment(NOW), driver=driver, rules=[RuleText("At night", 5, 0.9)])
        scene.feed(trip(driver, NOW - DAY, device=device), driving(driver, NOW, device=device), rules)
        scene.feed(vehicle(device, driver))
    scene.feed(Quarantined(group="vans", device="van-1", time=moment(NOW), reason="no time", sample=name))
    set_state(scene.console, "vans", driving(name, NOW).id, "acknowledged", "boss", f"Spoke to {name}")
    assert erase_drivers(scene.console.database, "vans", lambda driver: driver == name) == 5
    assert not any(name.encode() in file.read_bytes() for file in scene.data.glob("console*"))
    assert [(s.driver, s.alerts) for s in fleet.ranking(scene.console, scene.group("vans"), 0)] == [("Ann", 1)]


def test_retention_counts_from_arrival_and_empties_every_table(scene):
    scene.feed(trip("Ann", NOW - 900 * DAY), *(driving("Ann", NOW - 900 * DAY + i) for i in range(600)))

    def rows():
        query = "SELECT (SELECT count(*) FROM alerts), (SELECT count(*) FROM trips), (SELECT count(*) FROM totals)"
        return scene.console.database.sql.execute(query).fetchone()

    expire(scene.console.database, DAY)
    assert rows() == (600, 1, 3)
    expire(scene.console.database, 0)
    assert rows() == (0, 0, 0)
    forget_group(scene.console.database, "vans")
    assert not scene.console.groups()
    with pytest.raises(InputError, match="no group named vans"):
        forget_group(scene.console.database, "vans")


def test_newer_warnings_do_not_push_a_critical_alert_off_the_screen(scene):
    scene.feed(*(icing(f"station-{number}") for number in range(9)))
    scene.feed(icing("station-0", "critical", revision=1))
    shown = alerts.waiting(scene.console, scene.group("roads")).shown
    assert [alert.device for alert in shown] == ["station-0", "station-8", "station-7", "station-6"]

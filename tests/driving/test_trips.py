from collections import Counter

import numpy as np
import pytest

from roadwatch.models.driving.score import PARTS, score
from roadwatch.models.driving.state import ACCELERATION, BRAKING, CARE, COLLISION, CORNERING, SPEEDING
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.store.packing import pack
from roadwatch.stream.fleet import monitor as monitor_module
from roadwatch.stream.fleet.emerging_risk import EmergingRisk
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Quarantined
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import (
    DAY,
    START,
    Seen,
    arriving,
    changed,
    detect,
    drive,
    monitor,
    restored,
    seconds,
    watch,
    without,
)

TWO_STOPS = drive(100, (2, -0.5), (10, 0.1), 500, (2, -0.5), 100, speed=72)


@pytest.fixture
def stints(monkeypatch):
    found = []
    monkeypatch.setattr(EmergingRisk, "observe", lambda self, stint, out: found.append(stint))
    return found


def roster(folder, *lines):
    (folder / "roster.csv").write_text("\n".join(["device,driver,start,end", *lines]))
    return folder / "roster.csv"


def test_a_trip_is_revised_while_it_lasts_and_keeps_a_short_route():
    seen = watch(drive(3600, speed=72))
    assert [trip.revision for trip in seen.events] == list(range(13))
    assert [trip.end is None for trip in seen.events] == [True] * 12 + [False]
    (trip,) = seen.trips
    assert (trip.distance_km, trip.driving_s, trip.max_speed) == pytest.approx((72, 3599, 72), abs=0.1)
    steps = np.diff([lat for lat, _ in trip.route])
    assert 32 <= len(trip.route) <= 65 and steps.min() > 0 and steps.max() < 2.5 * steps.mean()


def test_a_red_light_does_not_end_a_trip_but_parking_does():
    def stop(length):
        return watch(drive(100, (8, -0.2), length, (8, 0.2), 100)).trips

    assert len(stop(120)) == 1
    assert [(round(seconds(trip.start)), round(seconds(trip.end))) for trip in stop(900)] == [(0, 106), (1010, 1115)]


def test_silence_ends_a_trip_and_its_episodes():
    fleet, out = monitor(), Outputs()
    fleet.process(arriving(drive(100, speed_limit=30)), out)
    fleet.advance(START + 600, out)
    assert all(event.end is None for event in out.events)
    fleet.advance(START + 800, out)
    seen = Seen(out.events)
    assert [seconds(event.end) for event in seen.alerts + seen.trips] == [99, 99]


def test_distance_comes_from_the_speedometer_without_gps_and_in_a_tunnel():
    readings = drive(600, speed=54)
    assert watch(without(readings, "lat", "lon")).km == pytest.approx(9, abs=0.05)
    assert watch(changed(readings, slice(200, 400), lat=np.nan, lon=np.nan)).km == pytest.approx(9, abs=0.1)


def test_a_tracker_that_reports_in_bursts_loses_no_distance():
    times = np.arange(3600)
    assert watch(drive(3600, speed=54)[(times % 60 == 0) | (times % 600 > 570)]).km == pytest.approx(54, abs=0.1)


def test_events_and_distance_belong_to_the_driver_that_the_readings_name():
    seen = watch(changed(changed(TWO_STOPS, 0, driver="ann"), 400, driver="bob"))
    assert [alert.driver for alert in seen.alerts] == [trip.driver for trip in seen.trips] == ["ann", "bob"]
    assert seen.km == pytest.approx(watch(TWO_STOPS).km)


def test_a_driver_who_logged_in_yesterday_is_not_blamed_today():
    today = drive(100, (2, -0.5), 20, start=START + 86_400)
    assert watch(Readings.concat([drive(100, driver="ann"), today])).alerts[0].driver is None


def test_a_login_in_the_days_first_reading_counts_although_yesterdays_readings_broke_off_at_speed(tmp_path):
    today = changed(drive(100, (2, -0.5), 20, start=START + 86_400), 0, driver="bob")
    path = roster(tmp_path, "van,cy,2026-01-01T00:00Z,")
    seen = watch(Readings.concat([drive(100, driver="ann"), today]), roster=path)
    assert [trip.driver for trip in seen.trips] == ["ann", "bob"] and seen.alerts[0].driver == "bob"


def test_the_roster_names_the_driver_at_the_events_own_time(tmp_path):
    path = roster(
        tmp_path, "van,bob,2026-01-13T09:05:00Z,", "van,ann,2026-01-13T08:00:00Z,", "bus,cy,2026-01-01T00:00Z,"
    )
    seen = watch(TWO_STOPS, now=START + 86_400, roster=path)
    assert [alert.driver for alert in seen.alerts] == [trip.driver for trip in seen.trips] == ["ann", "bob"]
    assert {alert.driver for alert in watch(changed(TWO_STOPS, 0, driver="dee"), roster=path).alerts} == {"dee"}
    out = Outputs()
    monitor(roster=path).process(arriving(TWO_STOPS), out)
    assert Counter(Readings.concat(out.readings).column("driver")) == {"ann": 300, "bob": 414}


def test_an_episode_ends_with_its_drivers_shift(tmp_path):
    path = roster(tmp_path, "van,ann,2026-01-13T08:00:00Z,", "van,bob,2026-01-13T09:01:00Z,")
    alerts = watch(drive(60, (5, 0.2), 60, speed=60), roster=path, speed_limit=50).alerts
    assert [(alert.driver, alert.severity) for alert in alerts] == [("ann", "warning"), ("bob", "critical")]


def test_nobody_is_blamed_outside_a_shift(tmp_path):
    path = roster(tmp_path, "van,ann,2026-01-13T08:00:00Z,2026-01-13T09:05:00Z")
    assert [alert.driver for alert in watch(TWO_STOPS, roster=path).alerts] == ["ann", None]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("van,bob,2026-01-13T09:00:00Z,", "line 3.*another driver"),
        ("van,,2026-01-14T09:00:00Z,", "line 3.*needs a device, a driver"),
        ("van,bob,2026-01-14T09:00:00Z,2026-01-14T08:00:00Z", "line 3.*before its end"),
        ("van,bob,2026-01-14 09:00:00,", "zone"),
        ("van,bob,14/01/2026 09:00,", "line 3.*Write a roster's times as 2026-01-13 06:00"),
        ("3.56307E+14,bob,2026-01-14T09:00:00Z,", "line 3: device .* is an id that a spreadsheet has rounded"),
    ],
)
def test_a_bad_roster_names_the_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        monitor(roster=roster(tmp_path, "van,ann,2026-01-13T08:00:00Z,2026-01-13T17:00:00Z", line))


def test_what_an_agent_found_counts_once_with_its_trip(stints, tmp_path):
    full = drive(100, (2, -0.5), 100, speed=72, rate=50, sensor=True)
    fleet, out = monitor(roster=roster(tmp_path, "van,ann,2026-01-13T08:00:00Z,")), Outputs()
    alerts = detect(full).revisions
    for alert in alerts + alerts:
        fleet.inform(alert, START + 110, out)
    fleet.process(arriving(full[::50], now=START + 210, detected=True), out)
    fleet.finish(["van"], out)
    seen = Seen(out.events)
    assert [(a.id, a.revision, a.driver, a.late) for a in seen.revisions] == [
        (alerts[0].id, n, "ann", False) for n in (0, 1)
    ]
    assert [stint.alerts for stint in stints] == [("harsh_braking",)]
    assert seen.measured == pytest.approx(dict.fromkeys(["braking", "acceleration", "cornering"], 3.02), abs=0.1)
    assert watch(full[:50], *alerts, now=START + 3600, detected=True).alerts[0].late


def test_stints_add_up_to_the_trip(stints):
    (trip,) = watch(changed(TWO_STOPS, 10, area="Old Town")).trips
    assert [(s.start - START, s.alerts, s.last, s.area) for s in stints] == [
        (0, ("harsh_braking",), False, "Old Town"),
        (300, (), False, "Old Town"),
        (600, ("harsh_braking",), True, "Old Town"),
    ]
    assert sum(stint.distance_km for stint in stints) == pytest.approx(trip.distance_km, abs=0.001)
    assert sum(stint.driving_s for stint in stints) == trip.driving_s
    assert (stints[1].mean_speed, stints[1].speed_counts[7], stints[1].trip) == (pytest.approx(72), 300, trip.id)


def test_a_unit_that_reports_only_its_alerts_gives_each_once_with_trips_and_stints(stints):
    rows = changed(
        drive(900)[[0, 0, 0, 200, 700, 200]], slice(None), adas_alert=["FCW", "HMW", "FCW", "PCW", "X", "PCW"]
    )
    seen = watch(rows)
    assert seen.revisions == detect(rows).revisions
    assert [(a.detail, a.severity) for a in seen.revisions] == [
        ("FCW", "warning"),
        ("HMW", "info"),
        ("PCW", "warning"),
        ("X", "info"),
    ]
    assert [stint.alerts for stint in stints] == [("FCW", "HMW", "PCW"), ("X",)]
    assert seen.measured == {"collision": pytest.approx(9.72, abs=0.05)}


def test_a_slow_trackers_own_alarms_are_taken_and_only_they_count_as_measured():
    slow = drive(3600)[::30]
    assert watch(slow).measured == {}
    assert set(watch(slow, device_alarms=["harsh_cornering"]).measured) == {"cornering"}
    seen = watch(changed(changed(slow, [10, 12], alarm="harsh_braking"), slice(20, 25), alarm="speeding"))
    assert seen.kinds == ["harsh_braking", "harsh_braking", "speeding"]
    assert set(seen.measured) == {"braking", "speeding"}


def test_a_fast_trackers_alarm_does_not_double_what_was_measured():
    assert watch(changed(TWO_STOPS, [101, 613], alarm="harsh_braking")).kinds == ["harsh_braking"] * 2


def test_vehicles_past_the_limit_are_reported(monkeypatch):
    monkeypatch.setattr(monitor_module, "MAX_VEHICLES", 1)
    monkeypatch.setattr("roadwatch.stream.fleet.vehicles.MAX_VEHICLES", 1)
    seen = watch(Readings.concat([drive(60), drive(60, device="bus")]))
    assert [(e.device, e.count) for e in seen.events if isinstance(e, Quarantined)] == [("bus", 60)]
    assert [trip.device for trip in seen.trips] == ["van"]


def test_curitiba_every_30_s_is_not_measured_rather_than_perfect(shared_data, maps):
    readings, _ = read_recording([shared_data / "curitiba"], load_map(maps / "curitiba.toml"))
    full, thin = watch(readings), watch(readings[readings.time % 30 == 0])
    assert sum(kind.startswith("harsh_") for kind in full.kinds) <= len(readings) / 3600
    assert len(full.trips) == len(thin.trips) == 6 and 0.9 * full.km < thin.km < full.km
    result = score(Counter((alert.kind, alert.severity) for alert in thin.alerts), thin.measured)
    assert [part.name for part in result.parts if part.status != "not measured"] == ["speeding"]
    assert (result.status, result.value) == ("not enough data", None)


def test_the_score_is_by_distance_and_surer_with_more_of_it():
    short, long = (
        score({("harsh_braking", "warning"): n}, {"braking": 20.0 * n, "speeding": 20.0 * n}) for n in (2, 200)
    )
    assert short.value == long.value == 77 and long.coach == "braking"
    assert short.low < long.low <= 77 <= long.high < short.high
    assert score({("harsh_braking", "critical"): 2}, {"braking": 40.0, "speeding": 40.0}).value < 77


def test_too_little_driving_gives_no_score():
    result = score({("speeding", "warning"): 1}, {"speeding": 5.0})
    assert (result.status, result.value) == ("not enough data", None)
    assert [part.alerts for part in result.parts if part.status == "not enough data"] == [{"speeding": 1}]


def test_the_parts_bits_follow_the_scores_order():
    bits = {"braking": BRAKING, "acceleration": ACCELERATION, "cornering": CORNERING, "speeding": SPEEDING}
    assert bits | {"collision": COLLISION, "care": CARE} == {name: 1 << place for place, name in enumerate(PARTS)}


@pytest.mark.parametrize("every", [5, 10, 30, 60])
def test_a_slow_tracker_gives_about_the_same_rate_of_speeding(every):
    random = np.random.default_rng(0)
    lengths = np.column_stack([random.uniform(100, 200, 1500), 10 + random.exponential(25, 1500)])
    speed = np.repeat(np.tile([45.0, 60.0], 1500), lengths.ravel().round().astype(int))
    readings = Readings.of(START + np.arange(len(speed)), "van", speed=speed)
    full, thin = (watch(rows, speed_limit=50) for rows in (readings, readings[::every]))
    rates = [len(seen.alerts) / seen.measured["speeding"] for seen in (full, thin)]
    assert rates[1] == pytest.approx(rates[0], rel=0.2)


def test_one_long_episode_on_a_slow_tracker_does_not_stand_for_many():
    readings = drive(600, (5, 0.15), 1200, (5, -0.15), 600, speed=100)
    full, thin = (watch(rows, speed_limit=110) for rows in (readings, readings[::60]))
    assert full.kinds == thin.kinds == ["speeding"]
    assert thin.measured["speeding"] > 0.5 * full.measured["speeding"]


def test_a_drivers_name_leaves_the_saved_state_and_the_others_stay():
    fleet, out, later = monitor(), Outputs(), START + 8 * DAY
    fleet.process(arriving(drive(60, driver="Relieved")), out)
    fleet.process(arriving(drive(60, start=START + 60, device="sold", driver="Retired")), out)
    assert b"Retired" in pack(fleet.snapshot())
    fleet.process(arriving(drive(60, start=later, driver="Present")), out)
    saved = pack(fleet.snapshot())
    assert b"Relieved" not in saved and b"Retired" not in saved

    fleet, out = restored(fleet, monitor()), Outputs()
    fleet.process(arriving(drive(10, (2, -0.6), 20, start=later + 60, north=833)), out)
    assert [alert.driver for alert in Seen(out.events).alerts] == ["Present"]
    assert fleet.snapshot().vehicles.tracks.names == ["Present"]

"""A vehicle is driven, carried, parked or walked with, and only a drive is the driver's. All of it is simulated."""

import numpy as np
import pytest

from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, changed, detect, seconds, watch, without
from tests.driving.journeys import GPS, between, journey
from tests.driving.motion_checks import OFF, POSITIONS, RATES, SLOW_RATES, about, faults, frozen, scaled, seen_in


@RATES
@pytest.mark.parametrize(
    "sensors",
    [(*GPS, "ignition"), (*POSITIONS, "ignition"), (*GPS, "wheel_speed", "rpm"), (*GPS, "rpm", "ignition")],
    ids=" ".join,
)
def test_a_tow_is_the_vehicles_and_the_drives_around_it_are_the_drivers(every, sensors):
    tow = [(300, 105, OFF), (90, 0, OFF), (300, 40, OFF)]
    readings = journey((600, 60), (40, 0), (200, 0, OFF), *tow, (200, 0, OFF), (600, 60), every=every, sensors=sensors)
    seen = seen_in(readings)
    assert [(alert.kind, alert.driver) for alert in seen.alerts] == [("towing", None)]
    assert seen.km == about(20, 2 * every) and max(trip.max_speed for trip in seen.trips) < 66
    assert seen.alerts[0].evidence["distance_km"] == pytest.approx(12, abs=4)


@RATES
@pytest.mark.parametrize("speed", [20, 105])
def test_a_vehicle_that_is_first_seen_on_a_ferry_or_a_truck_has_no_trip(every, speed):
    readings = journey((900, speed, OFF), every=every, sensors=(*GPS, "ignition"))
    seen = seen_in(changed(readings, len(readings) // 2, alarm="harsh_braking"))
    assert (seen.kinds, seen.trips) == (["towing"], [])
    assert seen.alerts[0].evidence["agreed_by"] == ["positions", "gps_speed", "engine"]


def test_an_engine_that_idles_on_a_ferry_drives_nowhere():
    readings = journey((100, 30), (60, 0), (900, 32, OFF), sensors=(*GPS, "wheel_speed", "ignition", "rpm"))
    idling = changed(readings, slice(160, None), ignition=1, rpm=np.random.default_rng(0).normal(800, 10, 900))
    assert seen_in(idling).kinds == ["towing"] and seen_in(idling).km == about(0.85)


@SLOW_RATES
@pytest.mark.parametrize("witness", ["rpm", "wheel_speed"])
def test_an_unwired_ignition_clears_nobody_and_is_a_fault(every, witness):
    readings = journey((60, 0), (600, 100), (90, 0), (600, 50), every=every, sensors=(*GPS, witness))
    seen = seen_in(changed(readings, slice(None), ignition=0))
    assert sorted(seen.kinds) == ["sensor_fault", "speeding"] and faults(seen) == [("ignition", "unwired")]
    assert seen.km == about(25, every)


def test_an_ignition_that_is_never_on_is_found_out_by_the_third_journey():
    seen = seen_in(changed(journey(*[(300, 100), (900, 0)] * 4, every=10), slice(None), ignition=0))
    assert [kind for kind in seen.kinds if kind != "sensor_fault"] == ["towing"] * 2 + ["speeding"] * 2
    assert faults(seen) == [("ignition", "unwired")] and seen.km == about(16.7, 10)


@SLOW_RATES
@pytest.mark.parametrize("end", [303, np.inf])
def test_an_ignition_that_fails_at_speed_is_no_tow(every, end):
    readings = journey((900, 100), (90, 0), (300, 60), every=every, sensors=(*GPS, "ignition"))
    seen = seen_in(changed(readings, between(readings, 300, end), ignition=0))
    assert seen.kinds == ["speeding", "sensor_fault"][: 1 + (end > 400)] and seen.km == about(30.2, every)


@SLOW_RATES
@pytest.mark.parametrize("more", [(), ("ignition",), ("wheel_speed",)], ids=str)
def test_an_electric_vehicle_is_driven_without_rpm(every, more):
    seen = seen_in(changed(journey((30, 0), (600, 100), every=every, sensors=GPS + more), slice(None), rpm=0))
    assert seen.kinds == ["speeding"] and seen.km == about(16.4, every, 100)


@RATES
@pytest.mark.parametrize("sensors", [GPS, POSITIONS], ids=len)
@pytest.mark.parametrize("pause", [0, 120])
def test_a_walk_after_a_drive_is_no_distance(every, sensors, pause):
    seen = seen_in(journey((600, 50), (10 + pause, 0), (2000, 5), every=every, sensors=sensors, noise=3))
    assert (seen.kinds, len(seen.trips)) == ([], 1) and seen.km == about(8.4, every)
    assert seconds(seen.trips[0].end) < 900


def test_a_walk_to_the_shop_and_back_adds_nothing_to_the_next_drive():
    readings = journey((300, 50), (20, 0), (800, 5), (20, 0), (300, 50), every=5, sensors=(*POSITIONS, "speed"))
    turn = np.argmax(between(readings, 720))
    back = {name: 2 * readings.column(name)[turn] - readings.column(name)[turn:] for name in POSITIONS}
    assert seen_in(changed(readings, slice(turn, None), **back)).km == about(8.3)


@SLOW_RATES
@pytest.mark.parametrize("sensors", [GPS, POSITIONS, (*GPS, "ignition"), ("wheel_speed",)], ids=" ".join)
def test_a_jam_at_walking_pace_is_driven(every, sensors):
    seen = watch(
        journey((600, 60), (1200, 5), (600, 60), every=every, sensors=sensors), rules={"idling": {"enabled": False}}
    )
    assert (seen.kinds, len(seen.trips)) == ([], 1) and seen.km == about(21.7, every)


@pytest.mark.parametrize("every", [5, 30, 60])
def test_an_alarm_that_stays_set_is_one_event_even_when_sent_again(every):
    readings = changed(journey((40 * every, 60), every=every), [10, 11, 12, 13, 20], alarm="harsh_braking")
    for rows in (readings, Readings.concat([readings, readings[:15]])):
        assert [seconds(alert.start) for alert in seen_in(rows).alerts] == [10 * every, 20 * every]


@pytest.mark.parametrize("sensors", [GPS, (*GPS, "ignition"), ("ignition",)], ids=len)
def test_an_alarm_from_a_parked_vehicle_is_nothing_but_one_from_a_stop_counts(sensors):
    readings = journey((300, 50), (60, 0), (600, 0, OFF), every=30, sensors=sensors)
    seen = seen_in(changed(readings, [11, 20], alarm="harsh_braking"))
    assert [(seconds(alert.start), alert.evidence["agreed_by"]) for alert in seen.alerts] == [(330, ["tracker"])]


def test_the_agent_finds_the_tows_and_faults_that_the_worker_finds():
    stages = (200, 100), (40, 0), (60, 0, OFF), (200, 90, OFF), (60, 0, OFF), (200, 60)
    readings = scaled(journey(*stages, sensors=(*GPS, "wheel_speed", "ignition")), "wheel_speed", 1.609)
    seen = seen_in(readings)
    assert set(seen.kinds) == {"sensor_fault", "speeding", "towing"}
    assert detect(readings, speed_limit=80).revisions == seen.revisions


def test_the_roster_names_no_driver_for_a_tow_or_a_fault(tmp_path):
    (tmp_path / "roster.csv").write_text("device,driver,start,end\nvan,bob,2026-01-01T00:00Z,")
    readings = scaled(journey((600, 60, OFF), every=10, sensors=(*GPS, "ignition")), "speed", 1.609)
    seen = watch(without(readings, "driver"), roster=tmp_path / "roster.csv")
    assert {alert.kind: alert.driver for alert in seen.alerts} == {"towing": None, "sensor_fault": None}


def test_an_alarm_on_pulling_away_counts_although_the_last_fix_was_at_a_red_light():
    readings = frozen(journey((300, 50), (90, 0), (100, 50), every=10), 340, 390, *GPS)
    assert seen_in(changed(readings, 38, alarm="harsh_acceleration")).kinds == ["harsh_acceleration"]


def test_a_backlog_is_judged_by_what_is_known_of_the_sensors():
    readings = changed(journey((300, 100), (900, 0), (300, 100), every=10), slice(None), ignition=0)
    live = between(readings, 1200)
    readings = changed(readings, live, rpm=2000 + np.arange(live.sum()))
    seen = watch(Readings.concat([readings[live], readings[~live]]), now=START + 1500, speed_limit=80)
    assert "towing" not in seen.kinds and seen.kinds.count("speeding") == 2

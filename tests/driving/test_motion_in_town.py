"""Corners, red lights and trackers' habits must not pass for faults, or cost distance. All of it is simulated."""

import numpy as np
import pytest

from roadwatch.telemetry.readings import Readings
from tests.driving.drives import changed, watch, without
from tests.driving.journeys import GPS, between, journey
from tests.driving.towns import also_in_bends, straight_km, town

SEEDS = range(8)


@pytest.mark.parametrize("every", [30, 60])
def test_a_tracker_that_also_reports_in_bends_has_no_fault(every):
    for seed in SEEDS:
        readings = also_in_bends(town(2400, seed), every)
        seen = watch(readings)
        assert seen.kinds == [] and seen.km == pytest.approx(straight_km(readings), rel=0.05)


@pytest.mark.parametrize("every", [10, 30, 60])
def test_positions_alone_give_the_distance(every):
    drives = [without(town(2400, seed)[::every], "speed", "heading") for seed in SEEDS]
    assert sum(watch(readings).km for readings in drives) == pytest.approx(sum(map(straight_km, drives)), rel=0.05)


def test_a_slow_tracker_that_finds_the_engine_idling_at_red_lights_keeps_its_distance():
    for seed in SEEDS:
        readings = town(2400, seed)[::60]
        speed = readings.column("speed")
        rpm = 800 + 25 * speed + np.arange(len(speed))
        seen = watch(readings.with_columns({"wheel_speed": speed, "rpm": rpm}))
        assert seen.km == pytest.approx(straight_km(readings), rel=0.05)


def test_reports_from_one_red_light_after_another_are_not_idling():
    readings = journey((300, 50), *[(35, 40), (25, 0)] * 9, (300, 50), sensors=(*GPS, "ignition"))
    assert "idling" not in watch(readings[55::60]).kinds
    assert watch(journey((300, 50), (540, 0), sensors=(*GPS, "ignition"))[55::60]).kinds == ["idling"]


@pytest.mark.parametrize("every", [1, 5, 10])
def test_positions_alone_show_the_halt_before_a_tow(every):
    for last_s in range(20, 32, 2):
        stages = (200, 50), (last_s, 18), (20, 0), (40, 0, False), (300, 100, False)
        seen = watch(journey(*stages, every=every, sensors=("lat", "lon", "ignition")), speed_limit=80)
        assert seen.kinds == ["towing"] and seen.km < 3.1


@pytest.mark.parametrize("every", [0.1, 0.5, 1])
@pytest.mark.parametrize("factor", [2.5, 3.6])
def test_a_wrong_unit_does_not_make_the_first_start_harsh(every, factor):
    readings = journey((20, 0), (120, 50), every=every, noise=0.1)
    assert watch(readings.with_columns({"speed": factor * readings.column("speed")})).kinds == ["sensor_fault"]


@pytest.mark.parametrize("every", [10, 20])
def test_wild_speeds_at_a_red_light_are_no_speeding_and_no_distance(every):
    readings = journey((300, 50), (200, 0), (300, 50), every=every, noise=0)
    wild = between(readings, 360, 360 + 3 * every)
    seen = watch(changed(readings, wild, speed=[171, 170, 172]), speed_limit=80)
    assert seen.kinds == [] and seen.km == pytest.approx(8.3, abs=0.3)


def test_the_positions_give_the_distance_while_the_speed_is_wild():
    readings = journey((900, 65), every=20, winding=60, sensors=GPS[:3])
    seen = watch(changed(readings, slice(12, 17), speed=230), speed_limit=80)
    assert seen.km == pytest.approx(straight_km(readings), rel=0.03)


def test_an_adapter_that_is_stuck_is_one_fault_although_the_vehicle_passes_through_its_speed():
    readings = journey((100, 40), *[(150, 70), (100, 40)] * 3, sensors=(*GPS, "wheel_speed", "rpm"))
    assert watch(changed(readings, between(readings, 90), wheel_speed=41, rpm=1500)).kinds == ["sensor_fault"]


def test_braking_shows_after_made_up_values_that_held_steady():
    speed = np.r_[np.full(30, 70), 52, 34, 16, 15, 14]
    seen = watch(Readings.of(town(0, 0).time[: len(speed)], "van", speed=speed, rpm=2500))
    assert seen.kinds == ["harsh_braking"] and seen.km == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize("noise", [1, 2])
def test_a_heading_that_stays_wrong_for_long_is_no_manoeuvre_when_it_comes_back(noise):
    for seed in SEEDS:
        readings = journey((120, 60), noise=noise, seed=seed)
        assert watch(changed(readings, slice(60, 71), heading=[65, *[90] * 9, 65])).kinds == []


def test_a_tunnel_keeps_its_distance_if_the_last_fix_has_already_lost_its_speed():
    readings = journey((300, 70))
    inside, last = between(readings, 100, 160), {name: readings.column(name)[100] for name in ("lat", "lon")}
    seen = watch(changed(readings, inside, speed=0, **last))
    assert seen.km == pytest.approx(5.8, abs=0.1) and seen.measured["braking"] < 4.8


def test_a_short_tunnel_is_not_measured_although_the_speed_is_the_same_at_both_ends():
    readings = journey((300, 70))
    seen = watch(changed(readings, between(readings, 100, 160), lat=np.nan, lon=np.nan, speed=0))
    assert seen.km == pytest.approx(5.8, abs=0.1) and seen.measured["braking"] < 4.8


def test_an_alarm_that_stays_set_is_one_event_although_a_reading_is_lost():
    readings = changed(journey((900, 60), every=30), slice(10, 14), alarm="harsh_braking")
    assert watch(readings[np.r_[:11, 12:30]]).kinds == ["harsh_braking"]


def test_positions_alone_show_brief_speeding():
    assert watch(journey((200, 45), (18, 65), (100, 45), sensors=GPS[:2]), speed_limit=50).kinds == ["speeding"]


@pytest.mark.parametrize(("every", "noise", "winding"), [(1, 5, 0), (5, 5, 0), (30, 1, 30), (60, 1, 30)])
def test_a_wrong_unit_is_no_speeding_before_a_straight_leg_shows_it(every, noise, winding):
    for seed in SEEDS:
        readings = journey((1200, 60 + seed), every=every, noise=noise, winding=winding, sensors=GPS[:3], seed=seed)
        wrong = readings.with_columns({"speed": 1.609 * readings.column("speed")})
        assert watch(wrong, speed_limit=80).kinds == ["sensor_fault"]


def test_wheels_that_stand_at_one_red_light_after_another_are_no_tow():
    sensors = ("lat", "lon", "wheel_speed", "rpm")
    readings = journey((300, 40), *[(35, 50), (25, 0)] * 3, (300, 40), sensors=sensors)[55::60]
    seen = watch(readings)
    assert seen.kinds == [] and seen.km == pytest.approx(straight_km(readings), rel=0.05)


def test_a_slow_tracker_whose_wheels_stand_for_long_is_on_a_ferry():
    readings = journey((300, 40), (60, 0), (1200, 30, False), every=60, sensors=("lat", "lon", "wheel_speed"))
    seen = watch(readings)
    assert seen.kinds == ["towing"] and seen.km < 3.5


@pytest.mark.parametrize(("sensors", "rows"), [(GPS, [20]), (GPS, [20, 21]), (GPS[:2], [20])])
def test_a_slow_tracker_s_jump_out_and_back_adds_no_distance(sensors, rows):
    readings = journey((1200, 60), every=30, sensors=sensors)
    jumped = changed(readings, rows, lat=readings.column("lat")[rows] + 0.014)
    assert watch(jumped).km == pytest.approx(watch(readings).km, abs=0.5)


@pytest.mark.parametrize("sensors", [GPS, (*GPS, "ignition")])
@pytest.mark.parametrize("every", [10, 30])
def test_a_parked_receiver_s_jump_that_comes_with_a_speed_is_no_trip_and_no_tow(every, sensors):
    readings = journey((1800, 0, False), every=every, sensors=sensors)
    row = len(readings) // 2
    seen = watch(changed(readings, row, lat=readings.column("lat")[row] + every * 2.5e-4, speed=12))
    assert seen.kinds == [] and seen.trips == []


def test_a_heading_that_swings_to_both_sides_of_noisy_positions_is_seldom_a_manoeuvre():
    swing = (40 + np.array([11, 39, 43, 15, -11, -40, -44, -16, -2])) % 360
    drives = [changed(journey((120, 45), noise=2, seed=seed), slice(60, 69), heading=swing) for seed in range(40)]
    assert sum(len(watch(readings).alerts) for readings in drives) <= 6


@pytest.mark.parametrize("seconds", [30, 200, 400])
def test_a_tunnel_keeps_its_distance_if_only_the_accelerometer_reports_in_it(seconds):
    readings = journey((700, 70)).with_columns(dict.fromkeys(("accel_x", "accel_y"), np.zeros(700)))
    seen = watch(changed(readings, between(readings, 100, 100 + seconds), **dict.fromkeys(GPS, np.nan)))
    assert len(seen.trips) == 1 and seen.km == pytest.approx(13.6, abs=0.1)

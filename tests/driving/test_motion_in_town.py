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

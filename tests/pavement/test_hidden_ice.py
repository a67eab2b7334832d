"""Broken or late sensors that could hide an icy road, or invent one."""

import numpy as np
import pytest

from tests.pavement.roads import HOUR, SAFE, alerts, delivered, measured, monitor_for, outlooks, road, together, watch

NIGHT = [(0, 6.4), (4, 6), (13, -2), (16, -3)]


def steady(level, seed=0):
    return measured([(0, level), (1, level)], noise=0.08, seed=seed)


def stops_at(value, hour, course, flicker=0.0):
    return lambda hours: np.where(hours < hour, course(hours), value + flicker * (np.arange(len(hours)) % 2))


def severities(out):
    return {alert.severity for alert in alerts(out, "icing")}


@pytest.mark.parametrize("minutes", [5, 30, 60])
@pytest.mark.parametrize(("resolution", "flicker"), [(1, 0), (0.5, 0), (0.1, 0.1)])
def test_air_that_cools_to_a_stopped_sensors_value_does_not_clear_it(minutes, resolution, flicker):
    surface = stops_at(0, 4, measured(NIGHT, resolution), flicker)
    out = watch(road(16, surface, minutes=minutes, air_temp=measured(NIGHT, resolution, seed=1), surface_state="wet"))
    assert [fault.end for fault in alerts(out, "sensor_fault")] == [None]
    assert "critical" not in severities(out)
    assert not SAFE & set(outlooks(out, after=4).values())


@pytest.mark.parametrize("air", [steady(5, seed=1), None])
def test_one_zero_from_an_hourly_station_raises_nothing(air):
    surface = lambda hours: np.where(hours == 5, 0, steady(4.2)(hours))  # noqa: E731
    assert not alerts(watch(road(9, surface, minutes=60, air_temp=air, dew_point=None, surface_state="wet")), "icing")


@pytest.mark.parametrize(("state", "is_stuck"), [("wet", True), ("slush", False)])
def test_only_melting_explains_a_surface_that_has_always_read_zero_under_mild_air(state, is_stuck):
    out = watch(road(6, 0.0, air_temp=steady(6), surface_state=state))
    assert bool(alerts(out, "sensor_fault")) == is_stuck
    assert (outlooks(out)[3] == "icing") != is_stuck


def test_a_lone_surface_that_leapt_and_then_stopped_is_doubted_from_where_it_was():
    surface = stops_at(22, 4, measured(NIGHT))
    out = watch(road(16, surface, minutes=60, air_temp=None, dew_point=None, surface_state="wet"))
    assert not SAFE & set(outlooks(out, after=11).values())


@pytest.mark.parametrize("state", ["dry", None])
def test_snowfall_just_above_freezing_is_not_clear_unless_a_sensor_sees_it_melt(state):
    snowing = {"precipitation_type": "snow", "precipitation": 2.0}
    assert not SAFE & set(outlooks(watch(road(4, steady(2.5), surface_state=state, **snowing)), after=0.25).values())
    assert outlooks(watch(road(4, steady(2.5), surface_state="wet", **snowing)))[4] == "clear"


@pytest.mark.parametrize("state", ["dry", "salted"])
def test_a_frozen_road_with_reduced_grip_is_not_safe(state):
    shown = set(outlooks(watch(road(2, steady(-1.5), surface_state=state, grip=0.45))).values())
    assert shown in ({"unknown"}, {"icing_expected"})


def test_ice_on_a_mild_road_with_good_grip_is_only_doubted():
    state = lambda hours: np.where(hours == 2, "ice", "dry").tolist()  # noqa: E731
    out = watch(road(4, steady(2.5), surface_state=state, grip=0.82))
    assert not alerts(out, "icing")
    assert outlooks(out)[2] == "unknown"


def test_a_freezing_point_that_does_not_change_stops_vouching_for_a_wet_road():
    stuck, working = (watch(road(10, steady(-3), surface_state="wet", freezing_point=p)) for p in (-15.0, (-15, -12)))
    assert set(outlooks(stuck, after=7).values()) == {"unknown"}
    assert set(outlooks(working).values()) == {"clear"}


@pytest.mark.parametrize("late_hours", [3.3, 5])
def test_a_wet_road_that_has_frozen_since_its_late_reading_is_not_safe(late_hours):
    course = [(0, 6), (14, 6), (21, 0), (24, -2)]
    readings = road(24, measured(course), surface_state="wet")
    assert not SAFE & set(outlooks(delivered(readings, readings.time + late_hours * HOUR), after=21).values())


@pytest.mark.parametrize(("name", "hours"), [("deck", 0.5), (None, 3)])
def test_a_sensor_that_falls_silent_on_ice_does_not_leave_its_station_clear(name, hours):
    lane = road(10, steady(4), sensor="lane", surface_state="wet")
    icy = road(hours, steady(-1), sensor=name, surface_state="ice", air_temp=None, dew_point=None)
    out = watch(together(lane, icy))
    assert not SAFE & set(outlooks(out).values())
    assert not any("has passed" in alert.message for alert in alerts(out, "icing"))


@pytest.mark.parametrize("minutes", [5, 60])
@pytest.mark.parametrize("sensors", [[None], ["lane", "deck"]])
def test_a_logger_that_repeats_all_of_its_values_is_doubted_before_its_road_freezes(minutes, sensors):
    hung = {"air_temp": stops_at(5.3, 5, measured(NIGHT, seed=1)), "dew_point": None, "surface_state": "wet"}
    roads = [road(14, stops_at(5.1, 5, measured(NIGHT)), minutes=minutes, sensor=name, **hung) for name in sensors]
    shown = outlooks(watch(together(*roads)))
    assert shown[5] == "clear"
    assert not SAFE & {outlook for hour, outlook in shown.items() if hour >= 10.5}


def test_another_stations_second_sensor_is_no_witness_for_a_lone_stopped_one():
    lone = road(12, stops_at(5.1, 5, measured(NIGHT)), air_temp=None, dew_point=None, surface_state="wet")
    far = [road(12, steady(9), "b", sensor=name, lat=50.0) for name in ("lane", "deck")]
    assert not SAFE & set(outlooks(watch(together(lone, *far)), after=10.5).values())


def test_a_dull_day_in_whole_degrees_stays_clear():
    assert set(outlooks(watch(road(14, 4.0, air_temp=5.0, dew_point=None))).values()) == {"clear"}


def test_a_silent_stations_ice_is_dated_by_its_last_reading():
    readings = road(1, steady(-2), surface_state="ice")
    *_, alert = alerts(watch(readings, until=readings.time[-1] + 3 * HOUR), "icing")
    assert "ice may remain (ice reported by the sensor until 17:00 UTC" in alert.message


def test_an_imported_fault_or_silence_is_revised_once_if_it_lasts_into_live_data():
    broken, gone = road(12, 0.0, air_temp=steady(13)), road(2, steady(5), "gone")
    monitor = monitor_for()
    imported = watch(together(broken[:25], gone), monitor)
    monitor.snapshot().await_live_readings(broken.time[24])
    live = watch(broken[26:], monitor)
    for kind in ("sensor_fault", "device_silent"):
        (opened,), (revised,) = alerts(imported, kind), alerts(live, kind)
        assert (revised.id, revised.revision, revised.end) == (opened.id, 1, None)

"""A broken sensor neither hides ice nor raises a false alarm, and a sound one is left alone. The data is simulated."""

from itertools import pairwise

import numpy as np
import pytest

from roadwatch.telemetry.events import StationStatus
from tests.pavement.roads import SAFE, alerts, flags, hours_in, measured, of_type, outlooks, road, together, watch

SENSORS = pytest.mark.parametrize(("minutes", "resolution"), [(2, 0.01), (10, 0.1), (30, 0.5), (15, 5 / 9), (60, 1)])
COOLING = [(0, 7), (3, 5.2), (6, 2), (9, -0.5), (11, -1.5)]
NO_PLACE = {"lat": None, "lon": None}


def critical(out):
    return [alert for alert in alerts(out, "icing") if alert.severity == "critical"]


def faults(out, sensor="surface_temp"):
    return [alert for alert in alerts(out, "sensor_fault") if alert.evidence["sensor"] == sensor]


def weather(course, resolution=0.1, spread=2):
    dew_point = [(hours, degrees - spread) for hours, degrees in course]
    return {"air_temp": measured(course, resolution, seed=1), "dew_point": measured(dew_point, resolution, seed=2)}


def neighbours(hours, course, **fields):
    return [
        road(hours, measured(course, seed=2 + n), f"n{n}", lat=55 + n / 20, **weather(course), **fields)
        for n in range(1, 5)
    ]


@SENSORS
@pytest.mark.parametrize("flickers", [False, True])
def test_a_surface_that_sticks_while_the_air_cools_is_never_safe_again(minutes, resolution, flickers):
    def stuck(hours):
        flicker = flickers * (resolution <= 0.1) * resolution * (np.arange(len(hours)) % 3 - 1)
        return (measured(COOLING, resolution, 0)(np.minimum(hours, 3)) + flicker).round(2)

    out = watch(road(11, stuck, minutes=minutes, surface_state="wet", **weather(COOLING, resolution), **NO_PLACE))
    assert outlooks(out)[1] == "clear"
    assert not SAFE & set(outlooks(out, after=6).values())
    assert not [alert for alert in faults(out) if alert.end]


def test_a_stuck_surface_is_doubted_by_its_neighbours_where_it_has_no_air_sensor():
    stuck = road(7, lambda h: measured(COOLING)(h) * (h < 3) + 5.2 * (h >= 3), air_temp=None, dew_point=None)
    assert not SAFE & set(outlooks(watch(together(stuck, *neighbours(7, COOLING))), after=5.5).values())


@SENSORS
def test_a_stuck_surface_with_nothing_to_check_it_is_doubted_before_the_road_can_freeze(minutes, resolution):
    def stuck(hours):
        return measured(COOLING, resolution, 0)(np.minimum(hours, 5))

    alone = {"air_temp": None, "dew_point": None, **NO_PLACE}
    out = watch(road(11, stuck, minutes=minutes, surface_state="wet", **alone))
    assert outlooks(out)[2] == "clear"
    assert not SAFE & set(outlooks(out, after=8.25).values())


@pytest.mark.parametrize("resolution", [0.5, 5 / 9, 1])
@pytest.mark.parametrize("minutes", [10, 60])
def test_a_coarse_sensor_on_a_still_day_has_no_fault(minutes, resolution):
    still = [(0, 5.1), (18, 5.2), (26, 8)]
    out = watch(road(26, measured(still, resolution), minutes=minutes, **weather(still, resolution, 3)))
    assert not flags(out).any()
    assert set(outlooks(out).values()) == {"clear"}


@SENSORS
@pytest.mark.parametrize("level", [7, 12])
def test_one_zero_on_a_mild_wet_road_raises_nothing(minutes, resolution, level):
    mild = [(0, level), (5, level)]
    readings = road(5, measured(mild, resolution), minutes=minutes, surface_state="wet", **weather(mild), **NO_PLACE)
    readings.columns["surface_temp"][len(readings) // 2] = 0
    out = watch(readings)
    assert not alerts(out, "icing") + faults(out)
    assert outlooks(out)[5] == "clear"


def test_one_warm_spike_does_not_clear_a_frozen_road():
    readings = road(3, measured([(0, -2), (3, -2)]), surface_state="wet", **weather([(0, -2), (3, -2)]))
    readings.columns["surface_temp"][6] = 3
    assert set(outlooks(watch(readings)).values()) == {"icing"}


@pytest.mark.parametrize("minutes", [5, 60])
@pytest.mark.parametrize(("air", "works_for"), [(13, 0), (9, 0), (8, 2)])
def test_a_sensor_that_stops_at_zero_in_mild_air_is_a_fault_that_does_not_pass(minutes, air, works_for):
    mild = [(0, air), (16, air - 3)]

    def surface(hours):
        return np.where(hours < works_for, measured(mild)(hours), -0.01)

    out = watch(road(16, surface, minutes=minutes, surface_state="wet", **weather(mild), **NO_PLACE))
    assert not critical(out)
    assert [alert.end for alert in faults(out)] == [None]
    assert not SAFE & set(outlooks(out, after=works_for).values())


def test_a_real_fall_to_freezing_is_believed_at_its_second_reading():
    shower = [(0, 4), (1.8, 4), (1.9, -1), (3, -2)]
    out = watch(road(3, measured(shower), surface_state="wet", **weather([(0, 1), (3, 0)])))
    assert [outlooks(out)[hour] for hour in (2.25, 3)] == ["icing", "icing"]
    assert outlooks(out)[2] not in SAFE
    assert not faults(out)


def test_a_road_that_stays_frozen_under_a_warm_front_is_believed():
    out = watch(road(6, measured([(0, -4), (6, -1)]), surface_state="wet", **weather([(0, -3), (6, 8)])))
    assert outlooks(out)[6] == "icing"
    assert not faults(out)


def test_a_mended_sensor_passes_its_checks_again():
    course = [(0, 12), (20, 4)]

    def surface(hours):
        return np.where(hours < 11, 12.3, measured(course)(hours))

    out = watch(road(20, surface, surface_state="dry", **weather(course, spread=6)))
    opened, closed = faults(out)
    assert (opened.evidence["check"], hours_in(closed.end) > 11) == ("stuck", True)
    assert outlooks(out)[20] == "clear"


@pytest.mark.parametrize("offset", [3, 6])
@pytest.mark.parametrize("alone", [False, True])
def test_a_surface_that_jumps_to_a_warm_offset_is_not_safe_when_the_road_freezes(offset, alone):
    def surface(hours):
        return (measured(COOLING)(hours) + offset * (hours >= 2)).round(1)

    others = [] if alone else neighbours(11, COOLING, surface_state="wet")
    out = watch(together(road(11, surface, surface_state="wet", **weather(COOLING)), *others))
    assert not SAFE & set(outlooks(out, after=8.25).values())


def test_a_surface_that_is_too_cold_for_its_air_and_its_neighbours_is_a_fault():
    mild = [(0, 6), (8, 5)]
    drifting = road(8, measured([(0, 6), (3, 1), (8, -1)]), surface_state="wet", **weather(mild))
    out = watch(together(drifting, *neighbours(8, mild)))
    assert [(alert.device, alert.evidence["check"]) for alert in faults(out)] == [("a", "offset")]
    assert not critical(out)


def test_a_hilltop_that_is_as_cold_as_its_air_is_believed():
    cold = [(0, -1), (5, -2)]
    out = watch(
        together(road(5, measured(cold), surface_state="wet", **weather(cold)), *neighbours(5, [(0, 6), (5, 5)]))
    )
    assert outlooks(out)[5] == "icing"
    assert not faults(out)


@pytest.mark.parametrize("minutes", [5, 30])
@pytest.mark.parametrize(
    "water",
    [
        {"precipitation_type": lambda h: np.where((h >= 1) & (h < 2), "snow", "none")},
        {"precipitation": lambda h: np.where((h >= 1) & (h < 2), 1.0, 0)},
        {"freezing_point": lambda h: np.where(h < 8, -1 - h / 10, np.nan)},
    ],
    ids=["snow", "a gauge", "a freezing point"],
)
def test_a_state_that_stays_dry_under_water_is_a_fault_until_it_responds(minutes, water):
    out = watch(
        road(20, (-3.0, -6.0), minutes=minutes, surface_state=lambda h: np.where(h == 18, "moist", "dry"), **water)
    )
    assert faults(out, "surface_state")[0].evidence["check"] == "stuck"
    assert not SAFE & {outlook for hours, outlook in outlooks(out).items() if 3 <= hours <= 18}
    assert flags(out)[-1] is None


def test_a_dry_report_is_not_trusted_while_all_the_neighbours_are_icy():
    cold = [(0, -2), (3, -3)]
    dry = road(3, measured(cold), surface_state="dry", **weather(cold))
    for state, outlook in (("ice", "icing_expected"), ("dry", "cold_dry")):
        assert outlooks(watch(together(dry, *neighbours(3, cold, surface_state=state))))[3] == outlook


@pytest.mark.parametrize(
    ("surface", "fields", "shown"),
    [
        (2.5, {"surface_state": "snow", "precipitation_type": "snow", "grip": 0.3}, "icing"),
        (1.5, {"surface_state": "slush"}, "icing"),
        (1.5, {"surface_state": "slush", "grip": 0.7}, "icing_expected"),
        (4.5, {"surface_state": "snow"}, "unknown"),
        (-4.0, {"surface_state": "dry", "grip": 0.25}, "icing"),
        (-4.0, {"surface_state": "dry", "grip": 0.8}, "cold_dry"),
        (-4.0, {"surface_state": "dry", "grip": 0.0}, "cold_dry"),
        (8.0, {"surface_state": "wet", "grip": 0.25}, "unknown"),
        (-1.0, {"surface_state": "salted"}, "clear"),
        (-8.0, {"surface_state": "salted"}, "icing_expected"),
        (-1.0, {"surface_state": "salted", "precipitation_type": "rain"}, "icing"),
        (-4.0, {"surface_state": "salted", "freezing_point": -2.0}, "icing"),
        (-3.0, {"surface_state": "ice_watch"}, "icing_expected"),
    ],
)
def test_the_state_the_grip_and_salt_decide_together(surface, fields, shown):
    out = watch(road(1, (surface, surface + 0.2), **fields))
    assert outlooks(out)[1] == shown
    assert bool(critical(out)) == (shown == "icing")


@pytest.mark.parametrize(("sensor", "value"), [("surface_state", "ice"), ("grip", 0.2)])
def test_a_sensor_that_finds_ice_on_a_warm_road_calls_out_no_truck_when_it_cools(sensor, value):
    out = watch(
        road(9, lambda h: np.interp(h, [0, 4, 9], [12, 10, 2]).round(1), **{"surface_state": "dry", sensor: value})
    )
    assert [alert.evidence["check"] for alert in faults(out, sensor)] == ["contradicted"]
    assert not critical(out)


def test_a_freezing_point_that_rain_does_not_raise_is_not_believed():
    out = watch(road(5, (-2.0, -3.0), surface_state="wet", precipitation_type="rain", freezing_point=-15.0))
    assert [outlooks(out)[hour] for hour in (1, 5)] == ["clear", "icing"]
    assert faults(out, "freezing_point")


def test_a_statuss_figures_agree_with_each_other():
    state = lambda h: np.where(h < 4, "wet", "dry")  # noqa: E731
    statuses = of_type(
        watch(road(30, lambda h: (1.5 + 2 * np.cos(h / 3.82)).round(1), surface_state=state)), StationStatus
    )
    assert any(status.first_freeze for status in statuses)
    for status in statuses:
        if status.first_freeze:
            assert 0 <= hours_in(status.first_freeze) - hours_in(status.time) <= 12
            assert status.p_freeze >= 0.5
        assert status.surface_state == "wet" or "wet road" not in status.reason


def test_a_warning_is_revised_when_its_time_of_freezing_passes():
    out = watch(road(8, measured([(0, 0.3), (2, 0.4), (8, 6)], noise=0), surface_state="wet"))
    revisions = alerts(out, "icing")
    promises = [(a, b) for a, b in pairwise(revisions) if "freezing at about" in a.message]
    assert promises
    for said, revised in promises:
        promised, as_of = (np.datetime64(t[:19]) for t in (said.evidence["first_freeze"], revised.evidence["as_of"]))
        assert as_of - promised <= np.timedelta64(15, "m")
    assert "no longer expected" in revisions[-1].message


@pytest.mark.parametrize(("between", "shown"), [(-8, "unknown"), (6, "cold_dry")])
def test_snow_that_a_lone_sensor_stops_reporting_is_doubted_until_a_thaw(between, shown):
    course = [(0, -8), (4, -8), (12, between), (20, between), (28, -8), (36, -9)]
    state = lambda hours: np.where(hours < 4, "snow", "dry").tolist()  # noqa: E731
    wavy = lambda hours: measured(course)(hours) + (0.4 * np.sin(hours)).round(1)  # noqa: E731
    assert outlooks(watch(road(36, wavy, surface_state=state)))[36] == shown

"""Speed limits, from tags to the matcher's answer. The maps are generated and the drives simulated."""

from math import inf, nan
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from roadwatch.models.roads.limits import CORRECTED, DEFAULT, NO_SOURCE, TAGGED, VEHICLE_CLASSES, LimitPolicy
from roadwatch.telemetry.errors import InputError
from tests.roads.maps import MONDAY, drive, network_of, settled, way

ROAD = [(0, 0), (3000, 0)]
LONDON = LimitPolicy(ZoneInfo("Europe/London"))
NIGHTS = {"maxspeed": 50, "maxspeed__conditional": "30 @ (22:00-06:00)"}


def answer(tags, vehicle="car", backward=False, hour=12, policy=LONDON):
    """At an hour, in UTC, counted from a Monday in January."""
    readings = drive([(100, 0), (200, 0)][:: -1 if backward else 1], start=MONDAY + 3600 * hour)
    return settled(network_of([way(1, ROAD, **tags)]), readings, policy, vehicle_class=VEHICLE_CLASSES.index(vehicle))[
        0
    ]


def assert_limit(match, expected):
    assert match["limit"] == pytest.approx(expected, abs=0.1, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("50", 50), ("50 km/h", 50), ("30 mph", 48.3), ("30MPH", 48.3), ("10 knots", 18.5), ("none", inf)],
        *[("DE:urban", 50), ("DE:motorway", inf), ("RU:urban", 60), ("DE:zone:30", 30), ("GB:zone20", 32.2)],
        *[("50;70", 70), ("walk", 15), ("50;signals", nan), ("signals", nan), ("XX:urban", nan), ("0", nan)],
        *[("-5", nan), ("50 m", nan), ("fast", nan)],
    ],
)
def test_a_limit_is_read_as_tagged(text, expected):
    assert_limit(answer({"maxspeed": text}), expected)


@pytest.mark.parametrize(
    ("tags", "vehicle", "backward", "expected"),
    [
        ({}, "car", False, nan),
        ({"maxspeed__advisory": 30, "maxspeed__type": "sign"}, "car", False, nan),
        ({"maxspeed__type": "GB:nsl_dual"}, "car", False, 112.7),
        ({"maxspeed": 60, "maxspeed__forward": 80}, "car", False, 80),
        ({"maxspeed": 60, "maxspeed__forward": 80}, "car", True, 60),
        ({"maxspeed__backward": 40}, "car", False, nan),
        ({"maxspeed": 100, "maxspeed__hgv": 80}, "truck", False, 80),
        ({"maxspeed": 100, "maxspeed__hgv": 80}, "van", False, 100),
        ({"maxspeed__hgv": 80, "maxspeed__hgv__backward": 40}, "truck", True, 40),
        ({"maxspeed": 100, "maxspeed__psv": 70}, "bus", False, 70),
        ({"maxspeed": 80, "maxspeed__lanes": "100||60"}, "car", False, 100),
    ],
)
def test_the_most_specific_tag_applies(tags, vehicle, backward, expected):
    assert_limit(answer(tags, vehicle, backward), expected)


@pytest.mark.parametrize(
    ("condition", "limits"),
    [
        ("30 @ (22:00-06:00)", {5.9: 30, 6: 50, 22: 30, 6 * 24 + 23: 30}),
        ("30 @ 22:00-06:00", {1: 30, 12: 50}),
        ("30 @ (Mo-Fr 07:00-09:00, 15:00-17:00)", {8: 30, 12: 50, 16: 30, 5 * 24 + 8: 50}),
        ("30 @ (Mo-Fr 07:00-17:00; We 07:00-12:00)", {14: 30, 2 * 24 + 14: 50}),
        ("30 @ (Mo-Fr 07:00-17:00; Tu off)", {14: 30, 24 + 14: 50}),
        ("30 @ (Mo 07:00-09:00, Sa,Su 10:00-12:00)", {8: 30, 11: 50, 6 * 24 + 11: 30}),
        ("30 @ Sa-Mo; 70 @ (Mo 10:00-11:00)", {9: 30, 10.5: 70, 30: 50}),
        ("30 @ wet", {12: 50}),
        ("30 @ (Mo-Fr 07:00-17:00; SH off)", {12: 50}),
        ("70 @ (22:00-06:00 AND dry)", {23: 70, 12: 50}),
        ("none @ (20:00-06:00)", {21: inf, 12: 50}),
        ("30 @", {12: 50}),
    ],
)
def test_a_conditional_limit_lowers_the_limit_only_when_it_surely_holds(condition, limits):
    tags = {"maxspeed": 50, "maxspeed__conditional": condition}
    assert {hour: answer(tags, hour=hour)["limit"] for hour in limits} == limits


def test_a_higher_limit_at_night_does_not_lift_a_trucks_own():
    tags = {"maxspeed": 100, "maxspeed__hgv": 80, "maxspeed__conditional": "130 @ (19:00-06:00); 60 @ (08:00-09:00)"}
    assert [answer(tags, "truck", hour=hour)["limit"] for hour in (2, 8.5)] == [80, 60]


def test_hours_are_local_with_summer_time():
    assert [answer(NIGHTS, hour=24 * day + 21.5)["limit"] for day in (0, 182)] == [50, 30]


def test_with_no_time_zone_a_timed_limit_needs_to_hold_in_any_likely_one():
    assert [answer(NIGHTS, hour=hour, policy=LimitPolicy())["limit"] for hour in (22.5, 25, 29)] == [50, 30, 50]


@pytest.mark.parametrize(
    ("tags", "corrections", "expected", "source"),
    [
        ({}, {}, 70, DEFAULT),
        ({"highway": "service"}, {}, nan, NO_SOURCE),
        ({"maxspeed": "signals"}, {}, nan, NO_SOURCE),
        ({"maxspeed": 50}, {0: 20, 2: 20}, 50, TAGGED),
        (NIGHTS, {0: 20, 1: 60, 2: 20}, 60, CORRECTED),
    ],
)
def test_defaults_fill_gaps_and_corrections_come_first(tags, corrections, expected, source):
    match = answer(tags, policy=LimitPolicy(defaults={"primary": 70}, corrections=corrections))
    assert_limit(match, expected)
    assert match["limit_source"] == source


def test_a_default_for_no_kind_of_road_is_refused():
    with pytest.raises(InputError, match="'highway' is not a kind of road"):
        LimitPolicy(defaults={"highway": 100})


@pytest.mark.parametrize(("tags", "expected"), [({"maxspeed": 80}, 80), ({}, nan)])
def test_between_two_roads_the_higher_limit_applies(tags, expected):
    network = network_of([way(1, ROAD, maxspeed=30), way(2, [(0, 12), (3000, 12)], **tags)])
    for match in settled(network, drive([(0, 5), (300, 5)], kmh=25)):
        assert_limit(match, expected)


@pytest.mark.parametrize("every", [1, 10])
def test_a_lawful_driver_keeps_the_limit_beside_a_slower_road_and_under_a_flyover(every):
    links = [way(10 + x, [(x, 0), (x, 10)], "service") for x in (1000, 2000)]
    fast, slow = ([(x, y) for x in range(0, 3001, 1000)] for y in (0, 10))
    flyover = way(3, [(300, -100), (700, 100)], maxspeed=30, bridge="yes")
    network = network_of([way(1, fast, "tertiary", maxspeed=70), way(2, slow, maxspeed=40), flyover, *links])
    for seed in range(20):
        assert not (settled(network, drive(ROAD, 70, every, error=6, seed=seed))["limit"] < 70).any()


def test_a_position_that_leaps_far_aside_keeps_its_road_but_has_no_limit():
    readings = drive(ROAD)
    readings["lat"][50:54] += 0.0004  # 44 m
    matches = settled(network_of([way(1, ROAD, maxspeed=50)]), readings)
    assert set(matches["way_id"]) == {1}
    assert np.flatnonzero(np.isnan(matches["limit"])).tolist() == [50, 51, 52, 53]


def test_a_speeder_is_not_excused_by_a_faster_road_well_apart():
    network = network_of([way(1, ROAD, "residential", maxspeed=30), way(2, [(0, 35), (3000, 35)], maxspeed=90)])
    assert np.mean(settled(network, drive(ROAD, 70, error=4))["limit"] == 30) > 0.95

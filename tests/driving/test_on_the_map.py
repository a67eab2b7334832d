"""Trips, ice, tunnels and ferries on the road map, and the same results however the readings come."""

from itertools import pairwise

import numpy as np
import pytest

from roadwatch.models.driving.geometry import offset
from roadwatch.stream.fleet.places import ROUTE_POINTS
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, Seen, arriving, changed, drive, hazard, monitor, place, restored, watch
from tests.driving.streets import along, mapped_monitor, street, watch_on, write_streets

STAIRS = [(200 * (step // 2), 200 * ((step + 1) // 2)) for step in range(41)]  # 8 km, with a corner every 200 m
HAIRPIN = [(20_000, 0), (20_000, 4000), (20_300, 4300), (20_600, 4000), (20_600, 1000)]
PARALLEL = [(20_750, 4000), (20_750, 0)]
TUNNEL = [(-5000, 0), (-5000, 1500), (-4000, 2500), (-5000, 3500), (-5000, 5000)]
CROSSING = [(-9000, 0), (-9000, 1000), (-9000, 5000), (-9000, 6000)]


@pytest.fixture(scope="module")
def osm(tmp_path_factory):
    streets = [
        street(STAIRS[:21], "Lower Street", 30),
        street(STAIRS[20:], "Upper Street", 50, "residential"),
        street(HAIRPIN, "Pass Road"),
        street(PARALLEL, "Old Road"),
        street([PARALLEL[0], HAIRPIN[3]], "Link"),
        *(street(TUNNEL[:2], limit=80), street(TUNNEL[1:4], limit=50, tunnel="yes"), street(TUNNEL[3:], limit=80)),
        *(street(CROSSING[:2]), street(CROSSING[1:3], kind=None, route="ferry", motorcar="yes"), street(CROSSING[2:])),
    ]
    return write_streets(tmp_path_factory.mktemp("map") / "region.osm", streets)


def length_km(route):
    return sum(offset(*one, *other)[2] for one, other in pairwise(route)) / 1000


def test_a_slow_trackers_trip_follows_the_road_in_route_and_distance(osm):
    readings = along(STAIRS, 40, every=30)
    (trip,), (plain,) = watch_on(osm, readings).trips, watch(readings).trips
    assert plain.distance_km < 6.5 and trip.distance_km == pytest.approx(8, abs=0.1)
    assert length_km(trip.route) == pytest.approx(8, abs=0.1)
    for east, north in STAIRS[:-1]:
        assert min(offset(*place(north, east), *point)[2] for point in trip.route) < 10
    assert (trip.start_road, trip.end_road, plain.end_road) == ("Lower Street", "Upper Street", None)


@pytest.mark.parametrize("every", [5, 10])
def test_noise_adds_little_to_a_trip(osm, every):
    (trip,) = watch_on(osm, along(STAIRS, 30, every, seed=1)).trips
    assert trip.distance_km == pytest.approx(8, rel=0.05) and length_km(trip.route) == pytest.approx(8, rel=0.03)


def test_a_long_route_is_thinned(osm):
    (trip,) = watch_on(osm, along([*STAIRS, *STAIRS[-2:0:-1]] * 4, 40, every=10)).trips
    assert ROUTE_POINTS * 0.8 < len(trip.route) <= ROUTE_POINTS and trip.distance_km > 60


def test_any_alert_says_where(osm):
    (alert,) = watch_on(osm, drive(20, (3, -0.5), 20, speed=80, east=20_000)).alerts
    assert alert.message == "Harsh braking: 0.50 g on Pass Road" and alert.evidence["way_id"] == 103


def test_a_stint_has_the_kind_of_road_that_most_of_it_was_on(osm):
    stints = []
    watch_on(osm, along(STAIRS, 25), on_stint=stints.append)
    watch_on(osm, drive(200, east=50_000), on_stint=stints.append)
    assert [stint.road_kind for stint in stints] == ["primary", "primary", "residential", "residential", None]


@pytest.mark.parametrize("every", [1, 30])
def test_ice_round_a_bend_is_warned_of_by_the_distance_along_the_road(osm, every):
    readings, ice = along(HAIRPIN, 70, every), hazard(3500, 20_610)
    warning, second = watch_on(osm, readings, ice).alerts
    left_km = 5.35 - (warning.start.timestamp() - START) * 70 / 3600
    assert (warning.kind, second.kind) == ("ice_ahead", "too_fast_for_conditions")
    assert 2.4 < warning.evidence["distance_km"] <= 3 and warning.evidence["distance_km"] == pytest.approx(
        left_km, abs=0.05
    )


def test_ice_on_a_parallel_road_is_no_warning(osm):
    readings, ice = along(PARALLEL, 70), hazard(1500, 20_610)
    assert watch(readings, ice).kinds[0] == "ice_ahead" and watch_on(osm, readings, ice).kinds == []


def test_a_station_or_a_vehicle_off_the_map_warns_by_the_straight_line(osm):
    assert watch_on(osm, along(PARALLEL, 45), hazard(-1000, 20_750)).kinds == ["ice_ahead"]
    assert watch_on(osm, drive(300, speed=45, east=20_000, north=-5000), hazard(100, 20_000)).kinds == ["ice_ahead"]


def test_a_tracker_that_is_silent_in_a_tunnel_has_driven_its_length(osm):
    readings = along(TUNNEL, 70)
    above = readings[abs(readings.column("lat") - place(2500)[0]) > place(1000)[0] - place(0)[0]]
    (trip,), (plain,) = watch_on(osm, above).trips, watch(above).trips
    assert plain.distance_km < 3.1 and trip.distance_km == pytest.approx(5.83, abs=0.1)
    assert trip.measured_km["speeding"] < 3.1


def test_in_a_tunnel_only_the_wheels_can_show_speeding(osm):
    assert "speeding" not in watch_on(osm, along(TUNNEL, 70)).kinds
    assert "speeding" in watch_on(osm, along(TUNNEL, 70, wheel_speed=70)).kinds


@pytest.mark.parametrize("has_ignition", [False, True])
def test_a_ferry_is_neither_driving_nor_a_tow(osm, has_ignition):
    to_quay = along(CROSSING[:2], 36, ignition=1)
    waiting = drive(60, speed=0, east=-9000, north=1000, start=START + 101, ignition=0)
    aboard = along(CROSSING[1:3], 24, start=START + 161, ignition=0)
    away = along(CROSSING[2:], 36, start=START + 762, ignition=1)
    readings = Readings.concat([to_quay, waiting, aboard, away])
    readings = readings if has_ignition else changed(readings, slice(None), ignition=np.nan)
    seen, plain = watch_on(osm, readings), watch(readings)
    assert "towing" in plain.kinds if has_ignition else plain.km > 5.5
    assert "towing" not in seen.kinds and seen.km == pytest.approx(2, abs=0.2)


def test_wheels_that_turn_end_a_crossing_though_no_position_comes(osm):
    ashore = Readings.of(START + 601 + np.arange(120), "van", wheel_speed=np.minimum(3.0 * np.arange(120), 60))
    assert watch_on(osm, Readings.concat([along(CROSSING[1:3], 24), ashore])).km == pytest.approx(1.8, abs=0.1)


def traffic(seed):
    vans = [along(STAIRS, 48, every, f"van-{every}", seed=seed + every) for every in (1, 10, 30)]
    return Readings.concat([*vans, along(HAIRPIN, 70, 2, "bus", seed=seed)]).in_time_order()


@pytest.mark.parametrize("seed", range(3))
def test_results_depend_on_neither_batches_nor_restarts_nor_other_vehicles_leaving(osm, seed):
    readings, random = traffic(seed), np.random.default_rng(seed)
    delayed = readings.time // 100 % 3 == seed
    now = readings.time + 400 * delayed
    order = np.argsort(now, kind="stable")
    arrivals = arriving(readings[order], now[order], lane=delayed[order])

    def run(cuts):
        fleet, out = mapped_monitor(osm), Outputs()
        fleet.inform(hazard(3500, 20_610), START, out)
        fleet.process(arriving(along(TUNNEL, 50, device="leaver")[:1]), out)
        for first, last in pairwise([0, *cuts, len(arrivals)]):
            fleet.process(arrivals[first:last], out)
            fleet.forget(["leaver"], out)
            fleet = restored(fleet, mapped_monitor(osm))
        fleet.advance(START + 9000, out)
        return out.events

    whole = run([])
    assert run(sorted(random.integers(len(arrivals), size=12))) == whole
    assert {"speeding", "ice_ahead"} <= set(Seen(whole).kinds)


def test_a_backlog_between_live_readings_is_matched_apart_from_them(osm):
    backlog, live = along(STAIRS, 48, start=START - 3000), along(HAIRPIN, 40)
    fleet, out = mapped_monitor(osm), Outputs()
    for first in range(0, len(live), 20):
        parts = [arriving(live[first : first + 20]), arriving(backlog[first : first + 20], START + first + 19, lane=1)]
        fleet.process(Arrivals.concat(parts), out)
    fleet.finish(["van"], out)
    assert (
        sorted(Seen(out.events).trips, key=lambda trip: trip.start)
        == watch_on(osm, backlog).trips + watch_on(osm, live).trips
    )


def test_a_trip_and_its_episode_carry_on_when_the_map_is_replaced_added_or_taken_away(osm, tmp_path):
    other = write_streets(tmp_path / "new.osm", [street(STAIRS[30::-1], "Lower Street", 30), street(PARALLEL)])
    readings = along(STAIRS[:21], 40, every=2)
    for before, after in ((osm, other), (None, osm), (osm, None)):
        fleet, out = mapped_monitor(before) if before else monitor(), Outputs()
        fleet.process(arriving(readings[:100]), out)
        fleet = restored(fleet, mapped_monitor(after) if after else monitor())
        fleet.process(arriving(readings[100:]), out)
        fleet.finish(["van"], out)
        (trip,), (alert,) = Seen(out.events).trips, [a for a in Seen(out.events).alerts if a.kind == "speeding"]
        assert length_km(trip.route) == pytest.approx(4, rel=0.15) and alert.end
        assert (alert.evidence["way_id"], alert.evidence["threshold"]) == (101, 30)

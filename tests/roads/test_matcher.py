"""The streaming matcher, on generated maps with simulated drives."""

import numpy as np
import pytest

from roadwatch.models.roads.matcher import Matcher, MatcherState
from roadwatch.models.roads.network import KINDS, NONE, RoadNetwork
from roadwatch.store.packing import pack, typed, unpack
from tests.roads.maps import MONDAY, drive, network_of, position, settled, street_grid, way

ZIGZAG = [(10, 0), (300, 0), (300, 300), (600, 300), (600, 740)]
STRAIGHT = [(0, 0), (3000, 0)]
FIELDS = [name for name in Matcher(RoadNetwork.empty()).finish([]).dtype.names if name != "row"]


@pytest.fixture(scope="module")
def grid():
    return network_of(street_grid())


@pytest.fixture(scope="module")
def fleet():
    """Five vehicles at different paces, interleaved."""
    drives = [drive(ZIGZAG, 30, every, error=6, seed=track) for track, every in enumerate((0.5, 1, 3, 10, 30))]
    columns = {name: np.concatenate([each[name] for each in drives]) for name in drives[0]}
    columns["track"] = np.repeat(np.arange(5), [len(each["time"]) for each in drives])
    return rows_of(columns, np.argsort(columns["time"], kind="stable"))


def rows_of(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def assert_same(matches, others):
    for name in FIELDS:
        np.testing.assert_array_equal(matches[name], others[name], name)


@pytest.mark.parametrize("every", [1, 10, 30])
@pytest.mark.parametrize("missing", [(), ("heading",), ("heading", "speed")])
def test_noisy_drives_are_put_on_their_streets(grid, every, missing):
    truth, right = settled(grid, drive(ZIGZAG, 30, every))["way_id"], []
    for seed in range(10):
        matches = settled(grid, drive(ZIGZAG, 30, every, error=6, seed=seed), **dict.fromkeys(missing, np.nan))
        right.append(matches["way_id"] == truth)
    assert np.mean(right) > (0.85 if missing else 0.92)


def test_a_match_describes_the_road_and_the_point_on_it():
    ways = [
        way(1, [(0, 0), (500, 0)], name="Quay", bridge="viaduct", maxspeed=60),
        way(2, [(500, 0), (1000, 0)], "trunk", tunnel="yes"),
        way(3, [(1000, 0), (1500, 0)], route="ferry"),
    ]
    network = network_of(ways)
    matches = settled(network, drive([(250, 7), (1500, 7)], kmh=60, every=30))
    assert matches[["way_id", "bridge", "tunnel", "ferry"]].tolist() == [(1, 1, 0, 0), (2, 0, 1, 0), (3, 0, 0, 1)]
    assert [KINDS[kind] for kind in matches["kind"]] == ["primary", "trunk", "ferry"]
    assert (network.name(matches["way"][0]), matches["limit"][0]) == ("Quay", 60)
    assert (matches["lat"][0], matches["lon"][0]) == pytest.approx(position(250, 0), abs=1e-6)


def test_answers_do_not_depend_on_batches_or_restarts(grid, fleet):
    current, final = Matcher(grid).match(**fleet)
    cuts = np.unique(np.random.default_rng(0).integers(1, len(current), 60))
    parts, state = [], Matcher(grid).snapshot()
    for rows in np.split(np.arange(len(current)), cuts):
        matcher = Matcher(grid)
        matcher.restore(typed(unpack(pack(state)), MatcherState))
        parts.append(matcher.match(**rows_of(fleet, rows)))
        parts[-1][1]["row"] += rows[0]
        state = matcher.snapshot()
    assert_same(np.concatenate([part[0] for part in parts]), current)
    assert_same(np.concatenate([part[1] for part in parts]), final)
    assert np.concatenate([part[1]["row"] for part in parts]).tolist() == final["row"].tolist()


def test_vehicles_do_not_affect_each_other(grid, fleet):
    together = Matcher(grid).match(**fleet)[1]
    for track in range(5):
        alone = Matcher(grid).match(**rows_of(fleet, fleet["track"] == track))[1]
        assert_same(together[together["track"] == track], alone)


def test_each_reading_settles_once_within_ten_seconds_or_one_further_reading(grid, fleet):
    matcher = Matcher(grid)
    final = matcher.match(**fleet)[1]
    paces = np.array([0.5, 1, 3, 10, 30])[final["track"]]
    assert (fleet["time"][final["row"]] - final["time"] <= np.maximum(10, paces)).all()
    final = np.concatenate([final, matcher.finish(range(5))])
    assert sorted(final[["track", "time"]].tolist()) == sorted(zip(fleet["track"], fleet["time"], strict=True))
    assert len(matcher.snapshot().numbers) == 0


def test_renumbered_tracks_carry_on(grid, fleet):
    plain, moved = Matcher(grid), Matcher(grid)
    for matcher in (plain, moved):
        matcher.match(**fleet)
    moved.renumber(np.array([NONE, 7, 0]))
    assert moved.snapshot().numbers.tolist() == [0, 7]
    assert moved.finish(7)["way_id"].tolist() == plain.finish(1)["way_id"].tolist() != []


def test_the_state_of_another_map_is_not_used(grid, fleet):
    matcher, other = Matcher(grid), Matcher(RoadNetwork.empty())
    matcher.match(**fleet)
    other.restore(matcher.snapshot())
    assert len(other.finish(range(5))) == 0
    assert (other.match(**fleet)[0]["way"] == NONE).all()


def test_the_next_reading_decides_a_fork():
    ways = [
        way(1, [(0, 0), (300, 0)]),
        way(2, [(300, 0), (320, 4), (450, 4), (900, 300)]),
        way(3, [(300, 0), (320, -4), (450, -4), (900, -300)]),
    ]
    readings = drive([(100, 0), (300, 0), (320, 2), (450, 2), (900, -300)], kmh=36, every=30)
    current, final = Matcher(network_of(ways)).match(0, **readings)
    assert (current["way_id"][1], final["way_id"][1]) == (2, 3)


def test_a_vehicle_stays_on_its_road_while_the_position_drifts_to_an_unconnected_one():
    network = network_of([way(1, STRAIGHT), way(2, [(1000, 14), (2000, 14)])])
    assert set(settled(network, drive([(0, 0), (900, 0), (1200, 11), (3000, 11)]))["way_id"]) == {1}


def test_the_heading_chooses_the_carriageway():
    network = network_of([way(1, STRAIGHT, oneway="yes"), way(2, [(0, 10), (3000, 10)], oneway="-1")])
    assert set(settled(network, drive([(0, 8), (500, 8)]))["way_id"]) == {1}
    assert set(settled(network, drive([(500, 2), (0, 2)]))["way_id"]) == {2}


def test_a_one_way_street_that_is_driven_backwards_is_still_matched():
    network = network_of([way(1, [(0, 0), (500, 0)], oneway="yes"), way(2, [(500, 0), (1000, 0)], oneway="yes")])
    matches = settled(network, drive([(990, 0), (10, 0)], error=3))
    assert np.mean(matches["way_id"] == np.where(np.arange(len(matches)) < 36, 2, 1)) > 0.9


def test_a_heading_that_is_always_zero_is_no_heading(grid):
    readings = drive(ZIGZAG, 30, error=4)
    stuck, absent = (settled(grid, readings, heading=heading)["way_id"] for heading in (0.0, np.nan))
    assert np.mean(stuck == absent) > 0.95


@pytest.mark.parametrize("factor", [0, 0.62, 1.6])
def test_wrong_speeds_do_not_lose_the_vehicle(grid, factor):
    readings = drive(ZIGZAG, 50, error=3)
    matches = settled(grid, readings, speed=50 * factor)
    assert np.mean(matches["way_id"] == settled(grid, readings)["way_id"]) > 0.85


def test_a_standing_vehicle_keeps_its_street_and_goes_nowhere(grid):
    arrival = drive([(10, 0), (130, 0)], kmh=18)
    standing = drive([(130, 0), (130.01, 0)], kmh=1e-4, error=4, start=MONDAY + 24) | {"speed": np.zeros(360)}
    matches = settled(grid, {name: np.append(arrival[name], standing[name][:360]) for name in arrival})[25:]
    assert set(matches["way_id"]) == {1}
    assert np.nansum(matches["metres"]) < 20


@pytest.mark.parametrize("every", [1, 10])
def test_a_vehicle_is_unmatched_while_it_is_off_the_map(every):
    network = network_of([way(1, STRAIGHT, maxspeed=30)])
    places = [(0, 0), (500, 0), (500, 45), (2000, 45), (2000, 0), (3000, 0)]
    readings = drive(places, every=every, error=3)
    matches, driven = settled(network, readings), (readings["time"] - MONDAY) * 50 / 3.6
    beside = matches[(driven > 900) & (driven < 2000)]
    assert (beside["way"] == NONE).all() and np.isnan(beside["limit"]).all()
    assert set(matches["way_id"][(driven < 450) | (driven > 2250)]) == {1}


def test_a_long_drive_on_a_private_track_is_matched():
    network = network_of([way(1, STRAIGHT, "track", access="private")])
    assert set(settled(network, drive(STRAIGHT, 50, every=30, error=6), heading=np.nan)["way_id"]) == {1}


def test_a_silence_is_bridged_along_the_road():
    network = network_of([way(1, [(0, 0), (2000, 0)]), way(2, [(2000, 0), (2000, 3000)], tunnel="yes")])
    readings = drive([(0, 0), (2000, 0), (2000, 3000)], kmh=72)
    current, final = Matcher(network).match(0, **rows_of(readings, np.r_[:50, 230:250]))
    assert current["metres"][50] == pytest.approx(181 * 20, abs=5) == final["metres"][50]


def test_a_turn_in_the_road_is_followed():
    matches = settled(network_of([way(1, STRAIGHT)]), drive([(0, 0), (300, 0), (0, 0)], kmh=20, error=3))
    assert (matches["arc"][:50] == 0).all() and (matches["arc"][-50:] == 1).all()


def test_unusable_rows_are_passed_over(grid):
    readings = drive(ZIGZAG, 30, every=5)
    spoilt = rows_of(readings, np.repeat(np.arange(len(readings["time"])), 2))
    for row, (name, value) in enumerate([("lat", np.nan), ("lon", 1e9), ("time", np.inf), ("time", MONDAY)]):
        spoilt["time"][2 * row + 1] += 1
        spoilt[name][2 * row + 1] = value
    assert_same(settled(grid, spoilt), settled(grid, readings))


def test_absurd_values_leave_the_track_usable(grid):
    random, readings = np.random.default_rng(1), drive(ZIGZAG, 30)
    for name in ("speed", "heading", "lat", "lon"):
        readings[name][random.integers(0, 100, 15)] = random.choice([np.inf, -np.inf, -1, 0, 90, 1e300], 15)
    readings["time"][:50] += 1e6  # the clock is then set back
    matches = settled(grid, readings, vehicle_class=99)
    assert matches["way_id"][-40:].tolist() == settled(grid, drive(ZIGZAG, 30))["way_id"][-40:].tolist()
    assert np.isfinite(matches["confidence"]).all()


@pytest.mark.parametrize("origin", [(-16.8, 179.995), (78.2, 15.6), (-0.001, -0.001)])
def test_roads_are_found_anywhere_on_earth(origin):
    line = [(0, 0), (1200, 900)]
    matches = settled(network_of([way(1, line)], origin), drive(line, error=6, origin=origin))
    assert set(matches["way_id"]) == {1}
    assert np.nansum(matches["metres"]) == pytest.approx(1490, abs=30)

"""Lines along the roads, and the roads around a place. The maps are generated."""

import numpy as np
import pytest

from roadwatch.models.roads.nearby import name_near
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.roads.paths import path_along, path_between, path_through
from roadwatch.telemetry.errors import InputError
from tests.roads.maps import drive, network_of, position, settled, street_grid, way

HOOK = [
    way(1, [(0, 0), (200, 0), (300, 0)]),
    way(2, [(300, 200), (300, 100), (300, 0)]),
    way(3, [(300, 200), (0, 200)]),
]


def assert_passes(path, places):
    np.testing.assert_allclose(path.points, [position(*place) for place in places], atol=2e-5)


def test_the_path_between_two_readings_keeps_the_corners():
    network = network_of(HOOK)
    start, end = settled(network, drive([(100, 0), (300, 0), (300, 200), (0, 200)], kmh=60, every=30))
    path = path_between(network, start, end)
    assert_passes(path, [(100, 0), (200, 0), (300, 0), (300, 100), (300, 200), (200, 200)])
    assert path.metres == pytest.approx(500, abs=2) == end["metres"]


def test_a_run_of_readings_is_straight_only_where_it_is_unmatched():
    network = network_of(HOOK)
    matches = settled(network, drive([(100, 0), (300, 0), (300, 200), (0, 200)], kmh=60, every=30))
    lat, lon = position(200, 500)
    columns = (np.append(matches[name], last) for name, last in (("arc", -1), ("along", 0), ("lat", lat), ("lon", lon)))
    path = path_along(network, *columns)
    assert (path.metres, path.off_road_metres) == pytest.approx((800, 300), abs=3)


@pytest.mark.parametrize("order", [1, -1])
def test_a_route_follows_the_roads_between_its_points(order):
    path = path_through(network_of(HOOK), [position(*place) for place in [(50, 9), (150, -9), (50, 195)][::order]])
    assert_passes(path, [(50, 0), (150, 0), (200, 0), (300, 0), (300, 100), (300, 200), (50, 200)][::order])
    assert (path.metres, path.off_road_metres) == pytest.approx((700, 0), abs=1)


def test_a_route_goes_round_a_one_way_street():
    ways = [way(1, [(0, 0), (300, 0)], oneway="yes"), *HOOK[1:], way(4, [(0, 200), (0, 0)])]
    assert path_through(network_of(ways), [position(200, 0), position(100, 0)]).metres == pytest.approx(900, abs=1)


def test_a_route_turns_back_at_the_junction_after_a_point():
    points = [position(75, 0), position(400, 0), position(150, 75)]
    assert path_through(network_of(street_grid()), points).metres == pytest.approx(375 + 300 + 75, abs=1)


def test_a_route_owns_up_to_its_legs_with_no_road():
    path = path_through(network_of(HOOK), [position(0, 0), position(200, 0), position(200, -400)])
    assert (path.metres, path.off_road_metres) == pytest.approx((600, 400), abs=1)
    assert path_through(RoadNetwork.empty(), []).metres == 0
    with pytest.raises(InputError, match="not a latitude"):
        path_through(network_of(HOOK), [(520, 1)])


def test_a_box_gives_its_most_important_roads_first():
    ways = [way(1, [(0, 0), (90, 0)], "service"), way(2, [(0, 50), (90, 50)], ref="A 1"), way(3, [(900, 0), (990, 0)])]
    network, box = network_of(ways), (*position(-10, -10), *position(100, 100))
    assert [road[:3] for road in network.roads_within(*box)] == [(2, "A 1", "primary"), (1, None, "service")]
    (road,) = network.roads_within(*box, most=1)
    assert_passes(road, [(0, 50), (90, 50)])


def test_the_nearest_name_passes_over_roads_that_have_none():
    network = network_of([way(1, [(0, 0), (90, 0)]), way(2, [(0, 30), (90, 30)], name="Rua São José")])
    assert name_near(network, *position(40, 2)) == "Rua São José"
    assert name_near(network, *position(40, 2), within_m=20) is None


def test_a_way_is_named_by_its_id_whatever_the_order_of_the_ways():
    network = network_of([way(9, [(0, 0), (90, 0)], name="Nine"), way(4, [(90, 0), (90, 90)], name="Four")])
    assert [network.name_of(way_id) for way_id in (4, 5, 9, 10)] == ["Four", None, "Nine", None]
    assert name_near(network, *position(10, 0)) == "Nine"

"""What lies on the road ahead. The maps are generated."""

from math import inf, isnan

import pytest

from roadwatch.models.roads.ahead import distance_ahead, tunnel_ahead
from tests.roads.maps import drive, network_of, position, settled, way

BEND = [(0, 0), (500, 0), (1000, 0), (1000, 400), (0, 400)]


def place_on(network, places):
    match = settled(network, drive(places))[0]
    return network.arrays, match["arc"], match["along"]


def ahead(ways, east, north, within=3000.0, driving=((100, 0), (200, 0))):
    return distance_ahead(*place_on(network_of(ways), driving), *position(east, north), within)


def test_the_distance_follows_the_road_round_a_bend():
    assert ahead([way(1, BEND)], 100, 410) == pytest.approx(900 + 400 + 900, abs=3)
    assert ahead([way(1, BEND)], 100, 410, within=2000.0) == inf


def test_a_point_behind_is_not_ahead():
    assert ahead([way(1, BEND)], 50, 5) == inf
    assert ahead([way(1, BEND)], 50, 5, driving=[(200, 0), (100, 0)]) == pytest.approx(150, abs=3)


def test_a_parallel_road_is_not_ahead_though_a_turning_leads_to_it():
    ways = [way(1, [(0, 0), (500, 0), (2000, 0)]), way(2, [(500, 0), (500, 30)]), way(3, [(500, 30), (2000, 30)])]
    assert ahead(ways, 1000, 33) == inf
    assert ahead(ways, 1000, 8) == pytest.approx(900, abs=3)


def test_the_other_carriageway_and_a_driveway_belong_to_the_road():
    dual = [way(1, [(0, 0), (2000, 0)], "motorway"), way(2, [(2000, 25), (0, 25)], "motorway")]
    assert ahead(dual, 1000, 35) == pytest.approx(900, abs=3)
    driveway = [way(1, [(0, 0), (990, 0), (2000, 0)]), way(2, [(990, 0), (990, -15)], "service")]
    assert ahead(driveway, 992, -15) == pytest.approx(892, abs=3)


def test_the_road_keeps_its_name_past_a_straighter_lane():
    ways = [
        way(1, [(0, 0), (500, 0)], name="High Road"),
        way(2, [(500, 0), (800, 400)], name="High Road"),
        way(3, [(500, 0), (1000, 0)], "residential"),
    ]
    assert ahead(ways, 800, 400) == pytest.approx(900, abs=3)
    assert ahead(ways, 900, 0) == inf


def test_the_road_goes_straight_across_a_roundabout():
    ring = [(480, 0), (500, -20), (520, 0), (500, 20), (480, 0)]
    arms = [[(0, 0), ring[0]], [ring[1], (500, -500)], [ring[2], (1000, 0)], [ring[3], (500, 500)]]
    ways = [way(9, ring, junction="roundabout"), *(way(number, arm) for number, arm in enumerate(arms, 1))]
    assert ahead(ways, 900, 0) == pytest.approx(380 + 57 + 380, abs=3)
    assert ahead(ways, 500, -400) == inf


def test_a_point_far_from_any_road_is_unknown():
    assert isnan(ahead([way(1, BEND)], 500, 200))


def test_a_tunnel_is_seen_from_before_its_mouth():
    network = network_of([way(1, [(0, 0), (500, 0)]), way(2, [(500, 0), (900, 0)], tunnel="yes")])
    before, inside = place_on(network, [(100, 0), (200, 0)]), place_on(network, [(600, 0), (700, 0)])
    assert tunnel_ahead(*before, 1000.0) == pytest.approx(400, abs=3)
    assert (tunnel_ahead(*before, 300.0), tunnel_ahead(*inside, 300.0)) == (inf, 0)

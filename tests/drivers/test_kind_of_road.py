"""The kind of road as a condition of the trees' rules and of the mined ones."""

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.risk_trees.coaching import find_rules
from roadwatch.models.driving.risk_trees.hours import Hour
from roadwatch.models.driving.risk_trees.rule_text import sentence
from tests.drivers.habits import SETTINGS
from tests.drivers.hours import CALENDAR, simulated_hours
from tests.rules.stints import mine, planted, simulated_stints

ROAD_KINDS = ["motorway", "primary", "secondary", "residential", None]


def test_an_hour_has_the_kind_with_most_distance():
    stint = next(simulated_stints(1, 1))
    hour = Hour.after(None, CALENDAR.hour(stint.start))
    for kind, km in (("residential", 2), ("residential", 2), ("motorway", 9), (None, 20)):
        hour.add(replace(stint, road_kind=kind, distance_km=km))
    assert hour.features()["road_kind"] == "motorway"


def test_a_tree_finds_a_habit_on_one_kind_of_road():
    random = np.random.default_rng(0)

    def on_residential_roads(hour):
        hour.road_kinds = {kind: 1.0 for kind in [random.choice(ROAD_KINDS)] if kind}
        return 8 * ("residential" in hour.road_kinds)

    rules = find_rules({"ann": simulated_hours(on_residential_roads, seed=1)}, SETTINGS.trees)
    assert [sentence(rule, "km/h") for rule in rules if rule.reliable] == ["On residential roads: mostly harsh braking"]


def test_mining_finds_a_pattern_on_one_kind_of_road():
    random = np.random.default_rng(0)
    stints = (replace(stint, road_kind=random.choice(ROAD_KINDS)) for stint in simulated_stints(10, 7))
    (alert,) = mine(planted(stints, lambda stint: stint.road_kind == "motorway", (0, 7), 0.3))
    assert (alert.detail, alert.evidence["conditions"]) == ("Harsh swerving on motorways", {"road_kind": "motorway"})

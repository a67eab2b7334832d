"""Apriori's selection, and the gate that every rule must pass, on simulated hours."""

import numpy as np
import pytest

from roadwatch.models.driving.risk_trees import gate, rule_text
from roadwatch.models.driving.risk_trees.coaching import find_rules
from roadwatch.models.driving.risk_trees.fitting import fit_tree
from roadwatch.models.driving.risk_trees.hours import STUDY_FEATURES
from tests.drivers.habits import DAY_S, MONDAY, SETTINGS
from tests.drivers.hours import in_the_evening, mornings_at_the_docks, no_habit, simulated_hours


def shown(*drivers):
    return [rule for rule in find_rules(dict(enumerate(drivers)), SETTINGS.trees) if rule.reliable]


@pytest.mark.parametrize(("rate", "bursts"), [(0.3, False), (1, True), (5, False), (5, True)])
def test_noise_gives_no_rule(rate, bursts):
    assert [rule for seed in range(15) for rule in shown(simulated_hours(no_habit, seed, 40, rate, bursts))] == []


@pytest.mark.parametrize("seed", range(6))
def test_a_planted_habit_is_found_and_nothing_else(seed):
    hours = simulated_hours(in_the_evening, seed, days=60, bursts=seed % 2)
    rules = shown(hours)
    covered = [hour for hour in hours if any(rule.holds(hour.features()) for rule in rules)]
    assert {rule.label for rule in rules} == {"harsh_braking"}
    assert sum(in_the_evening(hour) > 0 for hour in covered) > 0.8 * len(covered)
    assert all(rule.hours >= 10 and rule.lift > 1.5 for rule in rules)


def test_a_habit_that_has_stopped_is_no_rule():
    def at_first(hour):
        return 2 * in_the_evening(hour) * (hour.when.start < MONDAY + 40 * DAY_S)

    rules = find_rules({"Ann": simulated_hours(at_first, 0, days=60)}, SETTINGS.trees)
    assert any(rule.label == "harsh_braking" and rule.lift > 2 for rule in rules)
    assert not any(rule.reliable for rule in rules)


def test_the_hours_that_a_worse_driver_happens_to_work_are_no_rule_for_the_fleet():
    careful = [hour for hour in simulated_hours(no_habit, 0, days=60) if hour.when.clock < 17]
    careless = [hour for hour in simulated_hours(lambda hour: 4, 1, days=60) if hour.when.clock >= 17]
    assert shown(careful, careless) == []
    assert shown(sorted(careful + careless, key=lambda hour: hour.when))  # as one driver's, it would be


@pytest.mark.parametrize(
    ("features", "behaviour", "is_actionable"),
    [
        (["period", "area"], "LDWL", True),
        (["mean_speed"], "harsh_braking", True),
        (["speed_limit"], "speeding", True),
        ([], "speeding", False),
        (["roads"], "LDWL", False),
        (["period", "previous"], "HMW", False),
        (["mean_speed"], "speeding", False),
        (["speed"], "UFCW", False),
        (["road_state"], "too_fast_for_conditions", False),
    ],
)
def test_a_rule_may_name_only_what_a_driver_can_act_on(features, behaviour, is_actionable):
    assert gate.is_actionable(features, behaviour) == is_actionable


@pytest.mark.parametrize(
    ("every", "inside", "outside", "is_reliable"),
    [(10, 9, 1, True), (30, 90, 1, False), (10, 8, 10, False), (10, 11, 10, False)],
)
def test_a_rule_needs_enough_hours_and_clearly_more_than_the_usual_rate(every, inside, outside, is_reliable):
    time, one_driver = np.arange(240) * 3 * 3600.0, np.zeros(240, int)
    covered = np.arange(240) % every == 0
    cases = gate.Cases(time, one_driver, one_driver, np.full(240, 12), np.where(covered, inside, outside))
    assert gate.is_reliable(cases, covered, gate.last_third(time), 1.2) == is_reliable


def test_with_no_significant_rule_a_tree_gets_the_studys_three_features():
    tree = fit_tree(simulated_hours(no_habit, 0, rate=9), SETTINGS.trees)
    assert [feature.name for feature in tree.saved.features] == STUDY_FEATURES


def test_a_conjunction_is_offered_as_one_feature_and_spelt_out_in_the_rule():
    hours = simulated_hours(mornings_at_the_docks, 0, days=60)
    selected, unselected = (fit_tree(hours, SETTINGS.trees, selecting=selecting) for selecting in (True, False))
    assert selected.tree.features[selected.tree.feature[0]].name.startswith("conjunction")
    assert selected.tree.n_nodes < unselected.tree.n_nodes
    (rule,) = shown(hours)
    assert rule_text.sentence(rule, "km/h") == "Before 12:00, in docks: mostly harsh braking"

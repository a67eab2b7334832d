"""The rules to coach by: paths of a tree that knows only what a driver can act on, checked on later hours.

The tree that predicts best is of no use for this, since it explains alerts by the alerts that a road tends to bring.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import sqrt

import numpy as np
from msgspec.structs import replace
from scipy.special import betaincinv

from roadwatch.models.c45.rules import Condition, rules_of
from roadwatch.models.driving.risk_trees import gate
from roadwatch.models.driving.risk_trees.fitting import fit_tree
from roadwatch.models.driving.risk_trees.hours import NO_ALERT, Hour, Value
from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.risk_trees.trees import Conjunction, DriverTree, FleetTrees, LeafRule
from roadwatch.telemetry.readings import Mask

_MAX_CONDITIONS = 3  # nobody can keep more in mind
_SIGNIFICANCE = 0.01

Hours = Mapping[str, Sequence[Hour]]  # by driver


class DrivingRecord:
    """Some drivers' hours, on which rules are counted. Each driver is compared with their own usual rate."""

    def __init__(self, history: Hours) -> None:
        self.hours = [hour for own in history.values() for hour in own]
        self.time = np.array([hour.when.start for hour in self.hours])
        self.labels = np.array([hour.label for hour in self.hours])
        self._driver = np.repeat(np.arange(len(history)), [len(own) for own in history.values()])
        self._stints = np.array([hour.stint_count for hour in self.hours])
        # By feature, since rows would take far more memory.
        self._values: dict[str, list[Value]] = defaultdict(lambda: [None] * len(self.hours))
        for place, hour in enumerate(self.hours):
            for name, value in hour.features().items():
                self._values[name][place] = value
        self._holds = cache(self._where)

    def _where(self, condition: Condition) -> Mask:
        return np.fromiter(map(condition.holds, self._values[condition.feature]), bool, len(self.hours))

    def covered(self, conditions: Sequence[Condition]) -> Mask:
        covered: Mask = np.logical_and.reduce([np.ones(len(self.hours), bool), *map(self._holds, conditions)])
        return covered

    def cases(self, label: str) -> gate.Cases:
        alerts = np.array([hour.alerts.get(label, 0) for hour in self.hours])
        return gate.Cases(self.time, self._driver, self._driver, self._stints, alerts)


def with_rules(trees: FleetTrees, history: Hours, settings: DriverTreeSettings) -> FleetTrees:
    drivers = {
        driver: replace(tree, rules=find_rules({driver: history[driver]}, settings))
        for driver, tree in trees.drivers.items()
    }
    return replace(trees, drivers=drivers, fleet=replace(trees.fleet, rules=find_rules(history, settings)))


def find_rules(history: Hours, settings: DriverTreeSettings) -> list[LeafRule]:
    """Every path that the first two thirds of the hours suggest. The reliable come first, and the strongest of them."""
    record = DrivingRecord(history)
    later = gate.last_third(record.time)
    earlier = [hour for hour in record.hours if hour.when.start < later]
    rules = [_counted(path, label, record, later, settings) for path, label in _paths(earlier, settings)]
    return sorted(dict.fromkeys(rules), key=lambda rule: (not rule.reliable, -rule.hits * (1 - 1 / max(rule.lift, 1))))


def without_faded_rules(trees: FleetTrees, history: Hours, settings: DriverTreeSettings) -> FleetTrees:
    """Rules that these hours contradict are no longer reliable, so a driver who has changed is not told them again."""

    def checked(tree: DriverTree, own: Hours) -> DriverTree:
        if not (tree.reliable_rules and any(own.values())):
            return tree
        record = DrivingRecord(own)

        def has_faded(rule: LeafRule) -> bool:
            halfway = max(settings.min_lift, sqrt(rule.lift))  # between the rate that it claims and the usual one
            return rule.reliable and gate.has_faded(record.cases(rule.label), record.covered(rule.conditions), halfway)

        return replace(tree, rules=[replace(rule, reliable=False) if has_faded(rule) else rule for rule in tree.rules])

    drivers = {driver: checked(tree, {driver: history.get(driver, [])}) for driver, tree in trees.drivers.items()}
    return replace(trees, drivers=drivers, fleet=checked(trees.fleet, history))


def _paths(hours: Sequence[Hour], settings: DriverTreeSettings) -> Iterator[tuple[Conjunction, str]]:
    """Alerts differ in what may explain them, so there is a tree for each such set of features."""
    labels_by_features = defaultdict(set)
    for label in sorted({hour.label for hour in hours}):
        labels_by_features[gate.actionable_features(label)].add(label)
    for features, labels in labels_by_features.items():
        fitted = fit_tree(hours, settings, features)
        for rule in rules_of(fitted.tree):
            if rule.label in labels:
                yield fitted.spelt_out(rule.conditions), str(rule.label)


def _counted(
    path: Conjunction, label: str, record: DrivingRecord, later: float, settings: DriverTreeSettings
) -> LeafRule:
    covered, conditions = record.covered(path), list(path)
    for condition in reversed(path):  # one that the others imply is only more words
        others = conditions.copy()
        others.remove(condition)
        if (record.covered(others) == covered).all():
            conditions = others
    cases = record.cases(label)
    hours, hits = int(covered.sum()), int((covered & (record.labels == label)).sum())
    reliable = (
        label != NO_ALERT
        and len(conditions) <= _MAX_CONDITIONS
        and gate.is_actionable((condition.feature for condition in conditions), label)
        and gate.is_reliable(cases, covered, later, settings.min_lift)
    )
    least_share = float(betaincinv(hits, hours - hits + 1, _SIGNIFICANCE)) if hits else 0.0  # Clopper and Pearson
    lift = gate.excess(cases, covered).lift
    return LeafRule(tuple(conditions), label, hours, hits, lift, reliable, least_share > settings.min_reliability)

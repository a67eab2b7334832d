"""A tree for each driver, and one for the fleet: Apriori picks the features and C4.5 fits them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from roadwatch.models.c45.classifier import C45Classifier
from roadwatch.models.c45.rules import rule_at
from roadwatch.models.c45.tree import Tree
from roadwatch.models.driving.risk_trees.alert_map_fitting import History, fit_alert_map
from roadwatch.models.driving.risk_trees.hours import (
    EXPECTED_ALERT,
    NO_ALERT,
    SHARES_UNDER,
    STUDY_FEATURES,
    Hour,
    Value,
    commonest,
)
from roadwatch.models.driving.risk_trees.periods import SpeedBands
from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.risk_trees.trees import DriverTree, FleetTrees, LeafRule, encode
from roadwatch.models.rules.apriori import association_rules
from roadwatch.models.settings import GroupSettings
from roadwatch.progress import Advance

_MAX_BODY = 2
_MIN_RULE_HOURS = 3  # at a support of 0.01, a driver's single hour would be a rule
_MIN_RELIABLE_HOURS = 10
_NEAR_TIE_POWER, _LEAST_WEIGHT = 3, 0.02  # see `_weighted_labels`
_MIN_AREA_HOURS = 12  # a branch for each place ever visited would leave too little in any
_MIN_CASES = 4
_MAP_CREDIT = 4.0  # hours
_SIGNIFICANCE = 0.01  # strict, since a rule is counted on the very hours that suggested it


def fit_fleet(history: History, settings: GroupSettings, advance: Advance) -> FleetTrees:
    """Calls `advance` after each driver, to show progress."""
    drivers, usual = {}, {}
    well_known = {driver for driver, hours in history.items() if len(hours) >= settings.trees.min_hours}
    alert_map, tendencies, history = fit_alert_map(history, well_known)
    for driver, hours in history.items():
        if hours:
            usual[driver] = _usual(hours)
        if driver in well_known:
            drivers[driver] = fit_tree(hours, settings)
            drivers[driver].tendencies = tendencies.get(driver)
        advance(1)
    everyone = [hour for hours in history.values() for hour in hours]
    calendar = settings.timezone.key, settings.country, settings.trees.periods, settings.trees.days_off
    return FleetTrees(fit_tree(everyone, settings), drivers, _usual(everyone), usual, *calendar, alert_map)


def _usual(hours: Sequence[Hour]) -> str:
    return commonest(Counter(hour.label for hour in hours)) or NO_ALERT


def fit_tree(hours: Sequence[Hour], settings: GroupSettings) -> DriverTree:
    rows, labels = [hour.features() for hour in hours], [hour.label for hour in hours]
    visits = Counter(row["area"] for row in rows)
    frame = pd.DataFrame([row if visits[row["area"]] >= _MIN_AREA_HOURS else row | {"area": None} for row in rows])
    frame = frame.reindex(columns=select_features(frame, labels, settings))
    cases = _weighted_labels(hours)
    if EXPECTED_ALERT in frame:
        # One driver has too few hours to confirm each of the map's answers, so each starts with a few hours' weight.
        alerts = sorted({alert for hour in hours for alert in hour.expected})
        cases += [(len(frame) + place, alert, _MAP_CREDIT) for place, alert in enumerate(alerts)]
        frame = pd.concat([frame, pd.DataFrame({EXPECTED_ALERT: alerts})])
    places, classes, weights = zip(*cases, strict=True)
    limits = settings.trees
    model = C45Classifier(min_cases=_MIN_CASES, min_gain=limits.min_gain, min_share=limits.min_share)
    tree = model.fit(frame.iloc[list(places)], np.array(classes, dtype=object), np.array(weights)).tree_
    return DriverTree(tree.saved(), len(hours), _leaf_rules(tree, rows, labels, limits))


def select_features(frame: pd.DataFrame, labels: Sequence[str], settings: GroupSettings) -> list[str]:
    """The features that appear in a pruned association rule for some alert, or else `STUDY_FEATURES`."""
    bands = SpeedBands(settings)
    graded = {str(name): column.to_numpy() for name, column in frame.items()}
    for name in graded.keys() & {"mean_speed", "top_speed"}:
        graded[name] = np.array(list(map(bands.name, graded[name].tolist())), object)
    for name in graded.keys() & SHARES_UNDER.keys():
        graded[name] = np.ceil(graded[name] / 25)
    graded["clock"] = graded["clock"] // 3
    graded["hours_driven"] = np.floor(graded["hours_driven"])
    # A constant can join any rule without changing it.
    varying = {name: values for name, values in graded.items() if len(pd.unique(values)) > 1}

    alerts = [("label", label) for label in sorted(set(labels) - {NO_ALERT})]
    support = min(1, max(settings.trees.min_support, _MIN_RULE_HOURS / len(frame)))
    table = pd.DataFrame(varying | {"label": [None if label == NO_ALERT else label for label in labels]})
    if not alerts or not varying:
        return STUDY_FEATURES
    rules = association_rules(table, alerts, support, 0, settings.trees.min_lift, _MAX_BODY)
    used = {rules.items[place][0] for place in np.unique(rules.bodies).tolist() if place >= 0}
    return [name for name in graded if name in used] or STUDY_FEATURES


def _weighted_labels(hours: Sequence[Hour]) -> list[tuple[int, str, float]]:
    """Shares each hour's weight among the alerts that were nearly its commonest, since a near tie is mostly luck."""
    cases = []
    for place, hour in enumerate(hours):
        powers = {label: count**_NEAR_TIE_POWER for label, count in hour.alerts.items()} or {NO_ALERT: 1}
        total = sum(powers.values())
        least = min(_LEAST_WEIGHT * total, max(powers.values()))
        cases += [(place, label, power / total) for label, power in powers.items() if power >= least]
    return cases


def _leaf_rules(
    tree: Tree, rows: list[dict[str, Value]], labels: list[str], settings: DriverTreeSettings
) -> list[LeafRule]:
    row, leaf, share = tree.descend(encode(tree, rows))
    whole = share == 1  # an hour with a missing value meets no rule's conditions
    hours = Counter(leaf[whole].tolist())
    hits = Counter(zip(leaf[whole].tolist(), (labels[place] for place in row[whole]), strict=True))
    overall = Counter(labels)
    leaf_rules = []
    for node, count in hours.items():
        rule = rule_at(tree, node)
        label = str(rule.label)
        right = hits[node, label]
        usual_share = overall[label] / len(labels)
        lift = right / count / usual_share if right else 0.0
        at_least = float(betaincinv(right, count - right + 1, _SIGNIFICANCE)) if right else 0.0  # Clopper and Pearson
        reliable = (
            label not in (NO_ALERT, commonest(overall))
            and count >= _MIN_RELIABLE_HOURS
            and lift >= settings.min_lift
            and at_least > max(settings.min_reliability, usual_share)
        )
        leaf_rules.append(LeafRule(rule.conditions, label, count, right, lift, reliable))
    return sorted(leaf_rules, key=lambda rule: (not rule.reliable, -rule.hours))

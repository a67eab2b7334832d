"""A tree for each driver, and one for the fleet: Apriori picks the features and C4.5 fits them."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import ceil

import numpy as np
import pandas as pd

from roadwatch.models.c45.classifier import C45Classifier
from roadwatch.models.driving.risk_trees.alert_map_fitting import History, fit_alert_map
from roadwatch.models.driving.risk_trees.hours import EXPECTED_ALERT, NO_ALERT, Hour, commonest
from roadwatch.models.driving.risk_trees.selection import Selection, select
from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.risk_trees.trees import DriverTree, FleetTrees, conjunction_values
from roadwatch.models.settings import GroupSettings
from roadwatch.progress import Advance

_NEAR_TIE_POWER, _LEAST_WEIGHT = 3, 0.02  # see `_weighted_labels`
_MIN_AREA_HOURS = 12  # a branch for each place ever visited would leave too little in any
_MIN_CASES = 4
_MAP_CREDIT = 4.0  # hours
_MAX_HOURS = 20_000  # of one tree


def fit_fleet(history: History, settings: GroupSettings, advance: Advance, *, selecting: bool = True) -> FleetTrees:
    """The trees, with no rules yet. Calls `advance` after each driver, to show progress."""
    drivers, usual = {}, {}
    well_known = {driver for driver, hours in history.items() if len(hours) >= settings.trees.min_hours}
    alert_map, tendencies, history = fit_alert_map(history, well_known)
    for driver, hours in history.items():
        if hours:
            usual[driver] = _usual(hours)
        if driver in well_known:
            drivers[driver] = fit_tree(hours, settings.trees, selecting=selecting)
            drivers[driver].tendencies = tendencies.get(driver)
        advance(1)
    everyone = [hour for hours in history.values() for hour in hours]
    fleet = fit_tree(everyone, settings.trees, selecting=selecting)
    calendar = settings.timezone.key, settings.country, settings.trees.periods, settings.trees.days_off
    return FleetTrees(fleet, drivers, _usual(everyone), usual, *calendar, alert_map)


def _usual(hours: Sequence[Hour]) -> str:
    return commonest(Counter(hour.label for hour in hours)) or NO_ALERT


def fit_tree(
    all_hours: Sequence[Hour],
    settings: DriverTreeSettings,
    only: Collection[str] | None = None,
    *,
    selecting: bool = True,
) -> DriverTree:
    """`only` names the features that it may use. Without `selecting`, it is offered them all, and no conjunction."""
    hours = all_hours[:: ceil(len(all_hours) / _MAX_HOURS)]
    rows = [hour.features() for hour in hours]
    visits = Counter(row["area"] for row in rows)
    frame = pd.DataFrame([row if visits[row["area"]] >= _MIN_AREA_HOURS else row | {"area": None} for row in rows])
    frame = frame[[name for name in frame if only is None or name in only]].dropna(axis="columns", how="all")
    features, conjunctions = select(frame, hours, settings) if selecting else Selection(list(map(str, frame)), [])
    frame = pd.concat([frame[features], pd.DataFrame(conjunction_values(conjunctions, row) for row in rows)], axis=1)
    cases = _weighted_labels(hours)
    if EXPECTED_ALERT in frame:
        # One driver has too few hours to confirm each of the map's answers, so each starts with a few hours' weight.
        alerts = sorted({alert for hour in hours for alert in hour.expected})
        cases += [(len(frame) + place, alert, _MAP_CREDIT) for place, alert in enumerate(alerts)]
        frame = pd.concat([frame, pd.DataFrame({EXPECTED_ALERT: alerts})])
    places, classes, weights = zip(*cases, strict=True)
    model = C45Classifier(min_cases=_MIN_CASES, min_gain=settings.min_gain, min_share=settings.min_share)
    tree = model.fit(frame.iloc[list(places)], np.array(classes, dtype=object), np.array(weights)).tree_
    return DriverTree(tree.saved(), len(all_hours), [], conjunctions=conjunctions)


def _weighted_labels(hours: Sequence[Hour]) -> list[tuple[int, str, float]]:
    """Shares each hour's weight among the alerts that were nearly its commonest, since a near tie is mostly luck."""
    cases = []
    for place, hour in enumerate(hours):
        powers = {label: count**_NEAR_TIE_POWER for label, count in hour.alerts.items()} or {NO_ALERT: 1}
        total = sum(powers.values())
        least = min(_LEAST_WEIGHT * total, max(powers.values()))
        cases += [(place, label, power / total) for label, power in powers.items() if power >= least]
    return cases

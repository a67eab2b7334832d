"""Apriori chooses what a tree is offered: the features of the significant rules, and their conjunctions as features.

C4.5 tests one feature at a time, so it misses two conditions that matter only together. Any feature of an hour is a
candidate here, with no further work: a number gives a condition on each side of a threshold, and a category its values.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from roadwatch.models.c45.rules import Condition
from roadwatch.models.driving.risk_trees.hours import EXPECTED_ALERT, NO_ALERT, STUDY_FEATURES, Hour
from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.models.driving.risk_trees.trees import Conjunction
from roadwatch.models.rules.apriori import association_rules
from roadwatch.models.rules.significance import MIN_CLUSTERS, Threshold, significant_rules
from roadwatch.models.rules.transactions import Transactions, starts_of
from roadwatch.telemetry.readings import Floats, Mask

_MAX_BODY = 2
_MAX_RULES = 20
_SIGNIFICANCE = 0.001  # strict, since there are thousands of candidates
_QUARTILES = (0.25, 0.5, 0.75)
_SPEEDS = ("mean_speed", "top_speed", "speed_limit")


class Selection(NamedTuple):
    features: list[str]
    conjunctions: list[Conjunction]


def select(frame: pd.DataFrame, hours: Sequence[Hour], settings: DriverTreeSettings) -> Selection:
    """`frame` has a row for each hour. With no rule, the choice is those of `STUDY_FEATURES` that it has."""
    # The alert map has passed a test of its own, on the whole fleet's hours. One driver's are too few to repeat it.
    bodies = _significant_bodies(frame.drop(columns=EXPECTED_ALERT, errors="ignore"), hours, settings)
    chosen = {condition.feature for body in bodies for condition in body} or set(STUDY_FEATURES)
    features = [name for name in map(str, frame) if name in chosen or name == EXPECTED_ALERT]
    # One area or kind of road is a conjunction too, of itself alone: C4.5 cannot set it against the hours with none.
    return Selection(features, [body for body in bodies if len(body) > 1 or body[0].feature in ("area", "road_kind")])


def _significant_bodies(frame: pd.DataFrame, hours: Sequence[Hour], settings: DriverTreeSettings) -> list[Conjunction]:
    """Of the rules for some alert in which each condition matters, and which no stronger rule explains."""
    labels = np.array([hour.label for hour in hours])
    alerts = sorted(set(labels.tolist()) - {NO_ALERT})
    if not alerts or len(hours) < MIN_CLUSTERS:
        return []
    holds = dict(_conditions(frame, settings)) | {alert: labels == alert for alert in alerts}
    present = np.column_stack(list(holds.values()))
    data = Transactions(list(holds), starts_of(present.sum(axis=1)), present.nonzero()[1].astype(np.int32))
    support = max(settings.min_support, MIN_CLUSTERS / len(hours))
    rules = association_rules(data, alerts, support, 0, max_body=_MAX_BODY, prune_redundant=False)
    threshold = Threshold(_SIGNIFICANCE, settings.min_lift)
    findings = significant_rules(rules, data, np.arange(len(hours)), threshold, (), _MAX_RULES)
    return list(dict.fromkeys(finding.rule.body for finding in findings))


def _conditions(frame: pd.DataFrame, settings: DriverTreeSettings) -> Iterator[tuple[Condition, Mask]]:
    """Each with the hours in which it holds. One that holds in all of them, or in none, says nothing."""
    for name in map(str, frame):
        values, known = frame[name].to_numpy(), frame[name].dropna().to_numpy()
        if values.dtype.kind not in "if":
            candidates = [(Condition(name, category), values == category) for category in sorted(set(known))]
        else:
            edges = _thresholds(name, known, settings) if len(known) else []
            candidates = [(Condition(name, at_most=edge), values <= edge) for edge in edges]
            candidates += [(Condition(name, above=edge), values > edge) for edge in edges]
        yield from ((condition, held) for condition, held in candidates if held.any() and not held.all())


def _thresholds(name: str, values: Floats, settings: DriverTreeSettings) -> list[float]:
    if name in _SPEEDS:
        edges = np.array(settings.speed_bands)
    else:
        edges = values if name == "clock" else np.quantile(values, _QUARTILES, method="lower")
    edges = np.unique(edges[(edges >= values.min()) & (edges < values.max())]).astype(float)
    # Edges with no value between them would give the same rule twice.
    distinct = np.unique(np.searchsorted(np.sort(values), edges, "right"), return_index=True)[1]
    return list(edges[distinct].tolist())

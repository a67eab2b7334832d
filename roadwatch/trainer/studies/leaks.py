"""Finds target leakage: columns that record the outcome, not its causes. It examines values, never names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.studies.columns import MISSING, Column
from roadwatch.trainer.studies.proportions import lower_bound

# Shares of the uncertainty about one severity that a column removes. In the public tables the strongest real cause,
# impact speed, removes 0.18.
_LEAK_SHARE = 0.8
_WARNING_SHARE = 0.4
_STRONG_SHARE = 0.25
# How far one value raises a severity's rate from its usual rate (0) towards certainty (1). Harmless circumstances can
# nearly rule out a rare outcome, so the limit is higher for the commonest severity.
_CERTAIN = 0.9
_CERTAIN_OF_COMMONEST = 0.98
_MIN_ROWS = 20
_GENERIC = {"yes", "no", "true", "false", "low", "medium", "moderate", "high", "none", "other", "unknown", "missing"}


@dataclass(frozen=True)
class Suspicion:
    reason: str
    is_leak: bool  # if not, it is only strong enough to deserve a look


def suspect(column: Column, severities: list["pd.Series[str]"]) -> Suspicion | None:
    """`severities` has the classes as studied and as recorded: merging can blur what a column gives away."""
    found = [_predicts(values, severity) for severity in severities for values in _partitions(column, severity)]
    tests = (_has_severity_labels, _names_the_class, _is_sampling_weight)
    found += [test(column, severity) for test in tests for severity in severities]
    return max(filter(None, found), key=lambda suspicion: suspicion.is_leak, default=None)


def _partitions(column: Column, severity: "pd.Series[str]") -> list["pd.Series[Any]"]:
    """Ways to group the rows by the column: whether it is filled in, and by its values or its best ranges."""
    filled = pd.Series(np.where(column.text.isna(), MISSING, "(filled in)"), column.text.index)
    views: list[pd.Series[Any]] = [filled] if column.text.hasnans else []
    if column.is_quantity:
        numbers = column.numbers.to_numpy()[:, None]
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8, min_samples_leaf=10, random_state=0)
        leaves = tree.fit(numbers, severity.factorize()[0]).apply(numbers)
        return [*views, pd.Series(leaves, column.text.index)]
    repeated = column.text.map(column.counts) >= 3
    return [*views, column.text.where(repeated | column.text.isna(), "(rare)").fillna(MISSING)]


def _predicts(values: "pd.Series[Any]", severity: "pd.Series[str]") -> Suspicion | None:
    (value_of, names), (class_of, classes) = values.factorize(), severity.factorize()
    cells = np.bincount(value_of * len(classes) + class_of, minlength=len(names) * len(classes))
    hits = cells.reshape(len(names), len(classes)).astype(float)
    rows, totals = hits.sum(axis=1, keepdims=True), hits.sum(axis=0)
    usual = totals / len(values)
    judged = np.minimum(totals, len(values) - totals) >= min(_MIN_ROWS, len(values) / 10)
    explained = np.where(judged, _theils_u(hits, rows, usual), 0)
    best = int(explained.argmax())
    removes = f"alone it removes {explained[best]:.0%} of the uncertainty about '{classes[best]}'"
    if explained[best] >= _LEAK_SHARE:
        return Suspicion(removes, is_leak=True)

    certainty = (lower_bound(hits, rows, z=2.58) - usual) / (1 - usual)
    needed = np.where(
        totals < totals.max(), _CERTAIN, np.where(explained >= _STRONG_SHARE, _CERTAIN_OF_COMMONEST, np.inf)
    )
    # A real quantity can be decisive at its extremes, so ranges, which are numbered, are not judged this way.
    decisive = (certainty >= needed) & (hits >= totals / 20) & judged & (values.dtype.kind != "i")
    if decisive.any():
        value, outcome = np.unravel_index(np.where(decisive, hits, 0).argmax(), hits.shape)
        return Suspicion(
            f"{hits[value, outcome]:,.0f} of the {rows[value, 0]:,.0f} rows where it is '{names[int(value)]}' are "
            f"'{classes[int(outcome)]}', against {usual[outcome]:.0%} of all rows",
            is_leak=True,
        )
    return Suspicion(removes, is_leak=False) if explained[best] >= _WARNING_SHARE else None


def _theils_u(hits: Floats, rows: Floats, usual: Floats) -> Floats:
    """For each class, Theil's U by leave-one-out, so that a column of many rare values does not score high."""
    loss = sum(
        -(count * np.log((np.maximum(count - 1, 0) + prior) / rows)).sum(axis=0)
        for count, prior in ((hits, usual), (rows - hits, 1 - usual))
    )
    entropy = -rows.sum() * (usual * np.log(usual) + (1 - usual) * np.log(1 - usual))
    return np.asarray(1 - loss / entropy)


def _has_severity_labels(column: Column, severity: "pd.Series[str]") -> Suspicion | None:
    """Another person's injury predicts little, but it is an outcome of the crash all the same."""
    theirs, ours = _specific_labels(column.counts.index), _specific_labels(severity.unique())
    if len(theirs & ours) < max(2, 0.6 * len(ours), 0.4 * len(theirs)):
        return None
    return Suspicion("its values are the severity's own labels, so it is another outcome of the crash", is_leak=True)


def _names_the_class(column: Column, severity: "pd.Series[str]") -> Suspicion | None:
    """A crash's own class predicts its survivors' injuries poorly, but all who died were in a crash called fatal."""
    for label in sorted(_specific_labels(column.counts.index) & _specific_labels(severity.unique())):
        named, in_class = column.text.str.casefold() == label, severity.str.casefold() == label
        if (share := named[in_class].mean()) >= 0.9 and named[~in_class].mean() < 0.5:
            name = severity[in_class].iloc[0]
            return Suspicion(f"it says '{name}' too for {share:.0%} of the '{name}' rows", is_leak=True)
    return None


def _specific_labels(labels: Iterable[str]) -> set[str]:
    """Without codes and general words, which two columns can share by coincidence."""
    return {label.casefold() for label in labels if len(label) > 1 and any(map(str.isalpha, label))} - _GENERIC


def _is_sampling_weight(column: Column, severity: "pd.Series[str]") -> Suspicion | None:
    """Surveys take severe crashes on purpose, and record that in a weight, which is then set by the outcome.

    Weights are fractional, span orders of magnitude, and are far smaller for a minority that they make rarer still.
    A cause of that shape, such as kinetic energy, is larger for the rare, severe class instead.
    """
    weights = column.numbers.dropna()
    if not column.is_quantity or weights.min() < 0 or (weights % 1 > 0).mean() < 0.5:
        return None
    if weights.quantile(0.99) < 50 * weights.quantile(0.05):
        return None
    by_class = weights.groupby(severity).agg(["size", "mean", "median", "sum"]).query(f"size >= {_MIN_ROWS}")
    if len(by_class) < 2:
        return None
    by_class = by_class.sort_values("median")
    light, heavy = by_class.iloc[0], by_class.iloc[-1]
    shares = by_class[["size", "sum"]] / by_class[["size", "sum"]].sum()
    concentration = (shares**2).sum()
    averages_close = (heavy[["mean", "median"]] < 3 * light[["mean", "median"]]).any()
    if averages_close or concentration["sum"] <= concentration["size"] or shares["size"].iloc[0] >= 0.5:
        return None
    return Suspicion(
        f"it behaves like a survey's sampling weight, which is set from the outcome: its median is "
        f"{heavy['median']:,.4g} for '{heavy.name}' and {light['median']:,.4g} for '{light.name}'",
        is_leak=True,
    )

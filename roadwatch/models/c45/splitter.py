"""The choice of a node's test: the best gain ratio among the tests with at least average information gain."""

import math
from typing import NamedTuple

import numpy as np

from roadwatch.models.c45.cases import Cases, Rows, Table, inner
from roadwatch.models.c45.tree import EPSILON, LEAF, Indices
from roadwatch.telemetry.readings import Floats, Mask

_NO_TEST = -1.0
_BITS_PER_NAT = 1 / math.log(2)
_ALL, _KNOWN, _BELOW = range(3)  # lines of class counts
# Quinlan's constants.
_AVERAGE_GAIN_SLACK = 1e-3
_MANY_VALUES_SHARE = 0.3
_SIDE_SHARE, _SIDE_CAP = 0.1, 25.0
_RESOLUTION = 1e-5
# A column that spans less than this is in small units, and `_RESOLUTION` would hide what it says.
_NARROW_SPAN = 0.01


class Search(NamedTuple):
    """What stays the same from node to node, and scratch space."""

    min_cases: float
    min_gain: float
    resolution: Floats  # for each feature, the gap that two values must exceed to have a threshold between them
    sets_average: Mask  # features with very many categories always gain much, and do not count towards the average
    whole_bits: Floats  # `_bits` of the whole numbers
    weight_of: Floats  # by row
    by_category: Floats  # class counts, and the total last; all zero between uses
    met: Indices  # the categories that occur at the node

    @classmethod
    def of(cls, table: Table, weights: Floats, min_cases: float, min_gain: float) -> "Search":
        span = np.fmax.reduce(table.values, axis=1) - np.fmin.reduce(table.values, axis=1)
        few_values = (table.n_categories == 0) | (table.n_categories < _MANY_VALUES_SHARE * weights.sum() - EPSILON)
        whole = np.arange(len(weights) + 1.0)
        most_categories = table.n_categories.max()
        return cls(
            float(min_cases),
            float(min_gain),
            np.where(span < _NARROW_SPAN, 0.0, _RESOLUTION),
            few_values if few_values.any() else ~few_values,
            whole * np.log2(np.maximum(whole, 1)),
            np.zeros(len(weights)),
            np.zeros((most_categories, table.n_classes + 1)),
            np.zeros(most_categories, np.int64),
        )


@inner
def _bits(weight: float, whole_bits: Floats) -> float:
    """w log2 w. A set's entropy times its weight is this of the set, less the sum of this of its parts."""
    if weight < EPSILON:
        return 0.0
    if weight < len(whole_bits) and weight == int(weight):
        return whole_bits[int(weight)]  # type: ignore[no-any-return]
    return weight * math.log2(weight)


@inner
def _rate_categories(table: Table, cases: Cases, search: Search, feature: int, total: float) -> tuple[float, float]:
    """The gain and the split information of a branch for each category."""
    column, counts, whole_bits = table.values[feature], search.by_category, search.whole_bits
    n_classes, n_met = table.n_classes, 0
    for i in range(cases.start, cases.stop):
        row = cases.rows[0, i]
        if not np.isnan(column[row]) and cases.weights[i] > 0:
            category = int(column[row])
            if counts[category, n_classes] == 0:
                search.met[n_met] = category
                n_met += 1
            counts[category, table.labels[row]] += cases.weights[i]
            counts[category, n_classes] += cases.weights[i]

    class_bits = cell_bits = 0.0
    for label in range(n_classes):
        of_class = 0.0
        for k in range(n_met):
            of_class += counts[search.met[k], label]
            cell_bits += _bits(counts[search.met[k], label], whole_bits)
            counts[search.met[k], label] = 0
        class_bits += _bits(of_class, whole_bits)
    known, branch_bits, n_large = 0.0, 0.0, 0
    for k in range(n_met):
        size = counts[search.met[k], n_classes]
        counts[search.met[k], n_classes] = 0
        known += size
        branch_bits += _bits(size, whole_bits)
        n_large += size > search.min_cases - EPSILON
    if n_large < 2:
        return _NO_TEST, 0.0
    saved_bits = (_bits(known, whole_bits) - class_bits) - (branch_bits - cell_bits)
    information = _bits(total, whole_bits) - branch_bits - _bits(total - known, whole_bits)
    return (saved_bits / total if saved_bits > EPSILON else 0.0), information / total


@inner
def _bits_after(below: Floats, of_known: Floats, size: float, known: float, whole_bits: Floats) -> float:
    bits = _bits(size, whole_bits) + _bits(known - size, whole_bits)
    for label in range(len(below)):
        bits -= _bits(below[label], whole_bits) + _bits(of_known[label] - below[label], whole_bits)
    return bits


@inner
def _rate_thresholds(
    table: Table, rows: Rows, search: Search, feature: int, total: float, tallies: Floats
) -> tuple[float, float, float, float]:
    """The gain and the split information of the best cut, and the values on either side. `rows` are sorted."""
    column, labels, weight_of, whole_bits = table.values[feature], table.labels, search.weight_of, search.whole_bits
    below, of_known = tallies[_BELOW], tallies[_KNOWN]
    for label in range(table.n_classes):
        below[label], of_known[label] = 0.0, tallies[_ALL, label]
    n_known, known = len(rows), total
    while n_known and np.isnan(column[rows[n_known - 1]]):
        n_known -= 1
        of_known[labels[rows[n_known]]] -= weight_of[rows[n_known]]
        known -= weight_of[rows[n_known]]
    bits_before = _bits(known, whole_bits)
    for count in of_known:
        bits_before -= _bits(count, whole_bits)
    smallest_side = max(search.min_cases, min(_SIDE_SHARE * known / table.n_classes, _SIDE_CAP)) - EPSILON
    resolution = search.resolution[feature]

    n_cuts, size, ceiling = 0, 0.0, 0.0
    most_saved, best_cut, best_size = 0.0, 0, 0.0
    for cut in range(1, n_known):
        row = rows[cut - 1]
        label, weight = labels[row], weight_of[row]
        size += weight
        below[label] += weight
        # The bits saved are convex in a case's move, so it adds at most weight * log2(odds), and ln(odds) is at most
        # odds - 1. Only the few cuts whose ceiling tops the best so far need logarithms.
        above = of_known[label] - below[label]
        odds = below[label] * (known - size) / (above * size) if above > EPSILON else math.inf
        ceiling += weight * (odds - 1) * _BITS_PER_NAT
        if column[row] + resolution < column[rows[cut]] and min(size, known - size) > smallest_side:
            n_cuts += 1
            if ceiling > most_saved:
                ceiling = saved_bits = bits_before - _bits_after(below, of_known, size, known, whole_bits)
                if saved_bits > most_saved + EPSILON * total:
                    most_saved, best_cut, best_size = saved_bits, cut, size
    # Naming one of many thresholds costs bits too (Quinlan, 1996).
    gain = (most_saved - math.log2(max(n_cuts, 1))) / total
    if gain < EPSILON:
        return _NO_TEST, 0.0, 0.0, 0.0
    parts = _bits(best_size, whole_bits) + _bits(known - best_size, whole_bits) + _bits(total - known, whole_bits)
    return gain, (_bits(total, whole_bits) - parts) / total, column[rows[best_cut - 1]], column[rows[best_cut]]


@inner
def best_test(table: Table, cases: Cases, search: Search) -> tuple[int, int, float, float]:
    """The feature to test, or LEAF; and for a number, its line of `rows` and the values on either side of the cut."""
    total, tallies = 0.0, np.zeros((3, table.n_classes))
    for i in range(cases.start, cases.stop):
        search.weight_of[cases.rows[0, i]] = cases.weights[i]
        tallies[_ALL, table.labels[cases.rows[0, i]]] += cases.weights[i]
        total += cases.weights[i]

    n_features = len(table.values)
    rated = np.zeros((4, n_features))
    gain, information, low, high = rated[0], rated[1], rated[2], rated[3]
    line, gain_sum, n_averaged = 0, 0.0, 0
    for f in range(n_features):
        if table.n_categories[f]:
            gain[f], information[f] = _rate_categories(table, cases, search, f, total)
        else:
            line += 1
            rows = cases.rows[line, cases.start : cases.stop]
            gain[f], information[f], low[f], high[f] = _rate_thresholds(table, rows, search, f, total, tallies)
        if gain[f] != _NO_TEST and search.sets_average[f]:
            gain_sum += gain[f]
            n_averaged += 1
    if n_averaged == 0:
        return LEAF, 0, 0.0, 0.0

    line, best, best_line, best_ratio = 0, LEAF, 0, 0.0
    for f in range(n_features):
        line += table.n_categories[f] == 0
        is_eligible = gain[f] > 0 and gain[f] >= gain_sum / n_averaged - _AVERAGE_GAIN_SLACK
        if is_eligible and gain[f] / information[f] > best_ratio + EPSILON:
            best, best_line, best_ratio = f, line, gain[f] / information[f]
    if best == LEAF or gain[best] < search.min_gain:
        return LEAF, 0, 0.0, 0.0
    return best, best_line, low[best], high[best]

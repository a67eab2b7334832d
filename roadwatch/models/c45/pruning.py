"""Error-based pruning: replaces a subtree by a leaf or by its largest branch, unless the expected error rises."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from roadwatch.models.c45.cases import Cases, Table, compiled, divide, inner, size_and_errors
from roadwatch.models.c45.tree import EPSILON, LEAF, Nodes
from roadwatch.telemetry.readings import Floats

# Quinlan's margins, in cases, in favour of the smaller tree.
_COLLAPSE_MARGIN = 1e-3
_PRUNE_MARGIN = 0.1 + EPSILON


class _Options(NamedTuple):
    confidence: float
    deviations: float  # the normal deviate that goes with the confidence
    subtree_raising: bool


@compiled
def collapse(table: Table, nodes: Nodes) -> None:
    """Make a leaf of each subtree that gets no more training cases right than a leaf would."""
    errors = np.zeros(len(nodes.feature))
    for node in range(len(errors) - 1, -1, -1):
        _, as_leaf = size_and_errors(nodes.counts[node])
        if nodes.feature[node] == LEAF:
            errors[node] = as_leaf
            continue
        for child in _children(table, nodes, node):
            errors[node] += errors[child]
        if errors[node] >= as_leaf - _COLLAPSE_MARGIN:
            nodes.feature[node] = LEAF


def prune(table: Table, weights: Floats, nodes: Nodes, confidence: float, subtree_raising: bool) -> None:
    """In place, from the leaves up."""
    everything = Cases(np.arange(len(weights), dtype=np.uint32)[None, :], weights, 0, len(weights))
    if nodes.feature[0] != LEAF:
        options = _Options(float(confidence), NormalDist().inv_cdf(1 - confidence), bool(subtree_raising))
        _prune(table, everything, nodes, options)


@inner
def _children(table: Table, nodes: Nodes, node: int) -> range:
    return range(nodes.first_child[node], nodes.first_child[node] + max(table.n_categories[nodes.feature[node]], 2))


@compiled
def _prune(table: Table, cases: Cases, nodes: Nodes, options: _Options) -> None:
    errors = np.zeros(len(nodes.feature))
    waiting = [(0, cases, False)]
    while waiting:
        node, cases, children_are_pruned = waiting.pop()
        if children_are_pruned:
            if _simplify(table, cases, nodes, node, errors, options):
                waiting.append((node, cases, False))
            continue
        waiting.append((node, cases, True))
        rows, weights, bounds, counts = divide(table, cases, nodes.feature[node], nodes.threshold[node])
        for branch, child in enumerate(_children(table, nodes, node)):
            for label in range(table.n_classes):
                nodes.counts[child, label] = counts[branch, label]  # a raised branch has gained its siblings' cases
            if nodes.feature[child] != LEAF:
                waiting.append((child, Cases(rows, weights, bounds[branch], bounds[branch + 1]), False))


@inner
def _upper_limit(cases: float, wrong: float, deviations: float) -> float:
    """Wilson's upper limit on the number of errors, with a continuity correction."""
    if wrong + 0.5 >= cases:
        return max(cases, wrong)
    wrong += 0.5
    spread = deviations * math.sqrt(wrong * (1 - wrong / cases) + deviations * deviations / 4)
    return cases * (wrong + deviations * deviations / 2 + spread) / (cases + deviations * deviations)


@inner
def _expected_errors(counts: Floats, options: _Options) -> float:
    """The pessimistic estimate of a leaf's errors."""
    confidence, deviations, _ = options
    cases, wrong = size_and_errors(counts)
    if cases < EPSILON:
        return 0.0
    if wrong >= 1:
        return _upper_limit(cases, wrong, deviations)
    # The normal approximation fails below one error: go linearly from the exact limit for none.
    faultless = cases * (1 - math.pow(confidence, 1 / cases))
    return faultless + wrong * (_upper_limit(cases, 1.0, deviations) - faultless)


@inner
def _errors_if_raised(table: Table, cases: Cases, nodes: Nodes, top: int, options: _Options) -> float:
    """The expected errors of the subtree at `top`, which is not a leaf, if it were given all these cases."""
    errors = 0.0
    waiting = [(top, cases)]
    while waiting:
        node, cases = waiting.pop()
        rows, weights, bounds, counts = divide(table, cases, nodes.feature[node], nodes.threshold[node])
        for branch, child in enumerate(_children(table, nodes, node)):
            if nodes.feature[child] == LEAF:
                errors += _expected_errors(counts[branch], options)
            else:
                waiting.append((child, Cases(rows, weights, bounds[branch], bounds[branch + 1])))
    return errors


@inner
def _simplify(table: Table, cases: Cases, nodes: Nodes, node: int, errors: Floats, options: _Options) -> bool:
    """Keep the node's test, drop it, or raise its largest branch. True for the last, which needs pruning anew."""
    as_tree, largest, largest_size = 0.0, 0, 0.0
    for child in _children(table, nodes, node):
        as_tree += _expected_errors(nodes.counts[child], options) if nodes.feature[child] == LEAF else errors[child]
        size, _ = size_and_errors(nodes.counts[child])
        if size > largest_size - EPSILON:
            largest, largest_size = child, size
    errors[node] = as_tree
    as_raised = math.inf
    if options.subtree_raising and nodes.feature[largest] != LEAF:
        as_raised = _errors_if_raised(table, cases, nodes, largest, options)

    if _expected_errors(nodes.counts[node], options) < min(as_tree, as_raised) + _PRUNE_MARGIN:
        nodes.feature[node] = LEAF
    elif as_raised < as_tree + _PRUNE_MARGIN:
        nodes.feature[node] = nodes.feature[largest]
        nodes.threshold[node] = nodes.threshold[largest]
        nodes.first_child[node] = nodes.first_child[largest]
        return True
    return False

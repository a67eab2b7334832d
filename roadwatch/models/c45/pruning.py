"""Error-based pruning: a subtree gives way to a leaf, or to its largest branch, unless that is expected to err more."""

import math
from statistics import NormalDist

import numpy as np

from roadwatch.models.c45.cases import Cases, Rows, Table, compiled, divide
from roadwatch.models.c45.tree import EPSILON, LEAF, Nodes
from roadwatch.telemetry.readings import Floats

# Quinlan's margins, in cases, in favour of the smaller tree.
_COLLAPSE_MARGIN = 1e-3
_PRUNE_MARGIN = 0.1 + EPSILON


def collapse(table: Table, nodes: Nodes) -> None:
    """Make a leaf of each subtree that gets no more training cases right than a leaf would."""
    as_leaf = (nodes.counts.sum(axis=1) - nodes.counts.max(axis=1)).tolist()
    as_grown = as_leaf.copy()
    for node in np.flatnonzero(nodes.feature != LEAF)[::-1].tolist():
        first = nodes.first_child[node]
        as_grown[node] = sum(as_grown[first : first + (table.n_categories[nodes.feature[node]] or 2)])
        if as_grown[node] >= as_leaf[node] - _COLLAPSE_MARGIN:
            nodes.feature[node] = LEAF


def prune(table: Table, weights: Floats, nodes: Nodes, confidence: float, subtree_raising: bool) -> None:
    """In place, from the leaves up."""
    n_rows = len(weights)
    level = float(confidence), NormalDist().inv_cdf(1 - confidence)
    errors = np.zeros(len(nodes.feature))
    branch_of = np.zeros(n_rows, np.int32)
    everything = Cases(np.arange(n_rows, dtype=np.int32)[None, :], weights, 0, n_rows)
    waiting = [(0, everything, False)] if nodes.feature[0] != LEAF else []
    while waiting:
        node, cases, children_are_pruned = waiting.pop()
        if children_are_pruned:
            if _simplify(table, cases, nodes, node, errors, level, bool(subtree_raising), branch_of):
                waiting.append((node, cases, False))
            continue
        waiting.append((node, cases, True))
        rows, shared_weights, bounds, counts = divide(
            table, cases, nodes.feature[node], nodes.threshold[node], branch_of
        )
        first, edges = int(nodes.first_child[node]), bounds.tolist()
        nodes.counts[first : first + len(counts)] = counts  # a raised branch has gained its siblings' cases
        for branch, feature in enumerate(nodes.feature[first : first + len(counts)].tolist()):
            if feature != LEAF:
                waiting.append((first + branch, Cases(rows, shared_weights, edges[branch], edges[branch + 1]), False))


@compiled
def _upper_limit(cases: float, wrong: float, deviations: float) -> float:
    """Wilson's upper limit on the number of errors, with a continuity correction."""
    if wrong + 0.5 >= cases:
        return max(cases, wrong)
    wrong += 0.5
    spread = deviations * math.sqrt(wrong * (1 - wrong / cases) + deviations * deviations / 4)
    return cases * (wrong + deviations * deviations / 2 + spread) / (cases + deviations * deviations)


@compiled
def expected_errors(counts: Floats, level: tuple[float, float]) -> float:
    """Of a leaf, pessimistically. `level` is the confidence, and the normal deviate that goes with it."""
    confidence, deviations = level
    cases = right = 0.0
    for count in counts:
        cases += count
        right = max(right, count)
    if cases < EPSILON:
        return 0.0
    wrong = cases - right
    if wrong >= 1:
        return _upper_limit(cases, wrong, deviations)
    # The normal approximation fails below one error: go linearly from the exact limit for none.
    faultless = cases * (1 - math.pow(confidence, 1 / cases))
    return faultless + wrong * (_upper_limit(cases, 1.0, deviations) - faultless)


@compiled
def _errors_if_raised(
    table: Table, cases: Cases, nodes: Nodes, top: int, level: tuple[float, float], branch_of: Rows
) -> float:
    """Of the subtree at `top`, which is no leaf, if it were given all these cases."""
    errors = 0.0
    waiting = [(top, cases)]
    while waiting:
        node, cases = waiting.pop()
        rows, weights, bounds, counts = divide(table, cases, nodes.feature[node], nodes.threshold[node], branch_of)
        for branch in range(len(counts)):
            child = nodes.first_child[node] + branch
            if nodes.feature[child] == LEAF:
                errors += expected_errors(counts[branch], level)
            else:
                waiting.append((child, Cases(rows, weights, bounds[branch], bounds[branch + 1])))
    return errors


@compiled
def _simplify(
    table: Table,
    cases: Cases,
    nodes: Nodes,
    node: int,
    errors: Floats,
    level: tuple[float, float],
    subtree_raising: bool,
    branch_of: Rows,
) -> bool:
    """Keep the node's test, drop it, or raise its largest branch. True for the last, which needs pruning anew."""
    first = nodes.first_child[node]
    as_tree, largest, largest_size = 0.0, first, 0.0
    for child in range(first, first + max(table.n_categories[nodes.feature[node]], 2)):
        as_tree += expected_errors(nodes.counts[child], level) if nodes.feature[child] == LEAF else errors[child]
        size = 0.0
        for count in nodes.counts[child]:
            size += count
        if size > largest_size - EPSILON:
            largest, largest_size = child, size
    errors[node] = as_tree
    as_raised = math.inf
    if subtree_raising and nodes.feature[largest] != LEAF:
        as_raised = _errors_if_raised(table, cases, nodes, largest, level, branch_of)

    if expected_errors(nodes.counts[node], level) < min(as_tree, as_raised) + _PRUNE_MARGIN:
        nodes.feature[node] = LEAF
    elif as_raised < as_tree + _PRUNE_MARGIN:
        nodes.feature[node] = nodes.feature[largest]
        nodes.threshold[node] = nodes.threshold[largest]
        nodes.first_child[node] = nodes.first_child[largest]
        return True
    return False

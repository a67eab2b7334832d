"""Growing the full tree, from the root down."""

import numpy as np

from roadwatch.models.c45.cases import Cases, Rows, Table, compiled, divide, inner, size_and_errors
from roadwatch.models.c45.splitter import Search, best_test
from roadwatch.models.c45.tree import EPSILON, LEAF, Nodes
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

MAX_COUNTS = 50_000_000  # nodes times classes: 400 MB

Test = tuple[int, int, float, int]  # node, feature, threshold, first child


def grow(table: Table, weights: Floats, min_cases: float, min_gain: float, min_share: float) -> Nodes:
    orders = [np.argsort(table.values[f]) for f in np.flatnonzero(table.n_categories == 0)]  # NaN sorts last
    everything = Cases(np.array([np.arange(len(weights)), *orders], dtype=np.uint32), weights, 0, len(weights))
    search = Search.of(table, weights, min_cases, min_gain)
    smallest_node = max(2 * min_cases, min_share * weights.sum()) - EPSILON
    tests, count_blocks, n_nodes = _grow(table, everything, search, smallest_node, MAX_COUNTS)
    if n_nodes * table.n_classes > MAX_COUNTS:
        raise InputError(
            f"the tree has grown past {n_nodes:,} nodes of {table.n_classes} classes: "
            "raise min_cases, or merge the categories of the columns that have most"
        )
    counts = np.vstack([np.bincount(table.labels, weights, table.n_classes), *count_blocks])
    nodes = Nodes(np.full(n_nodes, LEAF), np.zeros(n_nodes), np.zeros(n_nodes, np.int64), counts)
    if tests:
        node, *parts = map(list, zip(*tests, strict=True))
        nodes.feature[node], nodes.threshold[node], nodes.first_child[node] = parts
    return nodes


@compiled
def _grow(
    table: Table, everything: Cases, search: Search, smallest_node: float, max_counts: int
) -> tuple[list[Test], list[Floats], int]:
    tests, count_blocks, n_nodes = [], [], 1
    waiting = [(0, everything)]
    while waiting and n_nodes * table.n_classes <= max_counts:
        node, cases = waiting.pop()
        feature, line, low, high = best_test(table, cases, search)
        if feature == LEAF:
            continue
        threshold = 0.0
        if table.n_categories[feature] == 0:
            middle = low / 2 + high / 2 + search.resolution[feature] / 10
            threshold = _last_up_to(middle, table.values[feature], everything.rows[line])
            threshold = threshold if low <= threshold < high else low
        rows, weights, bounds, counts = divide(table, cases, feature, threshold)
        first_sibling = len(waiting)
        for branch in range(len(counts)):
            size, errors = size_and_errors(counts[branch])
            if size > smallest_node and errors >= EPSILON:
                waiting.append((n_nodes + branch, Cases(rows, weights, bounds[branch], bounds[branch + 1])))
                # A branch with most of the cases goes last, which frees the shared arrays before it is divided.
                if 2 * (bounds[branch + 1] - bounds[branch]) > len(weights):
                    waiting[first_sibling], waiting[-1] = waiting[-1], waiting[first_sibling]
        tests.append((node, feature, threshold, n_nodes))
        count_blocks.append(counts)
        n_nodes += len(counts)
    return tests, count_blocks, n_nodes


@inner
def _last_up_to(limit: float, column: Floats, order: Rows) -> float:
    """A threshold is a value from the training data, so that a rule quotes one that was seen."""
    low, high = 0, len(order)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if column[order[middle]] <= limit else (low, middle)
    return float(column[order[low]])

"""Growing the full tree, from the root down."""

import numpy as np

from roadwatch.models.c45.cases import Cases, Table, divide
from roadwatch.models.c45.splitter import Search, best_test
from roadwatch.models.c45.tree import EPSILON, LEAF, Nodes
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

MAX_COUNTS = 50_000_000  # nodes times classes: 400 MB


def grow(table: Table, weights: Floats, min_cases: float, min_gain: float, min_share: float) -> Nodes:
    search = Search.of(table, weights, min_cases, min_gain)
    smallest_node = max(2 * min_cases, min_share * weights.sum()) - EPSILON
    order = {f: np.argsort(table.values[f]) for f in np.flatnonzero(table.n_categories == 0).tolist()}  # NaN last
    ordered_values = {f: table.values[f, rows] for f, rows in order.items()}
    branch_of = np.zeros(len(weights), np.int32)

    count_blocks = [np.bincount(table.labels, weights, table.n_classes)[None, :].astype(np.float64)]
    n_nodes = 1
    tests: dict[int, tuple[int, float, int]] = {}
    everything = Cases(np.array([np.arange(len(weights)), *order.values()], dtype=np.int32), weights, 0, len(weights))
    waiting = [(0, everything)] if weights.sum() > smallest_node else []
    while waiting:
        node, cases = waiting.pop()
        feature, low, high = best_test(table, cases, search)
        if feature == LEAF:
            continue
        threshold = 0.0
        if feature in ordered_values:
            threshold = _value_from_the_data(ordered_values[feature], low, high, search.resolution[feature])
        rows, shared_weights, bounds, counts = divide(table, cases, feature, threshold, branch_of)
        edges = bounds.tolist()
        impure = [
            (edges[branch + 1] - edges[branch], branch)
            for branch, of_class in enumerate(counts.tolist())
            if (size := sum(of_class)) > smallest_node and size - max(of_class) >= EPSILON
        ]
        # The largest goes last, which frees the arrays that it shares before it is divided further.
        for _, branch in sorted(impure, reverse=True):
            waiting.append((n_nodes + branch, Cases(rows, shared_weights, edges[branch], edges[branch + 1])))
        tests[node] = feature, threshold, n_nodes
        count_blocks.append(counts)
        n_nodes += len(counts)
        if n_nodes * table.n_classes > MAX_COUNTS:
            raise InputError(
                f"the tree has grown past {n_nodes:,} nodes of {table.n_classes} classes: "
                "raise min_cases, or merge the categories of the columns that have most"
            )

    nodes = Nodes(np.full(n_nodes, LEAF), np.zeros(n_nodes), np.zeros(n_nodes, np.int64), np.concatenate(count_blocks))
    for node, test in tests.items():
        nodes.feature[node], nodes.threshold[node], nodes.first_child[node] = test
    return nodes


def _value_from_the_data(ordered: Floats, low: float, high: float, resolution: float) -> float:
    """The largest training value up to the middle of the cut, so that a rule quotes a value that was seen."""
    middle = low / 2 + high / 2 + resolution / 10
    value = float(ordered[ordered.searchsorted(middle, side="right") - 1])
    return value if low <= value < high else low

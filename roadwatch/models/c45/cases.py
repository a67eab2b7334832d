"""Training cases, and how a test divides them. A case whose value is missing goes down every branch, in part."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from roadwatch.models.c45.tree import EPSILON, Feature, Indices
from roadwatch.telemetry.readings import Floats

Rows = NDArray[np.int32]
Function = TypeVar("Function", bound=Callable[..., Any])

_MISSING = -1


def compiled(function: Function) -> Function:
    return cast(Function, njit(cache=True, error_model="numpy")(function))


class Table(NamedTuple):
    values: Floats  # a line for each feature; NaN is missing
    labels: Rows
    n_classes: int
    n_categories: Indices  # 0 for a number

    @classmethod
    def of(cls, features: list[Feature], values: Floats, labels: Indices, n_classes: int) -> "Table":
        n_categories = np.array([len(feature.categories or ()) for feature in features], dtype=np.int64)
        return cls(np.array(values, order="C"), labels.astype(np.int32), n_classes, n_categories)


class Cases(NamedTuple):
    """Columns `start` to `stop` of arrays that siblings share.

    Every line of `rows` lists the same rows. `weights` goes with the first; the others are each sorted by one
    numeric feature. Dividing keeps their order, so nothing is sorted twice.
    """

    rows: Rows
    weights: Floats
    start: int
    stop: int


@compiled
def divide(
    table: Table, cases: Cases, feature: int, threshold: float, branch_of: Rows
) -> tuple[Rows, Floats, Indices, Floats]:
    """Returns the branches' `rows` and `weights`, the bounds of each in those, and each one's class counts.

    `branch_of` is scratch space, with an item for each row of the table.
    """
    is_nominal = table.n_categories[feature] > 0
    n_branches = table.n_categories[feature] if is_nominal else 2
    column = table.values[feature]
    bounds = np.zeros(n_branches + 1, np.int64)
    shares = np.zeros(n_branches)
    n_missing, known = 0, 0.0
    for i in range(cases.start, cases.stop):
        row = cases.rows[0, i]
        if np.isnan(column[row]):
            branch_of[row] = _MISSING
            n_missing += 1
        else:
            branch = int(column[row]) if is_nominal else int(column[row] > threshold)
            branch_of[row] = branch
            bounds[branch + 1] += 1
            shares[branch] += cases.weights[i]
            known += cases.weights[i]

    taken = np.zeros(n_branches, np.int64)
    n_taken = 0
    for branch in range(n_branches):
        shares[branch] = shares[branch] / known if known > 0 else 1 / n_branches
        bounds[branch + 1] += bounds[branch]
        if shares[branch] > EPSILON:
            bounds[branch + 1] += n_missing
            taken[n_taken] = branch
            n_taken += 1

    rows = np.empty((len(cases.rows), bounds[n_branches]), np.int32)
    weights = np.zeros(bounds[n_branches])
    counts = np.zeros((n_branches, table.n_classes))
    free = np.zeros(n_branches, np.int64)
    for line in range(len(rows)):
        for branch in range(n_branches):
            free[branch] = bounds[branch]
        for i in range(cases.start, cases.stop):
            row = cases.rows[line, i]
            is_missing = branch_of[row] == _MISSING
            for k in range(n_taken if is_missing else 1):
                branch = taken[k] if is_missing else branch_of[row]
                rows[line, free[branch]] = row
                if line == 0:
                    weight = cases.weights[i] * shares[branch] if is_missing else cases.weights[i]
                    weights[free[branch]] = weight
                    counts[branch, table.labels[row]] += weight
                free[branch] += 1
    return rows, weights, bounds, counts

"""Training cases, and how a test divides them. A case whose value is missing goes down every branch in proportion."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from roadwatch.models.c45.tree import EPSILON, Feature, Indices
from roadwatch.models.jit import cached_jit
from roadwatch.telemetry.readings import Floats

Rows = NDArray[np.uint32]  # unsigned, which spares compiled code the check for a negative index
Function = TypeVar("Function", bound=Callable[..., Any])

_MISSING = 2**32 - 1


def compiled(function: Function) -> Function:
    """numba checks a cached function against its own file only: after an edit in this package, delete `__pycache__`."""
    return cached_jit(function, error_model="numpy", no_cfunc_wrapper=True)


def inner(function: Function) -> Function:
    """Called only from compiled code. Leaving out its Python entry point shortens the first compilation."""
    return cast(Function, njit(error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True)(function))


class Table(NamedTuple):
    values: Floats  # as [feature, row]; NaN is missing
    labels: Rows
    n_classes: int
    n_categories: Indices  # 0 for a number
    branch_of: Rows  # scratch space for `divide`, by row

    @classmethod
    def of(cls, features: list[Feature], values: Floats, labels: Indices, n_classes: int) -> "Table":
        n_categories = np.array([len(feature.categories or ()) for feature in features], dtype=np.int64)
        scratch = np.zeros(len(labels), np.uint32)
        return cls(np.array(values, order="C"), labels.astype(np.uint32), n_classes, n_categories, scratch)


class Cases(NamedTuple):
    """Columns `start` to `stop` of arrays that siblings share.

    Every line of `rows` lists the same rows. `weights` goes with the first; the others are each sorted by one
    numeric feature. Dividing keeps their order, so nothing is sorted twice.
    """

    rows: Rows
    weights: Floats
    start: int
    stop: int


@inner
def divide(table: Table, cases: Cases, feature: int, threshold: float) -> tuple[Rows, Floats, Indices, Floats]:
    """Returns the branches' `rows` and `weights`, the bounds of each in those, and each one's class counts."""
    is_nominal = table.n_categories[feature] > 0
    n_branches = table.n_categories[feature] if is_nominal else 2
    column, branch_of = table.values[feature], table.branch_of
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

    rows = np.empty((len(cases.rows), bounds[n_branches]), np.uint32)
    weights = np.zeros(bounds[n_branches])
    counts = np.zeros((n_branches, table.n_classes))
    free = np.zeros(n_branches, np.int64)
    for line in range(len(rows)):
        for branch in range(n_branches):
            free[branch] = bounds[branch]
        for i in range(cases.start, cases.stop):
            row = cases.rows[line, i]
            if branch_of[row] != _MISSING:
                place = free[branch_of[row]]
                free[branch_of[row]] = place + 1
                rows[line, place] = row
                if line == 0:
                    weights[place] = cases.weights[i]
                continue
            for k in range(n_taken):
                place = free[taken[k]]
                free[taken[k]] = place + 1
                rows[line, place] = row
                if line == 0:
                    weights[place] = cases.weights[i] * shares[taken[k]]
    for branch in range(n_branches):
        for place in range(bounds[branch], bounds[branch + 1]):
            counts[branch, table.labels[rows[0, place]]] += weights[place]
    return rows, weights, bounds, counts


@inner
def size_and_errors(counts: Floats) -> tuple[float, float]:
    """The weight of a node's cases, and of those outside its commonest class."""
    size = right = 0.0
    for count in counts:
        size += count
        right = max(right, count)
    return size, size - right

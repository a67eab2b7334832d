"""Validation accuracy of a classifier on subsets of the factors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from roadwatch.models.elm.base import BaseELM, Floats, Indices, signed_targets
from roadwatch.models.validation import check_parameters
from roadwatch.telemetry.readings import Mask


class SubsetAccuracy:
    """Called with a bit for each factor. `factor_of` numbers each column's factor, and `y` the classes, from 0."""

    def __init__(
        self, estimator: Any, X: Floats, y: Indices, factor_of: Indices, splits: Iterable[tuple[Indices, Indices]]
    ) -> None:
        self._estimator, self._columns, self._y, self._factor_of = clone(estimator), X.T.copy(), y, factor_of
        self._splits = list(splits)
        self._targets = signed_targets(y, int(y.max()) + 1)
        self._cache: dict[bytes, float] = {}
        # A random 64-bit number for each value of each factor and for each class: rows with equal sums are equal.
        parts = [X[:, factor_of == factor] for factor in range(factor_of.max() + 1)] + [y[:, None]]
        values = [np.unique(part, axis=0, return_inverse=True)[1].ravel() for part in parts]
        tables = np.random.default_rng(0).integers(2**64, size=(len(parts), len(X)), dtype=np.uint64)
        hashes = np.take_along_axis(tables, np.array(values), axis=1)
        self._factor_hashes, self._class_hashes = hashes[:-1], hashes[-1]
        if isinstance(self._estimator, BaseELM):
            check_parameters(self._estimator)

    def __call__(self, kept: Mask) -> float:
        key = kept.tobytes()
        if key not in self._cache:
            hits = [self._predict(kept, train, validation) == self._y[validation] for train, validation in self._splits]
            self._cache[key] = float(np.concatenate(hits).mean())
        return self._cache[key]

    def _predict(self, kept: Mask, train: Indices, validation: Indices) -> Indices:
        X = self._columns[kept[self._factor_of]].T.copy()
        if not isinstance(self._estimator, BaseELM):
            return np.asarray(self._estimator.fit(X[train], self._y[train]).predict(X[validation]))
        # On a few categorical factors most rows repeat, and an ELM on weighted distinct rows is the same model.
        hashes = self._factor_hashes[kept].sum(axis=0)
        distinct, places = _distinct(train, hashes + self._class_hashes)
        self._estimator.solve(X[distinct], self._targets[distinct], np.bincount(places).astype(np.float64))
        distinct, places = _distinct(validation, hashes)
        return np.asarray(self._estimator.outputs(X[distinct]).argmax(axis=1)[places])


def _distinct(rows: Indices, hashes: NDArray[np.uint64]) -> tuple[Indices, Indices]:
    """One of the rows for each different hash, and every row's place among those."""
    places, different = pd.factorize(hashes[rows])
    distinct = np.empty(len(different), np.intp)
    distinct[places] = rows
    return distinct, places

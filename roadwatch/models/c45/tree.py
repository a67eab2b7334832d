"""A fitted tree as arrays: prediction, and the saved form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

Indices = NDArray[np.int64]
Label = str | int | float | bool

LEAF = -1
# Weights and gains closer than this are equal, so that rounding in sums of fractional cases decides nothing.
EPSILON = 1e-6


class Feature(msgspec.Struct, frozen=True):
    name: str
    categories: list[str] | None = None  # None for a number

    @property
    def n_branches(self) -> int:
        return 2 if self.categories is None else len(self.categories)

    def encode(self, values: Iterable[str | float | None]) -> Floats:
        """Numbers as they are, and categories by position. Missing values and unknown categories are NaN."""
        if self.categories is None:
            return np.array(list(values), dtype=np.float64)
        codes: dict[str | float | None, int] = {category: code for code, category in enumerate(self.categories)}
        return np.array([codes.get(value, np.nan) for value in values], dtype=np.float64)


class Nodes(NamedTuple):
    """Node 0 is the root. A node's children are consecutive and come after it: `<=` then `>`, or one per category."""

    feature: Indices  # LEAF for a leaf
    threshold: Floats  # 0 unless the feature is a number
    first_child: Indices
    counts: Floats  # the weight of each class among the training cases that reach the node


class Destinations(NamedTuple):
    """Where rows end up. A row with a missing value is shared between several leaves."""

    row: Indices
    leaf: Indices
    share: Floats


class SavedTree(msgspec.Struct):
    version: Literal[1]
    features: list[Feature]
    classes: list[Label]
    feature: list[int]
    threshold: list[float]
    counts: list[list[float]]


def consecutive(starts: Indices, lengths: Indices) -> Indices:
    """The concatenation of `range(start, start + length)`."""
    runs: Indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return runs


def branch_counts(features: Sequence[Feature], tested: Indices) -> Indices:
    return np.array([*(feature.n_branches for feature in features), 0])[tested]  # LEAF indexes the 0


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in breadth-first order, which determines each node's children."""

    features: list[Feature]
    classes: list[Label]
    feature: Indices
    threshold: Floats
    counts: Floats

    @classmethod
    def reachable(cls, features: list[Feature], classes: list[Label], nodes: Nodes) -> "Tree":
        """Without the nodes that pruning has cut off."""
        n_children = branch_counts(features, nodes.feature)
        levels = [np.zeros(1, np.int64)]
        while len(levels[-1]):
            levels.append(consecutive(nodes.first_child[levels[-1]], n_children[levels[-1]]))
        kept = np.concatenate(levels)
        threshold = np.where(nodes.feature == LEAF, 0.0, nodes.threshold)
        return cls(features, classes, nodes.feature[kept], threshold[kept], nodes.counts[kept])

    @property
    def n_nodes(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.feature == LEAF))

    @cached_property
    def n_children(self) -> Indices:
        return branch_counts(self.features, self.feature)

    @cached_property
    def first_child(self) -> Indices:
        return 1 + np.cumsum(self.n_children) - self.n_children

    @cached_property
    def parent(self) -> Indices:
        """The root is its own parent."""
        return np.concatenate([[0], np.repeat(np.arange(self.n_nodes), self.n_children)])

    @cached_property
    def cases(self) -> Floats:
        cases: Floats = self.counts.sum(axis=1)
        return cases

    def importances(self) -> Floats:
        entropy = -(self.counts * np.log(np.where(self.counts > 0, self.probabilities, 1))).sum(axis=1)
        gain = entropy - np.bincount(self.parent[1:], entropy[1:], self.n_nodes)
        tests = self.feature != LEAF
        totals = np.bincount(self.feature[tests], np.maximum(gain[tests], 0), len(self.features))
        return np.asarray(totals / (totals.sum() or 1), np.float64)

    @cached_property
    def probabilities(self) -> Floats:
        """Of each class at each node. A branch that no training case took answers as its parent does."""
        counts = np.where((self.cases > 0)[:, None], self.counts, self.counts[self.parent])
        probabilities: Floats = counts / counts.sum(axis=1, keepdims=True)
        return probabilities

    @cached_property
    def majority(self) -> Indices:
        return likeliest(self.probabilities)

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def descend(self, values: Floats) -> Destinations:
        """Send rows to their leaves, a level at a time. `values` is [feature, row], from `Feature.encode`."""
        is_nominal = np.array([feature.categories is not None for feature in self.features])
        row = np.arange(values.shape[1])
        node, share = np.zeros_like(row), np.ones(len(row))
        arrived = []
        while True:
            done = self.feature[node] == LEAF
            arrived.append((row[done], node[done], share[done]))
            if done.all():
                return Destinations(*map(np.concatenate, zip(*arrived, strict=True)))
            row, node, share = row[~done], node[~done], share[~done]
            value = values[self.feature[node], row]
            known = ~np.isnan(value)
            branch = np.where(is_nominal[self.feature[node]] & known, value, value > self.threshold[node])
            fan = np.where(known, 1, self.n_children[node])
            child = consecutive(self.first_child[node] + branch.astype(np.int64), fan)
            row, share, unknown = np.repeat(row, fan), np.repeat(share, fan), np.repeat(~known, fan)
            share[unknown] *= self.cases[child[unknown]] / self.cases[self.parent[child[unknown]]]
            row, node, share = row[share > 0], child[share > 0], share[share > 0]

    def predict_proba(self, values: Floats) -> Floats:
        # A row of missing values reaches every leaf, so a large tree takes few rows at a time.
        step = max(1, 20_000_000 // self.n_leaves) if np.isnan(values).any() else max(1, values.shape[1])
        probabilities = np.zeros((values.shape[1], len(self.classes)))
        for start in range(0, values.shape[1], step):
            row, leaf, share = self.descend(values[:, start : start + step])
            for label, at_nodes in enumerate(self.probabilities.T):
                probabilities[start : start + step, label] = np.bincount(row, share * at_nodes[leaf])
        return probabilities

    def predict(self, values: Floats) -> Indices:
        """Positions in `classes`."""
        return likeliest(self.predict_proba(values))

    def saved(self) -> SavedTree:
        arrays = self.feature.tolist(), self.threshold.tolist(), self.counts.tolist()
        return SavedTree(1, self.features, self.classes, *arrays)

    @classmethod
    def load(cls, saved: SavedTree) -> "Tree":
        n_nodes = len(saved.feature)
        if (
            n_nodes == len(saved.threshold) == len(saved.counts) > 0
            and all(LEAF <= feature < len(saved.features) for feature in saved.feature)
            and all(len(counts) == len(saved.classes) for counts in saved.counts)
        ):
            tree = cls(saved.features, saved.classes, *map(np.array, (saved.feature, saved.threshold, saved.counts)))
            if tree._is_well_formed():
                return tree
        raise InputError("the saved tree is damaged: its nodes do not form a tree")

    def _is_well_formed(self) -> bool:
        return bool(
            self.n_children.sum() == self.n_nodes - 1
            and (self.parent[1:] < np.arange(1, self.n_nodes)).all()
            and (self.counts >= 0).all()
            and (self.cases[self.parent] > 0).all()
        )


def likeliest(probabilities: Floats) -> Indices:
    """In a tie, the first class."""
    tied = probabilities >= probabilities.max(axis=1, keepdims=True) - EPSILON**2
    first: Indices = tied.argmax(axis=1)
    return first

"""Folds that keep each crash whole: people in one crash are alike, so splitting them flatters a model."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]

_ROWS_A_CRASH = 5  # at most, on average
# Cohen's kappa between rows of one crash. Less will do where they also follow each other in the file.
_ALIKE = 0.4
_ALIKE_IF_ADJACENT = 0.05


def folds(classes: Indices, groups: Indices, count: int, random: np.random.Generator) -> list[Split]:
    """(training, held-out) positions. Groups are dealt out like cards, in order of their rarest class."""
    names, group_of = np.unique(groups, return_inverse=True)
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    rarest = np.full(len(names), len(rarity))
    np.minimum.at(rarest, group_of, rarity[classes])
    fold_of = np.empty(len(names), np.intp)
    fold_of[np.lexsort((random.random(len(names)), np.bincount(group_of), rarest))] = np.arange(len(names)) % count
    return [(np.flatnonzero(fold_of[group_of] != k), np.flatnonzero(fold_of[group_of] == k)) for k in range(count)]


def group_numbers(keys: pd.DataFrame) -> Indices:
    """A number for each combination of keys. A row with a missing key is a group of its own."""
    numbers = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy(float, copy=True)
    alone = np.isnan(numbers)
    numbers[alone] = len(keys) + np.arange(alone.sum())
    return np.unique(numbers, return_inverse=True)[1]


def guess_crash_column(table: pd.DataFrame, factors: pd.DataFrame) -> str | None:
    """The column whose small sets of equal values bring together the most rows that are alike in their factors."""
    codes = np.column_stack([values.cat.codes for _, values in factors.items()])
    chance = np.mean([((np.bincount(column) / len(column)) ** 2).sum() for column in codes.T])
    strength = {}
    for name in table.columns:
        if table[name].nunique() < max(30, table[name].count() / _ROWS_A_CRASH):
            continue
        groups = group_numbers(table[[name]])
        order = np.argsort(groups, kind="stable")
        paired = np.flatnonzero(np.diff(groups[order]) == 0)
        if len(paired) < 5 or np.bincount(groups).max() > len(table) / 20:
            continue
        first, second = order[paired], order[paired + 1]
        likeness = ((codes[first] == codes[second]).mean() - chance) / (1 - chance)
        if likeness >= (_ALIKE_IF_ADJACENT if (second - first == 1).mean() > 0.2 else _ALIKE):
            strength[name] = len(paired) * likeness
    return max(strength, key=strength.__getitem__, default=None)

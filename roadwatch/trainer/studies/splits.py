"""Folds that keep each crash whole: people in one crash are alike, so splitting them inflates a model's score."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]

_MAX_ROWS_PER_CRASH = 5  # on average
# The least Cohen's kappa between rows of one crash. It is lower where they are also adjacent in the file.
_MIN_KAPPA = 0.4
_MIN_KAPPA_IF_ADJACENT = 0.05


def folds(classes: Indices, groups: Indices, count: int, random: np.random.Generator) -> list[Split]:
    """(training, held-out) positions. Groups go to the folds in turn, in order of their rarest class."""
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
    """The likeliest crash id: a column whose values each join a few rows that agree in their factors."""
    codes = np.column_stack([values.cat.codes for _, values in factors.items()])
    chances = np.array([_chance_of_agreeing(values) for _, values in factors.items()])
    strength = {}
    for name in table.columns:
        others = factors.columns != name  # a column's own factor agrees by definition
        if table[name].nunique() < max(30, table[name].count() / _MAX_ROWS_PER_CRASH) or not others.any():
            continue
        groups = group_numbers(table[[name]])
        order = np.argsort(groups, kind="stable")
        paired = np.flatnonzero(np.diff(groups[order]) == 0)
        if len(paired) < 5 or np.bincount(groups).max() > len(table) / 20:
            continue
        first, second = order[paired], order[paired + 1]
        chance = chances[others].mean()
        kappa = ((codes[first] == codes[second])[:, others].mean() - chance) / (1 - chance)
        if kappa >= (_MIN_KAPPA_IF_ADJACENT if (second - first == 1).mean() > 0.2 else _MIN_KAPPA):
            strength[name] = len(paired) * kappa
    return max(strength, key=strength.__getitem__, default=None)


def count_copies(table: pd.DataFrame) -> int:
    """The rows that repeat an earlier one in every cell; 0 if they are few, or no more than chance explains."""
    copies = int(table.duplicated().sum())
    by_chance = len(table) ** 2 / 2 * np.prod([_chance_of_agreeing(values) for _, values in table.items()])
    return copies if copies > max(len(table) / 100, 100 * by_chance) else 0


def _chance_of_agreeing(values: "pd.Series[Any]") -> float:
    return float((values.value_counts(normalize=True, dropna=False) ** 2).sum())

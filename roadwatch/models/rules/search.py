"""Apriori's search, level by level, within a limit on memory."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from roadwatch.models.rules.bitsets import NO_ITEM, as_mask, count_rows, every_row, words_for
from roadwatch.models.rules.levels import CLOSED, Level, Rows, Workspace, extend, keep_frequent
from roadwatch.models.rules.results import PrefixTree
from roadwatch.models.rules.transactions import Item, Transactions
from roadwatch.telemetry.errors import InputError

_TREE_BYTES = 24  # for each itemset: its node, the copy made as the tree grows, and its count


class SearchTooLargeError(InputError):
    """The search would need more memory than `max_megabytes`."""


class Search:
    """`levels` yields the itemsets of each length in turn, once they have been appended to `tree`."""

    def __init__(self, data: Transactions, heads: Sequence[Item], min_support: float, max_megabytes: float) -> None:
        if not 0 < min_support <= 1:
            raise InputError(f"min_support is a share of the rows, above 0 and at most 1, not {min_support}")
        self.min_support, self.max_megabytes = min_support, max_megabytes
        self.min_count = max(1, math.ceil(round(min_support * len(data), 9)))  # 0.07 * 100 is not quite 7
        self.spare_bytes = int(max_megabytes * 1e6)
        self.length_setting = "max_body" if heads else "max_len"

        self.reserve(8 * words_for(len(data)) * len(heads), length=1)
        targets = np.vstack([every_row(len(data)), data.bits(heads)])
        useful = data.codes
        if heads:
            has_head = as_mask(np.bitwise_or.reduce(targets[1:]), len(data))
            useful = useful[np.repeat(has_head, np.diff(data.starts))]
        occurrences = np.bincount(useful, minlength=len(data.items))
        frequent = np.flatnonzero((occurrences >= self.min_count) & (data.slots(heads) == NO_ITEM)).tolist()
        # Rare items first gives the fewest candidates; `repr` makes the order the same in every process.
        frequent.sort(key=lambda code: (occurrences[code], repr(data.items[code])))
        items = [data.items[code] for code in frequent]
        self.reserve(8 * words_for(len(data)) * len(items), length=1)
        starts, codes = data.starts.copy(), data.codes.copy()
        kept = keep_frequent(starts, codes, data.slots(items), np.full(len(items), -1))
        self.rows = Rows(data.bits(items), targets, starts, codes[:kept])
        self.tree = PrefixTree(items, np.empty(0, np.int32), np.empty(0, np.int32))

    def reserve(self, size: int, length: int) -> None:
        """Counts `size` bytes against the limit. `length` is that of the itemsets, for the error message."""
        self.spare_bytes -= size
        if self.spare_bytes < 0:
            raise self._too_large(length)

    def _too_large(self, length: int) -> SearchTooLargeError:
        shorten = f", set {self.length_setting} to {length - 1} or less," if length > 1 else ""
        return SearchTooLargeError(
            f"the search would need over {self.max_megabytes:g} MB for itemsets of length {length}: "
            f"raise min_support (now {self.min_support:g}){shorten} or raise max_megabytes"
        )

    def levels(self, max_length: int | None, prune: bool) -> Iterator[Level]:
        if max_length is not None and max_length < 1:
            raise InputError(f"{self.length_setting} must be at least 1, not {max_length}")
        level = self._single_items(prune)
        parents, shorter = np.full(len(level.item), NO_ITEM, np.int32), 1
        for length in itertools.count(1):
            self.reserve(parents.nbytes + level.item.nbytes, length)
            self.tree = self.tree.grown(parents, level.item)
            yield level
            if length == max_length or len(level.item) < 2:
                return
            longer = self._extend(level, shorter, length + 1, prune)
            parents = longer.subsets[:, -1] + np.int32(len(self.tree) - len(level.item))
            level, shorter = longer, len(level.item)

    def _single_items(self, prune: bool) -> Level:
        counts = np.stack([count_rows(self.rows.bits & t) for t in self.rows.targets], axis=1)
        found = counts >= self.min_count
        to_beat = np.where(found, counts / counts[:, :1] if prune else 0.0, CLOSED)
        item = np.flatnonzero(found[:, min(1, counts.shape[1] - 1) :].any(axis=1)).astype(np.int32)
        subsets, implied = np.zeros((len(item), 1), np.int32), np.zeros(len(item), np.bool_)
        return Level(item, subsets, implied, counts[item].astype(np.int32), to_beat[item], found[item])

    def _extend(self, level: Level, shorter: int, length: int, prune: bool) -> Level:
        subsets, targets = length if prune else 1, len(self.rows.targets)
        siblings = np.bincount(level.subsets[:, -1], minlength=shorter)
        children = np.concatenate([[0], np.cumsum(siblings)])
        spare = self.spare_bytes - sum(part.nbytes for part in (*level, siblings, children))
        # Pages that are never written cost nothing, so there is room for every candidate that the limit allows.
        room = min(int(siblings @ (siblings - 1)) // 2, max(0, spare) // (_TREE_BYTES + 5 + 4 * subsets + 13 * targets))
        longer = Level(
            np.empty(room, np.int32),
            np.empty((room, subsets), np.int32),
            np.empty(room, np.bool_),
            np.empty((room, targets), np.int32),
            np.empty((room, targets), np.float64),
            np.empty((room, targets), np.bool_),
        )
        work = Workspace(
            np.tile(self.rows.targets[0], (length, 1)),
            np.full(length, NO_ITEM, np.int32),
            np.empty((len(self.rows.bits), subsets), np.int32),
            np.zeros((targets, len(self.rows.bits)), np.int32),
        )
        tree = self.tree
        size = extend(self.rows, tree.parent, tree.item, level, children, self.min_count, prune, work, longer)
        if size < 0:
            raise self._too_large(length)
        return Level._make(part[:size] for part in longer)

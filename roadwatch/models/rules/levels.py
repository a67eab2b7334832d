"""One step of Apriori: from the itemsets of one length to those of the next.

Each itemset is counted within every *target*, a set of rows. Target 0 is all rows, and the others are the rows of each
consequent. With no consequent, the search is for itemsets that are frequent in target 0.

A candidate joins two frequent itemsets that differ only in their last item. Its other subsets are looked up only when
redundant rules are pruned, which needs their confidences: otherwise counting the candidate is quicker.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.rules.bitsets import NO_ITEM, Bits, Codes, Integers, count_bits, kernel

CLOSED = 1.0  # no confidence beats it, so no longer body can give a rule for this target
WORDS_PER_TALLY = 6  # intersecting this many words costs about as much as tallying one item of one row


class Level(NamedTuple):
    """Itemsets of one length, in the order of their items: those that share all but their last are neighbours."""

    item: Codes  # the last one
    subsets: Codes  # [itemset, j]: where the level before has it without its j-th item; or only the last, its parent
    implied: NDArray[np.bool_]  # it has the same rows as its parent
    counts: Codes  # [itemset, target]
    to_beat: NDArray[np.float64]  # [itemset, target]: the confidence that a longer body must pass
    found: NDArray[np.bool_]  # [itemset, target]: frequent, and not redundant


class Rows(NamedTuple):
    """The transactions, both by item and by row."""

    bits: Bits
    targets: Bits
    starts: Integers
    codes: Codes  # as rows of `bits`, without repeats


class Workspace(NamedTuple):
    covers: Bits  # [j]: the rows that hold the first j items of the present itemset
    covered: Codes  # [j]: the node whose rows those are
    candidates: Codes  # [candidate, j]: as `Level.subsets`
    tally: Codes  # [target, item]


@kernel
def keep_frequent(starts: Integers, codes: Codes, slots: Codes, last_row: Integers) -> int:
    """Recodes the rows in place by `slots`, dropping rare and repeated items. Returns how many codes are left."""
    kept = begin = 0
    for row in range(len(starts) - 1):
        for place in range(begin, starts[row + 1]):
            slot = slots[codes[place]]
            if slot != NO_ITEM and last_row[slot] != row:
                last_row[slot] = row
                codes[kept] = slot
                kept += 1
        begin = starts[row + 1]
        starts[row + 1] = kept
    return kept


@kernel
def _join(level: Level, children: Integers, own: int, candidates: Codes) -> int:
    """Pairs an itemset with its later siblings, and keeps the unions whose known subsets are all on this level."""
    item, subsets = level.item, level.subsets
    last = subsets.shape[1] - 1
    count = children[subsets[own, last] + 1] - own - 1
    for candidate in range(count):
        candidates[candidate, last] = own + 1 + candidate
    for j in range(last):
        other, end = children[subsets[own, j]], children[subsets[own, j] + 1]
        kept = 0
        for candidate in range(count):
            added = item[candidates[candidate, last]]
            while other < end and item[other] < added:
                other += 1
            if other < end and item[other] == added:
                if kept != candidate:
                    for earlier in range(j):
                        candidates[kept, earlier] = candidates[candidate, earlier]
                    candidates[kept, last] = candidates[candidate, last]
                candidates[kept, j] = other
                kept += 1
        count = kept
    return int(count)


@kernel
def _cover(bits: Bits, parents: Codes, items: Codes, node: int, covers: Bits, covered: Codes) -> None:
    """Updates `covers` for this node, reusing the prefix that it shares with the previous one."""
    depth = len(covered) - 1
    while depth > 0 and covered[depth] != node:
        covered[depth] = node
        node = parents[node]
        depth -= 1
    for j in range(depth + 1, len(covered)):
        shorter, longer, added = covers[j - 1], covers[j], bits[items[covered[j]]]
        for word in range(len(longer)):
            longer[word] = shorter[word] & added[word]


@kernel
def _tally_rows(rows: Rows, cover: Bits, target: int, tally: Codes) -> None:
    """Counts every item of the covered rows: quicker than intersections when rows are few and candidates many."""
    starts, codes, targets = rows.starts, rows.codes, rows.targets
    for word in range(len(cover)):
        left = cover[word] & targets[target, word]
        while left:
            below = left - np.uint64(1)
            row = 64 * word + count_bits(below & ~left)
            left &= below
            for place in range(starts[row], starts[row + 1]):
                tally[target, codes[place]] += 1


@kernel
def extend(
    rows: Rows,
    parents: Codes,
    items: Codes,
    level: Level,
    children: Integers,
    min_count: int,
    prune: bool,
    work: Workspace,
    longer: Level,
) -> int:
    """Fills `longer` from `level`, which is the end of the tree. Returns its length, or -1 if it has no room."""
    bits, targets = rows.bits, rows.targets
    covers, covered, candidates, tally = work
    item, subsets, implied, counts, to_beat, _ = level
    new_item, new_subsets, new_implied, new_counts, new_to_beat, new_found = longer
    last, new_last, words = subsets.shape[1] - 1, new_subsets.shape[1] - 1, bits.shape[1]
    first_target = min(1, len(targets) - 1)
    row_length = len(rows.codes) / (len(rows.starts) - 1)
    cover = covers[-1]
    size = 0
    for own in range(len(item)):
        if own + 1 == children[subsets[own, last] + 1]:
            continue
        count = _join(level, children, own, candidates)
        if count == 0:
            continue
        if not implied[own]:
            _cover(bits, parents, items, len(items) - len(item) + own, covers, covered)
        by_row = counts[own, 0] * row_length * WORDS_PER_TALLY < (count - WORDS_PER_TALLY) * words
        for target in range(len(targets)):
            must_count = not implied[own] and (target < first_target or to_beat[own, target] < CLOSED)
            for candidate in range(count):
                sibling = candidates[candidate, last]
                added = item[sibling]
                total = counts[sibling, target] if implied[own] else 0
                if must_count and not by_row:
                    for word in range(words):
                        total += count_bits(cover[word] & targets[target, word] & bits[added, word])
                tally[target, added] = total
            if must_count and by_row:
                _tally_rows(rows, cover, target, tally)

        for candidate in range(count):
            added = item[candidates[candidate, last]]
            if tally[0, added] < min_count:
                continue
            if size == len(new_item):
                return -1
            candidates[candidate, new_last] = own
            wanted = False
            for target in range(first_target, len(targets)):
                hits, misses = tally[target, added], tally[0, added] - tally[target, added]
                best = CLOSED if hits < min_count else 0.0
                confidence = hits / tally[0, added]
                if prune:
                    for j in range(new_last + 1):
                        subset = candidates[candidate, j]
                        # An item that excludes no counterexample here excludes none in a longer body either.
                        useless = counts[subset, 0] - counts[subset, target] == misses
                        best = max(best, CLOSED if useless else to_beat[subset, target])
                new_found[size, target] = confidence > best
                new_to_beat[size, target] = max(best, confidence) if prune else best
                wanted |= best < CLOSED
            if wanted:
                new_item[size] = added
                new_implied[size] = tally[0, added] == counts[own, 0]
                for j in range(new_last + 1):
                    new_subsets[size, j] = candidates[candidate, j]
                for target in range(len(targets)):
                    new_counts[size, target] = tally[target, added]
                size += 1
    return size

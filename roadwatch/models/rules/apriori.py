"""Apriori: an itemset can be frequent only if all of its subsets are.

Agrawal and Srikant, "Fast algorithms for mining association rules", VLDB 1994. Candidates are counted by intersecting
packed bitsets.

Transactions are collections of hashable items, or a DataFrame of categories. The items of a DataFrame, or of a dict,
are (column, value); a missing value is left out.
"""

from collections.abc import Collection, Iterable

import numpy as np

from roadwatch.models.rules.bitsets import count_rows
from roadwatch.models.rules.results import Itemsets, RuleSet
from roadwatch.models.rules.search import Search
from roadwatch.models.rules.transactions import Item, Source, Transactions, check_columns
from roadwatch.telemetry.errors import InputError

MAX_MEGABYTES = 600


def frequent_itemsets(
    transactions: Source, min_support: float, max_len: int | None = None, *, max_megabytes: float = MAX_MEGABYTES
) -> Itemsets:
    """Every non-empty itemset that occurs in at least the share `min_support` of the rows.

    >>> list(frequent_itemsets([["ice", "night"], ["ice", "night"], ["night"], ["fog"]], 0.5))
    [(('ice',), 2), (('night',), 3), (('night', 'ice'), 2)]
    """
    data = Transactions.of(transactions)
    search = Search(data, [], min_support, max_megabytes)
    counts = []
    for level in search.levels(max_len, prune=False):
        counts.append(level.counts[:, 0].astype(np.int64))
        search.reserve(counts[-1].nbytes, len(counts))
    return Itemsets(search.tree, np.concatenate(counts), len(data))


def association_rules(
    transactions: Source,
    consequents: Iterable[Item] | str,
    min_support: float,
    min_confidence: float,
    min_lift: float = 0,
    max_body: int | None = None,
    prune_redundant: bool = True,
    *,
    max_megabytes: float = MAX_MEGABYTES,
) -> RuleSet:
    """Rules with one of `consequents` as their head, and none of them in their non-empty body.

    `consequents` are items, or the name of a column for all of its values. Support counts the rows that hold both
    body and head. A rule is redundant when one with a part of its body has at least its confidence.

    >>> rows = [["ice", "night", "crash"], ["ice", "crash"], ["night"], ["night"]]
    >>> [(rule.body, rule.confidence) for rule in association_rules(rows, ["crash"], 0.25, 0.8)]
    [(('ice',), 1.0)]
    """
    if not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence is a share from 0 to 1, not {min_confidence}")
    data = Transactions.of(transactions)
    heads = _heads(data, consequents, getattr(transactions, "columns", None))
    search = Search(data, heads, min_support, max_megabytes)
    head_counts = count_rows(search.rows.targets[1:])
    parts = []
    for length, level in enumerate(search.levels(max_body if heads else 1, prune_redundant), start=1):
        body, head = np.nonzero(level.found[:, 1:])
        count, body_count = level.counts[body, head + 1], level.counts[body, 0]
        node = body + (len(search.tree) - len(level.item))
        found = RuleSet(search.tree, count, len(data), node, heads, head, body_count, head_counts)
        strong = (found.confidence >= min_confidence) & (found.lift >= min_lift)
        parts.append(np.array([column[strong] for column in (node, head, count, body_count)], np.int32))
        search.reserve(2 * parts[-1].nbytes, length)  # joining the parts copies them
    node, head, count, body_count = np.concatenate(parts, axis=1)
    return RuleSet(search.tree, count, len(data), node, heads, head, body_count, head_counts)


def _heads(data: Transactions, consequents: Iterable[Item] | str, columns: Collection[Item] | None) -> list[Item]:
    if not isinstance(consequents, str):
        if not isinstance(consequents, Iterable):
            raise InputError(f"consequents is a list of items or a column's name, not {consequents!r}")
        heads = list(dict.fromkeys(consequents))
        if columns is not None and len(data):
            check_columns(heads, columns)
        return heads
    heads = data.items_in(consequents)
    if not heads and len(data) and (columns is None or consequents not in columns):
        raise InputError(f"there is no column {consequents!r}; to name one item, put it in a list")
    return heads

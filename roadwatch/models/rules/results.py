"""What the miners return: arrays, which become Python objects or a DataFrame only on request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.rules.bitsets import NO_ITEM, Codes, Integers, count_covers, count_rows, kernel
from roadwatch.models.rules.transactions import Item, Source, Transactions, check_columns
from roadwatch.telemetry.readings import Floats

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 10_000  # itemsets turned into Python objects at a time


@kernel
def _write_members(parent: Codes, item: Codes, nodes: Codes, members: Codes) -> None:
    for row in range(len(nodes)):
        node = nodes[row]
        for place in range(members.shape[1]):
            if node == NO_ITEM:
                members[row, place] = NO_ITEM
            else:
                members[row, place] = item[node]
                node = parent[node]


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """Node `n` stands for the itemset of node `parent[n]` and the item `items[item[n]]`."""

    items: Sequence[Item]
    parent: Codes
    item: Codes

    def __len__(self) -> int:
        return len(self.item)

    def grown(self, parent: Codes, item: Codes) -> "PrefixTree":
        return PrefixTree(self.items, np.concatenate([self.parent, parent]), np.concatenate([self.item, item]))

    def members(self, nodes: NDArray[np.integer]) -> Codes:
        """A row of indexes into `items` for each node, commonest item first, padded with -1."""
        longest, node = 1, nodes.max(initial=NO_ITEM)  # later nodes are never shorter
        while node != NO_ITEM and (node := self.parent[node]) != NO_ITEM:
            longest += 1
        members = np.empty((len(nodes), longest), np.int32)
        _write_members(self.parent, self.item, np.ascontiguousarray(nodes, np.int32), members)
        return members

    def itemsets(self, members: Codes) -> Iterator[tuple[Item, ...]]:
        items = np.fromiter(self.items, object, len(self.items))
        for first in range(0, len(members), _BLOCK):
            block = members[first : first + _BLOCK]
            present = block != NO_ITEM
            flat = tuple(items[block[present]].tolist())
            ends = np.cumsum(present.sum(axis=1)).tolist()
            yield from map(flat.__getitem__, map(slice, [0, *ends], ends))


def _ratio(above: NDArray[Any], below: NDArray[Any] | int) -> Floats:
    with np.errstate(invalid="ignore"):
        ratio: Floats = above / below
    return ratio


@dataclass(frozen=True, eq=False)
class _Counted:
    """What itemsets and rules share: each has a count of the rows that hold all of its items."""

    tree: PrefixTree
    count: NDArray[np.integer]
    rows: int

    def __len__(self) -> int:
        return len(self.count)

    @property
    def items(self) -> Sequence[Item]:
        return self.tree.items

    @property
    def support(self) -> Floats:
        return _ratio(self.count, self.rows)


class Itemsets(_Counted):
    """Frequent itemsets, shortest first. Iterating gives (items, count)."""

    def __iter__(self) -> Iterator[tuple[tuple[Item, ...], int]]:
        return zip(self.tree.itemsets(self.members), self.count.tolist(), strict=True)

    def __repr__(self) -> str:
        return f"<{len(self):,} itemsets in {self.rows:,} rows>"

    @cached_property
    def members(self) -> Codes:
        """[itemset, j]: indexes into `items`, padded with -1."""
        return self.tree.members(np.arange(len(self), dtype=np.int32))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        itemsets = pd.Series(list(self.tree.itemsets(self.members)), dtype=object)
        return pd.DataFrame({"itemset": itemsets, "count": self.count, "support": self.support})


class Rule(NamedTuple):
    body: tuple[Item, ...]
    head: Item
    hits: int  # rows with both body and head
    body_count: int
    support: float
    confidence: float
    lift: float


@dataclass(frozen=True, eq=False)
class RuleSet(_Counted):
    """Rules `body => head`, shortest first. Index it with a mask, a slice or positions; iterating gives `Rule`s."""

    node: NDArray[np.integer]  # of each body
    heads: Sequence[Item]
    head: NDArray[np.integer]  # indexes into `heads`
    body_count: NDArray[np.integer]
    head_counts: Integers  # for each of `heads`

    @overload
    def __getitem__(self, which: int) -> Rule: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | NDArray[Any]) -> "RuleSet": ...
    def __getitem__(self, which: Any) -> "Rule | RuleSet":
        if isinstance(which, int | np.integer):
            return next(iter(self[[int(which)]]))
        return replace(self, **{name: getattr(self, name)[which] for name in ("node", "head", "count", "body_count")})

    def __iter__(self) -> Iterator[Rule]:
        heads = (self.heads[head] for head in self.head.tolist())
        measures = (m.tolist() for m in (self.count, self.body_count, self.support, self.confidence, self.lift))
        return map(Rule, self.tree.itemsets(self.bodies), heads, *measures)

    def __repr__(self) -> str:
        return f"<{len(self):,} rules in {self.rows:,} rows>"

    @cached_property
    def bodies(self) -> Codes:
        """[rule, j]: indexes into `items`, padded with -1."""
        return self.tree.members(self.node)

    @property
    def confidence(self) -> Floats:
        return _ratio(self.count, self.body_count)

    @property
    def lift(self) -> Floats:
        return _ratio(self.count * float(self.rows), self.body_count * self.head_counts[self.head].astype(float))

    def counted_on(self, transactions: Source) -> "RuleSet":
        """The same rules with their measures on other rows. A body that never occurs there has confidence NaN."""
        if len(self) and hasattr(transactions, "columns"):
            used = np.unique(self.bodies[self.bodies != NO_ITEM]).tolist()
            check_columns([*self.heads, *(self.items[place] for place in used)], transactions.columns)
        data = Transactions.of(transactions)
        bits = data.bits([*self.items, *self.heads])
        counts = np.zeros((2, len(self)), np.int64)
        heads = self.head + np.int32(len(self.items))
        count_covers(bits, self.bodies, heads, np.empty(bits.shape[1], np.uint64), counts)
        head_counts = count_rows(bits[len(self.items) :])
        return replace(self, count=counts[1], body_count=counts[0], head_counts=head_counts, rows=len(data))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {
                "body": pd.Series(list(self.tree.itemsets(self.bodies)), dtype=object),
                "head": pd.Series([self.heads[head] for head in self.head.tolist()], dtype=object),
                **{name: getattr(self, name) for name in ("count", "body_count", "support", "confidence", "lift")},
            }
        )

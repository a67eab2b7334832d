"""Transactions with their items encoded as integers."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.rules.bitsets import NO_ITEM, Bits, Codes, Integers, pack_rows, words_for
from roadwatch.telemetry.errors import InputError

Item: TypeAlias = Any  # anything hashable; (column, value) for a DataFrame
Source: TypeAlias = "Iterable[Iterable[Item]] | Iterable[Hashable] | Transactions"  # the second is a DataFrame


@dataclass(frozen=True, eq=False)
class Transactions:
    """Row `r` holds `items[code]` for each code in `codes[starts[r]:starts[r + 1]]`, perhaps more than once."""

    items: Sequence[Item]
    starts: Integers
    codes: Codes

    @classmethod
    def of(cls, source: Source) -> "Transactions":
        if isinstance(source, Transactions):
            return source
        return _from_frame(source) if hasattr(source, "columns") else _from_rows(source)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def items_in(self, column: str) -> list[Item]:
        return sorted((item for item in self.items if isinstance(item, tuple) and item[:1] == (column,)), key=repr)

    def slots(self, chosen: Sequence[Item]) -> Codes:
        """For each code, the index of its item in `chosen`, or NO_ITEM."""
        place = {item: slot for slot, item in enumerate(chosen)}
        return np.fromiter(map(place.get, self.items, itertools.repeat(NO_ITEM)), np.int32, len(self.items))

    def bits(self, chosen: Sequence[Item]) -> Bits:
        """The rows that hold each chosen item."""
        bits = np.zeros((len(chosen), words_for(len(self))), np.uint64)
        pack_rows(self.starts, self.codes, self.slots(chosen), bits)
        return bits


def check_columns(items: Iterable[Item], columns: Collection[Item]) -> None:
    """Refuses an item that names no column, since it would match no row and raise no error."""
    for item in items:
        if not isinstance(item, tuple) or len(item) != 2:
            raise InputError(
                f"a DataFrame's items are (column, value), not {item!r}: give a list of such pairs, "
                "or a column's name with no list around it"
            )
        if item[0] not in columns:
            raise InputError(f"there is no column {item[0]!r}")


def starts_of(lengths: NDArray[np.integer]) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths)])


def numbering(items: Sequence[Item] = ()) -> defaultdict[Item, int]:
    """Codes by item. Looking up a new item gives it the next code."""
    return defaultdict(itertools.count(len(items)).__next__, zip(items, itertools.count()))


def items_of(row: Any) -> Collection[Item]:
    if isinstance(row, str | bytes) or not isinstance(row, Iterable):
        raise InputError("each transaction must be a collection of items, such as a list; split text into items first")
    return [item for item in row.items() if not _is_missing(item[1])] if isinstance(row, dict) else tuple(row)


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas's NaT or NA. Comparing NA raises TypeError."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


def _from_rows(source: Iterable[Any]) -> Transactions:
    rows = list(source)
    if not set(map(type, rows)) <= {list, tuple, set, frozenset}:
        rows = list(map(items_of, rows))
    starts = starts_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    code_of = numbering()
    try:
        codes = np.fromiter(map(code_of.__getitem__, itertools.chain.from_iterable(rows)), np.int32, starts[-1])
    except TypeError as error:
        raise InputError(f"items must be hashable: {error}") from None
    return Transactions(list(code_of), starts, codes)


def _from_frame(frame: Any) -> Transactions:
    if frame.columns.has_duplicates:
        raise InputError(f"the column {frame.columns[frame.columns.duplicated()][0]!r} appears more than once")
    items: list[Item] = []
    cells = np.empty(frame.shape, np.int32)
    for place, (name, column) in enumerate(frame.items()):
        codes, values = column.factorize()
        cells[:, place] = np.where(codes < 0, NO_ITEM, codes + len(items))
        items += [(name, value) for value in values.tolist()]
    present = cells != NO_ITEM
    return Transactions(items, starts_of(present.sum(axis=1)), cells[present])

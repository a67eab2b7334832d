"""Association rules over a sliding window of a stream.

Learning only encodes a transaction and appends it. Each query counts the whole window with bitsets, which costs less
than keeping every itemset's count up to date. The rules therefore equal the batch miner's on the window, and no
itemset is missed because it was rare earlier.
"""

import math
from array import array
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from roadwatch.models.rules.apriori import association_rules, frequent_itemsets
from roadwatch.models.rules.results import Itemsets, RuleSet
from roadwatch.models.rules.transactions import Item, Source, Transactions, items_of, numbering, starts_of
from roadwatch.models.state import State
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats, Mask

_SLACK = 1.25  # old rows are dropped in bulk, at this many windows, so the cost per transaction stays constant


class IncrementalMinerState(State):
    """The stored transactions. Items survive `packing.pack` if they are numbers, strings or tuples of them."""

    items: list[Item]
    codes: NDArray[np.int32]  # indexes into `items`, one transaction after another
    lengths: NDArray[np.int32]  # of each transaction
    times: Floats
    newest: float


class IncrementalMiner:
    """Remembers the last `window` transactions, less those more than `max_age` older than the newest.

    >>> miner = IncrementalMiner(window=2)
    >>> miner.learn_many([["fog", "crash"], ["ice", "crash"]])
    >>> miner.learn_one(["dry"])
    >>> [rule.body for rule in miner.rules(["crash"], min_support=0.5, min_confidence=0.9)]
    [('ice',)]
    """

    def __init__(self, window: int = 100_000, max_age: float = math.inf) -> None:
        if not 1 <= window < math.inf or not max_age >= 0:
            raise InputError(f"window must be at least 1 and max_age at least 0, not {window} and {max_age}")
        self.window, self.max_age = int(window), max_age
        self.newest = -math.inf
        self._code_of = numbering()
        self._codes, self._lengths, self._times = array("i"), array("i"), array("d")

    def learn_one(self, transaction: Iterable[Item], time: float | datetime | None = None) -> None:
        """`time` is needed only with `max_age`: a number in the same unit, or a datetime if that unit is seconds."""
        if isinstance(time, datetime | np.datetime64):
            time = float(_as_numbers(time))
        if time is None or not math.isfinite(time):
            time = self._default_time()
        codes = list(map(self._code_of.__getitem__, items_of(transaction)))
        self._codes.extend(codes)
        self._lengths.append(len(codes))
        self._times.append(time)
        self._advance_to(time)

    def learn_many(self, transactions: Source, times: ArrayLike | None = None) -> None:
        data = Transactions.of(transactions)
        given = _as_numbers(self._default_time() if times is None else times)
        if given.ndim and given.shape != (len(data),):
            raise InputError(f"there are {given.size:,} times for {len(data):,} transactions")
        stamps = np.full(len(data), given)
        if not np.isfinite(stamps).all():
            stamps[:] = self._default_time()
        recoded = np.array([self._code_of[item] for item in data.items], np.int32)
        self._codes.frombytes(recoded[data.codes].tobytes())
        self._lengths.frombytes(np.diff(data.starts).astype(np.int32).tobytes())
        self._times.frombytes(stamps.tobytes())
        self._advance_to(float(stamps.max(initial=-math.inf)))

    def rules(
        self, consequents: Iterable[Item] | str, min_support: float, min_confidence: float, **options: Any
    ) -> RuleSet:
        """`association_rules` on the window, with the same options."""
        data, _ = self.contents()
        heads = data.items_in(consequents) if isinstance(consequents, str) else consequents
        return association_rules(data, heads, min_support, min_confidence, **options)

    def itemsets(self, min_support: float, max_len: int | None = None) -> Itemsets:
        return frequent_itemsets(self.contents()[0], min_support, max_len)

    def contents(self) -> tuple[Transactions, Floats]:
        """The window's transactions in the order they were learned, and their times."""
        times, lengths = np.array(self._times), np.array(self._lengths)
        kept = self._in_window(times)
        codes = np.array(self._codes)[np.repeat(kept, lengths)]
        return Transactions(list(self._code_of), starts_of(lengths[kept]), codes), times[kept]

    def snapshot(self) -> IncrementalMinerState:
        columns = np.array(self._codes), np.array(self._lengths), np.array(self._times)
        return IncrementalMinerState(list(self._code_of), *columns, self.newest)

    def restore(self, state: IncrementalMinerState | dict[str, Any]) -> None:
        """Takes a snapshot, or a dict of its fields."""
        try:
            saved = msgspec.convert(state, IncrementalMinerState)
        except msgspec.ValidationError as error:
            raise InputError(f"this is not a miner's snapshot: {error}") from None
        self.newest = saved.newest
        self._store([_hashable(item) for item in saved.items], saved.codes, saved.lengths, saved.times)

    def _default_time(self) -> float:
        if self.max_age < math.inf:
            raise InputError("with max_age, each transaction needs a finite time")
        return 0.0

    def _in_window(self, times: Floats) -> Mask:
        kept = times >= self.newest - self.max_age
        kept[: -self.window] = False
        return kept

    def _advance_to(self, time: float) -> None:
        self.newest = max(self.newest, time)
        times = self._times
        if len(times) > _SLACK * self.window or (times and times[0] < self.newest - _SLACK * self.max_age):
            self._drop_old_rows()

    def _drop_old_rows(self) -> None:
        """Drops the rows before the window's first, and the items that only they had."""
        times, lengths = np.array(self._times), np.array(self._lengths)
        first = int(np.append(self._in_window(times), True).argmax())
        codes = np.array(self._codes)[lengths[:first].sum() :]
        used = np.bincount(codes, minlength=len(self._code_of)) > 0
        items = [item for item, is_used in zip(self._code_of, used.tolist(), strict=True) if is_used]
        self._store(items, (np.cumsum(used) - 1)[codes], lengths[first:], times[first:])

    def _store(self, items: list[Item], codes: ArrayLike, lengths: ArrayLike, times: ArrayLike) -> None:
        self._code_of = numbering(items)
        self._codes = array("i", np.asarray(codes, np.int32).tobytes())
        self._lengths = array("i", np.asarray(lengths, np.int32).tobytes())
        self._times = array("d", np.asarray(times, np.float64).tobytes())


def _as_numbers(times: Any) -> Floats:
    """Datetimes become epoch seconds, and those with no zone count as UTC."""
    given = np.asarray(times)
    if given.dtype.kind != "M" and not (given.size and isinstance(given.flat[0], datetime)):
        return given.astype(np.float64)
    import pandas as pd

    since_epoch = pd.to_datetime(given.ravel(), utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(since_epoch.total_seconds(), np.float64).reshape(given.shape)


def _hashable(item: Any) -> Item:
    return tuple(map(_hashable, item)) if isinstance(item, list) else item

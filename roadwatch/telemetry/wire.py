"""What an agent sends: columnar JSON batches, and its status."""

import re
import struct
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Column, Readings, is_present
from roadwatch.telemetry.text import MAX_TEXT

MAX_MESSAGE_BYTES = 1 << 20
MAX_ROWS = 10_000
LIVE, BACKLOG = 0, 1  # lanes
FEED_PREFIX = "feed-"
ID_RULE = "1 to 64 of A-Z, a-z, 0-9, _ and -"

MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)

is_id = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch

_NUMBER_FIELDS = frozenset(name for name, field in FIELDS.items() if not field.text)
_TEXT_FIELDS = frozenset(FIELDS.keys() - _NUMBER_FIELDS - {"flags"})
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]


class Batch(Struct, omit_defaults=True, gc=False):
    """Every list has an item for each `time`; a lone text stands for its whole column."""

    time: Annotated[list[float], Meta(max_length=MAX_ROWS)] = []
    device: list[str] | None = None  # from a feed only
    numbers: dict[str, list[float | None]] = {}
    texts: dict[str, list[_Text | None] | _Text] = {}
    alerts: list[Alert] = []  # raised on the device
    detected: bool = False  # the device ran the driving detectors on these readings
    final: bool = False  # the recording ends here

    def __post_init__(self) -> None:
        rows = len(self.time)
        if not (_NUMBER_FIELDS.issuperset(self.numbers) and _TEXT_FIELDS.issuperset(self.texts)):
            unknown = (self.numbers.keys() - _NUMBER_FIELDS) | (self.texts.keys() - _TEXT_FIELDS)
            raise ValueError(f"unknown field {min(unknown)[:40]!r}")
        for column in (*self.numbers.values(), *self.texts.values(), self.device):
            if type(column) is list and len(column) != rows:
                raise ValueError(f"a column has {len(column)} values for {rows} times")


class Status(Struct):
    """Sent on connecting, now and then, and as the last will."""

    online: bool
    backlog: Annotated[int, Meta(ge=0, lt=1 << 53)] = 0


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_MESSAGE_BYTES:,} bytes")


def is_feed(sender: str) -> bool:
    """Only a feed may speak for other devices, so that the broker's ACL settles who can publish as whom."""
    return sender.startswith(FEED_PREFIX)


def _text_column(column: Column) -> Any:
    texts = [text and text[:MAX_TEXT] for text in column.tolist()]
    return texts[0] if texts.count(texts[0]) == len(texts) else texts


def encode_body(
    readings: Readings, *, feed: bool, alerts: Sequence[Alert] = (), detected: bool = False, final: bool = False
) -> bytes:
    columns = {name: c for name, c in readings.columns.items() if name != "flags" and is_present(c).any()}
    return msgspec.json.encode(
        Batch(
            time=readings.time.tolist(),
            device=readings.device.tolist() if feed else None,
            numbers={name: c.tolist() for name, c in columns.items() if name in _NUMBER_FIELDS},
            texts={name: _text_column(c) for name, c in columns.items() if name in _TEXT_FIELDS},
            alerts=list(alerts),
            detected=detected,
            final=final,
        )
    )


class Joiner:
    """Gathers the rows of many batches, in order.

    A batch's numbers become bytes as it is added: thousands of batches held as Python floats would leave the
    processor's cache, and cost more than decoding them.
    """

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._blocks: list[bytes] = []  # a batch's times, then each of its number columns
        self._layouts: dict[tuple[str, ...], int] = {}
        self._layout_numbers: list[int] = []
        self._texts: list[dict[str, Any]] = []
        self._devices: list[Any] = []

    def add(self, batch: Batch, sender: str) -> None:
        values: list[Any] = batch.time[:]
        for column in batch.numbers.values():
            values += column
        try:
            self._blocks.append(struct.pack(f"{len(values)}d", *values))
        except struct.error:  # some are null
            self._blocks.append(np.array(values, dtype=np.float64).tobytes())
        self.sizes.append(len(batch.time))
        self._layout_numbers.append(self._layouts.setdefault(tuple(batch.numbers), len(self._layouts)))
        self._texts.append(batch.texts)
        self._devices.append(batch.device or sender)

    def readings(self) -> Readings:
        values, sizes = np.frombuffer(b"".join(self._blocks)), np.array(self.sizes)
        layout_of = np.array(self._layout_numbers)
        lengths = sizes * np.array([1 + len(layout) for layout in self._layouts])[layout_of]
        times = np.arange(sizes.sum()) + np.repeat((lengths - sizes).cumsum() - (lengths - sizes), sizes)
        columns = {}
        for name in sorted(set().union(*self._layouts)):
            places = np.array([layout.index(name) + 1 if name in layout else 0 for layout in self._layouts])[layout_of]
            columns[name] = values[times + np.repeat(places * sizes, sizes)]
            if not places.all():
                columns[name][np.repeat(places == 0, sizes)] = np.nan
        for name in sorted(set().union(*self._texts)):
            columns[name] = self._joined([texts.get(name) for texts in self._texts])
        return Readings(values[times], self._joined(self._devices), columns)

    def _joined(self, parts: list[Any]) -> Column:
        if list not in set(map(type, parts)):
            return np.array([part or None for part in parts], dtype=object).repeat(self.sizes)
        filled = (p if type(p) is list else repeat(p, size) for p, size in zip(parts, self.sizes, strict=True))
        return np.fromiter((text or None for text in chain.from_iterable(filled)), object, sum(self.sizes))

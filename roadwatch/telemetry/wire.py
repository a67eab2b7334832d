"""What an agent sends: columnar JSON batches, and its status."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Column, Readings, is_present

MAX_MESSAGE_BYTES = 1 << 20
MAX_ROWS = 10_000
MAX_TEXT = 200
FEED_PREFIX = "feed-"
ID_RULE = "1 to 64 of A-Z, a-z, 0-9, _ and -"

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


def join_batches(batches: Sequence[Batch], senders: Sequence[str]) -> Readings:
    """The rows of many batches, in order, each column built in one pass."""
    sizes = [len(batch.time) for batch in batches]
    total = sum(sizes)

    def numbers(parts: Iterable[list[Any] | None]) -> Column:
        filled = (part or repeat(np.nan, size) for part, size in zip(parts, sizes, strict=True))
        return np.fromiter(chain.from_iterable(filled), np.float64, total)

    def texts(parts: list[Any]) -> Column:
        if list not in set(map(type, parts)):
            return np.array([part or None for part in parts], dtype=object).repeat(sizes)
        filled = (part if type(part) is list else repeat(part, size) for part, size in zip(parts, sizes, strict=True))
        return np.fromiter((text or None for text in chain.from_iterable(filled)), object, total)

    number_tables, text_tables = [batch.numbers for batch in batches], [batch.texts for batch in batches]
    columns = {name: numbers([t.get(name) for t in number_tables]) for name in sorted(set().union(*number_tables))}
    columns |= {name: texts([t.get(name) for t in text_tables]) for name in sorted(set().union(*text_tables))}
    devices = [batch.device or sender for batch, sender in zip(batches, senders, strict=True)]
    return Readings(numbers([batch.time for batch in batches]), texts(devices), columns)

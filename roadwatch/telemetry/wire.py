"""What an agent sends: columnar batches, as JSON or in compact form, and its status."""

import re
import secrets
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from roadwatch.telemetry.cleaning import with_speed
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.packed_numbers import PackedNumbers, pack_numbers, unpack_numbers
from roadwatch.telemetry.readings import Column, Floats, Readings, is_present
from roadwatch.telemetry.text import MAX_TEXT

MAX_MESSAGE_BYTES = 1 << 20
MAX_ROWS = 10_000
# Lower, so that small compact messages can give the worker no more to do than the largest JSON ones.
MAX_COMPACT_ROWS, MAX_COMPACT_BYTES = 1_000, 128 << 10
LIVE, BACKLOG = 0, 1  # lanes
FEED_PREFIX = "feed-"
ID_RULE = "1 to 64 of A-Z, a-z, 0-9, _ and -"

MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)

is_id = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch

_NUMBER_FIELDS = frozenset(name for name, field in FIELDS.items() if not field.text)
_TEXT_FIELDS = frozenset(FIELDS.keys() - _NUMBER_FIELDS - {"flags"})
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]

# A compact batch knows a field by its place in this list. Released workers refuse a batch with a field that they do
# not know, but pass over an unknown member. So a newer field, such as `wheel_speed`, is a member of the batch.
NUMBERED_FIELDS = (
    *("lat", "lon", "surface_temp", "air_temp", "dew_point", "subsurface_temp", "freezing_point", "humidity"),
    *("pressure", "wind_speed", "wind_direction", "precipitation", "visibility", "grip", "speed", "speed_limit"),
    *("heading", "accuracy", "accel_x", "accel_y", "accel_z", "yaw_rate", "rpm", "throttle", "brake", "clutch"),
    *("fuel_level", "coolant_temp", "ignition"),
)
_WORTH_DEFLATING = 400  # bytes; less saves nothing, and inflating costs the worker more than decoding


class Batch(Struct, omit_defaults=True, gc=False):
    """Every list has an item for each `time`; a lone text stands for its whole column."""

    time: Annotated[list[float], Meta(max_length=MAX_ROWS)] = []
    device: list[str] | None = None  # from a feed only
    numbers: dict[str, list[float | None]] = {}
    texts: dict[str, list[_Text | None] | _Text] = {}
    alerts: list[Alert] = []  # raised on the device
    detected: bool = False  # the device ran the driving detectors on these readings
    final: bool = False  # the recording ends here
    wheel_speed: list[float | None] | None = None

    def __post_init__(self) -> None:
        rows = len(self.time)
        if not (_NUMBER_FIELDS.issuperset(self.numbers) and _TEXT_FIELDS.issuperset(self.texts)):
            unknown = (self.numbers.keys() - _NUMBER_FIELDS) | (self.texts.keys() - _TEXT_FIELDS)
            raise ValueError(f"unknown field {min(unknown)[:40]!r}")
        for column in (*self.numbers.values(), *self.texts.values(), self.device, self.wheel_speed):
            if type(column) is list and len(column) != rows:
                raise ValueError(f"a column has {len(column)} values for {rows} times")


class CompactBatch(PackedNumbers, array_like=True, gc=False):
    """A `Batch` as a MessagePack array. Its columns of numbers are the times and then the `fields`."""

    fields: Annotated[int, Meta(ge=0, lt=1 << len(NUMBERED_FIELDS))]  # a bit for each
    detected: bool = False
    texts: dict[str, list[_Text | None] | _Text] = {}
    device: list[str] | None = None
    final: bool = False
    alerts: Any = ()  # sent as JSON in a byte string, so that evidence can hold nothing that JSON cannot
    wheel_speed: list[float | None] | None = None

    def __post_init__(self) -> None:
        if self.rows > MAX_COMPACT_ROWS:
            raise ValueError(f"it holds over {MAX_COMPACT_ROWS:,} readings")
        if not self.holds(1 + self.fields.bit_count()):
            raise ValueError("its numbers do not match its fields")
        if not _TEXT_FIELDS.issuperset(self.texts):
            raise ValueError(f"unknown field {min(self.texts.keys() - _TEXT_FIELDS)[:40]!r}")
        for column in (*self.texts.values(), self.device, self.wheel_speed):
            if type(column) is list and len(column) != self.rows:
                raise ValueError(f"a column has {len(column)} values for {self.rows} times")
        if self.alerts != ():
            if type(self.alerts) is not bytes:
                raise ValueError("its alerts are not a string of bytes")
            self.alerts = _decode_alerts(self.alerts)


_decode_alerts = msgspec.json.Decoder(list[Alert]).decode
_decode_batch = msgspec.json.Decoder(Batch).decode
_decode_compact = msgspec.msgpack.Decoder(CompactBatch | bytes).decode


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


def new_epoch(previous: str = "") -> str:
    """`FOLDER.RUN`, both random. The first part passes from each epoch of an outbox to the next."""
    return f"{folder_of(previous) if '.' in previous else secrets.token_urlsafe()[:3]}.{secrets.token_urlsafe()[:7]}"


def folder_of(epoch: str) -> str:
    return epoch.partition(".")[0]


def _text_column(column: Column) -> Any:
    texts = [text and text[:MAX_TEXT] for text in column.tolist()]
    return texts[0] if texts.count(texts[0]) == len(texts) else texts


def _sent_columns(readings: Readings) -> dict[str, Column]:
    columns = with_speed(readings).columns
    return {name: c for name, c in columns.items() if name not in ("flags", "wheel_speed") and is_present(c).any()}


def _wheel_speeds(readings: Readings) -> list[Any] | None:
    """OBD-II gives whole km/h, and an integer takes a ninth of a float's room."""
    if np.isnan(column := readings.column("wheel_speed")).all():
        return None
    return [int(speed) if 0 <= speed < 256 and speed.is_integer() else speed for speed in column.tolist()]


def encode_body(
    readings: Readings, *, feed: bool, alerts: Sequence[Alert] = (), detected: bool = False, final: bool = False
) -> bytes:
    columns = _sent_columns(readings)
    return msgspec.json.encode(
        Batch(
            time=readings.time.tolist(),
            device=readings.device.tolist() if feed else None,
            numbers={name: c.tolist() for name, c in columns.items() if name in _NUMBER_FIELDS},
            texts={name: _text_column(c) for name, c in columns.items() if name in _TEXT_FIELDS},
            alerts=list(alerts),
            detected=detected,
            final=final,
            wheel_speed=_wheel_speeds(readings),
        )
    )


def compact_body(
    readings: Readings, *, feed: bool, alerts: Sequence[Alert] = (), detected: bool = False, final: bool = False
) -> bytes | None:
    """The same batch in compact form, or None if it has no readings or is too large for that."""
    if not 0 < len(readings) <= MAX_COMPACT_ROWS or np.isnan(readings.time).any():
        return None
    columns = _sent_columns(readings)
    fields = sum(1 << NUMBERED_FIELDS.index(name) for name in columns.keys() & _NUMBER_FIELDS)
    numbers = pack_numbers([readings.time, *(columns[name] for name in _field_names(fields))])
    texts = {name: _text_column(c) for name, c in columns.items() if name in _TEXT_FIELDS}
    optional = [detected, texts, readings.device.tolist() if feed else None, final]
    wheel_speeds = _wheel_speeds(readings)
    optional += [msgspec.json.encode(alerts), wheel_speeds] if alerts or wheel_speeds else []
    while optional and not optional[-1]:
        optional.pop()
    body = msgspec.msgpack.encode([*msgspec.structs.astuple(numbers), fields, *optional])
    if len(body) > MAX_COMPACT_BYTES:
        return None
    return msgspec.msgpack.encode(zlib.compress(body, 1)) if len(body) > _WORTH_DEFLATING else body


def decode_body(body: bytes | msgspec.Raw, *, compact: bool) -> Batch | CompactBatch:
    """Raises one of `MALFORMED`."""
    if not compact:
        return _decode_batch(body)
    batch = _decode_compact(body)
    return msgspec.msgpack.decode(_inflated(batch), type=CompactBatch) if isinstance(batch, bytes) else batch


def _inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        body = inflater.decompress(data, MAX_COMPACT_BYTES + 1)
    except zlib.error as error:
        raise ValueError(f"it cannot be inflated: {error}") from None
    if len(body) > MAX_COMPACT_BYTES or not inflater.eof:
        raise ValueError(f"it is cut short, or inflates to over {MAX_COMPACT_BYTES:,} bytes")
    return body


@lru_cache(maxsize=1024)
def _field_names(fields: int) -> tuple[str, ...]:
    return tuple(name for place, name in enumerate(NUMBERED_FIELDS) if fields >> place & 1)


class Joiner:
    """Gathers the rows of many batches, in order.

    A batch's numbers become bytes as it is added: thousands of batches held as Python floats would leave the
    processor's cache, and cost more than decoding them. Those of compact batches are all unpacked at once.
    """

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._blocks: list[bytes] = []  # a JSON batch's times, then each of its number columns
        self._compact: dict[int, CompactBatch] = {}  # by their place among all the batches
        self._layouts: dict[tuple[str, ...], int] = {}
        self._layout_numbers: list[int] = []
        self._texts: list[dict[str, Any]] = []
        self._devices: list[Any] = []
        self._wheel_speeds: list[float | None] = []
        self._with_wheel_speeds: list[int] = []  # the places of the batches that gave them

    def add(self, batch: Batch | CompactBatch, sender: str) -> None:
        if isinstance(batch, CompactBatch):
            self._compact[len(self.sizes)] = batch
            rows, layout = batch.rows, _field_names(batch.fields)
        else:
            values: list[Any] = batch.time[:]
            for column in batch.numbers.values():
                values += column
            try:
                self._blocks.append(struct.pack(f"{len(values)}d", *values))
            except struct.error:  # some are null
                self._blocks.append(np.array(values, dtype=np.float64).tobytes())
            rows, layout = len(batch.time), tuple(batch.numbers)
        if batch.wheel_speed:
            self._wheel_speeds += batch.wheel_speed
            self._with_wheel_speeds.append(len(self.sizes))
        self.sizes.append(rows)
        self._layout_numbers.append(self._layouts.setdefault(layout, len(self._layouts)))
        self._texts.append(batch.texts)
        self._devices.append(batch.device or sender)

    def readings(self) -> Readings:
        sizes, layout_of = np.array(self.sizes), np.array(self._layout_numbers)
        values, starts = self._values(sizes, np.array([1 + len(layout) for layout in self._layouts])[layout_of])
        times = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
        columns = {}
        for name in sorted(set().union(*self._layouts)):
            places = np.array([layout.index(name) + 1 if name in layout else 0 for layout in self._layouts])[layout_of]
            columns[name] = values[times + np.repeat(places * sizes, sizes)]
            if not places.all():
                columns[name][np.repeat(places == 0, sizes)] = np.nan
        if self._wheel_speeds:
            rows = np.isin(np.arange(len(sizes)), self._with_wheel_speeds).repeat(sizes)
            columns.setdefault("wheel_speed", np.full(len(rows), np.nan))[rows] = np.array(self._wheel_speeds, float)
        for name in sorted(set().union(*self._texts)):
            columns[name] = self._joined([texts.get(name) for texts in self._texts])
        return Readings(values[times], self._joined(self._devices), columns)

    def _values(self, sizes: Column, widths: Column) -> tuple[Floats, Column]:
        """The numbers of all the batches, and where each batch's begin. `widths` are their counts of columns."""
        values, lengths = np.frombuffer(b"".join(self._blocks)), sizes * widths
        if not self._compact:
            return values, lengths.cumsum() - lengths
        unpacked = unpack_numbers(list(self._compact.values()))
        if not len(values):
            return unpacked, lengths.cumsum() - lengths
        is_compact = np.isin(np.arange(len(sizes)), list(self._compact))
        ends = np.where(is_compact, len(values) + (lengths * is_compact).cumsum(), (lengths * ~is_compact).cumsum())
        return np.concatenate([values, unpacked]), ends - lengths

    def _joined(self, parts: list[Any]) -> Column:
        if list not in set(map(type, parts)):
            return np.array([part or None for part in parts], dtype=object).repeat(self.sizes)
        filled = (p if type(p) is list else repeat(p, size) for p, size in zip(parts, self.sizes, strict=True))
        return np.fromiter((text or None for text in chain.from_iterable(filled)), object, sum(self.sizes))

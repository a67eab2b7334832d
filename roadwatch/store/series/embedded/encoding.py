"""One device's readings as a few bytes each, from which every value comes back exactly.

Each value becomes a whole number: a measurement is scaled by a power of ten, and a text is numbered. Neighbours differ
little, so the differences are stored, each in as few bytes as it needs, and the whole is deflated.
"""

import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from roadwatch.telemetry.readings import Floats, Readings

Integers = NDArray[np.int64]

_PLACES = (0, 1, 2, 3, 4, 6, 7, 9)
_NOT_DECIMAL = -1  # in place of the number of places: the float's own 64 bits are the whole number
_VALUE, _MISSING, _NEGATIVE_ZERO = 0, 1, 2
_CHECKSUM_BYTES = 4


class ChecksumError(Exception):
    """Stored bytes have changed. SQLite notices damage to its own structure only."""


class _Block(msgspec.Struct, array_like=True):
    rows: int
    numbers: list[str]  # the columns after the time
    places: list[int]  # of the time, the numbers and then the texts
    texts: dict[str, list[str | None]]  # each column's distinct values; not deflated, so that SQL can find a driver
    deflated: bytes


_decode_block = msgspec.msgpack.Decoder(_Block).decode


def with_checksum(value: Any) -> bytes:
    content = msgspec.msgpack.encode(value)
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES) + content


def verified(body: bytes) -> bytes:
    content = body[_CHECKSUM_BYTES:] if isinstance(body, bytes) else b""
    if not content or zlib.crc32(content) != int.from_bytes(body[:_CHECKSUM_BYTES]):
        raise ChecksumError("a checksum does not match")
    return content


def encode(readings: Readings) -> bytes:
    numbers, texts, text_numbers = {}, {}, []
    for name, column in readings.columns.items():
        if column.dtype != object:
            numbers[name] = column
            continue
        cells = column.tolist()
        if cells and cells[0] and cells.count(cells[0]) == len(cells):  # the usual case, and several times faster
            texts[name] = cells[:1]
            text_numbers.append(np.zeros(len(cells)))
            continue
        distinct = {text: number for number, text in enumerate(dict.fromkeys(cells))}
        if any(distinct):
            texts[name] = list(distinct)
            text_numbers.append(np.fromiter(map(distinct.get, cells), np.float64, len(cells)))
    table = np.array([readings.time, *numbers.values(), *text_numbers], np.float64)
    kinds = np.isnan(table).astype(np.uint8)
    kinds[(table == 0) & np.signbit(table)] = _NEGATIVE_ZERO
    is_value = kinds == _VALUE
    whole, places = _as_whole(np.where(is_value, table, 0.0))
    deflated = zlib.compress(kinds.tobytes() + _pack_differences(whole[is_value]), 1)
    return with_checksum(_Block(len(readings), list(numbers), places, texts, deflated))


def decode(body: bytes, device: str) -> Readings:
    block = _decode_block(verified(body))
    content = np.frombuffer(zlib.decompress(block.deflated), np.uint8)
    places = np.array(block.places)[:, None]
    kinds = content[: len(places) * block.rows].reshape(len(places), block.rows)
    is_value, whole = kinds == _VALUE, np.zeros(kinds.shape, np.int64)
    whole[is_value] = _unpack_differences(content[kinds.size :], int(np.count_nonzero(is_value)))
    table = np.where(places == _NOT_DECIMAL, whole.view(np.float64), whole / 10 ** places.clip(0))
    table[kinds == _MISSING], table[kinds == _NEGATIVE_ZERO] = np.nan, -0.0
    columns = dict(zip(block.numbers, table[1:], strict=False))
    for (name, distinct), numbers in zip(block.texts.items(), whole[1 + len(block.numbers) :], strict=True):
        columns[name] = np.array(distinct, object)[numbers]
    return Readings(table[0], np.array([device], object).repeat(block.rows), columns)


def _as_whole(table: Floats) -> tuple[Integers, list[int]]:
    """Scales each line of the table by the least power of ten that loses nothing."""
    whole, places = table.view(np.int64).copy(), np.full(len(table), _NOT_DECIMAL)
    largest = np.abs(table).max(axis=1)
    for tried in _PLACES:
        lines = np.flatnonzero((places == _NOT_DECIMAL) & (largest < 2**53 / 10**tried))
        if not len(lines):
            break
        values = table[lines]
        scaled = np.rint(values * 10**tried)
        exact = (scaled / 10**tried == values).all(axis=1)
        whole[lines[exact]], places[lines[exact]] = scaled[exact], tried
    return whole, places.tolist()


def _pack_differences(whole: Integers) -> bytes:
    """Zigzag varints, as in Protocol Buffers, but with all first bytes together, then all second bytes, and so on."""
    steps = whole.copy()
    steps[1:] -= whole[:-1]
    left, parts = ((steps << 1) ^ (steps >> 63)).view(np.uint64), []
    while len(left):
        has_more = left > 127
        parts.append((left.astype(np.uint8) | (has_more.view(np.uint8) << 7)).tobytes())
        left = left[has_more] >> np.uint64(7)
    return b"".join(parts)


def _unpack_differences(content: NDArray[np.uint8], count: int) -> Integers:
    zigzag, unfinished, shift = np.zeros(count, np.uint64), np.arange(count), 0
    while len(unfinished):
        part, content = content[: len(unfinished)], content[len(unfinished) :]
        zigzag[unfinished] |= (part & 127).astype(np.uint64) << shift
        unfinished, shift = unfinished[part > 127], shift + 7
    return np.cumsum((zigzag >> 1).view(np.int64) ^ -(zigzag & 1).view(np.int64))

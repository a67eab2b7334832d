"""The table `buffer`: the newest readings, uncompressed, until there are enough of them to compress well.

Devices with neighbouring ids share a shard. A write adds one row to each shard, and so changes far fewer pages than a
row for each device would. A reader has to search only one shard for a device.
"""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise

import msgspec
import numpy as np

from roadwatch.store.series.embedded.blocks import DeviceBlocks
from roadwatch.store.series.embedded.encoding import verified, with_checksum
from roadwatch.telemetry.readings import Readings

SHARD_DEVICES = 16
# A row's key is its shard times this, plus the number of readings that the shard holds with it.
_KEYS_A_SHARD = 1 << 20
_IN_SHARD = f"key >= :shard * {_KEYS_A_SHARD} AND key < (:shard + 1) * {_KEYS_A_SHARD}"
_LAST_KEY_AND_ID = f"SELECT (SELECT max(key) FROM buffer WHERE {_IN_SHARD}), (SELECT max(id) FROM devices)"


class _Chunk(msgspec.Struct, array_like=True):
    names: str  # of the number columns and then the text columns, with spaces between
    numbers: bytes  # row by row: the device's id, the time and the number columns, as little-endian doubles
    texts: list[list[str | None]]


_decode_chunk = msgspec.msgpack.Decoder(_Chunk).decode


def add(db: sqlite3.Connection, ids: list[int], readings: Readings) -> None:
    numbers = {name: column for name, column in readings.columns.items() if column.dtype != object}
    texts = {name: column for name, column in readings.columns.items() if column.dtype == object}
    names = " ".join([*numbers, *texts])
    table = np.array([ids, readings.time.round(6), *numbers.values()], "<f8").T
    order = table[:, 0].argsort(kind="stable")
    table, ids = table[order], sorted(ids)
    times, cells = table[:, 1].tolist(), [column[order].tolist() for column in texts.values()]
    end = 0
    while (start := end) < len(ids):
        shard = ids[start] // SHARD_DEVICES
        end = bisect_left(ids, (shard + 1) * SHARD_DEVICES)
        chunk = _Chunk(names, table[start:end].tobytes(), [column[start:end] for column in cells])
        last_key, last_id = db.execute(_LAST_KEY_AND_ID, {"shard": shard}).fetchone()
        key = (last_key or shard * _KEYS_A_SHARD) + end - start
        if key - shard * _KEYS_A_SHARD < _capacity(shard, last_id):
            span = min(times[start:end]), max(times[start:end])
            db.execute("INSERT INTO buffer VALUES (?, ?, ?, ?)", (key, *span, with_checksum(chunk)))
        else:
            flush(db, shard, chunk)


def _capacity(shard: int, last_id: int) -> int:
    """About 64 readings a device. It varies, so that the shards of a fleet are not all compressed at once."""
    return min(SHARD_DEVICES, last_id + 1 - shard * SHARD_DEVICES) * (48 + shard * 13 % 32)


def read(db: sqlite3.Connection, shard: int, since: float, until: float) -> dict[int, Readings]:
    """Each device's rows as they were written, by id. They may reach beyond the span, and their `device` is blank."""
    return dict(_by_device(_chunks(db, shard, since, until)))


def flush_span(db: sqlite3.Connection, shard: int, since: float, until: float) -> None:
    """Sees to it that the shard's readings in the span are all in `blocks`."""
    if _chunks(db, shard, since, until):
        flush(db, shard)


def flush(db: sqlite3.Connection, shard: int, *newest: _Chunk) -> None:
    for id, readings in _by_device([*_chunks(db, shard, -np.inf, np.inf), *newest]):
        DeviceBlocks(db, id).add(readings)
    db.execute(f"DELETE FROM buffer WHERE {_IN_SHARD}", {"shard": shard})


def _chunks(db: sqlite3.Connection, shard: int, since: float, until: float) -> list[_Chunk]:
    query = f"SELECT body FROM buffer WHERE {_IN_SHARD} AND last >= :since AND first < :until ORDER BY key"
    rows = db.execute(query, {"shard": shard, "since": since, "until": until})
    return [_decode_chunk(verified(body)) for (body,) in rows]


def _by_device(chunks: list[_Chunk]) -> Iterator[tuple[int, Readings]]:
    if not chunks:
        return
    places_by_names = defaultdict(list)  # chunks with the same columns are unpacked in one go
    for place, chunk in enumerate(chunks):
        places_by_names[chunk.names].append(place)
    parts, ids_of_parts, places_of_parts = [], [], []
    for names, places in places_by_names.items():
        alike = [chunks[place] for place in places]
        texts = [np.array(list(chain(*cells)), object) for cells in zip(*(c.texts for c in alike), strict=True)]
        width = 2 + len(names.split()) - len(texts)
        id, time, *numbers = np.frombuffer(b"".join(c.numbers for c in alike), "<f8").reshape(-1, width).T
        columns = dict(zip(names.split(), [*numbers, *texts], strict=True))
        parts.append(Readings(time, np.empty(len(time), object), columns))
        ids_of_parts.append(id)
        places_of_parts.append(np.repeat(places, [len(c.numbers) // (8 * width) for c in alike]))
    ids = np.concatenate(ids_of_parts)
    order = np.lexsort((np.concatenate(places_of_parts), ids))
    ids, readings = ids[order], Readings.concat(parts)[order]
    for start, end in pairwise([0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), len(ids)]):
        yield int(ids[start]), readings[start:end]

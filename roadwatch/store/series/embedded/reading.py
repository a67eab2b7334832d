"""Finds readings, wherever in the file they are."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice

import numpy as np

from roadwatch.store.series.base import CHUNK_ROWS
from roadwatch.store.series.embedded import buffer
from roadwatch.store.series.embedded.blocks import DeviceBlocks
from roadwatch.store.series.embedded.format_1 import OldRows
from roadwatch.store.series.embedded.repeats import merged
from roadwatch.telemetry.readings import Readings, is_present

_BLOCKS_AT_ONCE = 8
_SHARDS_CACHED = 64
_NEAR_ENOUGH_S = 60.0


def readings(db: sqlite3.Connection, devices: dict[str, int], since: float, until: float) -> Iterator[Readings]:
    """In chunks of about `CHUNK_ROWS`, which never part a device's rows of one time."""
    parts: list[Readings] = []
    rows = 0
    for part in _parts(db, devices, since, until):
        parts.append(part)
        if (rows := rows + len(part)) >= CHUNK_ROWS:
            yield _joined(parts)
            parts, rows = [], 0
    if parts:
        yield _joined(parts)


def of_driver(db: sqlite3.Connection, devices: dict[str, int], driver_key: str) -> Iterator[Readings]:
    """Decodes only the blocks that name the driver."""
    old = OldRows(db)
    buffered_in = lru_cache(_SHARDS_CACHED)(partial(buffer.read, db, since=-np.inf, until=np.inf))
    for device, id in devices.items():
        blocks, buffered = DeviceBlocks(db, id, device), buffered_in(id // buffer.SHARD_DEVICES).get(id)
        unpacked = [*old.of_driver(id, device, driver_key), *([buffered] if buffered else [])]
        for rows in chain(unpacked, map(blocks.read, blocks.naming(driver_key))):
            if len(times := rows.time[rows.column("driver") == driver_key]):
                yield Readings.of(times, device)


def _joined(parts: list[Readings]) -> Readings:
    whole = Readings.concat(parts)
    return Readings(whole.time, whole.device, {name: c for name, c in whole.columns.items() if is_present(c).any()})


def _parts(db: sqlite3.Connection, devices: dict[str, int], since: float, until: float) -> Iterator[Readings]:
    old = OldRows(db)
    buffered_in = lru_cache(_SHARDS_CACHED)(partial(buffer.read, db, since=since, until=until))
    for device, id in devices.items():
        blocks, buffered = DeviceBlocks(db, id, device), buffered_in(id // buffer.SHARD_DEVICES).get(id)
        start = since
        while start < until:
            end = min(until, old.end_of_lot(id, start))
            found = list(islice(blocks.overlapping(start, end), _BLOCKS_AT_ONCE + 1))
            if len(found) > _BLOCKS_AT_ONCE:
                end = found.pop().first
            written = [*old.read(id, device, start, end), *map(blocks.read, found), *([buffered] if buffered else [])]
            if part := merged([_within(rows, start, end) for rows in written]):
                yield Readings(part.time, np.array([device], object).repeat(len(part)), part.columns)
            start = end


def _within(readings: Readings, since: float, until: float) -> Readings:
    inside = (readings.time >= since) & (readings.time < until)
    return readings if inside.all() else readings[inside]


def newest(db: sqlite3.Connection, ids: list[int], until: float) -> float | None:
    old, found, cut_blocks = OldRows(db), -np.inf, []
    for id in ids:
        blocks = DeviceBlocks(db, id)
        found = max(found, -np.inf, *old.newest(id, until), *(block.last for block in blocks.before(until, 1)))
        cut_blocks += [(blocks, block) for block in blocks.overlapping(until, until)]
    wanted = set(ids)
    for shard in {id // buffer.SHARD_DEVICES for id in ids}:
        for id, rows in buffer.read(db, shard, np.nextafter(found, np.inf), until).items():
            if id in wanted:
                found = rows.time.max(where=rows.time < until, initial=found)
    for blocks, block in cut_blocks:
        if found >= until - _NEAR_ENOUGH_S:
            break  # which saves decoding a block of every vehicle
        times = blocks.read(block).time
        found = times.max(where=times < until, initial=found)
    return float(found) if found > -np.inf else None

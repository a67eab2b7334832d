"""Finds the segments near a position with one look-up.

The earth is cut into cells, and each lists every segment within `REACH_M` of it. Cells are hashed into buckets, so
empty country takes no room. Two cells may share a bucket, which only adds segments that prove to be far away.
"""

from math import ceil, cos, floor, radians

import numpy as np

from roadwatch.models.roads.compiling import compiled, inlined
from roadwatch.models.roads.geometry import FULL_TURN, Frame, wrapped
from roadwatch.models.roads.network import METRES_PER_UNIT, NONE, UNITS_PER_DEGREE, RoadArrays
from roadwatch.telemetry.readings import Column

# Stored networks depend on all of these, and on the hash.
REACH_M = 60.0
_CELL_M = 100.0
_CELL, _REACH = _CELL_M / METRES_PER_UNIT, REACH_M / METRES_PER_UNIT
_BAND = 1024  # rows of cells that share one number of columns
_COLUMNS = np.array(
    [max(8, int(FULL_TURN / _CELL * cos(radians(band * _BAND * _CELL / UNITS_PER_DEGREE)))) for band in range(100)]
)


@inlined
def _columns(row: int) -> int:
    columns: int = _COLUMNS[abs(row) // _BAND]
    return columns


@inlined
def _bucket(row: int, column: int, count: int) -> int:
    """`count` is a power of two. Neighbours in a row stay neighbours, which spares the processor's cache."""
    return (((row * 2_654_435_761) >> 7) + column % _columns(row)) & (count - 1)


@inlined
def segments_near(roads: RoadArrays, frame: Frame) -> tuple[int, int]:
    """A range of `roads.segments` that holds, once each, all those within `REACH_M` of the frame's centre."""
    row = floor(frame.lat / _CELL)
    bucket = _bucket(row, floor(frame.lon / FULL_TURN * _columns(row)), len(roads.buckets) - 1)
    return roads.buckets[bucket], roads.buckets[bucket + 1]


@compiled
def _enter_segments(points: Column, latest: Column, cursors: Column, segments: Column) -> None:
    """Advance a bucket's cursor for each segment that it holds, and list them too if `segments` has room."""
    latest[:] = NONE
    for segment in range(len(points) - 1):
        start, end = points[segment], points[segment + 1]
        if start.edge != end.edge or end.along <= start.along:
            continue
        # A long segment is taken in pieces, or a diagonal one would fill its whole bounding box.
        pieces = ceil((end.along - start.along) / _CELL_M)
        north, east = (end.lat - start.lat) / pieces, wrapped(float(end.lon) - float(start.lon)) / pieces
        for piece in range(pieces):
            lat, lon = start.lat + (piece + 0.5) * north, start.lon + (piece + 0.5) * east
            height = abs(north) / 2 + _REACH
            width = abs(east) / 2 + _REACH / max(cos(radians(lat / UNITS_PER_DEGREE)), 0.01)
            for row in range(floor((lat - height) / _CELL), floor((lat + height) / _CELL) + 1):
                scale = _columns(row) / FULL_TURN
                for column in range(floor((lon - width) * scale), floor((lon + width) * scale) + 1):
                    bucket = _bucket(row, column, len(latest))
                    if latest[bucket] != segment:
                        latest[bucket] = segment
                        if len(segments):
                            segments[cursors[bucket]] = segment
                        cursors[bucket] += 1


def build_grid(points: Column) -> tuple[Column, Column]:
    """The `buckets` and `segments` of `RoadArrays`."""
    count = 1 << max(len(points) // 2, 1024).bit_length()
    latest, buckets = np.empty(count, np.int32), np.zeros(count + 1, np.int64)
    _enter_segments(points, latest, buckets[1:], np.empty(0, np.int32))
    np.cumsum(buckets, out=buckets)
    segments = np.empty(buckets[-1], np.int32)
    _enter_segments(points, latest, buckets[:-1].copy(), segments)
    return buckets, segments

"""Distances on the ground, and a spatial index that the detectors can search."""

from math import copysign, cos, radians, sqrt
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.records import kernel
from roadwatch.telemetry.readings import Column, Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

_MAX_SIDE = 256


@kernel
def wrapped(degrees: float) -> float:
    """The difference of two longitudes or headings, the short way round."""
    return degrees - copysign(360, degrees) if abs(degrees) > 180 else degrees


@kernel
def offset(lat: float, lon: float, to_lat: float, to_lon: float) -> tuple[float, float, float]:
    """Metres east, metres north, and the distance. The earth is taken as flat, which is true to 0.1% over 100 km."""
    east = wrapped(to_lon - lon) * METRES_PER_DEGREE * cos(radians((lat + to_lat) / 2))
    north = (to_lat - lat) * METRES_PER_DEGREE
    return east, north, sqrt(east * east + north * north)


@kernel
def at_most(lat: float, lon: float, to_lat: float, to_lon: float) -> float:
    """A bound on the distance, which often saves the worker a cosine and a root."""
    return (abs(to_lat - lat) + abs(to_lon - lon)) * METRES_PER_DEGREE


class Grid(NamedTuple):
    """Boxes by the cells that they touch. Cell `c` holds `members[starts[c]:starts[c + 1]]`."""

    frame: Floats  # south, west, cells a degree north, cells a degree east, cells a side
    starts: Column
    members: Column


def build_grid(boxes: Floats) -> Grid:
    """Each box is south, west, north, east."""
    if not len(boxes):
        return Grid(np.zeros(5), np.zeros(1, np.int64), np.zeros(0, np.int64))
    corner = boxes[:, :2].min(axis=0)
    extent = boxes[:, 2:].max(axis=0) - corner + 1e-6
    # Cells are kept large enough for an average box to touch only a few dozen, which bounds the index's size.
    covered = np.prod((boxes[:, 2:] - boxes[:, :2]) / extent, axis=1).mean()
    side = int(min(_MAX_SIDE, 4 / sqrt(covered + 1e-12)))
    scale = side / extent
    low, high = (((boxes[:, ends] - corner) * scale).astype(np.int64) for ends in (slice(2), slice(2, 4)))
    heights, widths = (high - low + 1).T
    sizes = heights * widths
    members = np.repeat(np.arange(len(boxes)), sizes)
    rows, columns = np.divmod(np.arange(len(members)) - (np.cumsum(sizes) - sizes)[members], widths[members])
    cells = (low[members, 0] + rows) * side + low[members, 1] + columns
    starts = np.concatenate([[0], np.cumsum(np.bincount(cells, minlength=side * side))])
    return Grid(np.array([*corner, *scale, side]), starts, members[np.argsort(cells, kind="stable")])


@kernel
def candidates(grid: Grid, lat: float, lon: float) -> tuple[int, int]:
    """The range of `grid.members` whose boxes may hold the point."""
    side = grid.frame[4]
    row, column = (lat - grid.frame[0]) * grid.frame[2], (lon - grid.frame[1]) * grid.frame[3]
    if not (0 <= row < side and 0 <= column < side):
        return 0, 0
    cell = int(row) * int(side) + int(column)
    return grid.starts[cell], grid.starts[cell + 1]

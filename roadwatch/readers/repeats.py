"""Rows of one station and time that disagree about the road, in a live stream. `merging.py` does this for files."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.readers.report import ReadReport
from roadwatch.readers.sensors import ROAD_FIELDS, keep_worst
from roadwatch.telemetry.readings import Column, Readings, blank_column, is_present

REMEMBERED = 2000  # rows; two sensors' rows of one time come close together


class RecentRoads:
    """Gives a repeated row the worst of what has been said of its road, since the worker takes a time's last row."""

    def __init__(self) -> None:
        self._keys: NDArray[np.int64] = np.empty(0, np.int64)
        self._columns: dict[str, Column] = {}

    def worsened(self, readings: Readings, report: ReadReport) -> Readings:
        if readings.columns.keys().isdisjoint(ROAD_FIELDS):
            return readings
        known, keys = len(self._keys), np.append(self._keys, _keys_of(readings))
        for name in (name for name in ROAD_FIELDS if name in readings.columns and name not in self._columns):
            self._columns[name] = blank_column(name, known)
        columns = {name: np.append(column, readings.column(name)) for name, column in self._columns.items()}
        self._keys = keys[-REMEMBERED:].copy()
        self._columns = {name: column[-REMEMBERED:].copy() for name, column in columns.items()}
        if np.diff(np.sort(keys)).all():
            return readings

        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        targets, disagree = firsts[places], np.zeros(len(keys), dtype=bool)
        for name, column in columns.items():
            keep_worst(name, worst := column.copy(), targets, column)
            columns[name] = worst[targets]
            disagree[targets[is_present(column) & (column != columns[name])]] = True
        if not (rows := disagree[targets[known:]]).any():
            return readings
        first = int(rows.argmax())
        report.disagreed(readings.device[first], readings.time[first], len(set(targets[known:][rows])))
        return readings.with_columns(
            {name: np.where(rows, worst[known:], readings.column(name)) for name, worst in columns.items()}
        )


def _keys_of(readings: Readings) -> NDArray[np.int64]:
    """A 64-bit hash of each row's device, sensor and time. Tuples of them would cost more than reading the row."""
    names = readings.device.tolist()
    if "sensor" in readings.columns:
        names = [
            name if sensor is None else f"{name} {sensor}"
            for name, sensor in zip(names, readings.columns["sensor"], strict=True)
        ]
    return np.fromiter(map(hash, names), np.int64, len(names)) ^ np.ascontiguousarray(readings.time).view(np.int64)

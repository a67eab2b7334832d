"""Rows of one station and time that disagree about the road, in a live stream. `merging.py` does this for files."""

from typing import Any

import numpy as np

from roadwatch.readers.report import ReadReport
from roadwatch.readers.sensors import ROAD_FIELDS, keep_worst
from roadwatch.telemetry.readings import Readings, is_present

REMEMBERED = 5000  # rows; two sensors' rows of one time come close together

_Key = tuple[str, str | None, float]


class RecentRoads:
    """Gives a repeated row the worst of what has been said of its road, since the worker takes a time's last row."""

    def __init__(self) -> None:
        self._newer: dict[_Key, tuple[Any, ...]] = {}
        self._older: dict[_Key, tuple[Any, ...]] = {}

    def worsened(self, readings: Readings, report: ReadReport) -> Readings:
        if readings.columns.keys().isdisjoint(ROAD_FIELDS):
            return readings
        if len(self._newer) > REMEMBERED:
            self._older, self._newer = self._newer, {}
        columns = {name: readings.column(name) for name in ROAD_FIELDS}
        keys = list(
            zip(readings.device.tolist(), readings.column("sensor").tolist(), readings.time.tolist(), strict=True)
        )
        roads = dict(zip(keys, zip(*(column.tolist() for column in columns.values()), strict=True), strict=True))
        if len(roads) == len(keys) and all(known.keys().isdisjoint(roads) for known in (self._newer, self._older)):
            self._newer |= roads
            return readings

        last_rows = {key: row for row, key in enumerate(keys)}
        targets = np.array([last_rows[key] for key in keys])
        earlier = {
            row: road for key, row in last_rows.items() if (road := self._newer.get(key) or self._older.get(key))
        }
        rows = np.append(targets, np.fromiter(earlier, np.intp))
        disagree = np.zeros(len(keys), dtype=bool)
        for place, (name, column) in enumerate(columns.items()):
            offered = np.append(column, np.array([road[place] for road in earlier.values()], column.dtype))
            keep_worst(name, worst := column.copy(), rows, offered)
            disagree[rows[is_present(offered) & (offered != worst[rows])]] = True
            columns[name] = worst[targets]
        self._newer |= zip(keys, zip(*(column.tolist() for column in columns.values()), strict=True), strict=True)
        if not (disagree := disagree[targets]).any():
            return readings
        first = int(disagree.argmax())
        report.disagreed(readings.device[first], readings.time[first], len(set(targets[disagree])))
        changed = {name: np.where(disagree, worst, readings.column(name)) for name, worst in columns.items()}
        return readings.with_columns({name: column for name, column in changed.items() if is_present(column).any()})

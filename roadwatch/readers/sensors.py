"""A station's pavement sensors: one reading for each, and the worse road where two cannot be told apart."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from roadwatch.readers.cells.parsing import name_key
from roadwatch.readers.cells.table import Cells, Indices
from roadwatch.telemetry.readings import Column, Readings, Texts, blank_column, filled, is_present

ROAD_FIELDS = ("surface_temp", "surface_state", "grip", "freezing_point")
SENSOR_FIELDS = (*ROAD_FIELDS, "subsurface_temp")  # the fields that a map may give for each sensor

_WORST_FIRST = ("ice", "frost", "snow", "slush", "ice_watch", "wet", "moist", "salted", "dry")
# Numbered subsurface columns are depths, and not sensors.
_NUMBERED_FIELD = re.compile(rf"({'|'.join(ROAD_FIELDS)})_?(\d\d?)")


class SensorValues(NamedTuple):
    """Values of one field, each with its row of the table and its sensor."""

    field: str
    rows: Indices
    sensors: Texts
    values: Column


@lru_cache(maxsize=1024)
def numbered_field(column: str) -> tuple[str, str] | None:
    """The field and the sensor of a column that needs no map.

    >>> numbered_field("Surface temp 2")
    ('surface_temp', '2')
    """
    found = _NUMBERED_FIELD.fullmatch(name_key(column))
    return (found[1], found[2]) if found else None


def keep_worst(field: str, column: Column, targets: Indices, offered: Column) -> None:
    """Put each offered value at its target in `column`, if that is blank or tells of a safer road."""
    if field == "surface_state":
        states = np.array([*_WORST_FIRST, None], dtype=object)
        rank = {state: place for place, state in enumerate(states)}
        ranks = np.empty(len(column), np.int8)
        ranks[targets] = [rank[state] for state in column[targets]]
        np.minimum.at(ranks, targets, np.array([rank[state] for state in offered], np.int8))
        column[targets] = states[ranks[targets]]
    else:
        (np.fmax if field == "freezing_point" else np.fmin).at(column, targets, offered)


def one_reading_for_each(stations: Readings, found: list[SensorValues]) -> tuple[Readings, Indices]:
    """A reading for each sensor that has a value in a row, with that row's other fields. Also each reading's row.

    A row stays a reading of its own if no sensor has a value in it, or if it is one more sensor: a column
    `surface_temp` beside `surface_temp_2`.
    """
    names, places = Cells(np.concatenate([part.sensors for part in found]).tolist()).distinct()
    in_order = np.array([None, *sorted(names)], dtype=object)
    ranks = np.argsort(np.argsort(np.array(names, dtype=object)))[places] + 1
    rows = np.concatenate([part.rows for part in found])
    is_sensor_too = np.zeros(len(stations), dtype=bool)
    for part in found:
        is_sensor_too[part.rows] |= is_present(stations.column(part.field)[part.rows])
    own_rows = np.union1d(np.flatnonzero(is_sensor_too), np.setdiff1d(np.arange(len(stations)), rows))
    keys, targets = np.unique(np.append(rows * len(in_order) + ranks, own_rows * len(in_order)), return_inverse=True)
    rows, sensors = keys // len(in_order), in_order[keys % len(in_order)]

    readings = stations[rows]
    for name in set(ROAD_FIELDS) & readings.columns.keys():
        readings.columns[name][is_sensor_too[rows] & is_present(sensors)] = None
    columns: dict[str, Column] = {}
    for part, own in zip(found, np.split(targets, np.cumsum([len(part.rows) for part in found])), strict=False):
        column = blank_column(part.field, len(rows))
        keep_worst(part.field, column, own, part.values)  # a list may hold one id twice
        columns[part.field] = filled(columns.get(part.field), column)
    columns["sensor"] = sensors
    return readings.with_columns({name: filled(c, readings.column(name)) for name, c in columns.items()}), rows

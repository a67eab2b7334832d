"""Blanks impossible values, and fills in the fields that follow from others."""

import numpy as np

from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.moisture import dew_point_from, humidity_from
from roadwatch.telemetry.readings import Column, Mask, Readings, filled
from roadwatch.telemetry.text import MAX_TEXT

# A field, the field that it follows from together with the air temperature, and the formula.
_DERIVED = ("dew_point", "humidity", dew_point_from), ("humidity", "dew_point", humidity_from)


def impossible(name: str, column: Column) -> Mask:
    """The rows whose value is outside the field's range or choices."""
    field = FIELDS[name]
    if not field.text:
        return (column < field.low) | (column > field.high)
    cells = column.tolist()
    texts = set(cells) - {None}
    wrong = texts - set(field.choices) if field.choices else {text for text in texts if not 0 < len(text) <= MAX_TEXT}
    return np.array([cell in wrong for cell in cells]) if wrong else np.zeros(len(column), dtype=bool)


def without(column: Column, rows: Mask) -> Column:
    column = column.copy()
    column[rows] = None
    return column


def completed(columns: dict[str, Column]) -> tuple[dict[str, Column], int]:
    """Blank positions of 0, 0 and count them. Derive dew point from humidity, and humidity from dew point."""
    no_fix = 0
    if "lat" in columns and "lon" in columns:
        # A receiver with no fix reports 0, 0.
        null_island = (columns["lat"] == 0) & (columns["lon"] == 0)
        if no_fix := int(np.count_nonzero(null_island)):
            columns = columns | {name: without(columns[name], null_island) for name in ("lat", "lon")}
    if "air_temp" in columns:
        derived = {}
        for name, other, derive in _DERIVED:
            if other in columns and (name not in columns or np.isnan(columns[name]).any()):
                values = np.round(derive(columns["air_temp"], columns[other]), 2)
                values[impossible(name, values)] = np.nan
                derived[name] = filled(columns.get(name), np.minimum(values, 100))
        columns = columns | derived
    return columns, no_fix


def with_speed(readings: Readings) -> Readings:
    """For whatever knows only `speed`: a reading that has none gets its `wheel_speed` there too."""
    if "wheel_speed" not in readings.columns:
        return readings
    return readings.with_columns({"speed": filled(readings.columns.get("speed"), readings.columns["wheel_speed"])})


def clean(readings: Readings) -> tuple[Readings, int]:
    """Blank impossible values and derive missing ones; also return how many were blanked. Drops any `flags` column."""
    columns, blanked = {}, 0
    for name, column in readings.columns.items():
        if name != "flags":
            wrong = impossible(name, column)
            count = int(np.count_nonzero(wrong))
            columns[name] = without(column, wrong) if count else column
            blanked += count
    columns, no_fix = completed(columns)
    return Readings(readings.time, readings.device, columns), blanked + no_fix

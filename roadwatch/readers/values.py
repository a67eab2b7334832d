"""Reads one field's values from a table, applying the map's codes, missing values, patterns and units."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from roadwatch.readers.cells.parsing import code_key, name_key, read_number, without_zero_fraction
from roadwatch.readers.cells.table import Cells, Parsed, Table
from roadwatch.readers.column_maps import FieldSource, Value, listed
from roadwatch.readers.positions import POSITION
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.fields import FIELDS, SURFACE_STATES, Field
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.readings import Column, Mask
from roadwatch.telemetry.text import MAX_TEXT, read_text
from roadwatch.telemetry.units import CONVERSIONS, unit_named, units_like

_DEVICE = Field("any", text=True)
_NO_KEY = re.compile(r"(0x)?(0[ :-]?){8,}")  # what the reader of a driver's key sends when it holds none
_SWITCHED_ON = {"ignition": 1.0, "brake": 100.0, "clutch": 100.0}  # fields that a switch may report, as true or false
# Our states, and NTCIP 1204's as feeds spell them out. A warning is ice or snow that the sensor has seen. A watch is
# only thin or spotty moisture on a frozen road.
_STATE_WORDS = {state.replace("_", ""): state for state in SURFACE_STATES} | {
    "tracemoisture": "moist",
    "absorption": "moist",
    "absorptionatdewpoint": "moist",
    "dew": "moist",
    "damp": "moist",
    "chemicallywet": "salted",
    "chemicalwet": "salted",
    "icewarning": "ice",
    "snowwarning": "snow",
    "snowwatch": "ice_watch",
}


def choice_named(field: str, text: str) -> str | None:
    """The field's value that a word stands for with no codes in the map.

    >>> choice_named("surface_state", "Chemically Wet"), choice_named("surface_state", "iceWatch")
    ('salted', 'ice_watch')
    """
    word = name_key(text)
    if field == "surface_state":
        return _STATE_WORDS.get(word.replace("_", ""))
    return word if word in FIELDS[field].choices else None


def matching_rows(table: Table, conditions: dict[str, Value | list[Value]]) -> Mask:
    """The rows in which each named column has one of the listed values; "" stands for a blank."""
    rows = np.ones(len(table), dtype=bool)
    for name, wanted in conditions.items():
        keys = {code_key(value) for value in listed(wanted)}
        rows &= table.cells(name).parse(partial(_is_among, keys), float).values == 1
    return rows


def _is_among(keys: set[Any], cell: Any) -> bool:
    return code_key(cell) in keys


class ValueReader:
    """Reads one source of one field."""

    def __init__(self, name: str, source: FieldSource, missing: tuple[Value, ...]) -> None:
        self.name, self.source = name, source
        self.field = FIELDS.get(name, _DEVICE)
        self.unit = source.unit or self.field.unit
        self.sensor_list = source.sensor_list
        self.is_by_position = bool(POSITION.fullmatch(source.column or ""))
        self.is_per_sensor = bool(source.sensors or self.sensor_list)
        # The map's shared `missing` does not apply to ids: 999 is an ordinary one.
        shared = () if name in ("device", "driver", "sensor") else missing
        self._missing = {code_key(value) for value in (*shared, *source.missing)} - {None}
        self._sentinels = [value for value in self._missing if isinstance(value, float)]
        self._codes = {code_key(code): meaning for code, meaning in source.codes.items()}

    def applies_to(self, table: Table) -> bool:
        return self.source.column is None or self.source.default is not None or self.source.column in table

    def cells(self, table: Table) -> Cells:
        column = self.source.column
        return table.cells(column) if column and column in table else Cells([self.source.value] * len(table))

    def read(self, table: Table, decimal: str | None) -> Parsed:
        source = self.source
        self._check_stated_unit(table)
        parsed = self._parse(self.cells(table), decimal)
        values = parsed.values
        if source.plus:
            values = values + self._parse(table.cells(source.plus), decimal).values
        if not self.field.text:
            values = self._in_our_unit(values)
        if source.when:
            wanted = matching_rows(table, source.when)
            values[~wanted] = None
            parsed = parsed._replace(bad_rows=parsed.bad_rows[wanted[parsed.bad_rows]])
        return parsed._replace(values=values)

    def _check_stated_unit(self, table: Table) -> None:
        stated = unit_named(table.units.get(name_key(self.source.column or ""), ""))
        if stated and stated != self.unit and stated in units_like(self.field.unit) and self.source.scale == 1:
            raise InputError(
                f"{table.source}: {self.source.column!r} is in {stated}, not {self.unit}: "
                f'set fields.{self.name} = {{ column = "{self.source.column}", unit = "{stated}" }} in a map'
            )

    def _parse(self, cells: Cells, decimal: str | None) -> Parsed:
        source = self.source
        if self.field.text:
            return cells.parse(self._with_decoding(device_id if self.name == "device" else self._text), object)
        plain = None if source.codes or source.pattern or source.default is not None else cells.numbers(decimal)
        number = partial(read_number, decimal=decimal, unit=self.unit, truth=_SWITCHED_ON.get(self.name))
        parsed = cells.parse(self._with_decoding(number), float) if plain is None else Parsed(plain)
        for sentinel in self._sentinels:
            parsed.values[parsed.values == sentinel] = math.nan
        return parsed

    def _with_decoding(self, read: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wrap `read` so that the pattern, the default, missing values and codes are applied first."""
        source = self.source
        if not (self._missing or self._codes or source.pattern or source.default is not None):
            return read

        def decoded(cell: Any) -> Any:
            if source.pattern:
                found = re.search(source.pattern, (read_text(cell) or "")[:MAX_TEXT])
                cell = found and found[1]
            key = code_key(cell)
            if key is None:
                return read(source.default)
            return read(None if key in self._missing else self._codes.get(key, cell))

        return decoded

    def _text(self, cell: Any) -> str | None:
        text, choices = read_text(cell), self.field.choices
        if text is None or text in choices:
            return text
        if len(text) > MAX_TEXT:
            raise UnreadableError(f"is longer than {MAX_TEXT} characters")
        if self.name == "driver" and _NO_KEY.fullmatch(text):
            return None
        if not choices:
            return without_zero_fraction(text) if self.name == "sensor" else text
        if (choice := choice_named(self.name, text)) is None:
            raise UnreadableError("is not among the map's codes" if self._codes else f"is not {', '.join(choices)}")
        return choice

    def _in_our_unit(self, values: Column) -> Column:
        factor, offset = CONVERSIONS[self.field.unit].get(self.unit, (1, 0))
        if (factor * self.source.scale, offset) == (1, 0):
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            # Rounded, so that 32 °F is 0 °C and not a hair below freezing.
            converted: Column = np.round(values * self.source.scale * factor + offset, 9)
        return converted

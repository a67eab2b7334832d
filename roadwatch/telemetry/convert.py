"""Tables and JSON rows as checked readings."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from roadwatch.telemetry.cells import Cells, Indices, Objects, Table
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.maps import INPUT_FIELDS, Map, Source
from roadwatch.telemetry.moisture import dew_point_from, humidity_from
from roadwatch.telemetry.readings import Column, Floats, Mask, Readings, is_present
from roadwatch.telemetry.report import ReadReport, Rejected
from roadwatch.telemetry.spelling import MAX_TEXT, AmbiguousError, device_id, name_key, shown
from roadwatch.telemetry.times import TimeReader
from roadwatch.telemetry.values import ValueReader, filled, matching

UNSETTLED = "is in the hour that the clocks repeat, and the order of rows does not say which pass"
_OWN_NAMES = Map()


class Converted(NamedTuple):
    readings: Readings
    rows: Indices  # in the table, of each reading
    repeat: Floats  # see Times
    faults: dict[int, str]  # why each other row, unless the map ignores it, gave no reading


class Converter:
    """Converts the tables of one file or stream.

    A row's device is the first there is of: its own, `device`, the map's constant, `last_resort`.
    """

    def __init__(self, map: Map, report: ReadReport, device: str | None = None, last_resort: str | None = None) -> None:
        self.map, self.report = map, report
        self.ambiguous: str | None = None  # the first number that only a map can settle
        self._times = TimeReader(map)
        self._decimal = map.decimal
        self._readers, self._used = _plan(map)
        constant = next((source.value for source in map.fields.get("device", []) if source.value is not None), None)
        self._device = device_id(device or constant or last_resort)

    def fields_in(self, table: Table) -> set[str]:
        return {r.name for r in self._readers if r.source.column and r.source.column in table} - {"device"}

    def convert(self, table: Table, devices: Sequence[str | None] | None = None) -> Converted:
        if table.own_names and self.map is not _OWN_NAMES:
            return Converter(_OWN_NAMES, self.report, self._device).convert(table)
        readers = [reader for reader in self._readers if reader.applies_to(table)]
        numeric = [reader.source.column or "" for reader in readers if not reader.field.text]
        self._decimal = self._decimal or table.shown_decimal(numeric)
        wanted = matching(table, self.map.only)
        times = self._times.read(table, self._decimal)
        faults = times.faults
        columns: dict[str, Column] = {}
        if devices is not None:
            columns["device"] = Cells(devices).parse(device_id, object).values
        for reader in readers:
            if reader.name != "device":
                values = self._values(reader, table, wanted & ~np.isnan(times.seconds))
                columns[reader.name] = filled(columns.get(reader.name), values)
            elif "device" not in columns or not is_present(columns["device"]).all():
                faults = self._own_devices(reader, table, columns) | faults
        device = self._devices(table, columns.pop("device", None), faults)
        self.report.rows += len(table)
        self.report.ignored += len(table) - int(wanted.sum())
        self.report.unknown(table.unread(self._used))
        faults = {row: faults[row] for row in sorted(faults) if wanted[row]}
        wanted[list(faults)] = False
        rows = np.flatnonzero(wanted)
        readings = Readings(times.seconds, device, _completed(columns)[0])
        return Converted(readings if wanted.all() else readings[rows], rows, times.repeat[rows], faults)

    def _own_devices(self, reader: ValueReader, table: Table, columns: dict[str, Column]) -> dict[int, str]:
        parsed, cells = reader.read(table, None), reader.cells(table)
        columns["device"] = filled(columns.get("device"), parsed.values)
        self.report.columns.setdefault("device", str(reader.source.column))
        faulty = (row for row in parsed.faulty.tolist() if columns["device"][row] is None)
        return {row: f"device {shown(cells[row])} {parsed.fault(row)}" for row in faulty}

    def _devices(self, table: Table, named: Column | None, faults: dict[int, str]) -> Column:
        if named is None:
            named = np.full(len(table), None, dtype=object)
        nameless = ~is_present(named)
        # In a table of many devices, a blank cell is a fault and not one more device.
        if self._device and (isinstance(table, Objects) or "device" not in self.report.columns or nameless.all()):
            named[nameless] = self._device
        else:
            for row in np.flatnonzero(nameless).tolist():
                faults.setdefault(row, "device is missing")
        return named

    def _values(self, reader: ValueReader, table: Table, wanted: Mask) -> Column:
        name, field = reader.name, reader.field
        values, faulty, fault = reader.read(table, self._decimal)
        origin = reader.source.column or f"the constant {reader.source.value}"
        self.report.columns.setdefault(name, origin if reader.unit == field.unit else f"{origin}, in {reader.unit}")

        def blanked(rows: Indices, cause: str) -> str:
            example = f"{table.where(rows[0])}: {shown(reader.cells(table)[rows[0]])} {cause}"
            self.report.blank(name, example, len(rows))
            return example

        if len(faulty := faulty[wanted[faulty]]):
            if ambiguous := [row for row in faulty.tolist() if isinstance(fault(row), AmbiguousError)]:
                self.ambiguous = self.ambiguous or blanked(np.array(ambiguous), str(fault(ambiguous[0])))
            else:
                blanked(faulty, str(fault(faulty[0])))
        if not field.text and (impossible := _impossible(name, values)).any():
            values[impossible] = np.nan
            if len(rows := np.flatnonzero(impossible & wanted)):
                blanked(rows, f"is outside {field.low:g} to {field.high:g} {field.unit}".rstrip())
        return values


@lru_cache(maxsize=64)
def _plan(map: Map) -> tuple[list[ValueReader], set[str]]:
    """A reader for each source, and the columns that are accounted for. Unmapped fields go by their own names."""
    sources = [source for listed in map.fields.values() for source in listed]
    named = [*map.time.columns, map.time.counter, *map.only]
    named += [name for source in sources for name in (source.column, source.plus, *source.when)]
    taken = {name_key(name) for name in named if name}
    own = {name: [Source(name)] for name in INPUT_FIELDS if name not in taken}
    fields = own | map.fields
    fields["device"] = [source for source in fields.get("device", []) if source.column] or own.get("device", [])
    readers = [ValueReader(name, source, map.missing) for name, listed in fields.items() for source in listed]
    # `record` and `export` write the last two.
    return readers, taken | {name_key(reader.source.column or "") for reader in readers} | {"group", "flags"}


def convert_rows(
    rows: Sequence[Any], map: Map, device: str | Sequence[str | None] | None = None
) -> tuple[Readings, ReadReport]:
    """Decoded JSON readings, in their order. What a row gives never depends on the other rows.

    One `device` serves rows that name none. A sequence has an entry for each row, which overrides the row's own
    unless it is None. `report.kept` and `report.rejected` refer to `rows`; a row in neither was ignored by the map.
    """
    if map.time.every or map.time.counter:
        raise InputError("a map with time.every or time.counter reads files and streams, not separate messages")
    report = ReadReport()
    strays = (
        [] if set(type(row) for row in rows) <= {dict} else [i for i, row in enumerate(rows) if type(row) is not dict]
    )
    objects: Sequence[Mapping[str, Any]] = [row if type(row) is dict else {} for row in rows] if strays else rows
    table = Objects("message", range(1, len(rows) + 1), objects)
    if device is None or isinstance(device, str):
        converted = Converter(map, report, device).convert(table)
    else:
        converted = Converter(map, report).convert(table, device)
    readings, report.kept, repeat, faults = converted
    if repeat.any():
        faults |= dict.fromkeys(report.kept[repeat > 0].tolist(), f"time {UNSETTLED}")
        readings, report.kept = readings[repeat == 0], report.kept[repeat == 0]
    faults |= dict.fromkeys(strays, "reading is not a JSON object")
    report.rejected = [Rejected(row, faults[row]) for row in sorted(faults)]
    report_faults(report, table, faults)
    return readings, report


def report_faults(report: ReadReport, table: Table, faults: dict[int, str]) -> None:
    for row, fault in faults.items():
        cause = "with no usable device" if fault.startswith("device") else "with no usable time"
        report.skip(cause, f"{table.where(row)}: {fault}")
    for line, fault in table.skipped:
        report.skip("that could not be parsed", f"{table.source}, line {line}: {fault}")
    report.rows += len(table.skipped)


def clean(readings: Readings) -> tuple[Readings, int]:
    """Blanks impossible values and counts them; derives dew point from humidity, and back. Input has no `flags`."""
    columns, blanked = {}, 0
    for name, column in readings.columns.items():
        if name != "flags":
            impossible = _impossible(name, column)
            count = int(np.count_nonzero(impossible))
            columns[name] = _without(column, impossible) if count else column
            blanked += count
    columns, no_fix = _completed(columns)
    return Readings(readings.time, readings.device, columns), blanked + no_fix


def _impossible(name: str, column: Column) -> Mask:
    field = FIELDS[name]
    if not field.text:
        return (column < field.low) | (column > field.high)
    cells = column.tolist()
    texts = set(cells) - {None}
    wrong = texts - set(field.choices) if field.choices else {text for text in texts if not 0 < len(text) <= MAX_TEXT}
    return np.array([cell in wrong for cell in cells]) if wrong else np.zeros(len(column), dtype=bool)


def _without(column: Column, rows: Mask) -> Column:
    column = column.copy()
    column[rows] = None
    return column


def _completed(columns: dict[str, Column]) -> tuple[dict[str, Column], int]:
    """Applies what fields say about each other, and counts the positions that it blanks."""
    no_fix = 0
    if "lat" in columns and "lon" in columns:
        # A receiver with no fix reports 0, 0.
        null_island = (columns["lat"] == 0) & (columns["lon"] == 0)
        if no_fix := int(np.count_nonzero(null_island)):
            columns = columns | {name: _without(columns[name], null_island) for name in ("lat", "lon")}
    if "air_temp" in columns:
        derived = {}
        for name, other, derive in (
            ("dew_point", "humidity", dew_point_from),
            ("humidity", "dew_point", humidity_from),
        ):
            if other in columns:
                values = np.round(derive(columns["air_temp"], columns[other]), 2)
                values[_impossible(name, values)] = np.nan
                derived[name] = filled(columns.get(name), np.minimum(values, 100))
        columns = columns | derived
    return columns, no_fix

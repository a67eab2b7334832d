"""Tables and JSON rows as checked readings."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from roadwatch.readers.cells.header import foreign_names, no_header
from roadwatch.readers.cells.parsing import AmbiguousError, name_key, shown
from roadwatch.readers.cells.table import Cells, Indices, Objects, Table
from roadwatch.readers.column_maps import INPUT_FIELDS, STANDARD, Map, Source
from roadwatch.readers.report import ReadReport, Rejected
from roadwatch.readers.times.column import TimeReader
from roadwatch.readers.values import ValueReader, matching
from roadwatch.telemetry.cleaning import completed, impossible
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.readings import Column, Floats, Mask, Readings, filled, is_present

UNSETTLED = "is in the hour that the clocks repeat, and the order of rows does not say which pass"
DEVICE_NAME = re.compile(
    r"(device|station|vehicle|truck|bus|site|tracker|logger)_?(id|uid|code|name|no|nr|number)?|imei|vin|plate"
)


class Converted(NamedTuple):
    readings: Readings
    rows: Indices  # in the table, of each reading
    repeat: Floats  # see Times
    faults: dict[int, str]  # why each other row, unless the map ignores it, gave no reading


class Converter:
    """Converts the tables of one file or stream.

    A row's device is the first there is of: its own, `device`, the map's constant, `file_name`.
    """

    def __init__(self, map: Map, report: ReadReport, device: str | None = None, file_name: str | None = None) -> None:
        self.map, self.report = map, report
        self.times = TimeReader(map)
        self.ambiguous: str | None = None  # the first number with two meanings
        self._decimal = map.decimal
        self._readers, self._used = _plan(map)
        constants = (source.value for source in map.fields.get("device", []) if source.value is not None)
        self._device, self._file_name = device or next(constants, None), file_name

    def check_columns(self, table: Table) -> None:
        """Refuses a table that the map does not fit."""
        if table.standard or self.map.only:
            return
        if not any(key in table for key in self.map.key_columns):
            raise no_header(table.source, self.map.key_columns, [table.names])
        found = {reader.name for reader in self._readers if reader.source.column and reader.source.column in table}
        if not found - {"device"} and len(table):
            raise foreign_names(f"{table.source}: no column that roadwatch knows", table.names)
        if "device" in found or self._device:
            return
        mapped = [source.column for source in self.map.fields.get("device", []) if source.column]
        if mapped and not isinstance(table, Objects):
            raise InputError(f"{table.source}: no column {mapped[0]!r} for the device; for a single one, use --device")
        for name in table.unread(self._used):
            if DEVICE_NAME.fullmatch(name_key(name)) and len(set(table.texts(name)) - {None}) > 1 and not mapped:
                raise InputError(
                    f'{table.source}: {name!r} seems to tell devices apart. If so, set fields.device = "{name}" '
                    "in a map; if the rows are from one device, name it with --device"
                )

    def convert(self, table: Table, devices: Sequence[str | None] | None = None) -> Converted:
        if table.standard and self.map is not STANDARD:
            return Converter(STANDARD, self.report, str(self._device or self._file_name or "")).convert(table)
        readers = [reader for reader in self._readers if reader.applies_to(table)]
        numeric = [reader.source.column or "" for reader in readers if not reader.field.text]
        self._decimal = self._decimal or table.shown_decimal(numeric)
        wanted = matching(table, self.map.only)
        self.report.rows += len(table)
        self.report.ignored += len(table) - int(np.count_nonzero(wanted))
        self.report.unknown(table.unread(self._used))
        time, repeat, faults = self.times.read(table, self._decimal)
        device, nameless = self._devices(table, [reader for reader in readers if reader.name == "device"], devices)
        faults = {row: fault for row, fault in sorted((nameless | faults).items()) if wanted[row]}
        wanted[list(faults)] = False
        columns: dict[str, Column] = {}
        for reader in readers:
            if reader.name != "device":
                columns[reader.name] = filled(columns.get(reader.name), self._values(reader, table, wanted))
        readings, rows = Readings(time, device, completed(columns)[0]), np.flatnonzero(wanted)
        return Converted(readings if len(rows) == len(table) else readings[rows], rows, repeat[rows], faults)

    def _devices(
        self, table: Table, readers: list[ValueReader], given: Sequence[str | None] | None
    ) -> tuple[Column, dict[int, str]]:
        """Each row's device, and why a row has none."""
        devices = None if given is None else Cells(given).parse(device_id, object).values
        faults: dict[int, str] = {}
        for reader in readers if devices is None or not is_present(devices).all() else ():
            values, faulty, fault = reader.read(table, None)
            devices = filled(devices, values)
            self.report.columns.setdefault("device", str(reader.source.column))
            if len(faulty):
                cells = reader.cells(table)
                faults |= {row: f"device {shown(cells[row])} {fault(row)}" for row in faulty.tolist()}
        if devices is None:
            devices = np.full(len(table), None, dtype=object)
        nameless = np.flatnonzero(~is_present(devices)).tolist()
        # In a column of devices, a blank cell is a fault and not one more device.
        default = None if readers and not isinstance(table, Objects) else self._default_device(table)
        if default is None:
            return devices, {row: faults.get(row, "device is missing") for row in nameless}
        faults = {row: fault for row, fault in faults.items() if devices[row] is None}
        devices[nameless] = default
        return devices, faults

    def _default_device(self, table: Table) -> str | None:
        name = f"{self._file_name} {table.sheet}" if table.sheet else self._file_name
        return device_id(self._device or name)

    def _values(self, reader: ValueReader, table: Table, wanted: Mask) -> Column:
        name, field = reader.name, reader.field
        values, faulty, fault = reader.read(table, self._decimal)
        origin = reader.source.column or "a constant"
        origin += f", in {reader.unit}" if reader.unit != field.unit else ""
        self.report.columns.setdefault(name, "the track" if table.standard else origin)

        def example(row: int, cause: object) -> str:
            return f"{table.where(row)}: {shown(reader.cells(table)[row])} {cause}"

        if unreadable := faulty[wanted[faulty]].tolist():
            self.report.blank(name, example(unreadable[0], fault(unreadable[0])), len(unreadable))
            ambiguous = (example(row, fault(row)) for row in unreadable if isinstance(fault(row), AmbiguousError))
            self.ambiguous = self.ambiguous or next(ambiguous, None)
        if not field.text and (outside := impossible(name, values)).any():
            values[outside] = np.nan
            if rows := np.flatnonzero(outside & wanted).tolist():
                cause = f"is outside {field.low:g} to {field.high:g} {field.unit}".rstrip()
                self.report.blank(name, example(rows[0], cause), len(rows))
        return values


@lru_cache(maxsize=64)
def _plan(map: Map) -> tuple[list[ValueReader], set[str]]:
    """A reader for each source, and the columns that are accounted for. Unmapped fields go by their own names."""
    sources = [source for listed in map.fields.values() for source in listed]
    named = [*map.time.columns, map.time.counter, map.time.otherwise, *map.time.when, *map.only]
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
    strays = [place for place, row in enumerate(rows) if not isinstance(row, dict)]
    objects = [row if isinstance(row, dict) else {} for row in rows] if strays else rows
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
    for note, lines in table.notes.items():
        report.note(note, f"{table.source}, line {lines[0]}", len(lines))
    report.rows += len(table.skipped)

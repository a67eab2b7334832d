"""Applies a map to tables and JSON messages, and returns checked readings."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from roadwatch.readers.cells.header import no_header_error, unknown_names_error
from roadwatch.readers.cells.parsing import AmbiguousError, name_key, shown
from roadwatch.readers.cells.table import Cells, Indices, ObjectTable, Table
from roadwatch.readers.column_maps import FIXED_FORMAT_MAP, INPUT_FIELDS, FieldSource, Map
from roadwatch.readers.positions import PositionGuard
from roadwatch.readers.repeats import RecentRoads
from roadwatch.readers.report import ReadReport, Rejected
from roadwatch.readers.sensors import SensorValues, numbered_field, one_reading_for_each
from roadwatch.readers.times.column import TimeReader
from roadwatch.readers.values import ValueReader, matching_rows
from roadwatch.telemetry.cleaning import completed, impossible, without
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.readings import Column, Floats, Mask, Readings, filled, is_present

log = logging.getLogger(__name__)

UNRESOLVED_FOLD = "is in the hour that the clocks repeat, and the order of rows does not say which pass"
BY_POSITION = "Values read by their place in a list whose items have ids"
DEVICE_NAME = re.compile(
    r"(device|station|vehicle|truck|bus|site|tracker|logger)_?(id|uid|code|name|no|nr|number)?|imei|vin|plate"
)


class Converted(NamedTuple):
    readings: Readings
    rows: Indices  # each reading's row in the table; a row with several sensors gives several
    fold: Floats  # see Times
    day: Floats  # see Times
    faults: dict[int, str]  # by row, why it gave no reading; a row that the map ignores is not listed

    def with_times(self, time: Floats) -> "Converted":
        """Take the times that resolving the repeated hour gave. A NaN makes its row a fault."""
        known = ~np.isnan(time)
        faults = self.faults | dict.fromkeys(self.rows[~known].tolist(), f"time {UNRESOLVED_FOLD}")
        readings = replace(self.readings, time=time)[known]
        return Converted(readings, self.rows[known], self.fold[known], self.day[known], faults)


class Converter:
    """Converts the tables of one file or stream.

    A row's device comes from its own column, or else from `device`, the map's constant or `file_name`, in that order.
    """

    def __init__(self, map: Map, report: ReadReport, device: str | None = None, file_name: str | None = None) -> None:
        self.map, self.report = map, report
        self.times = TimeReader(map.time, map.timezone)
        self.ambiguous: str | None = None  # the first value with two meanings
        self.positions = PositionGuard()
        self._decimal: str | None = map.decimal
        self._readers, self._used = _value_readers(map)
        constants = (source.value for source in map.fields.get("device", []) if source.value is not None)
        self._device, self._file_name = device or next(constants, None), file_name

    def check_columns(self, table: Table) -> None:
        """Raise an InputError if the map does not fit the table."""
        if table.needs_no_map or self.map.only:
            return
        if not any(key in table for key in self.map.key_columns):
            raise no_header_error(table.source, self.map.key_columns, [table.names], table)
        readers = self._readers + self._numbered_readers(table)
        found = {reader.name for reader in readers if reader.source.column and reader.source.column in table}
        if not found - {"device"} and len(table):
            raise unknown_names_error(f"{table.source}: no column that roadwatch knows", table.names, table)
        if "device" in found or self._device:
            return
        mapped = [source.column for source in self.map.fields.get("device", []) if source.column]
        if mapped and not isinstance(table, ObjectTable):
            raise InputError(f"{table.source}: no column {mapped[0]!r} for the device; for a single one, use --device")
        for name in table.unread(self._used):
            if DEVICE_NAME.fullmatch(name_key(name)) and len(set(table.texts(name)) - {None}) > 1 and not mapped:
                raise InputError(
                    f'{table.source}: {name!r} seems to tell devices apart. If so, set fields.device = "{name}" '
                    "in a map; if the rows are from one device, name it with --device"
                )

    def convert(self, table: Table, devices: Sequence[str | None] | None = None) -> Converted:
        if table.needs_no_map and self.map is not FIXED_FORMAT_MAP:
            return Converter(FIXED_FORMAT_MAP, self.report, str(self._device or self._file_name or "")).convert(table)
        numbered = self._numbered_readers(table)
        readers = [reader for reader in self._readers if reader.applies_to(table)] + numbered
        numeric = [reader.source.column or "" for reader in readers if not reader.field.text]
        self._decimal = self._decimal or table.evident_decimal(numeric)
        wanted = matching_rows(table, self.map.only)
        self.report.rows += len(table)
        self.report.ignored += len(table) - int(np.count_nonzero(wanted))
        used = self._used.union(name_key(str(reader.source.column)) for reader in numbered) if numbered else self._used
        self.report.unknown(table.unread(used))
        time, fold, faults, day = self.times.read(table, self._decimal)
        device, unnamed = self._devices(table, [reader for reader in readers if reader.name == "device"], devices)
        faults = {row: fault for row, fault in sorted((unnamed | faults).items()) if wanted[row]}
        wanted[list(faults)] = False
        columns: dict[str, Column] = {}
        for reader in readers:
            if reader.name not in ("device", "sensor") and not reader.is_per_sensor:
                columns[reader.name] = filled(columns.get(reader.name), self._values(reader, table, wanted))
        readings, rows = Readings(time, device, completed(columns)[0]), np.arange(len(table))
        for reader in readers:
            if reader.name == "sensor":
                readings = self._with_sensors(readings, reader, table, wanted)
        if per_sensor := [reader for reader in readers if reader.is_per_sensor]:
            of_station = wanted & ~readings.has_any("vehicle")
            found = [self._sensor_values(r, table, of_station if r in numbered else wanted) for r in per_sensor]
            readings, rows = one_reading_for_each(readings, found)
        if not (kept := wanted[rows]).all():
            readings, rows = readings[kept], rows[kept]
        return Converted(readings, rows, fold[rows], day[rows], faults)

    def _numbered_readers(self, table: Table) -> list[ValueReader]:
        """Readers for columns such as `surface_temp_2`, unless the map has a use for the column or the field."""
        numbered = {name_key(name): found for name in table.names if (found := numbered_field(name))}
        return [
            ValueReader(field, FieldSource(column, sensors={sensor: column}), self.map.missing)
            for column, (field, sensor) in numbered.items()
            if field not in self.map.fields and column not in self._used
        ]

    def _sensor_values(self, reader: ValueReader, table: Table, wanted: Mask) -> SensorValues:
        if reader.sensor_list and isinstance(table, ObjectTable):
            path, key = reader.sensor_list[:2]
            items = table.items(path, key)
            rows, values = items.owners, self._values(reader, items, wanted[items.owners])
            sensors = ValueReader("sensor", FieldSource(key), ()).read(items.members, None).values
            if unnamed := np.flatnonzero(wanted[rows] & is_present(values) & ~is_present(sensors)).tolist():
                self.report.blank(reader.name, f"{items.where(unnamed[0])}: an item has no {key!r}", len(unnamed))
        else:
            rows, values = np.arange(len(table)), self._values(reader, table, wanted)
            sensors = np.full(len(table), next(iter(reader.source.sensors), None), dtype=object)
        kept = wanted[rows] & is_present(values) & is_present(sensors)
        return SensorValues(reader.name, rows[kept], sensors[kept], values[kept])

    def _with_sensors(self, readings: Readings, reader: ValueReader, table: Table, wanted: Mask) -> Readings:
        """Only a station has pavement sensors. In a vehicle's log, "sensor" means something else, such as "gps"."""
        of_vehicle = readings.has_any("vehicle")
        if of_vehicle.any() and is_present(reader.read(table, None).values[of_vehicle]).any():
            self.report.unknown([reader.source.column or "sensor"])
        of_station = wanted & readings.has_any("station") & ~of_vehicle
        if not of_station.any():
            return readings
        sensors = without(self._values(reader, table, of_station), ~of_station)
        return readings.with_columns({"sensor": filled(readings.columns.get("sensor"), sensors)})

    def _devices(
        self, table: Table, readers: list[ValueReader], given: Sequence[str | None] | None
    ) -> tuple[Column, dict[int, str]]:
        """Each row's device, and why a row has none."""
        devices = None if given is None else Cells(given).parse(device_id, object).values
        faults: dict[int, str] = {}
        for reader in readers if devices is None or not is_present(devices).all() else ():
            values, bad_rows, fault = reader.read(table, None)
            devices = filled(devices, values)
            self.report.columns.setdefault("device", str(reader.source.column))
            faults |= {row: f"device {fault(row)}" for row in bad_rows.tolist()}
        if devices is None:
            devices = np.full(len(table), None, dtype=object)
        unnamed = np.flatnonzero(~is_present(devices)).tolist()
        # In a column of devices, a blank cell is a fault: a default would invent one more device.
        file_name = f"{self._file_name} {table.sheet}" if table.sheet else self._file_name
        default = None if readers and not isinstance(table, ObjectTable) else device_id(self._device or file_name)
        if default is None:
            return devices, {row: faults.get(row, "device is missing") for row in unnamed}
        faults = {row: fault for row, fault in faults.items() if devices[row] is None}
        devices[unnamed] = default
        return devices, faults

    def _values(self, reader: ValueReader, table: Table, wanted: Mask) -> Column:
        name, field = reader.name, reader.field
        values, bad_rows, fault = reader.read(table, self._decimal)
        origin = reader.source.column or "a constant"
        origin += f", in {reader.unit}" if reader.unit != field.unit else ""
        self.report.read_from(name, "the track" if table.needs_no_map else origin, reader.is_per_sensor)
        if isinstance(table, ObjectTable) and reader.is_by_position:
            self._blank_moved_items(reader, table, values, wanted)
        if unreadable := bad_rows[wanted[bad_rows]].tolist():
            self.report.blank(name, f"{table.where(unreadable[0])}: {fault(unreadable[0])}", len(unreadable))
            ambiguous = (row for row in unreadable if isinstance(fault(row), AmbiguousError))
            self.ambiguous = self.ambiguous or next((f"{table.where(row)}: {fault(row)}" for row in ambiguous), None)
        if not field.text and (outside := impossible(name, values)).any():
            values[outside] = np.nan
            if rows := np.flatnonzero(outside & wanted).tolist():
                cause = f"is outside {field.low:g} to {field.high:g} {field.unit}".rstrip()
                self.report.blank(
                    name, f"{table.where(rows[0])}: {shown(reader.cells(table)[rows[0]])} {cause}", len(rows)
                )
        return values

    def _blank_moved_items(self, reader: ValueReader, table: Table, values: Column, wanted: Mask) -> None:
        if not (finding := self.positions.check(table, reader.name, str(reader.source.column))):
            return
        self.report.note(f"{BY_POSITION} ({finding.advice})", table.where(finding.row), int(is_present(values).sum()))
        values[finding.moved] = None
        if rows := np.flatnonzero(finding.moved & wanted).tolist():
            fault = f"{table.where(rows[0])}: the list has its items in other places than before: {finding.advice}"
            self.report.blank(reader.name, fault, len(rows))
            self.ambiguous = self.ambiguous or fault


class _MessageMemory:
    """A group's messages come in many calls with one map, and are checked as one stream."""

    def __init__(self) -> None:
        self.positions, self.roads = PositionGuard(), RecentRoads()
        self.logged: set[str] = set()


_MEMORIES: WeakKeyDictionary[Map, _MessageMemory] = WeakKeyDictionary()


@lru_cache(maxsize=64)
def _value_readers(map: Map) -> tuple[list[ValueReader], set[str]]:
    """A reader for each source, and the columns in use. A field that the map omits is read by its own name."""
    sources = [source for listed in map.fields.values() for source in listed]
    named = [*map.time.columns, map.time.counter, map.time.otherwise, *map.time.when, *map.only]
    named += [name for source in sources for name in (source.column, source.plus, *source.when)]
    taken = {name_key(name) for name in named if name}
    own = {name: [FieldSource(name)] for name in INPUT_FIELDS if name not in taken}
    if any(name.startswith("sensor.") for name in taken):  # an object that holds values, and not a sensor's name
        own.pop("sensor", None)
    fields = own | map.fields
    fields["device"] = [source for source in fields.get("device", []) if source.column] or own.get("device", [])
    readers = [ValueReader(name, source, map.missing) for name, listed in fields.items() for source in listed]
    # `record` and `export` write the columns `group` and `flags`.
    return readers, taken | {name_key(reader.source.column or "") for reader in readers} | {"group", "flags"}


def convert_rows(
    rows: Sequence[Any], map: Map, device: str | Sequence[str | None] | None = None
) -> tuple[Readings, ReadReport]:
    """Convert decoded JSON messages, keeping their order. A row is read as it would be alone.

    Only two checks look at the map's earlier messages: `PositionGuard` and `RecentRoads`.

    A single `device` is for rows that name none. A sequence has an entry for each row, which overrides the
    row's own unless it is None. `report.kept` and `report.rejected` index `rows`; the map ignored any other row.
    """
    if map.time.every or map.time.counter:
        raise InputError("a map with time.every or time.counter reads files and streams, not separate messages")
    report = ReadReport()
    non_objects = [place for place, row in enumerate(rows) if not isinstance(row, dict)]
    objects = [row if isinstance(row, dict) else {} for row in rows] if non_objects else rows
    table = ObjectTable("message", range(1, len(rows) + 1), objects)
    default, devices = (device, None) if isinstance(device, str) else (None, device)
    converter = Converter(map, report, default)
    memory = _MEMORIES.get(map) or _MEMORIES.setdefault(map, _MessageMemory())
    converter.positions, converter.times.finds_midnights = memory.positions, False
    result = converter.convert(table, devices)
    if result.fold.any():  # a lone message has no neighbours to show which pass of the repeated hour it is in
        result = result.with_times(np.where(result.fold > 0, np.nan, result.readings.time))
    faults = result.faults | dict.fromkeys(non_objects, "reading is not a JSON object")
    report.kept, report.rejected = result.rows, [Rejected(row, faults[row]) for row in sorted(faults)]
    report.add_table(table, faults)
    readings = memory.roads.worsened(result.readings, report)
    for note in report.notes.keys() - memory.logged:  # nobody sees the report of a message
        memory.logged.add(note)
        log.warning("%s; first %s", note, report.notes[note].first)
    return readings, report

"""Reads recordings on disk."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from roadwatch.progress import Advance, progress
from roadwatch.readers.cells.header import NotARecordingError
from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.cells.table import Cells, Indices, ObjectTable, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import UNRESOLVED_FOLD, Converter
from roadwatch.readers.files import MAX_BAD_ROWS, File, NotTextError, find_files
from roadwatch.readers.formats.registry import tables_in
from roadwatch.readers.merging import merged, unmerged
from roadwatch.readers.report import ReadReport
from roadwatch.readers.times.local import resolve_by_order
from roadwatch.readers.times.midnight import MOVED_MIDNIGHTS, mend_midnights
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.gps_week import START_OF_1980
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Floats, Readings, filled
from roadwatch.telemetry.text import read_text
from roadwatch.telemetry.units import DAY_S

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson", ".nmea")


def read_recording(
    paths: Iterable[Path | str] | Path | str,
    map: Map | None = None,
    device: str | None = None,
    stations: Mapping[str, Station] | None = None,
    as_written: bool = False,
    until: float = math.inf,
) -> tuple[Readings, ReadReport]:
    """Files, folders and archives as one recording: in time order, cleaned, and with no repeats.

    Rows that name no device get `device`, or else the map's constant, or else the name of their file.
    `as_written` keeps the order of the files and of their rows, and the repeats.
    Rows from `until` on are left out file by file, so that they take no memory.
    """
    map, report = map or Map(), ReadReport()
    paths = [paths] if isinstance(paths, Path | str) else list(paths)
    files = [file for path in paths for file in find_files(Path(path))]
    files = [file for file in files if file.named or fnmatch(file.name.name, map.files)]
    if not files:
        raise InputError(f"{', '.join(str(path) for path in paths)}: no files to read")
    parts: list[Readings] = []
    refusals: list[InputError] = []
    groups = _GroupPrefixer(map)
    with progress("Reading", sum(file.size for file in files)) as advance, _within_memory(paths):
        for file, name in zip(files, _device_names(files), strict=True):
            try:
                read = _read_file(file, Converter(map, report, device, name), advance, groups)
                parts += [part if (part.time < until).all() else part[part.time < until] for part in read]
            except (NotARecordingError, NotTextError) as refusal:
                if file.named or (isinstance(refusal, NotTextError) and file.suffix in _TEXT_SUFFIXES):
                    raise
                refusals.append(refusal)
                report.note("Files passed over", str(refusal).partition(" among ")[0])
        if len(refusals) == len(files):
            raise max(zip(files, refusals, strict=True), key=lambda pair: pair[0].size)[1]
        readings = unmerged(parts) if as_written else merged(parts, report)
    for (group, old), new in groups.renamed.items():
        report.note("Devices renamed, since another group has the same id", f"{old} of {shown(group)}, now {new}")
    return (located(readings, stations, report) if stations else readings), report


@contextmanager
def _within_memory(paths: list[Path | str]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"{', '.join(map(str, paths))}: the readings do not fit in memory; read fewer at once"
        ) from None


def _device_names(files: list[File]) -> list[str]:
    """Each file's shortest unique name: `log`, or else `bus1/log`, or else its whole path."""
    paths = [Path(str(file)).absolute().parent / file.name.stem for file in files]
    names = {path: (path.name, f"{path.parent.name}/{path.name}") for path in paths}
    uses = Counter(name for pair in names.values() for name in pair)
    return [next((name for name in names[path] if uses[name] == 1), str(path)) for path in paths]


def _read_file(file: File, converter: Converter, advance: Advance, groups: "_GroupPrefixer") -> list[Readings]:
    map, report = converter.map, converter.report
    parts: list[Readings] = []
    folds, midnights = _MarkedRows(), _MarkedRows()
    first_fault, fault_count, count = "", 0, 0
    for table in tables_in(file, map, map.key_columns, advance):
        if len(table) and not (parts and isinstance(table, ObjectTable)):
            converter.check_columns(table)
        readings, rows, fold, day, row_faults = converter.convert(table)
        if converter.ambiguous:
            raise InputError(converter.ambiguous)
        report.add_table(table, row_faults)
        faults = [(table.lines[row], cause) for row, cause in row_faults.items()]
        faults += [] if table.needs_no_map else table.skipped  # damaged sentences are normal in a receiver's log
        first_fault = first_fault or next((f"{table.source}, line {line}: {cause}" for line, cause in faults), "")
        fault_count += len(faults)
        if len(readings):
            parts.append(groups.prefixed(readings, table, rows))
            folds.add(count, fold, table, rows)
            midnights.add(count, day, table, rows)
            count += len(readings)
        if fault_count > max(count, MAX_BAD_ROWS):
            break
    # If most rows fail, the map or the whole file is wrong, and the rows that passed cannot be trusted.
    if fault_count > count:
        raise InputError(first_fault)
    if converter.times.assumed_epoch_seconds and parts:
        _check_epoch_seconds(file, min(part.time.min() for part in parts), max(part.time.max() for part in parts))
    if midnights.lines and len(moved := mend_midnights(parts, day := midnights.spread(count))):
        line = midnights.lines[np.count_nonzero(day[: moved[0]])]
        report.note(MOVED_MIDNIGHTS, f"{file}, line {line}", len(moved))
    if not folds.lines:
        return parts
    readings, fold = Readings.concat(parts), folds.spread(count)
    time = resolve_by_order(readings, fold)
    if len(unresolved := np.flatnonzero(np.isnan(time[fold > 0]))):
        example = f"{file}, line {folds.lines[unresolved[0]]}: the time {UNRESOLVED_FOLD}"
        report.skip("in a repeated hour", example, len(unresolved))
    return [replace(readings, time=time)[~np.isnan(time)]]


class _MarkedRows:
    """The few readings of a file whose time may have to move, each with its line and the seconds to add."""

    def __init__(self) -> None:
        self.lines: list[int] = []
        self._places: list[Indices] = []
        self._seconds: list[Floats] = []

    def add(self, readings_before: int, seconds: Floats, table: Table, rows: Indices) -> None:
        marked = np.flatnonzero(seconds > 0)
        self.lines += [table.lines[row] for row in rows[marked].tolist()]
        self._places.append(marked + readings_before)
        self._seconds.append(seconds[marked])

    def spread(self, count: int) -> Floats:
        """The seconds for each of the file's readings, with 0 for most."""
        seconds = np.zeros(count)
        seconds[np.concatenate(self._places)] = np.concatenate(self._seconds)
        return seconds


class _GroupPrefixer:
    """`record` and `export` write several groups to one file, and two groups may each have a `bus1`."""

    def __init__(self, map: Map) -> None:
        self._own_format = not map.fields
        self._group_of: dict[str, str | None] = {}
        self.renamed: dict[tuple[str | None, str], str | None] = {}

    def prefixed(self, readings: Readings, table: Table, rows: Indices) -> Readings:
        """Put the group's name in front of a device id that an earlier row had in another group."""
        if not self._own_format or "group" not in table:
            return readings
        pairs = list(zip(table.cells("group").parse(read_text, object).values[rows], readings.device, strict=True))
        for group, device in dict.fromkeys(pairs):
            if group and self._group_of.setdefault(device, group) != group:
                self.renamed[group, device] = device_id(f"{group} {device}")
        if not self.renamed:
            return readings
        return replace(readings, device=np.array([self.renamed.get(pair, pair[1]) for pair in pairs], dtype=object))


def _check_epoch_seconds(file: File, earliest: float, latest: float) -> None:
    """Bare numbers were taken for epoch seconds. Refuse the file if the result is implausible."""
    if latest < START_OF_1980:
        raise InputError(
            f"{file}: as epoch seconds, every time is before 1980. If they count from a start, set time.start and "
            'time.unit in a map; for a spreadsheet\'s days, start = 1899-12-30T00:00:00 and unit = "days"'
        )
    if earliest > datetime.now(UTC).timestamp() + 366 * DAY_S:
        raise InputError(
            f"{file}: as epoch seconds, every time is over a year ahead. For times such as 2024013106, set "
            'time.format = "%Y%m%d%H" in a map; if they are epoch seconds after all, set time.unit = "s"'
        )


def located(readings: Readings, stations: Mapping[str, Station], report: ReadReport) -> Readings:
    """Fill in missing coordinates from the station list."""
    devices, places = Cells(readings.device.tolist()).distinct()
    for device in devices:
        if device not in stations:
            report.note("Devices not in the station list", device)
    known = np.array([stations[name][1:] if name in stations else (np.nan, np.nan) for name in devices]).reshape(-1, 2)
    return readings.with_columns(
        {name: filled(readings.columns.get(name), known[places, axis]) for axis, name in enumerate(("lat", "lon"))}
    )

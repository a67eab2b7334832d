"""Recordings on disk as readings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from roadwatch.progress import Advance, progress
from roadwatch.readers.cells.header import NotARecordingError
from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.cells.table import Cells, Indices, Objects, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import UNSETTLED, Converter, report_faults
from roadwatch.readers.files import File, NotTextError, find_files
from roadwatch.readers.merging import merged
from roadwatch.readers.report import ReadReport
from roadwatch.readers.tables import tables_in
from roadwatch.readers.times.local import settle_by_order
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings, filled
from roadwatch.telemetry.text import read_text

YEAR_1980 = 315_532_800
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson", ".nmea")


def read_recording(
    paths: Iterable[Path | str] | Path | str,
    map: Map | None = None,
    device: str | None = None,
    stations: Mapping[str, Station] | None = None,
) -> tuple[Readings, ReadReport]:
    """Files, folders and archives as one recording: in time order, cleaned, and with no repeats.

    Rows that name no device get `device`, or else the map's constant, or else the name of their file.
    """
    map, report = map or Map(), ReadReport()
    paths = [paths] if isinstance(paths, Path | str) else list(paths)
    files = [file for path in paths for file in find_files(Path(path))]
    files = [file for file in files if file.named or fnmatch(file.name.name, map.files)]
    if not files:
        raise InputError(f"{', '.join(str(path) for path in paths)}: no files to read")
    parts: list[Readings] = []
    refusals: list[InputError] = []
    groups = _Groups(map)
    with progress("Reading", sum(file.size for file in files)) as advance:
        for file, name in zip(files, _device_names(files), strict=True):
            try:
                parts += _read_file(file, Converter(map, report, device, name), advance, groups)
            except (NotARecordingError, NotTextError) as refusal:
                if file.named or (isinstance(refusal, NotTextError) and file.suffix in _TEXT_SUFFIXES):
                    raise
                refusals.append(refusal)
                report.note("Files passed over", str(refusal).partition(" among ")[0])
        if len(refusals) == len(files):
            raise max(zip(files, refusals, strict=True), key=lambda pair: pair[0].size)[1]
        readings = merged(parts, report)
    for (group, old), new in groups.renamed.items():
        report.note("Devices renamed, since another group has the same id", f"{old} of {shown(group)}, now {new}")
    return (located(readings, stations, report) if stations else readings), report


def _device_names(files: list[File]) -> list[str]:
    """Each file's name, with its folder's where that alone tells bus1/log.csv from bus2/log.csv."""
    places = {(Path(str(file)).absolute().parent, file.name.stem) for file in files}
    stems, pairs = Counter(stem for _, stem in places), Counter((folder.name, stem) for folder, stem in places)
    names = []
    for file in files:
        folder, stem = Path(str(file)).absolute().parent, file.name.stem
        names.append(stem if stems[stem] == 1 else f"{folder.name if pairs[folder.name, stem] == 1 else folder}/{stem}")
    return names


def _read_file(file: File, converter: Converter, advance: Advance, groups: "_Groups") -> list[Readings]:
    map, report = converter.map, converter.report
    parts: list[Readings] = []
    repeats, doubtful_lines = [], []
    faults = _Faults()
    for table in tables_in(file, map, map.key_columns, advance):
        if len(table) and not (parts and isinstance(table, Objects)):
            converter.check_columns(table)
        readings, rows, repeat, row_faults = converter.convert(table)
        if converter.ambiguous:
            raise InputError(converter.ambiguous)
        report_faults(report, table, row_faults)
        faults.add(table, row_faults)
        if len(readings):
            parts.append(groups.tagged(readings, table, rows))
            repeats.append(repeat)
            doubtful_lines += [table.lines[row] for row in rows[repeat > 0]]
    # Then the fault is the map's or the whole file's, and the rows that did pass are not to be trusted.
    if faults.count > sum(len(part) for part in parts):
        raise InputError(faults.first)
    if converter.times.took_epoch_seconds and parts:
        _check_era(file, min(part.time.min() for part in parts), max(part.time.max() for part in parts))
    if not doubtful_lines:
        return parts
    readings, repeat = Readings.concat(parts), np.concatenate(repeats)
    time = settle_by_order(readings.time, repeat, readings.device)
    if len(unsettled := np.flatnonzero(np.isnan(time[repeat > 0]))):
        example = f"{file}, line {doubtful_lines[unsettled[0]]}: the time {UNSETTLED}"
        report.skip("in a repeated hour", example, len(unsettled))
    return [Readings(time, readings.device, readings.columns)[~np.isnan(time)]]


@dataclass
class _Faults:
    count: int = 0
    first: str = ""

    def add(self, table: Table, faults: dict[int, str]) -> None:
        # Damaged sentences are ordinary in a receiver's log, and say nothing against the sound ones.
        found = [(table.lines[row], cause) for row, cause in faults.items()] + ([] if table.standard else table.skipped)
        if found:
            self.first = self.first or f"{table.source}, line {found[0][0]}: {found[0][1]}"
        self.count += len(found)


class _Groups:
    """`record` and `export` write several groups to one file, and two groups may each have a `bus1`."""

    def __init__(self, map: Map) -> None:
        self._own_format = not map.fields
        self._group_of: dict[str, str | None] = {}
        self.renamed: dict[tuple[str | None, str], str | None] = {}

    def tagged(self, readings: Readings, table: Table, rows: Indices) -> Readings:
        """A device that an earlier row had in another group gets its group's name in front."""
        if not self._own_format or "group" not in table:
            return readings
        pairs = list(zip(table.cells("group").parse(read_text, object).values[rows], readings.device, strict=True))
        for group, device in dict.fromkeys(pairs):
            if group and self._group_of.setdefault(device, group) != group:
                self.renamed[group, device] = device_id(f"{group} {device}")
        if not self.renamed:
            return readings
        return replace(readings, device=np.array([self.renamed.get(pair, pair[1]) for pair in pairs], dtype=object))


def _check_era(file: File, earliest: float, latest: float) -> None:
    """Bare numbers are epoch seconds, unless the result shows that they are not."""
    if latest < YEAR_1980:
        raise InputError(
            f"{file}: as epoch seconds, every time is before 1980. If they count from a start, set time.start and "
            'time.unit in a map; for a spreadsheet\'s days, start = 1899-12-30T00:00:00 and unit = "days"'
        )
    if earliest > datetime.now(UTC).timestamp() + 366 * 86400:
        raise InputError(
            f"{file}: as epoch seconds, every time is over a year ahead. For times such as 2024013106, set "
            'time.format = "%Y%m%d%H" in a map; if they are epoch seconds after all, set time.unit = "s"'
        )


def located(readings: Readings, stations: Mapping[str, Station], report: ReadReport) -> Readings:
    devices, places = Cells(readings.device.tolist()).distinct()
    for device in devices:
        if device not in stations:
            report.note("Devices not in the station list", device)
    known = np.array([stations[name][1:] if name in stations else (np.nan, np.nan) for name in devices]).reshape(-1, 2)
    return readings.with_columns(
        {name: filled(readings.columns.get(name), known[places, axis]) for axis, name in enumerate(("lat", "lon"))}
    )

"""Recordings on disk as readings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from roadwatch.telemetry.cells import Cells, Objects, Table
from roadwatch.telemetry.convert import UNSETTLED, Converter, report_faults
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.header import NotARecordingError, no_header
from roadwatch.telemetry.maps import Map
from roadwatch.telemetry.merging import merged
from roadwatch.telemetry.progress import Advance, progress
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.report import ReadReport
from roadwatch.telemetry.sources import File, NotTextError, find_files
from roadwatch.telemetry.stations import Station
from roadwatch.telemetry.tables import tables_in
from roadwatch.telemetry.values import filled
from roadwatch.telemetry.zones import settle_by_order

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
    with progress("Reading", sum(file.size for file in files)) as advance:
        for file, name in zip(files, _device_names(files), strict=True):
            try:
                parts += _read_file(file, Converter(map, report, device, name), advance)
            except (NotARecordingError, NotTextError) as refusal:
                if file.named or (isinstance(refusal, NotTextError) and file.suffix in _TEXT_SUFFIXES):
                    raise
                refusals.append(refusal)
                report.note("Files passed over", str(refusal).partition(" among ")[0])
        if len(refusals) == len(files):
            raise max(zip(files, refusals, strict=True), key=lambda pair: pair[0].size)[1]
        readings = merged(parts, report)
    return (_located(readings, stations, report) if stations else readings), report


def _device_names(files: list[File]) -> list[str]:
    """Each file's name, with its folder's where that alone tells bus1/log.csv from bus2/log.csv."""
    places = {(Path(str(file)).absolute().parent, file.name.stem) for file in files}
    stems, pairs = Counter(stem for _, stem in places), Counter((folder.name, stem) for folder, stem in places)
    names = []
    for file in files:
        folder, stem = Path(str(file)).absolute().parent, file.name.stem
        names.append(stem if stems[stem] == 1 else f"{folder.name if pairs[folder.name, stem] == 1 else folder}/{stem}")
    return names


def _read_file(file: File, converter: Converter, advance: Advance) -> list[Readings]:
    map, report = converter.map, converter.report
    parts, repeats, doubtful_lines = [], [], []
    faulty, first_fault = 0, None
    for table in tables_in(file, map, map.key_columns, advance):
        if not parts and len(table):
            _check_columns(table, converter)
        if not len(table) and not table.skipped:
            continue
        readings, rows, repeat, faults = converter.convert(table)
        if converter.ambiguous:
            raise InputError(converter.ambiguous)
        report_faults(report, table, faults)
        if len(faults) + len(table.skipped) > 0 and first_fault is None:
            line, cause = next(((table.lines[row], cause) for row, cause in faults.items()), None) or table.skipped[0]
            first_fault = f"{file}, line {line}: {cause}"
        faulty += len(faults) + len(table.skipped)
        parts.append(readings)
        repeats.append(repeat)
        doubtful_lines += [table.lines[row] for row in rows[repeat > 0]]
    # Then the fault is the map's or the whole file's, and the rows that did pass are not to be trusted.
    if faulty > sum(len(part) for part in parts):
        raise InputError(first_fault)
    if not map.time.unit and not map.time.every and any(len(part) for part in parts):
        _check_era(file, max(part.time.max() for part in parts if len(part)))
    if not doubtful_lines:
        return parts
    readings, repeat = Readings.concat(parts), np.concatenate(repeats)
    time = settle_by_order(readings.time, repeat, readings.device)
    if len(unsettled := np.flatnonzero(np.isnan(time[repeat > 0]))):
        example = f"{file}, line {doubtful_lines[unsettled[0]]}: the time {UNSETTLED}"
        report.skip("in a repeated hour", example, len(unsettled))
    return [Readings(time, readings.device, readings.columns)[~np.isnan(time)]]


def _check_columns(table: Table, converter: Converter) -> None:
    if table.own_names:
        return
    map = converter.map
    if not map.only and not any(key in table for key in map.key_columns):
        raise no_header(table.source, map.key_columns, [table.names])
    if not map.only and not converter.fields_in(table):
        raise no_header(
            table.source,
            [
                next((s[0].column for s in map.fields.values() if s and s[0].column), None)
                or "speed, air_temp or the like"
            ],
            [table.names],
        )
    devices = [source.column for source in map.fields.get("device", [])]
    if (
        devices
        and all(devices)
        and not isinstance(table, Objects)
        and not any(name in table for name in devices if name)
    ):
        table.cells(devices[0] or "")


def _check_era(file: File, latest: float) -> None:
    if latest < YEAR_1980:
        raise InputError(
            f"{file}: as epoch seconds, every time is before 1980. If they count from a start, set time.start and "
            'time.unit in a map; for a spreadsheet\'s days, start = 1899-12-30T00:00:00 and unit = "days"'
        )


def _located(readings: Readings, stations: Mapping[str, Station], report: ReadReport) -> Readings:
    devices, places = Cells(readings.device.tolist()).distinct()
    for device in devices:
        if device not in stations:
            report.note("Devices not in the station list", device)
    known = np.array([stations[name][1:] if name in stations else (np.nan, np.nan) for name in devices]).reshape(-1, 2)
    return readings.with_columns(
        {name: filled(readings.columns.get(name), known[places, axis]) for axis, name in enumerate(("lat", "lon"))}
    )

"""What `roadwatch inspect` prints."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from roadwatch.readers.cells import Objects, Table
from roadwatch.readers.column_maps import UNKNOWN, Map
from roadwatch.readers.drafting import field_lines, quoted, samples_of
from roadwatch.readers.drafting_time import time_lines
from roadwatch.readers.files import find_files
from roadwatch.readers.report import ReadReport, counted
from roadwatch.readers.spelling import shown, tidy
from roadwatch.readers.tables import tables_in
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings, is_present

_SHIPPED_BY_COLUMN = {"GPS Time": "torque", "_type": "owntracks", "position.fixTime": "traccar"}


def summary(readings: Readings, report: ReadReport) -> list[str]:
    """How the recording was read: enough for a wrong unit, zone or device to stand out."""
    lines = [f"{counted(len(readings), 'reading')} from {counted(report.rows, 'row')}"]
    if len(readings):
        devices = Counter(readings.device.tolist())
        first, last = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}" for time in readings.time[[0, -1]])
        steps = np.diff(readings.time[readings.device == devices.most_common(1)[0][0]])
        pace = f", typically {np.median(steps):.4g} s apart" if len(steps) else ""
        lines.append(
            f"{counted(len(devices), 'device')}: {', '.join(sorted(devices)[:8])}{', ...' * (len(devices) > 8)}"
        )
        lines += [f"From {first} to {last} UTC{pace}", ""]
    rows = [("Field", "Present", "Lowest, median, highest", "Read from")]
    for name in (name for name in FIELDS if name in readings.columns):
        values = readings.columns[name][is_present(readings.columns[name])]
        if not len(values):
            continue
        if FIELDS[name].text:
            spread = ", ".join(shown(text) for text, _ in Counter(values.tolist()).most_common(3))
        else:
            spread = f"{', '.join(f'{value:.6g}' for value in np.percentile(values, [0, 50, 100]))} {FIELDS[name].unit}"
        origin = report.columns.get(name, "the station list" if name in ("lat", "lon") else "other fields")
        rows.append((name, f"{len(values) / len(readings):.1%}", spread, tidy(origin)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if len(rows) > 1]
    return [*lines, "", *report.lines()] if report.lines() else lines


def draft_map(path: Path, timezone: str | None, encoding: str) -> list[str]:
    """From the start of the file, or of a folder's largest."""
    files = find_files(path)
    if not files:
        raise InputError(f"{path}: no files to read")
    file = max(files, key=lambda file: file.size)
    tables = tables_in(file, Map(encoding=encoding))
    table = next((table for table in tables if len(table)), None)
    if table is None or table.standard:
        raise InputError(f"{file}: no rows to draft a map from")
    lines = [
        f"# A map for {tidy(file.name.name)}. Check each column and replace each {quoted(UNKNOWN)}.",
        "version = 1",
    ]
    if not encoding.lower().startswith("utf-8"):
        lines.append(f"encoding = {quoted(encoding)}")
    zone = [f"timezone = {quoted(timezone or UNKNOWN)}  # of the times, such as Europe/Oslo, UTC or UTC+1"]
    for column, name in _SHIPPED_BY_COLUMN.items():
        if column in table:
            return [*lines, f'extends = "{name}"  # or just give --map {name}', *(zone if timezone else [])]
    records, table = _records(table)
    samples = samples_of(table)
    time, taken, local = time_lines(samples)
    lines += zone if local or timezone else []
    lines += [f"records = {quoted(records)}"] if records else []
    lines += ['decimal = ","'] if table.decimal == "," else []
    return [*lines, "", "[time]", *time, "", *field_lines([sample for sample in samples if sample.name not in taken])]


def _records(table: Table) -> tuple[str | None, Table]:
    """A feed often wraps its readings in an object that holds little else."""
    if isinstance(table, Objects) and (len(table.names) == 1 or len(table) == 1):
        for name in table.names:
            with suppress(TypeError):
                items = [item for value in table.cells(name).tolist() for item in value]
                if items and all(isinstance(item, dict) for item in items):
                    return name, Objects(table.source, range(1, len(items) + 1), items)
    return None, table

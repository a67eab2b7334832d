"""The map that `roadwatch inspect --draft` prints."""

from contextlib import suppress
from pathlib import Path

from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import UNKNOWN, Map
from roadwatch.readers.drafting.fields import field_lines, quoted, samples_of
from roadwatch.readers.drafting.time import time_lines
from roadwatch.readers.files import find_files
from roadwatch.readers.formats.registry import tables_in
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.text import tidy

_SHIPPED_BY_COLUMN = {"GPS Time": "torque", "_type": "owntracks", "position.fixTime": "traccar"}


def draft_map(path: Path, timezone: str | None, encoding: str) -> list[str]:
    """The lines of a map, drafted from the start of the file, or of a folder's largest file."""
    files = find_files(path)
    if not files:
        raise InputError(f"{path}: no files to read")
    file = max(files, key=lambda file: file.size)
    tables = tables_in(file, Map(encoding=encoding))
    table = next((table for table in tables if len(table)), None)
    if table is None or table.needs_no_map:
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
    """The path to the list of readings, and that list as a table, if a feed wraps it in an outer object."""
    if isinstance(table, ObjectTable) and (len(table.names) == 1 or len(table) == 1):
        for name in table.names:
            with suppress(TypeError):
                items = [item for value in table.cells(name).tolist() for item in value]
                if items and all(isinstance(item, dict) for item in items):
                    return name, ObjectTable(table.source, range(1, len(items) + 1), items)
    return None, table

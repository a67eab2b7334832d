"""The map that `roadwatch inspect --draft` prints."""

import re
from pathlib import Path
from typing import Any

from roadwatch.readers.cells.lists import id_keys, items_in
from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import UNKNOWN, Map, shipped_map_for
from roadwatch.readers.drafting.fields import field_lines, quoted
from roadwatch.readers.drafting.samples import MAX_DEPTH, samples_of
from roadwatch.readers.drafting.time import time_lines
from roadwatch.readers.files import File, find_files
from roadwatch.readers.formats.json_documents import ValueTooLargeError
from roadwatch.readers.formats.registry import tables_in
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.text import tidy


def draft_map(path: Path, timezone: str | None, encoding: str) -> list[str]:
    """The lines of a map, drafted from the start of the file, or of a folder's largest file."""
    files = find_files(path)
    if not files:
        raise InputError(f"{path}: no files to read")
    file = max(files, key=lambda file: file.size)
    try:
        records, table = None, _first_table(file, Map(encoding=encoding))
    except ValueTooLargeError as error:
        records, table = error.records, _first_table(file, Map(encoding=encoding, records=error.records))
    if table is None or table.needs_no_map:
        raise InputError(f"{file}: no rows to draft a map from")
    lines = [
        f"# A map for {tidy(file.name.name)}. Check each column and replace each {quoted(UNKNOWN)}.",
        "version = 1",
    ]
    if not encoding.lower().startswith("utf-8"):
        lines.append(f"encoding = {quoted(encoding)}")
    zone = [f"timezone = {quoted(timezone or UNKNOWN)}  # of the times, such as Europe/Oslo, UTC or UTC+1"]
    if name := shipped_map_for(table.__contains__):
        return [*lines, f'extends = "{name}"  # or just give --map {name}', *(zone if timezone else [])]
    if not records:
        records, table = _records(table)
    samples = samples_of(table)
    time, taken, local = time_lines(samples)
    lines += zone if local or timezone else []
    lines += [f"records = {quoted(records)}"] if records else []
    lines += ['decimal = ","'] if table.decimal == "," else []
    fields = field_lines([sample for sample in samples if sample.name not in taken], records)
    return [*lines, "", "[time]", *time, "", *fields]


def _first_table(file: File, map: Map) -> Table | None:
    return next((table for table in tables_in(file, map) if len(table)), None)


def _records(table: Table, depth: int = MAX_DEPTH) -> tuple[str | None, Table]:
    """The path to the list of readings, and that list as a table, if a feed wraps it in outer objects."""
    if not (isinstance(table, ObjectTable) and depth and (len(table.names) == 1 or len(table) == 1)):
        return None, table
    for name in table.names:
        values = table.cells(name).tolist()
        items = [item for value in values for item in items_in(value)]
        is_list = any(isinstance(value, list) for value in values)
        if not items or (len(table.names) > 1 and (not is_list or _are_sensors(name, items))):
            continue
        inner = ObjectTable(table.source, range(1, len(items) + 1), items)
        if len(inner) == len(table) and len(inner.names) == 1 and (deeper := _records(inner, depth - 1))[0]:
            return f"{name}{'.0' * is_list}.{deeper[0]}", deeper[1]
        if is_list:
            return name, inner
    return None, table


def _are_sensors(name: str, items: list[dict[str, Any]]) -> bool:
    """Whether the list is one station's sensors, and so a part of one reading."""
    if "station" in name.lower() or not (re.search(r"(?i)sensor|surface|pavement|lane", name) or "value" in items[0]):
        return False
    return bool(id_keys(items)) or not any(re.search(r"(?i)time|date|^ts$", member) for member in items[0])

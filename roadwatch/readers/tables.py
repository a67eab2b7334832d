"""Any file of rows as tables: CSV and its kin, JSON, NMEA, GPX, xlsx and Parquet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from roadwatch.readers.cells.header import NotARecordingError, is_total, only_labels_numbers
from roadwatch.readers.cells.table import Cells, Objects, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.files import File, find_files, text_blocks
from roadwatch.readers.formats.json_rows import is_json_document, json_documents
from roadwatch.readers.streams import Splitter
from roadwatch.telemetry.errors import InputError

__all__ = ["Table", "read_table", "table_in", "tables_in"]


def tables_in(
    file: File, map: Map, keys: Sequence[str] = (), on_read: Callable[[float], None] = lambda _: None
) -> Iterator[Table]:
    """The file piece by piece, so that its text is never in memory at once. `keys` identify the header."""
    source = str(file)
    with file.open(on_read) as stream:
        if file.suffix in (".parquet", ".pq"):
            from roadwatch.readers.formats.arrow import parquet_tables

            yield from parquet_tables(source, stream)
        elif file.suffix in (".xlsx", ".xlsm"):
            from roadwatch.readers.formats.workbook import workbook_tables

            yield from workbook_tables(source, stream, keys)
        elif file.suffix == ".gpx":
            from roadwatch.readers.formats.gpx import gpx_table

            yield gpx_table(source, stream)
        elif file.suffix in (".xls", ".ods", ".numbers"):
            raise NotARecordingError(f"{source}: save this spreadsheet as .xlsx or CSV")
        else:
            # NMEA is ASCII, but receivers mix their own binary messages into it.
            encoding = "latin-1" if file.suffix == ".nmea" else map.encoding
            yield from _text_tables(source, text_blocks(source, stream, encoding), map, keys)


def _text_tables(source: str, blocks: Iterator[str], map: Map, keys: Sequence[str]) -> Iterator[Table]:
    first = next(blocks, "")
    if is_json_document(first):
        yield json_documents(source, chain([first], blocks), map.records)
        return
    splitter = Splitter(source, map, keys, bulk=True)
    for block in chain([first], blocks):
        yield from splitter.feed(block)
    yield from splitter.feed("", last=True)


def read_table(path: Path | str, map: Map | None = None, keys: Sequence[str] = ()) -> Table:
    """One whole table. Rows that do not belong, such as a total, are left out, and listed in its `skipped`."""
    files = find_files(Path(path))
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} files: name one" + "".join(f"\n  {file}" for file in files[:20]))
    return table_in(files[0], map or Map(), keys)


def table_in(file: File, map: Map, keys: Sequence[str] = ()) -> Table:
    table = _whole_table(file, map, keys)
    return table if isinstance(table, Objects) or len(table) < 2 else _without_margins(table)


def _whole_table(file: File, map: Map, keys: Sequence[str]) -> Table:
    pieces = list(tables_in(file, map, keys))
    parts = [part for part in pieces if len(part)] or pieces[:1]
    table, lines = parts[0], [line for part in parts for line in part.lines]
    if isinstance(table, Objects):
        table = Objects(table.source, lines, [row for part in parts if isinstance(part, Objects) for row in part.rows])
    elif any(part.names != table.names for part in parts):
        other = next(part for part in parts if part.names != table.names)
        raise InputError(f"{other.where(0)}: the columns change here; split the file")
    elif len(parts) > 1:
        column_at = cache(lambda place: Cells([cell for part in parts for cell in part.column_at(place).tolist()]))
        table = Table(table.source, table.names, lines, column_at, table.units)
    table.skipped, table.decimal = [entry for part in pieces for entry in part.skipped], map.decimal
    if len(table.skipped) > len(table):
        table.require_all_rows_valid()
    return table


def _without_margins(table: Table) -> Table:
    """Readings need a time, which rules these rows out. In other tables they would pass for data."""
    columns = [table.column_at(place) for place in range(len(table.names))]
    first, second, last = ([cells[row] for cells in columns] for row in (0, 1, len(table) - 1))
    start, end = int(only_labels_numbers(first, second)), len(table) - is_total(last)
    if (start, end) == (0, len(table)):
        return table
    skipped = [(table.lines[0], "a row of units")] * start + table.skipped
    skipped += [(table.lines[-1], "a row of totals")] * (len(table) - end)
    column_at = cache(lambda place: Cells(columns[place].tolist()[start:end]))
    return replace(table, lines=table.lines[start:end], column_at=column_at, skipped=skipped)

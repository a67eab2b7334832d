"""Reads a whole file as one table, for lists and studies. Recordings are read in pieces instead."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from roadwatch.readers.cells.header import is_total, is_words_over_numbers
from roadwatch.readers.cells.table import Cells, ObjectTable, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.files import MAX_BAD_ROWS, find_files
from roadwatch.readers.formats.registry import tables_in
from roadwatch.telemetry.errors import InputError

MAX_ROWS = 10_000_000


def read_table(path: Path | str, map: Map | None = None, keys: Sequence[str] = ()) -> Table:
    """Rows that are not data, such as a total, are left out and listed in the table's `skipped`."""
    files, map = find_files(Path(path)), map or Map()
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} files: name one" + "".join(f"\n  {file}" for file in files[:20]))
    pieces, rows, skipped = [], 0, 0
    for piece in tables_in(files[0], map, keys):
        pieces.append(piece)
        rows, skipped = rows + len(piece), skipped + len(piece.skipped)
        if rows > MAX_ROWS:
            raise InputError(f"{files[0]}: a list or a study's table may have at most {MAX_ROWS:,} rows")
        if skipped > max(rows, MAX_BAD_ROWS):
            break
    table = _concatenated([piece for piece in pieces if len(piece)] or pieces[:1])
    table.skipped, table.decimal = [entry for piece in pieces for entry in piece.skipped], map.decimal
    if len(table.skipped) > len(table):
        table.require_all_rows_valid()
    return table if isinstance(table, ObjectTable) or len(table) < 2 else _without_units_and_totals(table)


def _concatenated(parts: list[Table]) -> Table:
    first, lines = parts[0], [line for part in parts for line in part.lines]
    if isinstance(first, ObjectTable):
        rows = [row for part in parts if isinstance(part, ObjectTable) for row in part.rows]
        return ObjectTable(first.source, lines, rows)
    if other := next((part for part in parts if part.names != first.names), None):
        raise InputError(f"{other.where(0)}: the columns change here; split the file")
    column_at = cache(lambda place: Cells([cell for part in parts for cell in part.column_at(place).tolist()]))
    return first if len(parts) == 1 else Table(first.source, first.names, lines, column_at, first.units)


def _without_units_and_totals(table: Table) -> Table:
    """A recording drops such rows because they have no time. A plain table has no such test, so they go here."""
    columns = [table.column_at(place) for place in range(len(table.names))]
    first, second, last = ([cells[row] for cells in columns] for row in (0, 1, len(table) - 1))
    start, end = int(is_words_over_numbers(first, second)), len(table) - is_total(last)
    if (start, end) == (0, len(table)):
        return table
    skipped = [(table.lines[0], "a row of units")] * start + table.skipped
    skipped += [(table.lines[-1], "a row of totals")] * (len(table) - end)
    column_at = cache(lambda place: Cells(columns[place].tolist()[start:end]))
    return replace(table, lines=table.lines[start:end], column_at=column_at, skipped=skipped)

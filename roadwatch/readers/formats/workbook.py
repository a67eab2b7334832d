"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from roadwatch.readers.cells import header
from roadwatch.readers.cells.table import Table, table_of_rows
from roadwatch.telemetry.errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_CELLS = 30_000_000


def read_workbook(source: str, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    """Every visible sheet whose header has one of `keys`; with no keys, the largest sheet."""
    sheets = _sheets(source, stream)
    largest = max(sheets, key=lambda title: sum(map(len, sheets[title])), default="")
    if keys:
        headers = {title: header.keyed_header(rows[: header.MAX_PREAMBLE], keys) for title, rows in sheets.items()}
    else:
        headers = {largest: header.likeliest_header(sheets.get(largest, [])[: header.MAX_PREAMBLE])}
    found = {title: place for title, place in headers.items() if place is not None}
    if not found:
        raise header.no_header_error(source, keys, sheets.get(largest, [])[: header.MAX_PREAMBLE])
    for title, place in found.items():
        yield _table(f"{source}, sheet {title!r}", sheets[title], place, title if len(found) > 1 else None)


def refuse_other_spreadsheet(source: str, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    raise header.NotARecordingError(f"{source}: save this spreadsheet as .xlsx or CSV")


def _table(source: str, rows: list[list[Any]], place: int, sheet: str | None) -> Table:
    names = header.names_in(rows[place])
    below = enumerate(rows[place + 1 :], place + 2)
    body = [(line, row + [None] * len(names)) for line, row in below if not header.is_blank(row)]
    units = header.stated_units(names, body[0][1]) if body else {}
    return table_of_rows(source, names, dict(body[1:] if units else body), units=units, sheet=sheet)


def _sheets(source: str, stream: IO[bytes]) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook

    sheets: dict[str, list[list[Any]]] = {}
    cells = 0
    try:
        if sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            for sheet in load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                for row in sheet.rows if sheet.sheet_state == "visible" else ():
                    if (cells := cells + len(row) + 1) > MAX_CELLS:
                        raise ValueError(f"it has over {MAX_CELLS:,} cells; save it as CSV")
                    sheets.setdefault(sheet.title, []).append([_as_shown(cell) for cell in row])
    except Exception as error:  # openpyxl passes on whatever a damaged file makes its parsers raise
        raise InputError(f"{source}: not a readable workbook: {error}") from None
    return sheets


def _as_shown(cell: Any) -> Any:
    """A cell that shows 85% holds 0.85, and is read as 85%."""
    value = cell.value
    is_percentage = isinstance(value, int | float) and cell.number_format.endswith("%")
    return f"{value * 100:.10g}%" if is_percentage and not cell.number_format.endswith("\\%") else value

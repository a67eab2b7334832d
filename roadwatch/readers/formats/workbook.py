"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from roadwatch.readers.cells import header
from roadwatch.readers.cells.table import Table, table_of_rows
from roadwatch.readers.files import File
from roadwatch.telemetry.errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_CELLS = 30_000_000
TABLE_CELLS = 200_000
MAX_ROW_BYTES = 4_000_000  # of XML; openpyxl holds a row whole, at many times its size

_CELL_TAG = re.compile(rb"[<:]c[ />]")

Rows = Iterator[list[Any]]


def read_workbook(file: File, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    """Every visible sheet whose header has one of `keys`; with no keys, the largest sheet."""
    book = _Book(file, stream)
    tops = {title: list(islice(book.rows(title), header.MAX_PREAMBLE)) for title in book.titles}
    found = {title: at for title, top in tops.items() if keys and (at := header.keyed_header(top, keys)) is not None}
    if not found:
        sizes = {title: sum(map(len, tops[title] if keys or len(tops) == 1 else book.rows(title))) for title in tops}
        largest = max(sizes, key=sizes.__getitem__, default="")
        if keys or (place := header.likeliest_header(tops.get(largest, []))) is None:
            raise header.no_header_error(str(file), keys, tops.get(largest, []))
        found = {largest: place}
    book.cells_read = 0
    for title, place in found.items():
        yield from _tables(f"{file}, sheet {title!r}", book.rows(title), place, title if len(found) > 1 else None)


def refuse_other_spreadsheet(file: File, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    raise header.NotARecordingError(f"{file}: save this spreadsheet as .xlsx or CSV")


def _tables(source: str, rows: Rows, place: int, sheet: str | None) -> Iterator[Table]:
    names = header.names_in(next(islice(rows, place, None)))
    blanks = [None] * len(names)
    body = (
        (line, (row + blanks)[: len(names)]) for line, row in enumerate(rows, place + 2) if not header.is_blank(row)
    )
    first = list(islice(body, 1))
    units = header.stated_units(names, first[0][1]) if first else {}
    remaining, size = chain([] if units else first, body), TABLE_CELLS // max(1, len(names)) + 1
    while True:
        yield table_of_rows(source, names, piece := dict(islice(remaining, size)), units=units, sheet=sheet)
        if len(piece) < size:
            return


class _Book:
    """A workbook's visible sheets, read row by row."""

    def __init__(self, file: File, stream: IO[bytes]) -> None:
        from openpyxl import load_workbook

        self._file, self.cells_read = file, 0
        with self._reading():
            _check_size(file, zipfile.ZipFile(stream))
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
            self._sheets = {sheet.title: sheet for sheet in sheets if sheet.sheet_state == "visible"}
        self.titles = list(self._sheets)

    def rows(self, title: str) -> Rows:
        self._sheets[title].reset_dimensions()  # some programs state them wrongly
        rows = iter(self._sheets[title].rows)
        while True:
            with self._reading():
                some = [[_as_shown(cell) for cell in row] for row in islice(rows, 100)]
                self.cells_read += sum(map(len, some)) + len(some)
                if self.cells_read > MAX_CELLS:
                    raise ValueError(f"it has over {MAX_CELLS:,} cells; save it as CSV")
            if not some:
                return
            yield from some

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
                yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # openpyxl passes on whatever a damaged file makes its parsers raise
            raise InputError(f"{self._file}: not a readable workbook: {error}") from None


def _check_size(file: File, archive: zipfile.ZipFile) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save it as CSV")
    file.check_unpacked(unpacked)
    for member in archive.infolist():
        if member.file_size > MAX_ROW_BYTES and "worksheets/" in member.filename:
            with archive.open(member) as xml:
                while len(block := xml.read(MAX_ROW_BYTES)) == MAX_ROW_BYTES:
                    if b"row" not in block and _CELL_TAG.search(block):
                        raise ValueError(f"a row takes over {MAX_ROW_BYTES:,} bytes; save it as CSV")


def _as_shown(cell: Any) -> Any:
    """A cell that shows 85% holds 0.85, and is read as 85%."""
    value = cell.value
    is_percentage = isinstance(value, int | float) and cell.number_format.endswith("%")
    return f"{value * 100:.10g}%" if is_percentage and not cell.number_format.endswith("\\%") else value

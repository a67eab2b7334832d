"""Delimited text: CSV, its variants, and Campbell Scientific's TOA5.

Every rule about headers, blank rows and bad rows is here. Cells are split by the standard library, which is all that
an agent has. A large block of a file goes to Arrow, which is ten times as fast, if it holds only ordinary rows.
"""

import csv
import re
from collections.abc import Iterator, Sequence

from roadwatch.readers.cells import header
from roadwatch.readers.cells.parsing import name_key
from roadwatch.readers.cells.table import Table, table_of_rows
from roadwatch.telemetry.errors import InputError

DELIMITERS = ",;\t|"
MAX_LINES_IN_A_ROW = 50
MAX_LINES_IN_A_STREAMED_ROW = 3  # a stream must not stall for long behind a quote that never closes
MAX_ROWS_WITHOUT_HEADER = 10  # then a stream is refused, without waiting for the longest possible preamble
BULK_CHARACTERS = 100_000  # below this, loading Arrow costs more than it saves


class DelimitedParser:
    """The header is the row with one of the names in `keys`. With no keys, it is found by the table's shape."""

    def __init__(self, source: str, keys: Sequence[str], bulk: bool) -> None:
        self._source, self._keys, self._bulk = source, keys, bulk
        self.names: list[str] = []
        self._units: dict[str, str] = {}
        self._delimiter = ","
        self._may_hold_header = re.compile("").search
        self._skipped: list[tuple[int, str]] = []
        self._metadata_rows = 0  # how many of the next rows may describe the columns
        self._is_toa5 = False
        self._waiting: list[str] = []  # lines not yet parsed
        self.next_line = 1  # the number that the next line fed will have

    def feed(self, text: str, last: bool = False) -> Iterator[Table]:
        """`text` is whole lines, each ending in a newline."""
        if self._bulk and len(text) >= BULK_CHARACTERS:
            if not self.names:
                *top, text = text.split("\n", header.MAX_PREAMBLE)
                yield from self._feed_lines(top, last=False, only_header=True)
            self.next_line -= len(self._waiting)
            text, self._waiting = "".join(f"{line}\n" for line in self._waiting) + text, []
            if self.names and not self._metadata_rows and (table := self._ordinary_block(text)) is not None:
                yield table
                return
        yield from self._feed_lines(text.split("\n")[:-1], last)

    def _ordinary_block(self, text: str) -> Table | None:
        """The block as a table, or None if some line may need one of the rules in `_feed_lines`."""
        from roadwatch.readers.cells.arrow import split_block

        block = None if self._may_hold_header(text) else split_block(text, self._delimiter, self.next_line)
        if block is None or not self._fits(block.fullest_row):
            return None
        self.next_line = block.next_line
        return Table(self._source, self.names, block.lines, block.columns.__getitem__, self._units)

    def _feed_lines(self, lines: list[str], last: bool, only_header: bool = False) -> Iterator[Table]:
        self._waiting += lines
        self.next_line += len(lines)
        if not self.names and not self._find_header(last):
            return
        rows: dict[int, list[str]] = {}
        first, used = self.next_line - len(self._waiting), 0
        for start, end, row in self._split_rows(last):
            if self._metadata_rows and self._take_metadata(row):
                pass
            elif only_header:
                break
            elif isinstance(row, str):
                self._skipped.append((first + start, row))
            elif self._may_hold_header(self._waiting[start]) and self._is_repeated_header(row):
                yield self._table(rows)
                rows = {}
                self._take_header(row)
            elif not "".join(row).strip() or (self._is_toa5 and row[0] == "TOA5"):
                pass
            elif self._fits(row):
                rows[first + start] = row
            elif not row[0].startswith(("#", "```")):
                self._skipped.append((first + start, f"{len(row)} cells, but the header names {len(self.names)}"))
            used = end
        del self._waiting[:used]
        if rows or self._skipped or last:
            yield self._table(rows)

    def _table(self, rows: dict[int, list[str]]) -> Table:
        skipped, self._skipped = self._skipped, []
        return table_of_rows(self._source, self.names, rows, units=self._units, skipped=skipped)

    def _split_rows(self, last: bool) -> Iterator[tuple[int, int, list[str] | str]]:
        """Yield each row's span of waiting lines and its cells, or an error. A broken quote loses only its own line."""
        lines, start = self._waiting, 0
        max_lines = MAX_LINES_IN_A_ROW if self._bulk else MAX_LINES_IN_A_STREAMED_ROW
        while start < len(lines):
            line, end = lines[start], start + 1
            row: list[str] | str = line.split(self._delimiter)
            if '"' in line:
                span = (f"{text}\n" for text in lines[start : start + max_lines])
                reader = csv.reader(span, delimiter=self._delimiter, skipinitialspace=True, strict=True)
                try:
                    row = next(reader)
                    if reader.line_num > 1 and not self._fits(row):
                        raise csv.Error
                    end = start + reader.line_num
                except csv.Error as error:
                    if "end of data" in str(error) and not last and len(lines) - start < max_lines:
                        return  # the closing quote may still arrive
                    row = _cells(line, self._delimiter) if line.count('"') % 2 == 0 else "a quote is not closed"
            yield start, end, row
            start = end

    def _fits(self, row: list[str]) -> bool:
        width = len(self.names)
        return len(row) == width or (len(row) > width and header.is_blank(row[width:]))

    def _is_repeated_header(self, row: list[str]) -> bool:
        """Logs that were joined or restarted repeat their header, and may change it."""
        return header.is_header(row, self._keys) if self._keys else header.names_in(row) == self.names

    def _take_metadata(self, row: list[str] | str) -> bool:
        """Read the units from a row just below the header. Returns False if the row is data after all."""
        self._metadata_rows -= 1
        if isinstance(row, str):
            return False
        if not self._is_toa5:
            self._units = header.stated_units(self.names, row)
        elif self._metadata_rows:  # TOA5 has a row of units, then one on how each column was processed
            self._units = dict(zip(map(name_key, self.names), row, strict=False))
        return self._is_toa5 or bool(self._units)

    def _find_header(self, last: bool) -> bool:
        """Find the header and the delimiter. Returns False while more lines are needed."""
        lines = self._waiting[: header.MAX_PREAMBLE]
        # The header is nearly always the first line, and then the others need not be tried.
        candidates = [self._as_header(line) for line in lines[:1]]
        if not candidates or len(candidates[0][0]) <= 2:
            candidates += [self._as_header(line) for line in lines[1:]]
        place = header.keyed_header([row for row, _ in candidates], self._keys)
        if place is not None:
            self._delimiter = candidates[place][1]
        else:
            # The true delimiter splits nearly every line evenly. A decimal comma does not split the header.
            self._delimiter = max(DELIMITERS, key=lambda mark: _regularity(lines, mark))
            rows = [[] if line.startswith(("# ", "##")) else _cells(line, self._delimiter) for line in lines]
            data_began = bool(self._keys) and sum(map(header.is_data, rows)) >= MAX_ROWS_WITHOUT_HEADER
            if not (last or data_began or len(lines) == header.MAX_PREAMBLE):
                return False
            if self._keys or (place := header.likeliest_header(rows)) is None:
                raise header.no_header_error(self._source, self._keys, rows)
        *above, names = (_cells(line, self._delimiter) for line in lines[: place + 1])
        self._is_toa5 = bool(above) and above[-1][:1] == ["TOA5"]
        self._take_header(names)
        strays = (n for n, row in enumerate(above, 1) if self._fits(row) and header.is_data(row) and not self._is_toa5)
        self._skipped += [(number, "a row above the header") for number in strays]
        del self._waiting[: place + 1]
        return True

    def _as_header(self, line: str) -> tuple[list[str], str]:
        """The line's names and delimiter, or no names if it cannot be the header."""
        marks = sorted((mark for mark in DELIMITERS if mark in line and self._keys), key=line.count, reverse=True)
        splits = ((_cells(line, mark), mark) for mark in marks)
        return next((split for split in splits if header.is_header(split[0], self._keys)), ([], ","))

    def _take_header(self, row: list[str]) -> None:
        self.names, self._units = header.names_in(row), {}
        if len(self.names) > header.MAX_COLUMNS:
            raise InputError(f"{self._source}: more than {header.MAX_COLUMNS:,} columns")
        wanted = {name_key(key) for key in self._keys}
        key = max(self.names, key=lambda name: (name_key(name) in wanted, bool(name)))
        self._may_hold_header = re.compile(rf'{re.escape(key)}[ "]*(?:[{self._delimiter}\n]|$)').search
        self._metadata_rows = 2 if self._is_toa5 else 1


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines share the commonest width above one, and that width."""
    widths = [len(_cells(line, delimiter)) for line in lines]
    return max(((widths.count(width), width) for width in set(widths) if width > 1), default=(0, 0))

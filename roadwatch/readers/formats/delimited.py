"""CSV and its kin, Campbell's TOA5 among them, split into tables as the text arrives."""

import csv
import re
from collections.abc import Iterator, Sequence

from roadwatch.readers.cells import header
from roadwatch.readers.cells.parsing import name_key
from roadwatch.readers.cells.table import Table, table_of_rows
from roadwatch.telemetry.errors import InputError

DELIMITERS = ",;\t|"
MAX_LINES_IN_A_ROW = 50
DATA_WITHOUT_HEADER = 10  # rows, after which a stream is told that its header is wrong
BULK_CHARACTERS = 100_000  # below this, loading Arrow costs more than it saves


class Delimited:
    """`keys` are names of which the header has one; with none, the header is found by the table's shape."""

    def __init__(self, source: str, keys: Sequence[str] = (), bulk: bool = False) -> None:
        self.source, self._keys, self._bulk = source, keys, bulk
        self.names: list[str] = []
        self._units: dict[str, str] = {}
        self._delimiter = ","
        self._may_be_header = re.compile("").search
        self._skipped: list[tuple[int, str]] = []
        # A stream must not stall for long behind a quote that never closes.
        self._most_lines = MAX_LINES_IN_A_ROW if bulk else 3
        self._below_header = 0  # rows still to come that may describe the columns
        self._toa5 = False
        self._waiting: list[str] = []
        self._line = 1  # the number of the first waiting line

    def feed(self, text: str, last: bool = False) -> Iterator[Table]:
        """`text` is whole lines, each ending in a newline."""
        if self._bulk and len(text) >= BULK_CHARACTERS:
            if not self.names:
                *top, text = text.split("\n", header.MAX_PREAMBLE)
                yield from self._feed_lines(top, last=False, only_header=True)
            text, self._waiting = "".join(f"{line}\n" for line in self._waiting) + text, []
            if self.names and not self._below_header and (table := self._at_once(text)) is not None:
                yield table
                return
        yield from self._feed_lines(text.split("\n")[:-1], last)

    def _at_once(self, text: str) -> Table | None:
        from roadwatch.readers.formats.arrow import split_regular_lines

        split = None if self._may_be_header(text) else split_regular_lines(text, self._delimiter, len(self.names))
        if split is None:
            return None
        places, count, column_at = split
        first, self._line = self._line, self._line + count
        lines = range(first, self._line) if len(places) == count else (places + first).tolist()
        return Table(self.source, self.names, lines, column_at, self._units)

    def _feed_lines(self, lines: list[str], last: bool, only_header: bool = False) -> Iterator[Table]:
        self._waiting += lines
        if not self.names and not self._find_header(last):
            return
        rows: list[list[str]] = []
        numbers: list[int] = []
        used = 0
        for start, end, row in self._records(last):
            if self._below_header and self._describes_columns(row):
                pass
            elif only_header:
                break
            elif isinstance(row, str):
                self._skipped.append((self._line + start, row))
            elif self._may_be_header(self._waiting[start]) and self._is_header_again(row):
                yield self._table(numbers, rows)
                rows, numbers = [], []
                self._take_header(row)
            elif not "".join(row).strip() or (self._toa5 and row[0] == "TOA5"):
                pass
            elif self._fits(row):
                rows.append(row)
                numbers.append(self._line + start)
            elif not row[0].startswith(("#", "```")):
                self._skipped.append((self._line + start, f"{len(row)} cells, but the header names {len(self.names)}"))
            used = end
        self._consume(used)
        if rows or self._skipped or last:
            yield self._table(numbers, rows)

    def _table(self, numbers: list[int], rows: list[list[str]]) -> Table:
        table = table_of_rows(self.source, self.names, numbers, rows)
        table.units, table.skipped, self._skipped = self._units, self._skipped, []
        return table

    def _records(self, last: bool) -> Iterator[tuple[int, int, list[str] | str]]:
        """Each row with its span of waiting lines, or why a line is none. A broken quote costs only its own line."""
        lines, start = self._waiting, 0
        while start < len(lines):
            line, end = lines[start], start + 1
            row: list[str] | str = line.split(self._delimiter)
            if '"' in line:
                span = (f"{text}\n" for text in lines[start : start + self._most_lines])
                reader = csv.reader(span, delimiter=self._delimiter, skipinitialspace=True, strict=True)
                try:
                    row = next(reader)
                    if reader.line_num > 1 and not self._fits(row):
                        raise csv.Error
                    end = start + reader.line_num
                except csv.Error as error:
                    if "end of data" in str(error) and not last and len(lines) - start < self._most_lines:
                        return
                    row = _cells(line, self._delimiter) if line.count('"') % 2 == 0 else "a quote is not closed"
            yield start, end, row
            start = end

    def _fits(self, row: list[str]) -> bool:
        width = len(self.names)
        return len(row) == width or (len(row) > width and header.is_blank(row[width:]))

    def _is_header_again(self, row: list[str]) -> bool:
        """Logs that were joined, or restarted, repeat their header, and may change it."""
        return header.is_header(row, self._keys) if self._keys else header.names_in(row) == self.names

    def _describes_columns(self, row: list[str] | str) -> bool:
        self._below_header -= 1
        if isinstance(row, str):
            return False
        if self._toa5:  # units, then how each column was processed
            if self._below_header:
                self._units = dict(zip(map(name_key, self.names), row, strict=False))
            return True
        self._units = header.stated_units(self.names, row) or {}
        return bool(self._units)

    def _find_header(self, last: bool) -> bool:
        lines = self._waiting[: header.MAX_PREAMBLE]
        # Nearly always the header is the first line, and the rest need not be tried.
        rows = [self._as_header(line) for line in lines[:1]]
        if not rows or len(rows[0][0]) <= 2:
            rows += [self._as_header(line) for line in lines[1:]]
        place = header.keyed_header([row for row, _ in rows], self._keys)
        if place is not None:
            self._delimiter = rows[place][1]
        else:
            # The true delimiter is in nearly every line; a decimal comma is not in the header.
            self._delimiter = max(DELIMITERS, key=lambda mark: _regularity(lines, mark))
            cells = [[] if line.startswith(("# ", "##")) else _cells(line, self._delimiter) for line in lines]
            hopeless = bool(self._keys) and sum(map(header.is_data, cells)) >= DATA_WITHOUT_HEADER
            if not (last or hopeless or len(lines) == header.MAX_PREAMBLE):
                return False
            if self._keys or (place := header.likeliest_header(cells)) is None:
                raise header.no_header(self.source, self._keys, cells)
        *above, names = (_cells(line, self._delimiter) for line in lines[: place + 1])
        self._toa5 = bool(above) and above[-1][:1] == ["TOA5"]
        self._take_header(names)
        strays = (n for n, row in enumerate(above) if self._fits(row) and header.is_data(row) and not self._toa5)
        self._skipped += [(self._line + number, "a row above the header") for number in strays]
        self._consume(place + 1)
        return True

    def _as_header(self, line: str) -> tuple[list[str], str]:
        """The line's names and delimiter, if it can be the header."""
        marks = sorted((mark for mark in DELIMITERS if mark in line and self._keys), key=line.count, reverse=True)
        splits = ((_cells(line, mark), mark) for mark in marks)
        return next((split for split in splits if header.is_header(split[0], self._keys)), ([], ","))

    def _take_header(self, row: list[str]) -> None:
        self.names, self._units = header.names_in(row), {}
        if len(self.names) > header.MAX_COLUMNS:
            raise InputError(f"{self.source}: more than {header.MAX_COLUMNS:,} columns")
        wanted = {name_key(key) for key in self._keys}
        key = max(self.names, key=lambda name: (name_key(name) in wanted, bool(name)))
        self._may_be_header = re.compile(rf'{re.escape(key)}[ "]*(?:[{self._delimiter}\n]|$)').search
        self._below_header = 2 if self._toa5 else 1

    def _consume(self, count: int) -> None:
        self._waiting = self._waiting[count:]
        self._line += count


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines share the commonest width above one, and that width."""
    widths = [len(_cells(line, delimiter)) for line in lines]
    return max(((widths.count(width), width) for width in set(widths) if width > 1), default=(0, 0))

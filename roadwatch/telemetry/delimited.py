"""CSV and its kin, Campbell's TOA5 among them, split into tables as the text arrives."""

import csv
from collections.abc import Iterator, Sequence

from roadwatch.telemetry import header
from roadwatch.telemetry.cells import Table, table_of_rows
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.spelling import name_key

DELIMITERS = ",;\t|"
MAX_LINES_IN_A_ROW = 50
BULK_CHARACTERS = 100_000  # below this, loading Arrow costs more than it saves


class Delimited:
    """`keys` are names of which the header has one; with none, the header is found by the table's shape."""

    def __init__(self, source: str, keys: Sequence[str] = (), bulk: bool = False) -> None:
        self.source, self._keys, self._bulk = source, keys, bulk
        self.names: list[str] = []
        self._units: dict[str, str] = {}
        self._delimiter = ","
        self._header_start = ""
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
                text = "".join(f"{line}\n" for line in self._waiting) + text
                self._waiting = []
            elif self._waiting:
                text, self._waiting = "".join(f"{line}\n" for line in self._waiting) + text, []
            if self.names and not self._below_header and (table := self._at_once(text)) is not None:
                yield table
                return
        yield from self._feed_lines(text.split("\n")[:-1], last)

    def _at_once(self, text: str) -> Table | None:
        from roadwatch.telemetry.arrow import split_regular_lines

        if text.startswith(self._header_start) or f"\n{self._header_start}" in text:
            return None
        split = split_regular_lines(text, self._delimiter, len(self.names))
        if split is None:
            return None
        count, column_at = split
        self._line += count
        return Table(self.source, self.names, range(self._line - count, self._line), column_at, self._units)

    def _feed_lines(self, lines: list[str], last: bool, only_header: bool = False) -> Iterator[Table]:
        self._waiting += lines
        if not self.names and not self._find_header(last):
            return
        rows: list[list[str]] = []
        numbers: list[int] = []
        skipped: list[tuple[int, str]] = []

        def table() -> Table:
            made = table_of_rows(self.source, self.names, numbers, rows)
            made.units, made.skipped = self._units, skipped
            return made

        used = 0
        for start, end, row in self._records(last):
            if self._below_header and self._describes_columns(row):
                pass
            elif only_header:
                break
            elif isinstance(row, str):
                skipped.append((self._line + start, row))
            elif self._waiting[start].startswith(self._header_start) and self._is_header_again(row):
                yield table()
                rows, numbers, skipped = [], [], []
                self._take_header(self._waiting[start], row)
            elif not "".join(row).strip() or (row[0] == "TOA5" and self._toa5):
                pass
            elif self._fits(row):
                rows.append(row)
                numbers.append(self._line + start)
            elif not row[0].startswith(("#", "```")):
                skipped.append((self._line + start, f"{len(row)} cells, but the header names {len(self.names)}"))
            used = end
        self._consume(used)
        if rows or skipped or last:
            yield table()

    def _records(self, last: bool) -> Iterator[tuple[int, int, list[str] | str]]:
        """Each row with its span of waiting lines, or why a line is none. A broken quote costs only its own line."""
        lines, start = self._waiting, 0
        while start < len(lines):
            line, end = lines[start], start + 1
            row: list[str] | str = line.split(self._delimiter)
            if '"' in line:
                span = (f"{text}\n" for text in lines[start : start + MAX_LINES_IN_A_ROW])
                reader = csv.reader(span, delimiter=self._delimiter, skipinitialspace=True, strict=True)
                try:
                    row = next(reader)
                    if reader.line_num > 1 and not self._fits(row):
                        raise csv.Error
                    end = start + reader.line_num
                except csv.Error as error:
                    if "end of data" in str(error) and not last and len(lines) - start < MAX_LINES_IN_A_ROW:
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
        place = None
        if self._keys:
            candidates = ((place, mark) for place in range(len(lines)) for mark in _commonest_first(lines[place]))
            found = next(
                ((p, mark) for p, mark in candidates if header.is_header(_cells(lines[p], mark), self._keys)), None
            )
            if found:
                place, self._delimiter = found
        if place is None:
            if len(lines) < header.MAX_PREAMBLE and not last:
                return False
            # The true delimiter is in nearly every line; a decimal comma is not in the header.
            self._delimiter = max(DELIMITERS[::-1], key=lambda mark: _regularity(lines, mark))
            rows = [
                [] if line.startswith("#") and line[1:2] in "# " else _cells(line, self._delimiter) for line in lines
            ]
            if self._keys or (place := header.likeliest_header(rows)) is None:
                raise header.no_header(self.source, self._keys, rows)
        self._toa5 = place > 0 and lines[place - 1].lstrip('"').startswith("TOA5")
        self._take_header(lines[place], _cells(lines[place], self._delimiter))
        self._consume(place + 1)
        return True

    def _take_header(self, line: str, row: list[str]) -> None:
        self.names, self._units = header.names_in(row), {}
        if len(self.names) > header.MAX_COLUMNS:
            raise InputError(f"{self.source}: more than {header.MAX_COLUMNS:,} columns")
        self._header_start = self._delimiter.join(line.split(self._delimiter)[: 1 if row[0].strip() else 2])
        self._below_header = 2 if self._toa5 else 1

    def _consume(self, count: int) -> None:
        self._waiting = self._waiting[count:]
        self._line += count


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _commonest_first(line: str) -> list[str]:
    return sorted((mark for mark in DELIMITERS if mark in line), key=line.count, reverse=True)


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines share the commonest width above one, and that width."""
    widths = [len(_cells(line, delimiter)) for line in lines]
    return max(((widths.count(width), width) for width in set(widths) if width > 1), default=(0, 0))

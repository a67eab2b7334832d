"""The table of formats, and how a file or stream is matched to one. To add a format, add a line to FORMATS."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, NamedTuple

from roadwatch.readers.cells.header import MAX_PREAMBLE
from roadwatch.readers.cells.table import Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.files import COMMENT_STARTS, MAX_LINE, File, text_blocks
from roadwatch.readers.formats import delimited, gpx, json_documents, json_rows, nmea, parquet, workbook


class BySuffix(NamedTuple):
    """Known by its file name. `read` takes the file, its bytes, and the header's key columns."""

    suffixes: tuple[str, ...]
    read: Callable[[File, IO[bytes], Sequence[str]], Iterable[Table]]


class ByOpening(NamedTuple):
    """A document known by its first block of text. `read` takes the name, the blocks, and the map's `records`."""

    matches: Callable[[str], bool]
    read: Callable[[str, Iterable[str], str | None], Iterable[Table]]


class ByLine(NamedTuple):
    """One record a line, so it can be streamed. `read` takes the name, line numbers, lines, and the map's `records`."""

    pattern: re.Pattern[str]
    read: Callable[[str, range, list[str], str | None], Table]


# Text that matches none of these is read as delimited text.
FORMATS = (
    BySuffix((".parquet", ".pq"), parquet.read_parquet),
    BySuffix((".xlsx", ".xlsm"), workbook.read_workbook),
    BySuffix((".xls", ".ods", ".numbers"), workbook.refuse_other_spreadsheet),
    BySuffix((".gpx",), gpx.read_gpx),
    ByOpening(json_rows.is_json_document, json_documents.read_json_documents),
    ByLine(json_rows.OPENING, json_rows.read_json_lines),
    ByLine(nmea.SENTENCE, nmea.read_nmea),
)


def tables_in(
    file: File, map: Map, keys: Sequence[str] = (), on_read: Callable[[float], None] = lambda _: None
) -> Iterator[Table]:
    """Read a file in pieces, so that its text is never all in memory. The header has one of the columns in `keys`."""
    with file.open(on_read) as stream:
        for format in FORMATS:
            if isinstance(format, BySuffix) and file.suffix in format.suffixes:
                yield from format.read(file, stream, keys)
                return
        # NMEA is ASCII, but receivers mix their own binary messages into it.
        blocks = text_blocks(str(file), stream, "latin-1" if file.suffix == ".nmea" else map.encoding)
        opening = next(blocks, "")
        for format in FORMATS:
            if isinstance(format, ByOpening) and format.matches(opening):
                yield from format.read(str(file), chain([opening], blocks), map.records)
                return
        parser = LineParser(str(file), map, keys, bulk=True)
        for block in chain([opening], blocks):
            yield from parser.feed(block)
        yield from parser.feed("", last=True)


class LineParser:
    """Turns text that arrives in arbitrary pieces into tables. The first line that is recognised decides the format."""

    def __init__(self, source: str, map: Map, keys: Sequence[str], bulk: bool = False) -> None:
        self._source, self._records = source, map.records
        self._delimited = delimited.DelimitedParser(source, keys, bulk)
        self._format: ByLine | None = None
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._partial_line = ""
        self._next_line = 1

    def feed(self, text: str, last: bool = False) -> Iterator[Table]:
        text = self._whole_lines(text, last)
        if not (text or last):
            return
        if not (self._format or self._delimited.names):
            text = text.removeprefix("\ufeff")
            self._format = _line_format(text)
        if self._format:
            lines = text.split("\n")[:-1]
            numbers = range(self._next_line, self._next_line + len(lines))
            self._next_line = numbers.stop
            yield self._format.read(self._source, numbers, lines, self._records)
        else:
            yield from self._delimited.feed(text, last)
            self._next_line = self._delimited.next_line

    def _whole_lines(self, text: str, last: bool) -> str:
        """Hold back an unfinished line. One over MAX_LINE is truncated to bound memory, and then fails to parse."""
        text = self._newlines.decode(text, last)
        if len(self._partial_line) > MAX_LINE:
            text = text[text.find("\n") :] if "\n" in text else ""
        text = self._partial_line + text
        if last and text and not text.endswith("\n"):
            text += "\n"
        end = text.rfind("\n") + 1
        self._partial_line = text[end : end + MAX_LINE + 1]
        return text[:end]


def _line_format(text: str) -> ByLine | None:
    lines = [line.strip() for line in text[:100_000].split("\n", MAX_PREAMBLE)]
    # Two lines are tried, since a stream that is joined late starts in the middle of one.
    tried = [line for line in lines if line and not line.startswith(COMMENT_STARTS)][:2]
    formats = [format for format in FORMATS if isinstance(format, ByLine)]
    return next((format for line in tried for format in formats if format.pattern.match(line)), None)

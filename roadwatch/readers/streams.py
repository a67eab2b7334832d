"""Text of any line-based format as it arrives: CSV, TOA5, JSON Lines or NMEA."""

from collections.abc import Iterator, Sequence

import numpy as np

from roadwatch.readers.cells.header import MAX_PREAMBLE
from roadwatch.readers.cells.table import Objects, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import UNSETTLED, Converter, report_faults
from roadwatch.readers.files import WholeLines
from roadwatch.readers.formats.delimited import Delimited
from roadwatch.readers.formats.json_rows import OPENING, JsonLines
from roadwatch.readers.formats.nmea import SENTENCE, NmeaLines
from roadwatch.readers.report import ReadReport
from roadwatch.readers.times.local import LiveOrder
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings

HOPELESS_ROWS = 20


class Splitter:
    """Turns text into tables. The first line that is JSON, NMEA or a header decides the format."""

    def __init__(self, source: str, map: Map, keys: Sequence[str], bulk: bool = False) -> None:
        self._source, self._records = source, map.records
        self._whole_lines = WholeLines()
        self._table = Delimited(source, keys, bulk)
        self._format: Delimited | JsonLines | NmeaLines | None = None
        self._lines_before = 0

    def feed(self, text: str, last: bool = False) -> Iterator[Table]:
        text = self._whole_lines.take(text, last)
        if self._format is None:
            text = text.removeprefix("\ufeff")
            self._format = self._recognised(text)
            self._lines_before += text.count("\n") if self._format is None else 0
        if text or last:
            yield from (self._format or self._table).feed(text, last)
        if self._table.names:
            self._format = self._table

    def _recognised(self, text: str) -> JsonLines | NmeaLines | None:
        # Two lines, since a stream that is joined late starts in the middle of one.
        lines = [line.strip() for line in text[:100_000].split("\n", MAX_PREAMBLE)]
        for line in [line for line in lines if line and not line.startswith(("#", "//", "```"))][:2]:
            if OPENING.match(line):
                return JsonLines(self._source, self._records, self._lines_before + 1)
            if SENTENCE.match(line):
                return NmeaLines(self._source)
        return None


class LineReader:
    """Readings from a stream, in the order of arrival. `device` serves rows that name none.

    A bad line is counted in `report`. InputError means that the stream cannot be read with this map at all.
    """

    def __init__(self, map: Map, device: str | None = None, source: str = "standard input") -> None:
        self.report = ReadReport()
        self._splitter = Splitter(source, map, map.key_columns)
        self._converter = Converter(map, self.report, device)
        self._order = LiveOrder() if map.timezone else None
        self._fits = False

    def feed(self, text: str, last: bool = False) -> Readings:
        """`text` may end in the middle of a line. Pass `last` at the end, to read what is still held."""
        readings = Readings.concat([self._convert(table) for table in self._splitter.feed(text, last)])
        if not self._fits and self.report.skipped_rows >= (1 if last else HOPELESS_ROWS):
            raise InputError(max(self.report.skipped.values(), key=lambda tally: tally.count).first)
        return readings

    def _convert(self, table: Table) -> Readings:
        if not self._fits and not isinstance(table, Objects):
            self._converter.check_columns(table)
        readings, rows, repeat, faults = self._converter.convert(table)
        self._fits |= len(readings) > 0 or table.standard  # a receiver may send noise for minutes before a fix
        if self._order:
            time = self._order.settle(readings.time, repeat, readings.device)
            faults |= dict.fromkeys(rows[np.isnan(time)].tolist(), f"time {UNSETTLED}")
            readings = Readings(time, readings.device, readings.columns)[~np.isnan(time)]
        report_faults(self.report, table, faults)
        return readings

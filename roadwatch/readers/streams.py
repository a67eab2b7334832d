"""Reads a live stream of text, such as a serial port, a pipe or a growing file."""

from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import Converter
from roadwatch.readers.formats.registry import LineParser
from roadwatch.readers.repeats import RecentRoads
from roadwatch.readers.report import ReadReport
from roadwatch.readers.times.local import PaceResolver
from roadwatch.readers.times.midnight import MOVED_MIDNIGHTS, MidnightMender
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings

MAX_BAD_ROWS_AT_START = 20


class LineReader:
    """Readings in the order of their arrival. `device` is for rows that name none.

    A bad line is counted in `report`. An InputError means that the map does not fit the stream at all.

    >>> reader = LineReader(Map(), "van")
    >>> len(reader.feed("time,speed\\n1700000000,4"))
    0
    >>> list(reader.feed("2\\n").rows())
    [{'time': 1700000000.0, 'device': 'van', 'speed': 42.0}]
    """

    def __init__(self, map: Map, device: str | None = None, source: str = "standard input") -> None:
        self.report = ReadReport()
        self._parser = LineParser(source, map, map.key_columns)
        self._converter = Converter(map, self.report, device)
        self._resolver = PaceResolver() if map.timezone else None
        self._midnights, self._roads = MidnightMender(), RecentRoads()
        self._map_fits = False

    def feed(self, text: str, last: bool = False) -> Readings:
        """`text` may end in the middle of a line. Pass `last` at the end, to read what is still held."""
        readings = Readings.concat([self._convert(table) for table in self._parser.feed(text, last)])
        if not self._map_fits and self.report.skipped_rows >= (1 if last else MAX_BAD_ROWS_AT_START):
            raise InputError(max(self.report.skipped.values(), key=lambda tally: tally.count).first)
        return readings

    def _convert(self, table: Table) -> Readings:
        if not self._map_fits and not isinstance(table, ObjectTable):
            self._converter.check_columns(table)
        result = self._converter.convert(table)
        self._map_fits |= len(result.rows) > 0 or table.needs_no_map  # a receiver may send noise long before a fix
        if moved := self._midnights.mend(result.readings, result.day):
            self.report.note(MOVED_MIDNIGHTS, table.where(result.rows[moved[0]]), len(moved))
        if self._resolver:
            result = result.with_times(self._resolver.resolve(result.readings, result.fold))
        self.report.add_table(table, result.faults)
        return self._roads.worsened(result.readings, self.report)

"""Reads a column of times as epoch seconds. A zone, a unit or the order of day and month is never guessed."""

import math
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.readers.cells.parsing import read_number, shown
from roadwatch.readers.cells.table import EPOCH, Cells, Indices, Table
from roadwatch.readers.column_maps import TimeSource, listed
from roadwatch.readers.times.local import to_utc
from roadwatch.readers.times.midnight import written_midnights
from roadwatch.readers.times.text import read_time
from roadwatch.readers.values import matching_rows
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.gps_week import ROLLED_OVER, START_OF_2009, undo_rollover
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.text import read_text
from roadwatch.telemetry.units import DAY_S, HOUR_S

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
SECONDS = {"days": DAY_S, "h": HOUR_S, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_MISSING = "time is missing"


class ParsedTime(NamedTuple):
    seconds: float
    is_local: bool


_PARSED_TIME = np.dtype([("seconds", float), ("is_local", bool)])


class Times(NamedTuple):
    seconds: Floats  # NaN where the row has no usable time
    fold: Floats  # seconds to add if the time is the second pass through a repeated hour; 0 outside that hour
    faults: dict[int, str]
    day: Floats  # seconds to the next midnight, if the time is written as 00:00 and may mean that; otherwise 0


class TimeReader:
    """Reads the times of one file or stream. Row counts and counters carry over from one table to the next."""

    def __init__(self, clock: TimeSource, zone: ZoneInfo | None) -> None:
        self._clock, self._zone = clock, zone
        self._formats = listed(clock.format)
        self._rows = 0
        self.assumed_epoch_seconds = False  # with nothing in the map to say so
        self.finds_midnights = True
        self._counter_start = math.nan

    def read(self, table: Table, decimal: str | None) -> Times:
        clock = self._clock
        if clock.every and clock.start:
            start = clock.start.replace(tzinfo=clock.start.tzinfo or self._zone).timestamp()
            counts = np.arange(self._rows, self._rows + len(table), dtype=np.float64)
            self._rows += len(table)
            return Times(np.round(start + counts * clock.every, 6), np.zeros(len(table)), {}, np.zeros(len(table)))
        times = self._written(self._cells(table), decimal)
        if clock.gps:
            self._undo_rollovers(table, times.seconds)
        return self._counted(table, clock.counter, times, decimal) if clock.counter else times

    def _undo_rollovers(self, table: Table, seconds: Floats) -> None:
        if len(old := np.flatnonzero(seconds < START_OF_2009)):
            now, written = datetime.now(UTC).timestamp(), seconds[old]
            seconds[old] = [undo_rollover(each, now, from_receiver=True) for each in written.tolist()]
            if moved := old[seconds[old] != written].tolist():
                table.notes = {**table.notes, ROLLED_OVER: [table.lines[row] for row in moved]}

    def _cells(self, table: Table) -> Cells:
        clock = self._clock
        first, *others = map(table.cells, clock.columns)
        cells = first.joined(others) if others else first
        if not clock.otherwise:
            return cells
        choices = zip(
            matching_rows(table, clock.when), cells.tolist(), table.cells(clock.otherwise).tolist(), strict=True
        )
        return Cells([cell if other is None or (fits and cell is not None) else other for fits, cell, other in choices])

    def _written(self, cells: Cells, decimal: str | None) -> Times:
        faults: dict[int, str] = {}
        if (numbers := None if self._formats else cells.numbers(decimal)) is not None:
            seconds, is_local = self._from_count(numbers)
            local = np.full(len(seconds), is_local)
        elif (instants := cells.instants(self._formats)) is not None:
            seconds, local = instants[0], np.full(len(instants[0]), instants[1])
        else:
            parsed = cells.parse(partial(self._cell, decimal=decimal), _PARSED_TIME)
            seconds, local = parsed.values["seconds"].copy(), parsed.values["is_local"].copy()
            faults = {row: f"time {parsed.fault(row)}" for row in parsed.bad_rows.tolist()}

        def refuse(rows: Any, cause: str) -> None:
            for row in np.flatnonzero(rows).tolist():
                faults[row] = f"time {shown(cells[row])} {cause}"
            seconds[rows] = np.nan

        faults |= {row: _MISSING for row in np.flatnonzero(np.isnan(seconds)).tolist() if row not in faults}
        hint = "" if self._clock.unit else ': for epoch milliseconds, set time.unit = "ms" in a map'
        refuse(seconds >= LATEST, f"is after 2199{hint}")
        refuse(seconds < 0, "is before 1970")
        local &= ~np.isnan(seconds)
        fold, day = np.zeros(len(seconds)), np.zeros(len(seconds))
        if numbers is None and self.finds_midnights:
            day[written_midnights(np.where(local, np.nan, seconds), partial(self._are_midnights, cells))] = DAY_S
        if self._zone is None:
            refuse(local, 'has no time zone: add an offset, or set one such as timezone = "Europe/Oslo" in a map')
        elif local.any():
            midnights = np.flatnonzero(local & (seconds % DAY_S == 0))
            next_midnights = to_utc(seconds[midnights] + DAY_S, self._zone)[0]
            seconds[local], fold[local] = to_utc(seconds[local], self._zone)
            day[midnights] = next_midnights - seconds[midnights]
            refuse(fold < 0, f"does not exist in {self._zone.key}, where the clocks went forward")
        return Times(seconds, fold, faults, day)

    def _are_midnights(self, cells: Cells, rows: Indices) -> Mask:
        def is_midnight(cell: Any) -> bool:
            return read_time(read_text(cell) or "", self._formats, self._zone).time() == time()

        found: Mask = cells.take(rows).parse(is_midnight, float).values == 1
        return found

    def _from_count(self, count: Any) -> tuple[Any, bool]:
        clock = self._clock
        if clock.unit is None or clock.counter:
            self.assumed_epoch_seconds = True
            return count, False
        start = clock.start or EPOCH
        digits = 3 if clock.unit == "days" else 6  # a spreadsheet's days are only accurate to milliseconds
        with np.errstate(over="ignore", invalid="ignore"):
            return np.round(_seconds(start) + count * SECONDS[clock.unit], digits), not start.tzinfo

    def _cell(self, cell: Any, decimal: str | None) -> ParsedTime:
        if not isinstance(cell, datetime):
            text = read_text(cell)
            if text is None:
                return ParsedTime(seconds=math.nan, is_local=False)
            if not self._formats and ":" not in text:
                with suppress(UnreadableError):
                    return ParsedTime(*self._from_count(read_number(cell, decimal)))
            cell = read_time(text, self._formats, self._zone)
        return ParsedTime(seconds=_seconds(cell), is_local=cell.tzinfo is None)

    def _counted(self, table: Table, counter: str, written: Times, decimal: str | None) -> Times:
        """Start at the first row's written time, and from there follow the counter, which is more precise."""
        cells = table.cells(counter)
        counts = cells.numbers(decimal)
        if counts is None:
            counts = cells.parse(partial(read_number, decimal=decimal), float).values
        counts = np.where(np.isfinite(counts), counts, np.nan) * SECONDS[self._clock.unit or "s"]
        starts = (written.seconds - counts)[written.fold == 0]
        if math.isnan(self._counter_start) and not np.isnan(starts).all():
            self._counter_start = starts[~np.isnan(starts)][0]
        seconds = np.round(counts + self._counter_start, 6)
        # A counter that restarts, or pauses while a phone sleeps, must not shift readings unnoticed.
        drifted = ~(np.fmin(abs(seconds - written.seconds), abs(seconds - written.seconds - written.fold)) <= 60)
        seconds[drifted] = np.nan
        cause = "is missing, or over a minute from the written time"
        faults = {row: f"{counter} {shown(cells[row])} {cause}" for row in np.flatnonzero(drifted).tolist()}
        return Times(seconds, np.zeros(len(seconds)), faults | written.faults, np.zeros(len(seconds)))


def read_times(table: Table, name: str, zone: ZoneInfo | None) -> Floats:
    """Read a column of a list such as a roster. A blank is NaN, and any other bad time is an InputError."""
    seconds, fold, faults, _ = TimeReader(TimeSource(name), zone).read(table, table.decimal)
    faults |= dict.fromkeys(np.flatnonzero(fold > 0).tolist(), "is in the hour that the clocks repeat: add an offset")
    for row in sorted(faults):
        if faults[row] != _MISSING:
            raise InputError(f"{table.where(row)}: {name} {faults[row].removeprefix('time ')}")
    return seconds


def _seconds(time: datetime) -> float:
    """A local time counts as if it were UTC, until its zone is applied."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH).total_seconds()

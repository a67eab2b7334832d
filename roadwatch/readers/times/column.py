"""Time cells as epoch seconds. Neither a zone, a unit nor the order of day and month is ever guessed."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.readers.cells.parsing import read_number, shown
from roadwatch.readers.cells.table import Cells, Table
from roadwatch.readers.column_maps import Clock, Map, listed
from roadwatch.readers.times.local import to_utc
from roadwatch.readers.times.text import read_time
from roadwatch.readers.values import matching
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.text import read_text

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
SECONDS = {"days": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Times(NamedTuple):
    seconds: Floats  # NaN where the row has no usable time
    repeat: Floats  # in the hour that the clocks repeat, what to add for its second pass; else 0
    faults: dict[int, str]


class TimeReader:
    """Reads one file or stream, table after table: a counted time runs on from one to the next."""

    def __init__(self, map: Map) -> None:
        self._clock, self._zone = map.time, map.timezone
        self._formats = listed(map.time.format)
        self._rows = 0
        self.took_epoch_seconds = False  # with nothing in the map to say so
        self._counter_start: float | None = None

    def read(self, table: Table, decimal: str | None) -> Times:
        clock = self._clock
        if clock.every and clock.start:
            start = clock.start.replace(tzinfo=clock.start.tzinfo or self._zone).timestamp()
            counts = np.arange(self._rows, self._rows + len(table), dtype=np.float64)
            self._rows += len(table)
            return Times(np.round(start + counts * clock.every, 6), np.zeros(len(table)), {})
        times = self._written(self._cells(table), decimal)
        return self._counted(table, clock.counter, times, decimal) if clock.counter else times

    def _cells(self, table: Table) -> Cells:
        clock = self._clock
        first, *others = map(table.cells, clock.columns)
        cells = first.joined(others) if others else first
        if not clock.otherwise:
            return cells
        choices = zip(matching(table, clock.when), cells.tolist(), table.cells(clock.otherwise).tolist(), strict=True)
        return Cells([cell if other is None or (fits and cell is not None) else other for fits, cell, other in choices])

    def _written(self, cells: Cells, decimal: str | None) -> Times:
        faults: dict[int, str] = {}
        if not self._formats and (numbers := cells.numbers(decimal)) is not None:
            seconds, is_local = self._from_count(numbers)
            local = np.full(len(seconds), is_local)
        elif (instants := cells.instants(self._formats)) is not None:
            seconds, local = instants[0], np.full(len(instants[0]), instants[1])
        else:
            parsed = cells.parse(partial(self._cell, decimal=decimal), complex)
            seconds, local = parsed.values.real.copy(), parsed.values.imag > 0
            faults = {row: str(parsed.fault(row)) for row in parsed.faulty.tolist()}

        def refuse(rows: Any, cause: str) -> None:
            for row in np.flatnonzero(rows).tolist():
                faults.setdefault(row, cause)
            seconds[rows] = np.nan

        refuse(np.isnan(seconds), "is missing")
        hint = "" if self._clock.unit else ': for epoch milliseconds, set time.unit = "ms" in a map'
        refuse(seconds >= LATEST, f"is after 2199{hint}")
        refuse(seconds < 0, "is before 1970")
        local &= ~np.isnan(seconds)
        repeat = np.zeros(len(seconds))
        if self._zone is None:
            refuse(local, 'has no time zone: add an offset, or set one such as timezone = "Europe/Oslo" in a map')
        elif local.any():
            seconds[local], repeat[local] = to_utc(seconds[local], self._zone)
            refuse(repeat < 0, f"does not exist in {self._zone.key}, where the clocks went forward")
        return Times(seconds, repeat, {row: _fault(cells[row], cause) for row, cause in faults.items()})

    def _from_count(self, count: Any) -> tuple[Any, bool]:
        clock = self._clock
        if clock.unit is None or clock.counter:
            self.took_epoch_seconds = True
            return count, False
        start = clock.start or _EPOCH
        with np.errstate(over="ignore", invalid="ignore"):
            # A spreadsheet's days hold no better than milliseconds.
            return np.round(
                _seconds(start) + count * SECONDS[clock.unit], 3 if clock.unit == "days" else 6
            ), not start.tzinfo

    def _cell(self, cell: Any, decimal: str | None) -> complex:
        """Seconds, with an imaginary part of 1 on a local time: one array then carries both."""
        if not isinstance(cell, datetime):
            text = read_text(cell)
            if text is None:
                return complex(math.nan)
            if not self._formats and ":" not in text:
                with suppress(UnreadableError):
                    return complex(*self._from_count(read_number(cell, decimal)))
            cell = read_time(text, self._formats, self._zone)
        return complex(_seconds(cell), cell.tzinfo is None)

    def _counted(self, table: Table, counter: str, written: Times, decimal: str | None) -> Times:
        """The first row's written time, and from there the counter, which is finer."""
        cells = table.cells(counter)
        counts = cells.numbers(decimal)
        if counts is None:
            counts = cells.parse(partial(read_number, decimal=decimal), float).values
        counts = np.where(np.isfinite(counts), counts, np.nan) * SECONDS[self._clock.unit or "s"]
        starts = (written.seconds - counts)[written.repeat == 0]
        if self._counter_start is None and not np.isnan(starts).all():
            self._counter_start = starts[~np.isnan(starts)][0]
        seconds = np.round(counts + (self._counter_start or math.nan), 6)
        # A counter that restarts, or pauses while a phone sleeps, must not move readings in silence.
        astray = ~(np.fmin(abs(seconds - written.seconds), abs(seconds - written.seconds - written.repeat)) <= 60)
        seconds[astray] = np.nan
        cause = "is missing, or over a minute from the written time"
        faults = {row: f"{counter} {shown(cells[row])} {cause}" for row in np.flatnonzero(astray).tolist()}
        return Times(seconds, np.zeros(len(seconds)), faults | written.faults)


def read_times(table: Table, name: str, zone: ZoneInfo | None) -> Floats:
    """A column of a short list such as a roster: NaN for a blank, and an InputError for any time in doubt."""
    seconds, repeat, faults = TimeReader(Map(timezone=zone, time=Clock(name))).read(table, table.decimal)
    faults |= dict.fromkeys(np.flatnonzero(repeat > 0).tolist(), "is in the hour that the clocks repeat: add an offset")
    for row in sorted(faults):
        if faults[row] != "time is missing":
            raise InputError(f"{table.where(row)}: {name} {faults[row].removeprefix('time ')}")
    return seconds


def _seconds(time: datetime) -> float:
    """A local time counts as if it were UTC, until its zone is applied."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / timedelta(seconds=1)


def _fault(cell: Any, cause: str) -> str:
    return "time is missing" if cause == "is missing" else f"time {shown(cell)} {cause}"

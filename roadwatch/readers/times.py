"""Time cells as epoch seconds. Neither a zone, a unit nor the order of day and month is ever guessed."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.readers.cells import Cells, Table
from roadwatch.readers.column_maps import Clock, Map, listed
from roadwatch.readers.local_times import to_utc
from roadwatch.readers.spelling import MAX_TEXT, UnreadableError, read_number, read_text, shown
from roadwatch.readers.values import matching
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
SECONDS = {"days": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[./-]\d\d?[./-]\d\d")
_YEAR_FIRST = re.compile(r"^(\d{4})[./-](\d\d?)[./-](\d\d?)")
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[+-]\d\d)|[A-Z]{2,4}T\b|UTC\b|MSK\b)")
# Only names with one meaning: CST, IST, BST and PST each have several, and need the map's zone.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7,
}  # fmt: skip
_CLEAR_DATES = {
    "%Y-%m-%d": re.compile(r"\d{4}-\d\d?-\d\d?"),
    "%d %b %Y": re.compile(r"\d\d? [A-Za-z]{3} \d{4}"),
    "%d-%b-%Y": re.compile(r"\d\d?-[A-Za-z]{3}-\d{4}"),
    "%d %B %Y": re.compile(r"\d\d? [A-Za-z]{4,9} \d{4}"),
    "%b %d %Y": re.compile(r"[A-Za-z]{3} \d\d? \d{4}"),
    "%B %d %Y": re.compile(r"[A-Za-z]{4,9} \d\d? \d{4}"),
}
_CLOCK = re.compile(r"([ T_]+)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[APap][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?")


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


def read_time(text: str, formats: list[str], zone: ZoneInfo | None = None) -> datetime:
    """By one of the map's formats, or else in any spelling that has only one meaning."""
    if len(text) > MAX_TEXT:
        raise UnreadableError("is not a time")
    if not formats:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if _DAY_OR_MONTH_FIRST.match(text):
            raise UnreadableError(
                'may have the day or the month first: set time.format, such as "%d/%m/%Y %H:%M:%S", in a map'
            )
        text = _YEAR_FIRST.sub(r"\1-\2-\3", text).replace(", ", " ")
    text = _ZONE_NAME.sub(partial(_offset, zone=zone), text)
    for pattern in formats or _clear_formats(text):
        with suppress(ValueError):
            if pattern.endswith("%us"):
                padded = re.sub(r"\d+$", lambda digits: digits[0].zfill(6), text)
                return datetime.strptime(padded, pattern.replace("%us", "%f"))  # noqa: DTZ007
            return datetime.strptime(text, pattern)  # noqa: DTZ007
    if formats:
        raise UnreadableError(f"does not fit the format {' or '.join(formats)}")
    raise UnreadableError("is neither ISO 8601 nor epoch seconds: set time.format in a map")


def _clear_formats(text: str) -> list[str]:
    dates = ((pattern, shape.match(text)) for pattern, shape in _CLEAR_DATES.items())
    return [date + clock for date, found in dates if found and (clock := clock_format(text[found.end() :])) is not None]


def clock_format(text: str) -> str | None:
    """The format of what follows a date, if that is nothing or a usual time of day."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return None if text else ""
    gap, seconds, fraction, noon, zone = found.groups("")
    clock = f"{gap}{'%I' if noon else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}"
    return clock + re.sub(r"\S+", "%p", noon) + re.sub(r"\S+", "%z", zone)


def _offset(found: re.Match[str], zone: ZoneInfo | None) -> str:
    name = found[0]
    if found.string.startswith(("+", "-"), found.end()):
        return ""
    seasons = (datetime(2020, month, 1, tzinfo=zone) for month in (1, 7)) if zone else ()
    for season in seasons:
        if season.tzname() == name:
            return f"{season:%z}"
    if name in _ZONE_HOURS:
        return f"{_ZONE_HOURS[name]:+03d}00"
    if name in ("SAT", "OCT", "SEPT"):
        return name
    raise UnreadableError(f"is in {name}, which may be one of several zones: set the map's timezone")


def _seconds(time: datetime) -> float:
    """A local time counts as if it were UTC, until its zone is applied."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / timedelta(seconds=1)


def _fault(cell: Any, cause: str) -> str:
    return "time is missing" if cause == "is missing" else f"time {shown(cell)} {cause}"

"""Mends the times of a logger that ends each day with 00:00 of the same date, where it means 24:00.

Only the order of a device's rows shows this, so rows that are in no order are never moved.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from roadwatch.readers.cells.table import Cells, Indices
from roadwatch.readers.times.local import QUARTER_HOUR_S
from roadwatch.telemetry.readings import Floats, Mask, Readings, Texts
from roadwatch.telemetry.units import DAY_S, HOUR_S

MOVED_MIDNIGHTS = "Times of 00:00 that follow the evening of their own date, and were moved to the next day"

MAX_STEPS_APART = 3  # between a midnight and the reading beside it; a reading or two may be missing
MAX_DISORDER = 0.05  # of a device's steps may go back in time
MAX_SERIES = 100_000  # remembered by a stream

_QUARTERS_A_DAY, _SEASON_DAYS = 96, 90
_LONG_TABLE_ROWS = 1000  # a shorter one may be a piece of a stream, with the row beside a midnight in another piece
_EVENING_S = 13 * HOUR_S  # after 00:00; with readings at noon and midnight only, order shows nothing


def written_midnights(seconds: Floats, are_midnights: Callable[[Indices], Mask]) -> Indices:
    """The rows that are written as 00:00, in whichever offset they have, unless none can be misdated.

    `are_midnights` reads rows again, which is slow. So it is asked about each time of day only at both ends of a
    season, between which the offset may change, and then about the rows at the times of day that it confirmed.
    """
    rows = np.flatnonzero(seconds == np.rint(seconds / QUARTER_HOUR_S) * QUARTER_HOUR_S)
    if not len(rows) or (len(seconds) > _LONG_TABLE_ROWS and not _jumps_a_day(seconds)):
        return rows[:0]
    days, quarters = np.divmod((seconds[rows] / QUARTER_HOUR_S).astype(np.intp), _QUARTERS_A_DAY)
    keys = (days - days.min()) // _SEASON_DAYS * _QUARTERS_A_DAY + quarters
    firsts, lasts = np.full((2, keys.max() + 1), -1)
    firsts[keys[::-1]], lasts[keys] = np.arange(len(keys))[::-1], np.arange(len(keys))
    samples = np.union1d(firsts[firsts >= 0], lasts[lasts >= 0])
    written = rows[np.isin(quarters, quarters[samples[are_midnights(rows[samples])]])]
    written, early = written[are_midnights(written)], rows[np.isin(seconds[rows], _early_day_after_day(seconds))]
    # An export may have converted the logger's 00:00 to another offset, in which 00:00 is an ordinary time.
    midnights: Indices = early if len(early) and not np.isin(early, written).any() else written
    return midnights


def _early_day_after_day(seconds: Floats) -> Floats:
    """The times that are a day earlier than the rows around them, at a time of day at which that recurs."""
    time = seconds[~np.isnan(seconds)]
    time = time[np.diff(time, prepend=np.nan) != 0]
    beside = np.pad(time, 1, constant_values=np.nan)
    before, after = beside[:-2] - time, beside[2:] - time
    is_early = (np.fmin(before, after) > _EVENING_S) & (np.fmax(before, after) < 2 * DAY_S - _EVENING_S)
    is_early &= ~((before - DAY_S) * (after - DAY_S) >= 0)  # a day later, it lies between its neighbours
    early = np.unique(time[is_early])
    _, clocks, days = np.unique(early % DAY_S, return_inverse=True, return_counts=True)
    recurring: Floats = early[days[clocks] > 1]
    return recurring


def _jumps_a_day(seconds: Floats) -> bool:
    """A misdated midnight is about a day from the row beside it, even if that is another station's."""
    steps = np.abs(np.diff(seconds[~np.isnan(seconds)]))
    return bool(((steps > _EVENING_S) & (steps < 2 * DAY_S)).any())


def mend_midnights(parts: list[Readings], day: Floats) -> Indices:
    """Mend the times of a file's pieces in place, and return the rows that moved. `day` is as in `Times`."""
    time = np.concatenate([part.time for part in parts])
    steps = np.diff(time)
    # Most files have no midnight beside a row of its own evening, or of the next night.
    if not (((day[1:] > 0) & (steps < -_EVENING_S)) | ((day[:-1] > 0) & (steps > _EVENING_S))).any():
        return np.empty(0, np.intp)
    series = _numbered([part.device for part in parts])
    if any("sensor" in part.columns for part in parts):
        sensors = _numbered([part.column("sensor") for part in parts])
        series = series * (sensors.max() + 1) + sensors
    order = np.argsort(series, kind="stable")
    in_order = series[order]
    ahead = np.diff(time[order]) * (np.diff(in_order) == 0)
    is_midnight = day[order] > 0
    suspect = (is_midnight[1:] & (ahead < -_EVENING_S)) | (is_midnight[:-1] & (ahead > _EVENING_S))
    moved = np.zeros(len(time), dtype=bool)
    for number in np.unique(in_order[1:][suspect]):
        own = order[np.searchsorted(in_order, number) : np.searchsorted(in_order, number, "right")]
        for rows in (own, own[::-1]):  # the file may run oldest first or newest first
            moved[rows] |= _misdated(time[rows], day[rows])
    time[moved] += day[moved]
    for part, mended in zip(parts, np.split(time, np.cumsum([len(part) for part in parts])), strict=False):
        part.time[:] = mended
    return np.flatnonzero(moved)


def _numbered(columns: list[Texts]) -> Indices:
    return Cells(np.concatenate(columns).tolist()).distinct()[1]


def _misdated(time: Floats, day: Floats) -> Mask:
    """Which of one sensor's rows to move, if that puts them in rising order and at their usual pace."""
    starts = np.flatnonzero(np.diff(time, prepend=np.nan) != 0)
    sizes, time, day = np.diff(starts, append=len(time)), time[starts], day[starts]
    before, after, later = np.append(np.nan, time[:-1]), np.append(time[1:], np.nan), time + day
    fits = (day > 0) & ~(before >= later) & ~(after <= later)
    steps = np.diff(np.where(fits, later, time))
    # The hour that the clocks repeat goes back too, and is no disorder.
    if len(steps) < 2 or np.mean(steps < -HOUR_S) > MAX_DISORDER or (pace := np.median(steps)) <= 0:
        return np.zeros(sizes.sum(), dtype=bool)
    on_pace = np.fmin(later - before, after - later) <= MAX_STEPS_APART * pace
    evidence = fits & on_pace & (before > time + _EVENING_S)
    # Elsewhere the logger may begin a day with 00:00, as it should. Then this row has only strayed.
    rightly_dated = (day > 0) & ~fits & ~(before > time) & (after > time)
    return np.repeat(fits & (evidence.sum() > rightly_dated.sum()), sizes)


@dataclass(slots=True)
class _Series:
    last: float  # the newest time
    pace: float = 0.0  # the step to it
    began_day: float = -np.inf  # the last 00:00 that was taken as written
    went_back_at: float = -np.inf  # the newest time when a row last came out of order
    is_misdating: bool = False

    def ends_day(self, midnight: float, day: float) -> bool:
        if not midnight < self.last <= midnight + day:
            return False
        is_due = self.last > midnight + _EVENING_S and midnight + day - self.last <= MAX_STEPS_APART * self.pace
        return self.is_misdating or (is_due and self.began_day != midnight and self.went_back_at < midnight)


class MidnightMender:
    """As `mend_midnights`, for a live stream, where only the earlier rows are known."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str | None], _Series] = {}

    def mend(self, readings: Readings, day: Floats) -> list[int]:
        moved = []
        names = zip(readings.device, readings.column("sensor"), strict=True)
        for row, (when, shift, name) in enumerate(zip(readings.time.tolist(), day.tolist(), names, strict=True)):
            if (series := self._series.get(name)) is None:
                if len(self._series) < MAX_SERIES:
                    self._series[name] = _Series(when, began_day=when if shift else -np.inf)
                continue
            if shift and series.ends_day(when, shift):
                series.is_misdating = True
                readings.time[row] = when = when + shift
                moved.append(row)
            elif shift:
                series.began_day = when
            if when > series.last:
                series.pace, series.last = when - series.last, when
            elif when < series.last - HOUR_S:
                series.went_back_at = series.last
        return moved

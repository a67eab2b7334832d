"""Converts local times to UTC, and resolves the fold: the hour that occurs twice when the clocks go back."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

QUARTER_HOUR_S = 900


def to_utc(local: Floats, zone: ZoneInfo) -> tuple[Floats, Floats]:
    """Each time's earlier meaning, and the seconds to its later one: 0 if none, negative if it never occurred."""
    quarters, places = np.unique(local // QUARTER_HOUR_S, return_inverse=True)  # clocks change on a quarter hour
    walls = [
        datetime.fromtimestamp(quarter * QUARTER_HOUR_S, UTC).replace(tzinfo=zone) for quarter in quarters.tolist()
    ]
    first = np.array([wall.timestamp() for wall in walls])
    second = np.array([wall.replace(fold=1).timestamp() for wall in walls])
    return local + (first - quarters * QUARTER_HOUR_S)[places], (second - first)[places]


def resolve_by_order(readings: Readings, fold: Floats) -> Floats:
    """A whole file's times, with the fold resolved by the order of each device's rows, or NaN where that fails."""
    time, device, sensor = readings.time, readings.device, readings.column("sensor")
    resolved = np.where(fold > 0, np.nan, time)
    fold_days = np.unique(time[fold > 0] // DAY_S)
    near = np.flatnonzero(np.isin(time // DAY_S, [fold_days - 1, fold_days, fold_days + 1]))
    streams: dict[tuple[str, str | None, int], list[int]] = {}
    # Clock changes are months apart, so a gap of a week separates one from the next.
    changes = fold_days[np.diff(fold_days, prepend=-np.inf) > 7]
    for row, change in zip(near.tolist(), np.searchsorted(changes - 1, time[near] // DAY_S, "right"), strict=True):
        streams.setdefault((device[row], sensor[row], change), []).append(row)
    for stream in streams.values():
        # The file may run oldest first or newest first, and only one of the two may fit.
        tried = [(rows, _rising(time[rows], fold[rows])) for rows in (stream, stream[::-1])]
        fits = [(rows, times) for rows, times in tried if times is not None]
        if len(fits) == 1:
            resolved[fits[0][0]] = fits[0][1]
    return resolved


def _rising(time: Floats, fold: Floats) -> Floats | None:
    """The times, if the clock steps back just once and the rows around are then in order."""
    ambiguous = np.flatnonzero(fold)
    steps = np.diff(time[ambiguous])
    # An hourly logger shows no step back, only the same hour twice.
    back = np.flatnonzero(steps <= 0 if len(steps) == 1 else steps < 0)
    if len(back) != 1:
        return None
    placed = time.copy()
    placed[ambiguous[back[0] + 1 :]] += fold[ambiguous[0]]
    around = np.diff(placed[max(ambiguous[0] - 2, 0) : ambiguous[-1] + 3])
    if (around < 0).any() or (steps[back[0]] == 0 and around.min() < HOUR_S):
        return None
    return placed


class PaceResolver:
    """Resolves the fold in a live stream, by when each device's next reading is due. NaN where neither pass fits."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str | None], tuple[float, float]] = {}  # by device and sensor: time and interval

    def resolve(self, readings: Readings, fold: Floats) -> Floats:
        resolved = readings.time.copy()
        names = zip(readings.device, readings.column("sensor"), strict=True)
        for row, (when, shift, name) in enumerate(zip(resolved.tolist(), fold.tolist(), names, strict=True)):
            last, step = self._last.get(name, (-np.inf, 0.0))
            if shift > 0:
                fitting = (option for option in (when, when + shift) if abs(option - last - step) < shift / 2)
                resolved[row] = when = next(fitting, np.nan)
            if when > last:
                self._last[name] = when, when - last if when - last <= HOUR_S else 0.0
        return resolved

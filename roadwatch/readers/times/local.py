"""Local times as UTC, and the hour that the clocks repeat."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.telemetry.readings import Floats, Texts

QUARTER_HOUR = 900
HOUR = 3600.0


def to_utc(local: Floats, zone: ZoneInfo) -> tuple[Floats, Floats]:
    """The earlier meaning of each time, and how much later its other one is: 0 if none, negative if it was skipped."""
    quarters, places = np.unique(local // QUARTER_HOUR, return_inverse=True)  # clocks change on a quarter hour
    walls = [datetime.fromtimestamp(quarter * QUARTER_HOUR, UTC).replace(tzinfo=zone) for quarter in quarters.tolist()]
    first = np.array([wall.timestamp() for wall in walls])
    second = np.array([wall.replace(fold=1).timestamp() for wall in walls])
    return local + (first - quarters * QUARTER_HOUR)[places], (second - first)[places]


def settle_by_order(time: Floats, repeat: Floats, device: Texts) -> Floats:
    """Places a whole file's rows of the repeated hour; NaN where their order does not settle it."""
    settled = np.where(repeat > 0, np.nan, time)
    doubtful_days = np.unique(time[repeat > 0] // 86400)
    near = np.flatnonzero(np.isin(time // 86400, [doubtful_days - 1, doubtful_days, doubtful_days + 1]))
    streams: dict[tuple[str, int], list[int]] = {}
    # Changes are months apart, so a gap between doubtful days separates one from the next.
    changes = doubtful_days[np.diff(doubtful_days, prepend=-np.inf) > 7]
    for row, change in zip(near.tolist(), np.searchsorted(changes - 1, time[near] // 86400, "right"), strict=True):
        streams.setdefault((device[row], change), []).append(row)
    for stream in streams.values():
        if repeat[stream].any():
            fits = [
                (rows, placed)
                for rows in (stream, stream[::-1])
                if (placed := _rising(time[rows], repeat[rows])) is not None
            ]
            if len(fits) == 1:
                settled[fits[0][0]] = fits[0][1]
    return settled


def _rising(time: Floats, repeat: Floats) -> Floats | None:
    """The times, if the clock steps back just once and the rows around are then in order."""
    doubtful = np.flatnonzero(repeat)
    steps = np.diff(time[doubtful])
    # An hourly logger shows no step back, only the same hour twice.
    back = np.flatnonzero(steps <= 0 if len(steps) == 1 else steps < 0)
    if len(back) != 1:
        return None
    placed = time.copy()
    placed[doubtful[back[0] + 1 :]] += repeat[doubtful[0]]
    around = np.diff(placed[max(doubtful[0] - 2, 0) : doubtful[-1] + 3])
    if (around < 0).any() or (steps[back[0]] == 0 and around.min() < HOUR):
        return None
    return placed


class LiveOrder:
    """Places rows of the repeated hour as they come, by where each device's pace would put its next reading."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, float]] = {}

    def settle(self, time: Floats, repeat: Floats, device: Texts) -> Floats:
        settled = time.copy()
        for row, (when, shift, name) in enumerate(zip(time.tolist(), repeat.tolist(), device.tolist(), strict=True)):
            last, step = self._last.get(name, (-np.inf, 0.0))
            if shift > 0:
                fitting = [option for option in (when, when + shift) if abs(option - last - step) < shift / 2]
                if not fitting:
                    settled[row] = np.nan
                    continue
                settled[row] = when = fitting[0]
            if when > last:
                self._last[name] = when, when - last if when - last <= HOUR else 0.0
        return settled

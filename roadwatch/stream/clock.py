"""A group's clock: the time of receipt, or under `--clock data` the time of its newest reading.

Neither kind believes a leap on one word. If one proves false after all, the clock goes back, and the engine with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from roadwatch.stream.inputs import AwaitBacklog, Input, Rewind, StoreOnly, Work
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.text import span
from roadwatch.telemetry.units import DAY_S, HOUR_S
from roadwatch.telemetry.wire import MAX_ROWS

DOWNTIME_S = 60.0  # a longer pause between two cycles
BACKLOG_WAIT_S = 30.0  # long enough for every agent to send again; see `delivery.RESEND`
LEAP_S = 300.0  # a smaller step of the server's clock is simply followed
DOUBT_S = 120.0  # a leap is believed after this long, if no reading speaks for or against it
STATIONS_DOUBT_S = 75 * 60.0  # the same for stations, which may report only once an hour
CONTRADICTED_S = 2 * HOUR_S  # how long a reading counts against a leap
REPORT_DOUBT_AFTER_S = 10.0
STRAY_S = 1800.0  # a row is a stray if it is this far ahead of the rows before it and of the row after it
ESTABLISHED_TIMES = 20  # a data clock that rests on fewer different times, since it leapt, may rest on strays


@dataclass
class _Doubt:
    """About a leap of the server's clock. Its times are monotonic."""

    since: float
    until: float
    supports_leap: dict[str, bool] = field(default_factory=dict)  # by device


class LiveClock:
    """Follows the server's clock. When that leaps, it keeps its pace until devices' times bear the leap out."""

    live = True

    def __init__(self, reached: float, wall_time: float, monotonic: float, was_awaiting: bool) -> None:
        """`reached` is where it stood when the worker last ran, or 0 for a new group. If that run `was_awaiting` a
        backlog, so does this one."""
        self.now, self._must_await = reached, was_awaiting
        self.problem: str | None = None
        self._offset = max(reached, wall_time) - monotonic  # downtime explains a later time, but not an earlier one
        self._doubt: _Doubt | None = None

    def advance(self, wall_time: float, monotonic: float, received: Sequence[Readings], doubt_s: float) -> list[Input]:
        """Returns what the engine must be told before it gets the `received` readings."""
        leap = wall_time - (monotonic + self._offset)
        if abs(leap) > LEAP_S and self._doubt is None:
            self._doubt = _Doubt(monotonic, monotonic + doubt_s)
        if abs(leap) <= LEAP_S or (self._doubt and self._believes(self._doubt, leap, wall_time, monotonic, received)):
            self._offset, self._doubt, self.problem = wall_time - monotonic, None, None
        before, time = self.now, wall_time if self._doubt is None else monotonic + self._offset
        if time < before - LEAP_S:
            self.now = time
            return [Rewind(time)]
        self.now = max(before, time)
        must_await, self._must_await = self._must_await or 0 < before < time - DOWNTIME_S, False
        return [AwaitBacklog(before, time + BACKLOG_WAIT_S)] if must_await else []

    def stamped(self, arrivals: Arrivals) -> Iterator[Work]:
        yield replace(arrivals, now=np.full(len(arrivals), self.now))

    def _believes(
        self, doubt: _Doubt, leap: float, wall_time: float, monotonic: float, received: Sequence[Readings]
    ) -> bool:
        for readings in received:
            for supports_leap, time in ((False, wall_time - leap), (True, wall_time)):
                witnesses = readings.device[np.abs(readings.time - time) < LEAP_S / 2].tolist()
                doubt.supports_leap |= dict.fromkeys(witnesses, supports_leap)
                if witnesses and not supports_leap:
                    doubt.until = monotonic + CONTRADICTED_S
        if leap < 0 and received and not doubt.supports_leap:
            # Late stations speak for neither time. The earlier is the safer: by the later, their readings are stale.
            doubt.until = min(doubt.until, doubt.since + DOUBT_S)
        if monotonic - doubt.since >= REPORT_DOUBT_AFTER_S:
            self.problem = (
                f"The server's clock has leapt {span(abs(leap))} {'ahead' if leap > 0 else 'back'}, and no reading "
                "bears that out. Alerts go on by the earlier time. Keep the server's clock on NTP."
            )
        supporters = sum(doubt.supports_leap.values())
        return monotonic >= doubt.until or (supporters > 0 and 2 * supporters >= len(doubt.supports_leap))


class DataClock:
    """Follows the readings' own times, but for strays, which are stored and not analysed."""

    live = False
    problem = None

    def __init__(self, reached: float) -> None:
        self.now = reached
        self._times_seen = ESTABLISHED_TIMES if reached else 0
        self._leapt_from = 0.0
        self._unconfirmed: Arrivals | None = None  # stored already, and judged again with the next rows

    def advance(self, wall_time: float, monotonic: float, received: Sequence[Readings], doubt_s: float) -> list[Input]:
        return []

    def stamped(self, arrivals: Arrivals) -> Iterator[Work]:
        if self._unconfirmed:
            arrivals, self._unconfirmed = Arrivals.concat([self._unconfirmed, arrivals]), None
        while len(arrivals):
            times = arrivals.readings.time
            if self._times_seen < ESTABLISHED_TIMES and self._leapt_from - STRAY_S <= times[0] < self.now - DAY_S:
                self.now, self._times_seen = float(times[0]), 0
                yield Rewind(self.now)
            start, end = self._next_strays(times)
            if start:
                yield self._followed(arrivals[:start])
            if start < end:
                yield StoreOnly(arrivals.readings[start:end])
                if end == len(times) and end - start <= MAX_ROWS:
                    self._unconfirmed = arrivals[start:end]
            arrivals = arrivals[end:]

    def _next_strays(self, times: Floats) -> tuple[int, int]:
        """The first rows that leap ahead and are not followed. A leap of over a day needs a later row to confirm it."""
        reached = np.maximum.accumulate(np.append(self.now, times[:-1]))
        for start in np.flatnonzero(times > reached + STRAY_S).tolist():
            is_far = times[start] > reached[start] + DAY_S
            following = times[start : start + (ESTABLISHED_TIMES if is_far else 2)]
            if (falls_back := following < times[start] - (DAY_S if is_far else STRAY_S)).any():
                return start, start + int(falls_back.argmax())
            if is_far and reached[start] and (times[start:] == times[start]).all():
                return start, len(times)
        return len(times), len(times)

    def _followed(self, arrivals: Arrivals) -> Arrivals:
        stamps = np.maximum(np.maximum.accumulate(arrivals.readings.time), self.now)
        steps = np.diff(stamps, prepend=self.now)
        if len(leaps := np.flatnonzero(steps > DAY_S)):
            self._leapt_from, self._times_seen = float(stamps[leaps[-1]] - steps[leaps[-1]]), 0
            steps = steps[leaps[-1] :]
        self._times_seen += int(np.count_nonzero(steps))
        self.now = float(stamps[-1])
        return replace(arrivals, now=stamps)

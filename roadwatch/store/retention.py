"""Decides how old stored data is, without taking the word of one clock or one reading.

A clock that is wrong must not delete anything, so every doubt is settled in favour of keeping data for longer.
"""

import logging
import time
from pathlib import Path

import msgspec

from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.store.series.base import Series
from roadwatch.telemetry.units import DAY_S, HOUR_S

log = logging.getLogger(__name__)

FORMAT = 1
SHORTEST_PROBATION_S = 30 * DAY_S
WITNESS_HOURS = 24


class _Progress(msgspec.Struct):
    reached: float  # a time that the group's readings had reached
    elapsed: float  # when that was seen


class _State(Versioned):
    wall: float  # the two system clocks, when they were last read
    monotonic: float
    start: float  # the time that is believed, less `elapsed`
    elapsed: float = 0.0  # seconds that both system clocks saw pass
    gap: float = 0.0  # the least by which the wall clock has differed from the believed time, always in one direction
    gap_since: float = 0.0
    groups: dict[str, _Progress] = {}


class RetentionClock:
    """A clock that runs no faster than time really passes, across restarts too.

    A step of the wall clock, which is also how time with the machine switched off looks, is believed only once it has
    lasted for the whole retention.
    """

    def __init__(self, file: Path, retention_s: float) -> None:
        self._file, self._retention_s = file, retention_s

    @property
    def is_started(self) -> bool:
        return self._file.exists()

    def now(self, start_at: float | None = None) -> float:
        """Never later than the wall clock. A new clock is set to `start_at`, or else by the wall clock."""
        self._save(state := self._advanced(start_at))
        return _believed(state)

    def horizons(self, stores: list[Series], groups: list[str]) -> dict[str, float]:
        """For each group, the time before which its data may be deleted.

        Age is counted back from the time that the group's readings have reached, so an old recording is not deleted
        as it arrives. From there the group ages as time passes, so a silent one is deleted in the end.
        """
        state = self._advanced(None)
        now, earlier, horizons = _believed(state), state.groups, {}
        state.groups = {}
        for group in groups:
            progress = earlier.get(group, _Progress(now, state.elapsed))
            aged = progress.reached + state.elapsed - progress.elapsed
            reached = _reached(stores, group, now)
            if reached is not None and not progress.reached <= reached <= aged:
                progress, aged = _Progress(reached, state.elapsed), reached
            state.groups[group], horizons[group] = progress, min(aged, now) - self._retention_s
        self._save(state)
        return horizons

    def _advanced(self, start_at: float | None) -> _State:
        wall, monotonic = time.time(), time.monotonic()
        state = self._saved() or _State(FORMAT, wall, monotonic, wall if start_at is None else start_at)
        # The monotonic clock starts again at a boot. Whether or not there was one, at least this much has passed.
        passed = monotonic - state.monotonic if monotonic >= state.monotonic else monotonic
        # The wall clock must agree, since the folder may have come from a machine with another monotonic clock.
        state.elapsed += max(min(passed, wall - state.wall), 0)
        state.wall, state.monotonic = wall, monotonic
        gap = wall - state.start - state.elapsed
        if gap * state.gap <= 0:
            state.gap, state.gap_since = gap, state.elapsed
        state.gap = min(gap, state.gap, key=abs)
        if state.elapsed - state.gap_since >= max(self._retention_s, SHORTEST_PROBATION_S):
            state.start += state.gap
            state.gap, state.gap_since = gap - state.gap, state.elapsed
        return state

    def _saved(self) -> _State | None:
        try:
            return read_versioned(self._file, _State, FORMAT) if self.is_started else None
        except DamagedFileError as error:
            log.warning("%s. Retention is counted afresh.", error)
            return None

    def _save(self, state: _State) -> None:
        try:
            write_durably(self._file, msgspec.json.encode(state))
        except OSError as error:  # a full disk is when pruning is needed most; the next call counts the same time
            log.warning("%s cannot be written: %s", self._file, error)


def _believed(state: _State) -> float:
    return min(state.start + state.elapsed, state.wall)


def _reached(stores: list[Series], group: str, now: float) -> float | None:
    """A time since which there are readings in 24 different hours, or as near to that as there is. Stray readings
    cannot move it, and those dated after `now` do not count."""
    reached, until = None, now
    for _ in range(WITNESS_HOURS):
        if not (found := [newest for store in stores if (newest := store.newest(group, until)) is not None]):
            break
        reached = max(found)
        until = reached - HOUR_S
    return reached

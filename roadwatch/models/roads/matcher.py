"""Matches the interleaved readings of many vehicles to a road network, as they arrive."""

from math import isfinite, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roadwatch.models.roads.answers import answer, leave_unmatched
from roadwatch.models.roads.compiling import compiled, inlined
from roadwatch.models.roads.hypotheses import advance
from roadwatch.models.roads.limits import VEHICLE_CLASSES, LimitPolicy, LimitTable, limit_table
from roadwatch.models.roads.matches import MATCH
from roadwatch.models.roads.movement import LONGEST_GAP_S
from roadwatch.models.roads.network import NONE, RoadArrays, RoadNetwork
from roadwatch.models.roads.tracks import LAYOUT, READING, STEPS, TRACK, Workspace, new_tracks, new_workspace
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Column

SETTLE_S = 10.0
SET_BACK_S = 60.0  # a reading that is behind by less is out of order; by more, the clock was set back


class MatcherState(State):
    network_id: str
    layout: int
    numbers: Column  # of the tracks that are in use
    tracks: Column  # their bytes


class Matcher:
    """Each vehicle has a track, which the caller numbers from 0. No answer depends on how readings are batched."""

    def __init__(self, network: RoadNetwork, policy: LimitPolicy | None = None) -> None:
        self.network, self._policy = network, policy or LimitPolicy()
        self._limits = limit_table(network, self._policy)
        self._has_timed_limits = bool(self._limits.changes["minute"].any())
        self._tracks, self._work = new_tracks(0), new_workspace()

    def match(
        self,
        track: ArrayLike,
        time: ArrayLike,
        lat: ArrayLike,
        lon: ArrayLike,
        speed: ArrayLike = nan,
        heading: ArrayLike = nan,
        vehicle_class: ArrayLike = 0,
    ) -> tuple[Column, Column]:
        """The answer for each row as it stands now, and the final answers that these rows settle, both as `MATCH`.

        A row is passed over if its track is negative, if it has no position, or if it is not after its track's last.
        """
        readings = np.empty(np.size(time), READING)
        readings["track"], readings["time"], readings["lat"], readings["lon"] = track, time, lat, lon
        readings["speed"], readings["heading"], readings["vehicle_class"] = speed, heading, vehicle_class
        readings["utc_offset"] = self._policy.utc_offsets(readings["time"]) if self._has_timed_limits else nan
        if (needed := readings["track"].max(initial=NONE) + 1) > len(self._tracks):
            self._place(np.arange(len(self._tracks)), self._tracks, needed * 5 // 4)
        return self._run(readings, finishing=False)

    def finish(self, tracks: ArrayLike) -> Column:
        """Settle what these tracks still hold, and forget them."""
        numbers = np.array(tracks, np.int64, ndmin=1)
        numbers = numbers[(numbers >= 0) & (numbers < len(self._tracks))]
        readings = np.zeros(len(numbers), READING)
        readings["track"] = numbers
        return self._run(readings, finishing=True)[1]

    def renumber(self, numbers: Column) -> None:
        """Track `n` becomes `numbers[n]`. It is dropped if that is negative, or if there is none."""
        kept = np.flatnonzero(numbers[: len(self._tracks)] >= 0)
        self._place(numbers[kept], self._tracks[kept])

    def snapshot(self) -> MatcherState:
        used = np.flatnonzero(np.isfinite(self._tracks["time"]))
        return MatcherState(self.network.id, LAYOUT, used, _as_bytes(self._tracks)[used])

    def restore(self, state: MatcherState) -> None:
        """Places on another network mean nothing on this one, so its vehicles start afresh."""
        if (state.network_id, state.layout) == (self.network.id, LAYOUT):
            self._place(state.numbers, state.tracks.reshape(-1).view(TRACK))
        else:
            self._tracks = new_tracks(0)

    def _place(self, numbers: Column, tracks: Column, count: int = 0) -> None:
        self._tracks = new_tracks(max(count, numbers.max(initial=NONE) + 1))
        _as_bytes(self._tracks)[numbers] = _as_bytes(tracks)

    def _run(self, readings: Column, finishing: bool) -> tuple[Column, Column]:
        most = len(readings) + STEPS * min(len(readings), len(self._tracks))
        current, settled = np.zeros(len(readings), MATCH), np.empty(most, MATCH)
        roads = self.network.arrays
        count = _take_readings(roads, self._limits, self._tracks, readings, finishing, self._work, current, settled)
        return current, settled[:count]


def _as_bytes(tracks: Column) -> Column:
    """Copying plain bytes is many times faster than copying records."""
    return tracks.view(np.uint8).reshape(-1, TRACK.itemsize)


_SETTLING, _AT_ONCE = np.True_, np.False_  # numba would compile a copy of `answer` for each of Python's own
_CLASS_COUNT = len(VEHICLE_CLASSES)


@compiled
def _take_readings(
    roads: RoadArrays,
    limits: LimitTable,
    tracks: Column,
    readings: Column,
    finishing: bool,
    work: Workspace,
    current: Column,
    settled: Column,
) -> int:
    """Returns how many readings were settled. When `finishing`, a reading only names a track to end."""
    count = 0
    for row in range(len(readings)):
        reading, now = readings[row], current[row]
        now.track, now.row, now.time, now.speed = reading.track, row, reading.time, reading.speed
        leave_unmatched(now)
        if reading.track < 0 or not (isfinite(reading.time) and abs(reading.lat) <= 90 and abs(reading.lon) <= 180):
            continue
        track, first = tracks[reading.track], count
        elapsed = reading.time - track.time
        if -SET_BACK_S < elapsed <= 0 and not finishing:
            continue
        if not 0 <= reading.vehicle_class < _CLASS_COUNT:
            reading.vehicle_class = 0
        # 1. Settle what this reading is too late to bear on. The latest may always wait for one more.
        may_wait = 1 if 0 < elapsed <= LONGEST_GAP_S and not finishing else 0
        while track.waiting > may_wait and (not may_wait or _oldest_time(track) < reading.time - SETTLE_S):
            answer(roads, limits, track, _SETTLING, work, settled[count])
            count += 1
        if finishing:
            track.time = track.heading = nan
        else:
            # 2. Take the reading in.
            advance(roads, track, reading, work)
            answer(roads, limits, track, _AT_ONCE, work, now)
            # 3. Settle what the next one would be too late for, if it comes at the same pace.
            while track.waiting == STEPS or (
                track.waiting > 1 and _oldest_time(track) < reading.time + elapsed - SETTLE_S
            ):
                answer(roads, limits, track, _SETTLING, work, settled[count])
                count += 1
        for index in range(first, count):
            settled[index].track, settled[index].row = reading.track, NONE if finishing else row
    return count


@inlined
def _oldest_time(track: Any) -> float:
    time: float = track.steps[(track.latest + STEPS + 1 - track.waiting) % STEPS].time
    return time

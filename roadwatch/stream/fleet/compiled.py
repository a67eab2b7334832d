"""The detectors, trips and ice warnings compiled into one loop over a batch of readings.

The loop is sequential, so nothing can depend on how readings are batched. It touches no Python object: what it finds
is queued with a copy of the track at that moment, for the monitor to put into words.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload, register_jitable

from roadwatch.models.driving import state
from roadwatch.models.driving.records import KERNELS, kernel
from roadwatch.models.driving.settings import MAX_RULES
from roadwatch.models.driving.state import NOBODY, SPEEDING
from roadwatch.models.driving.step import accepts_time, close_episodes, pass_on_alarms, step, undo_rollover
from roadwatch.stream.fleet.backlog import has_seen, inherit, overtakes, remember_span
from roadwatch.stream.fleet.ice import watch_ice
from roadwatch.stream.fleet.roster import shift_at
from roadwatch.stream.fleet.track import WARNINGS
from roadwatch.stream.fleet.trips import end_trip, travel

QUEUE_LENGTH = 256
_MOST_AT_ONCE = 2 * MAX_RULES + WARNINGS + 16  # signals from one reading
SWEEP_S = 60.0


@dataclass
class Desk:
    """The loop's own state."""

    track_count: int = 0
    queued: int = 0
    row: int = 0  # the next to take
    now: float = -inf
    next_sweep: float = inf


@dataclass
class Note:
    signal: int = 0
    subject: int = 0
    row: int = 0
    now: float = 0.0


@kernel
def silence_deadline(now: float, trip_gap_s: float) -> float:
    """A whole minute, so that silent vehicles are looked for once a minute however many there are."""
    return ((now + trip_gap_s) // SWEEP_S + 1) * SWEEP_S


# Nothing here allocates, and counting references to arrays would cost more than the detectors do.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
for _function in KERNELS:
    register_jitable(**_OPTIONS)(_function)


@overload(state.report, jit_options=_OPTIONS)
def _queue(sink, signal, subject, vehicle):  # type: ignore[no-untyped-def]
    def queue(sink, signal, subject, vehicle):  # type: ignore[no-untyped-def]
        copies, notes, desk = sink
        note = notes[desk.queued]
        note.signal, note.subject, note.row, note.now = signal, subject, desk.row, desk.now
        copies[desk.queued] = vehicle
        desk.queued += 1

    return queue


def _build(sources: str) -> Callable[..., bool]:
    # numba's cache notices a change only in this file or in the closure, so the closure holds the others' digest.
    def run(
        rows: Any,
        until: float,
        desk: Any,
        devices: Any,
        tracks: Any,
        due: Any,
        copies: Any,
        notes: Any,
        tuning: Any,
        zones: Any,
        ice: Any,
        shifts: Any,
        shift_drivers: Any,
    ) -> bool:
        """Take the rows from `desk.row` on, naming their drivers, then end what has been silent by `until`.

        Returns False when the queue or the tracks have run short of room, to be called again.
        """
        _ = sources
        sink: Any = (copies, notes, desk)
        while True:
            now = rows[desk.row].now if desk.row < len(rows) else until
            while desk.next_sweep <= now:
                following = inf
                for number in range(desk.track_count):
                    if due[number] <= desk.next_sweep:
                        if desk.queued > QUEUE_LENGTH - _MOST_AT_ONCE:
                            return False
                        desk.now, due[number] = max(desk.now, due[number]), inf
                        close_episodes(tracks[number], tuning, sink)
                        end_trip(tracks[number], sink)
                    following = min(following, due[number])
                desk.next_sweep = following
            if desk.row == len(rows):
                return True
            if desk.queued > QUEUE_LENGTH - _MOST_AT_ONCE or desk.track_count == len(tracks):
                return False

            row = rows[desk.row]
            if row.device == NOBODY:
                desk.row += 1
                continue
            device = devices[row.device]
            desk.now = now
            if device.front == NOBODY:
                device.front = desk.track_count
            track = tracks[device.front]
            undo_rollover(row, track.time)
            late = now - row.time > tuning.late_after_s
            behind = late or row.lane == 1
            older = row.time < track.time
            repeat = older and (
                has_seen(track, row.time) or (device.back != NOBODY and has_seen(tracks[device.back], row.time))
            )
            if not repeat and (older or overtakes(track, row.time, behind)):
                if device.back == NOBODY:
                    device.back = desk.track_count
                other = tracks[device.back]
                if abs(row.time - other.time) > tuning.trip_gap_s:
                    inherit(other, track)
                if not older:
                    device.front, device.back = device.back, device.front
                track = other
            if desk.track_count == device.front or desk.track_count == device.back:
                track.number, track.device = desk.track_count, row.device
                to, limits = track.thresholds, device.thresholds
                to.braking, to.acceleration = limits.braking, limits.acceleration
                to.cornering, to.top_speed = limits.cornering, limits.top_speed
                desk.track_count += 1

            shift = shift_at(shifts, device.first_shift, device.last_shift, row.time)
            rostered = NOBODY if shift == NOBODY else shift_drivers[shift]
            if repeat or not accepts_time(track, row, tuning):
                row.driver = rostered if row.driver == NOBODY else row.driver
                pass_on_alarms(track, row, row.alarm == SPEEDING, sink)
            else:
                span_start, span_end = track.unbroken_since, track.time
                by_roster = row.driver == NOBODY and track.driver == NOBODY
                if by_roster and track.journey.under_way and rostered != track.journey.driver:
                    close_episodes(track, tuning, sink)
                step(track, row, tuning, zones, sink)
                if track.unbroken_since != span_start:
                    remember_span(track, span_start, span_end)
                row.driver = rostered if track.driver == NOBODY else track.driver
                travel(track, row, tuning, sink)
                track.late, track.behind = late, behind
                if track.fix.placed and track.fix.moved > 0 and not late:
                    watch_ice(track, row, ice, tuning, sink)
                due[track.number] = silence_deadline(now, tuning.trip_gap_s)
                desk.next_sweep = min(desk.next_sweep, due[track.number])
            desk.row += 1

    compiled: Callable[..., bool] = numba.njit(cache=True, **_OPTIONS)(run)
    return compiled


def _digest() -> str:
    files = sorted(path for module in (state.__file__, __file__) for path in Path(module).parent.glob("*.py"))
    return hashlib.blake2b(b"".join(path.read_bytes() for path in files)).hexdigest()


run = _build(_digest())

"""The worker's loop over a batch of readings, compiled with numba.

The loop is sequential, so nothing can depend on how readings are batched. It touches no Python object: each signal is
queued with a copy of the track at that moment, and the monitor turns it into an event afterwards.
"""

import hashlib
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

from numba.extending import overload, register_jitable

from roadwatch.models.driving.device_alarms import pass_on_alarms
from roadwatch.models.driving.reconcile import LookUps, correct_rollover, reconcile_time
from roadwatch.models.driving.records import KERNELS, kernel
from roadwatch.models.driving.settings import MAX_RULES
from roadwatch.models.driving.state import NOBODY, Row, Sink, Tuning, report
from roadwatch.models.driving.step import close_episodes, step
from roadwatch.models.jit import cached_jit
from roadwatch.models.roads import ahead
from roadwatch.models.roads.network import RoadArrays
from roadwatch.stream.fleet.backlog import choose_track, front_track, remember_span
from roadwatch.stream.fleet.ice import IceMap, watch_ice
from roadwatch.stream.fleet.track import WARNINGS, FleetArrays
from roadwatch.stream.fleet.trips import end_trip, ends_shift, follow_trip
from roadwatch.stream.fleet.waypoints import note_tunnel

QUEUE_LENGTH = 256
_QUEUE_FULL = QUEUE_LENGTH - (2 * MAX_RULES + WARNINGS + 16)  # leaves room for all the signals of one reading
SWEEP_S = 60.0


@kernel
def _take_reading(row: Row, fleet: FleetArrays, look_ups: LookUps, ice: IceMap, roads: RoadArrays, sink: Sink) -> None:
    tuning = look_ups.tuning
    # 1. Choose the vehicle's live track, or its backlog's.
    front = front_track(fleet, row.device)
    correct_rollover(front, row)
    late = row.now - row.time > tuning.late_after_s
    behind = late or row.lane == 1
    track = choose_track(fleet, front, row, behind, tuning)
    # 2. Reconcile the reading and run the detectors, as the agent does.
    if not reconcile_time(track, row, look_ups):
        pass_on_alarms(track, row, sink)
        return
    if ends_shift(track, row):
        close_episodes(track, tuning, sink)
    span_start, span_end = track.unbroken_since, track.time
    track.has_agent = row.detected
    if tuning.has_map:
        note_tunnel(track, row, roads, tuning)
    step(track, row, look_ups, sink)
    remember_span(track, span_start, span_end)
    # 3. Follow the trip, and warn of ice.
    follow_trip(track, row, tuning, sink)
    track.late, track.behind = late, behind
    if track.fix.anchored and track.fix.moved > 0 and not late:
        watch_ice(track, row, ice, roads, tuning, sink)
    # 4. Note when silence will end the trip.
    due = fleet.due[track.number] = silence_deadline(row.now, tuning.trip_gap_s)
    fleet.loop.next_sweep = min(fleet.loop.next_sweep, due)


@kernel
def silence_deadline(now: float, trip_gap_s: float) -> float:
    """A whole minute, so that silent vehicles are looked for once a minute however many there are."""
    return (int((now + trip_gap_s) / SWEEP_S) + 1) * SWEEP_S


@kernel
def _end_silent(fleet: FleetArrays, now: float, tuning: Tuning, sink: Sink) -> bool:
    """End the episodes and trips of the tracks that are due by `now`, earliest first. False if the queue is full."""
    loop, due = fleet.loop, fleet.due
    while loop.next_sweep <= now:
        following = inf
        for number in range(loop.track_count):
            if due[number] <= loop.next_sweep:
                if loop.queued > _QUEUE_FULL:
                    return False
                loop.now, due[number] = max(loop.now, due[number]), inf
                close_episodes(fleet.tracks[number], tuning, sink)
                end_trip(fleet.tracks[number], sink)
            following = min(following, due[number])
        loop.next_sweep = following
    return True


# Nothing here allocates, and counting references to arrays would cost more than the detectors do.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
for _function in KERNELS:
    register_jitable(forceinline=True, **_OPTIONS)(_function)


@overload(report, jit_options=_OPTIONS)
def _queue(sink, signal, vehicle, subject=0, ended=False):  # type: ignore[no-untyped-def]
    def queue(sink, signal, vehicle, subject=0, ended=False):  # type: ignore[no-untyped-def]
        signals, copies, loop = sink
        entry = signals[loop.queued]
        entry.signal, entry.subject, entry.ended = signal.value, subject, ended
        entry.row, entry.now, copies[loop.queued] = loop.row, loop.now, vehicle
        loop.queued += 1

    return queue


def _run(
    rows: Any, until: float, fleet: FleetArrays, look_ups: LookUps, ice: IceMap, roads: RoadArrays, sink: Sink
) -> bool:
    """Take the rows from `fleet.loop.row` on, reconciling them in place, then end what is silent by `until`.

    Returns False when the queue or the tracks have run out of room: make some, and call it again.
    """
    loop = fleet.loop
    while loop.row < len(rows):
        row = rows[loop.row]
        if not _end_silent(fleet, row.now, look_ups.tuning, sink):
            return False
        if loop.queued > _QUEUE_FULL or loop.track_count == len(fleet.tracks):
            return False
        if row.device != NOBODY:
            loop.now = row.now
            _take_reading(row, fleet, look_ups, ice, roads, sink)
        loop.row += 1
    return _end_silent(fleet, until, look_ups.tuning, sink)


def source_files() -> list[Path]:
    """The files that hold a kernel, and those beside them, which hold the kernels' constants."""
    folders = {Path(function.__code__.co_filename).parent for function in KERNELS} | {Path(ahead.__file__).parent}
    return sorted(path for folder in folders for path in folder.glob("*.py"))


# numba names its cache after the function, and notices edits in this file only. The cache of another release can
# even fail to load, so each version of the kernels gets a name of its own.
_run.__qualname__ = "run_" + hashlib.blake2b(b"".join(map(Path.read_bytes, source_files())), digest_size=8).hexdigest()
run: Callable[..., bool] = cached_jit(_run, **_OPTIONS)

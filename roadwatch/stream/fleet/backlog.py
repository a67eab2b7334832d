"""Keeps a vehicle's backlog apart from its live readings, whether or not the sender says which is which.

A device has up to two tracks. The front one has its latest time, and the back one takes whatever is older.
"""

from roadwatch.models.driving.motion import inherit_motion
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NEVER, NOBODY, Row, Tuning
from roadwatch.stream.fleet.track import SPANS, FleetArrays, Track

CONTINUES_S = 10.0


@kernel
def front_track(fleet: FleetArrays, device_number: int) -> Track:
    device = fleet.devices[device_number]
    if device.front == NOBODY:
        device.front = _add_track(fleet, device_number)
    front: Track = fleet.tracks[device.front]
    return front


@kernel
def choose_track(fleet: FleetArrays, front: Track, row: Row, behind: bool, tuning: Tuning) -> Track:
    """Also marks a row that has been counted already. `behind` says that it is late, or was sent as a backlog."""
    device, ahead_s = fleet.devices[row.device], row.time - front.time
    if ahead_s < 0:
        seen_behind = device.back != NOBODY and _has_seen(fleet.tracks[device.back], row.time)
        row.is_repeat = seen_behind or _has_seen(front, row.time)
    # A live reading can leap ahead of a backlog of which more is to come.
    overtakes = front.behind and not behind and ahead_s > CONTINUES_S and not ahead_s < 3 * front.fix.pace
    if row.is_repeat or not (ahead_s < 0 or overtakes):
        return front
    if device.back == NOBODY:
        device.back = _add_track(fleet, row.device)
    other: Track = fleet.tracks[device.back]
    if abs(row.time - other.time) > tuning.trip_gap_s:  # what was learned about the hardware holds for both tracks
        other.own_alarms |= front.own_alarms
        other.fix.pace, other.fix.usual_gap = front.fix.pace, front.fix.usual_gap
        other.refresh.seconds, other.refresh.seen = front.refresh.seconds, front.refresh.seen
        other.mounting = front.mounting  # a record, so this copies
        inherit_motion(other.motion, front.motion)
    if overtakes:
        device.front, device.back = device.back, device.front
    return other


@kernel
def remember_span(track: Track, start: float, end: float) -> None:
    """If the last reading followed an outage, note the unbroken stretch before it."""
    if start > NEVER and start != track.unbroken_since:
        place = track.span_count % SPANS
        track.spans[place, 0], track.spans[place, 1] = start, end
        track.span_count += 1


@kernel
def _has_seen(track: Track, time: float) -> bool:
    """Whether the time lies in a stretch whose distance and alerts are already counted."""
    seen = track.unbroken_since <= time < track.time
    for place in range(SPANS):
        seen = seen or track.spans[place, 0] <= time <= track.spans[place, 1]
    return seen


@kernel
def _add_track(fleet: FleetArrays, device: int) -> int:
    track: Track = fleet.tracks[fleet.loop.track_count]
    track.number, track.device, track.profile = fleet.loop.track_count, device, fleet.devices[device].profile
    fleet.loop.track_count += 1
    return track.number

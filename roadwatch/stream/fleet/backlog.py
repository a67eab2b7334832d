"""Keeps a vehicle's backlog apart from its live readings, whether or not the sender says which is which."""

from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NEVER, Vehicle
from roadwatch.stream.fleet.track import SPANS, Track

CONTINUES_S = 10.0


@kernel
def overtakes(front: Track, time: float, behind: bool) -> bool:
    """A live reading that leaps ahead of a backlog, of which more may follow."""
    return (
        front.behind and not behind and time - front.time > CONTINUES_S and not time - front.time < 3 * front.fix.pace
    )


@kernel
def has_seen(track: Track, time: float) -> bool:
    """Whether the time lies in a stretch whose distance and alerts are already counted."""
    seen = track.unbroken_since <= time < track.time
    for place in range(SPANS):
        seen = seen or track.spans[place, 0] <= time <= track.spans[place, 1]
    return seen


@kernel
def remember_span(track: Track, start: float, end: float) -> None:
    if start > NEVER:
        place = track.span_count % SPANS
        track.spans[place, 0], track.spans[place, 1] = start, end
        track.span_count += 1


@kernel
def inherit(heir: Vehicle, vehicle: Vehicle) -> None:
    """What was learned about the hardware holds for both tracks."""
    heir.own_alarms |= vehicle.own_alarms
    heir.fix.pace, heir.fix.usual_gap = vehicle.fix.pace, vehicle.fix.usual_gap
    heir.refresh.seconds, heir.refresh.seen = vehicle.refresh.seconds, vehicle.refresh.seen
    to, known = heir.mounting, vehicle.mounting
    to.forward.x, to.forward.y, to.forward.z = known.forward.x, known.forward.y, known.forward.z
    to.agreement, to.excitation = known.agreement, known.excitation

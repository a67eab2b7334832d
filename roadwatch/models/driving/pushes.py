"""Gathers pushes into manoeuvres.

A push is a stretch of time in which the acceleration is over its threshold. Pushes close together are one manoeuvre.
"""

from math import inf, nan

from roadwatch.models.driving.accelerometer import has_speed
from roadwatch.models.driving.manoeuvre_state import CORNER, SWERVE, UNDIRECTED
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    BY_ACCELEROMETER,
    IDLE,
    LONGEST_INTERVAL,
    OPEN,
    PENDING,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.vectors import dot, get, put, unit
from roadwatch.models.driving.witnesses import (
    ACROSS,
    ALONG,
    clear_peaks,
    shows_nothing,
)

# `benchmarks/manoeuvre_search.py` chooses these two.
LONE_SHORTEST_S = 0.45  # of a push with no speed and no known mounting
SETTLED_S = 4.0  # a manoeuvre of unknown kind is over when the sensor has been calm for this long

GOOD_PART = 0.6  # of a threshold
SHORTEST_S = 0.25  # the push of a pothole or a kerb is over sooner
HELD_S = 0.6  # a sideways push that has not begun to fade by then is a bend
QUIET_S = 3.0  # pushes that are closer together are one manoeuvre
REPEAT_S = 8.0  # and so are two of one kind within this: overtaking pulls out and back in
CONFIRMING_S = 3.5  # a receiver shows a push within this time
ALIGNED = 0.7  # the cosine between two pushes of one kind


@kernel
def add_push(
    vehicle: Vehicle, kind: int, size: float, threshold: float, share: float, lag: float, tuning: Tuning, sink: Sink
) -> None:
    """Begin or continue a manoeuvre. `lag` is how long a push has already lasted when it first shows."""
    manoeuvre, time, direction = vehicle.manoeuvre, vehicle.time, unit(get(vehicle.accelerometer.push))
    alike = manoeuvre.kind in (kind, UNDIRECTED) or (kind == CORNER and manoeuvre.kind == SWERVE)
    if kind == UNDIRECTED and not alike:  # the receiver has named the kind
        alignment = dot(direction, get(manoeuvre.direction))
        alike = (abs(alignment) if manoeuvre.kind >= CORNER else alignment) > ALIGNED
    if not alike and time - manoeuvre.end > QUIET_S:
        close(vehicle, tuning, sink)
    # What no other sensor has shown by now must not be borne out by something later.
    stale = manoeuvre.phase == PENDING and manoeuvre.doubted and time - manoeuvre.peak_time > CONFIRMING_S
    if manoeuvre.phase == IDLE or time - manoeuvre.end > SHORTEST_S or not shows_nothing(manoeuvre):
        manoeuvre.unseen_since = time
    if manoeuvre.phase == IDLE or stale:
        _begin(vehicle, lag)
        manoeuvre.share = share
        put(manoeuvre.direction, direction)
    manoeuvre.end = time
    if manoeuvre.phase == PENDING and size / (share * threshold) > manoeuvre.peak / manoeuvre.threshold:
        manoeuvre.kind, manoeuvre.peak, manoeuvre.threshold = kind, size, share * threshold
        manoeuvre.share, manoeuvre.peak_time = share, time
    elif alike:
        manoeuvre.peak = max(manoeuvre.peak, size)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    manoeuvre = vehicle.manoeuvre
    if manoeuvre.phase == OPEN or (manoeuvre.phase == PENDING and not manoeuvre.doubted):
        report(sink, Signal.MANOEUVRE, vehicle, ended=True)
    manoeuvre.phase = IDLE


@kernel
def is_over(vehicle: Vehicle) -> bool:
    manoeuvre, time = vehicle.manoeuvre, vehicle.time
    if manoeuvre.phase == PENDING:
        return time - manoeuvre.end > (CONFIRMING_S if manoeuvre.sensed else QUIET_S)
    settled = manoeuvre.kind == UNDIRECTED and time - max(manoeuvre.stirred, manoeuvre.end) > SETTLED_S
    return settled or time - manoeuvre.end > REPEAT_S


@kernel
def _begin(vehicle: Vehicle, lag: float) -> None:
    manoeuvre = vehicle.manoeuvre
    manoeuvre.phase, manoeuvre.start, manoeuvre.crossed = PENDING, vehicle.time - lag, vehicle.time
    manoeuvre.peak, manoeuvre.threshold, manoeuvre.speed = 0.0, inf, speed_now(vehicle)
    manoeuvre.sensed = manoeuvre.doubted = lag == 0
    manoeuvre.evident, manoeuvre.witnesses = False, ALONG | ACROSS
    manoeuvre.agreed = BY_ACCELEROMETER if manoeuvre.sensed else 0
    clear_peaks(manoeuvre.felt)
    clear_peaks(manoeuvre.shown)
    clear_peaks(manoeuvre.turned)


@kernel
def is_too_brief(vehicle: Vehicle) -> bool:
    manoeuvre = vehicle.manoeuvre
    is_lone = manoeuvre.kind == UNDIRECTED and not has_speed(vehicle)
    return manoeuvre.end - manoeuvre.start < (LONE_SHORTEST_S if is_lone else SHORTEST_S)


@kernel
def follow_side(vehicle: Vehicle, left: float, share: float, lag: float) -> None:
    manoeuvre = vehicle.manoeuvre
    if abs(left) >= GOOD_PART * share * vehicle.profile.cornering:
        if left * manoeuvre.side < 0 and vehicle.time - manoeuvre.side_time <= _reversal_s(lag):
            manoeuvre.reversed_time = vehicle.time
        manoeuvre.side, manoeuvre.side_time = left, vehicle.time


@kernel
def has_taken_shape(vehicle: Vehicle, left: float, lag: float) -> bool:
    """A sideways push must show whether it is a bend or a swerve."""
    manoeuvre, time = vehicle.manoeuvre, vehicle.time
    if manoeuvre.kind != CORNER or manoeuvre.reversed_time >= manoeuvre.start - 1:
        return True
    held = time - manoeuvre.crossed >= HELD_S and left * manoeuvre.side > 0 and abs(left) >= 0.85 * manoeuvre.peak
    return held or time - manoeuvre.side_time > _reversal_s(lag) or time - manoeuvre.crossed >= QUIET_S


@kernel
def _reversal_s(lag: float) -> float:
    return 1 + 0.75 * lag


@kernel
def speed_now(vehicle: Vehicle) -> float:
    return vehicle.fix.speed if vehicle.time - vehicle.fix.speed_time <= LONGEST_INTERVAL else nan

"""Harsh braking, acceleration, cornering and swerving: from the accelerometer, or else from speed and heading.

A push is a stretch of time in which the acceleration is over its threshold. Pushes close together are one manoeuvre.
"""

from math import isnan, nan, radians

from roadwatch.models.driving.accelerometer import SURE, is_confirmed, is_sensing, learn_mounting, sense
from roadwatch.models.driving.geometry import wrapped
from roadwatch.models.driving.kinds import MANOEUVRES, AlertDraft, Evidence, Wording, title
from roadwatch.models.driving.manoeuvre_state import Slope
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    IDLE,
    KMH_PER_G_SECOND,
    LONGEST_INTERVAL,
    OPEN,
    PENDING,
    Profile,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import extend_trace, read_trace

UNDIRECTED, BRAKE, ACCELERATE, CORNER, SWERVE = range(5)  # as in `kinds.MANOEUVRES`

STEERING_SPEED = 20.0  # km/h; below it a receiver's heading wanders
SHORTEST_S = 0.25  # the push of a pothole or a kerb is over sooner
HELD_S = 0.6  # a sideways push that has not begun to fade by then is a bend
QUIET_S = 3.0  # pushes that are closer together are one manoeuvre
REPEAT_S = 8.0  # and so are two of one kind within this: overtaking pulls out and back in
CONFIRMING_S = 1.5  # a receiver shows a push within this time
SHOWN_S = 0.75  # a receiver cannot miss a push that lasts this long
RECEIVER_LAG_S = 2.0  # a push has lasted this long when two intervals of speed or heading show it
CRITICAL = 1.6  # times the threshold


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    motion, time = vehicle.manoeuvre, row.time
    sampled = not isnan(row.accel_x + row.accel_y) and time > vehicle.accelerometer.time
    trusted = sampled and sense(vehicle, row, tuning)
    updated = _follow_receiver(vehicle, row)
    extend_trace(vehicle, time)
    if is_sensing(vehicle, time):
        standing = time - vehicle.fix.speed_time <= LONGEST_INTERVAL and time - vehicle.fix.rolling_time > QUIET_S
        if trusted and not standing:
            _judge(vehicle, motion.forward, motion.left, motion.horizontal, 0.0, tuning, sink)
        elif sampled and motion.phase == PENDING:
            motion.phase = IDLE
    elif updated and vehicle.fix.pace <= LONGEST_INTERVAL:
        forward, left = _sustained(vehicle.speed_slope, time), _sustained(vehicle.heading_slope, time)
        _judge(vehicle, forward, left, nan, RECEIVER_LAG_S, tuning, sink)
    if motion.phase != IDLE and time - motion.end > (REPEAT_S if motion.phase == OPEN else QUIET_S):
        close(vehicle, tuning, sink)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    motion = vehicle.manoeuvre
    real = motion.end - motion.start >= SHORTEST_S and not motion.doubted
    if motion.phase == OPEN or (motion.phase == PENDING and real):
        report(sink, Signal.MANOEUVRE, vehicle, ended=True)
    motion.phase = IDLE


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    motion = vehicle.manoeuvre
    kind, critical = MANOEUVRES[motion.kind], motion.peak >= CRITICAL * motion.threshold
    evidence = Evidence(
        source="accelerometer" if motion.sensed else "speed",
        peak=round(float(motion.peak), 2),
        threshold=motion.threshold,
        unit="g",
        duration_s=round(motion.end - motion.start, 1),
        trace=read_trace(vehicle, motion.start, motion.start),
    )
    message = f"{title(kind)}: {motion.peak:.2f} g"
    return AlertDraft(kind, "critical" if critical else "warning", message, evidence, motion.start, motion.end)


@kernel
def _follow_receiver(vehicle: Vehicle, row: Row) -> bool:
    """Update the slopes of heading and speed, both in g. True if either has a new interval."""
    motion, fix, speeds, headings = vehicle.manoeuvre, vehicle.fix, vehicle.speed_slope, vehicle.heading_slope
    turned = stepped = False
    if not isnan(row.heading):
        turn = wrapped(headings.value - row.heading)  # to the left
        mean_speed = (speeds.value + fix.speed) / 2
        turned = _advance(headings, row.time, row.heading, radians(turn) * mean_speed / KMH_PER_G_SECOND, 0.0)
        if turned and not (fix.speed >= STEERING_SPEED and row.time - fix.speed_time <= LONGEST_INTERVAL):
            headings.value = headings.rate = nan
        if abs(headings.rate) > 1:
            headings.rate = nan
    if not isnan(row.speed + fix.claimed_speed):
        change = (row.speed - speeds.value) / KMH_PER_G_SECOND
        stepped = _advance(speeds, row.time, row.speed, change, vehicle.refresh.seconds)
    if not (stepped or turned):
        return False
    left = headings.rate if row.time - headings.time <= LONGEST_INTERVAL else nan
    if not is_sensing(vehicle, row.time):
        motion.forward, motion.left, motion.horizontal = speeds.rate, left, nan
    elif stepped:
        learn_mounting(vehicle, speeds.rate, left)
    return True


@kernel
def _advance(slope: Slope, time: float, value: float, change: float, refresh: float) -> bool:
    """Close an interval of about a second, unless the value may only be waiting for its next refresh."""
    span = time - slope.time
    if span < 0.9 or (change == 0 and span < refresh - 0.1):
        return False
    slope.rate_before, slope.span_before = slope.rate, slope.span
    slope.span = max(span, refresh)
    slope.rate = change / slope.span if span <= LONGEST_INTERVAL else nan
    slope.value, slope.time = value, time
    return True


@kernel
def _sustained(slope: Slope, time: float) -> float:
    """The mean rate over two intervals that agree. One wrong reading makes one steep interval, or two opposed."""
    if time - slope.time > LONGEST_INTERVAL or not slope.rate * slope.rate_before > 0:
        return 0.0
    mean = (slope.rate * slope.span + slope.rate_before * slope.span_before) / (slope.span + slope.span_before)
    gentler = min(abs(slope.rate), abs(slope.rate_before))
    return mean * min(1.0, 2 * gentler / abs(mean))


@kernel
def _strongest(limits: Profile, forward: float, left: float, horizontal: float) -> tuple[int, float, float]:
    """The kind, size and threshold of the acceleration that is largest for its threshold."""
    if not isnan(horizontal):
        kind, size, threshold = UNDIRECTED, horizontal, min(limits.braking, limits.acceleration, limits.cornering)
    elif forward < 0:
        kind, size, threshold = BRAKE, -forward, limits.braking
    else:
        kind, size, threshold = ACCELERATE, forward, limits.acceleration
    if abs(left) / limits.cornering > size / threshold:
        return CORNER, abs(left), limits.cornering
    return kind, size, threshold


@kernel
def _judge(
    vehicle: Vehicle, forward: float, left: float, horizontal: float, lag: float, tuning: Tuning, sink: Sink
) -> None:
    """`lag` is how long a push has already lasted when it first shows."""
    motion, time = vehicle.manoeuvre, vehicle.time
    kind, size, threshold = _strongest(vehicle.profile, forward, left, horizontal)
    reversal_s = 1 + 0.75 * lag
    if abs(left) >= 0.6 * vehicle.profile.cornering:
        if left * motion.side < 0 and time - motion.side_time <= reversal_s:
            motion.reversed_time = time
        motion.side, motion.side_time = left, time

    if size >= threshold:
        alike = motion.kind in (kind, UNDIRECTED) or (kind == CORNER and motion.kind == SWERVE)
        if not alike and time - motion.end > QUIET_S:
            close(vehicle, tuning, sink)
        if motion.phase == IDLE:
            motion.phase, motion.start, motion.crossed, motion.peak = PENDING, time - lag, time, 0.0
            motion.sensed, motion.doubted = lag == 0, False
        motion.end = time
        if motion.phase == PENDING and size / threshold > motion.peak / motion.threshold:
            motion.kind, motion.peak, motion.threshold = kind, size, threshold
        elif alike:
            motion.peak = max(motion.peak, size)
    if motion.phase == PENDING:
        _open_if_certain(vehicle, size < threshold, left, reversal_s, sink)


@kernel
def _open_if_certain(vehicle: Vehicle, faded: bool, left: float, reversal_s: float, sink: Sink) -> None:
    """A push must last, must not be a tilt, and if sideways must have shown whether it is a bend or a swerve."""
    motion, time = vehicle.manoeuvre, vehicle.time
    if motion.end - motion.start < SHORTEST_S:
        if faded:
            motion.phase = IDLE
        return
    if motion.sensed and _is_in_doubt(vehicle, time):
        return
    if motion.kind == CORNER:
        held = time - motion.crossed >= HELD_S and left * motion.side > 0 and abs(left) >= 0.85 * motion.peak
        if motion.reversed_time >= motion.start - 1:
            motion.kind = SWERVE
        elif not held and time - motion.side_time <= reversal_s and time - motion.crossed < QUIET_S:
            return
    motion.phase = OPEN
    report(sink, Signal.MANOEUVRE, vehicle)


@kernel
def _is_in_doubt(vehicle: Vehicle, time: float) -> bool:
    """A push that may be a tilt waits for the receiver to confirm it. At its end it is dropped if still `doubted`."""
    motion, tilt_odds = vehicle.manoeuvre, vehicle.accelerometer.tilt_odds
    if tilt_odds < -SURE or is_confirmed(vehicle, time):
        motion.doubted = False
        return False
    followed = time - min(vehicle.speed_slope.time, vehicle.heading_slope.time) <= LONGEST_INTERVAL
    motion.doubted = tilt_odds > 0 or (followed and motion.end - motion.start >= SHOWN_S)
    return motion.doubted or (time - motion.end < CONFIRMING_S and time - motion.crossed < QUIET_S)

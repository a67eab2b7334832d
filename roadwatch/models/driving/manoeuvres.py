"""Harsh braking, acceleration, cornering and swerving: from the accelerometer, or else from speed and heading."""

from math import isnan, nan, radians

from roadwatch.models.driving.accelerometer import SURE, is_confirmed, is_sensing, learn_mounting, sense
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    IDLE,
    KMH_PER_G_SECOND,
    MANOEUVRE_CLOSED,
    MANOEUVRE_OPENED,
    OPEN,
    PENDING,
    Row,
    Sink,
    Slope,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import extend_trace

UNDIRECTED, BRAKE, ACCELERATE, CORNER, SWERVE = range(5)  # as in `kinds.MANOEUVRES`

SLOWEST_PACE = 2.5  # a manoeuvre can hide between readings further apart
STEERING_SPEED = 20.0  # km/h; below it a receiver's heading wanders
SHORTEST_S = 0.25  # the push of a pothole or a kerb is over sooner
HELD_S = 0.6  # a sideways push that has not begun to fade by then is a bend
QUIET_S = 3.0  # pushes that are closer together are one manoeuvre
REPEAT_S = 8.0  # and so are two of one kind within this: overtaking pulls out and back in
CONFIRMING_S = 1.5  # a receiver has shown a push by so long after it
SHOWN_S = 0.75  # a push that stays over the threshold for so long cannot hide from a receiver
CRITICAL = 1.6  # times the threshold


@kernel
def _advance(slope: Slope, time: float, value: float, change: float, refresh: float) -> bool:
    """Close an interval of about a second, unless the value may only be waiting for its next refresh."""
    span = time - slope.time
    if span < 0.9 or (change == 0 and span < refresh - 0.1):
        return False
    slope.rate_before, slope.span_before = slope.rate, slope.span
    slope.span = max(span, refresh)
    slope.rate = change / slope.span if span <= SLOWEST_PACE else nan
    slope.value, slope.time = value, time
    return True


@kernel
def _sustained(slope: Slope) -> float:
    """The mean rate over two intervals that agree. One wrong reading makes one steep interval, or two opposed."""
    if not slope.rate * slope.rate_before > 0:
        return 0.0
    mean = (slope.rate * slope.span + slope.rate_before * slope.span_before) / (slope.span + slope.span_before)
    gentler = min(abs(slope.rate), abs(slope.rate_before))
    return mean * min(1.0, 2 * gentler / abs(mean))


@kernel
def watch_manoeuvres(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    motion, fix, speeds, headings = vehicle.manoeuvre, vehicle.fix, vehicle.speed_slope, vehicle.heading_slope
    sampled = not (isnan(row.accel_x) or isnan(row.accel_y)) and row.time > vehicle.accelerometer.time
    trusted = sampled and sense(vehicle, row, tuning)

    turned = False
    if not isnan(row.heading):
        turn = headings.value - row.heading  # to the left
        if abs(turn) > 180:
            turn -= 360 if turn > 0 else -360
        mean_speed = (speeds.value + fix.speed) / 2
        turned = _advance(headings, row.time, row.heading, radians(turn) * mean_speed / KMH_PER_G_SECOND, 0.0)
        if turned and not (fix.speed >= STEERING_SPEED and row.time - fix.speed_time <= SLOWEST_PACE):
            headings.value = headings.rate = nan
        if abs(headings.rate) > 1:
            headings.rate = nan
    steering = row.time - headings.time <= SLOWEST_PACE
    stepped = False
    if not (isnan(row.speed) or isnan(fix.claimed_speed)):
        change = (row.speed - speeds.value) / KMH_PER_G_SECOND
        stepped = _advance(speeds, row.time, row.speed, change, vehicle.refresh.seconds)

    sensed = is_sensing(vehicle, row.time)
    if sensed:
        if stepped:
            learn_mounting(vehicle, speeds.rate, headings.rate if steering else nan)
        standing = row.time - fix.speed_time <= SLOWEST_PACE and row.time - fix.rolling_time > QUIET_S
        judged = trusted and not standing
        if sampled and not judged and motion.phase == PENDING:
            motion.phase = IDLE
        forward, left, horizontal, lead = motion.forward, motion.left, motion.horizontal, 0.0
    else:
        judged = (stepped or turned) and fix.pace <= SLOWEST_PACE
        if stepped or turned:
            motion.forward, motion.left, motion.horizontal = speeds.rate, headings.rate if steering else nan, nan
        forward = _sustained(speeds) if row.time - speeds.time <= SLOWEST_PACE else 0.0
        left = _sustained(headings) if steering else 0.0
        horizontal, lead = nan, 2.0
    extend_trace(vehicle, row.time)
    if judged:
        _judge(vehicle, row.time, forward, left, horizontal, lead, sink)
    if motion.phase != IDLE and row.time - motion.end > (REPEAT_S if motion.phase == OPEN else QUIET_S):
        close_manoeuvre(vehicle, sink)


@kernel
def _judge(
    vehicle: Vehicle, time: float, forward: float, left: float, horizontal: float, lead: float, sink: Sink
) -> None:
    """`lead` is how long the push has already lasted when it first shows."""
    motion, limits = vehicle.manoeuvre, vehicle.thresholds
    if not isnan(horizontal):
        kind, size, threshold = UNDIRECTED, horizontal, min(limits.braking, limits.acceleration, limits.cornering)
    elif forward < 0:
        kind, size, threshold = BRAKE, -forward, limits.braking
    else:
        kind, size, threshold = ACCELERATE, forward, limits.acceleration
    if abs(left) / limits.cornering > size / threshold:
        kind, size, threshold = CORNER, abs(left), limits.cornering

    reversal_s = 1 + 0.75 * lead
    if abs(left) >= 0.6 * limits.cornering:
        if left * motion.side < 0 and time - motion.side_time <= reversal_s:
            motion.reversed_time = time
        motion.side, motion.side_time = left, time

    if size >= threshold:
        alike = motion.kind in (kind, UNDIRECTED) or (kind == CORNER and motion.kind == SWERVE)
        if not alike and time - motion.end > QUIET_S:
            close_manoeuvre(vehicle, sink)
        if motion.phase == IDLE:
            motion.phase, motion.start, motion.crossed, motion.peak = PENDING, time - lead, time, 0.0
            motion.sensed, motion.doubted = lead == 0, False
        motion.end = time
        if motion.phase == PENDING and size / threshold > motion.peak / motion.threshold:
            motion.kind, motion.peak, motion.threshold = kind, size, threshold
        elif alike:
            motion.peak = max(motion.peak, size)
    if motion.phase != PENDING:
        return
    if motion.end - motion.start < SHORTEST_S:
        if size < threshold:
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
    report(sink, MANOEUVRE_OPENED, 0, vehicle)


@kernel
def _is_in_doubt(vehicle: Vehicle, time: float) -> bool:
    """A push that may be a tilt waits for the receiver, or for its end. Then it is dropped if it is likelier a tilt."""
    motion, sag = vehicle.manoeuvre, vehicle.accelerometer.sag
    if sag < -SURE or is_confirmed(vehicle, time):
        motion.doubted = False
        return False
    followed = time - vehicle.speed_slope.time <= SLOWEST_PACE and time - vehicle.heading_slope.time <= SLOWEST_PACE
    motion.doubted = sag > 0 or (followed and motion.end - motion.start >= SHOWN_S)
    return motion.doubted or (time - motion.end < CONFIRMING_S and time - motion.crossed < QUIET_S)


@kernel
def close_manoeuvre(vehicle: Vehicle, sink: Sink) -> None:
    motion = vehicle.manoeuvre
    real = motion.end - motion.start >= SHORTEST_S and not motion.doubted
    if motion.phase == OPEN or (motion.phase == PENDING and real):
        report(sink, MANOEUVRE_CLOSED, 0, vehicle)
    motion.phase = IDLE

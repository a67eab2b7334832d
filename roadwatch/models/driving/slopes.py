"""The forward and sideways acceleration that the vehicle's speed, heading and gyroscope show, in g."""

from math import copysign, isnan, nan, radians

from roadwatch.models.driving.geometry import wrapped
from roadwatch.models.driving.manoeuvre_state import Slope
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import KMH_PER_G_SECOND, LONGEST_INTERVAL, Row, Vehicle

STEERING_SPEED = 20.0  # km/h; below it a receiver's heading wanders, and no car can turn harshly
# Among tall buildings a receiver's track zigzags. What its rates scatter beyond a clean one's is taken off a push.
SCATTER_SHARE = 0.2  # of each interval in the mean
CLEAN_SCATTER = 0.06
SCATTER_MARGIN = 2.0


@kernel
def follow_slopes(vehicle: Vehicle, row: Row) -> tuple[bool, bool]:
    """Whether the speed's slope has a new interval, and whether the heading's has."""
    fix, speeds, headings = vehicle.fix, vehicle.speed_slope, vehicle.heading_slope
    turned = stepped = False
    if not isnan(row.heading):
        turn = wrapped(headings.value - row.heading)  # to the left
        turned = _advance(headings, row.time, row.heading, sideways(turn, (speeds.value + fix.speed) / 2), 0.0)
        if turned and not (fix.speed >= STEERING_SPEED and row.time - fix.speed_time <= LONGEST_INTERVAL):
            headings.value = headings.rate = nan
        if abs(headings.rate) > 1:
            headings.rate = nan
    if not isnan(row.speed + fix.claimed_speed):
        change = (row.speed - speeds.value) / KMH_PER_G_SECOND
        stepped = _advance(speeds, row.time, row.speed, change, vehicle.refresh.seconds)
    return stepped, turned


@kernel
def sideways(degrees_a_second: float, speed: float) -> float:
    return radians(degrees_a_second) * speed / KMH_PER_G_SECOND


@kernel
def latest(slope: Slope, time: float) -> float:
    """The rate over the last interval, or NaN if that is old or unknown."""
    return slope.rate if time - slope.time <= LONGEST_INTERVAL else nan


@kernel
def sustained(slope: Slope, time: float) -> float:
    """The mean rate over two intervals that agree. One wrong reading makes one steep interval, or two opposed."""
    if time - slope.time > LONGEST_INTERVAL or not slope.rate * slope.rate_before > 0:
        return 0.0
    mean = (slope.rate * slope.span + slope.rate_before * slope.span_before) / (slope.span + slope.span_before)
    gentler = min(abs(slope.rate), abs(slope.rate_before))
    doubt = SCATTER_MARGIN * max(slope.scatter - CLEAN_SCATTER, 0.0)
    return copysign(max(min(abs(mean), 2 * gentler) - doubt, 0.0), mean)


@kernel
def _advance(slope: Slope, time: float, value: float, change: float, refresh: float) -> bool:
    """Close an interval of about a second, unless the value may only be waiting for its next refresh."""
    span = time - slope.time
    if span < 0.9 or (change == 0 and span < refresh - 0.1):
        return False
    slope.scatter += SCATTER_SHARE * (slope.step - slope.scatter)
    slope.step = 0.0 if isnan(slope.rate + slope.rate_before) else abs(slope.rate - slope.rate_before)
    slope.rate_before, slope.span_before = slope.rate, slope.span
    slope.span = max(span, refresh)
    slope.rate = change / slope.span if span <= LONGEST_INTERVAL else nan
    slope.value, slope.time = value, time
    return True

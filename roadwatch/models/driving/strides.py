"""The last second or two of positions, and whether they and the gyroscope bear out a change of heading."""

from math import atan2, degrees, isnan, nan, radians, sin

from roadwatch.models.driving.geometry import offset, wrapped
from roadwatch.models.driving.motion_state import BRISK, Stride
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import LONGEST_INTERVAL, Row

STRIDE_S = 0.9  # a second, less the jitter of a receiver's clock
SCATTER_SHARE = 0.1  # of each stride in a usual scatter
SCATTERS = 2.5  # a difference of this many usual scatters is no noise
STEADY, TURNING = 3.0, 8.0  # degrees a second
FELT = 0.25  # of the heading's rate; a gyroscope that is mounted askew feels only a part
ASTRAY = 6.0  # degrees between a heading and the way that the positions go
SIDESTEP_M = 5.0  # a harsh turn takes the vehicle further than this off its line within two seconds
FOLLOWED = 0.4  # of that sidestep, which the positions must show
LONGEST_SWING_S = 6.0  # a turn that they have followed for this long is real, and a new line begins


@kernel
def follow_stride(stride: Stride, row: Row) -> None:
    """Take a believed position."""
    seconds = row.time - stride.time
    if 0 <= seconds < STRIDE_S:
        return
    course, is_wrong = nan, False
    if 0 < seconds <= LONGEST_INTERVAL:
        east, north, metres = offset(stride.lat, stride.lon, row.lat, row.lon)
        stride.speed = 3.6 * metres / seconds
        if (stride.speed >= BRISK or row.speed >= BRISK) and not isnan(row.heading + stride.heading):
            course, swing = degrees(atan2(east, north)), abs(wrapped(row.heading - stride.heading)) / seconds
            runs_straight = _runs_straight(stride, row.heading, course, swing)
            keeps_line = _keeps_its_line(stride, row, course, metres, swing)
            is_felt = stride.yaw >= max(TURNING / 2, FELT * swing)
            stride.gyroscope_works = stride.gyroscope_works or (is_felt and swing >= TURNING)
            is_missed = stride.gyroscope_works and stride.yaw >= 0 and swing >= TURNING
            is_wrong = (runs_straight or keeps_line or is_missed) and not is_felt
    stride.lat, stride.lon, stride.time, stride.heading = row.lat, row.lon, row.time, row.heading
    stride.course, stride.yaw, stride.is_heading_wrong = course, -1.0, is_wrong


@kernel
def _runs_straight(stride: Stride, heading: float, course: float, swing: float) -> bool:
    """In a true bend the course lags the heading by no more than a stride or two. This needs clean positions."""
    turn, before = abs(wrapped(course - stride.course)), stride.turn
    if swing < STEADY and not isnan(turn):
        stride.course_scatter += SCATTER_SHARE * (turn - stride.course_scatter)
    stride.turn = 0.0 if isnan(turn) else turn
    astray = abs(wrapped(heading - course))
    return astray > ASTRAY + SCATTERS * stride.course_scatter and turn + before < astray / 2


@kernel
def _keeps_its_line(stride: Stride, row: Row, course: float, metres: float, swing: float) -> bool:
    """Whether the positions stay on the line that the heading has left. Their noise does not add up as that does."""
    was_off, is_off = wrapped(stride.heading - stride.line), wrapped(row.heading - stride.line)
    is_steady = swing < STEADY and not (stride.is_heading_wrong and abs(is_off) > ASTRAY)
    is_undecided = stride.is_heading_wrong or row.time - stride.line_time <= LONGEST_SWING_S
    if isnan(stride.course) or is_steady or not (abs(is_off) < 90 and is_undecided):
        stride.line, stride.line_time, stride.expected_aside, stride.aside = row.heading, row.time, 0.0, 0.0
        return False
    stride.expected_aside += metres * sin(radians(was_off + is_off) / 2)
    stride.aside += metres * sin(radians(course - stride.line))
    if abs(stride.expected_aside) < SIDESTEP_M:  # too near the line to tell, as when it swings to the other side
        return stride.is_heading_wrong and abs(is_off) > ASTRAY
    return stride.aside / stride.expected_aside < FOLLOWED

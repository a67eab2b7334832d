"""The motion that the positions show by themselves."""

from math import atan2, cos, degrees, nan, radians, sqrt

from roadwatch.models.driving.geometry import offset, wrapped
from roadwatch.models.driving.motion_state import BRISK, DRIVING, Leg
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NEVER, Row, Vehicle

LEG_M, LEG_S = 80.0, 4.0  # the least of each
STANDING_M, STANDING_S = 25.0, 60.0  # a vehicle that gets no further in this time is standing
SLOWEST_LEG_S = 180.0  # after this a leg ends, however short it is
NOWHERE = 0.2  # positions that cover less than this share of what a speed claims have gone nowhere
PROVEN = 3  # legs in a row
RESUMES_S = 180.0  # so soon after a streak, two legs that do not turn back are enough
ALIGNED = 20.0  # degrees between a heading and the leg
IN_LINE, ONWARD, NOT_BACK = (cos(radians(angle)) for angle in (10, 60, 120))  # the most that two legs may differ by
PULLING_AWAY = 50.0  # km/h; a leg that is faster than twice the last by more than this is a jump
SPURT, SPURT_SLACK = 1.3, 10.0  # a leg that is faster than the last by this ratio and these km/h waits for the next


@kernel
def follow_leg(vehicle: Vehicle, row: Row) -> None:
    """Take a believed position. A leg ends when the positions, or any speed, say that it is long enough."""
    fix, motion, leg = vehicle.fix, vehicle.motion, vehicle.motion.leg
    seconds = row.time - leg.time
    is_unbroken = fix.agreed > 0 and leg.time > NEVER
    if not is_unbroken or row.time - fix.time > row.outage_s:
        if is_unbroken:  # the fix was lost, so the leg shows no speed, but it is still part of the way
            leg.path += offset(leg.lat, leg.lon, row.lat, row.lon)[2]
        leg.streak, leg.shown_speed, leg.speed, leg.seconds = 0, nan, 0.0, 0.0
        leg.is_travelling = leg.is_travelling and is_unbroken
        _begin(leg, row)
    elif seconds >= LEG_S:
        east, north, metres = offset(leg.lat, leg.lon, row.lat, row.lon)
        length = 2 * row.accuracy if 2 * row.accuracy > LEG_M else LEG_M  # the accuracy may be NaN
        claimed = max(motion.receiver.high, motion.wheels.high)
        by_speed = claimed >= BRISK and claimed / 3.6 * seconds >= length
        stands = seconds >= (STANDING_S if metres < STANDING_M else SLOWEST_LEG_S)
        if metres >= length or by_speed or stands:
            _note_shape(leg, row, east, north, metres)
            _end(leg, row.time, east, north, metres, metres >= (NOWHERE * length if by_speed else length))
            _begin(leg, row)


@kernel
def last_length(leg: Leg) -> float:
    return leg.speed / 3.6 * leg.seconds


@kernel
def _begin(leg: Leg, row: Row) -> None:
    leg.lat, leg.lon, leg.time, leg.heading = row.lat, row.lon, row.time, row.heading


@kernel
def _note_shape(leg: Leg, row: Row, east: float, north: float, metres: float) -> None:
    """Only a straight leg is as long as the way that was driven."""
    course = degrees(atan2(east, north))
    is_aligned = abs(wrapped(leg.heading - course)) <= ALIGNED and abs(wrapped(row.heading - course)) <= ALIGNED
    # On a winding road, the headings at the ends of one leg can line up by chance.
    leg.alignments = leg.alignments + 1 if is_aligned else 0
    has_headings = abs(row.heading - leg.heading) > 0  # a device that has none may send a constant
    in_line = east * leg.east + north * leg.north >= IN_LINE * metres * last_length(leg)
    leg.is_straight = is_aligned or (not has_headings and (in_line or leg.seconds == 0))


@kernel
def _end(leg: Leg, time: float, east: float, north: float, metres: float, has_moved: bool) -> None:
    seconds = time - leg.time
    speed, before = 3.6 * metres / seconds, leg.speed
    # Their ratio is the cosine of the turn from the last leg.
    dot_product, lengths = east * leg.east + north * leg.north, metres * last_length(leg)
    is_jump = speed > 2 * before + PULLING_AWAY
    goes_on = has_moved and dot_product >= NOT_BACK * lengths and not is_jump
    leg.has_jumped = leg.has_jumped or (is_jump and leg.streak > 0)
    leg.is_travelling = leg.is_travelling and goes_on
    if not has_moved:
        leg.streak, leg.shown_speed = 0, 0.0 if speed < DRIVING else nan
    else:
        leg.path, leg.longest, leg.shown_speed = leg.path + metres, max(leg.longest, metres), nan
        if leg.streak > 0 and time - leg.proven_time <= RESUMES_S + seconds:
            leg.streak = PROVEN if goes_on else 1
        else:
            is_like_last = dot_product >= ONWARD * lengths and before / 2 <= speed <= 2 * before
            leg.streak = leg.streak + 1 if is_like_last else 1
    if leg.streak >= PROVEN:
        # One wrong position can lengthen both legs, but then not the line across the two.
        across = 3.6 * sqrt((east + leg.east) ** 2 + (north + leg.north) ** 2) / (seconds + leg.seconds)
        leg.shown_speed, leg.proven_time = min(across, speed if speed <= SPURT * before + SPURT_SLACK else before), time
    leg.ended, leg.seconds, leg.east, leg.north, leg.speed = True, seconds, east, north, speed

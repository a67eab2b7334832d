"""What a reading and the one before it say of how the vehicle moved, and how far each part can be trusted."""

from math import cos, exp, isnan, nan, radians, sin, sqrt
from typing import Any, NamedTuple

from roadwatch.models.roads.compiling import inlined
from roadwatch.models.roads.geometry import Frame, offset
from roadwatch.models.roads.network import UNITS_PER_DEGREE

POSITION_SD = 6.5  # m, of a receiver's usual error, which wanders slowly
WANDER_S = 30.0
JITTER_SD = 0.8  # m, of the part that is new in every reading
LEAP_SD = 24.0  # m, of the error after a reflection or a change of satellites
LEAPS_PER_S = 0.01
LEAP_SHARE = 0.05  # of readings that are far apart
HEADING_SD = radians(9.0)
CRAWL_MS = 1.0  # a heading at this speed or less is noise
SPEED_SD = 0.8  # m/s
SPEED_CHANGE = 0.02  # of the speed, in a second: what may happen unseen between two readings
LONGEST_GAP_S = 600.0  # after which the last place says nothing of the next
TOP_SPEED_MS = 90.0
_SHORT_STEP_S = 3.0  # in which a vehicle goes nearly straight


class Movement(NamedTuple):
    seconds: float  # 0 if there is no reading to go on from
    pace: float  # km/h: the reading's speed, or else that of the step, or NaN
    straight: float  # metres between the two positions
    driven: float  # metres, by the speeds
    driven_variance: float
    longest: float  # metres of the longest plausible route
    memory: float  # the share of the last error that is still in this one
    error_variance: float  # of the rest
    leap_chance: float
    east: float  # the heading as a unit vector, or NaN
    north: float
    heading_variance: float
    novelty: float  # from 0 to 1. Readings close together repeat each other's evidence


@inlined
def movement_of(track: Any, reading: Any, frame: Frame) -> Movement:
    seconds = reading.time - track.time
    if not 0 < seconds <= LONGEST_GAP_S:
        east, north, heading_variance = _heading(track, reading, 0.0, 0.0, 0.0)
        error = POSITION_SD**2
        return Movement(
            0.0, reading.speed, 0.0, 0.0, 0.0, 0.0, 0.0, error, LEAP_SHARE, east, north, heading_variance, 1.0
        )
    back_east, back_north = offset(frame, track.lat * UNITS_PER_DEGREE, track.lon * UNITS_PER_DEGREE)
    straight = sqrt(back_east**2 + back_north**2)
    memory = exp(-seconds / WANDER_S)
    error_variance = POSITION_SD**2 * (1 - memory**2) + JITTER_SD**2
    before, now = track.speed / 3.6, reading.speed / 3.6
    if 0 <= before <= TOP_SPEED_MS and 0 <= now <= TOP_SPEED_MS:
        driven = (before + now) / 2 * seconds
        unseen = SPEED_CHANGE * (max(before, now) + 2) * min(seconds, 12.0)
        speed_sd = SPEED_SD * min(0.3 + max(before, now) / 4, 1.0)
        driven_variance = seconds**2 * (speed_sd**2 + unseen**2 + 0.25 * (now - before) ** 2) + 0.01
        # A speed that the positions contradict twice running is stale, or in the wrong unit. Once may be a leap.
        surplus = (straight - driven) / seconds
        if surplus * track.surplus > 0 and (surplus > 0 or seconds <= _SHORT_STEP_S):
            lasting = seconds * min(abs(surplus), abs(track.surplus))
            driven_variance += 4 * max(lasting - sqrt(error_variance), 0.0) ** 2
    else:
        driven, driven_variance = straight, (0.3 * straight) ** 2 + 4 * error_variance
    longest = min(1.5 * max(driven, straight) + 3 * seconds, TOP_SPEED_MS * seconds) + 40
    east, north, heading_variance = _heading(track, reading, -back_east, -back_north, seconds)
    return Movement(
        seconds,
        3.6 * straight / seconds if isnan(reading.speed) else reading.speed,
        straight,
        driven,
        driven_variance,
        longest,
        memory,
        error_variance,
        min(LEAPS_PER_S * seconds, LEAP_SHARE),
        east,
        north,
        heading_variance,
        min(seconds / WANDER_S, 1.0),
    )


@inlined
def _heading(track: Any, reading: Any, east: float, north: float, seconds: float) -> tuple[float, float, float]:
    """The reading's own heading, or else the rough one of a short step `east` and `north`."""
    speed = reading.speed / 3.6
    if speed <= CRAWL_MS:
        return nan, nan, nan
    # Trackers that have no heading often send 0.
    if abs(reading.heading) <= 360 and not (reading.heading == 0 and track.heading == 0):
        wobble = 0.02 if isnan(speed) else (0.6 / speed) ** 2
        return sin(radians(reading.heading)), cos(radians(reading.heading)), HEADING_SD**2 + wobble
    step = sqrt(east**2 + north**2)
    if seconds <= _SHORT_STEP_S and step > 4:
        return east / step, north / step, 0.1 + (3 / step) ** 2
    return nan, nan, nan

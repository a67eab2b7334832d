"""How far the vehicle has been driven.

Distance is counted in hops from an anchor, which are straight unless a road map shows the way. While it is in doubt
whether the vehicle has been driven, the anchor stays. So a jump or a walk that comes back adds nothing, and a tunnel or
a jam is counted once it is over.
"""

from math import isnan

from roadwatch.models.driving.engine import STUCK_S
from roadwatch.models.driving.geometry import at_most, offset
from roadwatch.models.driving.legs import LEG_M, last_length
from roadwatch.models.driving.motion_state import BORNE_OUT, DRIVING, TOO_LOW, is_unpowered
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speedometers import SPARSE_S
from roadwatch.models.driving.state import (
    BY_POSITIONS,
    BY_WHEEL_SPEED,
    CARRIED,
    NEVER,
    NOBODY,
    ROLLING,
    Fix,
    Row,
    Vehicle,
)

HOP, SLOW_HOP = 40.0, 200.0  # each too long to be the jitter of a parked receiver
RUN_M = 25.0  # by the speed, with no stop
UNPLACED_S = 10.0  # after this long with no position, the speed gives the distance
GETAWAY = 2.0  # times the longest leg
LONGEST_DETOUR = 3.0  # times the straight line; the rest of a longer path is taken for noise
SHORTEST_ROAD = 0.8  # times the straight line, which the positions' noise can lengthen
CUTS_CORNERS_S = 4.0  # between two positions
LEEWAY = 1.5  # the positions may get this many times as far as the speed says
SPRINT = 0.75  # m/s²; with this a vehicle can speed up and slow again between two readings


@kernel
def roll(vehicle: Vehicle, row: Row) -> None:
    """Add up the distance by the believed speed. Call it before that speed is remembered."""
    fix, motion = vehicle.fix, vehicle.motion
    elapsed = row.time - fix.speed_time
    # A speed that was held back as stale may prove to have been a steady one.
    may_be_held = elapsed < STUCK_S and fix.speed_time >= vehicle.unbroken_since and not fix.is_lost
    if elapsed <= row.outage_s or may_be_held:
        if max(row.speed, fix.speed) >= ROLLING and not is_unpowered(motion):
            metres = (row.speed + fix.speed) / 7.2 * elapsed
            fix.rolled += metres
            fix.run += metres
            fix.reach += LEEWAY * metres
        if motion.receiver.time == row.time and motion.receiver.value > row.speed:
            fix.reach += (motion.receiver.value - row.speed) / 3.6 * elapsed
        fix.reach += SPRINT * min(elapsed, row.outage_s) ** 2 / 2
    if row.speed < ROLLING:
        fix.run = 0.0


@kernel
def count_distance(vehicle: Vehicle, row: Row, was_carried: bool) -> None:
    """Set `fix.moved`. Call it before the reading's position is remembered."""
    fix, motion, leg = vehicle.fix, vehicle.motion, vehicle.motion.leg
    counts = not (was_carried or motion.mode == CARRIED or (motion.is_slow and motion.jam_since == NEVER))
    if isnan(row.lat):
        if row.time - fix.time > min(row.outage_s, UNPLACED_S) and not isnan(row.speed):
            fix.moved, fix.rolled = fix.rolled if counts else 0.0, 0.0
            fix.unplaced += fix.moved
        return
    east, north, metres = 0.0, 0.0, at_most(fix.anchor_lat, fix.anchor_lon, row.lat, row.lon)
    if metres >= HOP:
        east, north, metres = offset(fix.anchor_lat, fix.anchor_lon, row.lat, row.lon)
    is_bridged = fix.is_lost and fix.time >= vehicle.unbroken_since
    if fix.unplaced > 0:  # the speed has counted the way here
        _move_anchor(fix, row, max(fix.rolled, metres - fix.unplaced if is_bridged else 0.0) if counts else 0.0)
        fix.is_unseen = fix.moved > SLOW_HOP
    elif counts and vehicle.road.is_past_tunnel and 3.6 * metres >= DRIVING * (row.time - fix.time):
        fix.east, fix.north, fix.is_unseen = east / metres, north / metres, True
        _move_anchor(fix, row, _by_road(vehicle, row, metres))
    elif not counts or fix.anchor_time == NEVER or (row.time - fix.time > row.outage_s and not is_bridged):
        _move_anchor(fix, row, 0.0)
    else:
        if is_bridged:
            fix.reach += metres
        elif leg.ended and row.time - fix.speed_time >= leg.seconds:  # no speed was believed, so none limits the hop
            fix.reach += last_length(leg)
        if metres >= HOP and not metres < 2 * row.accuracy:
            driven = _driven_part(vehicle, row, metres)
            if driven > 0:
                fix.is_unseen = metres > 2 * fix.rolled + SLOW_HOP and row.time - fix.anchor_time > row.outage_s
                fix.east, fix.north = east / metres, north / metres
                _move_anchor(fix, row, _by_road(vehicle, row, driven))
    if fix.anchored:
        vehicle.road.metres = 0.0
        is_under_way = NEVER < leg.time < row.time  # its part up to here is counted now, so not again when it ends
        leg.path, leg.longest = -offset(leg.lat, leg.lon, row.lat, row.lon)[2] if is_under_way else 0.0, 0.0
        leg.has_jumped = False
    elif metres < HOP or motion.is_slow:
        leg.path, leg.longest, leg.has_jumped = min(leg.path, 0.0), 0.0, False
    if metres < HOP:  # or else a long stop would put any jump within reach
        fix.reach = min(fix.reach, HOP)


@kernel
def _driven_part(vehicle: Vehicle, row: Row, metres: float) -> float:
    """How much of the hop to this position counts. Zero while that is in doubt."""
    fix, motion, leg = vehicle.fix, vehicle.motion, vehicle.motion.leg
    if row.adas_alert != NOBODY:  # such a unit reports only from a vehicle that is being driven
        return metres if metres >= (HOP if fix.speed >= DRIVING else SLOW_HOP) else 0.0
    if motion.is_slow or (is_unpowered(motion) and motion.moving_time < fix.time):
        return 0.0
    has_speed = motion.source != BY_POSITIONS and row.time - fix.speed_time <= row.outage_s
    verdict = motion.wheels.verdict if motion.source == BY_WHEEL_SPEED else motion.receiver.verdict
    # After a jump, a speed that the positions bear out is the better guide, with no allowance for a sprint.
    reach = LEEWAY * fix.rolled if leg.has_jumped and verdict == BORNE_OUT else fix.reach
    is_too_far = has_speed and metres > reach + LEG_M
    leg.has_jumped = leg.has_jumped or is_too_far
    # The legs follow the bends that one long hop cuts. But where hops are shorter than legs, they overlap.
    hops_are_short = has_speed and row.time - fix.time <= SPARSE_S
    way = metres if hops_are_short or leg.has_jumped else max(metres, min(leg.path, LONGEST_DETOUR * metres))
    if has_speed and not is_too_far and _speed_bears_out(vehicle, row, metres):
        return way
    if not leg.ended:
        return 0.0
    if is_too_far:
        if verdict == BORNE_OUT:  # the positions have shifted, and have gone on from there
            return max(fix.rolled, 1.0)  # more than nothing, so that the anchor follows them
        if verdict != TOO_LOW:
            return 0.0
    # A receiver's jumps come back, or stay in one area. Only a vehicle gets much further than its longest leg.
    has_got_away = leg.speed >= DRIVING and leg.longest > 0 and metres > max(GETAWAY * leg.longest, SLOW_HOP)
    if has_got_away or leg.shown_speed >= DRIVING or (leg.shown_speed > 0 and motion.engine.is_on):
        leg.is_travelling = True
    elif not (leg.is_travelling and leg.speed >= DRIVING):
        return 0.0
    return way


@kernel
def _by_road(vehicle: Vehicle, row: Row, straight: float) -> float:
    """The length of the road from the anchor, if the hop was long enough to cut a corner and the road can be true."""
    fix, metres = vehicle.fix, vehicle.road.metres
    if not (row.time - fix.time > CUTS_CORNERS_S and SHORTEST_ROAD * straight <= metres <= LONGEST_DETOUR * straight):
        return straight
    return metres if metres <= max(fix.reach, LEEWAY * straight) else straight


@kernel
def _speed_bears_out(vehicle: Vehicle, row: Row, metres: float) -> bool:
    """Whether the speed shows a drive since the anchor, and not the noise of a parked receiver."""
    fix, motion = vehicle.fix, vehicle.motion
    is_far, is_driving = metres >= SLOW_HOP, min(motion.moving_time, fix.speed_time) >= fix.time
    has_run = fix.run >= RUN_M and fix.speed >= DRIVING
    has_kept_pace = 3.6 * fix.rolled >= DRIVING * (row.time - fix.anchor_time)
    creeps = motion.engine.is_on and fix.speed >= ROLLING
    return (is_driving and (has_run or has_kept_pace or is_far)) or (creeps and is_far)


@kernel
def _move_anchor(fix: Fix, row: Row, moved: float) -> None:
    fix.anchor_lat, fix.anchor_lon, fix.anchor_time = row.lat, row.lon, row.time
    fix.anchored, fix.moved = True, moved
    fix.rolled = fix.reach = fix.unplaced = 0.0

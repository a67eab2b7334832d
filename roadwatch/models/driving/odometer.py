"""How far the vehicle has been driven.

Distance is counted in straight hops from an anchor. While it is in doubt whether the vehicle has been driven, the
anchor stays. So a jump or a walk that comes back adds nothing, and a tunnel or a jam is counted once it is over.
"""

from math import isnan

from roadwatch.models.driving.engine import STUCK_S
from roadwatch.models.driving.geometry import at_most, offset
from roadwatch.models.driving.legs import LEG_M
from roadwatch.models.driving.motion_state import BORNE_OUT, DRIVING, TOO_LOW
from roadwatch.models.driving.records import kernel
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
UNPLACED_S = 10.0
SPRINT = 0.75  # m/s²; with this a vehicle can speed up and slow again between two readings


@kernel
def roll(vehicle: Vehicle, row: Row) -> None:
    """Add up the distance by the believed speed. Call it before that speed is remembered."""
    fix, motion = vehicle.fix, vehicle.motion
    elapsed = row.time - fix.speed_time
    # A speed that was held back as stale may prove to have been a steady one.
    was_steady = elapsed < STUCK_S and fix.speed_time >= vehicle.unbroken_since and abs(row.speed - fix.speed) <= 5
    if (elapsed <= row.outage_s or was_steady) and not (motion.engine.is_off and motion.has_halted):
        if max(row.speed, fix.speed) >= ROLLING:
            metres = (row.speed + fix.speed) / 7.2 * elapsed
            fix.rolled += metres
            fix.run += metres
            fix.reach += 1.5 * metres
        if motion.receiver.time == row.time and motion.receiver.value > row.speed:
            fix.reach += (motion.receiver.value - row.speed) / 3.6 * elapsed
        fix.reach += SPRINT * min(elapsed, row.outage_s) ** 2 / 2
    if row.speed < ROLLING:
        fix.run = 0.0


@kernel
def count_distance(vehicle: Vehicle, row: Row, was_carried: bool) -> None:
    """Set `fix.moved`. Call it before the reading's position is remembered."""
    fix, motion = vehicle.fix, vehicle.motion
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
        fix.is_unseen = fix.moved > 2 * fix.rolled + SLOW_HOP
    elif not counts or fix.anchor_time == NEVER or (row.time - fix.time > row.outage_s and not is_bridged):
        _move_anchor(fix, row, 0.0)
    else:
        if is_bridged:
            fix.reach += metres
        if metres >= HOP and not metres < 2 * row.accuracy:
            driven = _driven_part(vehicle, row, metres)
            if driven > 0:
                fix.is_unseen = metres > 2 * fix.rolled + SLOW_HOP and row.time - fix.anchor_time > row.outage_s
                fix.east, fix.north = east / metres, north / metres
                _move_anchor(fix, row, driven)


@kernel
def _driven_part(vehicle: Vehicle, row: Row, metres: float) -> float:
    """How much of the hop to this position counts. Zero while that is in doubt."""
    fix, motion, leg = vehicle.fix, vehicle.motion, vehicle.motion.leg
    if row.adas_alert != NOBODY:  # such a unit reports only from a vehicle that is being driven
        return metres if metres >= (HOP if fix.speed >= DRIVING else SLOW_HOP) else 0.0
    if motion.is_slow or (motion.engine.is_off and motion.has_halted and motion.moving_time < fix.time):
        return 0.0
    is_measured = motion.source != BY_POSITIONS and row.time - fix.speed_time <= row.outage_s
    if is_measured and metres <= fix.reach + LEG_M:
        drives = motion.moving_time >= fix.time and fix.speed_time >= fix.time
        has_run = fix.run >= 25 and fix.speed >= DRIVING
        if drives and (has_run or 3.6 * fix.rolled >= DRIVING * (row.time - fix.anchor_time) or metres >= SLOW_HOP):
            return metres
        if motion.engine.is_on and fix.speed >= ROLLING and metres >= SLOW_HOP:
            return metres
    if not leg.ended:
        return 0.0
    if is_measured and metres > fix.reach + LEG_M:
        verdict = motion.wheels.verdict if motion.source == BY_WHEEL_SPEED else motion.receiver.verdict
        if verdict == BORNE_OUT:  # the positions have shifted, and have gone on from there
            return max(fix.rolled, 1.0)
        if verdict != TOO_LOW and leg.shown_speed >= DRIVING:
            return 0.0
    if leg.shown_speed >= DRIVING or (leg.shown_speed > 0 and motion.engine.is_on):
        return max(metres, min(leg.path, 1.5 * metres)) if motion.source == BY_POSITIONS else metres
    return 0.0


@kernel
def _move_anchor(fix: Fix, row: Row, moved: float) -> None:
    fix.anchor_lat, fix.anchor_lon, fix.anchor_time = row.lat, row.lon, row.time
    fix.anchored, fix.moved = True, moved
    fix.rolled = fix.reach = fix.unplaced = 0.0

"""Which of a receiver's fixes to believe: not those that are vague, stale or out of reach."""

from math import isnan, nan

from roadwatch.models.driving.geometry import at_most, offset
from roadwatch.models.driving.motion_state import BRISK, DRIVING
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NEVER, ROLLING, Fix, Row, Vehicle

WORST_ACCURACY = 100.0  # metres
POSITION_NOISE = 50.0
NULL_ISLAND = 1e-3  # degrees; a receiver with no fix may send 0,0
MOST_REFUSED = 30  # positions in a row
LONGEST_TUNNEL_S = 1800.0
SLOWEST_REFRESH_S = 10.0  # a position that is repeated for longer at speed is stale, however slow the tracker
MISSING_S, MISSED_FIXES = 3.0, 2.5  # a fix is lost when none has come for both of these
JITTER = 0.05  # the share by which a reading can come early
LIVE_WHEELS_S = 30.0  # wheels that have shown one speed for longer may be stuck


@kernel
def check_fix(vehicle: Vehicle, row: Row) -> None:
    """Blank the position, and the receiver's speed and heading, where they cannot be true. Sets `fix.is_lost`."""
    fix, reported, before = vehicle.fix, row.speed, vehicle.fix.reported_speed
    if not isnan(reported):
        fix.reported_speed = reported
    elapsed, was_moving = row.time - fix.time, _was_moving(vehicle, row)
    believed = True
    if isnan(row.lat + row.lon):
        row.lat = nan
        fix.is_lost = was_moving and (fix.is_lost or elapsed > max(MISSING_S, MISSED_FIXES * fix.refresh_s))
        # A receiver that loses its fix can go on sending a speed of zero.
        believed = not (was_moving and reported == 0 and fix.time >= fix.speed_time)
    elif max(abs(row.lat), abs(row.lon)) < NULL_ISLAND or row.accuracy > WORST_ACCURACY:
        fix.is_lost, believed = was_moving, False
    elif elapsed == 0:
        row.lat = nan
    elif row.lat == fix.lat and row.lon == fix.lon:
        fix.is_lost = was_moving and elapsed >= (1 - JITTER) * fix.refresh_s
        if was_moving or reported >= DRIVING:
            # The position is stale. A receiver then holds its speed or lets it fade. One that rises is the wheels'.
            fix.speed_is_live = fix.speed_is_live or reported > before + 1
            row.lat = nan
            believed = (fix.speed_is_live or not fix.is_lost) and reported != before
    else:
        believed = _is_within_reach(fix, row, vehicle.profile.top_speed)
    if not believed:
        row.lat = row.speed = row.heading = nan


@kernel
def loss_has_changed(vehicle: Vehicle, row: Row) -> bool:
    """A receiver may send nothing in a tunnel. Then only an accelerometer's samples show that readings go on."""
    fix = vehicle.fix
    return fix.left_at >= BRISK and row.time - fix.time > row.outage_s and fix.is_lost != _was_moving(vehicle, row)


@kernel
def take_position(vehicle: Vehicle, row: Row) -> None:
    """Remember a believed position, once the speed is known."""
    fix, receiver = vehicle.fix, vehicle.motion.receiver
    if row.lat != fix.lat or row.lon != fix.lon:
        fix.refresh_s = min(row.time - fix.time, SLOWEST_REFRESH_S) if fix.time > NEVER else 0.0
    # A speed that has only now dropped to zero shows that the fix was lost just after this position.
    has_just_dropped = receiver.dropped and receiver.changed == row.time
    if receiver.has_moved and row.time - receiver.time <= MISSING_S and not has_just_dropped:
        fix.left_at = receiver.value
    else:
        fix.left_at = fix.speed if row.time - fix.speed_time <= row.outage_s else 0.0
    fix.lat, fix.lon, fix.time, fix.jumps = row.lat, row.lon, row.time, 0
    fix.is_lost = fix.speed_is_live = False
    fix.agreed += 1


@kernel
def _was_moving(vehicle: Vehicle, row: Row) -> bool:
    """Whether the vehicle cannot still be at its last position."""
    fix, motion = vehicle.fix, vehicle.motion
    if motion.engine.is_off or vehicle.crash.time > NEVER:  # it is parked, or has hit something
        fix.left_at = 0.0
    wheels, changed = motion.wheels, max(motion.wheels.changed, motion.engine.rpm_changed)
    if wheels.value >= DRIVING and row.time - changed <= LIVE_WHEELS_S and wheels.time >= fix.time:
        return fix.time > NEVER
    stands = wheels.value < ROLLING and wheels.time > fix.time and not wheels.dropped and wheels.has_moved
    unbroken = fix.time >= vehicle.unbroken_since and row.time - fix.time <= LONGEST_TUNNEL_S
    return fix.left_at >= BRISK and unbroken and not stands


@kernel
def _is_within_reach(fix: Fix, row: Row, top_speed: float) -> bool:
    """A position too far from the last is believed once the vehicle drives on from it, or it has lasted."""
    reach = top_speed / 3.6 * (row.time - fix.time) + POSITION_NOISE
    if fix.time == NEVER or at_most(fix.lat, fix.lon, row.lat, row.lon) <= reach:
        return True
    if offset(fix.lat, fix.lon, row.lat, row.lon)[2] <= reach:
        return True
    metres, elapsed = offset(fix.jump_lat, fix.jump_lon, row.lat, row.lon)[2], row.time - fix.jump_time
    follows = fix.jumps > 0 and metres <= top_speed / 3.6 * elapsed + POSITION_NOISE
    if not follows:
        fix.jump_lat, fix.jump_lon, fix.jump_time = row.lat, row.lon, row.time
    drives_on = follows and metres >= POSITION_NOISE and elapsed >= MISSING_S and not row.speed < DRIVING
    fix.jumps += 1
    if not drives_on and fix.jumps <= min(fix.agreed, MOST_REFUSED):
        return False
    # The track begins again at the first of the new positions. The jump itself is no distance.
    fix.lat = fix.anchor_lat = fix.jump_lat
    fix.lon = fix.anchor_lon = fix.jump_lon
    fix.time = fix.anchor_time = fix.jump_time
    fix.agreed, fix.rolled, fix.unplaced, fix.reach = 0, 0.0, 0.0, metres if follows else 0.0
    return True

"""One estimate of a vehicle's motion, from all of its sensors. It is the heart of the reconcile stage.

Afterwards `row.speed` and `row.heading` are the best estimate. They are NaN where they are unknown or contradicted, and
where nobody is driving. `motion.mode` says how the vehicle moves, and `fix.moved` how far it has been driven.
"""

from math import isnan, nan

from roadwatch.models.driving.engine import check_adapter, count_start, doubt_ignition, note_gauges, weigh_engine
from roadwatch.models.driving.fixes import check_fix, loss_has_changed, take_position
from roadwatch.models.driving.geometry import at_most
from roadwatch.models.driving.legs import LEG_M, SLOWEST_LEG_S, follow_leg, last_length
from roadwatch.models.driving.motion_state import BRISK, DRIVING, Motion, is_unpowered
from roadwatch.models.driving.odometer import count_distance, roll
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road_state import has_been_matched
from roadwatch.models.driving.speedometers import (
    SPARSE_S,
    choose_speed,
    inherit_trust,
    is_distrusted,
    note_speed,
    weigh_speeds,
)
from roadwatch.models.driving.state import (
    BY_POSITIONS,
    CARRIED,
    DRIVEN,
    LONGEST_GAP,
    LONGEST_INTERVAL,
    NEVER,
    NO_FIX,
    NOBODY,
    PARKED,
    ROLLING,
    UNKNOWN,
    WALKED,
    Row,
    Tuning,
    Vehicle,
)
from roadwatch.models.driving.strides import follow_stride
from roadwatch.models.driving.tally import note_burst

GAP_MEMORY_S = 600.0  # over which the usual gap is averaged
PACE_SHARE = 0.1  # of each interval in the pace
BURST = 0.3  # of the usual gap; a reading that comes sooner was set off by something
PAST_WALKING = 10.0  # km/h; clear of `DRIVING`, so that noise does not end a walk
LONGEST_JAM_S = 1800.0  # at walking pace throughout
RED_LIGHTS_S = 300.0  # for so long, a slow tracker can find the wheels still at one red light after another
RUNNER = 20.0  # km/h; nobody on foot is faster


@kernel
def estimate_motion(vehicle: Vehicle, row: Row, tuning: Tuning) -> None:
    fix, motion = vehicle.fix, vehicle.motion
    fix.moved, fix.anchored, fix.is_unseen = 0.0, False, False
    motion.leg.ended, motion.stride.speed = False, nan
    if abs(row.yaw_rate) > motion.stride.yaw:
        motion.stride.yaw = abs(row.yaw_rate)
    if isnan(row.lat) and row.speed == row.wheel_speed:  # a copy, for readers that know only `speed`
        row.speed = nan
    is_only_sample = not isnan(row.accel_x) and isnan(row.lat) and isnan(row.speed) and isnan(row.wheel_speed)
    if row.has_gauges or not is_only_sample or loss_has_changed(vehicle, row):
        _take_reading(vehicle, row, tuning)
    if motion.stride.is_heading_wrong and row.time - motion.stride.time < 1:
        row.heading = nan
    if motion.mode == CARRIED or motion.mode == WALKED or (is_unpowered(motion) and row.speed >= ROLLING):
        row.speed = row.heading = nan


@kernel
def forget_times(motion: Motion) -> None:
    """For when the clock has been set back."""
    engine = motion.engine
    motion.receiver.time = motion.receiver.changed = motion.wheels.time = motion.wheels.changed = NEVER
    engine.rpm_time = engine.rpm_changed = engine.ignition_time = engine.switched_off = motion.adapter.changed = NEVER
    motion.moving_time = motion.carried_time = motion.crept_time = motion.jam_since = NEVER
    engine.is_on = engine.is_running = engine.is_off = engine.is_switched_off = engine.has_stopped = False
    motion.adapter.is_stale, engine.rpm_swung = False, NEVER
    motion.leg.time = motion.leg.proven_time = motion.stride.time = NEVER


@kernel
def inherit_motion(motion: Motion, known: Motion) -> None:
    """Copy what has been learned about the sensors to another track of the same vehicle. Only for compiled code."""
    inherit_trust(motion.receiver, known.receiver)
    inherit_trust(motion.wheels, known.wheels)
    motion.engine.is_wired, motion.engine.unpowered_starts = known.engine.is_wired, known.engine.unpowered_starts
    motion.engine.fault.active = known.engine.fault.active


@kernel
def _take_reading(vehicle: Vehicle, row: Row, tuning: Tuning) -> None:
    fix, motion = vehicle.fix, vehicle.motion
    was_stale = motion.adapter.is_stale
    # 1. The vehicle's own sensors.
    if row.has_gauges:
        note_gauges(motion.engine, row)
    if not isnan(row.wheel_speed):
        note_speed(motion.wheels, row.wheel_speed, row.time)
    if motion.engine.rpm_time > NEVER:
        check_adapter(vehicle, row)
    if max(motion.engine.rpm_time, motion.engine.ignition_time, motion.wheels.time) > NEVER:
        weigh_engine(vehicle, row)
    # 2. The receiver.
    check_fix(vehicle, row)
    if not isnan(row.speed):
        note_speed(motion.receiver, row.speed, row.time)
    if not isnan(row.lat) and row.adas_alert == NOBODY:  # alerts come at moments that are not typical of the way
        if not row.detected or has_been_matched(vehicle.road):  # strides serve only the detectors
            follow_stride(motion.stride, row)
        if motion.leg.time < vehicle.unbroken_since:
            motion.leg.time = NEVER
        follow_leg(vehicle, row)
    # 3. Weigh them against each other.
    if motion.leg.ended:
        _follow_walk(vehicle, row, tuning)
    weigh_speeds(vehicle, row)
    choose_speed(vehicle, row)
    was_carried, ground = motion.mode == CARRIED, _ground_speed(vehicle, row)
    _follow_halts(vehicle, row, ground, tuning)
    _decide_mode(vehicle, row, ground, tuning)
    # 4. Count the distance, and remember what was believed.
    if not (was_stale or (isnan(row.speed) and isnan(row.lat))):  # a stale spell is no gap in the readings
        _note_pace(vehicle, row)
    if not isnan(row.speed):
        roll(vehicle, row)
        _take_speed(vehicle, row)
    count_distance(vehicle, row, was_carried)
    if fix.moved > 0:
        fix.driven_time, motion.jam_since = row.time, NEVER
    if not isnan(row.lat):
        take_position(vehicle, row)


@kernel
def _follow_walk(vehicle: Vehicle, row: Row, tuning: Tuning) -> None:
    """Take a leg. Walking pace with no engine to vouch for it is a walk, unless the drive soon goes on."""
    motion, leg, receiver = vehicle.motion, vehicle.motion.leg, vehicle.motion.receiver
    is_faster = leg.speed >= PAST_WALKING and (leg.streak > 1 or max(leg.speed, receiver.high) >= BRISK)
    if motion.engine.is_on or is_faster:
        motion.is_slow = False
    elif leg.speed < DRIVING and last_length(leg) >= LEG_M and receiver.high < BRISK:
        # One leg can be slow because it began with a wait.
        is_sustained = 1 < receiver.low <= receiver.high or row.time - leg.seconds <= motion.crept_time + 1e-3
        if is_sustained and not motion.is_slow:
            follows_drive = row.time - vehicle.fix.driven_time <= tuning.trip_gap_s and not motion.engine.is_off
            motion.is_slow, motion.jam_since = True, row.time if follows_drive else motion.jam_since
        motion.crept_time = row.time
    has_rested = row.time - motion.crept_time > tuning.trip_gap_s
    if has_rested or row.time - motion.jam_since > LONGEST_JAM_S:
        motion.jam_since = NEVER


@kernel
def _ground_speed(vehicle: Vehicle, row: Row) -> float:
    """The speed over the ground, which is not that of the wheels on a ferry. NaN if this reading does not show it."""
    motion, leg, receiver = vehicle.motion, vehicle.motion.leg, vehicle.motion.receiver
    if receiver.time == row.time and receiver.has_moved and not is_distrusted(receiver):
        return receiver.value
    stands = motion.engine.is_off and not motion.engine.is_switched_off and leg.seconds > SPARSE_S
    if leg.ended and not isnan(leg.shown_speed) and not (stands and row.time - motion.moving_time <= RED_LIGHTS_S):
        return leg.shown_speed
    return nan if row.time - vehicle.fix.time <= row.outage_s and motion.wheels.value == 0 else row.speed


@kernel
def _follow_halts(vehicle: Vehicle, row: Row, ground: float, tuning: Tuning) -> None:
    """Follow the stops and starts, which tell a tow from a faulty ignition."""
    fix, motion, engine = vehicle.fix, vehicle.motion, vehicle.motion.engine
    # A speed that leaps just as the ignition goes off shows a stop between two readings.
    leaps = engine.switched_off == row.time and abs(ground - fix.speed) > BRISK
    # With no speed, a brief stop can hide inside a leg. It shows between two positions.
    stays = isnan(ground) and 3.6 * at_most(fix.lat, fix.lon, row.lat, row.lon) < DRIVING * (row.time - fix.time)
    if ground < DRIVING or stays or leaps or engine.has_stopped or vehicle.unbroken_since == row.time:
        motion.has_halted = True
    elif ground >= DRIVING and not engine.is_off:
        motion.has_halted = False
    if ground >= DRIVING or row.speed >= DRIVING:
        if engine.is_switched_off and motion.has_halted and ground >= BRISK and not motion.is_under_way:
            count_start(engine, row.time - motion.carried_time > tuning.trip_gap_s, row.time)
            motion.is_under_way, motion.carried_time = True, row.time
        if not is_unpowered(motion):
            doubt_ignition(engine, row.time)
            motion.moving_time = row.time
    if ground < ROLLING:
        motion.is_under_way = False


@kernel
def _decide_mode(vehicle: Vehicle, row: Row, ground: float, tuning: Tuning) -> None:
    fix, motion, engine, leg = vehicle.fix, vehicle.motion, vehicle.motion.engine, vehicle.motion.leg
    has_positions = row.time - fix.time <= row.outage_s or not isnan(row.lat)
    travels = ground >= DRIVING and (leg.streak > 0 and leg.speed >= DRIVING if has_positions else True)
    if vehicle.road.is_aboard or (is_unpowered(motion) and travels and not motion.is_slow):
        motion.mode, motion.carried_time = CARRIED, row.time
    elif motion.mode == CARRIED and engine.is_off and row.time - motion.carried_time <= tuning.trip_gap_s:
        pass  # the truck waits at the lights
    elif motion.is_slow and not row.speed >= RUNNER:
        motion.mode = WALKED if row.time - motion.crept_time <= SLOWEST_LEG_S else PARKED
    elif not isnan(row.speed):
        # A slow tracker can report from two red lights in a row, and have been driven in between.
        has_stood = fix.speed < ROLLING and not (leg.ended and leg.speed >= DRIVING)
        if row.speed < ROLLING and (has_stood or (engine.is_switched_off and not fix.speed >= ROLLING)):
            motion.mode = PARKED
        else:
            motion.mode = UNKNOWN if is_unpowered(motion) else DRIVEN
    elif fix.is_lost and (fix.speed_time <= fix.time or row.time - fix.speed_time > row.outage_s / 2):
        motion.mode = NO_FIX
    elif row.time - fix.speed_time > row.outage_s or motion.mode == CARRIED:
        motion.mode = PARKED if engine.is_switched_off and row.time - motion.moving_time > row.outage_s else UNKNOWN


@kernel
def _note_pace(vehicle: Vehicle, row: Row) -> None:
    fix = vehicle.fix
    interval = row.time - max(fix.speed_time, fix.time)
    if interval > 0:
        fix.quick_intervals = fix.quick_intervals + 1 if interval <= LONGEST_INTERVAL else 0
    if 0 < interval < 10 * LONGEST_GAP and not fix.is_lost:
        interval = min(interval, LONGEST_GAP)
        if isnan(fix.pace):
            fix.pace = fix.usual_gap = interval
        if interval < BURST * fix.usual_gap:
            note_burst(vehicle.motion.receiver.tally)
            note_burst(vehicle.motion.wheels.tally)
        fix.pace += PACE_SHARE * (interval - fix.pace)
        fix.usual_gap += interval / GAP_MEMORY_S * (interval - fix.usual_gap)


@kernel
def _take_speed(vehicle: Vehicle, row: Row) -> None:
    fix, refresh = vehicle.fix, vehicle.refresh
    if row.speed >= ROLLING:
        fix.rolling_time = row.time
    # While the speed is changing briskly, every true refresh shows.
    if abs(row.speed - fix.speed) >= 2:
        if row.time - refresh.changed <= 3:
            refresh.seen += 1
            refresh.seconds += (row.time - refresh.changed - refresh.seconds) / min(refresh.seen, 20)
        refresh.changed = row.time
    elif row.speed != fix.speed:
        refresh.changed = NEVER
    fix.speed, fix.speed_time = row.speed, row.time
    fix.claimed_speed = nan if vehicle.motion.source == BY_POSITIONS else row.speed

"""What the ignition, the rpm and the wheels say of whether anybody is driving, and when not to believe them."""

from math import isnan, nan

from roadwatch.models.driving.motion_state import BORNE_OUT, RUNNING_RPM, TOO_HIGH, Engine
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speedometers import FAULTY_S, SPARSE_S, clear_fault, note_fault
from roadwatch.models.driving.state import IGNITION, NEVER, ROLLING, RPM, Row, Vehicle

IDLE_RPM = 1100.0  # at most
IDLE_WAVERS_S = 30.0  # a live idle changes within this
SWING = 0.08  # the share by which the rpm changes in a hard stop or start
SLOW_GAUGE_S = 120.0  # a tracker may report the ignition no more often
UNPROVEN_STALE_S = 2.5  # for an adapter whose values have never changed
STALE_S = 8.0
STUCK_S, STUCK_REPEATS = 120.0, 4
JOURNEY = 5  # a start after parking weighs as much as this many at traffic lights
MOST_STARTS, MOST_JOURNEYS = 3 * JOURNEY, 5 * JOURNEY


@kernel
def note_gauges(engine: Engine, row: Row) -> None:
    rpm, ignition = row.gauges[RPM], row.gauges[IGNITION]
    if not isnan(rpm):
        if rpm != engine.rpm and engine.rpm_time > NEVER:
            engine.rpm_changed = row.time
        if abs(rpm - engine.rpm) > SWING * engine.rpm:
            engine.rpm_swung = row.time
        engine.rpm, engine.rpm_time = rpm, row.time
    if ignition > 0:
        engine.is_wired, engine.unpowered_starts, engine.driven_off_s = True, 0, 0.0
        clear_fault(engine.fault)
    elif ignition == 0 and engine.ignition != 0:
        engine.switched_off = row.time
    if not isnan(ignition):
        engine.ignition, engine.ignition_time = ignition, row.time


@kernel
def check_adapter(vehicle: Vehicle, row: Row) -> None:
    """Even under cruise control the rpm wavers. A speed and an rpm that both stay exactly the same are stale."""
    motion, adapter, engine = vehicle.motion, vehicle.motion.adapter, vehicle.motion.engine
    by_wheels = motion.wheels.time >= vehicle.unbroken_since
    meter = motion.wheels if by_wheels else motion.receiver
    speed = row.wheel_speed if by_wheels else row.speed
    changed = engine.rpm_changed == row.time or abs(speed - adapter.speed) > 0
    if changed or adapter.changed < vehicle.unbroken_since:
        if adapter.is_stuck:
            adapter.is_stuck = False
            clear_fault(meter.fault)
        adapter.changed, adapter.repeats, adapter.has_changed = row.time, 0, changed
    elif not isnan(speed):
        adapter.repeats += 1
    if not isnan(speed):
        adapter.speed = speed
    lasted = row.time - adapter.changed
    has_new_position = not isnan(row.lat) and row.lat != vehicle.fix.lat
    is_placed = has_new_position or row.time - vehicle.fix.time <= max(UNPROVEN_STALE_S, 1.5 * vehicle.fix.refresh_s)
    if meter.verdict == BORNE_OUT:
        adapter.has_changed = True
    # Once it is known to be stuck, the vehicle only passes through that speed by chance.
    fits_positions = is_placed and meter.verdict < TOO_HIGH and meter.doubt == 0 and not adapter.is_stuck
    adapter.is_stale = (
        adapter.speed >= ROLLING
        and engine.rpm > RUNNING_RPM
        and row.time - engine.rpm_time <= row.outage_s / 2
        and lasted >= (STALE_S if adapter.has_changed else UNPROVEN_STALE_S)
        and not fits_positions
    )
    if not adapter.is_stale:
        return
    if not by_wheels:
        row.speed = nan
    if lasted >= STUCK_S and adapter.repeats >= STUCK_REPEATS and not (vehicle.fix.is_lost and adapter.has_changed):
        if not (adapter.is_stuck or meter.fault.active):
            meter.fault.since = adapter.changed
        note_fault(meter.fault, row.time)
        adapter.is_stuck = meter.fault.active = True


@kernel
def weigh_engine(vehicle: Vehicle, row: Row) -> None:
    """No rpm is no sign by itself, since a hybrid or an electric vehicle drives without any."""
    motion, engine, wheels = vehicle.motion, vehicle.motion.engine, vehicle.motion.wheels
    time, fresh_s = row.time, row.outage_s / 2
    has_ignition = time - engine.ignition_time <= max(row.outage_s, SLOW_GAUGE_S) and not engine.fault.active
    switched_on, switched_off = has_ignition and engine.ignition > 0, has_ignition and engine.ignition == 0
    has_rpm = time - engine.rpm_time <= fresh_s and not motion.adapter.is_stale
    has_wheels = time - wheels.time <= fresh_s and not (motion.adapter.is_stale or wheels.fault.active)
    # Once the ignition is off, a tracker may go on sending the engine's last values.
    kept_since = engine.switched_off if switched_off and engine.is_wired else NEVER
    revs = has_rpm and engine.rpm > RUNNING_RPM and (kept_since == NEVER or engine.rpm_changed > kept_since)
    rolls = has_wheels and wheels.value >= 1 and wheels.changed > kept_since
    is_flat_towed = switched_off and engine.is_wired and has_rpm and engine.rpm <= RUNNING_RPM

    idles = engine.rpm <= IDLE_RPM and time - engine.rpm_changed <= IDLE_WAVERS_S
    rests = has_rpm and (engine.rpm <= RUNNING_RPM or idles)
    wheels_stand = has_wheels and wheels.value < 1 and not wheels.dropped
    if wheels.has_moved:
        stands = wheels_stand and (rests or not has_rpm)
    else:  # an adapter that is not connected gives zeros
        stands = wheels_stand and rests and (revs or not switched_on)
    engine.is_running = revs or switched_on
    engine.is_on = engine.is_running or (rolls and not is_flat_towed)
    engine.is_switched_off = switched_off and not engine.is_on
    engine.has_stopped = is_flat_towed and engine.rpm_changed > NEVER
    engine.is_off = engine.is_switched_off or stands


@kernel
def doubt_ignition(engine: Engine, time: float) -> None:
    """Take a moment of driving. An ignition that reads off all the while is at fault."""
    if engine.ignition == 0 and engine.ignition_time == time:
        engine.driven_off_s += min(abs(time - engine.fault.seen), SPARSE_S)
        note_fault(engine.fault, time)
        engine.fault.active = engine.fault.active or engine.driven_off_s > FAULTY_S


@kernel
def count_start(engine: Engine, after_parking: bool, time: float) -> None:
    """Take a start with the ignition off. One journey like that is a tow, but a habit of it is an unwired input."""
    if after_parking:
        engine.unpowered_starts += JOURNEY
    elif not engine.is_wired:
        engine.unpowered_starts += 1
    if engine.unpowered_starts >= (MOST_JOURNEYS if engine.is_wired else MOST_STARTS):
        note_fault(engine.fault, time)
        engine.fault.active, engine.is_off, engine.is_switched_off = True, False, False

"""Harsh braking, acceleration, cornering and swerving: from the accelerometer, or else from speed and heading."""

from math import isnan, nan

from roadwatch.models.driving.accelerometer import (
    SURE,
    beyond_vibration,
    has_speed,
    is_new_sample,
    is_sensing,
    is_stated,
    learn_rest_again,
    sense,
    suddenness,
)
from roadwatch.models.driving.kinds import MANOEUVRES, AlertDraft, Evidence, Wording, agreed_by, title
from roadwatch.models.driving.manoeuvre_state import ACCELERATE, BRAKE, CORNER, SWERVE, UNDIRECTED
from roadwatch.models.driving.mounting import learn_mounting
from roadwatch.models.driving.pushes import (
    CONFIRMING_S,
    GOOD_PART,
    QUIET_S,
    add_push,
    close,
    follow_side,
    has_taken_shape,
    is_over,
    is_too_brief,
    speed_now,
)
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.slopes import follow_slopes, latest, sustained
from roadwatch.models.driving.state import (
    BY_ACCELEROMETER,
    BY_HEADING,
    CARRIED,
    IDLE,
    LONGEST_INTERVAL,
    OPEN,
    PARKED,
    PENDING,
    WALKED,
    Profile,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import extend_trace, read_trace
from roadwatch.models.driving.witnesses import (
    LONGEST_SWERVE_S,
    confirm,
    has_reversed,
    hear_witnesses,
    is_witnessed,
    raise_peaks,
)

# `benchmarks/manoeuvre_search.py` chooses this, for an accelerometer with no speed and no known mounting.
SUDDEN_SHARE = 0.75  # of the threshold: a push that comes on at once is harsh at this

TOWN_SPEED, MOTORWAY_SPEED = 70.0, 120.0  # km/h; between them the thresholds fall to the class's `motorway_share`
NEARLY = 0.9  # of a threshold
TILT_TEST_S = 1.5
STUCK_S = 6.0  # a push that lasts this long, and that no other sensor shows, is an error in the sensor's rest
RECEIVER_LAG_S = 2.0  # a push has lasted this long when two intervals of speed or heading show it
QUICK_INTERVALS = 3  # after a pause. A slow tracker's odd extra reading is too little to judge by
LIKELY = 1.0  # the log of the odds at which a push is taken for a tilt, which is the rarer of the two
CRITICAL = 1.6  # times the class's threshold


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    manoeuvre, time = vehicle.manoeuvre, row.time
    sampled = is_new_sample(vehicle, row)
    trusted = sampled and sense(vehicle, row, tuning)
    stepped, turned = follow_slopes(vehicle, row)
    sensing, updated = is_sensing(vehicle, time), stepped or turned
    if sensing and stepped:
        learn_mounting(vehicle)
    elif updated and not sensing:
        manoeuvre.forward, manoeuvre.left = vehicle.speed_slope.rate, latest(vehicle.heading_slope, time)
        manoeuvre.horizontal = nan
    extend_trace(vehicle, time)

    if sampled and not trusted:
        vehicle.accelerometer.handled_time = time
    if manoeuvre.phase == IDLE and not sensing and not (updated and _is_brisk(vehicle)):
        return  # as for nearly every reading of a vehicle with no accelerometer
    excused = _is_excused(vehicle)
    if manoeuvre.phase == PENDING and manoeuvre.sensed and (excused or (sampled and not trusted)):
        manoeuvre.phase = IDLE
    if sensing and trusted and not excused:
        _judge_sample(vehicle, tuning, sink)
    is_quick = vehicle.fix.pace <= LONGEST_INTERVAL or vehicle.fix.quick_intervals >= QUICK_INTERVALS
    if updated and not excused and is_quick:
        _judge_slopes(vehicle, sensing, tuning, sink)
    if manoeuvre.phase != IDLE:
        if manoeuvre.phase == PENDING and manoeuvre.sensed:
            _weigh(vehicle, tuning, sink)
        if is_over(vehicle):
            close(vehicle, tuning, sink)


def awaits_confirmation(vehicle: Vehicle) -> bool:
    """Whether the driver should be warned now of a manoeuvre that is not yet an alert."""
    return vehicle.manoeuvre.phase == PENDING and vehicle.manoeuvre.evident


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    manoeuvre = vehicle.manoeuvre
    kind = MANOEUVRES[manoeuvre.kind]
    critical = manoeuvre.peak >= CRITICAL * manoeuvre.threshold / manoeuvre.share
    evidence = Evidence(
        source="accelerometer" if manoeuvre.sensed else "speed",
        agreed_by=agreed_by(manoeuvre.agreed),
        peak=round(float(manoeuvre.peak), 2),
        threshold=round(float(manoeuvre.threshold), 3),
        unit="g",
        duration_s=round(manoeuvre.end - manoeuvre.start, 1),
        trace=read_trace(vehicle, manoeuvre.start, manoeuvre.start),
    )
    if manoeuvre.sensed and not isnan(manoeuvre.speed):
        evidence["speed"] = round(float(manoeuvre.speed), 1)
    message = f"{title(kind)}: {manoeuvre.peak:.2f} g"
    return AlertDraft(kind, "critical" if critical else "warning", message, evidence, manoeuvre.start, manoeuvre.end)


@kernel
def _is_brisk(vehicle: Vehicle) -> bool:
    """False if the last intervals are too gentle to matter: `sustained` gives at most twice their rates."""
    limits = vehicle.profile
    least = limits.motorway_share / 2
    along = abs(vehicle.speed_slope.rate) >= least * min(limits.braking, limits.acceleration)
    return along or abs(vehicle.heading_slope.rate) >= least * GOOD_PART * limits.cornering


@kernel
def _is_excused(vehicle: Vehicle) -> bool:
    """Whether no push can be a driver's doing. A parked vehicle may be pulling away, if its speed can soon show it."""
    mode, time = vehicle.motion.mode, vehicle.time
    parked = mode == PARKED and isnan(latest(vehicle.speed_slope, time))
    return parked or mode in (CARRIED, WALKED) or time <= vehicle.crash.excused_until


@kernel
def _share_now(vehicle: Vehicle) -> float:
    """The share of the class's thresholds that holds at the present speed. Careful drivers are gentler at speed."""
    if vehicle.manoeuvre.phase != IDLE and vehicle.time - vehicle.manoeuvre.end <= QUIET_S:
        return vehicle.manoeuvre.share
    speed = speed_now(vehicle)
    if not speed > TOWN_SPEED:
        return 1.0
    return 1 - (1 - vehicle.profile.motorway_share) * min(1.0, (speed - TOWN_SPEED) / (MOTORWAY_SPEED - TOWN_SPEED))


@kernel
def _strongest(limits: Profile, forward: float, left: float) -> tuple[int, float, float]:
    """The kind, size and threshold of the acceleration that is largest for its threshold."""
    if forward < 0:
        kind, size, threshold = BRAKE, -forward, limits.braking
    else:
        kind, size, threshold = ACCELERATE, forward, limits.acceleration
    if abs(left) / limits.cornering > size / threshold:
        return CORNER, abs(left), limits.cornering
    return kind, size, threshold


@kernel
def _judge_sample(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    manoeuvre, sensor, limits = vehicle.manoeuvre, vehicle.accelerometer, vehicle.profile
    forward, left, horizontal, share = manoeuvre.forward, manoeuvre.left, manoeuvre.horizontal, _share_now(vehicle)
    if isnan(forward):
        kind, size, threshold = UNDIRECTED, horizontal, min(limits.braking, limits.acceleration, limits.cornering)
    else:
        kind, size, threshold = _strongest(limits, forward, horizontal if isnan(left) else left)
    # A phone that removes gravity also takes away part of a long push.
    if size >= (NEARLY if sensor.has_gravity else GOOD_PART) * share * threshold:
        sensor.felt_time = vehicle.time
    if size >= GOOD_PART * SUDDEN_SHARE * threshold:
        manoeuvre.stirred = vehicle.time
    real = beyond_vibration(vehicle, size)
    size, forward, left, horizontal = real * size, real * forward, real * left, real * horizontal
    if kind == UNDIRECTED and not has_speed(vehicle):
        share = SUDDEN_SHARE if size < threshold and suddenness(sensor) >= SUDDEN_SHARE * threshold else 1.0
    follow_side(vehicle, left, share, 0.0)
    if size >= share * threshold:
        add_push(vehicle, kind, size, threshold, share, 0.0, tuning, sink)
        raise_peaks(manoeuvre.felt, forward, left)
        if isnan(left):
            either_way = horizontal if isnan(forward) else nan
            raise_peaks(manoeuvre.felt, either_way, horizontal)
            raise_peaks(manoeuvre.felt, -either_way, nan)
    elif manoeuvre.phase == PENDING and manoeuvre.sensed and is_too_brief(vehicle):
        manoeuvre.phase = IDLE


@kernel
def _judge_slopes(vehicle: Vehicle, sensing: bool, tuning: Tuning, sink: Sink) -> None:
    """Beside an accelerometer, the slopes raise only what it may have missed, and does not contradict."""
    manoeuvre, sensor, time = vehicle.manoeuvre, vehicle.accelerometer, vehicle.time
    left, share = sustained(vehicle.heading_slope, time), _share_now(vehicle)
    kind, size, threshold = _strongest(vehicle.profile, sustained(vehicle.speed_slope, time), left)
    if not sensing:
        follow_side(vehicle, left, share, RECEIVER_LAG_S)
    if size >= share * threshold:
        felt = sensing and time - sensor.felt_time <= CONFIRMING_S
        is_frozen = time - sensor.changed_time > STUCK_S  # a working one shakes, so this one contradicts nothing
        missed = felt or is_frozen or time - sensor.handled_time <= CONFIRMING_S
        taken = manoeuvre.phase != IDLE and manoeuvre.sensed and time - manoeuvre.end <= CONFIRMING_S
        if not sensing or (missed and not taken):
            add_push(vehicle, kind, size, threshold, share, RECEIVER_LAG_S, tuning, sink)
            if not manoeuvre.sensed and manoeuvre.phase == PENDING:
                by_slopes = BY_HEADING | vehicle.motion.source if kind == CORNER else vehicle.motion.agreed
                manoeuvre.agreed |= by_slopes | BY_ACCELEROMETER * felt
    if manoeuvre.phase == PENDING and not manoeuvre.sensed and has_taken_shape(vehicle, left, RECEIVER_LAG_S):
        if manoeuvre.kind == CORNER and manoeuvre.reversed_time >= manoeuvre.start - 1:
            manoeuvre.kind = SWERVE
        manoeuvre.phase = OPEN
        report(sink, Signal.MANOEUVRE, vehicle)


@kernel
def _weigh(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    """Raise what the accelerometer felt once another sensor bears it out, or at once if none could."""
    manoeuvre, sensor, time = vehicle.manoeuvre, vehicle.accelerometer, vehicle.time
    hear_witnesses(vehicle)
    if is_too_brief(vehicle) or not has_taken_shape(vehicle, manoeuvre.left, 0.0):
        return
    if manoeuvre.kind == CORNER and has_reversed(vehicle):
        manoeuvre.kind = SWERVE
    standing = speed_now(vehicle) >= 0 and time - vehicle.fix.rolling_time > QUIET_S
    no_tilt = sensor.tilt_odds < -SURE
    limit = vehicle.profile.braking * manoeuvre.share if manoeuvre.kind == UNDIRECTED else manoeuvre.threshold
    manoeuvre.evident = no_tilt and not standing and manoeuvre.peak >= limit

    if confirm(vehicle, is_stated(tuning)):
        manoeuvre.doubted = False
        # Without the mounting, only the heading can tell a bend from a swerve, and that takes longer.
        certain = manoeuvre.kind != CORNER or not isnan(manoeuvre.left) or time - manoeuvre.start > LONGEST_SWERVE_S
    elif manoeuvre.witnesses == 0 or (manoeuvre.kind >= CORNER and not is_witnessed(manoeuvre)):
        manoeuvre.doubted = standing or sensor.tilt_odds > LIKELY
        certain = no_tilt or time - manoeuvre.end >= TILT_TEST_S or time - manoeuvre.crossed >= QUIET_S
    else:  # if only the speed is known and it shows nothing, the push may still have been sideways
        sideways = not is_witnessed(manoeuvre) and manoeuvre.peak >= manoeuvre.share * vehicle.profile.cornering
        manoeuvre.doubted, certain = not (sideways and no_tilt), False
        if manoeuvre.end - manoeuvre.unseen_since > STUCK_S:
            manoeuvre.phase = IDLE
            learn_rest_again(sensor)
    if certain and not manoeuvre.doubted:
        manoeuvre.phase = OPEN
        report(sink, Signal.MANOEUVRE, vehicle)

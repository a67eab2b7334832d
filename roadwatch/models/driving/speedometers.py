"""Weighs the receiver's speed and the wheels' against the positions, and chooses the speed to believe.

Positions understate a speed on a winding road and overstate it when they jump. So only a straight leg can show that a
speed is too high, and only a streak of legs that it is too low.
"""

from math import inf, isnan, nan

from roadwatch.models.driving.legs import LEG_S, NOWHERE, PROVEN
from roadwatch.models.driving.motion_state import (
    BORNE_OUT,
    BRISK,
    DRIVING,
    SLACK,
    TOO_HIGH,
    TOO_LOW,
    UNCHECKED,
    Fault,
    Leg,
    Speedometer,
    is_unpowered,
)
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    BY_ENGINE,
    BY_GPS_SPEED,
    BY_POSITIONS,
    BY_WHEEL_SPEED,
    KMH_PER_G_SECOND,
    LONGEST_INTERVAL,
    NEVER,
    ROLLING,
    Row,
    Vehicle,
)
from roadwatch.models.driving.strides import SCATTER_SHARE, SCATTERS
from roadwatch.models.driving.tally import LEAST_LEGS, is_biased

SPARSE_S = 15.0  # over a longer leg, the speeds that were reported say little of the mean
DISTRUSTED_S = 20.0  # of evidence against a speed, after which another is used
FAULTY_S = 60.0
ALIKE = 1.15  # the ratio within which two speeds agree
TOWN_SPEED = 40.0  # km/h, which a vehicle can reach in the last moments of a leg
LEAST_CHECKED = 20.0  # km/h; below it a wrong unit is lost in the noise

# Ratios, each with `SLACK` on top. The nearest wrong unit makes 1.6.
ABOVE_LINE = 1.2  # of a speed to the legs, where the headings show a run of them to be straight
ABOVE_LEG = 1.45  # to a leg that may hide a bend
BELOW_LEGS = 1.25  # of the legs to the speed
VARIES = 1.3  # of the highest speed in a leg to the lowest
WRONG_ALIKE = 1.1  # of one leg's error to that of those before
GROSS = 2.2  # an error like this counts twice
OUT_OF_STEP = 0.25  # the share by which the receiver's speed differs from the wheels' when it lags

# The receiver's speed is a glitch beyond these km/h.
SPRINT_SLACK = 20.0  # over `ABOVE_LEG`
STRIDE_LEAP = 15.0  # from the stride, either way, when the speed changes at once
ABOVE_STRIDE, STRIDE_SLACK = 1.3, 35.0  # a ratio and km/h on top, however slowly it got there
WORST_SCATTER = 30.0  # no one stride adds more to the usual scatter


@kernel
def note_speed(meter: Speedometer, value: float, time: float) -> None:
    if value != meter.value:
        meter.dropped = value == 0 and meter.value > KMH_PER_G_SECOND * max(time - meter.time, 1.0)
        meter.changed = time
    meter.value, meter.time, meter.has_moved = value, time, meter.has_moved or value >= ROLLING
    meter.low, meter.high = min(meter.low, value), max(meter.high, value)


@kernel
def note_fault(fault: Fault, time: float) -> None:
    """Take evidence of a fault. The caller decides when there is enough."""
    fault.seen = time
    if isnan(fault.since):
        fault.since = time


@kernel
def clear_fault(fault: Fault) -> None:
    fault.active = False
    if not fault.raised:
        fault.since = nan


@kernel
def is_distrusted(meter: Speedometer) -> bool:
    return meter.doubt >= DISTRUSTED_S or meter.fault.active


@kernel
def weigh_speeds(vehicle: Vehicle, row: Row) -> None:
    """When a leg ends, compare each speed with it. Without positions, the wheels are compared with the receiver."""
    motion, leg = vehicle.motion, vehicle.motion.leg
    receiver, wheels = motion.receiver, motion.wheels
    if not leg.ended:
        if row.time - vehicle.fix.time <= row.outage_s:
            return
        receiver.verdict = wheels.verdict = UNCHECKED
        if row.time - leg.time < LEG_S or min(wheels.high, receiver.high) < 0:
            return
        leg.seconds, leg.time = min(row.time - leg.time, SPARSE_S), row.time
        leg.speed = leg.shown_speed = (receiver.low + receiver.high) / 2
        leg.is_straight, leg.alignments = True, PROVEN
        if receiver.low < BRISK:  # it may have lost its fix
            wheels.high = -inf
        receiver.high = -inf  # it cannot be its own witness
    # The wheels of a vehicle that is carried are right to stand still, and stuck ones agree only by chance.
    if is_unpowered(motion) or motion.adapter.is_stuck:
        wheels.high = -inf
    is_slow_tracker = leg.ended and row.time - vehicle.fix.time > SPARSE_S
    _weigh(receiver, leg, row.time, is_slow_tracker)
    _weigh(wheels, leg, row.time, is_slow_tracker)


@kernel
def _weigh(meter: Speedometer, leg: Leg, time: float, is_slow_tracker: bool) -> None:
    low, high, shown = meter.low, meter.high, leg.speed
    meter.low, meter.high, meter.verdict = inf, -inf, UNCHECKED
    if meter.time == time:  # a speed at the end of one leg is also at the start of the next
        meter.low = meter.high = meter.value
    mean, is_sparse = (low + high) / 2, leg.seconds > SPARSE_S
    if is_slow_tracker and high >= DRIVING and is_biased(meter.tally, mean, leg):
        meter.claimed, meter.shown, meter.doubt = meter.tally.claimed, meter.tally.shown, FAULTY_S / 2
        meter.verdict, meter.fault.active = TOO_HIGH if meter.claimed > meter.shown else TOO_LOW, True
        note_fault(meter.fault, time)
        return
    if max(low, shown) < LEAST_CHECKED or high < 0:
        return
    goes_nowhere = shown < NOWHERE * low
    highest = (ABOVE_LINE if leg.alignments >= PROVEN else ABOVE_LEG) * shown + SLACK
    if (leg.is_straight or goes_nowhere) and low > highest:
        meter.verdict = TOO_HIGH
    elif leg.shown_speed > BELOW_LEGS * high + SLACK:
        meter.verdict = TOO_LOW
    elif mean <= ALIKE * shown and shown <= ALIKE * mean:
        meter.verdict, meter.borne_time = BORNE_OUT, time
        # On a sparse leg, a speed that varies can agree by chance.
        if not (is_sparse and high > VARIES * low):
            # One good leg clears a doubt, and five in a row a fault.
            meter.doubt = min(meter.doubt - FAULTY_S / 4, FAULTY_S) if meter.fault.active else 0.0
        if meter.doubt <= 0:
            meter.doubt = meter.claimed = meter.shown = 0.0
            clear_fault(meter.fault)
    # On a road that always winds, no leg would bear a slow tracker out, so its trial must end by itself.
    is_on_trial = meter.borne_time == NEVER and meter.tally.legs < LEAST_LEGS
    if meter.verdict >= TOO_HIGH:
        _add_doubt(meter, mean, leg, time)
    elif is_on_trial and low > ABOVE_STRIDE * shown + SLACK:
        meter.verdict = TOO_HIGH  # a bend may explain it, so it is no fault, but neither can it accuse the driver yet


@kernel
def inherit_trust(meter: Speedometer, known: Speedometer) -> None:
    meter.has_moved, meter.doubt, meter.fault.active = known.has_moved, known.doubt, known.fault.active
    meter.claimed, meter.shown, meter.tally = known.claimed, known.shown, known.tally  # a record, so this copies


@kernel
def _add_doubt(meter: Speedometer, mean: float, leg: Leg, time: float) -> None:
    """A slow tracker can miss a stop or a sprint by chance, so its legs add up only while they are wrong alike."""
    shown, weight = leg.speed, min(leg.seconds, SPARSE_S)
    now, before = mean * meter.shown, meter.claimed * shown
    alike = max(now, before) <= WRONG_ALIKE * min(now, before) or time - meter.changed > leg.seconds
    if leg.seconds > SPARSE_S and not alike and not meter.fault.active:
        meter.doubt = meter.claimed = meter.shown = 0.0
        meter.fault.since = nan
    if leg.seconds <= SPARSE_S and max(mean, shown) > GROSS * min(mean, shown):
        meter.doubt += weight
    meter.doubt += weight
    meter.claimed += mean / 3.6 * weight
    meter.shown += shown / 3.6 * weight
    note_fault(meter.fault, time)
    lasted = time - meter.fault.since >= FAULTY_S and meter.doubt > FAULTY_S
    meter.fault.active = meter.fault.active or lasted


@kernel
def choose_speed(vehicle: Vehicle, row: Row) -> None:
    """Set `row.speed` from the wheels, or else the receiver, or else the positions.

    One source is kept while it reports, because the steady difference between two would read as violent acceleration.
    """
    motion, fix, leg = vehicle.motion, vehicle.fix, vehicle.motion.leg
    receiver, wheels = motion.receiver, motion.wheels
    fresh_s = row.outage_s / 2
    use_wheels = row.time - wheels.time <= fresh_s and not (is_distrusted(wheels) or motion.adapter.is_stale)
    use_receiver = row.time - receiver.time <= fresh_s and not is_distrusted(receiver)
    if leg.shown_speed >= DRIVING and not receiver.has_moved:  # a device that has no speed may send zeros
        use_receiver = False
    if use_receiver and leg.seconds > SPARSE_S and receiver.verdict == BORNE_OUT and wheels.verdict >= TOO_HIGH:
        use_wheels = False
    source = BY_WHEEL_SPEED if use_wheels else BY_GPS_SPEED if use_receiver else BY_POSITIONS
    if source == BY_POSITIONS:
        row.speed = leg.shown_speed if leg.ended else nan
        row.heading = nan  # a mean speed would make a turn seem faster than it was
    elif use_wheels:
        row.speed = row.wheel_speed
    meter = wheels if use_wheels else receiver
    verdict = UNCHECKED if source == BY_POSITIONS else meter.verdict
    if source == motion.source != BY_POSITIONS:
        since, before = row.time - fix.speed_time, fix.speed
        reachable = KMH_PER_G_SECOND * max(since, vehicle.refresh.seconds, 1.0)  # tyres give about 1 g
        crashed = vehicle.crash.time > NEVER  # the accelerometer has felt a collision
        if (abs(row.speed - before) > reachable and not crashed) or since == 0:
            row.speed = nan
    dropped = source != BY_POSITIONS and meter.dropped
    if dropped and (motion.stride.speed >= BRISK or (use_wheels and use_receiver and receiver.value >= BRISK)):
        row.speed = nan
    belied = verdict >= TOO_HIGH and leg.ended and leg.seconds > SPARSE_S
    if belied or row.speed > vehicle.profile.top_speed or (source == BY_GPS_SPEED and _is_glitch(vehicle, row)):
        row.speed = nan
    if use_wheels and use_receiver and abs(wheels.value - receiver.value) > OUT_OF_STEP * wheels.value + SLACK:
        row.heading = nan  # a receiver that lags in speed also turns late, and then all at once
    # A wrong unit would make the first start and bend seem harsh, before any leg has checked it.
    if not isnan(motion.stride.speed) or row.time - motion.stride.time > LONGEST_INTERVAL:
        mean = (fix.speed + meter.value) / 2
        motion.runs_ahead = meter.borne_time == NEVER and mean > ABOVE_STRIDE * motion.stride.speed + SLACK
    if motion.runs_ahead or verdict == TOO_HIGH:
        row.heading = nan
    if not isnan(row.speed):
        if source != motion.source or (motion.runs_ahead and row.speed > fix.speed):
            vehicle.speed_slope.time = vehicle.refresh.changed = NEVER
        _find_witnesses(vehicle, row, source, verdict)


@kernel
def _find_witnesses(vehicle: Vehicle, row: Row, source: int, verdict: int) -> None:
    """Note which sensors bear the chosen speed out, and how much of it none disputes."""
    motion, leg, receiver, wheels = vehicle.motion, vehicle.motion.leg, vehicle.motion.receiver, vehicle.motion.wheels
    motion.source, motion.agreed, motion.sure_speed = source, source, row.speed
    motion.is_disputed = verdict == TOO_HIGH
    borne_time = wheels.borne_time if source == BY_WHEEL_SPEED else receiver.borne_time
    if verdict < TOO_HIGH and 0 <= row.time - borne_time <= 2 * row.outage_s:  # a leg in a bend gives no verdict
        motion.agreed |= BY_POSITIONS
    elif verdict == TOO_HIGH:
        motion.sure_speed = min(row.speed, leg.speed)
    if source != BY_POSITIONS and row.time - min(receiver.time, wheels.time) <= row.outage_s / 2:
        lower, higher = min(receiver.value, wheels.value), max(receiver.value, wheels.value)
        if higher > ALIKE * lower + SLACK:
            # With no positions to settle it, either may be the wrong one.
            if row.time - vehicle.fix.time > row.outage_s and not motion.adapter.is_stale:
                motion.sure_speed, motion.is_disputed = lower, True
        elif not (is_distrusted(receiver) or is_distrusted(wheels) or motion.adapter.is_stale):
            motion.agreed |= BY_GPS_SPEED | BY_WHEEL_SPEED
        if receiver.verdict == BORNE_OUT:  # a speedometer can read high, as it does on worn or smaller tyres
            motion.sure_speed = min(motion.sure_speed, receiver.value)
    if motion.engine.is_running:
        motion.agreed |= BY_ENGINE


@kernel
def _is_glitch(vehicle: Vehicle, row: Row) -> bool:
    """Whether the receiver's speed has leapt away from what the latest positions show."""
    fix, leg, stride = vehicle.fix, vehicle.motion.leg, vehicle.motion.stride
    has_moved = fix.refresh_s > 0 or leg.ended  # a fixed position, as in made-up data, says nothing
    is_tracked = has_moved and row.time - min(fix.time, fix.speed_time) <= row.outage_s
    if is_tracked and row.speed > ABOVE_LEG * max(fix.speed, leg.speed, TOWN_SPEED) + SPRINT_SLACK:
        return True
    apart = abs(row.speed - stride.speed)
    if isnan(apart):
        return False
    noise = SCATTERS * stride.speed_scatter
    is_steady = stride.speed <= ALIKE * leg.speed and leg.speed <= ALIKE * stride.speed
    was_refused = fix.speed_time < fix.time and row.time - fix.speed_time <= row.outage_s
    is_apart = abs(row.speed - fix.speed) >= DRIVING and apart > STRIDE_LEAP + noise
    # Where the engine bears the change out, the speed may be the wheels' and the positions late.
    leapt = is_apart and (is_steady or was_refused) and row.time - vehicle.motion.engine.rpm_swung > LONGEST_INTERVAL
    if leapt or row.speed > ABOVE_STRIDE * stride.speed + STRIDE_SLACK + noise:
        return True
    stride.speed_scatter += SCATTER_SHARE * (min(apart, WORST_SCATTER) - stride.speed_scatter)
    return False

"""A suspected crash: a shock that changes the velocity of a moving vehicle, followed by a stop.

It has been tested on simulated crashes only.
"""

from math import inf

from roadwatch.models.driving.accelerometer import is_new_sample, is_sensing, sample_of
from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, agreed_by
from roadwatch.models.driving.manoeuvre_state import Accelerometer
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    BY_ACCELEROMETER,
    BY_WHEEL_SPEED,
    KMH_PER_G_SECOND,
    PARKED,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import read_trace
from roadwatch.models.driving.vectors import ZERO, Triple, across, dot, get, length, plus, put, unit

SHOCK = 1.6  # g: more than tyres give, and within the range of a sensor that stops at 2 g
SHOCK_S = 0.3  # a collision is over by then, and the ringing after a pothole has cancelled itself
LEAST_JOLT = 8.0  # km/h of change in velocity
SEVERE_JOLT = 20.0
MOVING = 15.0  # km/h
STANDING = 5.0
SPEED_AGE_S = 30.0
FALL_S = 1.0  # a shock so soon after a free fall is the device landing
FINE_SAMPLES = 4  # fewer can be vibration that a slow sensor happened to catch at its peaks
# After any shock but a severe one the stop must be abrupt, or it could be an ordinary stop that follows a knock.
ABRUPT = 0.35  # g
RECEIVER_LAG_S = 2.0
SEVERE_STOP_S = 30.0
STAYS_S = 5.0


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    """It runs before the manoeuvres, while the accelerometer's filter still holds what came before this sample."""
    crash = vehicle.crash
    if vehicle.accelerometer.since == -inf:
        return
    if is_new_sample(vehicle, row) and is_sensing(vehicle, row.time):
        _measure_shock(vehicle, sample_of(row), row.time - vehicle.accelerometer.time)
    if crash.samples and row.time - crash.shock_time >= SHOCK_S:
        _judge_shock(vehicle)
    if crash.time == -inf:
        return
    speed, elapsed = _speed(vehicle), row.time - crash.checked
    if elapsed >= max(1.0, vehicle.refresh.seconds) and elapsed >= vehicle.fix.pace - 0.1:
        crash.abrupt |= crash.checked_speed - speed >= ABRUPT * KMH_PER_G_SECOND * elapsed
        crash.checked, crash.checked_speed = row.time, speed
    if speed < STANDING:
        crash.stopped = min(crash.stopped, row.time)
        crash.agreed |= vehicle.motion.agreed
    else:
        crash.stopped = inf
    if row.time - crash.stopped >= STAYS_S or (crash.stopped == inf and row.time > crash.deadline):
        close(vehicle, tuning, sink)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    """A device may lose its power in a crash, so a stop counts even if the readings end before it has lasted."""
    crash = vehicle.crash
    if crash.time > -inf and crash.stopped < inf and crash.abrupt:
        report(sink, Signal.CRASH, vehicle, ended=True)
    crash.time = crash.excused_until = crash.fall_time = -inf
    crash.samples = 0


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    crash = vehicle.crash
    evidence = Evidence(
        source="accelerometer",
        agreed_by=agreed_by(crash.agreed),
        peak=round(float(crash.peak), 1),
        threshold=SHOCK,
        unit="g",
        speed=round(float(crash.speed), 1),
        duration_s=round(crash.stopped - crash.time, 1),
        tested_on="simulation only",
        trace=read_trace(vehicle, crash.time, crash.time),
    )
    message = f"Suspected crash: a shock of {crash.peak:.1f} g, then a stop. Detection is tested on simulation only."
    return AlertDraft("suspected_crash", "critical", message, evidence, crash.time, crash.stopped)


@kernel
def _measure_shock(vehicle: Vehicle, sample: Triple, elapsed: float) -> None:
    crash, sensor = vehicle.crash, vehicle.accelerometer
    if not crash.samples:
        put(crash.before, get(sensor.smooth))
    shock = plus(sample, get(crash.before), -1.0)
    if length(shock) < SHOCK:
        return
    if not crash.samples:
        crash.shock_time, crash.hardest = vehicle.time, 0.0
        crash.moving = vehicle.fix.speed if vehicle.time - vehicle.fix.speed_time <= SPEED_AGE_S else 0.0
        put(crash.impulse, ZERO)
        if _was_falling(sensor, shock):
            crash.fall_time = sensor.disturbed_time = vehicle.time
    crash.samples += 1
    crash.hardest = max(crash.hardest, length(shock))
    # A sample that follows a gap says nothing of the gap.
    put(crash.impulse, plus(get(crash.impulse), across(shock, get(sensor.up)), min(elapsed, 1.5 * sensor.pace)))


@kernel
def _was_falling(sensor: Accelerometer, shock: Triple) -> bool:
    """A falling sensor reads nothing. If it removes gravity it reads 1 g, and not the way of the shock to come."""
    if sensor.has_gravity:
        return length(get(sensor.rough)) < 0.5
    push = plus(get(sensor.rough), get(sensor.rest), -1.0)
    return length(push) > 0.75 and dot(unit(push), unit(shock)) < 0.5


@kernel
def _judge_shock(vehicle: Vehicle) -> None:
    crash = vehicle.crash
    jolt, samples, crash.samples = length(get(crash.impulse)) * KMH_PER_G_SECOND, crash.samples, 0
    if jolt < LEAST_JOLT or crash.shock_time - crash.fall_time <= FALL_S:
        return
    if crash.time == -inf:
        if crash.moving < MOVING:
            return
        crash.time, crash.speed, crash.agreed = crash.shock_time, crash.moving, BY_ACCELEROMETER
        crash.peak, crash.stopped, crash.deadline = 0.0, inf, -inf
        crash.abrupt, crash.checked, crash.checked_speed = False, crash.time, crash.speed
    crash.peak = max(crash.peak, crash.hardest)
    severe = jolt >= SEVERE_JOLT and samples >= FINE_SAMPLES
    crash.abrupt |= severe
    stopping_s = SEVERE_STOP_S if severe else RECEIVER_LAG_S + crash.speed / KMH_PER_G_SECOND / ABRUPT
    crash.deadline = max(crash.deadline, crash.shock_time + stopping_s)
    crash.excused_until = crash.deadline + STAYS_S


@kernel
def _speed(vehicle: Vehicle) -> float:
    """The estimate of motion may doubt a stop that is too fast for brakes, but here the shock bears it out."""
    motion = vehicle.motion
    meter = motion.wheels if motion.source == BY_WHEEL_SPEED else motion.receiver
    if meter.time > vehicle.crash.time and meter.has_moved:
        return min(vehicle.fix.speed, meter.value)
    return 0.0 if motion.mode == PARKED else vehicle.fix.speed

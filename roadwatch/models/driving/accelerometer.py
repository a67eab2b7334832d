"""Finds the vehicle's forward and sideways acceleration, from a sensor that is mounted any way up."""

from math import hypot, inf, isnan, nan, sqrt

from roadwatch.models.driving.manoeuvre_state import Accelerometer
from roadwatch.models.driving.mounting import forget_mounting
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.slopes import latest
from roadwatch.models.driving.state import IDLE, LONGEST_GAP, G, Row, Tuning, Vehicle
from roadwatch.models.driving.vectors import ZERO, Triple, across, approach, cross, dot, get, length, plus, put, unit

SLOWEST_PACE = 0.25  # slower samples show vibration as if it were motion
LONGEST_PAUSE_S = 10.0  # after a longer one, the sensor may sit another way
SMOOTHING_S = 0.12  # of each of two stages: passes a manoeuvre (under 1 Hz), stops wheel hop (over 10 Hz)
SUDDEN_S = 4.0  # an ordinary push builds up over seconds, so its mean over this long keeps up with it
SETTLING_S = 2.0
REST_S = 30.0
LARGEST_BIAS = 0.4  # of a sensor that removes gravity
STEADY = 0.04  # a receiver shows less on a straight road at a constant speed
HIGHEST = 1.2  # no tyre gives more: the excess is a knock
CALM = 0.2  # g; ordinary driving stays under it
TILT = 0.25  # the vertical loss over the squared horizontal is 0 for driving and 1/2 for tilting
SURE = 3.0  # the log of odds of 20 to 1
SHAKE_MEMORY_S = 1.5
SMOOTH_ROAD = 0.02  # g: the thresholds allow for this much vibration after the filter
SHAKE_MARGIN = 3.5  # standard deviations of the rest
LONE_SHAKE_MARGIN = 0.7  # with no speed, nothing else would catch what a wide margin hides
BOUNCE_MEMORY_S = 10.0
LEAST_BOUNCE = 0.01**2
JOLT = 0.3  # smoothed vertical acceleration that no road sustains, beyond its usual bounce
KNOCK = 3.0  # g; for a moment after one, the speed is the better guide
SPIN = 120.0  # degrees a second; a car on full lock turns at about half of it
DISTURBED_S = 2.0
MOVED_S = 4.0


@kernel
def is_sensing(vehicle: Vehicle, time: float) -> bool:
    sensor = vehicle.accelerometer
    return time - sensor.time <= 1 and sensor.pace <= SLOWEST_PACE


@kernel
def has_speed(vehicle: Vehicle) -> bool:
    return vehicle.time - vehicle.fix.speed_time <= LONGEST_GAP


@kernel
def is_new_sample(vehicle: Vehicle, row: Row) -> bool:
    return not isnan(row.accel_x + row.accel_y) and row.time > vehicle.accelerometer.time


@kernel
def sample_of(row: Row) -> Triple:
    return row.accel_x / G, row.accel_y / G, 0.0 if isnan(row.accel_z) else row.accel_z / G


@kernel
def learn_rest_again(sensor: Accelerometer) -> None:
    sensor.time = -inf


@kernel
def sense(vehicle: Vehicle, row: Row, tuning: Tuning) -> bool:
    """Set the manoeuvre's `forward`, `left` and `horizontal`. False if the sample is not to be trusted."""
    sensor, manoeuvre = vehicle.accelerometer, vehicle.manoeuvre
    elapsed = row.time - sensor.time
    if sensor.pace <= SLOWEST_PACE:
        manoeuvre.forward = manoeuvre.left = manoeuvre.horizontal = nan
    if not _filter(sensor, row, elapsed):
        return False
    moved = plus(get(sensor.smooth), get(sensor.rest), -1.0)
    size = length(moved)
    _follow_rest(vehicle, size, elapsed)
    up = _find_up(vehicle, row, tuning)
    vertical, push = dot(moved, up), across(moved, up)
    put(sensor.push, push)
    approach(sensor.slow, push, elapsed / SUDDEN_S)
    _follow_vibration(sensor, elapsed)
    _follow_gyroscope(sensor, row.yaw_rate, elapsed)
    _test_for_tilt(vehicle, length(push), vertical, elapsed)
    if _is_handled(vehicle, row, size, vertical):
        sensor.total_s = nan
        return False
    put(sensor.total, plus(get(sensor.total), push, elapsed))
    sensor.total_s += elapsed

    ahead = across(get(tuning.forward) if is_stated(tuning) else get(vehicle.mounting.ahead), up)
    if length(ahead) < 0.5:
        manoeuvre.horizontal = length(push)
        return True
    ahead = unit(ahead)
    manoeuvre.forward = dot(push, ahead)
    if length(up) > 0:
        manoeuvre.left = dot(push, cross(up, ahead))
    else:
        manoeuvre.horizontal = length(across(push, ahead))
    return True


@kernel
def is_stated(tuning: Tuning) -> bool:
    return tuning.forward.x + tuning.forward.y + tuning.forward.z != 0


@kernel
def suddenness(sensor: Accelerometer) -> float:
    """The part of the push that has come on within the last few seconds."""
    return length(plus(get(sensor.push), get(sensor.slow), -1.0))


@kernel
def beyond_vibration(vehicle: Vehicle, size: float) -> float:
    """The share of a push of this size that vibration cannot account for."""
    sensor, margin = vehicle.accelerometer, SHAKE_MARGIN if has_speed(vehicle) else LONE_SHAKE_MARGIN
    excess = max(sqrt(max(sensor.shake, sensor.shake_along)) - SMOOTH_ROAD, 0.0)
    return max(0.0, 1 - margin * excess / max(size, 1e-9))


@kernel
def _filter(sensor: Accelerometer, row: Row, elapsed: float) -> bool:
    """Smooth the sample. False after a gap, and while the first samples are still being averaged for `rest`."""
    sample, sensor.time = sample_of(row), row.time
    sample_sum = sample[0] + sample[1] + sample[2]
    if sample_sum != sensor.sample_sum:
        sensor.sample_sum, sensor.changed_time = sample_sum, row.time
    if elapsed > 0.9:
        sensor.calm_time, sensor.pace, sensor.turning, sensor.total_s = row.time, inf, nan, nan
        put(sensor.rough, sample)
        if elapsed > LONGEST_PAUSE_S or row.time - sensor.since < LONGEST_PAUSE_S:
            sensor.since, sensor.rest_s = row.time, 0.0
            sensor.disturbed_time = sensor.felt_time = -inf
            put(sensor.rest, sample)
            put(sensor.slow, ZERO)
        put(sensor.smooth, get(sensor.rest))
        return False
    sensor.pace = elapsed if sensor.pace == inf else sensor.pace + 0.1 * (elapsed - sensor.pace)
    share = elapsed / (SMOOTHING_S + elapsed)
    approach(sensor.rough, sample, share * HIGHEST / max(HIGHEST, length(plus(sample, get(sensor.rough), -1.0))))
    approach(sensor.smooth, get(sensor.rough), share)
    if sensor.rest_s >= SETTLING_S:
        return True
    sensor.rest_s += elapsed
    approach(sensor.rest, sample, elapsed / sensor.rest_s)
    if sensor.rest_s >= SETTLING_S and length(get(sensor.rest)) < LARGEST_BIAS and not isnan(row.accel_z):
        approach(sensor.rest, ZERO, 0.5)  # without gravity, this mean is as likely to be a push as a bias
    return False


@kernel
def _follow_rest(vehicle: Vehicle, size: float, elapsed: float) -> None:
    """A bend that was taken for rest would show as a push once it is over, so rest is learned between pushes."""
    sensor, shown = vehicle.accelerometer, vehicle.mounting.recent
    if isnan(latest(vehicle.speed_slope, vehicle.time)):
        pushed, pull = size > CALM and sensor.tilt_odds < 0, 0.05
    else:
        pushed, pull = hypot(shown.forward, shown.left) > STEADY, 0.1
    if pushed:
        pull = 0.005
    else:
        sensor.rest_s = min(sensor.rest_s + elapsed / 2, REST_S)
    # A reading that is further from rest than `pull` moves it no faster.
    approach(sensor.rest, get(sensor.smooth), elapsed / sensor.rest_s * pull / max(pull, size))


@kernel
def _find_up(vehicle: Vehicle, row: Row, tuning: Tuning) -> Triple:
    sensor = vehicle.accelerometer
    sensor.has_gravity = length(get(sensor.rest)) > 0.6 and not isnan(row.accel_z)
    if sensor.has_gravity:
        up = unit(get(sensor.rest))
    elif length(get(tuning.up)) > 0:
        up = get(tuning.up)
    elif isnan(row.accel_z):
        up = (0.0, 0.0, 1.0)
    else:
        up = get(vehicle.mounting.up)
    put(sensor.up, up)
    return up


@kernel
def _follow_vibration(sensor: Accelerometer, elapsed: float) -> None:
    """The two stages of the filter differ by about as much as vibration moves the second."""
    ripple = plus(get(sensor.rough), get(sensor.smooth), -1.0)
    along = dot(ripple, unit(get(sensor.push))) ** 2
    sensor.shake += elapsed / SHAKE_MEMORY_S * ((dot(ripple, ripple) - along) / 2 - sensor.shake)
    # Along the push its own rise adds to the ripple, so there only what lasts counts.
    along = min(along, 4 * max(sensor.shake, sensor.shake_along))
    sensor.shake_along += elapsed / BOUNCE_MEMORY_S * (along - sensor.shake_along)


@kernel
def _follow_gyroscope(sensor: Accelerometer, yaw_rate: float, elapsed: float) -> None:
    """`yaw_rate` is about the sensor's z, so it shows the vehicle's turning only if z points roughly up or down."""
    if isnan(yaw_rate) or abs(sensor.up.z) < 0.5:
        sensor.turning = nan
    else:
        before = 0.0 if isnan(sensor.turning) else sensor.turning
        sensor.turning = before + elapsed / (2 * SMOOTHING_S + elapsed) * (yaw_rate / sensor.up.z - before)


@kernel
def _test_for_tilt(vehicle: Vehicle, horizontal: float, vertical: float, elapsed: float) -> None:
    """Wald's sequential test between driving and tilting. The rougher the road, the longer it takes to be sure.

    Driving adds to gravity at right angles. Tilting the sensor only turns gravity, so the vertical part shrinks by
    half the square of the horizontal. The road's bounce can be as large, and is the test's noise.
    """
    sensor = vehicle.accelerometer
    if horizontal > CALM:
        noise = max(sensor.bounce, LEAST_BOUNCE) * 4 * SMOOTHING_S
        sensor.tilt_odds -= (vertical + TILT * horizontal * horizontal) * horizontal * horizontal / 2 * elapsed / noise
    else:
        memory_s = min((sensor.time - sensor.since) / 2, BOUNCE_MEMORY_S)
        sensor.bounce += elapsed / memory_s * (min(vertical * vertical, JOLT * JOLT) - sensor.bounce)
        if vehicle.manoeuvre.phase == IDLE:
            sensor.tilt_odds = 0.0
    if not sensor.has_gravity:  # then a tilt does not show
        sensor.tilt_odds = -2 * SURE


@kernel
def _is_handled(vehicle: Vehicle, row: Row, size: float, vertical: float) -> bool:
    """Whether the sensor is being tilted, jolted or spun. One that is left in a new position is learned again."""
    sensor = vehicle.accelerometer
    pushed = abs(latest(vehicle.speed_slope, row.time)) > CALM or abs(latest(vehicle.heading_slope, row.time)) > CALM
    tilted = sensor.tilt_odds > 0 and not pushed
    spun = abs(row.yaw_rate) > SPIN
    knocked = has_speed(vehicle) and length(plus(sample_of(row), get(sensor.rest), -1.0)) > KNOCK
    jolted = vertical * vertical > JOLT * JOLT + 9 * sensor.bounce
    if spun or knocked or jolted:
        sensor.disturbed_time = row.time
    if size < CALM or not (tilted or jolted):
        sensor.calm_time = row.time
    disturbed = (tilted and sensor.tilt_odds > SURE) or row.time - sensor.disturbed_time < DISTURBED_S
    repositioned = row.time - sensor.calm_time > MOVED_S
    if repositioned:
        learn_rest_again(sensor)
    if repositioned or spun:
        forget_mounting(vehicle.mounting)
    return disturbed or repositioned

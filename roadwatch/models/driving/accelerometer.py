"""Finds the vehicle's forward and sideways acceleration, from a sensor that is mounted any way up."""

from math import inf, isnan, nan, sqrt

from roadwatch.models.driving.manoeuvre_state import Mounting, Slope, Vector
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import IDLE, G, Row, Tuning, Vehicle

SLOWEST_PACE = 0.25  # slower samples show vibration as if it were motion
SMOOTHING_S = 0.12  # of each of two stages: passes a manoeuvre (under 1 Hz), stops wheel hop (over 10 Hz)
SETTLING_S = 2.0
REST_S = 30.0
REST_PULL = 0.05  # g; a reading that is further from rest moves the estimate of rest no faster
HIGHEST = 1.2  # no tyre gives more: the excess is a knock
CALM = 0.2  # g; ordinary driving stays under it
TILT = 0.25  # the vertical loss over the squared horizontal is 0 for driving and 1/2 for tilting
SURE = 3.0  # the log of odds of 20 to 1
BOUNCE_MEMORY_S = 10.0
LEAST_BOUNCE = 0.01**2
JOLT = 0.3  # smoothed vertical acceleration that no road sustains
SPIN = 120.0  # degrees a second; a car on full lock turns at about half of it
DISTURBED_S = 2.0
MOVED_S = 4.0
ENOUGH_EXCITATION = 0.15  # g² s: some seven seconds of ordinary pulling away or stopping
FORGETTING = 0.99


@kernel
def _set(vector: Vector, x: float, y: float, z: float) -> None:
    vector.x, vector.y, vector.z = x, y, z


@kernel
def _approach(vector: Vector, x: float, y: float, z: float, share: float) -> None:
    vector.x += share * (x - vector.x)
    vector.y += share * (y - vector.y)
    vector.z += share * (z - vector.z)


@kernel
def _length(x: float, y: float, z: float) -> float:
    return sqrt(x * x + y * y + z * z)


@kernel
def is_sensing(vehicle: Vehicle, time: float) -> bool:
    sensor = vehicle.accelerometer
    return time - sensor.time <= 1 and sensor.pace <= SLOWEST_PACE


@kernel
def _is_steep(slope: Slope, time: float) -> bool:
    return abs(slope.rate) > CALM and time - slope.time <= 2


@kernel
def is_confirmed(vehicle: Vehicle, time: float) -> bool:
    """Whether the speed or the heading shows a push too."""
    return _is_steep(vehicle.speed_slope, time) or _is_steep(vehicle.heading_slope, time)


@kernel
def sense(vehicle: Vehicle, row: Row, tuning: Tuning) -> bool:
    """Set the manoeuvre's `forward` and `left`, or else its `horizontal`. False if they are not to be trusted."""
    sensor, motion = vehicle.accelerometer, vehicle.manoeuvre
    rest, rough, smooth = sensor.rest, sensor.rough, sensor.smooth
    x, y, z = row.accel_x / G, row.accel_y / G, 0.0 if isnan(row.accel_z) else row.accel_z / G
    elapsed = row.time - sensor.time
    sensor.time = row.time
    if sensor.pace <= SLOWEST_PACE:
        motion.forward = motion.left = motion.horizontal = nan
    if elapsed > 0.9:
        sensor.since, sensor.calm_time, sensor.pace = row.time, row.time, inf
        _set(rest, x, y, z)
        _set(rough, x, y, z)
        _set(smooth, x, y, z)
        return False
    sensor.pace = elapsed if sensor.pace == inf else sensor.pace + 0.1 * (elapsed - sensor.pace)
    age = row.time - sensor.since

    share = elapsed / (SMOOTHING_S + elapsed)
    _approach(rough, x, y, z, share * HIGHEST / max(HIGHEST, _length(x - rough.x, y - rough.y, z - rough.z)))
    _approach(smooth, rough.x, rough.y, rough.z, share)
    if age < SETTLING_S:
        _approach(rest, x, y, z, elapsed / age)
        return False
    x, y, z = smooth.x - rest.x, smooth.y - rest.y, smooth.z - rest.z
    size = _length(x, y, z)
    pull = min(1.0, elapsed / min(age / 2, REST_S)) * REST_PULL / max(REST_PULL, size)
    _approach(rest, smooth.x, smooth.y, smooth.z, pull)

    gravity = _length(rest.x, rest.y, rest.z)
    if gravity > 0.5:
        up_x, up_y, up_z = rest.x / gravity, rest.y / gravity, rest.z / gravity
    else:
        up_x, up_y, up_z = tuning.up.x, tuning.up.y, tuning.up.z
    vertical = x * up_x + y * up_y + z * up_z
    x, y, z = x - vertical * up_x, y - vertical * up_y, z - vertical * up_z
    horizontal = _length(x, y, z)

    if gravity <= 0.5:  # the sensor removes it, and then a tilt does not show
        sensor.tilt_odds = -inf
    else:
        _test_for_tilt(vehicle, horizontal, vertical, elapsed)
    if _is_handled(vehicle, row, size, vertical):
        sensor.total_s = nan
        return False
    _set(sensor.total, sensor.total.x + x * elapsed, sensor.total.y + y * elapsed, sensor.total.z + z * elapsed)
    sensor.total_s += elapsed

    ahead_x, ahead_y, ahead_z = _ahead(vehicle.mounting, tuning)
    rise = ahead_x * up_x + ahead_y * up_y + ahead_z * up_z
    ahead_x, ahead_y, ahead_z = ahead_x - rise * up_x, ahead_y - rise * up_y, ahead_z - rise * up_z
    level = _length(ahead_x, ahead_y, ahead_z)
    if level < 0.5:
        motion.forward, motion.left, motion.horizontal = nan, nan, horizontal
        return True
    left = x * (up_y * ahead_z - up_z * ahead_y) + y * (up_z * ahead_x - up_x * ahead_z)
    left += z * (up_x * ahead_y - up_y * ahead_x)
    motion.forward = (x * ahead_x + y * ahead_y + z * ahead_z) / level
    motion.left, motion.horizontal = left / level, nan
    return True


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
        sensor.bounce += elapsed / memory_s * (vertical * vertical - sensor.bounce)
        if vehicle.manoeuvre.phase == IDLE:
            sensor.tilt_odds = 0.0


@kernel
def _is_handled(vehicle: Vehicle, row: Row, size: float, vertical: float) -> bool:
    """Whether the sensor is being tilted, jolted or spun. One that is left in a new position is learned again."""
    sensor, mounting = vehicle.accelerometer, vehicle.mounting
    tilted = sensor.tilt_odds > 0 and not is_confirmed(vehicle, row.time)
    spun = abs(row.yaw_rate) > SPIN
    if spun or abs(vertical) > JOLT:
        sensor.disturbed_time = row.time
    if size < CALM:
        sensor.calm_time = row.time
    disturbed = (tilted and sensor.tilt_odds > SURE) or row.time - sensor.disturbed_time < DISTURBED_S
    repositioned = (tilted or disturbed) and row.time - sensor.calm_time > MOVED_S
    if repositioned:
        sensor.time = -inf
    if repositioned or spun:
        _set(mounting.forward, 0.0, 0.0, 0.0)
        mounting.agreement = mounting.excitation = 0.0
    return disturbed or repositioned


@kernel
def _ahead(mounting: Mounting, tuning: Tuning) -> tuple[float, float, float]:
    """The vehicle's forward direction in the sensor's axes, or zeros while it is unknown."""
    forward, stated = mounting.forward, tuning.forward
    length = _length(forward.x, forward.y, forward.z)
    consistent = length > max(0.8 * mounting.agreement, 0.4 * mounting.excitation)
    if stated.x == stated.y == stated.z == 0 and consistent and mounting.excitation >= ENOUGH_EXCITATION:
        return forward.x / length, forward.y / length, forward.z / length
    return stated.x, stated.y, stated.z


@kernel
def learn_mounting(vehicle: Vehicle, forward: float, left: float) -> None:
    """Forward is where the sensor is pushed when the speed rises on a straight road. Called once a speed interval."""
    sensor, mounting = vehicle.accelerometer, vehicle.mounting
    total, known = sensor.total, mounting.forward
    if sensor.total_s > 0.5 and abs(forward) > 0.05 and not abs(left) > 0.05:
        _set(
            known,
            FORGETTING * known.x + forward * total.x,
            FORGETTING * known.y + forward * total.y,
            FORGETTING * known.z + forward * total.z,
        )
        mounting.agreement = FORGETTING * mounting.agreement + abs(forward) * _length(total.x, total.y, total.z)
        mounting.excitation = FORGETTING * mounting.excitation + forward * forward * sensor.total_s
    _set(total, 0.0, 0.0, 0.0)
    sensor.total_s = 0.0

"""Weighs a push that the accelerometer felt against what the vehicle's other sensors show."""

from math import isnan

from roadwatch.models.driving.manoeuvre_state import (
    ACCELERATE,
    BRAKE,
    CORNER,
    SWERVE,
    UNDIRECTED,
    Manoeuvre,
    Peaks,
)
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.slopes import STEERING_SPEED, latest, sideways
from roadwatch.models.driving.state import BY_GYROSCOPE, BY_HEADING, Vehicle

# Bits of `Manoeuvre.witnesses`.
ALONG, ACROSS = 1, 2  # some sensor would show a push of this direction

# Shares of the threshold. A receiver averages over a second or more, so it shows only part of a brief push.
LEAST_SHOWN = 0.35  # less is nothing
MEAN_NEEDED = 0.95  # of the two sensors
MOST_FELT = 1.3  # a harder push counts for no more, so that a knock and ordinary driving do not add up
LONGEST_SWERVE_S = 5.0


@kernel
def raise_peaks(peaks: Peaks, forward: float, left: float) -> None:
    """Either may be NaN."""
    if not isnan(forward):
        peaks.braking, peaks.acceleration = max(peaks.braking, -forward), max(peaks.acceleration, forward)
    if not isnan(left):
        peaks.left, peaks.right = max(peaks.left, left), max(peaks.right, -left)


@kernel
def _highest(peaks: Peaks) -> float:
    return max(peaks.braking, peaks.acceleration, peaks.left, peaks.right)


@kernel
def clear_peaks(peaks: Peaks) -> None:
    peaks.braking = peaks.acceleration = peaks.left = peaks.right = 0.0


@kernel
def hear_witnesses(vehicle: Vehicle) -> None:
    """Note what each sensor shows now, and which of them have lost track."""
    manoeuvre, speeds, headings = vehicle.manoeuvre, vehicle.speed_slope, vehicle.heading_slope
    forward, left = latest(speeds, vehicle.time), latest(headings, vehicle.time)
    turning = sideways(vehicle.accelerometer.turning, speeds.value)
    if isnan(forward):
        manoeuvre.witnesses = 0
        return
    # The heading needs an interval above the steering speed before it has a rate.
    too_slow = speeds.value - abs(forward) * 36 * speeds.span < STEERING_SPEED
    if isnan(left) and isnan(turning) and not too_slow:
        manoeuvre.witnesses &= ALONG
    raise_peaks(manoeuvre.shown, forward, left)
    raise_peaks(manoeuvre.turned, 0.0, turning)


@kernel
def is_witnessed(manoeuvre: Manoeuvre) -> bool:
    """Whether other sensors would have shown the manoeuvre, whichever of its possible kinds it is."""
    needed = ALONG | ACROSS if manoeuvre.kind == UNDIRECTED else ACROSS if manoeuvre.kind >= CORNER else ALONG
    return manoeuvre.witnesses & needed == needed


@kernel
def shows_nothing(manoeuvre: Manoeuvre) -> bool:
    strongest = max(_highest(manoeuvre.shown), _highest(manoeuvre.turned))
    return is_witnessed(manoeuvre) and strongest < LEAST_SHOWN * manoeuvre.threshold


@kernel
def confirm(vehicle: Vehicle, stated: bool) -> bool:
    """Give the manoeuvre the strongest kind that both the accelerometer and another sensor show, if there is one.

    With a `stated` forward axis, the setting and not the speed says which way is braking.
    """
    manoeuvre, limits = vehicle.manoeuvre, vehicle.profile
    felt, shown, turned, share = manoeuvre.felt, manoeuvre.shown, manoeuvre.turned, manoeuvre.share
    along = max(shown.braking, shown.acceleration)
    braking = _joint_peak(felt.braking, along if stated else shown.braking, share * limits.braking)
    rising = _joint_peak(felt.acceleration, along if stated else shown.acceleration, share * limits.acceleration)

    swerved, limit = has_reversed(vehicle), share * limits.cornering
    doubled = 2.0 if swerved else 1.0  # the two halves of a swerve partly cancel within a receiver's interval
    by_heading = _joint_peak(max(felt.left, felt.right), max(shown.left, shown.right) * doubled, limit)
    by_gyroscope = _joint_peak(max(felt.left, felt.right), max(turned.left, turned.right), limit)
    # A hand that turns the device turns its gyroscope too, so that does not outvote a heading that runs straight.
    headless = isnan(latest(vehicle.heading_slope, vehicle.time)) and vehicle.speed_slope.value >= STEERING_SPEED
    believed = (headless or swerved) and vehicle.accelerometer.tilt_odds < 0
    cornering = max(by_heading, by_gyroscope * believed)

    kind, peak, limit, agreed = UNDIRECTED, 0.0, 1.0, 0
    if braking > 0:
        kind, peak, limit = BRAKE, braking, limits.braking
        agreed = vehicle.motion.agreed * (shown.braking >= shown.acceleration or not stated)
    if rising / limits.acceleration > peak / limit:
        kind, peak, limit = ACCELERATE, rising, limits.acceleration
        agreed = vehicle.motion.agreed * (shown.acceleration >= shown.braking or not stated)
    if cornering / limits.cornering > peak / limit:
        kind, peak, limit = SWERVE if swerved else CORNER, cornering, limits.cornering
        agreed = BY_HEADING * (by_heading > 0) | BY_GYROSCOPE * (by_gyroscope > 0)
    if kind == UNDIRECTED:
        return False
    manoeuvre.kind, manoeuvre.peak, manoeuvre.threshold = kind, peak, share * limit
    manoeuvre.agreed |= agreed
    return True


@kernel
def _joint_peak(felt: float, shown: float, threshold: float) -> float:
    """The size of a push that two sensors together show to be harsh, or else zero."""
    mean = (min(felt, MOST_FELT * threshold) + min(shown, MOST_FELT * threshold)) / 2
    peak = max(felt, min(shown, threshold))  # on a rough road, little of what was felt is certain
    return peak if mean >= MEAN_NEEDED * threshold and peak >= threshold else 0.0


@kernel
def has_reversed(vehicle: Vehicle) -> bool:
    """Whether a sideways push has gone both ways. Until the mounting is known, the heading tells."""
    manoeuvre = vehicle.manoeuvre
    if not isnan(manoeuvre.left):
        return manoeuvre.reversed_time >= manoeuvre.start - 1
    both_ways = max(
        min(manoeuvre.shown.left, manoeuvre.shown.right), min(manoeuvre.turned.left, manoeuvre.turned.right)
    )
    brief = manoeuvre.end - manoeuvre.start <= LONGEST_SWERVE_S
    return brief and both_ways >= LEAST_SHOWN * manoeuvre.share * vehicle.profile.cornering

"""Learns how the accelerometer sits in the vehicle, by regressing its reading on what the receiver shows.

The reading is `ahead * forward + leftward * left` plus noise, so changes of speed show `ahead`, and bends show
`leftward`. If up is known, either gives the other. If it is not, the two together give it.
"""

from math import isnan, sqrt

from roadwatch.models.driving.manoeuvre_state import Comparison, Mounting
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.slopes import latest, sideways
from roadwatch.models.driving.state import Vehicle
from roadwatch.models.driving.vectors import (
    ZERO,
    Triple,
    across,
    approach,
    cross,
    dot,
    get,
    length,
    plus,
    put,
    scaled,
    unit,
)

RECENT_S = 2.0  # both accelerations are smoothed over this long, so that a receiver's lag hardly matters
USUAL_S = 60.0  # what lasts this long is bias, or the road's slope
MEMORY_S = 600.0
ENOUGH_EXCITATION = 0.04  # g² s: one ordinary start, or one motorway bend
LEAST_GAIN = 0.3  # a phone that removes gravity also removes part of a long push, and so does a banked road
WIDEST_ERROR = 0.2  # radians: the standard error at which a direction counts as known
FIT_MEMORY = 0.3  # g² s
WORST_FIT = 0.6


@kernel
def learn_mounting(vehicle: Vehicle) -> None:
    """Call it when the speed's slope has a new interval."""
    sensor, mounting, slope = vehicle.accelerometer, vehicle.mounting, vehicle.speed_slope
    total, seconds = get(sensor.total), sensor.total_s
    put(sensor.total, ZERO)
    sensor.total_s = 0.0
    if not seconds > 0.5 or isnan(slope.rate):
        return
    left = latest(vehicle.heading_slope, vehicle.time)
    if isnan(left):
        left = 0.0 if isnan(sensor.turning) else sideways(sensor.turning, slope.value)

    recent, usual = mounting.recent, mounting.usual
    # A receiver is about an interval late.
    _follow(recent, get(mounting.previous), slope.rate, left, slope.span / (RECENT_S + slope.span))
    put(mounting.previous, scaled(total, 1 / seconds))
    share = slope.span / (min(mounting.seconds, USUAL_S) + slope.span)
    _follow(usual, get(recent.sensed), recent.forward, recent.left, share)
    sensed = plus(get(recent.sensed), get(usual.sensed), -1.0)
    forward, left = recent.forward - usual.forward, recent.left - usual.left

    _check_fit(mounting, get(sensor.up), sensed, forward, left, slope.span)
    _add(mounting, sensed, forward, left, slope.span)
    if sensor.has_gravity or length(get(sensor.up)) > length(get(mounting.up)) + 0.5:  # up is not a learned one
        _solve_about(mounting, get(sensor.up))
    else:
        _solve_freely(mounting)


@kernel
def forget_mounting(mounting: Mounting) -> None:
    put(mounting.ahead, ZERO)
    put(mounting.up, ZERO)
    put(mounting.forward, ZERO)
    put(mounting.left, ZERO)
    mounting.seconds = mounting.excitation = mounting.left_excitation = mounting.overlap = mounting.power = 0.0
    mounting.fit = 1.0


@kernel
def _follow(mean: Comparison, sensed: Triple, forward: float, left: float, share: float) -> None:
    approach(mean.sensed, sensed, share)
    mean.forward += share * (forward - mean.forward)
    mean.left += share * (left - mean.left)


@kernel
def _check_fit(mounting: Mounting, up: Triple, sensed: Triple, forward: float, left: float, seconds: float) -> None:
    """Gravity does not show every move of the sensor. After one, pushes stop pointing where they are expected."""
    ahead = get(mounting.ahead)
    expected = plus(scaled(ahead, forward), cross(up, ahead), left)
    weight = min(1.0, dot(expected, expected) * seconds / FIT_MEMORY)
    mounting.fit += weight * (dot(unit(expected), unit(sensed)) - mounting.fit)
    if mounting.fit < WORST_FIT:
        forget_mounting(mounting)


@kernel
def _add(mounting: Mounting, sensed: Triple, forward: float, left: float, seconds: float) -> None:
    kept = 1 - seconds / MEMORY_S
    put(mounting.forward, plus(scaled(get(mounting.forward), kept), sensed, forward * seconds))
    put(mounting.left, plus(scaled(get(mounting.left), kept), sensed, left * seconds))
    mounting.seconds = kept * mounting.seconds + seconds
    mounting.excitation = kept * mounting.excitation + forward * forward * seconds
    mounting.left_excitation = kept * mounting.left_excitation + left * left * seconds
    mounting.overlap = kept * mounting.overlap + forward * left * seconds
    mounting.power = kept * mounting.power + dot(sensed, sensed) * seconds


@kernel
def _solve_about(mounting: Mounting, up: Triple) -> None:
    """With up known, only the angle about it is left to find."""
    excitation = mounting.excitation + mounting.left_excitation
    products = plus(across(get(mounting.forward), up), cross(get(mounting.left), up), 1.0)
    ahead = scaled(products, 1 / max(excitation, 1e-9))
    if _is_known(mounting, ahead, excitation, dot(ahead, products)):
        put(mounting.ahead, unit(ahead))


@kernel
def _solve_freely(mounting: Mounting) -> None:
    """Least squares for both directions. The small additions keep it solvable on a road with no bend."""
    forwards, lefts, overlap = mounting.excitation + 1e-4, mounting.left_excitation + 1e-4, mounting.overlap
    by_forward, by_left = get(mounting.forward), get(mounting.left)
    # What each has that the other does not share:
    own_forwards, own_lefts = forwards - overlap * overlap / lefts, lefts - overlap * overlap / forwards
    ahead = scaled(plus(by_forward, by_left, -overlap / lefts), 1 / own_forwards)
    leftward = scaled(plus(by_left, by_forward, -overlap / forwards), 1 / own_lefts)
    explained = dot(ahead, by_forward) + dot(leftward, by_left)
    if _is_known(mounting, ahead, own_forwards, explained):
        put(mounting.ahead, unit(ahead))
        up = cross(unit(ahead), unit(leftward))
        if _is_known(mounting, leftward, own_lefts, explained) and length(up) > 0.9:
            put(mounting.up, unit(up))


@kernel
def _is_known(mounting: Mounting, direction: Triple, excitation: float, explained: float) -> bool:
    """Whether a fitted direction has a believable length and a small standard error."""
    gain = length(direction)
    if excitation < ENOUGH_EXCITATION or gain < LEAST_GAIN:
        return False
    noise = max(mounting.power - explained, 0.0) / mounting.seconds / 2  # on each of two axes
    return sqrt(noise * 2 * RECENT_S / excitation) < WIDEST_ERROR * gain

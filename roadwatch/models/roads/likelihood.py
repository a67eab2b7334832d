"""How well a candidate follows from a hypothesis, and where on its segment the vehicle would then be.

A receiver's error wanders slowly, so a hypothesis carries the error that it implies, and the next reading should show
much the same. Each pair is one step of a Kalman filter on the place along the road, cut off at the segment's ends.
So a turn reveals the error along the road, and a steady offset towards a parallel road counts once, not every second.
"""

from math import exp, pi, sqrt
from typing import Any

from roadwatch.models.roads.compiling import inlined, shared
from roadwatch.models.roads.movement import LEAP_SD, LEAP_SHARE, POSITION_SD, Movement

_CORNER_SD = 3.0  # m, by which a right-angled turn is shorter or longer than the map draws it
_FAR_OUT = 4.0  # standard deviations
_NEGLIGIBLE = 30.0  # as a sum of squared standard deviations


@inlined
def follow(belief: Any, candidate: Any, movement: Movement, route: float, prior: float, least: float) -> float:
    """Add to the candidate the case that it follows `belief` by `route` metres to its foot. Returns that weight.

    A case that could not weigh as much as `least` is passed over.
    """
    cosine = belief.east * candidate.east + belief.north * candidate.north
    overshoot, variance = movement.driven - route, movement.driven_variance + _CORNER_SD**2 * (1 - cosine)
    memory, steady, leap, weight = movement.memory, movement.error_variance, movement.leap_chance, 0.0
    least *= 2 * pi
    is_in_reach = max(candidate.low - overshoot, overshoot - candidate.high, 0.0) ** 2 < _FAR_OUT**2 * (
        variance + belief.variance
    )
    if is_in_reach and prior > least * steady:
        weight += _add_case(belief, candidate, overshoot, variance, memory, steady, prior * (1 - leap))
    if is_in_reach and prior * leap > max(least, weight / 10) * LEAP_SD**2:
        weight += _add_case(belief, candidate, overshoot, variance, memory / 2, LEAP_SD**2, prior * leap)
    if overshoot**2 > 4 * (variance + steady):
        # The speeds mislead: they were stale, or the vehicle stopped between the readings.
        misled = min(0.0005 * movement.seconds**2, 0.2)
        variance += (0.5 * max(movement.driven, movement.straight)) ** 2
        if prior * misled > least * sqrt(steady * variance):
            weight += _add_case(belief, candidate, overshoot, variance, memory, steady, prior * misled)
    return weight


@inlined
def begin(candidate: Any, prior: float) -> float:
    """Add the case that nothing is known of where the vehicle came from. Returns that weight."""
    weight = 0.0
    for share, deviation in ((1 - LEAP_SHARE, POSITION_SD), (LEAP_SHARE, LEAP_SD)):
        density = exp(-0.5 * (candidate.left / deviation) ** 2) / (sqrt(2 * pi) * deviation)
        weight += _add_within_segment(candidate, prior * share * density, 0.0, deviation)
    return weight


@shared
def _add_case(
    belief: Any, candidate: Any, overshoot: float, driven_variance: float, memory: float, variance: float, prior: float
) -> float:
    # What is left unexplained across the road and along it, and how each depends on where the vehicle really was.
    across = candidate.left - memory * (belief.error_north * candidate.east - belief.error_east * candidate.north)
    along = -overshoot - memory * (belief.error_east * candidate.east + belief.error_north * candidate.north)
    across_slope = -memory * (belief.north * candidate.east - belief.east * candidate.north)
    along_slope = 1 - memory * (belief.east * candidate.east + belief.north * candidate.north)
    across_trust, along_trust = 1 / variance, 1 / (variance + driven_variance)

    doubt = belief.variance / (1 + belief.variance * (across_slope**2 * across_trust + along_slope**2 * along_trust))
    pull = across_slope * across * across_trust + along_slope * along * along_trust
    misfit = across**2 * across_trust + along**2 * along_trust - pull**2 * doubt
    if misfit > _NEGLIGIBLE:
        return 0.0
    gain = driven_variance * along_trust
    carried = 1 - gain * along_slope
    shift = overshoot + gain * along + carried * pull * doubt
    shift_variance = carried**2 * doubt + gain * variance
    if max(candidate.low - shift, shift - candidate.high, 0.0) ** 2 > _FAR_OUT**2 * shift_variance:
        return 0.0
    density = exp(-misfit / 2) * sqrt(across_trust * along_trust * doubt / belief.variance) / (2 * pi)
    return _add_within_segment(candidate, prior * density, shift, sqrt(shift_variance))


@inlined
def _add_within_segment(candidate: Any, weight: float, mean: float, deviation: float) -> float:
    """Add the part of a normal distribution of places that lies on the candidate's segment."""
    low, high = (candidate.low - mean) / deviation, (candidate.high - mean) / deviation
    (low_density, below_low), (high_density, below_high) = _normal(low), _normal(high)
    share, lean = below_high - below_low, low_density - high_density
    if share < 1e-5:
        return 0.0
    spread = share + low * low_density - high * high_density
    candidate.weight += weight * share
    candidate.shift += weight * (mean * share + deviation * lean)
    candidate.shift_squared += weight * (mean**2 * share + 2 * mean * deviation * lean + deviation**2 * spread)
    return weight * share


@inlined
def _normal(z: float) -> tuple[float, float]:
    """The standard normal density, and its integral up to `z` within 1e-7 (Abramowitz and Stegun, 26.2.17)."""
    if abs(z) > _FAR_OUT:
        return 0.0, 1.0 if z > 0 else 0.0
    density, t = exp(-z * z / 2) / sqrt(2 * pi), 1 / (1 + 0.2316419 * abs(z))
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return density, 1 - tail if z > 0 else tail

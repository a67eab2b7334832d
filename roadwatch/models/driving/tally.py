"""In town, one leg of a slow tracker says little of its speed. The sum of many shows a wrong unit."""

from math import sqrt

from roadwatch.models.driving.motion_state import Leg, Tally
from roadwatch.models.driving.records import kernel

KEPT = 0.96  # the share of the sums that each leg leaves
CORNERS = 1.1  # how much longer than the leg a way with bends usually is
LEAST_LEGS = 6
LEAST_STRAIGHT = 0.2  # with a smaller share of straight legs, the road may wind enough to explain a high speed
HIGH, LOW = 1.4, 0.78  # ratios of the speeds to the legs, between those of a sound sensor and of the nearest wrong unit
STANDARD_ERRORS = 2.0


@kernel
def is_biased(tally: Tally, mean: float, leg: Leg) -> bool:
    """Take a leg, with the mean of the speeds that were reported on it."""
    shown = leg.speed if leg.is_straight else CORNERS * leg.speed
    error = mean - shown * (tally.claimed / tally.shown if tally.shown > 0 else 1.0)
    tally.legs, tally.straight = KEPT * tally.legs + 1, KEPT * tally.straight + leg.is_straight
    tally.claimed, tally.shown = KEPT * tally.claimed + mean, KEPT * tally.shown + shown
    tally.variance = KEPT**2 * tally.variance + error * error
    if tally.is_biased:
        tally.is_biased = not LOW * tally.shown <= tally.claimed <= HIGH * tally.shown
    elif tally.legs >= LEAST_LEGS:
        margin = STANDARD_ERRORS * sqrt(tally.variance)
        is_high = tally.claimed - margin > HIGH * tally.shown and tally.straight >= LEAST_STRAIGHT * tally.legs
        tally.is_biased = is_high or tally.claimed + margin < LOW * tally.shown
    return tally.is_biased


@kernel
def note_burst(tally: Tally) -> None:
    """Many trackers also report in each bend, where the vehicle is slow. So their speeds are right to fall short."""
    if not tally.is_biased:
        tally.claimed = max(tally.claimed, tally.shown)

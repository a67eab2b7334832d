"""What the detectors of manoeuvres remember. Times are epoch seconds, -inf for never, and accelerations are g."""
# ruff: noqa: RUF009 - `part` makes fields with default factories

from dataclasses import dataclass
from math import inf, nan

from roadwatch.models.driving.records import part


@dataclass
class Vector:
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0


@dataclass
class Slope:
    """The rate of change of speed or heading over its last two intervals."""

    value: float = nan
    time: float = -inf
    rate: float = nan
    span: float = 0.0
    rate_before: float = nan
    span_before: float = 0.0


@dataclass
class Mounting:
    """Sums for regressing the sensor's horizontal reading on the change of speed."""

    forward: Vector = part(Vector)
    agreement: float = 0.0  # what the length of `forward` would be if every interval pointed the same way
    excitation: float = 0.0


@dataclass
class Accelerometer:
    time: float = -inf
    pace: float = inf  # the usual seconds between samples
    since: float = -inf  # when it began to learn `rest`
    rest: Vector = part(Vector)  # gravity and bias
    rough: Vector = part(Vector)  # the two stages of the low-pass filter
    smooth: Vector = part(Vector)
    total: Vector = part(Vector)  # the horizontal reading, summed over the speed's present interval
    total_s: float = 0.0
    bounce: float = 0.0  # the mean square of the smoothed vertical reading, between pushes
    tilt_odds: float = 0.0  # the log of the odds that the present push is a tilt
    calm_time: float = -inf
    disturbed_time: float = -inf


@dataclass
class Manoeuvre:
    forward: float = nan
    left: float = nan
    horizontal: float = nan  # only while the mounting is unknown
    phase: int = 0
    kind: int = 0  # in `kinds.MANOEUVRES`
    sensed: bool = False  # by the accelerometer
    doubted: bool = False  # as far as is known yet, it is more likely a tilt
    start: float = -inf
    crossed: float = -inf  # when it was first seen over the threshold
    end: float = -inf
    peak: float = 0.0
    threshold: float = inf
    side: float = 0.0  # the last strong sideways acceleration
    side_time: float = -inf
    reversed_time: float = -inf  # when that last changed its sign

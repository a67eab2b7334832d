"""What the detectors of manoeuvres remember. Times are epoch seconds, -inf for never, and accelerations are g."""
# ruff: noqa: RUF009 - `part` makes fields with default factories

from dataclasses import dataclass
from math import inf, nan

from roadwatch.models.driving.records import part

UNDIRECTED, BRAKE, ACCELERATE, CORNER, SWERVE = range(5)  # as in `kinds.MANOEUVRES`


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
    step: float = 0.0  # the change of rate between the two intervals before the last
    scatter: float = 0.0  # the usual such change before that


@dataclass
class Comparison:
    """One acceleration, in the sensor's axes and as the receiver shows it."""

    sensed: Vector = part(Vector)
    forward: float = 0.0
    left: float = 0.0


@dataclass
class Mounting:
    """The vehicle's directions in the sensor's axes, and the regression that finds them."""

    ahead: Vector = part(Vector)  # unit vectors, or zeros while unknown
    up: Vector = part(Vector)  # learned only for a sensor that removes gravity
    fit: float = 1.0  # the recent cosine between the two accelerations, by this mounting
    previous: Vector = part(Vector)  # the mean push in the interval before this one
    recent: Comparison = part(Comparison)  # means over seconds, and over a minute
    usual: Comparison = part(Comparison)
    # Sums over time of products of `recent - usual`:
    seconds: float = 0.0
    forward: Vector = part(Vector)  # sensed * forward
    left: Vector = part(Vector)  # sensed * left
    excitation: float = 0.0  # forward * forward
    left_excitation: float = 0.0  # left * left
    overlap: float = 0.0  # forward * left
    power: float = 0.0  # sensed * sensed


@dataclass
class Accelerometer:
    time: float = -inf
    pace: float = inf  # the usual seconds between samples
    since: float = -inf  # when it began to learn `rest`; never, if there is no accelerometer
    rest: Vector = part(Vector)  # gravity and bias
    rest_s: float = 2.0  # how long a mean `rest` is
    up: Vector = part(Vector)  # a unit vector, or zeros while unknown
    has_gravity: bool = False
    rough: Vector = part(Vector)  # the two stages of the low-pass filter
    smooth: Vector = part(Vector)
    push: Vector = part(Vector)  # `smooth` without `rest`, and without its vertical part if `up` is known
    slow: Vector = part(Vector)  # the mean of `push` over the last few seconds
    total: Vector = part(Vector)  # `push`, summed over the speed's present interval
    total_s: float = 0.0
    turning: float = nan  # the gyroscope's smoothed rate about `up`, in degrees a second to the left
    shake: float = 0.0  # the mean square of the vibration that passes the filter, on one axis
    shake_along: float = 0.0  # the same in the direction of the push
    bounce: float = 0.0  # the mean square of the smoothed vertical reading, between pushes
    tilt_odds: float = 0.0  # the log of the odds that the present push is a tilt
    calm_time: float = -inf  # when it last seemed to sit as it did
    disturbed_time: float = -inf
    handled_time: float = -inf  # when a sample was last not to be trusted
    felt_time: float = -inf  # when it last showed a good part of a harsh push
    sample_sum: float = nan  # of the last sample's axes, and when that last changed
    changed_time: float = inf


@dataclass
class Peaks:
    """The strongest acceleration each way since a manoeuvre began."""

    braking: float = 0.0
    acceleration: float = 0.0
    left: float = 0.0
    right: float = 0.0


@dataclass
class Manoeuvre:
    forward: float = nan
    left: float = nan
    horizontal: float = nan  # what is not known to be either
    phase: int = 0
    kind: int = UNDIRECTED
    sensed: bool = False  # by the accelerometer
    evident: bool = False  # clear enough to warn the driver, though other sensors have yet to bear it out
    doubted: bool = False  # it is dropped if it ends now
    start: float = -inf
    crossed: float = -inf  # when it was first seen over the threshold
    end: float = -inf
    stirred: float = -inf  # when it last showed a good part of the threshold
    peak_time: float = -inf
    unseen_since: float = -inf  # since when it has pushed with no other sensor showing anything
    speed: float = nan  # km/h, at the start
    share: float = 1.0  # of the class's thresholds, at that speed
    peak: float = 0.0
    threshold: float = inf
    direction: Vector = part(Vector)  # of the first push, in the sensor's axes
    felt: Peaks = part(Peaks)  # by the accelerometer; a push of unknown direction counts every way that it may be
    shown: Peaks = part(Peaks)  # by speed and heading
    turned: Peaks = part(Peaks)  # by the gyroscope and the speed
    witnesses: int = 0  # the bits of the other sensors that have followed it without a gap
    agreed: int = 0  # the bits of the sensors that bear it out
    side: float = 0.0  # the last strong sideways acceleration
    side_time: float = -inf
    reversed_time: float = -inf  # when that last changed its sign


@dataclass
class Crash:
    # The shock that is being measured:
    shock_time: float = -inf
    before: Vector = part(Vector)  # the smoothed reading
    impulse: Vector = part(Vector)  # g s
    samples: int = 0
    hardest: float = 0.0
    moving: float = 0.0  # km/h, before it
    fall_time: float = -inf  # when the sensor was last falling freely
    # The shock that waits for a stop:
    time: float = -inf
    deadline: float = -inf
    speed: float = nan  # km/h, before it
    peak: float = 0.0
    checked: float = -inf  # when the speed was last compared, and what it was
    checked_speed: float = nan
    abrupt: bool = False  # the vehicle has lost speed as no ordinary stop does
    stopped: float = inf  # since when the vehicle has stood
    agreed: int = 0
    excused_until: float = -inf  # what the vehicle does between the shock and its stop is not the driver's doing

"""What the detectors read and remember. Times are epoch seconds, speeds km/h, distances metres, accelerations g."""
# ruff: noqa: RUF009 - `array` and `part` make fields with default factories

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from roadwatch.models.driving.records import array, part
from roadwatch.models.driving.settings import GAUGES, MAX_CONDITIONS, MAX_RULES
from roadwatch.telemetry.readings import Column

G = 9.80665
KMH_PER_G_SECOND = 3.6 * G
ROLLING = 3.0  # km/h; a parked receiver shows less
NEVER = -inf
NOBODY = -1
LONGEST_GAP = 120.0
TRACE_LENGTH = 64
IDLE, PENDING, OPEN = range(3)  # the phases of an episode
FROM_ROAD, FROM_ZONE, FROM_FLEET = range(3)  # the sources of a speed limit, as in `kinds.LIMIT_SOURCES`

SPEED, RPM, FUEL, IGNITION, ENGINE = map(GAUGES.index, ("speed", "rpm", "fuel_level", "ignition", "engine"))
GAUGE_COUNT = len(GAUGES)

# The parts of the score, as bits, in the order of `score.PARTS`. The first four are also `TRACKER_ALARMS`.
BRAKING, ACCELERATION, CORNERING, SPEEDING, COLLISION, CARE = (1 << place for place in range(6))

MANOEUVRE_OPENED, MANOEUVRE_CLOSED, SPEEDING_OPENED, SPEEDING_WORSENED, SPEEDING_CLOSED = range(5)
RULE_OPENED, RULE_CLOSED, RULE_FOLLOWED, ADAS_ALERT, TRACKER_ALARM = range(5, 10)
SIGNAL_COUNT = 10


@dataclass
class Row:
    """One reading. The checks blank what they do not believe, so the detectors after them never see it."""

    time: float = nan
    lat: float = nan
    lon: float = nan
    accuracy: float = nan
    speed: float = nan
    heading: float = nan
    speed_limit: float = nan
    accel_x: float = nan
    accel_y: float = nan
    accel_z: float = nan
    yaw_rate: float = nan
    gauges: Column = array(GAUGE_COUNT, nan)
    has_gauges: bool = False
    driver: int = NOBODY  # names are numbered
    area: int = NOBODY
    adas_alert: int = NOBODY
    alarm: int = 0  # a part's bit
    detected: bool = False
    now: float = nan
    lane: int = 0
    device: int = 0


@dataclass
class Tuning:
    """The settings as numbers."""

    fleet_limit: float = inf
    speeding_margin: float = 0.0
    speeding_critical: float = 0.0
    speeding_for_s: float = 0.0
    trip_gap_s: float = 0.0
    late_after_s: float = 0.0
    ice_warning_m: float = 0.0
    ice_speed: float = 0.0
    device_alarms: int = 0
    forward: Column = array(3, 0.0)  # all zero when it is to be learned
    up: Column = array(3, 0.0)
    rule_count: int = 0
    seconds: Column = array((MAX_RULES, 3), 0.0)  # for, clear, within
    condition_count: Column = array((MAX_RULES, 2), 0, np.int64)  # when, then
    gauge: Column = array((MAX_RULES, 2, MAX_CONDITIONS), 0, np.int64)
    bounds: Column = array((MAX_RULES, 2, MAX_CONDITIONS, 2), 0.0)  # lowest and highest, inclusive


@dataclass
class Thresholds:
    braking: float = inf
    acceleration: float = inf
    cornering: float = inf
    top_speed: float = inf


@dataclass
class Fix:
    """The last position and speed that were believed."""

    lat: float = nan
    lon: float = nan
    time: float = NEVER
    speed: float = nan
    speed_time: float = NEVER
    claimed_speed: float = nan  # believed or not
    rolling_time: float = NEVER
    pace: float = nan  # the usual seconds between readings of either
    usual_gap: float = LONGEST_GAP  # the same weighted by time, so that a tracker's bursts in bends hardly count
    agreed: int = 0  # positions that have agreed with the one before
    jumps: int = 0  # positions refused in a row
    anchor_lat: float = nan  # where distance was last counted to
    anchor_lon: float = nan
    anchor_time: float = NEVER
    rolled: float = 0.0  # by the speedometer since then
    run: float = 0.0  # by the speedometer since the vehicle last stood
    moved: float = 0.0  # the distance that this reading adds
    placed: bool = False  # this reading moved the anchor
    east: float = 0.0  # the direction of the last move, as a unit vector
    north: float = 0.0


@dataclass
class Slope:
    """The rate of change of speed or heading over its last two intervals."""

    value: float = nan
    time: float = NEVER
    rate: float = nan
    span: float = 0.0
    rate_before: float = nan
    span_before: float = 0.0


@dataclass
class Refresh:
    """How often the speed really changes, which can be less often than it is reported."""

    seconds: float = 0.0
    seen: int = 0
    changed: float = NEVER


@dataclass
class Vector:
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0


@dataclass
class Mounting:
    """Sums for regressing the sensor's horizontal reading on the change of speed."""

    forward: Vector = part(Vector)
    agreement: float = 0.0  # what the length of `forward` would be if every interval pointed the same way
    excitation: float = 0.0


@dataclass
class Accelerometer:
    time: float = NEVER
    pace: float = inf
    since: float = NEVER  # when it began to learn `rest`
    rest: Vector = part(Vector)  # gravity and bias
    rough: Vector = part(Vector)  # the two stages of the low-pass filter
    smooth: Vector = part(Vector)
    total: Vector = part(Vector)  # the horizontal reading, summed over the speed's present interval
    total_s: float = 0.0
    bounce: float = 0.0  # the mean square of the smoothed vertical reading, between pushes
    sag: float = 0.0  # the log of the odds that the present push is a tilt
    calm_time: float = NEVER
    disturbed_time: float = NEVER


@dataclass
class Manoeuvre:
    forward: float = nan
    left: float = nan
    horizontal: float = nan  # only while the mounting is unknown
    phase: int = 0
    kind: int = 0  # in `kinds.MANOEUVRES`
    sensed: bool = False  # by the accelerometer
    doubted: bool = False  # as far as is known yet, it is more likely a tilt
    start: float = NEVER
    crossed: float = NEVER
    end: float = NEVER
    peak: float = 0.0
    threshold: float = inf
    side: float = 0.0
    side_time: float = NEVER
    reversed_time: float = NEVER


@dataclass
class Speeding:
    road_limit: float = inf
    road_time: float = NEVER
    zone: int = NOBODY  # the name of the zone that the vehicle is in
    zone_limit: float = inf
    limit: float = inf  # in force
    next_limit: float = inf
    next_since: float = NEVER
    limit_source: int = FROM_ROAD  # of the higher of those two limits
    limit_zone: int = NOBODY
    phase: int = 0
    start: float = NEVER
    end: float = NEVER
    excess_before: float = 0.0
    peak: float = 0.0
    peak_limit: float = 0.0
    peak_source: int = FROM_ROAD  # of `peak_limit`; kept, since the settings can change before the episode ends
    peak_zone: int = NOBODY
    critical: bool = False


@dataclass
class Rules:
    active: int = 0  # bits: the conditions hold, or did until a moment ago
    open: int = 0  # bits
    gauges: Column = array(GAUGE_COUNT, nan)
    gauge_times: Column = array(GAUGE_COUNT, NEVER)
    times: Column = array((MAX_RULES, 2), NEVER)  # when the conditions first and last held


@dataclass
class Vehicle:
    time: float = NEVER
    leap: float = nan  # a time that waits for a second reading to confirm it
    unbroken_since: float = NEVER
    driver: int = NOBODY
    driver_time: float = NEVER
    last_alarm: int = 0
    last_was_adas: bool = False
    own_alarms: int = 0  # the parts for which the device has raised alarms itself
    trace_count: int = 0
    traced: float = NEVER
    thresholds: Thresholds = part(Thresholds)
    fix: Fix = part(Fix)
    refresh: Refresh = part(Refresh)
    speed_slope: Slope = part(Slope)
    heading_slope: Slope = part(Slope)
    manoeuvre: Manoeuvre = part(Manoeuvre)
    speeding: Speeding = part(Speeding)
    accelerometer: Accelerometer = part(Accelerometer)
    mounting: Mounting = part(Mounting)
    rules: Rules = part(Rules)
    trace_times: Column = array(TRACE_LENGTH, NEVER)
    trace: Column = array((TRACE_LENGTH, 4), nan, np.float32)  # speed, forward, left, horizontal


Sink = Callable[[int, int, Vehicle], None]


def report(sink: Sink, signal: int, subject: int, vehicle: Vehicle) -> None:
    """Hand out the vehicle's state as it is at this moment. Compiled code queues a copy instead."""
    sink(signal, subject, vehicle)

"""What the detectors read and remember. Times are epoch seconds, speeds km/h, distances metres, accelerations g."""
# ruff: noqa: RUF009 - `array` and `part` make fields with default factories

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from math import inf, nan

import numpy as np

from roadwatch.models.driving.manoeuvre_state import Accelerometer, Crash, Manoeuvre, Mounting, Slope, Vector
from roadwatch.models.driving.motion_state import Motion
from roadwatch.models.driving.records import array, part
from roadwatch.models.driving.road_state import NO_WAY, Road
from roadwatch.models.driving.settings import GAUGES, MAX_CONDITIONS, MAX_RULES
from roadwatch.telemetry.readings import Column

G = 9.80665
KMH_PER_G_SECOND = 3.6 * G
ROLLING = 3.0  # km/h; a parked receiver shows less
NEVER = -inf
NOBODY = -1  # no name, track or shift
LONGEST_GAP = 120.0  # the slowest tracker that is allowed for
LONGEST_INTERVAL = 2.5  # a manoeuvre can hide between speeds or headings that are further apart
TRACE_LENGTH = 64
IDLE, PENDING, OPEN = range(3)  # the phases of an episode
# The sources of a speed limit, as in `kinds.LIMIT_SOURCES`. The road's is the one that the reading itself gives.
FROM_ROAD, FROM_ZONE, FROM_FLEET, FROM_MAP, FROM_DEFAULT, FROM_CORRECTION = range(6)

SPEED, RPM, FUEL, IGNITION, ENGINE = map(GAUGES.index, ("speed", "rpm", "fuel_level", "ignition", "engine"))
GAUGE_COUNT = len(GAUGES)

# The parts of the score, as bits, in the order of `score.PARTS`. The first four are also `TRACKER_ALARMS`.
BRAKING, ACCELERATION, CORNERING, SPEEDING, COLLISION, CARE = (1 << place for place in range(6))

# How the vehicle moves. A walk is that of the person who has taken the device along.
UNKNOWN, DRIVEN, CARRIED, PARKED, WALKED, NO_FIX = range(6)

# The sensors, as bits, in the order of `kinds.SENSORS`.
BY_POSITIONS, BY_GPS_SPEED, BY_HEADING, BY_WHEEL_SPEED = (1 << place for place in range(4))
BY_ACCELEROMETER, BY_GYROSCOPE, BY_ENGINE, BY_TRACKER = (1 << place for place in range(4, 8))


class Signal(IntEnum):
    """What a kernel can `report`. The comments say what the report's `subject` is."""

    MANOEUVRE = auto()
    SPEEDING = auto()
    RULE = auto()  # the rule's number
    ADAS_ALERT = auto()  # the number of its type's name
    TRACKER_ALARM = auto()  # its part's bit
    CRASH = auto()
    TOWING = auto()
    SENSOR_FAULT = auto()  # the place of its field in `sensor_faults.FIELDS`
    # Only in the worker:
    TRIP_BEGAN = auto()
    STINT_ENDED = auto()  # with `ended`, so did the trip
    ICE_AHEAD = auto()  # the hazard's number
    TOO_FAST = auto()  # the hazard's number


@dataclass
class Row:
    """One reading. The reconcile stage blanks what it does not believe, so the detectors never see it."""

    time: float = nan
    lat: float = nan
    lon: float = nan
    accuracy: float = nan
    speed: float = nan
    wheel_speed: float = nan
    heading: float = nan
    speed_limit: float = nan
    accel_x: float = nan
    accel_y: float = nan
    accel_z: float = nan
    yaw_rate: float = nan
    gauges: Column = array(GAUGE_COUNT, nan)
    has_gauges: bool = False
    driver: int = NOBODY  # these three are numbers from `inputs.Names`
    area: int = NOBODY
    adas_alert: int = NOBODY
    alarm: int = 0  # a part's bit
    detected: bool = False  # the device ran the detectors itself
    now: float = nan  # the worker's clock at its arrival
    lane: int = 0
    device: int = 0
    is_repeat: bool = False  # its time has been counted already
    # Set by the worker's matcher, where it finds a road. See `road_state.Road`.
    way_id: int = NO_WAY
    confidence: float = 0.0
    road_kind: int = NOBODY
    in_tunnel: bool = False
    on_ferry: bool = False
    map_limit: float = nan
    map_limit_source: int = FROM_MAP
    road_metres: float = nan  # from the position before
    arc: int = NOBODY
    along: float = 0.0
    road_lat: float = nan
    road_lon: float = nan
    # Set by the reconcile stage:
    rostered: int = NOBODY  # the driver on shift
    outage_s: float = 0.0  # for this device, a longer gap between readings is an outage
    repeats_alarm: bool = False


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
    has_map: bool = False
    forward: Vector = part(Vector)  # all zero when it is to be learned
    up: Vector = part(Vector)
    rule_count: int = 0
    seconds: Column = array((MAX_RULES, 3), 0.0)  # for, clear, within
    condition_count: Column = array((MAX_RULES, 2), 0, np.int64)  # when, then
    gauge: Column = array((MAX_RULES, 2, MAX_CONDITIONS), 0, np.int64)
    bounds: Column = array((MAX_RULES, 2, MAX_CONDITIONS, 2), 0.0)  # lowest and highest, inclusive


@dataclass
class Profile:
    """What the settings say of one vehicle: its class's thresholds, and its rows in the roster."""

    braking: float = inf
    acceleration: float = inf
    cornering: float = inf
    top_speed: float = inf
    first_shift: int = 0
    last_shift: int = 0
    motorway_share: float = 1.0


@dataclass
class Fix:
    """The last position and speed that were believed."""

    lat: float = nan
    lon: float = nan
    time: float = NEVER
    speed: float = nan
    speed_time: float = NEVER
    claimed_speed: float = nan  # the same, or NaN if it was only worked out from positions
    reported_speed: float = nan  # the receiver's last, believed or not
    left_at: float = 0.0  # the speed at the last position
    refresh_s: float = 0.0  # between the last two positions that differed
    is_lost: bool = False  # the vehicle has moved on, and no new position has come
    speed_is_live: bool = False  # the speed has risen while the position was stale
    rolling_time: float = NEVER
    pace: float = nan  # the usual seconds between readings that have a position or a speed
    usual_gap: float = LONGEST_GAP  # the same weighted by time, so that a tracker's bursts in bends hardly count
    quick_intervals: int = 0  # in a row, each too short for a manoeuvre to hide in
    agreed: int = 0  # positions that have agreed with the one before
    jumps: int = 0  # positions refused in a row
    jump_lat: float = nan  # the first of those from which the rest follow
    jump_lon: float = nan
    jump_time: float = NEVER
    anchor_lat: float = nan  # the point up to which distance has been counted
    anchor_lon: float = nan
    anchor_time: float = NEVER
    rolled: float = 0.0  # metres by the speedometer since the anchor
    reach: float = 0.0  # the most that the speeds since the anchor allow
    unplaced: float = 0.0  # metres counted by the speedometer since the anchor, for want of positions
    run: float = 0.0  # metres by the speedometer since the vehicle last stood
    moved: float = 0.0  # the distance that this reading adds
    driven_time: float = NEVER  # of the last reading that added any
    is_unseen: bool = False  # no speed was known over most of `moved`, as in a tunnel
    anchored: bool = False  # this reading moved the anchor
    east: float = 0.0  # the direction of the last move, as a unit vector
    north: float = 0.0


@dataclass
class Refresh:
    """How often the speed really changes, which can be less often than it is reported."""

    seconds: float = 0.0
    seen: int = 0
    changed: float = NEVER


@dataclass
class Speeding:
    road_limit: float = inf
    road_time: float = NEVER
    zone: int = NOBODY  # the name of the zone that the vehicle is in
    zone_limit: float = inf
    limit: float = inf  # in force
    next_limit: float = inf  # the latest, which may still be settling
    next_since: float = NEVER
    limit_source: int = FROM_ROAD  # of the higher of those two limits
    limit_zone: int = NOBODY
    limit_way_id: int = NO_WAY
    phase: int = 0
    start: float = NEVER
    end: float = NEVER
    excess_before: float = 0.0
    peak: float = 0.0
    peak_limit: float = 0.0
    peak_time: float = NEVER
    peak_source: int = FROM_ROAD  # of `peak_limit`; kept, since the settings can change before the episode ends
    peak_zone: int = NOBODY
    peak_way_id: int = NO_WAY
    peak_confidence: float = 0.0  # in that way
    critical: bool = False
    agreed: int = 0  # the bits of the sensors that have borne the episode out


@dataclass
class RuleTimers:
    active: int = 0  # a bit for each rule: the conditions hold, or did until a moment ago
    open: int = 0  # a bit for each rule: its alert is open or, for a rule with `then`, it is armed
    gauges: Column = array(GAUGE_COUNT, nan)
    gauge_times: Column = array(GAUGE_COUNT, NEVER)
    times: Column = array((MAX_RULES, 2), NEVER)  # when the conditions first and last held


@dataclass
class Vehicle:
    number: int = 0  # the place of this record among the fleet's
    time: float = NEVER
    leap: float = nan  # a time that waits for a second reading to confirm it
    unbroken_since: float = NEVER  # the end of the last outage
    driver: int = NOBODY  # as the readings name them
    driver_time: float = NEVER
    last_alarm: int = 0
    alarm_time: float = NEVER
    alarm_may_stick: bool = False  # the last alarm came with a regular reading, or was itself a repeat
    last_was_adas: bool = False
    own_alarms: int = 0  # the parts for which the device has raised alarms itself
    trace_count: int = 0
    traced: float = NEVER  # the time of the trace's last point
    profile: Profile = part(Profile)
    fix: Fix = part(Fix)
    motion: Motion = part(Motion)
    road: Road = part(Road)
    refresh: Refresh = part(Refresh)
    speed_slope: Slope = part(Slope)
    heading_slope: Slope = part(Slope)
    manoeuvre: Manoeuvre = part(Manoeuvre)
    speeding: Speeding = part(Speeding)
    accelerometer: Accelerometer = part(Accelerometer)
    mounting: Mounting = part(Mounting)
    crash: Crash = part(Crash)
    rules: RuleTimers = part(RuleTimers)
    trace_times: Column = array(TRACE_LENGTH, NEVER)
    trace: Column = array((TRACE_LENGTH, 4), nan, np.float32)  # speed, forward, left, horizontal


Sink = Callable[[Signal, Vehicle, int, bool], None]


def report(sink: Sink, signal: Signal, vehicle: Vehicle, subject: int = 0, ended: bool = False) -> None:
    """Say that an episode has opened, changed or `ended`. Compiled code queues a copy of the vehicle instead."""
    sink(signal, vehicle, subject, ended)

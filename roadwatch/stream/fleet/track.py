"""What the worker remembers of a vehicle besides the detectors' state."""
# ruff: noqa: RUF009 - `array` and `part` make fields with default factories

from dataclasses import dataclass
from math import inf, nan

import numpy as np

from roadwatch.models.driving.records import array, part
from roadwatch.models.driving.score import PARTS
from roadwatch.models.driving.state import NEVER, NOBODY, SIGNAL_COUNT, Thresholds, Vehicle
from roadwatch.telemetry.readings import Column

TRIP_BEGAN, STINT_ENDED, TRIP_ENDED, ICE_AHEAD, TOO_FAST = range(SIGNAL_COUNT, SIGNAL_COUNT + 5)
PART_COUNT = len(PARTS)
ROUTE_POINTS = 64
SPEED_BANDS = 13
SPOTS = 16
SPANS = 8
WARNINGS = 8


@dataclass
class Tally:
    """The present stint."""

    start: float = NEVER
    end: float = NEVER
    metres: float = 0.0
    driven_before_s: float = 0.0
    speed_sum: float = 0.0
    max_speed: float = 0.0
    icy: bool = False
    area: int = NOBODY
    zone: int = NOBODY
    lat: float = nan
    lon: float = nan
    speed_counts: Column = array(SPEED_BANDS, 0, np.int32)
    placed: int = 0  # readings that could have been among the spots
    halvings: int = 0  # the spots are of every reading, every second, every fourth, ...
    spots: Column = array(SPOTS, 0, np.int64)


@dataclass
class Journey:
    """The present trip. It is announced only once it has gone somewhere."""

    under_way: bool = False
    announced: bool = False
    revision: int = 0
    driver: int = NOBODY
    start: float = NEVER
    end: float = NEVER
    moved_time: float = NEVER
    metres: float = 0.0
    max_speed: float = 0.0
    route_count: int = 0
    route_spacing: float = 0.0
    route_metres: float = 0.0  # at the route's last point
    measured: Column = array(PART_COUNT, 0.0)
    tally: Tally = part(Tally)
    route: Column = array((ROUTE_POINTS, 2), nan, np.float32)


@dataclass
class Warnings:
    """The last hazards of which this trip was warned."""

    count: int = 0
    hazards: Column = array(WARNINGS, 0, np.int64)
    times: Column = array(WARNINGS, NEVER)
    speeds: Column = array(WARNINGS, inf)  # infinite once there is no more to say


@dataclass
class Track(Vehicle):
    """One unbroken thread of a vehicle's readings: the newest, or a backlog that is catching up."""

    number: int = 0
    device: int = 0
    area: int = NOBODY
    late: bool = False
    behind: bool = False  # late, or sent as a backlog
    journey: Journey = part(Journey)
    warnings: Warnings = part(Warnings)
    span_count: int = 0
    spans: Column = array((SPANS, 2), nan)  # the last stretches of time that it has seen


@dataclass
class Device:
    front: int = NOBODY  # the track with the latest time
    back: int = NOBODY
    first_shift: int = 0  # its rows in the roster
    last_shift: int = 0
    thresholds: Thresholds = part(Thresholds)

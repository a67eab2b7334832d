"""The records of the worker's compiled loop, besides those that it shares with the agent."""
# ruff: noqa: RUF009 - `array` and `part` make fields with default factories

from dataclasses import dataclass
from math import inf, nan
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.records import array, part
from roadwatch.models.driving.score import PARTS
from roadwatch.models.driving.state import NEVER, NOBODY, Profile, Signal, Vehicle
from roadwatch.models.driving.stint import SPEED_BINS
from roadwatch.models.roads.network import KINDS
from roadwatch.telemetry.readings import Column, Floats

PART_COUNT = len(PARTS)
KIND_COUNT = len(KINDS)
ROUTE_POINTS = 64
POSITIONS = 16
WAYPOINTS = 36
SPANS = 8
WARNINGS = 8


@dataclass
class StintTotals:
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
    speed_limit: float = inf
    lat: float = nan
    lon: float = nan
    speed_counts: Column = array(SPEED_BINS, 0, np.int32)
    position_count: int = 0  # the readings from which `positions` is a sample
    halvings: int = 0  # the sample has every reading, every second one, every fourth, ...
    positions: Column = array(POSITIONS, 0, np.int64)
    kind_metres: Column = array(KIND_COUNT, 0.0, np.float32)  # on each kind of road


@dataclass
class Waypoints:
    """Places on the road map since the last stint was reported. The route follows the roads between them."""

    count: int = 0
    kept: int = 0  # one fewer than `count` if the last is only the latest position
    time: float = NEVER  # of the last that was kept
    arcs: Column = array(WAYPOINTS, NOBODY, np.int32)
    places: Column = array((WAYPOINTS, 3), 0.0, np.float32)  # lat, lon, along the arc


@dataclass
class TripTotals:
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
    measured: Column = array(PART_COUNT, 0.0)  # metres, for each part of the score
    stint: StintTotals = part(StintTotals)
    route: Column = array((ROUTE_POINTS, 2), nan, np.float32)
    is_mapped: bool = False  # the group has had a road map since the trip began
    waypoints: Waypoints = part(Waypoints)


@dataclass
class Warnings:
    """The last hazards of which this trip was warned."""

    count: int = 0
    metres: float = nan  # to the hazard of the latest alert
    hazards: Column = array(WARNINGS, 0, np.int64)
    times: Column = array(WARNINGS, NEVER)
    speeds: Column = array(WARNINGS, inf)  # at the warning; infinite once `too_fast_for_conditions` has followed


@dataclass
class Track(Vehicle):
    """One time-ordered sequence of a vehicle's readings: the live one, or a backlog that is catching up."""

    device: int = 0
    area: int = NOBODY
    late: bool = False
    has_agent: bool = False  # its last reading came from a device that runs the detectors itself
    behind: bool = False  # late, or sent as a backlog
    trip: TripTotals = part(TripTotals)
    warnings: Warnings = part(Warnings)
    span_count: int = 0
    spans: Column = array((SPANS, 2), nan)  # the last stretches of time that it has seen


@dataclass
class Device:
    front: int = NOBODY  # the track with the latest time
    back: int = NOBODY
    profile: Profile = part(Profile)


@dataclass
class LoopState:
    track_count: int = 0
    queued: int = 0  # signals
    row: int = 0  # the next to take
    now: float = -inf
    next_sweep: float = inf  # the earliest time at which a track is due


@dataclass
class QueuedSignal:
    """The arguments of a `report`, with the loop's row and time."""

    signal: Signal = Signal.MANOEUVRE
    subject: int = 0
    ended: bool = False
    row: int = 0
    now: float = 0.0


class FleetArrays(NamedTuple):
    """These are numpy records, which compiled code reads like the dataclasses."""

    loop: LoopState
    devices: Column  # of `Device`
    tracks: Column  # of `Track`
    due: Floats  # for each track, when silence ends its trip

"""Warns a vehicle that is heading for a station with an icing alert, and again if it does not slow down."""

import hashlib
from math import cos, inf, isnan, nan, radians
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.geometry import Grid, build_grid, candidates, offset
from roadwatch.models.driving.kinds import AlertDraft, Evidence, agreed_by, distance_text, speed_text
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY, Row, Signal, Sink, Tuning, Vehicle, report
from roadwatch.models.roads.ahead import distance_ahead
from roadwatch.models.roads.network import RoadArrays
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.stream.fleet.track import WARNINGS, Track, Warnings
from roadwatch.telemetry.events import Hazard, Severity, moment
from roadwatch.telemetry.readings import Column, Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

AHEAD = cos(radians(25))
NEAR = 1000.0  # metres
PASSING = 300.0
REACTION_S = 15.0
SLOWED = 0.85  # of the speed at the warning


class IceMap(NamedTuple):
    grid: Grid
    places: Floats  # lat, lon, when it expires
    keys: Column  # hashes of the icing alerts' ids


class Hazards:
    """The latest hazard from each station. Only a new or moved station rebuilds the index."""

    def __init__(self, reach: float) -> None:
        self.latest: list[Hazard] = []
        self._reach = reach
        self._places: dict[tuple[str, str], int] = {}
        self._map: IceMap | None = None

    def update(self, hazard: Hazard, now: float) -> None:
        """An older one is ignored, unless the newer came from a clock that was ahead."""
        place = self._places.setdefault((hazard.group, hazard.station), len(self.latest))
        if place == len(self.latest):
            self.latest.append(hazard)
            self._map = None
            return
        before = self.latest[place]
        if hazard.issued < before.issued and before.issued.timestamp() <= now + MAX_AHEAD_S:
            return
        self.latest[place] = hazard
        if self._map is not None and (hazard.lat, hazard.lon) == (before.lat, before.lon):
            self._map.places[place, 2], self._map.keys[place] = hazard.expires.timestamp(), _key(hazard)
        else:
            self._map = None

    def rewind(self, now: float) -> None:
        """Withdraws those that shared the false time. The stations repeat any that still hold."""
        for hazard in self.latest:
            if hazard.issued.timestamp() > now + MAX_AHEAD_S:
                self.update(replace(hazard, issued=moment(0), expires=moment(0)), now)

    def map(self) -> IceMap:
        if self._map is None:
            places = np.array([(n.lat, n.lon, n.expires.timestamp()) for n in self.latest]).reshape(-1, 3)
            north = np.full(len(places), self._reach / METRES_PER_DEGREE)
            east = north / np.cos(np.radians(np.minimum(np.abs(places[:, 0]) + north, 89)))
            reach = np.column_stack([north, east])
            grid = build_grid(np.hstack([places[:, :2] - reach, places[:, :2] + reach]))
            self._map = IceMap(grid, places, np.array([_key(hazard) for hazard in self.latest], np.int64))
        return self._map


def _key(hazard: Hazard) -> int:
    return int.from_bytes(hashlib.blake2b(hazard.alert_id.encode(), digest_size=7).digest())


@kernel
def watch_ice(track: Track, row: Row, ice: IceMap, roads: RoadArrays, tuning: Tuning, sink: Sink) -> None:
    """Called when the vehicle has just moved, so that its course is known."""
    fix, warnings = track.fix, track.warnings
    nearest, nearest_metres, warned_in_reach = NOBODY, inf, 0
    first, last = candidates(ice.grid, fix.lat, fix.lon)
    for place in range(first, last):
        hazard = ice.grid.members[place]
        if row.now >= ice.places[hazard, 2]:
            continue
        east, north, metres = offset(fix.lat, fix.lon, ice.places[hazard, 0], ice.places[hazard, 1])
        if metres > tuning.ice_warning_m:
            continue
        track.trip.stint.icy = True
        ahead = east * fix.east + north * fix.north >= AHEAD * metres
        is_passing = metres <= PASSING
        by_road = _along_road(track, ice, hazard, roads, tuning)
        if not isnan(by_road):
            ahead, is_passing, metres = by_road < inf, False, by_road
        warned = _warning_of(warnings, ice.keys[hazard])
        if warned == NOBODY:
            if ahead and metres < nearest_metres:
                nearest, nearest_metres = hazard, metres
            continue
        warned_in_reach += 1
        arriving = (metres <= NEAR if ahead else is_passing) and row.time - warnings.times[warned] >= REACTION_S
        speed = nan if isnan(row.speed) else track.motion.sure_speed
        if arriving and speed > max(tuning.ice_speed, SLOWED * warnings.speeds[warned]):
            warnings.speeds[warned], warnings.metres = inf, metres
            report(sink, Signal.TOO_FAST, track, hazard)
    # One warning at a time; and none that would push out the memory of a hazard which is still in reach.
    previous = warnings.times[(warnings.count + WARNINGS - 1) % WARNINGS]
    if nearest != NOBODY and warned_in_reach < WARNINGS and abs(row.time - previous) >= REACTION_S:
        warning = warnings.count % WARNINGS
        warnings.count += 1
        warnings.hazards[warning], warnings.times[warning] = ice.keys[nearest], row.time
        warnings.speeds[warning] = fix.speed if fix.speed >= 0 else 0.0
        warnings.metres = nearest_metres
        report(sink, Signal.ICE_AHEAD, track, nearest)


@kernel
def _along_road(track: Track, ice: IceMap, hazard: int, roads: RoadArrays, tuning: Tuning) -> float:
    """Metres to the hazard; infinite if it is not on the road ahead. NaN if either is off the map."""
    road = track.road
    if road.arc == NOBODY:
        return nan
    metres: float = distance_ahead(
        roads, road.arc, road.along, ice.places[hazard, 0], ice.places[hazard, 1], tuning.ice_warning_m
    )
    return metres


@kernel
def _warning_of(warnings: Warnings, key: int) -> int:
    for warning in range(min(warnings.count, WARNINGS)):
        if warnings.hazards[warning] == key:
            return warning
    return NOBODY


def describe_ice(signal: Signal, vehicle: Vehicle, hazard: Hazard, metres: float, speed_unit: str) -> AlertDraft:
    km = metres / 1000
    evidence = Evidence(source="station", station=hazard.station, hazard=hazard.alert_id, distance_km=round(km, 2))
    where = f"{hazard.name or hazard.station} ({hazard.mechanism.replace('_', ' ')})"
    if signal == Signal.ICE_AHEAD:
        distance = distance_text(evidence["distance_km"], speed_unit)
        kind, message = "ice_ahead", f"Risk of ice {distance} ahead, at {where}. Slow down."
    else:
        kind, evidence["agreed_by"] = "too_fast_for_conditions", agreed_by(vehicle.motion.agreed)
        message = f"Still at {speed_text(vehicle.fix.speed, speed_unit)} after the warning of ice at {where}"
    severity: Severity = "critical" if hazard.severity == "critical" else "warning"
    return AlertDraft(kind, severity, message, evidence, vehicle.time, vehicle.time, hazard.station)

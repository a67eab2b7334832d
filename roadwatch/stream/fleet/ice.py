"""Warns a vehicle that is heading for a station with an icing alert, and again if it does not slow down."""

import hashlib
from math import cos, inf, radians
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.geometry import METRES_PER_DEGREE, Grid, build_grid, candidates, offset
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY, Row, Sink, Tuning, report
from roadwatch.stream.fleet.track import ICE_AHEAD, TOO_FAST, WARNINGS, Track
from roadwatch.telemetry.events import Hazard
from roadwatch.telemetry.readings import Column, Floats

AHEAD = cos(radians(25))
NEAR = 1000.0  # metres
PASSING = 300.0
REACTION_S = 15.0
SLOWED = 0.85  # of the speed at the warning


class IceMap(NamedTuple):
    grid: Grid
    places: Floats  # lat, lon, when it expires
    keys: Column  # stand for the ids of the icing alerts


class Hazards:
    """The latest notice from each station. A repeat is cheap: only a new or moved station rebuilds the index."""

    def __init__(self, reach: float) -> None:
        self.notices: list[Hazard] = []
        self._reach = reach
        self._places: dict[tuple[str, str], int] = {}
        self._map: IceMap | None = None

    def take(self, notice: Hazard) -> None:
        place = self._places.setdefault((notice.group, notice.station), len(self.notices))
        if place == len(self.notices):
            self.notices.append(notice)
            self._map = None
            return
        before = self.notices[place]
        if notice.issued < before.issued:
            return
        self.notices[place] = notice
        if self._map is not None and (notice.lat, notice.lon) == (before.lat, before.lon):
            self._map.places[place, 2], self._map.keys[place] = notice.expires.timestamp(), _key(notice)
        else:
            self._map = None

    def map(self) -> IceMap:
        if self._map is None:
            places = np.array([(n.lat, n.lon, n.expires.timestamp()) for n in self.notices]).reshape(-1, 3)
            north = np.full(len(places), self._reach / METRES_PER_DEGREE)
            east = north / np.cos(np.radians(np.minimum(np.abs(places[:, 0]) + north, 89)))
            reach = np.column_stack([north, east])
            grid = build_grid(np.hstack([places[:, :2] - reach, places[:, :2] + reach]))
            self._map = IceMap(grid, places, np.array([_key(notice) for notice in self.notices], np.int64))
        return self._map


def _key(notice: Hazard) -> int:
    return int.from_bytes(hashlib.blake2b(notice.alert_id.encode(), digest_size=7).digest())


@kernel
def watch_ice(track: Track, row: Row, ice: IceMap, tuning: Tuning, sink: Sink) -> None:
    """Called when the vehicle has just moved, so that its course is known."""
    fix, warnings = track.fix, track.warnings
    nearest, nearest_metres, in_earshot = NOBODY, inf, 0
    first, last = candidates(ice.grid, fix.lat, fix.lon)
    for place in range(first, last):
        hazard = ice.grid.members[place]
        if row.now >= ice.places[hazard, 2]:
            continue
        east, north, metres = offset(fix.lat, fix.lon, ice.places[hazard, 0], ice.places[hazard, 1])
        if metres > tuning.ice_warning_m:
            continue
        track.journey.tally.icy = True
        ahead = east * fix.east + north * fix.north >= AHEAD * metres
        warned = NOBODY
        for warning in range(min(warnings.count, WARNINGS)):
            if warnings.hazards[warning] == ice.keys[hazard]:
                warned = warning
        if warned == NOBODY:
            if ahead and metres < nearest_metres:
                nearest, nearest_metres = hazard, metres
            continue
        in_earshot += 1
        arriving = metres <= (NEAR if ahead else PASSING) and row.time - warnings.times[warned] >= REACTION_S
        if arriving and row.speed > max(tuning.ice_speed, SLOWED * warnings.speeds[warned]):
            warnings.speeds[warned] = inf
            report(sink, TOO_FAST, hazard, track)
    # One warning at a time; and none that would push out the memory of a hazard which is still in reach.
    previous = warnings.times[(warnings.count + WARNINGS - 1) % WARNINGS]
    if nearest != NOBODY and in_earshot < WARNINGS and abs(row.time - previous) >= REACTION_S:
        warning = warnings.count % WARNINGS
        warnings.count += 1
        warnings.hazards[warning], warnings.times[warning] = ice.keys[nearest], row.time
        warnings.speeds[warning] = fix.speed if fix.speed >= 0 else 0.0
        report(sink, ICE_AHEAD, nearest, track)

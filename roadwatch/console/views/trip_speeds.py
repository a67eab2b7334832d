"""A trip's stored readings against the limits, for its map. It shows where; only the worker's alerts judge a driver."""

from itertools import groupby
from math import inf, nan
from typing import Literal

import numpy as np
from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.views import episodes, fleet
from roadwatch.console.views.road_map import Line, as_line, network_of
from roadwatch.models.driving.inputs import Names
from roadwatch.models.driving.speeding import BLIND_S, SETTLED_S
from roadwatch.models.driving.zones import index_zones, zone_at
from roadwatch.models.road_policy import limit_policy, vehicle_class_of
from roadwatch.models.roads.matcher import Matcher
from roadwatch.models.roads.network import NONE, RoadNetwork
from roadwatch.models.roads.paths import path_along
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.events import Trip
from roadwatch.telemetry.readings import Column, Floats, Readings
from roadwatch.telemetry.units import DAY_S

Band = Literal["within", "slightly_over", "over", "unknown"]
_DISPUTED_KMH = 20  # a reported speed is not believed if it is this much over twice that of the positions


class Stretch(Struct):
    """`over` is by more than the fleet's `speeding_margin`. `unknown` lacks a limit, or a credible speed."""

    band: Band
    limit: float | None
    top_speed: float | None
    points: Line


class TripSpeeds(Struct):
    """For up to the trip's first day. There are none once its readings have expired."""

    stretches: list[Stretch]


def trip_speeds(console: Console, group: Group, trip: Trip) -> TripSpeeds:
    since, until = trip.start.timestamp(), fleet.latest_end(console, group, trip)
    try:
        chunks = console.series.readings(group.name, trip.device, since, min(until + 1, since + DAY_S))
        readings = Readings.concat(list(chunks))
    except StoreUnavailableError:
        return TripSpeeds([])
    return TripSpeeds(stretches_of(readings, console.resolved_settings(group.name), network_of(console, group)))


def stretches_of(readings: Readings, resolved: ResolvedSettings, network: RoadNetwork | None) -> list[Stretch]:
    """A leg between two fixes has the lower of their speeds and the higher of their limits, in the driver's favour."""
    fixes = episodes.fixes(readings)
    if len(fixes) < 2:
        return []
    reported = np.fmin(_latest(readings, "speed", fixes.time), _latest(readings, "wheel_speed", fixes.time))
    matches = _matches(fixes, reported, resolved, network) if network else None
    at_fixes = _limits(readings, fixes, resolved, matches)
    limits = np.maximum(at_fixes[:-1], at_fixes[1:])
    by_positions = episodes.speed_from_positions(fixes)[1]
    speeds = np.minimum(reported[:-1], reported[1:])
    speeds = np.where(np.isnan(speeds), by_positions, speeds)
    speeds[(speeds > 2 * by_positions + _DISPUTED_KMH) | (np.diff(fixes.time) > BLIND_S + SETTLED_S)] = nan

    def kind_of(leg: int) -> tuple[Band, float] | None:
        if np.isnan(by_positions[leg]):  # the receiver jumped, so the vehicle did not go that way
            return None
        return _band(speeds[leg] - limits[leg], resolved.settings.driving.speeding_margin), limits[leg]

    stretches, places = [], np.column_stack([fixes.column("lat"), fixes.column("lon")])
    for kind, run in groupby(range(len(speeds)), kind_of):
        if kind is None:
            continue
        legs = list(run)
        ends = slice(legs[0], legs[-1] + 2)
        points = places[ends]
        if network and matches is not None:
            on_road = matches[ends]
            snapped = np.where(on_road["arc"] == NONE, points.T, [on_road["lat"], on_road["lon"]])
            points = path_along(network, on_road["arc"], on_road["along"], *snapped).points
        stretches.append(Stretch(kind[0], _known(kind[1]), _known(np.fmax.reduce(speeds[legs])), as_line(points)))
    return stretches


def _band(excess: float, margin: float) -> Band:
    if not np.isfinite(excess):
        return "unknown"
    return "over" if excess > margin else "slightly_over" if excess > 0 else "within"


def _known(kmh: float) -> float | None:
    return round(float(kmh), 1) if np.isfinite(kmh) else None


def _latest(readings: Readings, field: str, times: Floats) -> Floats:
    """A field's recent value at each time, or NaN. A vehicle may send it apart from its positions."""
    known = readings[np.isfinite(readings.column(field))]
    rows = np.searchsorted(known.time, times, "right")
    ages = times - np.append(-inf, known.time)[rows]
    return np.where(ages <= SETTLED_S, np.append(nan, known.column(field))[rows], nan)


def _matches(fixes: Readings, speeds: Floats, resolved: ResolvedSettings, network: RoadNetwork) -> Column:
    """The settled answer for each fix."""
    matcher = Matcher(network, limit_policy(resolved))
    vehicle_class = vehicle_class_of(fixes.device[0], resolved.settings.driving)
    lat, lon, heading = map(fixes.column, ("lat", "lon", "heading"))
    matches, settled = matcher.match(0, fixes.time, lat, lon, speeds, heading, vehicle_class)
    for answers in (settled, matcher.finish(0)):
        matches[np.searchsorted(fixes.time, answers["time"])] = answers
    return matches


def _limits(readings: Readings, fixes: Readings, resolved: ResolvedSettings, matches: Column | None) -> Floats:
    """At each fix, from the same sources and in the same order as for an alert. Infinite where there is none."""
    limits: Floats = np.fmin(_latest(readings, "speed_limit", fixes.time), inf)
    if resolved.zones:
        zones = index_zones(resolved.zones, Names())
        places = zip(fixes.column("lat"), fixes.column("lon"), strict=True)
        limits = np.minimum(limits, [zone_at(zones, lat, lon)[1] for lat, lon in places])
    if matches is not None:
        is_guessed = matches["tunnel"] & np.isnan(_latest(readings, "wheel_speed", fixes.time))
        limits = np.where((limits == inf) & ~is_guessed, np.fmin(matches["limit"], inf), limits)
    limits = np.minimum(limits, resolved.settings.driving.speed_limit or inf)
    return limits if matches is None else np.where(matches["ferry"], inf, limits)

"""Trips and their stints, with the distance over which each part of the score could be measured."""

from math import inf, isnan, nan

from roadwatch.models.driving.manoeuvres import SLOWEST_PACE
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speeding import share_caught
from roadwatch.models.driving.spots import spot_at
from roadwatch.models.driving.state import NEVER, NOBODY, OPEN, ROLLING, SPEEDING, Row, Sink, Tuning, report
from roadwatch.models.driving.step import measurable
from roadwatch.models.driving.stint import STINT_S
from roadwatch.stream.fleet.track import (
    PART_COUNT,
    ROUTE_POINTS,
    SPEED_BANDS,
    SPOTS,
    STINT_ENDED,
    TRIP_BEGAN,
    TRIP_ENDED,
    Journey,
    Tally,
    Track,
)

SHORTEST_TRIP = 200.0
PAUSE_S = 60.0  # a vehicle that has gone nowhere for longer is standing, whatever speed it shows
FIRST_SPACING = 40.0
FRESH_S = 10.0


@kernel
def travel(track: Track, row: Row, tuning: Tuning, sink: Sink) -> None:
    journey, fix, time = track.journey, track.fix, row.time
    tally = journey.tally
    if row.area != NOBODY:
        track.area = row.area
    still = time - journey.moved_time
    false_start = journey.metres == 0 and not journey.announced and still > PAUSE_S
    if journey.under_way and (
        time < journey.end or still > tuning.trip_gap_s or row.driver != journey.driver or false_start
    ):
        end_trip(track, sink)

    alerted = row.adas_alert != NOBODY or row.alarm != 0
    moved, rolling = fix.moved > 0 or alerted, row.speed >= ROLLING
    if not journey.under_way:
        if not (moved or rolling):
            return
        _begin(journey, time, row.driver)
    if moved:
        journey.moved_time = time
    elif time - journey.moved_time > PAUSE_S:
        return

    if tally.start > NEVER and time // STINT_S != tally.start // STINT_S and journey.announced:
        journey.revision += 1
        report(sink, STINT_ENDED, 0, track)
        tally.start = NEVER
    if tally.start == NEVER or time // STINT_S != tally.start // STINT_S:
        tally.start, tally.driven_before_s = time, journey.end - journey.start
        tally.metres = tally.speed_sum = tally.max_speed = 0.0
        tally.icy, tally.placed, tally.halvings = False, 0, 0
        for band in range(SPEED_BANDS):
            tally.speed_counts[band] = 0
    interval = time - tally.end
    tally.end, tally.area, tally.zone = time, track.area, track.speeding.zone
    if moved or rolling:
        journey.end = time
    if not isnan(row.speed):
        tally.speed_counts[min(int(row.speed / 10), SPEED_BANDS - 1)] += 1
        tally.speed_sum += row.speed
        tally.max_speed = max(tally.max_speed, row.speed)
        journey.max_speed = max(journey.max_speed, row.speed)
    if fix.moved > 0:
        journey.metres += fix.moved
        tally.metres += fix.moved
        _measure(track, interval, tuning)
    if (alerted or not isnan(row.lat)) and time - fix.time <= FRESH_S:
        _sample(tally, fix.lat, fix.lon, fix.speed if isnan(row.speed) else row.speed)
    if not isnan(row.lat):
        tally.lat, tally.lon = row.lat, row.lon
        if journey.route_count == 0 or journey.metres - journey.route_metres >= journey.route_spacing:
            _extend_route(journey, row.lat, row.lon)
    if not journey.announced and (journey.metres >= SHORTEST_TRIP or row.adas_alert != NOBODY):
        journey.announced = True
        report(sink, TRIP_BEGAN, 0, track)


@kernel
def _measure(track: Track, interval: float, tuning: Tuning) -> None:
    """A slow tracker misses most speeding, so it is credited with only that share of the distance which it catches.

    The rest of an episode that it has caught counts in full, or one long episode would stand for many.
    """
    shown, episode = measurable(track), track.speeding
    followed = episode.phase == OPEN and episode.end - interval - episode.start >= tuning.speeding_for_s
    sparse = track.fix.pace > SLOWEST_PACE and 0 < interval < inf and not (followed and episode.end == track.time)
    parts = shown | track.own_alarms | tuning.device_alarms
    for part in range(PART_COUNT):
        if parts >> part & 1:
            share = share_caught(interval, tuning) if sparse and shown & 1 << part == SPEEDING else 1.0
            track.journey.measured[part] += track.fix.moved * share


@kernel
def _sample(tally: Tally, lat: float, lon: float, speed: float) -> None:
    """When the spots are full, every other one goes, so they stay evenly spread over the stint's readings."""
    if tally.placed == SPOTS << tally.halvings:
        tally.halvings += 1
        for place in range(SPOTS // 2):
            tally.spots[place] = tally.spots[2 * place]
    if tally.placed & ((1 << tally.halvings) - 1) == 0:
        tally.spots[tally.placed >> tally.halvings] = spot_at(lat, lon, speed)
    tally.placed += 1


@kernel
def _begin(journey: Journey, time: float, driver: int) -> None:
    journey.under_way, journey.announced, journey.revision, journey.driver = True, False, 0, driver
    journey.start = journey.end = journey.moved_time = time
    journey.metres = journey.max_speed = 0.0
    journey.route_count, journey.route_spacing = 0, FIRST_SPACING
    journey.tally.start, journey.tally.lat, journey.tally.lon = NEVER, nan, nan
    for part in range(PART_COUNT):
        journey.measured[part] = 0.0


@kernel
def _extend_route(journey: Journey, lat: float, lon: float) -> None:
    """When the route is full, every other point goes, so a trip of any length takes the same room."""
    route = journey.route
    if journey.route_count == ROUTE_POINTS:
        journey.route_count = ROUTE_POINTS // 2
        journey.route_spacing = journey.metres / journey.route_count
        for point in range(journey.route_count):
            route[point, 0], route[point, 1] = route[2 * point, 0], route[2 * point, 1]
    route[journey.route_count, 0], route[journey.route_count, 1] = lat, lon
    journey.route_count += 1
    journey.route_metres = journey.metres


@kernel
def end_trip(track: Track, sink: Sink) -> None:
    journey = track.journey
    if journey.under_way and journey.announced:
        journey.revision += 1
        report(sink, TRIP_ENDED, 0, track)
        track.warnings.count = 0
    journey.under_way = False

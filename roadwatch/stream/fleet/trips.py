"""Follows trips and their stints, with the distance over which each part of the score could be measured."""

from math import inf, isnan, nan

from roadwatch.models.driving.device_alarms import measurable
from roadwatch.models.driving.motion_state import TOO_HIGH
from roadwatch.models.driving.position_codes import position_code
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speeding import share_caught
from roadwatch.models.driving.state import (
    CARRIED,
    LONGEST_INTERVAL,
    NEVER,
    NO_FIX,
    NOBODY,
    OPEN,
    PARKED,
    ROLLING,
    SPEEDING,
    WALKED,
    Row,
    Signal,
    Sink,
    Tuning,
    report,
)
from roadwatch.models.driving.stint import SPEED_BINS, SPEED_STEP, STINT_S
from roadwatch.stream.fleet.track import PART_COUNT, POSITIONS, ROUTE_POINTS, StintTotals, Track, TripTotals
from roadwatch.stream.fleet.waypoints import clear_waypoints, hand_over_waypoints, note_road

SHORTEST_TRIP = 200.0
PAUSE_S = 60.0  # a vehicle that has gone nowhere for longer is standing, whatever speed it shows
FIRST_SPACING = 40.0  # between the points of a route
FRESH_S = 10.0
CREEPING = 0.5  # m/s


@kernel
def follow_trip(track: Track, row: Row, tuning: Tuning, sink: Sink) -> None:
    trip, time = track.trip, row.time
    if row.area != NOBODY:
        track.area = row.area
    if trip.under_way and _is_over(track, row, tuning):
        end_trip(track, sink)

    mode = track.motion.mode
    if mode in (CARRIED, WALKED):
        return
    alerted = row.adas_alert != NOBODY or (row.alarm != 0 and mode != PARKED)
    moved = track.fix.moved > 0 or alerted
    driving = moved or row.speed >= ROLLING
    if not trip.under_way:
        if not driving:
            return
        _begin_trip(trip, time, row.driver)
        trip.is_mapped = tuning.has_map
    if moved:
        trip.moved_time = time
    elif time - trip.moved_time > PAUSE_S:
        return

    _follow_stint(track, time, sink)
    if driving:
        trip.end = time
    _add_reading(track, row, alerted, tuning)
    if tuning.has_map:
        note_road(track, row)
    if not trip.announced and (trip.metres >= SHORTEST_TRIP or row.adas_alert != NOBODY):
        trip.announced = True
        report(sink, Signal.TRIP_BEGAN, track)


@kernel
def ends_shift(track: Track, row: Row) -> bool:
    """Whether the roster hands the trip to another driver. A driver whom the readings name comes first."""
    by_roster = row.driver == NOBODY and track.driver == NOBODY
    return by_roster and track.trip.under_way and row.rostered != track.trip.driver


@kernel
def end_trip(track: Track, sink: Sink) -> None:
    trip = track.trip
    if trip.under_way and trip.announced:
        trip.revision += 1
        report(sink, Signal.STINT_ENDED, track, ended=True)
        track.warnings.count = 0
    trip.under_way = False


@kernel
def _is_over(track: Track, row: Row, tuning: Tuning) -> bool:
    trip, motion = track.trip, track.motion
    still_s = row.time - trip.moved_time
    # Whether a vehicle has parked or is in a tunnel or a jam shows only when it is next seen to be driven.
    in_doubt = motion.mode == NO_FIX or motion.jam_since > NEVER
    has_stood = still_s > tuning.trip_gap_s and not in_doubt and track.fix.moved < still_s * CREEPING
    is_towed = motion.mode == CARRIED and still_s > PAUSE_S
    false_start = trip.metres == 0 and not trip.announced and still_s > PAUSE_S
    return row.time < trip.end or has_stood or row.driver != trip.driver or false_start or is_towed


@kernel
def _begin_trip(trip: TripTotals, time: float, driver: int) -> None:
    trip.under_way, trip.announced, trip.revision, trip.driver = True, False, 0, driver
    trip.start = trip.end = trip.moved_time = time
    trip.metres = trip.max_speed = trip.measured[:] = 0.0
    trip.route_count, trip.route_spacing = 0, FIRST_SPACING
    trip.stint.start, trip.stint.lat, trip.stint.lon = NEVER, nan, nan
    clear_waypoints(trip.waypoints)


@kernel
def _follow_stint(track: Track, time: float, sink: Sink) -> None:
    """When the time enters a new slot, report the last stint and begin the next."""
    trip, stint = track.trip, track.trip.stint
    if stint.start > NEVER:
        if time // STINT_S == stint.start // STINT_S:
            return
        if trip.announced:
            trip.revision += 1
            report(sink, Signal.STINT_ENDED, track)
            hand_over_waypoints(trip.waypoints)
    stint.start, stint.driven_before_s = time, trip.end - trip.start
    stint.metres = stint.speed_sum = stint.max_speed = stint.kind_metres[:] = 0.0
    stint.position_count = stint.halvings = stint.speed_counts[:] = 0
    stint.icy = False


@kernel
def _add_reading(track: Track, row: Row, alerted: bool, tuning: Tuning) -> None:
    trip, stint, fix = track.trip, track.trip.stint, track.fix
    if not trip.announced and TOO_HIGH in (track.motion.receiver.verdict, track.motion.wheels.verdict):
        trip.max_speed = stint.max_speed = 0.0  # the first speeds came before anything could check them
    if not isnan(row.speed):
        stint.speed_counts[min(int(row.speed / SPEED_STEP), SPEED_BINS - 1)] += 1
        stint.speed_sum += row.speed
        stint.max_speed = max(stint.max_speed, track.motion.sure_speed)
        trip.max_speed = max(trip.max_speed, track.motion.sure_speed)
    if fix.moved > 0:
        trip.metres += fix.moved
        stint.metres += fix.moved
        _add_measured(track, row.time - stint.end, tuning)
    if (alerted or not isnan(row.lat)) and row.time - fix.time <= FRESH_S:
        _sample_position(stint, fix.lat, fix.lon, fix.speed if isnan(row.speed) else row.speed)
    if not isnan(row.lat):
        stint.lat, stint.lon = row.lat, row.lon
        if trip.route_count == 0 or trip.metres - trip.route_metres >= trip.route_spacing:
            _extend_route(trip, row.lat, row.lon)
    stint.end, stint.area, stint.zone = row.time, track.area, track.speeding.zone
    stint.speed_limit = track.speeding.limit


@kernel
def _add_measured(track: Track, interval: float, tuning: Tuning) -> None:
    """A slow tracker misses most speeding, so it is credited with only that share of the distance which it catches.

    The rest of an episode that it has caught counts in full, or one long episode would stand for many.
    """
    shown, episode = measurable(track), track.speeding
    followed = episode.phase == OPEN and episode.end - interval - episode.start >= tuning.speeding_for_s
    sparse = track.fix.pace > LONGEST_INTERVAL and 0 < interval < inf and not (followed and episode.end == track.time)
    parts = shown | track.own_alarms | tuning.device_alarms
    for part in range(PART_COUNT):
        if parts >> part & 1:
            share = share_caught(interval, tuning) if sparse and shown & 1 << part == SPEEDING else 1.0
            track.trip.measured[part] += track.fix.moved * share


@kernel
def _sample_position(stint: StintTotals, lat: float, lon: float, speed: float) -> None:
    """When the sample is full, every other position goes, so it stays evenly spread over the stint's readings."""
    if stint.position_count == POSITIONS << stint.halvings:
        stint.halvings += 1
        for place in range(POSITIONS // 2):
            stint.positions[place] = stint.positions[2 * place]
    if stint.position_count & ((1 << stint.halvings) - 1) == 0:
        stint.positions[stint.position_count >> stint.halvings] = position_code(lat, lon, speed)
    stint.position_count += 1


@kernel
def _extend_route(trip: TripTotals, lat: float, lon: float) -> None:
    """When the route is full, every other point goes, so a trip of any length takes the same room."""
    route = trip.route
    if trip.route_count == ROUTE_POINTS:
        trip.route_count = ROUTE_POINTS // 2
        trip.route_spacing = trip.metres / trip.route_count
        for point in range(trip.route_count):
            route[point, 0], route[point, 1] = route[2 * point, 0], route[2 * point, 1]
    route[trip.route_count, 0], route[trip.route_count, 1] = lat, lon
    trip.route_count += 1
    trip.route_metres = trip.metres

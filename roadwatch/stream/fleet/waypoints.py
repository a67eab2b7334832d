"""What the compiled loop notes of the road map for a trip: its waypoints, its kinds of road, and its tunnels."""

from math import inf, isnan

from roadwatch.models.driving.motion_state import BRISK
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road import way_now
from roadwatch.models.driving.road_state import NO_WAY, SURE
from roadwatch.models.driving.state import NEVER, NOBODY, Row, Tuning
from roadwatch.models.roads.ahead import tunnel_ahead
from roadwatch.models.roads.network import RoadArrays
from roadwatch.stream.fleet.track import WAYPOINTS, Track, Waypoints

EVERY_S = 9.0  # so that a stint's waypoints fit
DOUBTED_FOR_S = 45.0  # a wrong waypoint would draw a detour, so one in doubt is taken only after this long
PORTAL_M = 100.0  # a receiver can lose its fix this far before a tunnel


@kernel
def note_tunnel(track: Track, row: Row, roads: RoadArrays, tuning: Tuning) -> None:
    """Before the reconcile stage. Some trackers send nothing under ground, which would count as an outage."""
    fix, road = track.fix, track.road
    road.is_past_tunnel = False
    is_back = not isnan(row.lat) and row.outage_s < row.time - fix.time <= tuning.trip_gap_s
    if is_back and road.arc != NOBODY and row.way_id != NO_WAY and fix.left_at >= BRISK:
        until_next_fix = fix.left_at / 3.6 * fix.usual_gap
        road.is_past_tunnel = tunnel_ahead(roads, road.arc, road.along, PORTAL_M + until_next_fix) < inf


@kernel
def note_road(track: Track, row: Row) -> None:
    """Take a reading of a trip that is under way."""
    road, trip = track.road, track.trip
    if way_now(track) != NO_WAY:
        trip.stint.kind_metres[road.kind] += track.fix.moved
    waypoints = trip.waypoints
    if isnan(row.lat) or not (track.fix.anchored or waypoints.count == 0):
        return
    # The latest position always has the last place. It keeps that place only if it makes a good waypoint.
    place = waypoints.kept
    lat, lon = (row.lat, row.lon) if road.way_id == NO_WAY else (row.road_lat, row.road_lon)
    waypoints.places[place, 0], waypoints.places[place, 1], waypoints.places[place, 2] = lat, lon, road.along
    waypoints.arcs[place], waypoints.count = road.arc, place + 1
    is_sure = road.confidence >= SURE or road.way_id == NO_WAY
    if row.time - waypoints.time >= (EVERY_S if is_sure else DOUBTED_FOR_S) and waypoints.count < WAYPOINTS:
        waypoints.kept, waypoints.time = waypoints.count, row.time


@kernel
def clear_waypoints(waypoints: Waypoints) -> None:
    waypoints.kept, waypoints.count, waypoints.time = 0, 0, NEVER


@kernel
def hand_over_waypoints(waypoints: Waypoints) -> None:
    """A stint has been reported with them. The next goes on from the last that was kept."""
    first = max(waypoints.kept - 1, 0)
    for place in range(first, waypoints.count):
        waypoints.arcs[place - first] = waypoints.arcs[place]
        for column in range(3):
            waypoints.places[place - first, column] = waypoints.places[place, column]
    waypoints.kept, waypoints.count = waypoints.kept - first, waypoints.count - first

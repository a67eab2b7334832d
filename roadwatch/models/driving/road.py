"""The part of the reconcile stage that weighs the matcher's answer against the vehicle's sensors."""

from math import inf, isnan, nan

from roadwatch.models.driving.motion_state import DRIVING
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road_state import NO_WAY, SURE
from roadwatch.models.driving.state import BY_WHEEL_SPEED, Row, Vehicle

LIMIT_HOLDS_S = 5.0  # after the position that it was found for
PLACE_HOLDS_S = 10.0
FASTEST_FERRY = 75.0  # km/h
OFF_COURSE_S = 1200.0  # a ferry can stray from its line on the map for this long


@kernel
def travel_road(vehicle: Vehicle, row: Row) -> None:
    """Before the estimate of motion, which needs to know the length of the road, and whether this is a ferry."""
    road, wheels = vehicle.road, vehicle.motion.wheels
    if not isnan(row.lat):
        road.metres += row.road_metres
    wheels_turn = row.wheel_speed >= DRIVING or (wheels.value >= DRIVING and row.time - wheels.time <= row.outage_s)
    if wheels_turn or row.speed > FASTEST_FERRY:
        road.is_aboard = False
    elif row.on_ferry:
        road.is_aboard, road.ferry_time = road.is_aboard or row.confidence >= SURE, row.time
    elif row.way_id != NO_WAY or not 0 <= row.time - road.ferry_time <= OFF_COURSE_S:
        road.is_aboard = False


@kernel
def take_road(vehicle: Vehicle, row: Row) -> None:
    """After the estimate of motion, for a position that it has believed."""
    road = vehicle.road
    road.way_id, road.confidence, road.kind, road.in_tunnel = row.way_id, row.confidence, row.road_kind, row.in_tunnel
    road.limit, road.limit_source, road.arc, road.along = row.map_limit, row.map_limit_source, row.arc, row.along
    if row.way_id != NO_WAY:
        road.time = row.time
    if road.in_tunnel and road.confidence >= SURE:  # under ground, a receiver only guesses
        row.heading = nan


@kernel
def way_now(vehicle: Vehicle) -> int:
    return vehicle.road.way_id if 0 <= vehicle.time - vehicle.road.time <= PLACE_HOLDS_S else NO_WAY


@kernel
def map_limit(vehicle: Vehicle, row: Row) -> float:
    """Infinite where it is unknown, or where the speed cannot be held against it."""
    road = vehicle.road
    is_guessed = road.in_tunnel and vehicle.motion.source != BY_WHEEL_SPEED
    return inf if isnan(road.limit) or is_guessed or not 0 <= row.time - road.time <= LIMIT_HOLDS_S else road.limit

"""Speeding, as episodes against the lowest of the road's, the zone's and the fleet's limits."""

from math import ceil, exp, inf, isnan

from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    FROM_FLEET,
    FROM_ROAD,
    FROM_ZONE,
    IDLE,
    OPEN,
    PENDING,
    SPEEDING_CLOSED,
    SPEEDING_OPENED,
    SPEEDING_WORSENED,
    Row,
    Sink,
    Tuning,
    Vehicle,
    report,
)

SETTLED_S = 5.0  # map matching borrows the limit of a crossing road for a few seconds
CLEAR_S = 15.0
BLIND_S = 60.0  # an episode outlasts so long a loss of the speed
OUTLASTS_S = 25.0  # the mean time for which an episode goes on once it has opened, as in the Curitiba recordings


@kernel
def share_caught(interval: float, tuning: Tuning) -> float:
    """Of episodes with exponential lengths, the share that readings so many seconds apart would open."""
    needed = ceil(tuning.speeding_for_s / interval) * interval - tuning.speeding_for_s
    return exp(-needed / OUTLASTS_S) * (1 - exp(-interval / OUTLASTS_S)) * OUTLASTS_S / interval


@kernel
def follow_limit(vehicle: Vehicle, row: Row, tuning: Tuning, outage: float) -> None:
    state = vehicle.speeding
    if not isnan(row.speed_limit):
        state.road_limit, state.road_time = row.speed_limit, row.time
    if isnan(row.speed):
        return
    road = state.road_limit if row.time - state.road_time <= SETTLED_S else inf
    zone = state.zone_limit if row.time - vehicle.fix.time <= outage else inf
    limit = min(road, zone, tuning.fleet_limit)
    if limit != state.next_limit:
        state.next_limit, state.next_since = limit, row.time
    if row.time - state.next_since >= SETTLED_S or not vehicle.fix.pace < SETTLED_S or state.limit == inf:
        state.limit = limit
    if limit >= state.limit:
        state.limit_source = FROM_ZONE if limit == zone else FROM_FLEET if limit == tuning.fleet_limit else FROM_ROAD
        state.limit_zone = state.zone


@kernel
def watch_speeding(vehicle: Vehicle, row: Row, tuning: Tuning, outage: float, sink: Sink) -> None:
    state = vehicle.speeding
    if state.phase != IDLE and row.time - state.end > max(outage, BLIND_S):
        close_speeding(vehicle, sink)
    if isnan(row.speed):
        return
    # While a change of limit is in doubt, the driver has the benefit of the higher one.
    limit = max(state.limit, state.next_limit)
    excess = row.speed - limit
    confirmed = min(excess, state.excess_before)
    state.excess_before = excess
    if excess <= (0.0 if state.phase == OPEN else tuning.speeding_margin):
        if state.phase == PENDING or (state.phase == OPEN and row.time - state.end >= CLEAR_S):
            close_speeding(vehicle, sink)
        return
    if state.phase == IDLE or (state.phase == PENDING and row.time - state.end > outage):
        state.phase, state.start, state.critical = PENDING, row.time, False
        state.peak, state.peak_limit = row.speed, limit
    state.end = row.time
    if excess > state.peak - state.peak_limit:
        state.peak, state.peak_limit = row.speed, limit
    if limit == state.peak_limit:
        state.peak_source, state.peak_zone = state.limit_source, state.limit_zone
    worsened = confirmed >= tuning.speeding_critical and not state.critical
    if worsened:
        state.critical = True
    if state.phase == PENDING and row.time - state.start >= tuning.speeding_for_s:
        state.phase = OPEN
        report(sink, SPEEDING_OPENED, 0, vehicle)
    elif state.phase == OPEN and worsened:
        report(sink, SPEEDING_WORSENED, 0, vehicle)


@kernel
def close_speeding(vehicle: Vehicle, sink: Sink) -> None:
    if vehicle.speeding.phase == OPEN:
        report(sink, SPEEDING_CLOSED, 0, vehicle)
    vehicle.speeding.phase = IDLE

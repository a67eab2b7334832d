"""Speeding, as episodes against the lowest of the reading's, the zone's and the fleet's limits.

The map's limit joins them where neither the reading nor a zone gives one.
"""

from math import ceil, exp, inf, isnan

from roadwatch.models.driving.kinds import LIMIT_SOURCES, AlertDraft, Evidence, Wording, agreed_by, speed_text
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road import map_limit, way_now
from roadwatch.models.driving.road_state import NO_WAY, SURE
from roadwatch.models.driving.state import (
    BY_POSITIONS,
    FROM_FLEET,
    FROM_ROAD,
    FROM_ZONE,
    IDLE,
    OPEN,
    PENDING,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import read_trace

SETTLED_S = 5.0  # map matching borrows the limit of a crossing road for a few seconds
CLEAR_S = 15.0
BLIND_S = 60.0  # an episode survives a loss of the speed for this long
OUTLASTS_S = 25.0  # the mean time for which an episode goes on once it has opened, as in the Curitiba recordings


@kernel
def share_caught(interval: float, tuning: Tuning) -> float:
    """The share of episodes that readings `interval` seconds apart would open, if their lengths are exponential."""
    needed = ceil(tuning.speeding_for_s / interval) * interval - tuning.speeding_for_s
    return exp(-needed / OUTLASTS_S) * (1 - exp(-interval / OUTLASTS_S)) * OUTLASTS_S / interval


@kernel
def follow_limit(vehicle: Vehicle, row: Row, tuning: Tuning) -> None:
    """Part of the reconcile stage. A new limit takes effect once it has lasted, or at once for a slow tracker."""
    state = vehicle.speeding
    if not isnan(row.speed_limit):
        state.road_limit, state.road_time = row.speed_limit, row.time
    if isnan(row.speed):
        return
    road = state.road_limit if row.time - state.road_time <= SETTLED_S else inf
    zone = state.zone_limit if row.time - vehicle.fix.time <= row.outage_s else inf
    source = FROM_ROAD
    if tuning.has_map and min(road, zone) == inf:
        road, source = map_limit(vehicle, row), vehicle.road.limit_source
    limit = min(road, zone, tuning.fleet_limit)
    if limit != state.next_limit:
        state.next_limit, state.next_since = limit, row.time
    if row.time - state.next_since >= SETTLED_S or not vehicle.fix.pace < SETTLED_S or state.limit == inf:
        state.limit = limit
    if limit >= state.limit:
        state.limit_source = FROM_ZONE if limit == zone else FROM_FLEET if limit == tuning.fleet_limit else source
        state.limit_zone, state.limit_way_id = state.zone, way_now(vehicle)


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    state = vehicle.speeding
    if state.phase != IDLE and row.time - state.end > max(row.outage_s, BLIND_S):
        close(vehicle, tuning, sink)
    if isnan(row.speed):
        return
    # While a change of limit is in doubt, the driver has the benefit of the higher one.
    limit = max(state.limit, state.next_limit)
    # Only the speed that no other sensor disputes can open an episode or make it worse.
    excess = vehicle.motion.sure_speed - limit
    if row.speed > limit if state.phase == OPEN else excess > tuning.speeding_margin:
        _extend(vehicle, row, limit, tuning, sink)
    elif state.phase == PENDING or (state.phase == OPEN and row.time - state.end >= CLEAR_S):
        close(vehicle, tuning, sink)
    state.excess_before = excess


@kernel
def _extend(vehicle: Vehicle, row: Row, limit: float, tuning: Tuning, sink: Sink) -> None:
    """Take a reading that is over the limit."""
    state, motion = vehicle.speeding, vehicle.motion
    excess = motion.sure_speed - limit
    begins = state.phase == IDLE or (state.phase == PENDING and row.time - state.end > row.outage_s)
    if begins:
        # A leg's mean speed has held for some time already. It still takes a second leg to open the episode.
        held_s = min(motion.leg.seconds, tuning.speeding_for_s / 2) if motion.source == BY_POSITIONS else 0.0
        state.phase, state.start, state.critical, state.agreed = PENDING, row.time - held_s, False, 0
    # What a sensor showed before it was contradicted is no evidence either.
    overruled = state.phase == PENDING and (motion.is_disputed or not state.agreed & motion.source)
    if overruled:
        state.critical, state.agreed = False, 0
    state.end, state.agreed = row.time, state.agreed | motion.agreed
    if overruled or excess > state.peak - state.peak_limit:
        state.peak, state.peak_limit, state.peak_time = motion.sure_speed, limit, row.time
        state.peak_confidence = 0.0
    if limit == state.peak_limit and state.peak_confidence < SURE:  # at a junction, the way shows a moment later
        state.peak_source, state.peak_zone = state.limit_source, state.limit_zone
        state.peak_way_id, is_this_way = state.limit_way_id, NO_WAY != state.limit_way_id == vehicle.road.way_id
        state.peak_confidence = vehicle.road.confidence if is_this_way else 0.0
    worsens = min(excess, state.excess_before) >= tuning.speeding_critical and not state.critical  # twice in a row
    if worsens:
        state.critical = True
    opens = state.phase == PENDING and row.time - state.start >= tuning.speeding_for_s
    if opens or (state.phase == OPEN and worsens):
        state.phase = OPEN
        report(sink, Signal.SPEEDING, vehicle)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    if vehicle.speeding.phase == OPEN:
        report(sink, Signal.SPEEDING, vehicle, ended=True)
    vehicle.speeding.phase = IDLE


def on_road(message: str, road: str) -> str:
    """
    >>> on_road("Speeding: 78 km/h where the limit is 60 km/h", "Rua X")
    'Speeding: 78 km/h on Rua X, limit 60 km/h'
    """
    return message.replace(" where the limit is ", f" on {road}, limit ")


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    state, unit = vehicle.speeding, wording.speed_unit
    evidence = Evidence(
        source="speed",
        agreed_by=agreed_by(state.agreed),
        peak=round(state.peak, 1),
        threshold=float(state.peak_limit),
        unit="km/h",
        duration_s=round(state.end - state.start, 1),
        limit_from=LIMIT_SOURCES[state.peak_source],
        trace=read_trace(vehicle, state.start, state.start),
    )
    if state.peak_time >= state.start:  # not known for an episode that an earlier release opened
        evidence["peak_after_s"] = round(state.peak_time - state.start, 2)
    if state.peak_source == FROM_ZONE and (zone := wording.names.text(state.peak_zone)) is not None:
        evidence["zone"] = zone
    if state.peak_way_id != NO_WAY:
        evidence["way_id"] = state.peak_way_id
    message = f"Speeding: {speed_text(state.peak, unit)} where the limit is {speed_text(state.peak_limit, unit)}"
    return AlertDraft(
        "speeding", "critical" if state.critical else "warning", message, evidence, state.start, state.end
    )

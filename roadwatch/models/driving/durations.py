"""The table of duration rules: idling, over-revving and whatever a user adds."""

from math import isnan, nan

from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    ENGINE,
    FUEL,
    GAUGE_COUNT,
    IGNITION,
    NEVER,
    RPM,
    RULE_CLOSED,
    RULE_FOLLOWED,
    RULE_OPENED,
    SPEED,
    Row,
    Sink,
    Tuning,
    Vehicle,
    report,
)

WHEN, THEN = range(2)
FOR, CLEAR, WITHIN = range(3)
FIRST, LAST = range(2)
RUNNING_RPM = 300.0  # above cranking
SLOW_GAUGE_S = 120.0


@kernel
def read_gauges(vehicle: Vehicle, row: Row, outage: float) -> None:
    """Sources report at their own rates, so each value is held for a while: longer for those that change slowly."""
    gauges, times = vehicle.rules.gauges, vehicle.rules.gauge_times
    for gauge in range(GAUGE_COUNT):
        value = row.speed if gauge == SPEED else row.gauges[gauge]
        if not isnan(value):
            gauges[gauge], times[gauge] = value, row.time
        elif row.time - times[gauge] > (outage / 2 if gauge < FUEL else max(outage, SLOW_GAUGE_S)):
            gauges[gauge] = nan
    if isnan(gauges[RPM]) or (gauges[IGNITION] == 0 and times[IGNITION] > times[RPM]):
        gauges[ENGINE], times[ENGINE] = gauges[IGNITION], times[IGNITION]
    else:
        gauges[ENGINE], times[ENGINE] = 1.0 if gauges[RPM] > RUNNING_RPM else 0.0, times[RPM]


@kernel
def _holds(vehicle: Vehicle, tuning: Tuning, rule: int, clause: int, since: float) -> bool:
    """Whether all the conditions are met by values no older than `since`."""
    state = vehicle.rules
    for place in range(tuning.condition_count[rule, clause]):
        gauge = tuning.gauge[rule, clause, place]
        met = tuning.bounds[rule, clause, place, 0] <= state.gauges[gauge] <= tuning.bounds[rule, clause, place, 1]
        if not met or state.gauge_times[gauge] < since:
            return False
    return True


@kernel
def watch_rules(vehicle: Vehicle, time: float, tuning: Tuning, sink: Sink) -> None:
    state = vehicle.rules
    for rule in range(tuning.rule_count):
        bit = 1 << rule
        holds = _holds(vehicle, tuning, rule, WHEN, NEVER)
        if not (holds or (state.active | state.open) & bit):
            continue
        follows = tuning.condition_count[rule, THEN] > 0
        if holds:
            if not state.active & bit:
                state.active |= bit
                state.times[rule, FIRST] = time
            state.times[rule, LAST] = time
            first, needed = state.times[rule, FIRST], tuning.seconds[rule, FOR]
            # Values that were only held, from a source that has since gone quiet, prove no duration.
            fresh = first + needed / 2 if needed else NEVER
            if not state.open & bit and time - first >= needed and _holds(vehicle, tuning, rule, WHEN, fresh):
                state.open |= bit
                if not follows:
                    report(sink, RULE_OPENED, rule, vehicle)
        since = time - state.times[rule, LAST]
        if follows and state.open & bit:
            # For a rule with `then`, open means armed.
            expired = since > tuning.seconds[rule, WITHIN]
            if expired or _holds(vehicle, tuning, rule, THEN, NEVER):
                state.open &= ~bit
                state.active &= ~bit
                if not expired:
                    report(sink, RULE_FOLLOWED, rule, vehicle)
        elif not holds and since > tuning.seconds[rule, CLEAR]:
            close_rule(vehicle, tuning, rule, sink)


@kernel
def close_rule(vehicle: Vehicle, tuning: Tuning, rule: int, sink: Sink) -> None:
    state, bit = vehicle.rules, 1 << rule
    if state.open & bit and tuning.condition_count[rule, THEN] == 0:
        report(sink, RULE_CLOSED, rule, vehicle)
    state.open &= ~bit
    state.active &= ~bit

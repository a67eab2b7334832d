"""The table of duration rules: idling, over-revving and whatever a user adds."""

from math import isnan, nan

from roadwatch.models.driving.engine import SLOW_GAUGE_S
from roadwatch.models.driving.inputs import active_rules
from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, agreed_by, title
from roadwatch.models.driving.motion_state import DRIVING, RUNNING_RPM
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.settings import parse_condition
from roadwatch.models.driving.speedometers import SPARSE_S
from roadwatch.models.driving.state import (
    BY_ENGINE,
    ENGINE,
    FUEL,
    GAUGE_COUNT,
    IGNITION,
    NEVER,
    RPM,
    SPEED,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.trace import read_trace

WHEN, THEN = range(2)
FOR, CLEAR, WITHIN = range(3)
FIRST, LAST = range(2)


@kernel
def read_gauges(vehicle: Vehicle, row: Row) -> None:
    """Part of the reconcile stage. Sources report at their own rates, so values are held: slow ones for longer."""
    gauges, times = vehicle.rules.gauges, vehicle.rules.gauge_times
    # A slow tracker can report from one red light after another. The vehicle has not stood all that while.
    leg, is_sparse = vehicle.motion.leg, row.time - times[SPEED] > SPARSE_S
    has_hopped = is_sparse and leg.ended and leg.speed >= DRIVING and row.speed < DRIVING and gauges[SPEED] < DRIVING
    speed = DRIVING if has_hopped else row.speed
    for gauge in range(GAUGE_COUNT):
        value = speed if gauge == SPEED else row.gauges[gauge]
        if not isnan(value):
            gauges[gauge], times[gauge] = value, row.time
        elif row.time - times[gauge] > (row.outage_s / 2 if gauge < FUEL else max(row.outage_s, SLOW_GAUGE_S)):
            gauges[gauge] = nan
    adapter = vehicle.motion.adapter
    if adapter.is_stale and adapter.has_changed and not adapter.is_stuck:
        # The vehicle did reach these values, and made-up test data holds them as steadily as this.
        gauges[SPEED], times[SPEED] = adapter.speed, row.time
    elif adapter.is_stale:  # an old fuel level or coolant temperature is still worth a warning
        gauges[:FUEL] = nan
        gauges[SPEED] = row.speed
    if vehicle.motion.engine.fault.active:
        gauges[IGNITION] = nan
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
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    if not row.has_gauges:
        return
    state = vehicle.rules
    for rule in range(tuning.rule_count):
        holds = _holds(vehicle, tuning, rule, WHEN, NEVER)
        if holds:
            _extend(vehicle, tuning, rule, sink)
        elif not (state.active | state.open) >> rule & 1:
            continue
        since = row.time - state.times[rule, LAST]
        if tuning.condition_count[rule, THEN] and state.open >> rule & 1:  # armed
            if since > tuning.seconds[rule, WITHIN]:
                _close_rule(vehicle, tuning, rule, sink)
            elif _holds(vehicle, tuning, rule, THEN, NEVER):
                report(sink, Signal.RULE, vehicle, rule, ended=True)
                _close_rule(vehicle, tuning, rule, sink)
        elif not holds and since > tuning.seconds[rule, CLEAR]:
            _close_rule(vehicle, tuning, rule, sink)


@kernel
def _extend(vehicle: Vehicle, tuning: Tuning, rule: int, sink: Sink) -> None:
    """Take a reading at which the rule's `when` holds."""
    state, time, bit = vehicle.rules, vehicle.time, 1 << rule
    if not state.active & bit:
        state.active |= bit
        state.times[rule, FIRST] = time
    state.times[rule, LAST] = time
    first, needed = state.times[rule, FIRST], tuning.seconds[rule, FOR]
    # Values that were only held, from a source that has since gone quiet, prove no duration.
    fresh = first + needed / 2 if needed else NEVER
    if not state.open & bit and time - first >= needed and _holds(vehicle, tuning, rule, WHEN, fresh):
        state.open |= bit
        if not tuning.condition_count[rule, THEN]:
            report(sink, Signal.RULE, vehicle, rule)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    for rule in range(tuning.rule_count):
        _close_rule(vehicle, tuning, rule, sink)


@kernel
def _close_rule(vehicle: Vehicle, tuning: Tuning, rule: int, sink: Sink) -> None:
    state, bit = vehicle.rules, 1 << rule
    if state.open & bit and not tuning.condition_count[rule, THEN]:
        report(sink, Signal.RULE, vehicle, rule, ended=True)
    state.open &= ~bit
    state.active &= ~bit


def describe(vehicle: Vehicle, number: int, wording: Wording) -> AlertDraft:
    kind, rule = active_rules(wording.settings)[number]
    start, end = (vehicle.time, vehicle.time) if rule.then else vehicle.rules.times[number].tolist()
    message, lasted = rule.message or title(kind), end - start
    if lasted > 0:
        message += f" for {lasted:.0f} s" if lasted < 120 else f" for {lasted / 60:.0f} min"
    evidence = Evidence(source="rule", duration_s=round(lasted, 1), trace=read_trace(vehicle, start, end))
    uses_speed = [parse_condition(condition)[0] == "speed" for condition in (*rule.when, *rule.then)]
    of_speed, of_engine = vehicle.motion.source * any(uses_speed), BY_ENGINE * (not all(uses_speed))
    evidence["agreed_by"] = agreed_by(of_speed | of_engine)
    return AlertDraft(kind, rule.severity, message, evidence, start, end)

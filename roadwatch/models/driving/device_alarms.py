"""Alarms that a device raises itself, and which parts of the score its readings can show without them."""

from math import inf, isnan
from typing import Any

from roadwatch.models.driving.accelerometer import is_sensing
from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, agreed_by, title
from roadwatch.models.driving.motion_state import RUNNING_RPM
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road_state import has_been_matched
from roadwatch.models.driving.speedometers import is_distrusted
from roadwatch.models.driving.state import (
    ACCELERATION,
    BRAKING,
    BY_POSITIONS,
    BY_TRACKER,
    CARE,
    CARRIED,
    COLLISION,
    CORNERING,
    ENGINE,
    IGNITION,
    LONGEST_INTERVAL,
    NOBODY,
    OPEN,
    PARKED,
    RPM,
    SPEEDING,
    UNKNOWN,
    WALKED,
    Row,
    Signal,
    Sink,
    Vehicle,
    report,
)
from roadwatch.telemetry.events import Severity
from roadwatch.telemetry.fields import TRACKER_ALARMS

SAME_EVENT_S, LATE_ALARM_S, RED_LIGHT_S = 5.0, 10.0, 180.0
NEXT_GAPS = 2.5  # usual intervals within which the next reading comes, even if one has been lost
EARLIEST_GAP = 0.8  # a reading that comes sooner is not a regular one
ADAS_TYPES = {
    "FCW": "Forward collision warning",
    "UFCW": "Forward collision warning at low speed",
    "PCW": "Pedestrian collision warning",
    "HMW": "Too close to the vehicle ahead",
    "LDWL": "Lane departure to the left",
    "LDWR": "Lane departure to the right",
    "Overspeed": "Overspeed warning",
}


@kernel
def note_alarm(vehicle: Vehicle, row: Row) -> None:
    """Part of the reconcile stage. Some trackers leave an alarm set in their next few regular readings.

    An alarm that comes without a new position is a message of its own, and so is the next one like it.
    """
    fix, elapsed = vehicle.fix, abs(row.time - vehicle.alarm_time)
    has_new_fix = not (isnan(row.lat) or (row.lat == fix.lat and row.lon == fix.lon))
    is_next = elapsed <= NEXT_GAPS * fix.usual_gap
    sticks = is_next and (has_new_fix or (vehicle.alarm_may_stick and elapsed >= EARLIEST_GAP * fix.usual_gap))
    row.repeats_alarm = row.alarm == vehicle.last_alarm and (row.alarm == SPEEDING or elapsed < SAME_EVENT_S or sticks)
    vehicle.last_alarm, vehicle.alarm_time = row.alarm, row.time
    vehicle.alarm_may_stick = has_new_fix or row.repeats_alarm


@kernel
def pass_on_alarms(vehicle: Vehicle, row: Row, sink: Sink) -> None:
    """A tracker's alarm is taken only for what its readings are too sparse to show, so that nothing counts twice."""
    vehicle.own_alarms |= row.alarm | (0 if row.adas_alert == NOBODY else COLLISION)
    if row.detected:
        return
    # The mode is that of the vehicle's latest time. Of an older reading, only its own values tell.
    mode = vehicle.motion.mode if row.time == vehicle.time else UNKNOWN
    if row.adas_alert != NOBODY and mode != CARRIED:
        report(sink, Signal.ADAS_ALERT, vehicle, row.adas_alert)
    is_news = row.alarm != 0 and not row.repeats_alarm and not measurable(vehicle) & row.alarm
    if is_news and _may_be_driving(vehicle, row, mode):
        report(sink, Signal.TRACKER_ALARM, vehicle, row.alarm)


@kernel
def _may_be_driving(vehicle: Vehicle, row: Row, mode: int) -> bool:
    """A tracker raises alarms when it is knocked, too."""
    may_run = vehicle.motion.engine.fault.active or row.gauges[RPM] > RUNNING_RPM
    is_switched_off = row.gauges[IGNITION] == 0 and not may_run
    if mode == PARKED:  # an alarm can come just after a stop, or just before a start shows
        pulls_away = row.alarm == ACCELERATION and not is_switched_off
        return row.time - vehicle.fix.rolling_time <= (RED_LIGHT_S if pulls_away else LATE_ALARM_S)
    return not (mode in (CARRIED, WALKED) or (mode == UNKNOWN and is_switched_off))


@kernel
def note_sensors(vehicle: Vehicle, row: Row) -> None:
    """Where an agent has run the detectors, `measurable` still needs to know which sensors it has."""
    if not isnan(row.accel_x):
        vehicle.accelerometer.time, vehicle.accelerometer.pace = row.time, 0.0
    if not isnan(row.heading):
        vehicle.heading_slope.time = row.time


@kernel
def measurable(vehicle: Vehicle) -> int:
    """The parts of the score that the readings can show at present, as bits."""
    fix, time, parts = vehicle.fix, vehicle.time, 0
    motion = vehicle.motion
    has_speed = time - fix.speed_time <= LONGEST_INTERVAL and not fix.is_unseen
    if is_sensing(vehicle, time):
        parts = BRAKING | ACCELERATION | CORNERING
    elif has_speed and fix.pace <= LONGEST_INTERVAL and not isnan(fix.claimed_speed):
        parts = BRAKING | ACCELERATION | (CORNERING if time - vehicle.heading_slope.time <= LONGEST_INTERVAL else 0)
    # Beside a speed that is known to be wrong, the positions can show speeding but cannot rule it out.
    has_wrong_speed = (motion.receiver.has_moved and is_distrusted(motion.receiver)) or is_distrusted(motion.wheels)
    in_doubt = motion.is_disputed or (motion.source == BY_POSITIONS and has_wrong_speed)
    # On the map, a limit is often unknown for a moment. Nobody is judged meanwhile, so that distance earns no credit.
    has_limit = vehicle.speeding.limit < inf and (
        vehicle.speeding.next_limit < inf or not has_been_matched(vehicle.road)
    )
    if has_speed and has_limit and (vehicle.speeding.phase == OPEN or not in_doubt):
        parts |= SPEEDING
    if not isnan(vehicle.rules.gauges[ENGINE]):
        parts |= CARE
    return parts


def describe_alarm(signal: int, subject: int, row: Any, wording: Wording) -> AlertDraft:
    """`row` is the reading that carried the alarm, as a record or a dict."""
    time, speed = float(row["time"]), float(row["speed"])
    severity: Severity = "warning"
    if signal == Signal.ADAS_ALERT:
        kind, detail, evidence = "adas_alert", wording.names.texts[subject], Evidence(source="adas")
        message = ADAS_TYPES.get(detail, f"Collision-avoidance alert: {detail}")
        severity = "warning" if detail in wording.settings.adas_warnings else "info"
    else:
        kind, detail, evidence = TRACKER_ALARMS[subject.bit_length() - 1], "", Evidence(source="tracker")
        message = f"{title(kind)}, reported by the tracker"
    evidence["agreed_by"] = agreed_by(BY_TRACKER)
    if not isnan(speed):
        evidence["speed"] = round(speed, 1)
    return AlertDraft(kind, severity, message, evidence, time, time, detail)

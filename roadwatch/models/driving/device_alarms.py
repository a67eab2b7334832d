"""Alarms that a device raises itself, and which parts of the score its readings can show without them."""

from math import inf, isnan
from typing import Any

from roadwatch.models.driving.accelerometer import is_sensing
from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, title
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    ACCELERATION,
    BRAKING,
    CARE,
    COLLISION,
    CORNERING,
    ENGINE,
    LONGEST_INTERVAL,
    NOBODY,
    SPEEDING,
    Row,
    Signal,
    Sink,
    Vehicle,
    report,
)
from roadwatch.telemetry.events import Severity
from roadwatch.telemetry.fields import TRACKER_ALARMS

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
def pass_on_alarms(vehicle: Vehicle, row: Row, sink: Sink) -> None:
    """A tracker's alarm is taken only for what its readings are too sparse to show, so that nothing counts twice."""
    vehicle.own_alarms |= row.alarm | (0 if row.adas_alert == NOBODY else COLLISION)
    if row.detected:
        return
    if row.adas_alert != NOBODY:
        report(sink, Signal.ADAS_ALERT, vehicle, row.adas_alert)
    if row.alarm and not row.repeats_alarm and not measurable(vehicle) & row.alarm:
        report(sink, Signal.TRACKER_ALARM, vehicle, row.alarm)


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
    has_speed = time - fix.speed_time <= LONGEST_INTERVAL
    if is_sensing(vehicle, time):
        parts = BRAKING | ACCELERATION | CORNERING
    elif has_speed and fix.pace <= LONGEST_INTERVAL and not isnan(fix.claimed_speed):
        parts = BRAKING | ACCELERATION | (CORNERING if time - vehicle.heading_slope.time <= LONGEST_INTERVAL else 0)
    if has_speed and vehicle.speeding.limit < inf:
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
    if not isnan(speed):
        evidence["speed"] = round(speed, 1)
    return AlertDraft(kind, severity, message, evidence, time, time, detail)

"""Alerts about a vehicle's sensor that has long disagreed with the others, each with its likely cause."""

from math import log, nan

from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, agreed_by
from roadwatch.models.driving.motion_state import Fault, Speedometer
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speedometers import FAULTY_S
from roadwatch.models.driving.state import (
    BY_ENGINE,
    BY_GPS_SPEED,
    BY_POSITIONS,
    Row,
    Signal,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.telemetry.units import CONVERSIONS

FIELDS = ("speed", "wheel_speed", "ignition")
OF_RECEIVER, OF_WHEELS, OF_IGNITION = range(3)
FIT, ROUGH_FIT = 0.1, 0.2  # the share by which a ratio may miss a unit's factor; a slow tracker's sums are rougher
# By how many times too high it makes a speed: the unit that the sensor sends, and the unit that it is read as.
_MIX_UPS = {
    **{factor: ("km/h", unit) for unit, (factor, _) in CONVERSIONS["km/h"].items()},
    **{1 / factor: (unit, "km/h") for unit, (factor, _) in CONVERSIONS["km/h"].items()},
}


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    motion = vehicle.motion
    receiver, wheels, ignition = motion.receiver.fault, motion.wheels.fault, motion.engine.fault
    if receiver.active != receiver.raised and motion.receiver.has_moved:  # a device that has no speed may send zeros
        _announce(vehicle, receiver, OF_RECEIVER, sink)
    if wheels.active != wheels.raised:
        _announce(vehicle, wheels, OF_WHEELS, sink)
    if ignition.active != ignition.raised:
        _announce(vehicle, ignition, OF_IGNITION, sink)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    """The sensor stays distrusted, and the next evidence against it opens a new alert."""
    _end(vehicle, vehicle.motion.receiver.fault, OF_RECEIVER, sink)
    _end(vehicle, vehicle.motion.wheels.fault, OF_WHEELS, sink)
    _end(vehicle, vehicle.motion.engine.fault, OF_IGNITION, sink)


@kernel
def _announce(vehicle: Vehicle, fault: Fault, subject: int, sink: Sink) -> None:
    if fault.raised:
        _end(vehicle, fault, subject, sink)
    elif fault.seen == vehicle.time:
        fault.raised = True
        report(sink, Signal.SENSOR_FAULT, vehicle, subject)


@kernel
def _end(vehicle: Vehicle, fault: Fault, subject: int, sink: Sink) -> None:
    if fault.raised:
        report(sink, Signal.SENSOR_FAULT, vehicle, subject, ended=True)
    fault.raised, fault.since = False, nan


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    motion = vehicle.motion
    witness = BY_POSITIONS if vehicle.fix.time >= vehicle.unbroken_since else BY_GPS_SPEED
    evidence = Evidence(source="motion", agreed_by=agreed_by(witness))
    if subject == OF_IGNITION:
        fault, evidence["cause"] = motion.engine.fault, "unwired"
        evidence["agreed_by"] = agreed_by(motion.agreed)
        message = "The ignition reads off while the vehicle is driven, so it is ignored. Check that its input is wired"
    else:
        meter = motion.receiver if subject == OF_RECEIVER else motion.wheels
        fault, name = meter.fault, FIELDS[subject].replace("_", " ")
        if motion.adapter.is_stale:
            evidence["cause"], evidence["agreed_by"] = "stuck", agreed_by(BY_ENGINE)
            message = f"The {name} and the rpm never change, so they are ignored. The OBD adapter may be stuck"
        else:
            message = f"The {name} {_diagnosis(meter, evidence)}"
    evidence["duration_s"] = round(fault.seen - fault.since, 1)
    return AlertDraft("sensor_fault", "warning", message, evidence, fault.since, fault.seen, FIELDS[subject])


def _diagnosis(meter: Speedometer, evidence: Evidence) -> str:
    """How the sentence about a speed goes on. Adds the cause to the evidence."""
    ratio = meter.claimed / max(meter.shown, 1.0)
    factor = min(_MIX_UPS, key=lambda factor: abs(log(max(ratio, 1e-3) / factor)))
    was_right = meter.changed <= meter.borne_time  # at this very value
    if abs(ratio / factor - 1) <= (ROUGH_FIT if meter.tally.is_biased else FIT) and not was_right:
        sent, read = _MIX_UPS[factor]
        evidence["cause"], evidence["ratio"] = "unit", round(ratio, 2)
        return (
            f"is {ratio:.2f} times what other sensors show, so it is ignored. "
            f"Check its unit: it may be sent in {sent} and read as {read}"
        )
    if meter.changed <= min(meter.fault.since, meter.fault.seen - FAULTY_S):
        evidence["cause"] = "stuck"
        return "never changes and does not fit how the vehicle moves, so it is ignored. Its sensor may be stuck"
    evidence["cause"], evidence["ratio"] = "unknown", round(ratio, 2)
    return f"is {ratio:.2f} times what other sensors show, so it is ignored. Check the sensor, and its unit in the map"

"""An alert about a vehicle that travels while nobody drives it: on a tow truck, a trailer, a ferry or a train."""

from roadwatch.models.driving.kinds import AlertDraft, Evidence, Wording, agreed_by
from roadwatch.models.driving.motion_state import BORNE_OUT
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    BY_ENGINE,
    BY_GPS_SPEED,
    BY_POSITIONS,
    BY_WHEEL_SPEED,
    CARRIED,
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

SHORTEST_M = 300.0
SHORTEST_S = 30.0  # a tracker can be this late in reporting that the ignition is on


@kernel
def watch(vehicle: Vehicle, row: Row, tuning: Tuning, sink: Sink) -> None:
    motion, tow, leg = vehicle.motion, vehicle.motion.tow, vehicle.motion.leg
    if motion.mode != CARRIED or vehicle.road.is_aboard:  # a ferry that the map knows is no cause for alarm
        if tow.phase != IDLE:
            close(vehicle, tuning, sink)
    elif motion.carried_time == row.time and leg.ended:
        if tow.phase == IDLE:
            tow.phase, tow.start, tow.metres, tow.agreed = PENDING, row.time - leg.seconds, 0.0, BY_POSITIONS
        tow.end, tow.metres = row.time, tow.metres + leg.speed / 3.6 * leg.seconds
        tow.agreed |= BY_GPS_SPEED if motion.receiver.verdict == BORNE_OUT else 0
        tow.agreed |= BY_WHEEL_SPEED if motion.wheels.value == 0 and motion.wheels.time >= tow.start else 0
        tow.agreed |= BY_ENGINE if motion.engine.is_switched_off or motion.engine.rpm_time >= tow.start else 0
        has_lasted = tow.metres >= SHORTEST_M and tow.end - tow.start >= SHORTEST_S
        if tow.phase == PENDING and has_lasted and leg.streak > 1:  # a parked receiver's jumps lead nowhere
            tow.phase = OPEN
            report(sink, Signal.TOWING, vehicle)


@kernel
def close(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    if vehicle.motion.tow.phase == OPEN:
        report(sink, Signal.TOWING, vehicle, ended=True)
    vehicle.motion.tow.phase = IDLE


def describe(vehicle: Vehicle, subject: int, wording: Wording) -> AlertDraft:
    tow = vehicle.motion.tow
    evidence = Evidence(
        source="motion",
        agreed_by=agreed_by(tow.agreed),
        duration_s=round(tow.end - tow.start, 1),
        distance_km=round(tow.metres / 1000, 2),
    )
    message = "Towed or carried: the vehicle travels, but not by its own power"
    return AlertDraft("towing", "warning", message, evidence, tow.start, tow.end)

"""The kinds of driving alert, and the shape of their evidence."""

from typing import Literal, TypedDict, get_args

from roadwatch.telemetry.events import Alert

MANOEUVRES = ("harsh_manoeuvre", "harsh_braking", "harsh_acceleration", "harsh_cornering", "harsh_swerving")
LimitSource = Literal["road", "zone", "fleet"]
LIMIT_SOURCES: tuple[LimitSource, ...] = get_args(LimitSource)
NOT_BEHAVIOUR = frozenset({"ice_ahead", "driver_risk", "emerging_risk", "coolant_fault", "device_silent"})


class Trace(TypedDict, total=False):
    """The seconds around an event: lists of one length, with None for a gap. What was not sensed is left out."""

    t: list[float | None]  # seconds from the alert's start; negative before it
    speed: list[float | None]  # km/h
    forward: list[float | None]  # g; negative when braking
    left: list[float | None]  # g
    horizontal: list[float | None]  # g, in whatever direction; stands in for the last two until the mounting is known


class Evidence(TypedDict, total=False):
    source: Literal["accelerometer", "speed", "tracker", "rule", "adas", "station"]
    peak: float  # in `unit`
    threshold: float  # in `unit`; for speeding, the limit
    unit: str
    speed: float  # km/h, when the alert was raised
    duration_s: float
    limit_from: LimitSource
    zone: str
    station: str
    hazard: str  # the id of the station's icing alert
    distance_km: float  # to the station
    trace: Trace


def behaviour(alert: Alert) -> str | None:
    """What the driver did: a collision-avoidance type or an alert's kind. None for advice and for faults."""
    if alert.kind in NOT_BEHAVIOUR:
        return None
    return alert.detail if alert.kind == "adas_alert" else alert.kind

"""The kinds of driving alert, the shape of their evidence, and the draft in which a detector describes one."""

from typing import Literal, NamedTuple, TypedDict

from roadwatch.models.driving.inputs import Names
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.telemetry.events import Alert, Severity
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.units import KM_PER_MILE

MANOEUVRES = ("harsh_manoeuvre", "harsh_braking", "harsh_acceleration", "harsh_cornering", "harsh_swerving")
LIMIT_SOURCES = ("road", "zone", "fleet", "map", "default", "correction")
MAP_SOURCES = LIMIT_SOURCES[3:]  # only the worker knows these
SENSORS = ("positions", "gps_speed", "heading", "wheel_speed", "accelerometer", "gyroscope", "engine", "tracker")
ABOUT_THE_VEHICLE = frozenset({"towing", "sensor_fault"})  # these name no driver
NOT_BEHAVIOUR = ABOUT_THE_VEHICLE | {
    "ice_ahead",
    "driver_risk",
    "emerging_risk",
    "coolant_fault",
    "device_silent",
    "suspected_crash",
}
_ABOUT_THE_DATA = frozenset({*GROUP_FAULTS, "clock_skew", "data_gap", "device_conflict"})


class Trace(TypedDict, total=False):
    """The seconds around an event: lists of one length, with None for a gap. What was not sensed is left out."""

    t: list[float | None]  # seconds from the alert's start; negative before it
    speed: list[float | None]  # km/h
    forward: list[float | None]  # g; negative when braking
    left: list[float | None]  # g
    horizontal: list[float | None]  # g, in whatever direction; stands in for the last two until the mounting is known


class Evidence(TypedDict, total=False):
    source: Literal["accelerometer", "speed", "tracker", "rule", "adas", "station", "motion"]
    agreed_by: list[str]  # those of SENSORS that bear the alert out
    peak: float  # in `unit`
    threshold: float  # in `unit`; for speeding, the limit
    unit: str
    speed: float  # km/h, when the alert was raised
    duration_s: float
    peak_after_s: float  # from the start of a speeding episode
    limit_from: str  # one of LIMIT_SOURCES
    zone: str
    way_id: int  # OpenStreetMap's; for speeding, of the way whose limit was broken by most
    road: str  # its name
    station: str
    hazard: str  # the id of the station's icing alert
    tested_on: str  # for a detector that no real recording has checked
    distance_km: float  # to the station, or of a tow
    cause: Literal["unit", "stuck", "unwired", "unknown"]  # of a sensor's fault
    ratio: float  # of a faulty speed to the one that other sensors show
    trace: Trace


class AlertDraft(NamedTuple):
    """The reporter adds the id, the driver and the position."""

    kind: str
    severity: Severity
    message: str
    evidence: Evidence
    start: float
    end: float  # so far, if the episode is still open
    detail: str = ""


class Wording(NamedTuple):
    """What it takes to put a vehicle's numbers into words."""

    settings: DrivingSettings
    speed_unit: str
    names: Names


def agreed_by(sensors: int) -> list[str]:
    """The names for a mask of `state.BY_...` bits.

    >>> agreed_by(0b1001)
    ['positions', 'wheel_speed']
    """
    return [name for place, name in enumerate(SENSORS) if sensors >> place & 1]


def title(kind: str) -> str:
    return kind.replace("_", " ").capitalize()


def speed_number(kmh: float, unit: str) -> str:
    return f"{kmh / KM_PER_MILE if unit == 'mph' else kmh:.0f}"


def speed_text(kmh: float, unit: str) -> str:
    return f"{speed_number(kmh, unit)} {unit}"


def distance_text(km: float, speed_unit: str) -> str:
    return f"{km / KM_PER_MILE:.1f} miles" if speed_unit == "mph" else f"{km:.1f} km"


def is_map_speeding(alert: Alert) -> bool:
    return alert.kind == "speeding" and alert.evidence.get("limit_from") in MAP_SOURCES


def behaviour(alert: Alert) -> str | None:
    """What the driver did: a collision-avoidance type or an alert's kind. None for advice and for faults."""
    if alert.kind in NOT_BEHAVIOUR or alert.kind in _ABOUT_THE_DATA:
        return None
    return alert.detail if alert.kind == "adas_alert" else alert.kind

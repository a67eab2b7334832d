"""Settings of the driving detectors."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from roadwatch.models.roads.network import KINDS
from roadwatch.telemetry.events import Severity
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.section import Section
from roadwatch.telemetry.speeds import Speed, validated_speed

GAUGES = ("speed", "rpm", "throttle", "brake", "clutch", "fuel_level", "coolant_temp", "ignition", "engine")
MAX_RULES = 24
MAX_CONDITIONS = 4
_CONDITION = re.compile(r"\s*(\w+)\s*(<=|>=|==|<|>)\s*(-?\d+(?:\.\d+)?)\s*")
_SPEED_CONDITION = re.compile(r"\s*speed\s*(<=|>=|==|<|>)(.*)")
_BUILT_IN = re.compile(r"harsh_.*|speeding|adas_alert|ice_ahead|too_fast_for_conditions|driver_risk|emerging_risk")

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveSpeed = Annotated[Speed, Field(gt=0, allow_inf_nan=False)]


def parse_condition(text: str) -> tuple[str, str, float]:
    """The gauge, the comparison and the number."""
    match = _CONDITION.fullmatch(text)
    if not match or match[1] not in GAUGES:
        raise ValueError(f"write a condition like 'rpm > 4000', with <, <=, ==, >= or > and one of {', '.join(GAUGES)}")
    return match[1], match[2], float(match[3])


def _checked(text: str, info: ValidationInfo) -> str:
    """A speed that has a unit becomes bare km/h, as it is in all other settings."""
    if match := _SPEED_CONDITION.fullmatch(text):
        kmh = validated_speed(match[2], info)
        text = text if _CONDITION.fullmatch(text) else f"speed {match[1]} {Decimal(repr(kmh)).normalize():f}"
    parse_condition(text)
    return text


Conditions = Annotated[list[Annotated[str, AfterValidator(_checked)]], Field(max_length=MAX_CONDITIONS)]


class DurationRule(Section):
    """An alert for when all of `when` hold for `for_s` seconds, or for when all of `then` follow that."""

    when: Annotated[Conditions, Field(min_length=1)]
    for_s: NonNegative
    clear_s: NonNegative = 2  # a shorter break neither ends the episode nor restarts its clock
    then: Conditions = []
    within_s: NonNegative = 10  # how soon `then` must follow
    severity: Severity = "warning"
    message: str = Field("", max_length=200)
    enabled: bool = True


class VehicleClass(Section):
    """Where a manoeuvre becomes harsh, in g, and the speed in km/h beyond which a reading is a fault."""

    braking: Positive
    acceleration: Positive
    cornering: Positive
    top_speed: PositiveSpeed = 250
    motorway_share: Annotated[float, Field(gt=0, le=1)] = 1  # of the three thresholds, from 120 km/h
    limits_as: Literal["car", "van", "truck", "bus"] | None = None  # on the road map; by default as its name, or a car


_RULES: dict[str, dict[str, Any]] = {
    "idling": {"when": ["speed < 5 km/h", "engine == 1"], "for_s": 300, "clear_s": 5, "message": "Idling"},
    "over_revving": {"when": ["rpm > 4500", "speed >= 5 km/h"], "for_s": 5, "message": "Over-revving"},
    "revving_parked": {
        "when": ["rpm > 2500", "speed < 1 km/h"],
        "for_s": 3,
        "clear_s": 1,
        "message": "Revving while parked",
    },
    "hot_shutdown": {
        "when": ["rpm > 3000"],
        "for_s": 60,
        "clear_s": 10,
        "then": ["engine == 0"],
        "within_s": 30,
        "severity": "info",
        "message": "Engine shut off straight after hard running",
    },
    "low_fuel": {
        "when": ["fuel_level < 10", "speed >= 5 km/h"],
        "for_s": 120,
        "clear_s": 600,
        "severity": "info",
        "message": "Driving on low fuel",
    },
    "coolant_fault": {
        "when": ["coolant_temp > 115", "engine == 1"],
        "for_s": 10,
        "clear_s": 60,
        "severity": "critical",
        "message": "Coolant too hot",
    },
    "long_braking": {"when": ["brake > 0", "speed > 30 km/h"], "for_s": 30, "clear_s": 1, "message": "Long braking"},
    "riding_clutch": {
        "when": ["clutch > 0", "speed > 10 km/h"],
        "for_s": 15,
        "clear_s": 1,
        "message": "Riding the clutch",
    },
    # Asking for a clutch and the ignition keeps out hybrids, stop-start systems and switching off.
    "stall": {
        "when": ["engine == 1", "speed > 0"],
        "for_s": 0,
        "then": ["rpm < 100", "ignition == 1", "clutch < 50"],
        "within_s": 2,
        "severity": "info",
        "message": "Engine stalled",
    },
}
# Roads are designed for braking at 0.35 g. Taller and heavier vehicles tip, shift loads and throw passengers sooner.
_CLASSES: dict[str, dict[str, Any]] = {
    "car": {"braking": 0.35, "acceleration": 0.30, "cornering": 0.40, "top_speed": "250 km/h"},
    "van": {"braking": 0.35, "acceleration": 0.28, "cornering": 0.35, "top_speed": "200 km/h"},
    "truck": {"braking": 0.30, "acceleration": 0.22, "cornering": 0.25, "top_speed": "160 km/h"},
    "bus": {"braking": 0.28, "acceleration": 0.20, "cornering": 0.25, "top_speed": "160 km/h"},
}
_MOTORWAY_SHARE = 0.7


def _with_defaults(defaults: dict[str, dict[str, Any]], given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    changed = {
        name: defaults.get(name, {}) | entry if isinstance(entry, dict) else entry for name, entry in given.items()
    }
    return defaults | changed


class DrivingSettings(Section):
    """The agent and the worker should be given the same. Speeds are held in km/h, however they were written."""

    vehicle_class: str = "car"
    vehicles: dict[str, str] = {}  # device: class, for the exceptions
    classes: dict[str, VehicleClass] = Field({}, validate_default=True)
    forward_axis: Axis | None = None  # learned from the driving unless stated
    up_axis: Axis | None = None  # only for a sensor that removes gravity itself

    speed_limit: PositiveSpeed | None = None  # km/h; the fleet's own, everywhere
    zones: Path | None = None  # GeoJSON
    speeding_margin: Annotated[Speed, Field(ge=0, allow_inf_nan=False)] = 5  # km/h over the limit
    speeding_critical: PositiveSpeed = 25
    speeding_for_s: NonNegative = 10
    default_limits: dict[str, PositiveSpeed] = {}  # by kind of road, where the map has none
    corrected_limits: dict[Annotated[int, Field(gt=0, lt=2**63)], PositiveSpeed] = {}  # by OpenStreetMap's way id

    rules: dict[str, DurationRule] = Field({}, validate_default=True, max_length=MAX_RULES)
    adas_warnings: list[str] = ["FCW", "UFCW", "PCW"]  # other collision-avoidance types are `info`
    # What every device reports by itself, so that having none counts as good driving from the first kilometre.
    device_alarms: list[
        Literal["harsh_braking", "harsh_acceleration", "harsh_cornering", "speeding", "adas_alert"]
    ] = []

    roster: Path | None = None
    trip_gap_s: Annotated[float, Field(ge=120, le=86_400)] = 600
    late_after_s: Positive = 120
    ice_warning_km: Annotated[float, Field(ge=0.5, le=50)] = 3
    ice_speed: PositiveSpeed = 50  # km/h; slower is never too fast for the conditions

    @property
    def stated_up_axis(self) -> Axis | None:
        """None where it is to be learned."""
        return self.up_axis or ("z" if self.forward_axis else None)

    @field_validator("vehicles")
    @classmethod
    def _spell_as_readings_do(cls, given: dict[str, str]) -> dict[str, str]:
        return {device_id(device) or device: name for device, name in given.items()}

    @field_validator("default_limits")
    @classmethod
    def _check_kinds(cls, given: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(given.keys() - set(KINDS)):
            raise ValueError(f"{unknown[0]!r} is no kind of road: use {', '.join(KINDS)}")
        return given

    @field_validator("classes", mode="before")
    @classmethod
    def _keep_default_classes(cls, given: Any) -> Any:
        classes = _with_defaults(_CLASSES, given)
        for name in _CLASSES if isinstance(given, dict) else ():
            # Thresholds that the user states hold at every speed, unless the user says otherwise.
            if isinstance(classes[name], dict) and given.get(name, {}).keys() <= {"top_speed", "limits_as"}:
                classes[name] = classes[name] | {"motorway_share": _MOTORWAY_SHARE}
        return classes

    @field_validator("rules", mode="before")
    @classmethod
    def _keep_default_rules(cls, given: Any) -> Any:
        return _with_defaults(_RULES, given)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not {self.vehicle_class, *self.vehicles.values()} <= self.classes.keys():
            raise ValueError(f"a vehicle's class must be one of {', '.join(self.classes)}")
        if any(_BUILT_IN.fullmatch(kind) or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", kind) for kind in self.rules):
            raise ValueError("a rule needs a name of its own, of up to 40 lower-case letters, digits and underscores")
        if self.forward_axis and self.stated_up_axis in (self.forward_axis[-1], f"-{self.forward_axis[-1]}"):
            raise ValueError("forward_axis and up_axis must be different axes")
        return self

"""Speeds as people write them in settings: "65 mph", "100 km/h", or a bare number of km/h."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from roadwatch.telemetry.units import CONVERSIONS, KM_PER_MILE, unit_named, units_like

# The context for validating what a person wrote for a group in mph. Stored settings are in bare km/h, and have none.
WRITTEN_IN_MPH = {"speed_unit": "mph"}
_SPEED = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\D*?)\s*", re.IGNORECASE)


def parse_speed(written: object, speed_unit: str = "km/h") -> float:
    """In km/h. Where the group's `speed_unit` is mph, a bare number could mean either, and is refused.

    >>> parse_speed("50 mph"), parse_speed("80 km/h", "mph"), parse_speed(80)
    (80.4672, 80.0, 80.0)
    """
    match = _SPEED.fullmatch(str(written))
    if not match or (match[2] and unit_named(match[2]) not in units_like("km/h")):
        raise ValueError('write a speed like "65 mph" or "100 km/h"')
    number, unit = float(match[1]), unit_named(match[2])
    if unit is None and number != 0 and speed_unit == "mph":
        raise ValueError(
            f'this speed needs a unit, since speed_unit is "mph": write "{number:g} mph". Earlier releases read it as '
            f'km/h, which is {number / KM_PER_MILE:.0f} mph: to keep that, write "{number:g} km/h"'
        )
    return number if unit is None or unit == "km/h" else number * CONVERSIONS["km/h"][unit][0]


def validated_speed(written: Any, info: ValidationInfo) -> float:
    return parse_speed(written, "mph" if info.context == WRITTEN_IN_MPH else "km/h")


Speed = Annotated[float, BeforeValidator(validated_speed)]

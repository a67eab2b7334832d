"""Open-Meteo's answers, under its present and its older names, in any of its units."""

import math
from datetime import UTC, datetime

import msgspec
import numpy as np

from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.weather.hours import KIND, NUMBERS, Hours
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import CONVERSIONS, HOUR_S, unit_named

# More than ten would count as several requests.
VARIABLES = {
    "air_temp": "temperature_2m",
    "dew_point": "dew_point_2m",
    "cloud_cover": "cloud_cover",
    "wind_speed": "wind_speed_10m",
    "precipitation": "precipitation",
    "snowfall": "snowfall",
    "code": "weather_code",
}
_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "inch": 25.4}
_DEFAULT_UNITS = {"wind_speed": "km/h", "precipitation": "mm", "snowfall": "cm"}
_SNOW_PER_WATER = 7  # as Open-Meteo reckons its depth
_SLEET_SHARE, _SNOW_SHARE = 0.2, 0.8  # of the water that falls as snow
_WMO_KINDS: dict[float, str] = {
    **dict.fromkeys((45, 48), "fog"),
    **dict.fromkeys((51, 53, 55), "drizzle"),
    **dict.fromkeys((56, 57, 66, 67), "freezing_rain"),
    **dict.fromkeys((61, 63, 65, 80, 81, 82, 95), "rain"),
    **dict.fromkeys((71, 73, 75, 77, 85, 86), "snow"),
    **dict.fromkeys((96, 99), "hail"),
}


class _Location(msgspec.Struct):
    hourly: dict[str, list[float | str | None]]
    hourly_units: dict[str, str] = {}
    utc_offset_seconds: int = 0


def locations_in(answer: bytes) -> list[bytes]:
    """Each location's part, unread, so that a bad one spoils no other."""
    if not answer.lstrip().startswith(b"["):
        return [answer]
    try:
        return [bytes(part) for part in msgspec.json.decode(answer, type=list[msgspec.Raw])]
    except (ValueError, RecursionError) as error:
        raise InputError(f"not an answer of Open-Meteo's: {error}") from None


def read_open_meteo(location: bytes) -> Hours:
    try:
        found = msgspec.json.decode(location, type=_Location)
        time = np.array([_seconds(time, found.utc_offset_seconds) for time in found.hourly.get("time", [])])
        columns = {name: values for name in VARIABLES if (values := _column(found, name)) is not None}
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"not an answer of Open-Meteo's: {error}") from None
    if "air_temp" not in columns or any(len(values) != len(time) for values in columns.values()):
        raise InputError("it lacks the air temperature, or some of the hours")
    if not (len(time) and np.isfinite(time).all() and (np.diff(time) > 0).all()):
        raise InputError("its times do not ascend")
    # Open-Meteo's sums, and the codes that it makes from them, are for the span that ends at each time.
    water, snow, codes = (
        np.append(columns.pop(name, np.full(len(time), np.nan))[1:], np.nan)
        for name in ("precipitation", "snowfall", "code")
    )
    rates = (water * HOUR_S / np.diff(time, append=np.inf)).round(3)
    kinds = np.array(list(map(_kind, water.tolist(), snow.tolist(), codes.tolist())), object)
    return Hours.cleaned(time, columns | {"precipitation": rates, KIND: kinds})


def _seconds(time: float | str | None, utc_offset_s: int) -> float:
    """Epoch seconds are UTC, and a text is local at one offset throughout."""
    if isinstance(time, str):
        return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() - utc_offset_s
    return math.nan if time is None else time


def _column(found: _Location, name: str) -> Floats | None:
    # The older names differ only in their underscores.
    key = next((key for key in found.hourly if key.replace("_", "") == VARIABLES[name].replace("_", "")), None)
    if key is None:
        return None
    values, unit = np.array(found.hourly[key], float), found.hourly_units.get(key, _DEFAULT_UNITS.get(name))
    if name == "code" or unit is None or np.isnan(values).all():
        return values
    if name in ("precipitation", "snowfall"):
        conversions = {known: (factor, 0.0) for known, factor in _MILLIMETRES.items()}
    else:
        conversions = {NUMBERS[name].unit: (1.0, 0.0), **CONVERSIONS[NUMBERS[name].unit]}
        unit = unit_named(unit.replace("mp/h", "mph")) or unit
    if unit not in conversions:
        raise ValueError(f"{VARIABLES[name]} is in the unknown unit {shown(unit)}")
    factor, offset = conversions[unit]
    return np.asarray(values * factor + offset).round(3)


def _kind(water_mm: float, snow_mm: float, code: float) -> str | None:
    coded = _WMO_KINDS.get(code)
    if coded == "freezing_rain" or math.isnan(water_mm):
        return coded
    if water_mm <= 0:
        return "fog" if coded == "fog" else "none"
    share = snow_mm / _SNOW_PER_WATER / water_mm
    if share >= _SLEET_SHARE:
        return "snow" if share >= _SNOW_SHARE else "sleet"
    if coded not in (None, "fog"):
        return coded
    return "unspecified" if math.isnan(share) else "rain"

"""Foreign units, and how each converts to the unit of a field."""

import math
import unicodedata

HOUR_S, DAY_S = 3600, 86_400
KM_PER_MILE = 1.609344
METRES_PER_DEGREE = 111_195.0  # of latitude

# For each of our units: foreign unit -> (factor, offset), so that ours = foreign * factor + offset.
CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "": {},
    "C": {"F": (5 / 9, -160 / 9), "K": (1, -273.15)},
    "%": {"fraction": (100, 0)},
    "hPa": {"Pa": (0.01, 0), "kPa": (10, 0), "inHg": (33.863886, 0), "mmHg": (1.333224, 0)},
    "m/s": {"km/h": (1 / 3.6, 0), "mph": (0.44704, 0), "knots": (1.852 / 3.6, 0)},
    "km/h": {"m/s": (3.6, 0), "mph": (KM_PER_MILE, 0), "knots": (1.852, 0)},
    "mm/h": {"in/h": (25.4, 0), "mm/min": (60, 0), "mm/s": (3600, 0)},
    "m": {"km": (1000, 0), "ft": (0.3048, 0), "mi": (1609.344, 0)},
    "m/s2": {"g": (9.80665, 0)},
    "deg": {"rad": (180 / math.pi, 0)},
    "deg/s": {"rad/s": (180 / math.pi, 0)},
    "rpm": {},
}

_OTHER_SPELLINGS = {
    "C": ("degc", "celsius"),
    "F": ("degf", "fahrenheit"),
    "K": ("kelvin",),
    "%": ("percent", "pct", "%rh"),
    "hPa": ("mbar", "mb"),
    "m/s": ("mps", "meters/second", "metres/second"),
    "km/h": ("kmh", "kph", "kmph", "km/hr"),
    "mph": ("mi/h", "miles/hour"),
    "knots": ("kn", "kt", "kts", "knot"),
    "mm/h": ("mm/hr", "mmh"),
    "in/h": ("in/hr",),
    "m": ("meters", "metres"),
    "ft": ("feet",),
    "mi": ("miles",),
    "m/s2": ("m/s^2", "ms2"),
    "deg": ("degrees",),
    "deg/s": ("dps",),
}
_SPELLINGS = {unit.lower(): unit for ours, others in CONVERSIONS.items() for unit in (ours, *others) if unit} | {
    spelling: unit for unit, spellings in _OTHER_SPELLINGS.items() for spelling in spellings
}


def unit_named(text: str) -> str | None:
    """The unit that `°F`, `Deg C` or `km/hr` stands for, or None if it is none that we know."""
    return _SPELLINGS.get(unicodedata.normalize("NFKC", text).lower().replace("°", "deg").replace(" ", ""))


def units_like(ours: str) -> list[str]:
    return [ours, *CONVERSIONS[ours]] if ours else []

"""The limits for cars that OpenStreetMap's zone codes, such as `DE:urban`, stand for.

Where a country's limit depends on more than the code tells, this has the highest. An unlisted code gives no limit.
"""

import re
from math import inf, nan

from roadwatch.telemetry.units import KM_PER_MILE

_IN_MPH = {"GB", "UK", "US"}
_ZONES = ("urban", "rural", "trunk", "motorway", "living_street")
_BY_COUNTRY = {
    "AT": (50, 100, 100, 130, nan),
    "BE": (50, 90, 120, 120, 20),
    "BE-BRU": (30, 70, nan, 120, 20),
    "BE-VLG": (50, 70, 120, 120, 20),
    "BE-WAL": (50, 90, 120, 120, 20),
    "BG": (50, 90, 120, 140, 20),
    "BY": (60, 90, nan, 110, 20),
    "CH": (50, 80, 100, 120, 20),
    "CZ": (50, 90, 110, 130, 20),
    "DE": (50, 100, nan, inf, 15),  # courts put "walking pace" at up to 15
    "DK": (50, 80, nan, 130, 15),
    "EE": (50, 90, nan, nan, 20),
    "ES": (50, 90, nan, 120, 20),
    "FI": (50, 80, 100, 120, 20),
    "FR": (50, 90, 110, 130, 20),  # rural is 80, but departments may raise it
    "GR": (50, 90, 110, 130, 20),
    "HR": (50, 90, 110, 130, nan),
    "HU": (50, 90, 110, 130, 20),
    "IT": (50, 90, 110, 130, nan),
    "LI": (50, 80, nan, nan, nan),
    "LT": (50, 90, 120, 130, 20),
    "LU": (50, 90, nan, 130, 20),
    "LV": (50, 90, nan, nan, 20),
    "NL": (50, 80, 100, 130, 15),
    "NO": (50, 80, nan, 110, nan),
    "PL": (50, 100, 120, 140, 20),
    "PT": (50, 90, 100, 120, 20),
    "RO": (50, 90, 100, 130, 20),
    "RS": (50, 80, 100, 130, 10),
    "RU": (60, 90, nan, 110, 20),
    "SE": (50, 70, nan, 110, nan),
    "SI": (50, 90, 110, 130, 10),
    "SK": (50, 90, nan, 130, 20),
    "TR": (50, 90, 110, 140, 20),
    "UA": (50, 90, 110, 130, 20),
    "UZ": (70, 100, nan, 110, 30),
    "ZA": (60, 100, nan, 120, nan),
}
_BRITISH = {"nsl_restricted": 30, "urban": 30, "nsl_single": 60, "nsl_dual": 70, "motorway": 70}
_LIMITS = {
    **{(country, zone): kmh for country, row in _BY_COUNTRY.items() for zone, kmh in zip(_ZONES, row, strict=True)},
    **{(country, zone): mph for country in ("GB", "UK") for zone, mph in _BRITISH.items()},
    **{(country, "bicycle_road"): 30 for country in ("AT", "DE")},
}
_NUMBERED = re.compile(r"(?:zone:?)?([1-9]\d{0,2})")


def zone_limit(code: str) -> float:
    """In km/h, or NaN.

    >>> zone_limit("DE:urban"), zone_limit("FR:zone30"), round(zone_limit("GB:nsl_single"))
    (50.0, 30.0, 97)
    """
    country, _, zone = code.partition(":")
    country, zone = country.upper(), zone.lower()
    numbered = _NUMBERED.fullmatch(zone)
    limit = float(numbered[1] if numbered else _LIMITS.get((country, zone), nan))
    return limit * KM_PER_MILE if country.partition("-")[0] in _IN_MPH else limit

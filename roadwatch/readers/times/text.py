"""Parses one written date or time."""

import re
from contextlib import suppress
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.text import MAX_TEXT

_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[./-]\d\d?[./-]\d\d")
_YEAR_FIRST = re.compile(r"^(\d{4})[./-](\d\d?)[./-](\d\d?)")
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[+-]\d\d)|[A-Z]{2,4}T\b|UTC\b|MSK\b)")
# Only names with one meaning: CST, IST, BST and PST each have several, and need the map's zone.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7,
}  # fmt: skip
_CLEAR_DATES = {
    "%Y-%m-%d": re.compile(r"\d{4}-\d\d?-\d\d?"),
    "%d %b %Y": re.compile(r"\d\d? [A-Za-z]{3} \d{4}"),
    "%d-%b-%Y": re.compile(r"\d\d?-[A-Za-z]{3}-\d{4}"),
    "%d %B %Y": re.compile(r"\d\d? [A-Za-z]{4,9} \d{4}"),
    "%b %d %Y": re.compile(r"[A-Za-z]{3} \d\d? \d{4}"),
    "%B %d %Y": re.compile(r"[A-Za-z]{4,9} \d\d? \d{4}"),
}
_CLOCK = re.compile(r"([ T_]+)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[APap][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?")


def read_time(text: str, formats: list[str], zone: ZoneInfo | None = None) -> datetime:
    """By one of the map's formats, or else in any spelling that has only one meaning."""
    if len(text) > MAX_TEXT:
        raise UnreadableError("is not a time")
    if not formats:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if _DAY_OR_MONTH_FIRST.match(text):
            raise UnreadableError(
                'may have the day or the month first: set time.format, such as "%d/%m/%Y %H:%M:%S", in a map'
            )
        text = _YEAR_FIRST.sub(r"\1-\2-\3", text).replace(", ", " ")
    text = _ZONE_NAME.sub(partial(_offset, zone=zone), text)
    for pattern in formats or _clear_formats(text):
        with suppress(ValueError):
            if pattern.endswith("%us"):
                padded = re.sub(r"\d+$", lambda digits: digits[0].zfill(6), text)
                return datetime.strptime(padded, pattern.replace("%us", "%f"))  # noqa: DTZ007
            return datetime.strptime(text, pattern)  # noqa: DTZ007
    if formats:
        raise UnreadableError(f"does not fit the format {' or '.join(formats)}")
    raise UnreadableError("is neither ISO 8601 nor epoch seconds: set time.format in a map")


def _clear_formats(text: str) -> list[str]:
    dates = ((pattern, shape.match(text)) for pattern, shape in _CLEAR_DATES.items())
    return [date + clock for date, found in dates if found and (clock := clock_format(text[found.end() :])) is not None]


def clock_format(text: str) -> str | None:
    """The format of what follows a date, if that is nothing or a usual time of day."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return None if text else ""
    gap, seconds, fraction, noon, zone = found.groups("")
    clock = f"{gap}{'%I' if noon else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}"
    return clock + re.sub(r"\S+", "%p", noon) + re.sub(r"\S+", "%z", zone)


def _offset(found: re.Match[str], zone: ZoneInfo | None) -> str:
    name = found[0]
    if found.string.startswith(("+", "-"), found.end()):
        return ""
    seasons = (datetime(2020, month, 1, tzinfo=zone) for month in (1, 7)) if zone else ()
    for season in seasons:
        if season.tzname() == name:
            return f"{season:%z}"
    if name in _ZONE_HOURS:
        return f"{_ZONE_HOURS[name]:+03d}00"
    if name in ("SAT", "OCT", "SEPT"):
        return name
    raise UnreadableError(f"is in {name}, which may be one of several zones: set the map's timezone")

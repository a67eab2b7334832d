"""Parses written dates and times, for recordings and for the tables of studies."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.text import MAX_TEXT

_DATE = r"\d{8}|\w{1,9}[-/., ]+\w{1,9}[-/., ]+\d{1,4}"
_CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d(?:\.\d+)?)? ?([ap]m)?(?: ?(Z|UTC|[+-]\d\d(?::?\d\d)?))?"
_DATE_AND_CLOCK = re.compile(rf"(?:({_DATE})(?:[T, ]+|$))?(?:{_CLOCK})?", re.IGNORECASE)
_MONTHS = {name.lower(): n % 13 for n, name in enumerate([*calendar.month_abbr, *calendar.month_name]) if name}
# A recording's dates must be spelled in one of these ways, so that a damaged one is not read as another day.
_UNAMBIGUOUS_DATE = re.compile(r"\d{4}([./-]\d\d?){2}|(\d\d?,? [a-z]+,? |\d\d?-[a-z]{3}-|[a-z]+,? \d\d?,? )\d{4}", re.I)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[./-]\d\d?[./-]\d\d")
_MAYBE_HOUR_24 = re.compile(r"24(?=\D?0|[ Z+-]|$)")
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[+-]\d\d)|[A-Z]{2,4}T\b|UTC\b|MSK\b)")
# Only names with one meaning. CST, IST, BST and PST each have several, and need the map's zone.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7,
}  # fmt: skip


class TimeParts(NamedTuple):
    """A part that is absent is ""."""

    date: str  # as written
    clock: str  # in ISO 8601, with its seconds and offset if it had them


def split_time(text: str) -> TimeParts | None:
    """Split a date, a time of day, or both. None if the text looks like neither.

    >>> split_time("Feb 1, 2024 3:30 PM")
    TimeParts(date='Feb 1, 2024', clock='15:30')
    """
    if not (found := _DATE_AND_CLOCK.fullmatch(text)):
        return None
    day, hour, minute, second, half, offset = found.groups("")
    if half.lower() == "am" and int(hour) > 12:
        return None
    if half:
        hour = str(int(hour) % 12 + (12 if half.lower() == "pm" else 0))
    return TimeParts(day, hour and f"{hour:0>2}:{minute}{second}{offset.upper()}")


def read_date(text: str, first: Literal["day", "month"]) -> date | None:
    """Read the date that `split_time` found, or return None if it is impossible. `first` settles 01/02/2024.

    >>> read_date("1 Feb 2024", "month"), read_date("01/02/24", "month")
    (datetime.date(2024, 2, 1), datetime.date(2024, 1, 2))
    """
    one, two, three = (text[:4], text[4:6], text[6:]) if text.isdigit() else re.split(r"[-/., ]+", text.lower())
    if len(one) == 4 and one.isdigit() and two.isdigit():
        year, month, day = one, two, three
    else:
        day_is_first = two in _MONTHS or (first == "day" and one not in _MONTHS)
        year, month, day = (three, two, one) if day_is_first else (three, one, two)
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as strptime reads %y
    with suppress(ValueError):
        return date.fromisoformat(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}")
    return None


def read_time(text: str, formats: list[str], zone: ZoneInfo | None = None) -> datetime:
    """Read a time in one of a map's `formats` or, with none, in any spelling that has only one meaning.

    >>> read_time("31.12.2025 2400", ["%d.%m.%Y %H%M"])
    datetime.datetime(2026, 1, 1, 0, 0)
    """
    if len(text) > MAX_TEXT:
        raise UnreadableError("is not a time")
    try:
        return _read_time(text, formats, zone)
    except UnreadableError:
        # Python has no hour 24. Whichever "24" gives 23:00 when it is written as "23" is the hour.
        for found in _MAYBE_HOUR_24.finditer(text):
            with suppress(UnreadableError, OverflowError):
                earlier = _read_time(f"{text[: found.start()]}23{text[found.end() :]}", formats, zone)
                if earlier.time() == time(23):
                    return earlier + timedelta(hours=1)
        raise


def _read_time(text: str, formats: list[str], zone: ZoneInfo | None) -> datetime:
    if not formats:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if _DAY_OR_MONTH_FIRST.match(text):
            raise UnreadableError(
                'may have the day or the month first: set time.format, such as "%d/%m/%Y %H:%M:%S", in a map'
            )
    text = _ZONE_NAME.sub(partial(_offset_of_name, zone=zone), text)
    for pattern in formats:
        with suppress(ValueError):
            padded = re.sub(r"\d+$", lambda digits: digits[0].zfill(6), text) if pattern.endswith("%us") else text
            return datetime.strptime(padded, pattern.replace("%us", "%f"))  # noqa: DTZ007
    if formats:
        raise UnreadableError(f"does not fit the format {' or '.join(formats)}")
    parts = split_time(text.replace("_", " "))
    if parts and _UNAMBIGUOUS_DATE.fullmatch(parts.date) and (day := read_date(parts.date, "day")):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{day} {parts.clock}".strip())
    raise UnreadableError("is neither ISO 8601 nor epoch seconds: set time.format in a map")


def _offset_of_name(found: re.Match[str], zone: ZoneInfo | None) -> str:
    """What replaces a zone's name, such as +0100 for CET. The map's own zone settles an ambiguous name."""
    name = found[0]
    if found.string.startswith(("+", "-"), found.end()):  # GMT+01:00
        return ""
    for season in (datetime(2020, month, 1, tzinfo=zone) for month in (1, 7)):
        if season.tzname() == name:
            return f"{season:%z}"
    if name in _ZONE_HOURS:
        return f"{_ZONE_HOURS[name]:+03d}00"
    if name in ("SAT", "OCT", "SEPT"):
        return name
    raise UnreadableError(f"is in {name}, which may be one of several zones: set the map's timezone")

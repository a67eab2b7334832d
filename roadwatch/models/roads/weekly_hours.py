"""Reads the part of OpenStreetMap's `opening_hours` syntax that repeats every week."""

import re

import numpy as np

from roadwatch.telemetry.readings import Mask

DAY_MINUTES = 24 * 60
WEEK_MINUTES = 7 * DAY_MINUTES
_DAYS = ("mo", "tu", "we", "th", "fr", "sa", "su")
_DAY = f"(?:{'|'.join(_DAYS)})"
_DAY_SPAN = rf"({_DAY})(?:-({_DAY}))?"
_HOUR_SPAN = r"([0-2]?\d):([0-5]\d)-([0-2]?\d):([0-5]\d)"
_RULE = re.compile(rf"(?P<days>(?:{_DAY_SPAN},?)*)(?P<hours>(?:{_HOUR_SPAN},?)*|off)")


def weekly_minutes(text: str) -> Mask | None:
    """Which minutes from Monday 00:00 the text covers. None if it depends on more, such as holidays or the weather.

    >>> int(weekly_minutes("Mo-Fr 07:00-09:00,16:00-18:00").sum()), weekly_minutes("wet")
    (1200, None)
    """
    covered = np.zeros(WEEK_MINUTES, bool)
    for group in "".join(text.lower().split()).strip(";").split(";"):
        # After a semicolon a rule replaces what was said of its days. After a comma it adds to it.
        for place, written in enumerate(re.split(r"(?<=\d),(?=[a-z])", group)):
            if not written or not (rule := _RULE.fullmatch(written)):
                return None
            days = _days(rule["days"])
            if place == 0 and rule["days"]:
                covered.reshape(7, -1)[days] = False
            for start, end in _hours(rule["hours"]):
                covered[np.add.outer(np.array(days) * DAY_MINUTES, np.arange(start, end)) % WEEK_MINUTES] = True
    return covered


def _days(text: str) -> list[int]:
    spans = [(_DAYS.index(first), _DAYS.index(last or first)) for first, last in re.findall(_DAY_SPAN, text or "mo-su")]
    return [(first + day) % 7 for first, last in spans for day in range((last - first) % 7 + 1)]


def _hours(text: str) -> list[tuple[int, int]]:
    """In minutes. A span that passes midnight runs on into the next day."""
    spans = [
        (int(a) * 60 + int(b), int(c) * 60 + int(d)) for a, b, c, d in re.findall(_HOUR_SPAN, text or "0:00-24:00")
    ]
    return [(start, end if end > start else end + DAY_MINUTES) for start, end in spans]

"""Reads a way's speed limit from its tags. Whatever is unclear is read in the driver's favour."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import inf, nan

import numpy as np

from roadwatch.models.roads.weekly_hours import WEEK_MINUTES, weekly_minutes
from roadwatch.models.roads.zone_codes import zone_limit
from roadwatch.telemetry.units import CONVERSIONS, unit_named

UNTAGGED = -1.0  # the fleet's default may apply, which it does not where a tag cannot be read (NaN)
# Each class of vehicle, with its names in tags, the most specific first.
CLASS_TAGS = {"car": ("motorcar",), "van": ("goods",), "truck": ("hgv",), "bus": ("bus", "psv")}
_WORDS = {"none": inf, "walk": 15.0}
_NUMBER = re.compile(r"(\d{1,3}(?:\.\d+)?)\s*([a-z/]*)")
_CLAUSE = re.compile(r"([^@;]+)@\s*(?:\(([^@]*)\)|([^;@]*))\s*(?:;|$)")

Week = tuple[tuple[int, float], ...]  # each minute from Monday 00:00 at which the limit changes, and the new limit


def parse_limit(text: str) -> float:
    """In km/h: infinite for `none`, and NaN for `signals` and the like. Of several lanes or values, the highest.

    >>> parse_limit("50"), parse_limit("25 mph"), parse_limit("100|80"), parse_limit("signals")
    (50.0, 40.2336, 100.0, nan)
    """
    return float(np.max([_single_limit(part.strip().lower()) for part in re.split("[;|]", text)]))


def _single_limit(text: str) -> float:
    if not (number := _NUMBER.fullmatch(text)):
        return _WORDS.get(text) or zone_limit(text)
    unit = unit_named(number[2] or "km/h")
    factor = 1.0 if unit == "km/h" else CONVERSIONS["km/h"].get(unit or "", (nan, 0))[0]
    return float(number[1]) * factor or nan


def weekly_limit(tags: Mapping[str, str], vehicle_class: str, direction: str) -> Week:
    """The limit through the week for one class of vehicle, going `forward` or `backward`."""

    def tagged(prefixes: list[str], suffix: str = "") -> str:
        keys = (f"{prefix}{side}{suffix}" for prefix in prefixes for side in (f":{direction}", ""))
        return next((tags[key] for key in keys if key in tags), "")

    own = [f"maxspeed:{name}" for name in CLASS_TAGS[vehicle_class]]
    general = tagged(["maxspeed"]) or tags.get("zone:maxspeed") or tags.get("maxspeed:type", "")
    general = general if tagged(["maxspeed"]) or ":" in general else ""  # `maxspeed:type=sign` states no limit
    # The lane is not known, so the fastest counts. A blank one has the way's limit.
    lanes = "|".join(lane or general for lane in tagged(["maxspeed:lanes"]).split("|"))
    return _week(lanes, tagged(["maxspeed"], ":conditional"), tagged(own), tagged(own, ":conditional"))


@lru_cache(maxsize=4096)
def _week(general: str, general_conditions: str, own: str, own_conditions: str) -> Week:
    usual = parse_limit(own or general) if own or general else UNTAGGED
    if not (general_conditions or own_conditions):
        return ((0, usual),)
    limits = np.full(WEEK_MINUTES, usual)
    # A higher limit for all traffic at some hours does not lift a truck's own.
    for conditions, ceiling in ((general_conditions, usual if own else inf), (own_conditions, inf)):
        for value, bracketed, bare in _CLAUSE.findall(conditions):
            limit = np.minimum(parse_limit(value), ceiling)
            parts = [weekly_minutes(part) for part in re.split(r"(?i)\band\b", re.sub("[()]", "", bracketed or bare))]
            when = np.logical_and.reduce([np.ones(WEEK_MINUTES, bool), *(part for part in parts if part is not None)])
            if all(part is not None for part in parts):
                limits[when] = limit
            else:  # it may or may not hold, so it can only raise the limit
                when &= limits != UNTAGGED
                limits[when] = np.maximum(limits[when], limit)
    changes = np.flatnonzero(np.append(True, np.diff(limits.view(np.int64)) != 0))  # by bits, so that NaN equals NaN
    return tuple(zip(changes.tolist(), limits[changes].tolist(), strict=True))

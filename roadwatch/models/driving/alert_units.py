"""Restates the speeds and distances in a vehicle's alert in its group's present unit.

Only the quantities that roadwatch wrote are replaced, so each sentence stays where its detector words it, alerts from
older agents are covered, and a name such as "A1, 35.2 km" is left alone.
"""

import re
from contextlib import suppress

from roadwatch.models.driving.kinds import distance_text, speed_number, speed_text
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.units import KM_PER_MILE

_SPEED = re.compile(r"(\d+) (km/h|mph)")
_SPEED_BOUND = re.compile(rf"(?:(?<=\bunder )|(?<=\bover )|(?<=\bat most )){_SPEED.pattern}")
_SPEED_OR_LIMIT = re.compile(rf"(?:(?<=Speeding: )|(?<=limit )|(?<=limit is )){_SPEED.pattern}")
_DISTANCE_AHEAD = re.compile(r"[\d.]+ (?:km|miles)(?= ahead)")


def restate_units(alert: Alert, settings: GroupSettings) -> None:
    """Changes the alert in place. One whose evidence roadwatch did not write keeps its words."""
    if alert.kind in _RESTATERS:
        with suppress(KeyError, TypeError, ValueError):
            _RESTATERS[alert.kind](alert, settings)


def _speeding(alert: Alert, settings: GroupSettings) -> None:
    _replace_speeds(alert, _SPEED_OR_LIMIT, [alert.evidence["peak"], alert.evidence["threshold"]], settings)


def _too_fast(alert: Alert, settings: GroupSettings) -> None:
    _replace_speeds(alert, _SPEED, [alert.evidence["speed"]], settings)


def _replace_speeds(alert: Alert, pattern: re.Pattern[str], speeds: list[float], settings: GroupSettings) -> None:
    """`speeds` are the exact values of the message's first speeds."""
    unit = settings.speed_unit
    texts = iter([speed_text(kmh, unit) for kmh in speeds])
    alert.message = pattern.sub(lambda old: old[0] if old[2] == unit else next(texts), alert.message, len(speeds))


def _ice_ahead(alert: Alert, settings: GroupSettings) -> None:
    distance = distance_text(alert.evidence["distance_km"], settings.speed_unit)
    alert.message = _DISTANCE_AHEAD.sub(distance, alert.message, 1)


def _driver_risk(alert: Alert, settings: GroupSettings) -> None:
    old = alert.evidence["conditions"]
    new = _SPEED_BOUND.sub(lambda bound: f"{_converted(bound[1], bound[2], settings)} {settings.speed_unit}", old)
    alert.message, alert.evidence["conditions"] = alert.message.replace(old, new), new


def _emerging_risk(alert: Alert, settings: GroupSettings) -> None:
    old = alert.evidence["conditions"]["speed"]  # such as "30-40 km/h"
    old_unit = "mph" if "mph" in old else "km/h"
    new = re.sub(r"\d+", lambda number: _converted(number[0], old_unit, settings), old)
    new = alert.evidence["conditions"]["speed"] = new.replace(old_unit, settings.speed_unit)
    alert.message, alert.detail = (text.replace(f" at {old}", f" at {new}") for text in (alert.message, alert.detail))


def _converted(number: str, unit: str, settings: GroupSettings) -> str:
    """A rule keeps only its rounded speeds. One that is the edge of a speed band is converted from that edge."""
    edges = (edge for edge in settings.trees.speed_bands if speed_number(edge, unit) == number)
    return speed_number(next(edges, float(number) * (KM_PER_MILE if unit == "mph" else 1)), settings.speed_unit)


_RESTATERS = {
    "speeding": _speeding,
    "too_fast_for_conditions": _too_fast,
    "ice_ahead": _ice_ahead,
    "driver_risk": _driver_risk,
    "emerging_risk": _emerging_risk,
}

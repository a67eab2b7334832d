"""A driver's rules in plain words."""

from collections.abc import Callable
from functools import partial

from roadwatch.models.c45.rules import Condition
from roadwatch.models.driving.kinds import speed_text
from roadwatch.models.driving.risk_trees.trees import LeafRule

_COLLISION_AVOIDANCE = {
    "FCW": "forward collision warnings (FCW)",
    "UFCW": "low-speed collision warnings (UFCW)",
    "HMW": "close following (HMW)",
    "PCW": "pedestrian warnings (PCW)",
    "LDWL": "lane departures to the left (LDWL)",
    "LDWR": "lane departures to the right (LDWR)",
    "Overspeed": "overspeed warnings",
}
_CATEGORIES = {"day": "on a {}", "period": "in the {}", "area": "in {}", "road_state": "on {} roads"}
_ROADS = {"motorway": "motorways", "living_street": "living streets", "track": "tracks", "road": "unspecified roads"}


def alert_name(label: str) -> str:
    return _COLLISION_AVOIDANCE.get(label, label.replace("_", " "))


def roads_name(kind: str) -> str:
    return _ROADS.get(kind, f"{kind} roads")


def circumstances(rule: LeafRule, speed_unit: str) -> str:
    """Such as "On a workday, in the morning peak, with a mean speed over 40 km/h"."""
    text = ", ".join(_phrase(condition, speed_unit) for condition in rule.conditions)
    return text[0].upper() + text[1:]


def sentence(rule: LeafRule, speed_unit: str) -> str:
    how_often = "mostly" if 2 * rule.hits > rule.hours else "often"
    return f"{circumstances(rule, speed_unit)}: {how_often} {alert_name(rule.label)}"


def _phrase(condition: Condition, speed_unit: str) -> str:
    speed = partial(speed_text, unit=speed_unit)
    match condition:
        case Condition("road_kind", str(kind)):
            return f"on {roads_name(kind)}"
        case Condition(feature, str(category)):
            return _CATEGORIES[feature].format(category)
        case Condition("clock", above=after, at_most=last):
            ends = ("from", after), ("before" if after is None else "to", last)
            return " ".join(f"{word} {hour + 1:02.0f}:00" for word, hour in ends if hour is not None)
        case Condition("hours_driven"):
            return f"{_span(condition, '{:g} h'.format)} into a trip"
        case Condition("speed_limit"):
            return f"where the limit is {_span(condition, speed)}"
    return f"with a {condition.feature.replace('_', ' ')} of {_span(condition, speed)}"


def _span(condition: Condition, amount: Callable[[float], str]) -> str:
    bounds = ("over", condition.above), ("at most", condition.at_most)
    return " but ".join(f"{word} {amount(value)}" for word, value in bounds if value is not None)

"""A driver's rules in plain words."""

from roadwatch.models.c45.rules import Condition, number
from roadwatch.models.drivers.hours import NO_ALERT, NOT_DRIVING, SHARES_UNDER
from roadwatch.models.drivers.periods import speed_number
from roadwatch.models.drivers.trees import Habit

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
_PREVIOUS = {NOT_DRIVING: "after a break", NO_ALERT: "after an hour with no alert"}


def alert_name(label: str) -> str:
    return _COLLISION_AVOIDANCE.get(label, label.replace("_", " "))


def circumstances(habit: Habit, speed_unit: str) -> str:
    """Such as "On a workday, in the morning peak, with a mean speed over 40 km/h"."""
    text = ", ".join(_phrase(condition, speed_unit) for condition in habit.conditions) or "in any hour"
    return text[0].upper() + text[1:]


def sentence(habit: Habit, speed_unit: str) -> str:
    outcome = "usually no alert" if habit.label == NO_ALERT else f"mostly {alert_name(habit.label)}"
    return f"{circumstances(habit, speed_unit)}: {outcome}"


def _phrase(condition: Condition, speed_unit: str) -> str:
    feature, category = condition.feature, condition.category
    if category is not None and feature == "previous":
        return _PREVIOUS.get(category, f"after an hour of mostly {alert_name(category)}")
    if category is not None:
        return _CATEGORIES[feature].format(category)
    if feature == "clock":
        after, last = -1 if condition.above is None else condition.above, condition.at_most
        return f"from {after + 1:02.0f}:00 to {24 if last is None else last + 1:02.0f}:00"

    def speed(kmh: float) -> str:
        return f"{speed_number(kmh, speed_unit)} {speed_unit}"

    def amount(value: float) -> str:
        return f"{number(value)}%" if feature in SHARES_UNDER else f"{number(value)} h" if is_time else speed(value)

    is_time = feature == "hours_driven"
    bounds = ("over", condition.above), ("at most", condition.at_most)
    span = " but ".join(f"{word} {amount(value)}" for word, value in bounds if value is not None)
    if feature in SHARES_UNDER:
        limit = speed(SHARES_UNDER[feature])
        return f"never under {limit}" if condition.at_most == 0 else f"with {span} of speeds under {limit}"
    return f"{span} into a trip" if is_time else f"with a {feature.replace('_', ' ')} of {span}"

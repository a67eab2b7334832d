"""Where a fleet's trees stand: whether any are live, and what the last training found."""

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.latest import rules_key
from roadwatch.telemetry.events import ModelStatus, Rules, Training


class TreesStatus(Struct):
    are_live: bool
    has_rules: bool  # not just after an upgrade, until the worker sends them again
    training: Training | None  # the last attempt
    retrain_days: float  # 0 if retraining is off
    min_hours: int  # for a tree of a driver's own


def trees_status(console: Console, group: Group) -> TreesStatus:
    fleet = console.latest(group.name, Rules, rules_key(""))
    are_live = fleet[0].has_tree if fleet else bool(console.latest(group.name, ModelStatus, "drivers"))
    training = next(iter(console.latest(group.name, Training, "drivers")), None)
    settings = group.settings.trees
    return TreesStatus(are_live, bool(fleet), training, settings.retrain_days, settings.min_hours)

"""The trees of a fleet as a bundle holds them. Applying them needs numpy alone.

A field with a `name` is stored under that name, which released bundles use.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from msgspec.structs import replace

from roadwatch.models.bundle import Bundle
from roadwatch.models.c45.rules import Condition
from roadwatch.models.c45.tree import SavedTree, Tree
from roadwatch.models.driving.risk_trees.alert_map import AlertMap, Tendencies
from roadwatch.models.driving.risk_trees.gate import is_actionable
from roadwatch.models.driving.risk_trees.hours import PastHour, Value
from roadwatch.models.driving.risk_trees.periods import Calendar
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

TREES_FILE = "trees.json"
VERSION = 2

Conjunction = tuple[Condition, ...]
_YES, _NO = "yes", "no"


class LeafRule(msgspec.Struct, frozen=True):
    """One path of a tree, counted on all the hours of training."""

    conditions: Conjunction
    label: str
    hours: int  # in which the conditions held
    hits: int  # of those, with this label
    lift: float  # the alert's rate in those hours, over the driver's usual rate
    reliable: bool  # it has passed the gate; no other rule is ever shown
    advises: bool = True  # it is right often enough to interrupt a driver with

    def holds(self, features: Mapping[str, Value]) -> bool:
        return _all_hold(self.conditions, features)


def _all_hold(conditions: Conjunction, features: Mapping[str, Value]) -> bool:
    return all(condition.holds(features.get(condition.feature)) for condition in conditions)


def _conjunction_name(place: int) -> str:
    return f"conjunction_{place}"


def conjunction_values(conjunctions: Sequence[Conjunction], features: Mapping[str, Value]) -> dict[str, Value]:
    """The further features that these conjunctions give an hour."""
    return {
        _conjunction_name(place): _YES if _all_hold(conditions, features) else _NO
        for place, conditions in enumerate(conjunctions)
    }


class DriverTree(msgspec.Struct, dict=True):
    saved: SavedTree
    hours: int
    rules: list[LeafRule] = msgspec.field(name="habits")  # to coach by; see `coaching`
    tendencies: Tendencies | None = msgspec.field(default=None, name="leaning")
    conjunctions: list[Conjunction] = []

    @cached_property
    def tendency_factors(self) -> Floats | None:
        return None if self.tendencies is None else np.array(self.tendencies)

    @cached_property
    def tree(self) -> Tree:
        return Tree.load(self.saved)

    @cached_property
    def reliable_rules(self) -> list[LeafRule]:
        return [rule for rule in self.rules if rule.reliable]

    def predict(self, rows: Sequence[Mapping[str, Value]]) -> list[str]:
        rows = [{**row, **conjunction_values(self.conjunctions, row)} for row in rows]
        values = np.array([feature.encode(row.get(feature.name) for row in rows) for feature in self.tree.features])
        return [str(self.tree.classes[label]) for label in self.tree.predict(values)]

    def spelt_out(self, path: Conjunction) -> Conjunction:
        """A path in the hour's own features. That a conjunction fails cannot be said so, and is left out."""
        known = {_conjunction_name(place): conditions for place, conditions in enumerate(self.conjunctions)}
        return tuple(
            condition
            for step in path
            if step.feature not in known or step.category == _YES
            for condition in known.get(step.feature, (step,))
        )


class _Versioned(msgspec.Struct):
    version: int = 1


class FleetTrees(msgspec.Struct):
    fleet: DriverTree
    drivers: dict[str, DriverTree]
    fleet_usual: str
    usual: dict[str, str]  # each driver's commonest label: the naive answer
    timezone: str
    country: str | None
    periods: dict[str, int]
    days_off: list[date]
    alert_map: AlertMap | None = msgspec.field(default=None, name="roads")
    version: int = VERSION

    def of(self, driver: str) -> DriverTree:
        return self.drivers.get(driver, self.fleet)

    def usual_of(self, driver: str) -> str:
        return self.usual.get(driver, self.fleet_usual)

    def advice(self, driver: str, features: Mapping[str, Value]) -> LeafRule | None:
        """A reliable rule that holds, unless it names what this driver gets in most hours anyway."""
        candidates = (rule for rule in self.of(driver).reliable_rules if rule.label != self.usual_of(driver))
        return next((rule for rule in candidates if rule.advises and rule.holds(features)), None)

    def expected(self, driver: str, positions: Sequence[int], weight: int) -> dict[str, float]:
        return self.alert_map.expected(positions, weight, self.of(driver).tendency_factors) if self.alert_map else {}

    def features(self, driver: str, hour: PastHour) -> dict[str, Value]:
        """An hour's features as the worker would have had them at the end of the hour."""
        hour = replace(hour, expected={})
        for positions, weight in hour.positions:
            hour.expect(self.expected(driver, positions, weight))
        return hour.features()

    def calendar(self, settings: GroupSettings) -> Calendar:
        """Periods keep the meaning that they had in training, whatever the settings say now; days off may be added."""
        days_off = [*self.days_off, *settings.trees.days_off]
        trees = settings.trees.model_copy(update={"periods": self.periods, "days_off": days_off})
        trained = {"timezone": ZoneInfo(self.timezone), "country": self.country or settings.country, "trees": trees}
        return Calendar(settings.model_copy(update=trained))

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "FleetTrees":
        content = bundle.files.get(TREES_FILE, b"")
        try:
            if (version := msgspec.json.decode(content, type=_Versioned).version) > VERSION:
                raise InputError(
                    f"bundle {bundle.id} has trees of version {version}, from a newer roadwatch: "
                    "upgrade, or train it again"
                )
            trees = msgspec.json.decode(content, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"bundle {bundle.id}: {TREES_FILE} cannot be read ({error}); train it again") from None
        return _from_version_1(trees) if version == 1 else trees


def _from_version_1(trees: FleetTrees) -> FleetTrees:
    """Its reliable rules had enough hours and a confidence bound, but could be circular."""
    for tree in (trees.fleet, *trees.drivers.values()):
        tree.rules = [
            rule if is_actionable((c.feature for c in rule.conditions), rule.label) else replace(rule, reliable=False)
            for rule in tree.rules
        ]
    return replace(trees, version=VERSION)

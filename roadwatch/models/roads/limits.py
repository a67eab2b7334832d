"""The limits that apply to a fleet: the map's, with the fleet's own defaults and corrections."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from math import nan
from typing import NamedTuple

import numpy as np

from roadwatch.models.roads.limit_tags import CLASS_TAGS, weekly_limit
from roadwatch.models.roads.network import KINDS, RoadNetwork
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Column, Floats

VEHICLE_CLASSES = tuple(CLASS_TAGS)
NO_SOURCE, TAGGED, DEFAULT, CORRECTED = range(4)
_CHANGE = np.dtype([("minute", "i8"), ("limit", "f8")])
_QUARTER_S = 900  # clocks change only on the quarter hour
_LAST_TIME = 2.0**37  # `datetime` holds none much later


@dataclass(frozen=True)
class LimitPolicy:
    """Limits are in km/h. With no `timezone`, a timed limit counts only if it holds in any zone likely at the place."""

    timezone: tzinfo | None = None
    defaults: Mapping[str, float] = field(default_factory=dict)  # by kind of road, where no limit is tagged
    corrections: Mapping[int, float] = field(default_factory=dict)  # by way id, in place of all its tags

    def __post_init__(self) -> None:
        if unknown := sorted(self.defaults.keys() - KINDS):
            raise InputError(f"{unknown[0]!r} is not a kind of road: choose from {', '.join(KINDS)}")

    def utc_offsets(self, times: Floats) -> Floats:
        """In seconds, or NaN with no time zone."""
        if self.timezone is None:
            return np.full(len(times), nan)
        quarters, places = np.unique(np.nan_to_num(times).clip(0, _LAST_TIME) // _QUARTER_S, return_inverse=True)
        offsets = [datetime.fromtimestamp(quarter * _QUARTER_S, self.timezone).utcoffset() for quarter in quarters]
        return np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])[places]


class LimitTable(NamedTuple):
    """A policy on one network, for the compiled matcher."""

    starts: Column  # a week's range of `changes`, by set of tags, then direction, then class of vehicle
    changes: Column
    defaults: Floats  # by kind
    corrected_ways: Column  # their ids, sorted
    corrections: Floats


def limit_table(network: RoadNetwork, policy: LimitPolicy) -> LimitTable:
    weeks = [
        weekly_limit(tags, vehicle_class, direction)
        for tags in network.limit_tags
        for direction in ("forward", "backward")
        for vehicle_class in VEHICLE_CLASSES
    ]
    corrected = sorted(policy.corrections)
    return LimitTable(
        np.cumsum([0, *map(len, weeks)]),
        np.array([change for week in weeks for change in week], _CHANGE),
        np.array([policy.defaults.get(kind, nan) for kind in KINDS], np.float64),
        np.array(corrected, np.int64),
        np.array([policy.corrections[way_id] for way_id in corrected], np.float64),
    )

"""Arranges the features for the forecaster's linear model, its trees and its perceptron."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.arrays import Slots, Values, or_zero
from roadwatch.models.pavement.features import Features, darkness
from roadwatch.models.pavement.imputer import Imputer
from roadwatch.models.pavement.leads import LEADS
from roadwatch.models.pavement.perceptron import as_curves

# How much a road will warm in the sun, or cool without it, depends on these.
_SUN_INTERACTIONS = (
    *("gain.3h", "gain.day", "gain.week", "gain.3h.near", "gain.day.region", "wetness.near", "air_temp.range.near"),
    *("dew_point.spread.near", "dew_point.spread_mean", "air_temp.gap.near", "surface.over_usual.near"),
    *("surface.slope", "surface.1h", "surface.over_mean"),
)
# How far the effect of the last few hours' sun departs from the slab model depends on these.
_SKY_INTERACTIONS = ("gain.day", "gain.3h.near", "gain.week", "dew_point.spread.near")
# A trend or a gap means something else by day, when clouds come and go, than by night.
_DAY_INTERACTIONS = (
    *("surface.slope", "surface.slope_30", "surface.1h", "surface.3h", "surface.24h", "surface.1h.near"),
    *("surface.slope.near", "surface.over_mean", "surface.over_usual", "surface.unusual_1h", "surface.unusual_3h"),
    *("air_temp.gap", "air_temp.gap.near", "air_temp.1h", "air_temp.slope", "air_temp.1h.near"),
    *("dew_point.spread.near", "gain.3h", "gain.3h.near", "wetness"),
)
_DARK_INTERACTIONS = ("gain.day", "surface.range", "surface.6h", "dew_point.spread", "air_temp.3h")
# How closely today will follow the usual daily shape depends on these.
_SHAPE_INTERACTIONS = ("sun.up", "gain.now_share", "gain.day_share", "dew_point.spread.near", "wetness.near")
_SLOW = (
    *("surface.24h", "surface.over_week", "surface.range", "surface.usual_range", "subsurface", "gain.week"),
    *("air_temp.24h", "air_temp.range", "air_temp.gap_mean", "dew_point.spread_", "dew_point.12h", "pressure.12h"),
    *("wind_speed.east", "wind_speed.north"),
)
_WIDE = (".region", ".west", ".upwind")
_CORE = (
    *("surface.slope", "surface.1h", "surface.1h.near", "surface.over_mean", "surface.over_usual", "surface.24h"),
    *("surface.unusual_3h", "air_temp.gap", "gain.day", "gain.3h.near"),
)
_FADING = np.exp(-LEADS / 5, dtype=np.float32)[:, None]  # how much of the present trend lasts to each lead


class Term(NamedTuple):
    """Columns of the linear part: a value that varies with the lead, times each of some features that do not."""

    by_lead: Values
    rows: Values
    in_core: list[bool]  # which rows belong to the small model that the trees add to


@cache
def can_date_a_case(name: str) -> bool:
    """Whether a feature changes so slowly, or covers so wide an area, that a model could memorise training days."""
    return name.startswith(_SLOW) or name.endswith(_WIDE)


@cache
def _term_rows(names: tuple[str, ...]) -> list[tuple[Slots, list[bool]]]:
    """For each kind of term, its rows among a row of ones and then `names`, and which of them are in the core."""
    plain = [name for name in names if name not in ("sun.height", "sun.rising", *_SHAPE_INTERACTIONS[:3])]
    kinds = [
        *((plain, True), (_SUN_INTERACTIONS, True), (_SKY_INTERACTIONS, False), (_SHAPE_INTERACTIONS, True)),
        *(((*_DAY_INTERACTIONS, *_DARK_INTERACTIONS), False), (_DAY_INTERACTIONS, False), ((), True)),
    ]
    found = [([name for name in wanted if name in names], is_core) for wanted, is_core in kinds]
    return [
        (np.array([0, *(1 + names.index(n) for n in used)]), [is_core, *(is_core and n in _CORE for n in used)])
        for used, is_core in found
    ]


class Inputs:
    """The cases to forecast, with every missing feature imputed."""

    def __init__(self, features: Features, imputer: Imputer) -> None:
        self.names, self._imputer = imputer.names, imputer
        self._matrix, self.missing = imputer.fill(features)
        self.state = dict(zip(self.names, self._matrix, strict=True))
        ahead = features.ahead
        self.ahead = {name: or_zero(values) for name, values in ahead.items() if name.startswith("sun.")}
        self.sun_unknown = np.isnan(ahead["sun.warming"][0]).astype(np.float32)
        shape = self.ahead["sun.warming"] * self.state.get("gain.week", 0.0)
        for name in ("shape.near", "shape.week", "shape.yesterday"):
            shape = self.ahead[name] = np.where(np.isnan(ahead[name]), shape, ahead[name])
        air = ahead["air_temp.shape"]
        if "air_temp.now" in self.state:
            self.ahead["air_temp.shape"] = np.where(np.isnan(air), self.ahead["shape.week"] / 2, air)

    def __len__(self) -> int:
        return len(self.missing)

    def terms(self) -> list[Term]:
        ahead, shape = self.ahead, (len(LEADS), len(self))
        centred = np.ones((len(self.names) + 1, len(self)), np.float32)
        centred[1:] = self._matrix - self._imputer.mean[:, None]
        plain, with_sun, with_sky, with_shape, by_night, by_day, alone = (
            (centred[rows], in_core) for rows, in_core in _term_rows(tuple(self.names))
        )
        warming, sun = ahead["sun.warming"], np.maximum(ahead["sun.height_then"], 0)
        suns = (sun, sun[LEADS - 2], sun[LEADS - 4], np.broadcast_to(sun[-1], shape))
        day_now, usual = np.broadcast_to(self.state.get("sun.up", np.float32(0)), shape), ahead["shape.week"]
        singles = ("sun.height_then", "sun.warmth_then", "shape.yesterday", "air_temp.shape")
        return [
            Term(np.ones(shape, np.float32), *plain),
            *(Term(values, *with_sun) for values in (np.maximum(warming, 0), np.minimum(warming, 0))),
            *(Term(ahead[name], *alone) for name in singles if name in ahead),
            *(Term(values, *with_shape) for values in (usual, usual - ahead["shape.near"])),
            *(Term(values, *with_sky) for values in suns),
            Term(darkness(ahead["sun.height_then"]), *by_night),
            Term(day_now, *by_day),
        ]

    def for_network(self) -> tuple[Values, Values]:
        """Its inputs and its curves. The divisors bring the curves to a like size."""
        ahead, state = self.ahead, defaultdict(lambda: np.zeros(len(self), np.float32), self.state)
        sun, dark = np.maximum(ahead["sun.height_then"], 0), darkness(ahead["sun.height_then"])
        warming, later = ahead["sun.warming"], 1 - _FADING
        curves = as_curves(
            *(10 * np.maximum(warming, 0), 10 * np.minimum(warming, 0), 5 * (sun - sun[-1]), dark - dark[-1]),
            *(warming * state[name] / 2 for name in ("gain.day", "gain.3h.near")),
            *(ahead["shape.week"], ahead["shape.near"], ahead.get("air_temp.shape", ahead["shape.week"])),
            # Yesterday's course, the way back to yesterday's level, and the levels that a night tends towards.
            *(ahead["shape.yesterday"] / 2, later * (ahead["shape.yesterday"] - state["surface.24h"]) / 2),
            *(later * dark * state[name] / 2 for name in ("dew_point.gap", "air_temp.gap", "surface.over_low")),
            *(_FADING * 2 * state["surface.slope_30"], _FADING * state["surface.unusual_3h"]),
        )
        return self._imputer.softened(self._matrix), curves

    def for_trees(self, leads: list[int], full: Values, core: Values) -> Values:
        """A matrix of cases for each lead. `full` and `core` are the changes that the linear models predict."""
        names = [name for name in self.names if not can_date_a_case(name)]
        state = [*(self.state[name] for name in names), self.missing, self.sun_unknown]
        gains = [self.ahead["sun.warming"] * self.state[name] for name in ("gain.day", "gain.3h.near") if name in names]
        # Where the road is heading matters: its temperature stalls at 0 °C, and at the dew point.
        levels = [self.state[name] + core for name in ("surface.now", "dew_point.gap") if name in self.state]
        lead_hours = np.broadcast_to(LEADS[:, None].astype(np.float32), core.shape)
        by_lead = (*self.ahead.values(), *gains, *levels, core, full - core, lead_hours)
        rows = np.array(leads) - 1
        matrix = np.empty((len(leads), len(self), len(state) + len(by_lead)), np.float32)
        matrix[:, :, : len(state)] = np.array(state).T
        matrix[:, :, len(state) :] = np.array([values[rows] for values in by_lead]).transpose(1, 2, 0)
        return matrix

"""Imputes missing features, and arranges them for the forecaster's linear model and its trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import LEADS, Features
from roadwatch.telemetry.readings import Floats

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
# Hidden from the trees: these change so slowly, or cover so wide an area, that a tree could memorise training days.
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


class Term(NamedTuple):
    """Columns of the linear part: a value that varies with the lead, times each of some features that do not."""

    by_lead: Values
    rows: Values
    names: list[str]  # of the rows; the first is all ones
    core: bool

    @property
    def in_core(self) -> list[bool]:
        """Which columns belong to the small model that the trees add to."""
        return [self.core and name in ("", *_CORE) for name in self.names]


@dataclass(frozen=True)
class Imputer:
    """Fills each missing feature with its expected value given the others, under a multivariate normal model."""

    names: list[str]
    mean: Floats
    scale: Floats
    precision: Floats

    @classmethod
    def fit(cls, features: Features, names: list[str]) -> "Imputer":
        values = np.stack([features.state[name] for name in names])
        mean, scale = np.nanmean(values, axis=1, dtype=float), np.nanstd(values, axis=1, dtype=float) + 1e-3
        standard = np.nan_to_num((values.T - mean) / scale)
        covariance = standard.T @ standard / len(standard) + 0.03 * np.eye(len(names))
        return cls(names, mean, scale, np.linalg.inv(covariance))

    def fill(self, features: Features) -> tuple[Values, Values]:
        """The state as a matrix with a row for each name, and the share of it that was missing."""
        standard = (np.stack([features.state[name] for name in self.names], axis=1) - self.mean) / self.scale
        missing = np.isnan(standard)
        standard = np.where(missing, 0, standard).clip(-12, 12)
        pull = standard @ self.precision
        cases_by_pattern: dict[bytes, list[int]] = {}
        for case in np.flatnonzero(missing.any(axis=1)).tolist():
            cases_by_pattern.setdefault(missing[case].tobytes(), []).append(case)
        for cases in cases_by_pattern.values():
            rows, gaps = np.array(cases)[:, None], np.flatnonzero(missing[cases[0]])
            standard[rows, gaps] = -np.linalg.solve(self.precision[gaps[:, None], gaps], pull[rows, gaps].T).T
        filled = np.ascontiguousarray((standard * self.scale + self.mean).T, np.float32)
        return filled, missing.mean(axis=1, dtype=np.float32)


class Inputs:
    """The cases to forecast, with every missing feature imputed."""

    def __init__(self, features: Features, imputer: Imputer) -> None:
        self.names, self.centre = imputer.names, dict(zip(imputer.names, imputer.mean.tolist(), strict=True))
        matrix, self.missing = imputer.fill(features)
        self.state = dict(zip(self.names, matrix, strict=True))
        ahead = features.ahead
        self.ahead = {name: np.nan_to_num(values) for name, values in ahead.items() if name.startswith("sun.")}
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
        warming, sun = ahead["sun.warming"], np.maximum(ahead["sun.height_then"], 0)
        suns = (sun, np.roll(sun, 1, axis=0), np.roll(sun, 3, axis=0), np.broadcast_to(sun[-1], shape))
        plain = [name for name in self.names if name not in ("sun.height", "sun.rising", *_SHAPE_INTERACTIONS[:3])]
        with_sun, with_sky, with_shape = map(self._rows, (_SUN_INTERACTIONS, _SKY_INTERACTIONS, _SHAPE_INTERACTIONS))
        dark_then = 1 / (1 + np.exp(25 * ahead["sun.height_then"]))
        day_now, usual = np.broadcast_to(self.state.get("sun.up", np.float32(0)), shape), ahead["shape.week"]
        singles = ("sun.height_then", "sun.warmth_then", "shape.yesterday", "air_temp.shape")
        return [
            Term(np.ones(shape, np.float32), *self._rows(plain), core=True),
            *(Term(values, *with_sun, core=True) for values in (np.maximum(warming, 0), np.minimum(warming, 0))),
            *(Term(ahead[name], *self._rows([]), core=True) for name in singles if name in ahead),
            *(Term(values, *with_shape, core=True) for values in (usual, usual - ahead["shape.near"])),
            *(Term(values, *with_sky, core=False) for values in suns),
            Term(dark_then, *self._rows((*_DAY_INTERACTIONS, *_DARK_INTERACTIONS)), core=False),
            Term(day_now, *self._rows(_DAY_INTERACTIONS), core=False),
        ]

    def _rows(self, wanted: Sequence[str]) -> tuple[Values, list[str]]:
        names = [name for name in wanted if name in self.state]
        centred = (self.state[name] - self.centre[name] for name in names)
        return np.stack([np.ones(len(self), np.float32), *centred]), ["", *names]

    def for_trees(self, leads: list[int], full: Values, core: Values) -> Values:
        """A matrix of cases for each lead. `full` and `core` are the changes that the linear models predict."""
        names = [name for name in self.names if not (name.startswith(_SLOW) or name.endswith(_WIDE))]
        state = [*(self.state[name] for name in names), self.missing, self.sun_unknown]
        gains = [self.ahead["sun.warming"] * self.state[name] for name in ("gain.day", "gain.3h.near") if name in names]
        # Where the road is heading matters: its temperature stalls at 0 °C, and at the dew point.
        levels = [self.state[name] + core for name in ("surface.now", "dew_point.gap") if name in self.state]
        lead_hours = np.broadcast_to(LEADS[:, None].astype(np.float32), core.shape)
        by_lead = (*self.ahead.values(), *gains, *levels, core, full - core, lead_hours)
        ahead = np.stack([values[np.array(leads) - 1] for values in by_lead], axis=2)
        matrix = np.empty((len(leads), len(self), len(state) + ahead.shape[2]), np.float32)
        matrix[:, :, : len(state)], matrix[:, :, len(state) :] = np.stack(state, axis=1), ahead
        return matrix

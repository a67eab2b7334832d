"""Estimates the present surface temperature of a station that has no working surface sensor.

There are two estimates: from the station's own weather, and from its neighbours. Trees cannot extrapolate, so each
set of trees only corrects a start that can: the air temperature, or the surface that the neighbours agree on.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import xgboost
from numpy.typing import ArrayLike

from roadwatch.models.pavement.forest import Forest
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

VERSION = 2
AIR, NEAR = "air_temp", "near.surface"
_DESCRIPTION, _WEATHER_TREES, _NEIGHBOUR_TREES = "estimator.json", "surface_now.ubj", "surface_near.ubj"
# A sole neighbour counts as much as the station's own weather at this distance, or when it is this many half widths
# from the weather's estimate.
_FAR_KM, _UNLIKELY_WIDTHS = 150.0, 2.5
_USUAL_MAE = 1.2  # °C, of the estimates that `_weather_width` was fitted to

Columns = Mapping[str, ArrayLike]  # as from `estimator_features`; a feature that is left out counts as missing


class Estimates(NamedTuple):
    """NaN where there is none."""

    surface: Floats
    width: Floats  # half that of the 80% interval


class Widening(NamedTuple):
    """How much wider than usual each estimate's interval must be on this network. The defaults suit having no trees."""

    weather: float = 1.2
    neighbours: float = 1.0


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster
    inputs: list[str]

    def predict(self, features: Columns) -> Floats:
        return np.asarray(self._forest.predict(matrix_of(features, self.inputs)), float)

    @cached_property
    def _forest(self) -> Forest:
        return Forest(self.booster)

    def to_bytes(self) -> bytes:
        self.booster.set_attr(roadwatch=json.dumps({"version": VERSION, "inputs": self.inputs}))
        return bytes(self.booster.save_raw("ubj"))


@dataclass(frozen=True)
class SurfaceEstimator:
    """Where it has no trees, it gives their starts uncorrected."""

    factors: Sequence[str] = ()
    weather_trees: Trees | None = None
    neighbour_trees: Trees | None = None
    widening: Widening = Widening()  # noqa: RUF009

    def predict(self, features: Columns) -> Estimates:
        alone, near = self.from_weather(features), self.from_neighbours(features)
        apart = np.abs(near - alone)
        alone_width, near_width = _weather_width(features), _neighbour_width(features, apart)
        share = np.select([np.isnan(near), np.isnan(alone)], [1, 0], _weather_share(features, apart, alone_width))

        def mixed(of_weather: Floats, of_neighbours: Floats) -> Floats:
            mix = share * np.nan_to_num(of_weather) + (1 - share) * np.nan_to_num(of_neighbours)
            return np.where(np.isnan(near) & np.isnan(alone), np.nan, mix)

        width = mixed(self.widening.weather * alone_width, self.widening.neighbours * near_width)
        # A neighbour that was overruled may yet be right.
        overruled = np.nan_to_num(share * np.minimum(apart / 2, alone_width))
        return Estimates(mixed(alone, near), width + overruled)

    def from_weather(self, features: Columns) -> Floats:
        if self.weather_trees is None:
            return column_of(features, AIR)
        return weather_start(features, self.factors) + self.weather_trees.predict(features)

    def from_neighbours(self, features: Columns) -> Floats:
        return column_of(features, NEAR) + (self.neighbour_trees.predict(features) if self.neighbour_trees else 0)

    def to_files(self) -> dict[str, bytes]:
        description = {"version": VERSION, "factors": self.factors, "widening": self.widening}
        trees = {_WEATHER_TREES: self.weather_trees, _NEIGHBOUR_TREES: self.neighbour_trees}
        return {_DESCRIPTION: json.dumps(description).encode()} | {n: t.to_bytes() for n, t in trees.items() if t}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self | None:
        """None if the files hold no estimator."""
        if _DESCRIPTION in files:
            description = _checked(json.loads(files[_DESCRIPTION]), VERSION)
            weather, neighbours = (_read_trees(files.get(name)) for name in (_WEATHER_TREES, _NEIGHBOUR_TREES))
            return cls(description["factors"], weather, neighbours, Widening(*description["widening"]))
        if _WEATHER_TREES not in files:
            return None
        # Version 1 had only the weather's trees, whose inputs were the factors' present values.
        booster, about = _read_booster(files[_WEATHER_TREES])
        factors = _checked(about, 1)["factors"]
        widening = Widening(weather=float(np.fmax(about["mae"] / _USUAL_MAE, Widening().weather)))
        return cls(factors, Trees(booster, factors), None, widening)


def column_of(features: Columns, name: str) -> Floats:
    return np.full(np.size(next(iter(features.values()))), features.get(name, np.nan), dtype=float)


def matrix_of(features: Columns, names: Sequence[str]) -> Floats:
    return np.stack([column_of(features, name) for name in names], axis=1)


def weather_start(features: Columns, factors: Sequence[str]) -> Floats:
    """What the weather's trees add to. NaN where the air is missing or, if that is no factor, where every factor is."""
    if AIR in factors:
        return column_of(features, AIR)
    return np.where(np.isnan(matrix_of(features, factors)).all(axis=1), np.nan, 0.0)


def _weather_share(features: Columns, apart: Floats, weather_width: Floats) -> Floats:
    """The station's own weather counts only where its neighbours are few, and either far away or hard to believe.

    Neighbours that agree are believed, however far `apart` from it: after a frost, roads stay far colder than the air.
    """
    few = 1 / column_of(features, "near.count")
    unconfirmed = np.minimum(apart, apart * few**4 + 2 * column_of(features, "near.spread"))
    far, unlikely = column_of(features, "near.km") / _FAR_KM, unconfirmed / (_UNLIKELY_WIDTHS * weather_width)
    odds = few * (far**2 + unlikely**4)
    return np.asarray(odds / (1 + odds))


# The widths are sums, and not trees, so that they keep growing under a stronger sun or on a sparser network than any
# in training. Their weights follow a regression for the 80th percentile of the error on Lithuania's October to
# December, with neighbours removed, moved away, made faulty and put on hills.


def _weather_width(features: Columns) -> Floats:
    day_range, unusual = _size(features, "air_temp.range", 6.0), _size(features, "air_temp.over_week", 3.5)
    return 0.72 + 6.1 * _sunshine(features) + 0.08 * day_range + 0.135 * unusual


def _neighbour_width(features: Columns, from_weather: Floats) -> Floats:
    """`from_weather` is how far the neighbours' estimate lies from that of the station's own weather."""
    few, far = 1 / column_of(features, "near.count"), np.sqrt(column_of(features, "near.km") / 100)
    no_air = np.isnan(column_of(features, "air_temp.local"))
    return np.asarray(
        0.05
        + (0.43 * few + 0.22 * far) * (1 + 3.5 * _sunshine(features))
        + 0.62 * column_of(features, "near.spread")
        + 0.13 * _size(features, "air_temp.near_gap", 1.0)
        + 0.14 * _size(features, "air_temp.local", 0.0)
        + _size(features, "near.missed_rise", 0.0)
        + 0.41 * no_air * far
        + 0.5 * few * np.nan_to_num(from_weather)
    )


def _sunshine(features: Columns) -> Floats:
    return _size(features, "sun.warmth", 0.15)


def _size(features: Columns, name: str, if_missing: float) -> Floats:
    return np.nan_to_num(np.abs(column_of(features, name)), nan=if_missing)


def _checked(about: dict[str, Any], version: int) -> dict[str, Any]:
    if about.get("version") != version:
        raise InputError(f"the surface estimator has version {about.get('version')}, not {VERSION}: train again")
    return about


def _read_booster(data: bytes) -> tuple[xgboost.Booster, dict[str, Any]]:
    # One thread: these batches are small, and idle threads would spin beside the worker.
    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(data))
    return booster, json.loads(booster.attr("roadwatch") or "{}")


def _read_trees(data: bytes | None) -> Trees | None:
    if data is None:
        return None
    booster, about = _read_booster(data)
    return Trees(booster, about["inputs"])

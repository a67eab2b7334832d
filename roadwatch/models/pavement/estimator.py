"""Estimates the present surface temperature from the present weather, for a station with no working sensor."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xgboost
from numpy.typing import ArrayLike

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

VERSION = 1
TREES = 1000
PARAMETERS = {"objective": "reg:squarederror", "eta": 0.01, "max_depth": 4, "max_bin": 64}
AIR = "air_temp"
_BLANKED = 0.03  # this share of the other factors' values is hidden in training, so the trees learn to do without


@dataclass(frozen=True)
class SurfaceEstimator:
    """Gradient-boosted trees on the key factors.

    Where air temperature is one of them, the trees learn the surface's difference from it. Trees cannot extrapolate,
    so they would otherwise estimate too warm a road in any weather colder than they had seen.
    """

    booster: xgboost.Booster
    factors: list[str]
    mae: float  # °C, on hours after the training data; NaN if unknown

    @classmethod
    def fit(cls, weather: Mapping[str, ArrayLike], surface: Floats, factors: Sequence[str], mae: float) -> Self:
        inputs, start = _inputs(weather, factors)
        known = ~np.isnan(start + surface)
        blanked = np.random.default_rng(0).random(inputs.shape) < _BLANKED
        inputs[blanked & (np.array(factors) != AIR)] = np.nan
        rows = xgboost.DMatrix(inputs[known], (surface - start)[known])
        return cls(xgboost.train(PARAMETERS, rows, TREES), list(factors), mae)

    def predict(self, weather: Mapping[str, ArrayLike]) -> Floats:
        """NaN where the air temperature is missing or, if that is not a factor, where every factor is."""
        inputs, start = _inputs(weather, self.factors)
        return start + self.booster.inplace_predict(inputs)

    def to_bytes(self) -> bytes:
        self.booster.set_attr(roadwatch=json.dumps({"version": VERSION, "factors": self.factors, "mae": self.mae}))
        return bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        booster = xgboost.Booster(model_file=bytearray(data))
        about = json.loads(booster.attr("roadwatch") or "{}")
        if about.get("version") != VERSION:
            raise InputError(f"the surface estimator has version {about.get('version')}, not {VERSION}: train again")
        return cls(booster, about["factors"], about["mae"])


def _inputs(weather: Mapping[str, ArrayLike], factors: Sequence[str]) -> tuple[Floats, Floats]:
    """The factors as a matrix, and the temperature that the trees add to."""
    length = np.size(next(iter(weather.values())))
    inputs = np.stack([np.full(length, weather.get(name, np.nan), dtype=float) for name in factors], axis=1)
    if AIR in factors:
        return inputs, inputs[:, factors.index(AIR)].copy()
    return inputs, np.where(np.isnan(inputs).all(axis=1), np.nan, 0.0)

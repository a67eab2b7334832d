"""The chance that a road has water, ice or snow on it at each lead, learned from what state sensors went on to say."""

from dataclasses import dataclass

import msgspec
import numpy as np
from scipy.special import expit

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import WATER, Features
from roadwatch.models.pavement.imputer import Imputer
from roadwatch.models.pavement.leads import LEADS
from roadwatch.models.pavement.perceptron import Perceptron, as_curves
from roadwatch.telemetry.errors import InputError

VERSION = 1
_FILE = "water.json"
# Besides the features of water itself, it sees those that tell of drying weather, or of a front on its way.
_WEATHER = (
    *("dew_point.spread", "dew_point.spread.near", "dew_point.spread.upwind", "dew_point.spread.west"),
    *("dew_point.spread_mean", "dew_point.3h.near", "dew_point.3h.region", "dew_point.12h", "pressure.3h"),
    *("air_temp.gap", "air_temp.gap.near", "air_temp.3h.near", "air_temp.24h.near", "air_temp.range.near"),
    *("wind_speed.now.near", "wind_speed.east", "wind_speed.north", "gain.day.near", "gain.3h.near"),
    *("sun.warmth", "sun.rising", "surface.range", "surface.unusual_3h.near", "wetness"),
)


def is_water_input(name: str) -> bool:
    return name.startswith(WATER) or name in _WEATHER


def above_dew_point(features: Features, change: Values, dew_point_change: Values | float = 0.0) -> Values:
    """How far the road will be above the dew point at each lead. NaN where that is not measured."""
    return np.asarray(features.state["dew_point.gap"] + change - dew_point_change, np.float32)


def water_curves(features: Features, above_dew: Values) -> Values:
    """A road gathers moisture below the dew point, and dries above it and in the sun. Some are wet every night."""
    drying, ahead = np.where(np.isnan(above_dew), 2, above_dew).clip(-2, 8) / 2, features.ahead
    habits = (2 * ahead[name] - 1 for name in ("water.usual", "water.usual.near"))
    dampest, on_average = np.minimum.accumulate(drying), np.cumsum(drying, axis=0) / LEADS[:, None]
    curves = as_curves(drying, dampest, on_average, 5 * ahead["sun.warmth_then"], *habits)
    curves[np.isnan(curves)] = 0
    return curves


@dataclass(frozen=True)
class WaterModel:
    imputer: Imputer
    network: Perceptron

    def predict(self, features: Features, above_dew: Values) -> Values:
        """A row for each lead."""
        inputs = self.imputer.softened(self.imputer.fill(features)[0])
        return np.asarray(expit(self.network.predict(inputs, water_curves(features, above_dew))))

    def to_files(self) -> dict[str, bytes]:
        description = {"version": VERSION, "imputer": self.imputer.to_dict(), "network": self.network}
        return {_FILE: msgspec.json.encode(description, enc_hook=np.ndarray.tolist)}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> "WaterModel | None":
        """None if the files hold no such model."""
        if _FILE not in files:
            return None
        description = msgspec.json.decode(files[_FILE])
        if (version := description.get("version")) != VERSION:
            raise InputError(f"the water model has version {version}, not {VERSION}: train again")
        return cls(Imputer.from_dict(description["imputer"]), Perceptron.from_lists(description["network"]))

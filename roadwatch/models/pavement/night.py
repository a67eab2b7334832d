"""The night's minimum. It is not the lowest of the likeliest temperatures: whichever hour turns out cold sets it."""

import numpy as np

from roadwatch.models.pavement.arrays import Values, or_zero
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.leads import LEADS
from roadwatch.telemetry.events import MINIMUM_HOURS
from roadwatch.telemetry.readings import Mask

# A minimum that is only a few hours off is known best from the forecast for that hour.
_DISTANCE = np.interp(LEADS, [3, 9], [0, 1]).astype(np.float32)
_DIP_HOURS = 2.0
_WIDEST_GAP = 8.0  # °C; beyond it, last night or the dew point is of other weather
_WITH_WEATHER = 0.4  # how much the rules of thumb still count beside a weather forecast
_SUNNY_FALL = 10.0  # °C; a curve that falls this far starts from a sunlit road, which says little of the night
# Fitted by least absolute error on Lithuania's October to December, and then learned further in service. What is left
# over on sunny days changes its sign with the season, so that starts at 0.
FIRST_WEIGHTS = {
    "dull": -0.52,
    "dull, dew point": 0.43,
    "sunny": 0.0,
    "sunny, dew point": 1.49,
    "sunny, last night": 1.14,
    "sunny, milder air": 0.93,
}


def night_regressors(features: Features, change: Values, has_weather: Mask) -> Values:
    """[station, regressor], as in `FIRST_WEIGHTS`: how far other guesses lie from the lowest point of `change`."""
    state, night = features.state, change[:MINIMUM_HOURS]
    lowest, last_night = night.min(axis=0), np.fmin.reduce(features.ahead["shape.yesterday"][:MINIMUM_HOURS])
    gaps = np.array(
        [-state["dew_point.gap"] - lowest, last_night - state["surface.24h"] - lowest, state["air_temp.24h"]]
    )
    dew_point, as_last_night, milder = (
        or_zero(gaps).clip(-_WIDEST_GAP, _WIDEST_GAP) * np.where(has_weather, _WITH_WEATHER, 1) / 2
    )
    # Dew holds a road up. A dew point far below it does not pull it down.
    floor, sunny = np.maximum(dew_point, 0), (-lowest / _SUNNY_FALL).clip(0, 1)
    regressors = [1 - sunny, (1 - sunny) * floor, sunny, sunny * floor, sunny * as_last_night, sunny * milder / 2]
    return np.asarray((np.array(regressors) * _DISTANCE[night.argmin(axis=0)]).T, np.float32)


def with_minimum(change: Values, shift: Values) -> Values:
    """Bends the coldest hours so that the lowest point moves by `shift`, and the curve agrees with the minimum."""
    night = change[:MINIMUM_HOURS]
    dip = np.exp(-(((LEADS[:, None] - LEADS[night.argmin(axis=0)]) / _DIP_HOURS) ** 2), dtype=np.float32)
    bent: Values = change + np.minimum(shift, 0) * dip
    bent[:MINIMUM_HOURS] = np.maximum(bent[:MINIMUM_HOURS], night.min(axis=0) + shift)
    return bent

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
# Fitted by least absolute error on Lithuania's October to December, and then learned further in service.
FIRST_WEIGHTS = {"constant": -0.38, "last night": 0.33, "dew point": 0.29}


def night_regressors(features: Features, change: Values, has_weather: Mask) -> Values:
    """[station, regressor], as in `FIRST_WEIGHTS`: how far other guesses lie from the lowest point of `change`."""
    state, night = features.state, change[:MINIMUM_HOURS]
    last_night = np.fmin.reduce(features.ahead["shape.yesterday"][:MINIMUM_HOURS]) - state["surface.24h"]
    gaps = (np.array([last_night, -state["dew_point.gap"]]) - night.min(axis=0)).clip(-_WIDEST_GAP, _WIDEST_GAP) / 2
    regressors = np.array([np.ones_like(last_night), *(or_zero(gaps) * np.where(has_weather, _WITH_WEATHER, 1))])
    return np.asarray((regressors * _DISTANCE[night.argmin(axis=0)]).T, np.float32)


def with_minimum(change: Values, shift: Values) -> Values:
    """Bends the coldest hours so that the lowest point moves by `shift`, and the curve agrees with the minimum."""
    night = change[:MINIMUM_HOURS]
    dip = np.exp(-(((LEADS[:, None] - LEADS[night.argmin(axis=0)]) / _DIP_HOURS) ** 2), dtype=np.float32)
    bent: Values = change + np.minimum(shift, 0) * dip
    bent[:MINIMUM_HOURS] = np.maximum(bent[:MINIMUM_HOURS], night.min(axis=0) + shift)
    return bent

"""From a forecast and its interval to the chance of freezing."""

import math

import numpy as np
from scipy.special import expit

from roadwatch.models.pavement.arrays import Values
from roadwatch.telemetry.moisture import OFFSET_C, SLOPE

# Sensors report tenths of a degree, and a road that reads 0.0 has frozen.
_ROUNDING = 0.05
# In half widths. It allows for the hours besides the coldest, and was calibrated on how often roads froze.
_OTHER_HOURS = 0.13
_LOG_ODDS_AT_EDGE = math.log(0.9 / 0.1)  # of the 80% interval
_ICE_SLOPE, _ICE_OFFSET_C = 22.46, 272.62  # the WMO's Magnus constants over ice


def frost_point_from(dew_point: Values) -> Values:
    pressure = SLOPE * dew_point / (OFFSET_C + dew_point)
    return np.asarray(_ICE_OFFSET_C * pressure / (_ICE_SLOPE - pressure), np.float32)


def chance_below(limit: Values | float, surface: Values, width: Values) -> Values:
    """The chance of `limit` or colder at any hour up to each row's. `width` is half the 80% interval.

    Errors are taken as logistic. Those of neighbouring hours are strongly correlated, so the chance is little more
    than that of the likeliest hour.
    """
    surface = surface.copy()
    surface[1:] -= _OTHER_HOURS * width[1:]
    return np.maximum.accumulate(chance_at_each_hour(limit, surface, width))


def chance_at_each_hour(limit: Values | float, surface: Values, width: Values) -> Values:
    return np.asarray(expit((limit + _ROUNDING - surface) / width * _LOG_ODDS_AT_EDGE))


def hours_until(limit: Values | float, surface: Values) -> Values:
    """When the curve (row 0 is now) first reaches `limit`, interpolated between the hours; NaN if it never does."""
    above = surface - limit - _ROUNDING
    after, cases = (above <= 0).argmax(axis=0), np.arange(surface.shape[1])
    low, high = above[after, cases], above[np.maximum(after - 1, 0), cases]
    return np.where(low <= 0, np.where(after > 0, after + low / np.maximum(high - low, 1e-6), 0), np.nan)

"""From a forecast and its interval to the chance of freezing."""

import numpy as np

from roadwatch.models.pavement.arrays import Values

# Sensors report tenths of a degree, and a road that reads 0.0 has frozen.
_ROUNDING = 0.05
# In half widths. It allows for the hours besides the coldest, and was calibrated on how often roads froze.
_OTHER_HOURS = 0.13


def chance_below(limit: Values | float, surface: Values, width: Values) -> Values:
    """The chance of `limit` or colder at any hour up to each row's. `width` is half the 80% interval.

    Errors are taken as logistic. Those of neighbouring hours are strongly correlated, so the chance is little more
    than that of the likeliest hour.
    """
    margin = (surface - limit - _ROUNDING) / width
    margin[1:] -= _OTHER_HOURS
    odds_against = 9 ** margin.clip(-20, 20)
    return np.maximum.accumulate(1 / (1 + odds_against), axis=0)


def hours_until(limit: Values | float, surface: Values) -> Values:
    """When the curve (row 0 is now) first reaches `limit`, interpolated between the hours; NaN if it never does."""
    above = surface - limit - _ROUNDING
    after, cases = (above <= 0).argmax(axis=0), np.arange(surface.shape[1])
    low, high = above[after, cases], above[np.maximum(after - 1, 0), cases]
    return np.where(low <= 0, np.where(after > 0, after + low / np.maximum(high - low, 1e-6), 0), np.nan)

"""An outside weather forecast, laid on the leads of our own."""

from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.arrays import Values, or_zero
from roadwatch.models.pavement.leads import LEADS
from roadwatch.telemetry.events import WeatherForecast
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.units import HOUR_S

_ROWS = ("time", "air_temp", "cloud_cover", "dew_point", "wind_speed", "rain", "snow")
_SNOW_SHARE = {"snow": 1.0, "hail": 1.0, "sleet": 0.5, "rain": 0.0, "drizzle": 0.0, "freezing_rain": 0.0}
_SNOW_BELOW = 1.0  # °C of air, for precipitation of no stated kind
_LEAST_RATE = 0.2  # mm/h, taken for a kind that comes with no amount
_LONGEST_SPAN_S = 6 * HOUR_S  # of one rate; beyond it, rows are missing
# °C. The sharpest cold fronts stay within these; a forecast in °F, or for another place, does not.
_GREATEST_BIAS, _GREATEST_CHANGE = 15, 10 + 3 * np.arange(len(LEADS) + 1)[:, None]
SNOW_DEPTH_PER_WATER = 10


class StationWeather(NamedTuple):
    issued: float
    rows: Floats  # as `_ROWS`, in order of time; the first release saved only three

    @classmethod
    def of(cls, forecast: WeatherForecast) -> "StationWeather":
        unknown = [None] * len(forecast.time)
        *rows, rate = np.array([getattr(forecast, name) or unknown for name in (*_ROWS[:5], "precipitation")], float)
        kinds = forecast.precipitation_type or unknown
        share = np.array([_SNOW_SHARE.get(kind or "", np.nan) for kind in kinds])
        rate = np.where(np.isnan(rate) & ~np.isnan(share), _LEAST_RATE, rate)
        # Freezing drizzle glazes a road with amounts that round to nothing.
        rate = np.where([kind == "freezing_rain" for kind in kinds], np.maximum(rate, _LEAST_RATE), rate)
        is_told = ~np.isnan(rate) | np.array([kind is not None for kind in kinds])
        rate = np.where(is_told, or_zero(rate), np.nan)
        share = np.where(np.isnan(share), rows[1] <= _SNOW_BELOW, share)
        table = np.array([*rows, rate * (1 - share), rate * share])
        return cls(forecast.issued.timestamp(), table[:, np.argsort(table[0])])


class WeatherAhead(NamedTuple):
    """Each is [lead, station], and NaN where the forecast does not say."""

    air_change: Values
    cloud: Values  # its share of the sky
    dew_point_change: Values
    wind_speed: Values
    rain: Values  # mm from now until each lead
    snow: Values  # the same, as water

    @classmethod
    def of(cls, forecasts: list[StationWeather | None], now: float, air: Values, dew_point: Values) -> "WeatherAhead":
        """Changes count from the forecast's own present, which cancels its bias, or else from what is measured."""
        table = np.full((len(cls._fields), len(LEADS) + 1, len(forecasts)), np.nan, np.float32)
        times = now + HOUR_S * np.arange(len(LEADS) + 1.0)
        for column, forecast in enumerate(forecasts):
            for row, values in enumerate(forecast.rows[1:] if forecast else ()):
                assert forecast
                if not np.isnan(values).all():
                    table[row, :, column] = (_levels if row < 4 else _sums)(times, forecast.rows[0], values)
        for row, measured in ((0, air), (2, dew_point)):
            is_absurd = np.abs(table[row, 0] - measured) > _GREATEST_BIAS
            table[row] -= np.where(np.isnan(table[row, 0]), measured, table[row, 0])
            table[row, :, is_absurd | (np.abs(table[row]) > _GREATEST_CHANGE).any(axis=0)] = np.nan
        table[1] /= 100
        return cls(*table[:, 1:])

    @property
    def has_temperature(self) -> Mask:
        return ~np.isnan(self.air_change)


def _levels(wanted: Floats, time: Floats, values: Floats) -> Floats:
    known = ~np.isnan(values)
    return np.interp(wanted, time[known], values[known], np.nan, np.nan)


def _sums(wanted: Floats, time: Floats, rates: Floats) -> Floats:
    """Each rate holds until the next time, and the last for an hour. NaN if all that it tells of is past."""
    ends = np.minimum(np.append(time[1:], time[-1] + HOUR_S), time + _LONGEST_SPAN_S)
    if ends[~np.isnan(rates)][-1] <= wanted[0]:
        return np.full(len(wanted), np.nan)
    totals = (wanted[:, None].clip(time, ends) - time) @ or_zero(rates) / HOUR_S
    return np.asarray(totals - totals[0])

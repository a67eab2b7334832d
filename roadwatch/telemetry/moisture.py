"""Dew point from relative humidity and back, by the Magnus formula over water with the WMO's constants."""

import numpy as np

from roadwatch.telemetry.readings import Floats

SLOPE, OFFSET_C = 17.62, 243.12


def _log_vapour_pressure(temperature: Floats) -> Floats:
    return SLOPE * temperature / (OFFSET_C + temperature)


def dew_point_from(air_temp: Floats, humidity: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        pressure = np.log(np.minimum(humidity, 100) / 100) + _log_vapour_pressure(air_temp)
        dew_point: Floats = OFFSET_C * pressure / (SLOPE - pressure)
    return dew_point


def humidity_from(air_temp: Floats, dew_point: Floats) -> Floats:
    """Above 100 where the dew point is above the air's temperature."""
    return 100 * np.exp(_log_vapour_pressure(dew_point) - _log_vapour_pressure(air_temp))

"""The sun's position, and how much it would warm a road under a clear sky."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import DAY_S, HOUR_S

_HOURS = np.arange(24)
# A slab's impulse response: its surface keeps heat for a few hours, with a long tail.
_IMPULSE = np.exp(-_HOURS / 1.3) + 0.12 * np.exp(-_HOURS / 7)
_RESPONSE = (_IMPULSE / _IMPULSE.sum())[(_HOURS[:, None] - _HOURS) % 24]


def sun_height(time: float | NDArray[np.floating], lat: Floats, lon: Floats) -> Floats:
    """The sine of the sun's elevation, good to about a degree, from the Astronomical Almanac's short formulas."""
    days = time / DAY_S - 10957.5
    anomaly = np.radians(357.528 + 0.9856003 * days)
    longitude = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly))
    declination = np.arcsin(0.39777 * np.sin(longitude))
    ascension = np.arctan2(0.91748 * np.sin(longitude), np.cos(longitude))
    hour_angle = np.radians(280.461 + 360.98564737 * days + lon) - ascension
    north = np.radians(lat)
    height: Floats = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(hour_angle)
    return height


sun_height_at = cached_jit(sun_height)  # far quicker for a single time


def sunny_day(time: float, lat: Floats, lon: Floats) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The sun's height, and the warmth of a road under a clear sky, at each of 24 hours from `time` (rows).

    Warmth is in units of overhead sunshine. One day is taken to be like the next, so row -3 is three hours ago.
    """
    height = sun_height(time + HOUR_S * _HOURS[:, None], lat, lon)
    return height.astype(np.float32), (_RESPONSE @ np.maximum(height, 0) ** 1.15).astype(np.float32)


def place_like(time: float, shape: NDArray[np.float32]) -> tuple[float, float]:
    """The latitude and longitude whose sun best explains a daily shape (item `i`: the change after `i + 1` hours).

    It replaces missing coordinates, and gives the hours of daylight, not the true position. NaN if no sun fits.
    """
    lat, lon = (part.ravel() for part in np.meshgrid([-45.0, 35.0, 48.0, 58.0], np.arange(-180, 180, 5.0)))
    warmth = np.roll(sunny_day(time, lat, lon)[1], -1, axis=0)
    warmth, shape = warmth - warmth.mean(axis=0), shape - shape.mean()
    correlation = shape @ warmth / (np.linalg.norm(warmth, axis=0) * np.linalg.norm(shape) + 1e-6)
    best = correlation.argmax()
    return (lat[best], lon[best]) if correlation[best] > 0.6 else (np.nan, np.nan)

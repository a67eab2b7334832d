"""Simulated journeys, told as stages, and as devices with different sensors would report them."""

from typing import NamedTuple

import numpy as np

from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, place

GPS = ("lat", "lon", "speed", "heading")
_RAMP = 5.0  # km/h a second


class Stage(NamedTuple):
    seconds: float
    speed: float  # km/h, reached gently
    driven: bool = True  # otherwise the engine is off and the wheels stand


def journey(*stages, every=1.0, sensors=GPS, noise=1.0, winding=0.0, seed=0):
    """`noise` is the size of the receiver's errors in metres, and `winding` the degrees by which the road swings."""
    stages, random = [Stage(*stage) for stage in stages], np.random.default_rng(seed)
    speeds, driven, last = [], [], stages[0].speed
    for stage in stages:
        most = _RAMP * np.arange(1, round(stage.seconds * 10) + 1) / 10
        speeds.append(last + np.clip(stage.speed - last, -most, most))
        driven.append(np.full(len(most), stage.driven))
        last = speeds[-1][-1]
    speed, driven = np.concatenate(speeds), np.concatenate(driven)
    course = np.radians(40 + winding * np.sin(np.cumsum(speed) / 36 / 190))
    north, east = (np.cumsum(speed * axis(course)) / 36 for axis in (np.cos, np.sin))
    kept = np.arange(0, len(speed), round(every * 10))
    speed, driven, errors = speed[kept], driven[kept], random.normal(0, noise, (5, len(kept)))
    lat, lon = place(north[kept] + errors[0], east[kept] + errors[1])
    columns = {
        "lat": lat,
        "lon": lon,
        "speed": np.where(speed > 0, np.abs(speed + 0.3 * errors[2]), 0).round(1),
        "heading": (np.degrees(course[kept]) + 0.3 * errors[3]) % 360,
        "wheel_speed": np.where(driven, 1.02 * speed, 0).round(),
        "rpm": np.where(driven, 800 + 18 * speed + random.normal(0, 15, len(kept)), 0).round(),
        "ignition": driven.astype(float),
    }
    return Readings.of(START + kept / 10, "van", driver="ann", **{name: columns[name] for name in sensors})


def between(readings, start, end=np.inf):
    return (readings.time >= START + start) & (readings.time < START + end)

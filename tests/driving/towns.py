"""Simulated driving on a grid of streets, with corners and red lights, and trackers that report it."""

import numpy as np

from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, place

_CORNER_SPEED = 18.0  # km/h, for the six seconds of a right angle


def town(seconds, seed):
    """A reading a second, from rest to rest."""
    random, speeds, turns = np.random.default_rng(seed), [0.0], [0.0]

    def drive(speed, held_s, turn=0.0):
        change = np.linspace(speeds[-1], speed, int(abs(speed - speeds[-1]) / 5) + 2)[1:]
        speeds.extend([*change, *[speed] * held_s])
        turns.extend([0.0] * len(change) + [turn] * held_s)

    while len(speeds) < seconds:
        drive(random.uniform(30, 55), random.integers(5, 45))
        if random.random() < 0.3:
            drive(0, random.integers(5, 50))
        if random.random() < 0.6:
            drive(_CORNER_SPEED, 6, random.choice([-15, 15]))
    drive(0, 120)
    speed, heading = np.array(speeds), np.cumsum(turns) % 360
    lat, lon = place(*(np.cumsum(speed / 3.6 * axis(np.radians(heading))) for axis in (np.cos, np.sin)))
    return Readings.of(START + np.arange(len(speed)), "van", lat=lat, lon=lon, speed=speed.round(), heading=heading)


def also_in_bends(readings, every):
    """What a tracker sends that reports every so many seconds, and whenever it has turned by 25°."""
    heading, kept = np.unwrap(readings.column("heading"), period=360), [0]
    for row in range(len(readings)):
        if row - kept[-1] >= every or abs(heading[row] - heading[kept[-1]]) > 25:
            kept.append(row)
    return readings[np.array(kept)]


def straight_km(readings):
    """The length of the straight lines between the positions."""
    lat, lon = readings.column("lat"), readings.column("lon")
    return np.hypot(np.diff(lat), np.diff(lon) * np.cos(np.radians(lat[1:]))).sum() * 111.195

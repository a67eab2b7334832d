"""Simulated phones and receivers in a vehicle whose true motion is known."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from roadwatch.models.driving.state import KMH_PER_G_SECOND, G
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, place

HERTZ = 100  # of the true motion
FLAT = Rotation.identity()
X_UP = Rotation.from_matrix([[0, 0, 1], [0, -1, 0], [1, 0, 0]])  # and z forward: a phone on the windscreen


class Journey(NamedTuple):
    """Accelerations are in g."""

    speed: np.ndarray
    forward: np.ndarray
    left: np.ndarray


def journey(*legs, speed=50.0, easing_s=0.1):
    """Each leg is seconds, or (seconds, forward g), or (seconds, forward g, left g)."""
    legs = [np.pad(np.array(leg, float, ndmin=1), (0, 3))[:3] for leg in legs]
    forward, left = (
        gaussian_filter1d(np.concatenate([np.full(round(leg[0] * HERTZ), leg[axis]) for leg in legs]), easing_s * HERTZ)
        for axis in (1, 2)
    )
    speeds = speed + np.cumsum(forward) * KMH_PER_G_SECOND / HERTZ
    return Journey(np.maximum(speeds, 0), forward * (speeds > 0), left * (speeds > 0))


def sample_times(seconds, hertz, jitter, random):
    """`jitter` is a share of the interval."""
    ticks = np.arange(1, int(seconds * hertz) - 1)
    return (ticks + random.uniform(-jitter, jitter, len(ticks))) / hertz


def low_pass(values, seconds):
    share = 1 / (1 + seconds * HERTZ)
    return values[0] + lfilter([share], [1, share - 1], values - values[0], axis=0)


def _at(times, values):
    return values[np.clip(np.round(times * HERTZ).astype(int), 0, len(values) - 1)]


def _yaw_rate(truth):
    return np.degrees(truth.left * KMH_PER_G_SECOND / np.maximum(truth.speed, 5))


def phone(truth, mounting=FLAT, *, gravity=True, hertz=10, levelling_s=None, gyroscope=False, vibration=None, seed=0):
    """Its samples, with bias and jitter. `mounting` may have a rotation for each moment of the journey.

    A phone that removes gravity takes a long push for it, over `levelling_s`. `vibration` gives g for sample times.
    """
    random = np.random.default_rng(seed)
    times = sample_times(len(truth.speed) / HERTZ, hertz, 0.2, random)
    felt = np.column_stack([truth.forward, truth.left, np.full(len(truth.left), float(gravity))])
    if levelling_s:
        felt = felt - low_pass(felt, levelling_s)
    felt = _at(times, felt) + (vibration(times) if vibration else random.normal(0, 0.04, (len(times), 3)))
    mounting = mounting if mounting.single else _at(times, mounting)
    x, y, z = G * (mounting.apply(felt) + random.normal(0, 0.03, 3)).T
    columns = {"accel_x": x, "accel_y": y, "accel_z": z}
    if gyroscope:
        about_up = np.outer(_at(times, _yaw_rate(truth)), (0, 0, 1))
        columns["yaw_rate"] = mounting.apply(about_up)[:, 2] + random.normal(0.2, 1, len(times))
    return Readings.of(START + times, "van", **columns)


def receiver(truth, *, lag_s=1.0, seed=0):
    """A fix a second, which is noisy, smoothed over half a second and late by `lag_s` more."""
    random = np.random.default_rng([seed, 1])
    times = np.arange(0.503, len(truth.speed) / HERTZ)
    course = -np.cumsum(_yaw_rate(truth)) / HERTZ
    north, east = (np.cumsum(truth.speed * part(np.radians(course))) / 3.6 / HERTZ for part in (np.cos, np.sin))
    north, east, speed, course = (_at(times - lag_s, low_pass(v, 0.5)) for v in (north, east, truth.speed, course))
    lat, lon = place(north + random.normal(0, 0.3, len(times)), east + random.normal(0, 0.3, len(times)))
    speed = np.abs(speed + random.normal(0, 0.4, len(times)))
    heading = (course + random.normal(0, 0.4, len(times))) % 360
    return Readings.of(START + times, "van", lat=lat, lon=lon, speed=speed, heading=heading)[times > lag_s]


def together(*sensors):
    return Readings.concat(list(sensors)).in_time_order()


def recorded(truth, mounting=FLAT, *, lag_s=1.0, seed=0, **options):
    return together(phone(truth, mounting, seed=seed, **options), receiver(truth, lag_s=lag_s, seed=seed))

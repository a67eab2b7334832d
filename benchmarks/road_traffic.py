"""Puts a simulated fleet on the roads of an extract."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from roadwatch.models.roads.network import KINDS, degrees
from roadwatch.models.roads.paths import path_through
from roadwatch.telemetry.units import METRES_PER_DEGREE

ROUTES = 100
STEP_M, CRUISE, PULL = 2.0, 45 / 3.6, 1.2  # m; m/s; m/s², sideways and lengthways


class FleetOnRoads:
    """Takes the place of a `Fleet`, whose other fields it keeps. Each vehicle joins one of the routes somewhere."""

    def __init__(self, fleet, network, seconds):
        self._fleet, self.devices, self._second = fleet, fleet.devices, 0
        random = self._random = np.random.default_rng(0)
        roads = network.arrays
        streets = roads.edges[roads.edges["kind"] <= KINDS.index("residential")]
        corners, drives = degrees(roads.points[streets["first_point"]]), []
        while len(drives) < ROUTES:
            path = path_through(network, random.choice(corners, 3).tolist())
            if not path.off_road_metres and len((drive := _driven(path.points)).T) > seconds:
                drives.append(drive)
        chosen = (drives[number % ROUTES] for number in range(len(self.devices)))
        self._drives = np.array([drive[:, random.integers(len(drive.T) - seconds) :][:, :seconds] for drive in chosen])
        self._error = random.normal(0, 6, (2, len(self.devices)))

    @property
    def time(self):
        return self._fleet.time

    def drive(self, seconds):
        lat, lon, speed, heading = self._drives[:, :, self._second : self._second + seconds].transpose(1, 2, 0)
        self._second += seconds
        errors = np.array([self._wander() for _ in range(seconds)]) / METRES_PER_DEGREE
        columns = {
            "lat": (lat + errors[:, 0]).round(6),
            "lon": (lon + errors[:, 1] / np.cos(np.radians(lat))).round(6),
            "accuracy": np.hypot(*errors.swapaxes(0, 1) * METRES_PER_DEGREE).round() + 3,
            "speed": speed.round(1),
            "heading": (heading + self._random.normal(0, 1, heading.shape)).round() % 360,
        }
        return self._fleet.drive(seconds).with_columns({name: values.ravel() for name, values in columns.items()})

    def _wander(self):
        """By 6 m, over half a minute."""
        self._error = 0.967 * self._error + self._random.normal(0, 1.53, self._error.shape)
        return self._error


def _driven(points):
    """Latitude, longitude, speed and heading for each second of a gentle drive along a line."""
    scale = METRES_PER_DEGREE * np.array([1, np.cos(np.radians(points[0, 0]))])
    line = (points * scale) @ [1, 1j]
    ends = np.append(0, abs(np.diff(line)).cumsum())
    metres = np.arange(0, ends[-1] + 3 * STEP_M, STEP_M)
    at = gaussian_filter1d(np.interp(metres, ends, line), 2)
    course = np.unwrap(np.angle(np.gradient(at)))
    squared = np.clip(PULL * STEP_M / (abs(np.gradient(course)) + 1e-9), 1, CRUISE**2)
    gain = 2 * PULL * metres
    squared = np.minimum.accumulate(squared - gain) + gain
    speed = np.sqrt(np.minimum.accumulate((squared + gain)[::-1])[::-1] - gain)
    times = (STEP_M / speed).cumsum()
    columns = at.real / scale[0], at.imag / scale[1], 3.6 * speed, np.degrees(course)
    return np.array([np.interp(np.arange(times[-1]), times, column) for column in columns])

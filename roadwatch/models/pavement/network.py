"""A network's checked readings on a common quarter-hour grid. The trainer and the worker both step through this."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.checks import AIR, SENSORS, SURFACE, Faults
from roadwatch.models.pavement.neighbours import Neighbours, Values
from roadwatch.models.pavement.saved import Saved, widened
from roadwatch.models.pavement.sun import sun_height
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats, Mask, Readings

STEP_S, STEPS_AN_HOUR = 900, 4
FRESH_S = 20 * 60  # a value this young stands for the present
HELD_S = 75 * 60  # an older one is missing; an hourly station may be a little late
WEEK_HOURS = 7 * 24
MAX_STATIONS = 10_000

QUANTITIES = (
    *SENSORS,
    *("humidity", "pressure", "wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"),
    *("freezing_point", "surface_state", "precipitation_type", "lat", "lon"),
)
_COLUMN = {name: column for column, name in enumerate(QUANTITIES)}
_CODES = {name: {c: float(i) for i, c in enumerate(FIELDS[name].choices)} for name in QUANTITIES if FIELDS[name].text}
# `age` is that of the surface reading in hours; `estimate` is the surface as modelled where it is not measured.
_HOURS_KEPT = {
    "surface_temp": WEEK_HOURS,
    "air_temp": WEEK_HOURS,
    **dict.fromkeys(("dew_point", "humidity", "pressure", "estimate"), 24),
    **dict.fromkeys(("wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"), 6),
    "surface_state": 6,
    "precipitation_type": 6,
    "age": 1,
}


@dataclass
class Window:
    """All that a forecast may know. Row `k` is `k` hours ago in `hourly`, and `k` steps ago in `recent`."""

    time: float
    hourly: dict[str, Values]
    recent: dict[str, Values]
    lat: Floats
    lon: Floats
    neighbours: Neighbours


class Network(Saved):
    """`take` checks readings as they arrive; `close` puts those stamped up to a step's time on the grid."""

    SAVED = (
        *("slots", "step", "memory", "outlier", "faults", "raw", "raw_time"),
        *("latest", "latest_time", "heard", "rings", "_waiting"),
    )

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.step = 0
        self.memory = np.zeros((0, len(SENSORS)), checks.MEMORY)
        self.outlier = np.zeros((0, len(SENSORS)), bool)
        self.faults: Faults = np.zeros((0, len(SENSORS)), np.int8)  # of each sensor's latest value
        self.raw, self.raw_time = np.zeros((2, 0, len(SENSORS)))  # that value, good or not
        self.latest = np.zeros((0, len(QUANTITIES)))
        self.latest_time = np.zeros((0, len(QUANTITIES)))
        self.heard = np.zeros(0)
        self.rings = {name: np.zeros((hours * STEPS_AN_HOUR + 1, 0), np.float32) for name, hours in _HOURS_KEPT.items()}
        self._waiting: list[list[NDArray[Any]]] = []
        self._locate()

    @property
    def time(self) -> float:
        return float(self.step * STEP_S)

    @property
    def size(self) -> int:
        """The stations on the grid: a new one joins at the next `close`."""
        return len(self.heard)

    def take(self, readings: Readings) -> Faults:
        """The faults found in each reading. Stations beyond `MAX_STATIONS` are left out, unchecked."""
        devices = readings.device.tolist()
        for device in dict.fromkeys(devices):
            if device not in self.slots and len(self.slots) < MAX_STATIONS:
                self.slots[device] = len(self.slots)
        self.memory = widened(self.memory, len(self.slots), 0)
        self.outlier = widened(self.outlier, len(self.slots), False)
        station = np.array([self.slots.get(device, -1) for device in devices], np.intp)
        values = np.full((len(readings), len(QUANTITIES)), np.nan)
        for name in _COLUMN.keys() & readings.columns.keys():
            column = readings.columns[name]
            values[:, _COLUMN[name]] = [_CODES[name].get(c, np.nan) for c in column] if name in _CODES else column
        known = station >= 0
        station, time, values = station[known], readings.time[known], values[known]
        found = checks.check_readings(station, time, values, self.memory)
        if len(time):
            self._waiting.append([station, time, values, found])
        faults = np.full((len(readings), len(SENSORS)), checks.OVER_LIMIT, np.int8)
        outlier = self.outlier[station] & (found == checks.GOOD) & ~np.isnan(values[:, : len(SENSORS)])
        faults[known] = np.where(outlier, checks.NEIGHBOURS, found)
        return faults

    def close(self, step: int) -> None:
        self._make_room()
        for ring in self.rings.values():
            ring[np.arange(max(self.step, step - len(ring)) + 1, step + 1) % len(ring)] = np.nan
        self.step = step
        self._absorb()
        held = np.where(self.time - self.latest_time <= HELD_S, self.latest, np.nan).astype(np.float32)
        sensors = held[:, : len(SENSORS)]
        sensors[(self.faults != checks.GOOD) & (self.faults != checks.STEP)] = np.nan
        if step % STEPS_AN_HOUR == 0:
            self._compare_neighbours(sensors)
        sensors[self.outlier] = np.nan
        for name in self.rings.keys() & _COLUMN.keys():
            self.put(name, held[:, _COLUMN[name]])
        self.put("age", np.where(np.isnan(held[:, SURFACE]), np.nan, self.age_of("surface_temp") / 3600))

    def put(self, name: str, values: NDArray[Any]) -> None:
        self.rings[name][self.step % len(self.rings[name])] = values

    def now(self, name: str) -> Values:
        values: Values = self.rings[name][self.step % len(self.rings[name])]
        return values

    def text(self, name: str, slot: int) -> str | None:
        code = float(self.now(name)[slot])
        return None if math.isnan(code) else FIELDS[name].choices[int(code)]

    def past(self, name: str, steps: int, stride: int = 1) -> Values:
        """Now, and back to `steps` ago."""
        ring = self.rings[name]
        values: Values = ring[(self.step - np.arange(0, steps + 1, stride)) % len(ring)]
        return values

    def last(self, name: str) -> Floats:
        """The latest good value, however old."""
        return self.latest[:, _COLUMN[name]]

    def age_of(self, name: str) -> Floats:
        return self.time - self.latest_time[:, _COLUMN[name]]

    def fresh(self) -> Mask:
        """Which stations have a good surface reading that stands for the present."""
        return self.now("age") <= np.float32(FRESH_S / 3600)

    def window(self) -> Window:
        hourly = {name: self.past(name, len(ring) - 1, STEPS_AN_HOUR) for name, ring in self.rings.items()}
        recent = {name: self.past(name, 2) for name in ("surface_temp", "air_temp", "age")}
        return Window(self.time, hourly, recent, self.lat, self.lon, self.neighbours)

    def _make_room(self) -> None:
        count = len(self.slots)
        if count > self.size:
            self.faults = widened(self.faults, count, checks.GOOD)
            self.raw, self.raw_time = widened(self.raw, count), widened(self.raw_time, count, -np.inf)
            self.latest = widened(self.latest, count)
            self.latest_time = widened(self.latest_time, count, -np.inf)
            self.heard = widened(self.heard, count, -np.inf)
            self.rings = {name: widened(ring, count, axis=1) for name, ring in self.rings.items()}

    def _absorb(self) -> None:
        if not self._waiting:
            return
        parts = [np.concatenate(part) for part in zip(*self._waiting, strict=True)]
        due = parts[1] <= self.time
        self._waiting = [] if due.all() else [[part[~due] for part in parts]]
        order = np.flatnonzero(due)[np.argsort(parts[1][due], kind="stable")]
        station, time, values, faults = (part[order] for part in parts)
        np.maximum.at(self.heard, station, time)
        # In time order, so that where a station has several readings the last assignment is the latest.
        news = ~np.isnan(values) & (time[:, None] > self.latest_time[station])
        row, column = np.nonzero(news[:, : len(SENSORS)] & (time[:, None] > self.raw_time[station]))
        self.faults[station[row], column] = faults[row, column]
        self.raw[station[row], column], self.raw_time[station[row], column] = values[row, column], time[row]
        news[:, : len(SENSORS)] &= faults == checks.GOOD
        row, column = np.nonzero(news)
        self.latest[station[row], column] = values[row, column]
        self.latest_time[station[row], column] = time[row]
        if not np.array_equal(self._places, self.latest[:, -2:].round(2), equal_nan=True):
            self._locate()

    def _locate(self) -> None:
        """A station with no coordinates has no neighbours, and takes the sun of the network's middle."""
        self._places = self.latest[:, -2:].round(2)
        self.neighbours = Neighbours.of(*self._places.T)
        placed = ~np.isnan(self._places.sum(axis=1))
        middle = np.median(self._places[placed], axis=0) if placed.any() else np.nan
        self.lat, self.lon = np.where(placed[:, None], self._places, middle).T

    def _compare_neighbours(self, sensors: Values) -> None:
        # Sun and shade part healthy roads by more than any limit, so a surface keeps its night's verdict by day.
        dark = sun_height(self.time - np.array([[0.0], [7200.0]]), self.lat, self.lon).max(axis=0) < 0
        for sensor, comparable in ((SURFACE, dark), (AIR, True)):
            far, judged = checks.disagrees(sensors[:, sensor], self.neighbours)
            self.outlier[:, sensor] = np.where(judged & comparable, far, self.outlier[:, sensor])

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._locate()

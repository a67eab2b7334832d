"""A network's checked readings on a common quarter-hour grid. The trainer and the worker both step through this."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.arrays import Slots, Values, padded
from roadwatch.models.pavement.checks import AIR, SENSORS, SURFACE, Faults
from roadwatch.models.pavement.neighbours import Neighbours
from roadwatch.models.pavement.sun import sun_height
from roadwatch.models.state import State
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Floats, Mask, Readings
from roadwatch.telemetry.units import HOUR_S

STEP_S, STEPS_PER_HOUR = 900, 4
FRESH_S = 20 * 60  # a value up to this old counts as current
MAX_AGE_S = 75 * 60  # an older value counts as missing; over an hour, because hourly stations can be late
WEEK_HOURS = 7 * 24
MAX_STATIONS = 10_000

QUANTITIES = (
    *SENSORS,
    *("humidity", "pressure", "wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"),
    *("freezing_point", "surface_state", "precipitation_type", "lat", "lon"),
)
_COLUMN = {name: column for column, name in enumerate(QUANTITIES)}
_CHECKED, _COORDINATES = slice(len(SENSORS)), slice(_COLUMN["lat"], None)
_CODES = {name: {c: float(i) for i, c in enumerate(FIELDS[name].choices)} for name in QUANTITIES if FIELDS[name].text}
# `age` is that of the surface reading in hours; `estimate` is the modelled surface where none is measured.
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
    """The history that a forecast may use. Row `k` is `k` hours ago in `hourly`, and `k` steps ago in `recent`."""

    time: float
    hourly: dict[str, Values]
    recent: dict[str, Values]
    lat: Floats
    lon: Floats
    neighbours: Neighbours


class CheckedReadings(NamedTuple):
    slot: Slots
    time: Floats
    values: Floats  # a column for each of QUANTITIES
    faults: Faults


class NetworkState(State):
    """Arrays have a row for each station, and a column for each of `SENSORS` or of `QUANTITIES`."""

    slots: dict[str, int] = {}  # each station's row
    step: int = 0  # the last step taken, counted from 1970
    memory: NDArray[np.void] = field(default_factory=lambda: np.zeros((0, len(SENSORS)), checks.MEMORY))
    outlier: Mask = field(default_factory=lambda: np.zeros((0, len(SENSORS)), bool))  # disagrees with its neighbours
    # Each sensor's latest value, good or not, with its time and its fault.
    raw: Floats = field(default_factory=lambda: np.zeros((0, len(SENSORS))))
    raw_time: Floats = field(default_factory=lambda: np.zeros((0, len(SENSORS))))
    faults: Faults = field(default_factory=lambda: np.zeros((0, len(SENSORS)), np.int8))
    # Each quantity's latest good value, with its time.
    latest: Floats = field(default_factory=lambda: np.zeros((0, len(QUANTITIES))))
    latest_time: Floats = field(default_factory=lambda: np.zeros((0, len(QUANTITIES))))
    heard: Floats = field(default_factory=lambda: np.zeros(0))  # the time of each station's latest reading
    rings: dict[str, Values] = {}  # the grid: a ring buffer for each quantity, as [step, station]
    pending: list[CheckedReadings] = field(default=[], name="_waiting")  # not yet on the grid


class Network:
    """`add` checks readings as they arrive, and `step_to` puts those stamped up to a step's time on the grid."""

    def __init__(self, listed: dict[str, Station] | None = None) -> None:
        self.listed = listed or {}
        rings = {name: np.zeros((hours * STEPS_PER_HOUR + 1, 0), np.float32) for name, hours in _HOURS_KEPT.items()}
        self.restore(NetworkState(rings=rings))

    def snapshot(self) -> NetworkState:
        return self.state

    def restore(self, state: NetworkState) -> None:
        self.state, self.slots = state, state.slots
        self._places: Floats = np.zeros(0)
        self._look_up_places()
        self._locate()

    @property
    def step(self) -> int:
        return self.state.step

    @property
    def time(self) -> float:
        return float(self.step * STEP_S)

    @property
    def size(self) -> int:
        """The number of stations on the grid. A new one joins at the next step."""
        return len(self.state.heard)

    def add(self, readings: Readings) -> Faults:
        """Returns the faults found in each reading. Stations beyond `MAX_STATIONS` are left out, unchecked."""
        state, devices = self.state, readings.device.tolist()
        for device in dict.fromkeys(devices):
            if device not in self.slots and len(self.slots) < MAX_STATIONS:
                self.slots[device] = len(self.slots)
        state.memory = padded(state.memory, len(self.slots), 0)
        state.outlier = padded(state.outlier, len(self.slots), False)
        slot = np.array([self.slots.get(device, -1) for device in devices], np.intp)
        values = np.full((len(readings), len(QUANTITIES)), np.nan)
        for name in _COLUMN.keys() & readings.columns.keys():
            column = readings.columns[name]
            values[:, _COLUMN[name]] = [_CODES[name].get(c, np.nan) for c in column] if name in _CODES else column
        known = slot >= 0
        slot, time, values = slot[known], readings.time[known], values[known]
        found = checks.check_readings(slot, time, values, state.memory)
        if len(time):
            state.pending.append(CheckedReadings(slot, time, values, found))
        faults = np.full((len(readings), len(SENSORS)), checks.OVER_LIMIT, np.int8)
        outlier = state.outlier[slot] & (found == checks.GOOD) & ~np.isnan(values[:, _CHECKED])
        faults[known] = np.where(outlier, checks.NEIGHBOURS, found)
        return faults

    def step_to(self, step: int) -> None:
        state = self.state
        if len(self.slots) > self.size:
            self._add_new_stations()
        for ring in state.rings.values():
            ring[np.arange(max(state.step, step - len(ring)) + 1, step + 1) % len(ring)] = np.nan
        state.step = step
        if state.pending:
            self._update_latest(self._pop_due())
        current = np.where(self.time - state.latest_time <= MAX_AGE_S, state.latest, np.nan).astype(np.float32)
        sensors = current[:, _CHECKED]
        # After a single spike, the last good value still stands.
        sensors[(state.faults != checks.GOOD) & (state.faults != checks.STEP)] = np.nan
        if step % STEPS_PER_HOUR == 0:
            self._compare_neighbours(sensors)
        sensors[state.outlier] = np.nan
        for name in state.rings.keys() & _COLUMN.keys():
            self.put(name, current[:, _COLUMN[name]])
        self.put("age", np.where(np.isnan(current[:, SURFACE]), np.nan, self.age_of("surface_temp") / HOUR_S))

    def put(self, name: str, values: NDArray[Any]) -> None:
        self.now(name)[:] = values

    def now(self, name: str) -> Values:
        ring = self.state.rings[name]
        values: Values = ring[self.step % len(ring)]
        return values

    def text(self, name: str, slot: int) -> str | None:
        code = float(self.now(name)[slot])
        return None if math.isnan(code) else FIELDS[name].choices[int(code)]

    def past(self, name: str, steps: int, stride: int = 1) -> Values:
        """Rows from now back to `steps` steps ago."""
        ring = self.state.rings[name]
        return ring[(self.step - np.arange(0, steps + 1, stride)) % len(ring)]

    def last(self, name: str) -> Floats:
        """The latest good value, however old."""
        return self.state.latest[:, _COLUMN[name]]

    def age_of(self, name: str) -> Floats:
        return self.time - self.state.latest_time[:, _COLUMN[name]]

    def fresh(self) -> Mask:
        """Which stations have a good surface reading that counts as current."""
        return self.now("age") <= np.float32(FRESH_S / HOUR_S)

    def window(self) -> Window:
        hourly = {name: self.past(name, len(ring) - 1, STEPS_PER_HOUR) for name, ring in self.state.rings.items()}
        recent = {name: self.past(name, 2) for name in ("surface_temp", "air_temp", "age")}
        return Window(self.time, hourly, recent, self.lat, self.lon, self.neighbours)

    def _add_new_stations(self) -> None:
        state, count = self.state, len(self.slots)
        state.faults = padded(state.faults, count, checks.GOOD)
        state.raw, state.raw_time = padded(state.raw, count), padded(state.raw_time, count, -np.inf)
        state.latest, state.latest_time = padded(state.latest, count), padded(state.latest_time, count, -np.inf)
        state.heard = padded(state.heard, count, -np.inf)
        state.rings = {name: padded(ring, count, axis=1) for name, ring in state.rings.items()}
        self._look_up_places()

    def _pop_due(self) -> CheckedReadings:
        """The pending readings stamped up to now, in time order."""
        pending = CheckedReadings._make(map(np.concatenate, zip(*self.state.pending, strict=True)))
        due = pending.time <= self.time
        self.state.pending = [] if due.all() else [CheckedReadings._make(column[~due] for column in pending)]
        order = np.flatnonzero(due)[np.argsort(pending.time[due], kind="stable")]
        return CheckedReadings._make(column[order] for column in pending)

    def _update_latest(self, readings: CheckedReadings) -> None:
        """The readings are in time order, so where a station has several, the last assignment is the latest."""
        state, (slot, time, values, faults) = self.state, readings
        np.maximum.at(state.heard, slot, time)
        given = ~np.isnan(values)
        # A listed station's reading with no coordinates clears those reported before, so that the list's apply.
        given[:, _COORDINATES] |= ~given[:, [_COLUMN["lat"]]] & ~np.isnan(self._listed_places[slot])
        newer = given & (time[:, None] > state.latest_time[slot])
        row, column = np.nonzero(newer[:, _CHECKED] & (time[:, None] > state.raw_time[slot]))
        state.faults[slot[row], column] = faults[row, column]
        state.raw[slot[row], column], state.raw_time[slot[row], column] = values[row, column], time[row]
        newer[:, _CHECKED] &= faults == checks.GOOD
        row, column = np.nonzero(newer)
        state.latest[slot[row], column], state.latest_time[slot[row], column] = values[row, column], time[row]
        self._locate()

    def _look_up_places(self) -> None:
        listed = [self.listed[station][1:] if station in self.listed else (np.nan, np.nan) for station in self.slots]
        self._listed_places = np.reshape(listed, (-1, 2))[: self.size]

    def _locate(self) -> None:
        """A station with no coordinates has no neighbours, and gets the sun of the network's median position."""
        from_list = np.isnan(self.last("lat")) & np.isfinite(self.state.heard)
        # Rounded to about a kilometre, so that a receiver's jitter does not move a station.
        places = np.where(from_list[:, None], self._listed_places, self.state.latest[:, _COORDINATES]).round(2)
        if np.array_equal(places, self._places, equal_nan=True):
            return
        self._places, self.neighbours = places, Neighbours.of(*places.T)
        placed = ~np.isnan(places.sum(axis=1))
        middle = np.median(places[placed], axis=0) if placed.any() else np.nan
        self.lat, self.lon = np.where(placed[:, None], places, middle).T
        # A station that a move has left with too few neighbours could never be cleared by them.
        self.state.outlier[: self.size] &= checks.has_enough_neighbours(self.neighbours)[:, None]

    def _compare_neighbours(self, sensors: Values) -> None:
        # By day, sun and shade make healthy surfaces differ by more than any limit, so the night's result stands.
        dark = sun_height(self.time - np.array([[0.0], [2 * HOUR_S]]), self.lat, self.lon).max(axis=0) < 0
        for sensor, comparable in ((SURFACE, dark), (AIR, True)):
            far, judged = checks.disagrees(sensors[:, sensor], self.neighbours)
            self.state.outlier[:, sensor] = np.where(judged & comparable, far, self.state.outlier[:, sensor])

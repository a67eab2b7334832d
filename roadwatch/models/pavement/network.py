"""A network's checked readings on a common quarter-hour grid. The trainer and the worker both step through this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement import checks, rhythm
from roadwatch.models.pavement.arrays import Slots, Values, kept, padded
from roadwatch.models.pavement.checks import CHECKED, GOOD, SURFACE, TEMPERATURES, Faults
from roadwatch.models.pavement.conditions import FROZEN_STATES, state_is
from roadwatch.models.pavement.cross_checks import EVIDENCE, CrossCheck
from roadwatch.models.pavement.neighbours import Neighbours, Peers
from roadwatch.models.pavement.rhythm import FRESH_S
from roadwatch.models.pavement.rhythm import MAX_AGE_S as MAX_AGE_S
from roadwatch.models.pavement.rhythm import STEP_S as STEP_S
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR as STEPS_PER_HOUR
from roadwatch.models.pavement.slots import SlotsState, SlotTable, key_of
from roadwatch.models.pavement.sun import sun_height
from roadwatch.models.state import State
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Floats, Mask, Readings
from roadwatch.telemetry.units import HOUR_S

WEEK_HOURS = 7 * 24
MAX_STATIONS = 10_000
_ICY_SENSOR_AWAITED_S = 12 * HOUR_S
_UNKNOWN_SUN = 0.1  # the sine of its height that the checks allow for in a network with no coordinates

QUANTITIES = (
    *CHECKED,
    *("humidity", "pressure", "wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"),
    *("precipitation_type", "lat", "lon"),
)
_COLUMN = {name: column for column, name in enumerate(QUANTITIES)}
_CHECKED, _COORDINATES = slice(len(CHECKED)), slice(_COLUMN["lat"], None)
# The others belong to the whole station, on whichever of its rows they come.
OF_SENSOR = np.isin(QUANTITIES, ("surface_temp", "surface_state", "grip", "freezing_point"))
_CODES = {name: {c: float(i) for i, c in enumerate(FIELDS[name].choices)} for name in QUANTITIES if FIELDS[name].text}
# `age` is that of the surface reading in hours; `estimate` is the modelled surface where none is measured;
# `rejected_surface` is what a surface sensor reads while it fails its checks.
_HOURS_KEPT = {
    "surface_temp": WEEK_HOURS,
    "air_temp": WEEK_HOURS,
    **dict.fromkeys(("dew_point", "humidity", "pressure", "estimate"), 24),
    **dict.fromkeys(("wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"), 6),
    "rejected_surface": 6,
    "surface_state": 6,
    "precipitation_type": 6,
    **dict.fromkeys(("grip", "freezing_point", "age"), 1),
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


def _no_rows(*columns: int, dtype: Any = float) -> Any:
    return field(default_factory=lambda: np.zeros((0, *columns), dtype))


class NetworkState(State):
    """Arrays have a row for each slot, and a column for each of `TEMPERATURES`, `CHECKED` or `QUANTITIES`."""

    slots: SlotsState = field(default_factory=SlotsState)
    step: int = 0  # the last step taken, counted from 1970
    memory: NDArray[np.void] = _no_rows(len(TEMPERATURES), dtype=checks.MEMORY)
    rhythm: NDArray[np.void] = _no_rows(dtype=rhythm.RHYTHM)
    evidence: NDArray[np.void] = _no_rows(dtype=EVIDENCE)
    verdicts: Faults = _no_rows(len(CHECKED), dtype=np.int8)  # of the cross-checks
    # Each checked quantity's latest value, good or not, with its time and its fault.
    raw: Floats = _no_rows(len(CHECKED))
    raw_time: Floats = _no_rows(len(CHECKED))
    faults: Faults = _no_rows(len(CHECKED), dtype=np.int8)
    # Each quantity's latest value that passed the checks on arrival, with its time.
    latest: Floats = _no_rows(len(QUANTITIES))
    latest_time: Floats = _no_rows(len(QUANTITIES))
    heard: Floats = _no_rows()  # the time of each slot's latest reading
    rings: dict[str, Values] = {}  # the grid: a ring buffer for each quantity, as [step, slot]
    pending: list[CheckedReadings] = field(default=[], name="_waiting")  # not yet on the grid


# The state's arrays, and what a new slot holds. The first three grow as a reading arrives, and the rest at a step.
_BLANKS = {"memory": 0, "rhythm": 0, "verdicts": GOOD, "evidence": 0, "faults": GOOD, "raw": np.nan, "latest": np.nan}
_BLANKS |= dict.fromkeys(("raw_time", "latest_time", "heard"), -np.inf)


class Network:
    """`add` checks readings as they arrive, and `step_to` puts those stamped up to a step's time on the grid.

    Each pavement sensor has a slot, and counts as a station of its own that shares its station's weather.
    """

    def __init__(self, listed: dict[str, Station] | None = None) -> None:
        self.listed = listed or {}
        self.restore(NetworkState())

    def snapshot(self) -> NetworkState:
        return self.state

    def restore(self, state: NetworkState) -> None:
        self.state, self.slots = state, SlotTable(state.slots)
        self.step, self.time = state.step, float(state.step * STEP_S)
        for name in _HOURS_KEPT.keys() - state.rings.keys():
            state.rings[name] = np.full((_HOURS_KEPT[name] * STEPS_PER_HOUR + 1, self.size), np.nan, np.float32)
        state.rings = {name: state.rings[name] for name in _HOURS_KEPT}
        self._grow(("memory", "rhythm", "verdicts"), len(self.slots))
        self._grow(("evidence",), self.size)
        self._places: Floats = np.zeros(0)
        self._look_up_places()
        self._locate()
        self._find_sun()

    @property
    def size(self) -> int:
        """The number of slots on the grid. A new one joins at the next step."""
        return len(self.state.heard)

    def add(self, readings: Readings) -> Faults:
        """Returns the faults found in each reading. Stations beyond `MAX_STATIONS` are left out, unchecked."""
        state, keys = self.state, readings.device.tolist()
        if "sensor" in readings.columns:
            keys = list(map(key_of, keys, readings.columns["sensor"].tolist()))
        slot = self.slots.slots_for(keys, self.step, MAX_STATIONS, self.listed)
        self._grow(("memory", "rhythm", "verdicts"), len(self.slots))
        faults = np.full((len(readings), len(CHECKED)), checks.OVER_LIMIT, np.int8)
        rows = np.flatnonzero(slot >= 0)
        if not len(rows):
            return faults
        values = np.full((len(readings), len(QUANTITIES)), np.nan)
        for name in _COLUMN.keys() & readings.columns.keys():
            column = readings.columns[name]
            values[:, _COLUMN[name]] = [_CODES[name].get(c, np.nan) for c in column] if name in _CODES else column
        slot, time, values = slot[rows], readings.time[rows], values[rows]
        sun = padded(self.sun, len(self.slots), _UNKNOWN_SUN)[slot]
        found = checks.check_readings(slot, self.slots.home[slot], time, values, sun, state.memory)
        state.pending.append(CheckedReadings(slot, time, values, found))
        faults[rows] = np.where(found, found, state.verdicts[slot] * ~np.isnan(values[:, _CHECKED]))
        return faults

    def step_to(self, step: int) -> None:
        state = self.state
        if len(self.slots) > self.size:
            self._add_new_slots(step)
        for ring in state.rings.values():
            if step > state.step + 1:
                ring[np.arange(max(state.step, step - len(ring)) + 1, step) % len(ring)] = np.nan
            ring[step % len(ring)] = np.nan
        self.step, self.time, state.step = step, float(step * STEP_S), step
        if state.pending:
            self._update_latest(self._pop_due())
        self._find_sun()
        current = self._current()
        CrossCheck(current, state.verdicts, state.evidence, self.peers, self.resolution()).run(self._dark())
        current["age"] = np.where(np.isnan(current["surface_temp"]), np.nan, self.age_of("surface_temp") / HOUR_S)
        current["rejected_surface"] = self._rejected_surface()
        if self.slots.has_shared_stations:
            self._lend_surfaces(current)
        for name in state.rings.keys() & current.keys():
            self.put(name, current[name])

    def keep(self, wanted: Mask) -> None:
        """Frees the other slots, and moves these up. A station's first slot may go only with all of its others."""
        state, new_slot = self.state, np.cumsum(wanted) - 1
        for name in _BLANKS:
            setattr(state, name, kept(getattr(state, name), wanted))
        state.rings = {name: kept(ring, wanted, axis=1) for name, ring in state.rings.items()}
        pending = (CheckedReadings._make(column[wanted[part.slot]] for column in part) for part in state.pending)
        state.pending = [part._replace(slot=new_slot[part.slot]) for part in pending]
        self.slots.keep(wanted)
        self.restore(state)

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

    def max_age(self) -> Floats:
        """For each slot, in seconds: an older value counts as missing."""
        return self.slots.over_station(np.maximum, rhythm.max_age(self.state.rhythm[: self.size]))

    def resolution(self) -> Floats:
        """Of each surface temperature, in degrees."""
        found: Floats = checks.resolutions(self.state.memory[: self.size, SURFACE].copy())
        return found

    def has_news(self) -> Mask:
        """Which slots got a newer reading at this step."""
        return np.asarray(self.state.rhythm["delivered"][: self.size] == self.time)

    def fresh(self) -> Mask:
        """Which stations have a good surface reading that counts as current."""
        return self.now("age") <= np.float32(FRESH_S / HOUR_S)

    def newly_measured(self) -> Mask:
        """Those that are `fresh`, and those whose good surface reading is late but has only just come."""
        is_newest = self.state.latest_time[:, SURFACE] == self.state.heard
        return np.asarray(self.fresh() | (self.has_news() & is_newest & ~np.isnan(self.now("age"))))

    def senses_pavement(self) -> Mask:
        """Which slots stand for a road. The rest only carry the weather of a station that names its sensors."""
        if not self.slots.has_shared_stations:
            return np.ones(self.size, bool)
        last, slots = self.state.raw_time[:, OF_SENSOR[_CHECKED]].max(axis=1), self.slots
        newest = slots.over_station(np.maximum, last)
        # A station whose map has come to name its sensors leaves its unnamed one behind, so that one is not waited for.
        is_awaited = slots.is_named & (self.state.rhythm["deliveries"] >= rhythm.ESTABLISHED_AFTER)
        # A sensor that falls silent on ice is waited for in any case, or the station's others would call it clear.
        was_icy = state_is(self.last("surface_state"), *FROZEN_STATES) | (self.last("surface_temp") <= 0)
        patience = np.maximum(self.max_age(), _ICY_SENSOR_AWAITED_S * was_icy)
        patience[is_awaited[: self.size]] = WEEK_HOURS * HOUR_S
        return np.where(np.isinf(newest), slots.is_home[: self.size], last >= newest - patience)

    def window(self) -> Window:
        hourly = {name: self.past(name, len(ring) - 1, STEPS_PER_HOUR) for name, ring in self.state.rings.items()}
        recent = {name: self.past(name, 2) for name in ("surface_temp", "air_temp", "age")}
        return Window(self.time, hourly, recent, self.lat, self.lon, self.neighbours)

    def _grow(self, names: Iterable[str], count: int) -> None:
        for name in names:
            setattr(self.state, name, padded(getattr(self.state, name), count, _BLANKS[name]))

    def _add_new_slots(self, step: int) -> None:
        state, count = self.state, len(self.slots)
        # Their first reading may not be due yet, and they must not pass for long gone.
        state.rhythm["delivered"][self.size :] = (step - 1) * STEP_S
        self._grow(_BLANKS, count)
        state.rings = {name: padded(ring, count, axis=1) for name, ring in state.rings.items()}
        self._look_up_places()
        self._share_weather()
        self._locate()

    def _current(self) -> dict[str, Values]:
        """Each quantity's latest values, blank where they are too old or have failed the checks on arrival."""
        state = self.state
        age = self.time - state.latest_time
        current = np.where(age <= self.max_age()[:, None], state.latest, np.nan).astype(np.float32)
        # After a single spike, the last good value still stands.
        current[:, _CHECKED][(state.faults != GOOD) & (state.faults != checks.STEP)] = np.nan
        return dict(zip(QUANTITIES, current.T, strict=True))

    def _rejected_surface(self) -> Values:
        state = self.state
        has_failed = (state.faults[:, SURFACE] != GOOD) | (state.verdicts[:, SURFACE] != GOOD)
        is_current = self.time - state.raw_time[:, SURFACE] <= self.max_age()
        return np.where(has_failed & is_current, state.raw[:, SURFACE], np.nan).astype(np.float32)

    def _lend_surfaces(self, current: dict[str, Values]) -> None:
        """A sensor with no thermometer, such as an optical one, takes the coldest surface of its station."""
        lacks_one = np.isinf(self.state.raw_time[:, SURFACE]) & self.senses_pavement()
        for name, combine in (("surface_temp", np.fmin), ("age", np.fmax)):
            current[name][lacks_one] = self.slots.over_station(combine, current[name])[lacks_one]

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
        before, home = state.heard.copy(), self.slots.home
        np.maximum.at(state.heard, slot, time)
        rhythm.learn_rhythm(state.rhythm, before, state.heard, self.time)
        given = ~np.isnan(values)
        # A listed station's reading with no coordinates clears those reported before, so that the list's apply.
        placed = np.full(self.size, -np.inf)
        np.maximum.at(placed, home[slot], np.where(given[:, _COLUMN["lat"]], time, -np.inf))
        unplaced = (time > placed[home[slot]])[:, None]
        given[:, _COORDINATES] |= unplaced & ~np.isnan(self._listed_places[slot])
        newer, owner = given & (time[:, None] > state.latest_time[slot]), slot[:, None]
        owner = np.where(OF_SENSOR, owner, home[owner])
        row, column = np.nonzero(newer[:, _CHECKED] & (time[:, None] > state.raw_time[slot]))
        cells = owner[row, column], column
        state.faults[cells], state.raw[cells], state.raw_time[cells] = (
            faults[row, column],
            values[row, column],
            time[row],
        )
        newer[:, _CHECKED] &= faults == GOOD
        row, column = np.nonzero(newer)
        cells = owner[row, column], column
        state.latest[cells], state.latest_time[cells] = values[row, column], time[row]
        self._share_weather()
        self._locate()

    def _share_weather(self) -> None:
        """Copies what belongs to a whole station from its first slot to its others."""
        state, others = self.state, np.flatnonzero(~self.slots.is_home)[:, None]
        for array in (state.latest, state.latest_time, state.raw, state.raw_time, state.faults) if len(others) else ():
            shared = np.flatnonzero(~OF_SENSOR[: array.shape[1]])
            array[others, shared] = array[self.slots.home[others], shared]

    def _look_up_places(self) -> None:
        listed = [self.listed[name][1:] if name in self.listed else (np.nan, np.nan) for name in self.slots.stations]
        self._listed_places = np.reshape(listed, (-1, 2))[: self.size]

    def _locate(self) -> None:
        """A station with no coordinates has no neighbours, and gets the sun of the network's median position."""
        self.reported_places: list[list[float]] = self.state.latest[:, _COORDINATES].tolist()
        from_list = np.isnan(self.last("lat")) & np.isfinite(self.state.heard)
        # Rounded to about a kilometre, so that a receiver's jitter does not move a station.
        places = np.where(from_list[:, None], self._listed_places, self.state.latest[:, _COORDINATES]).round(2)
        if np.array_equal(places, self._places, equal_nan=True):
            return
        self._places, self.neighbours = places, Neighbours.of(*places.T)
        self.peers = Peers.of(self.neighbours, self.slots.home[: self.size])
        placed = ~np.isnan(places.sum(axis=1))
        middle = np.median(places[placed], axis=0) if placed.any() else np.nan
        self.lat, self.lon = np.where(placed[:, None], places, middle).T
        # A station that a move has left with too few neighbours could never be cleared by them.
        verdicts = self.state.verdicts[: self.size]
        verdicts[np.isin(verdicts, (checks.NEIGHBOURS, checks.OFFSET)) & ~self.peers.are_enough[:, None]] = GOOD

    def _find_sun(self) -> None:
        height = sun_height(self.time, self.lat, self.lon)
        self.sun: Floats = np.where(np.isnan(height), _UNKNOWN_SUN, np.maximum(height, 0))

    def _dark(self) -> Mask | None:
        """On the hour, the stations that have had no sun for two hours."""
        if self.step % STEPS_PER_HOUR:
            return None
        return np.asarray((self.sun == 0) & (sun_height(self.time - 2 * HOUR_S, self.lat, self.lon) < 0))

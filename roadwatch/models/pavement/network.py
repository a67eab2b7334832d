"""A network's checked readings on a common quarter-hour grid. The trainer and the worker both step through this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement import checks, latest, rhythm
from roadwatch.models.pavement.arrays import Slots, Values, kept, padded
from roadwatch.models.pavement.checks import CHECKED, GOOD, SURFACE, Faults
from roadwatch.models.pavement.conditions import FROZEN_STATES, state_is
from roadwatch.models.pavement.cross_checks import CrossCheck
from roadwatch.models.pavement.latest import CHECKED_COUNT, COLUMN, CURRENT, LAT, Latest
from roadwatch.models.pavement.latest import OF_SENSOR as OF_SENSOR
from roadwatch.models.pavement.latest import CheckedReadings as CheckedReadings
from roadwatch.models.pavement.neighbours import Neighbours, Peers
from roadwatch.models.pavement.network_state import BLANKS
from roadwatch.models.pavement.network_state import WEEK_HOURS as WEEK_HOURS
from roadwatch.models.pavement.network_state import NetworkState as NetworkState
from roadwatch.models.pavement.rhythm import FRESH_S
from roadwatch.models.pavement.rhythm import MAX_AGE_S as MAX_AGE_S
from roadwatch.models.pavement.rhythm import STEP_S as STEP_S
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR as STEPS_PER_HOUR
from roadwatch.models.pavement.slots import SlotTable, key_of
from roadwatch.models.pavement.sun import sun_height_at
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Floats, Mask, Readings
from roadwatch.telemetry.units import HOUR_S

MAX_STATIONS = 10_000
_ICY_SENSOR_AWAITED_S = 12 * HOUR_S
_UNKNOWN_SUN = 0.1  # the sine of its height that the checks allow for in a network with no coordinates


@dataclass
class Window:
    """The history that a forecast may use. Row `k` is `k` hours ago in `hourly`, and `k` steps ago in `recent`."""

    time: float
    hourly: dict[str, Values]
    recent: dict[str, Values]
    lat: Floats
    lon: Floats
    neighbours: Neighbours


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
        state.lay_out_rings()
        self._grow(("memory", "rhythm", "verdicts"), len(self.slots))
        self._grow(("evidence",), self.size)
        self.places: Floats = np.zeros(0)  # each slot's latitude and longitude; replaced when one moves
        self._index()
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
        slot, count = self.slots.slots_for(keys, self.step, MAX_STATIONS, self.listed), len(self.slots)
        if count > len(state.memory):
            self._grow(("memory", "rhythm", "verdicts"), count)
        if -1 not in slot.tolist():
            return self._check(slot, readings)
        faults = np.full((len(readings), len(CHECKED)), checks.OVER_LIMIT, np.int8)
        faults[slot >= 0] = self._check(slot[slot >= 0], readings[slot >= 0])
        return faults

    def step_to(self, step: int) -> None:
        state = self.state
        if len(self.slots) > self.size:
            self._add_new_slots(step)
        for ring in state.rings.values() if step > state.step + 1 else ():
            ring[np.arange(max(state.step, step - len(ring)) + 1, step) % len(ring)] = np.nan
        self.step, self.time, state.step = step, float(step * STEP_S), step
        if state.pending:
            self._take_pending()
        self._resolution = checks.resolutions(state.memory[: self.size])
        self._find_sun()
        self._find_rows()
        self._fill_rows()

    def keep(self, wanted: Mask) -> None:
        """Frees the other slots, and moves these up. A station's first slot may go only with all of its others."""
        state, new_slot = self.state, np.cumsum(wanted) - 1
        for name in BLANKS:
            setattr(state, name, kept(getattr(state, name), wanted))
        state.rings = {name: kept(ring, wanted, axis=1) for name, ring in state.rings.items()}
        pending = (CheckedReadings._make(column[wanted[part.slot]] for column in part) for part in state.pending)
        state.pending = [part._replace(slot=new_slot[part.slot]) for part in pending]
        self.slots.keep(wanted)
        self.restore(state)

    def put(self, name: str, values: NDArray[Any]) -> None:
        self._now[name][:] = values

    def now(self, name: str) -> Values:
        return self._now[name]

    def text(self, name: str, slot: int) -> str | None:
        code = float(self.now(name)[slot])
        return None if math.isnan(code) else FIELDS[name].choices[int(code)]

    def past(self, name: str, steps: int, stride: int = 1) -> Values:
        """Rows from now back to `steps` steps ago."""
        ring = self.state.rings[name]
        return ring.take(self.step % len(ring) - _steps_back(steps, stride), axis=0, mode="wrap")

    def last(self, name: str) -> Floats:
        """The latest good value, however old."""
        return self.state.latest[:, COLUMN[name]]

    def age_of(self, name: str) -> Floats:
        return self.time - self.state.latest_time[:, COLUMN[name]]

    def max_age(self) -> Floats:
        """For each slot, in seconds: an older value counts as missing."""
        return self._max_age

    def resolution(self) -> Floats:
        """Of each surface temperature, in degrees, as of the last step."""
        return self._resolution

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
        last, slots = self.state.raw_time[:, OF_SENSOR[:CHECKED_COUNT]].max(axis=1), self.slots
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
            setattr(self.state, name, padded(getattr(self.state, name), count, BLANKS[name]))

    def _add_new_slots(self, step: int) -> None:
        state, count = self.state, len(self.slots)
        # Their first reading may not be due yet, and they must not pass for long gone.
        state.rhythm["delivered"][self.size :] = (step - 1) * STEP_S
        self._grow(BLANKS, count)
        state.rings = {name: padded(ring, count, axis=1) for name, ring in state.rings.items()}
        self._index()
        latest.share_weather(self._latest, self.slots.home)
        self._locate()

    def _index(self) -> None:
        """Finds what follows from the state's arrays, after they have been replaced."""
        state = self.state
        self._latest = Latest(state.raw, state.raw_time, state.faults, state.latest, state.latest_time, state.heard)
        listed = [self.listed[name][1:] if name in self.listed else (np.nan, np.nan) for name in self.slots.stations]
        self._listed_places = np.array(listed, float).reshape(-1, 2)[: self.size]
        self._resolution = checks.resolutions(state.memory[: self.size])
        self._find_rows()

    def _find_rows(self) -> None:
        self._now: dict[str, Values] = {name: ring[self.step % len(ring)] for name, ring in self.state.rings.items()}
        self._max_age = self.slots.over_station(np.maximum, rhythm.max_age(self.state.rhythm[: self.size]))

    def _check(self, slot: Slots, readings: Readings) -> Faults:
        state, time, values = self.state, readings.time.copy(), latest.values_of(readings)
        sun = padded(self.sun, len(self.slots), _UNKNOWN_SUN)[slot]
        found = checks.check_readings(slot, self.slots.home[slot], time, values, sun, state.memory)
        if len(slot):
            state.pending.append(CheckedReadings(slot, time, values, found))
        return latest.with_verdicts(found, slot, values, state.verdicts)

    def _take_pending(self) -> None:
        state, pending = self.state, self.state.pending[0]
        if len(state.pending) > 1:
            pending = CheckedReadings._make(map(np.concatenate, zip(*state.pending, strict=True)))
        early = pending.time > self.time
        state.pending = [CheckedReadings._make(column[early] for column in pending)] if np.count_nonzero(early) else []
        home = self.slots.home
        has_moved = latest.take_readings(self._latest, state.rhythm, pending, home, self._listed_places, self.time)
        if self.slots.has_shared_stations:
            latest.share_weather(self._latest, home)
        if has_moved:
            self._locate()

    def _fill_rows(self) -> None:
        """Puts on the grid each quantity's latest values that pass every check."""
        state, now = self.state, self._now
        values = latest.current_values(self._latest, self._max_age, self.time)
        records = values.view(CURRENT).reshape(-1)
        CrossCheck(records, state.verdicts, state.evidence, self.peers, self._resolution).run(self._dark())
        for name, row in now.items():
            row[:] = records[name] if name in COLUMN else np.nan
        surface, age, rejected = now["surface_temp"], now["age"], now["rejected_surface"]
        latest.describe_surfaces(self._latest, state.verdicts, self._max_age, self.time, surface, age, rejected)
        if self.slots.has_shared_stations:
            self._lend_surfaces()

    def _lend_surfaces(self) -> None:
        """A sensor with no thermometer, such as an optical one, takes the coldest surface of its station."""
        lacks_one = np.isinf(self.state.raw_time[:, SURFACE]) & self.senses_pavement()
        for name, combine in (("surface_temp", np.fmin), ("age", np.fmax)):
            self._now[name][lacks_one] = self.slots.over_station(combine, self._now[name])[lacks_one]

    def _locate(self) -> None:
        """A station with no coordinates has no neighbours, and gets the sun of the network's median position."""
        reported = zip(self.slots.stations, self.state.latest[:, LAT:].tolist(), strict=False)
        # Replaced and never changed, since the thread that fetches the weather reads it.
        self.reported_places = {station: (lat, lon) for station, (lat, lon) in reported if not math.isnan(lat + lon)}
        from_list = np.isnan(self.last("lat")) & np.isfinite(self.state.heard)
        # Rounded to about a kilometre, so that a receiver's jitter does not move a station.
        places = np.where(from_list[:, None], self._listed_places, self.state.latest[:, LAT:]).round(2)
        if np.array_equal(places, self.places, equal_nan=True):
            return
        self.places, self.neighbours = places, Neighbours.of(*places.T)
        self.peers = Peers.of(self.neighbours, self.slots.home[: self.size])
        placed = ~np.isnan(places.sum(axis=1))
        middle = np.median(places[placed], axis=0) if placed.any() else np.nan
        self.lat, self.lon = np.where(placed[:, None], places, middle).T.copy()
        # A station that a move has left with too few neighbours could never be cleared by them.
        verdicts = self.state.verdicts[: self.size]
        verdicts[np.isin(verdicts, (checks.NEIGHBOURS, checks.OFFSET)) & ~self.peers.are_enough[:, None]] = GOOD

    def _find_sun(self) -> None:
        height = sun_height_at(self.time, self.lat, self.lon)
        self.sun: Floats = np.where(np.isnan(height), _UNKNOWN_SUN, np.maximum(height, 0))

    def _dark(self) -> Mask | None:
        """On the hour, the stations that have had no sun for two hours."""
        if self.step % STEPS_PER_HOUR:
            return None
        return np.asarray((self.sun == 0) & (sun_height_at(self.time - 2 * HOUR_S, self.lat, self.lon) < 0))


@cache
def _steps_back(steps: int, stride: int) -> Slots:
    return np.arange(0, steps + 1, stride)

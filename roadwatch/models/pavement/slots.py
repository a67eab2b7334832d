"""Which station and pavement sensor each slot of a network's arrays is for, and who is given a slot."""

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Slots
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Mask

MAX_SENSORS, MEAN_SENSORS = 16, 4  # of one station; of all the stations of a full network
_SEPARATOR = "\n"  # no device's id has one
_WAITING_STEPS, _MAX_WAITING = 16, 100_000


def key_of(station: str, sensor: str | None) -> str:
    return f"{station}{_SEPARATOR}{sensor}" if sensor else station


def split_key(key: str) -> tuple[str, str]:
    """The station and the sensor, which is empty for readings that name none."""
    station, _, sensor = key.partition(_SEPARATOR)
    return station, sensor


class SlotsState(State):
    by_key: dict[str, int] = {}
    waiting: dict[str, int] = {}  # the stations that found the network full, with the step at which they first did
    replaceable: int = 0  # how many stations are not established, and may give way to one that keeps reporting


class SlotTable:
    """A slot for each pavement sensor. What belongs to a whole station is kept in its first slot, its `home`."""

    def __init__(self, state: SlotsState) -> None:
        self.state = state
        self._index()

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def has_shared_stations(self) -> bool:
        return len(self.keys) > len(self.of_station)

    def slots_for(self, keys: list[str], step: int, limit: int, listed: Container[str]) -> Slots:
        """Gives a slot to each key that is new. It is -1 for those that find no room."""
        by_key = self.state.by_key
        for key in dict.fromkeys(keys):
            if key not in by_key and self._admits(split_key(key)[0], step, limit, listed):
                by_key[key] = len(by_key)
                self._append(key)
        if len(self.home) < len(self):
            self._find_homes()
        return np.array([by_key.get(key, -1) for key in keys], np.intp)

    def forget_waiting(self, step: int) -> None:
        waiting = self.state.waiting
        self.state.waiting = {station: since for station, since in waiting.items() if step - since < _WAITING_STEPS}

    def keep(self, wanted: Mask) -> None:
        self.state.by_key = {self.keys[slot]: new for new, slot in enumerate(np.flatnonzero(wanted).tolist())}
        self._index()

    def over_station(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """For each slot, the values of all its station's slots, combined by a minimum, a maximum or the like."""
        if not self.has_shared_stations:
            return values
        home, combined = self.home[: len(values)], values.copy()
        combine.at(combined, home, values)
        return combined[home]

    def _admits(self, station: str, step: int, limit: int, listed: Container[str]) -> bool:
        state = self.state
        if station in self.of_station:
            has_room = len(self) < MEAN_SENSORS * limit or station in listed
            return has_room and len(self.of_station[station]) < MAX_SENSORS
        if len(self.of_station) < limit or station in listed:
            return True
        # Junk ids are seldom seen twice. One that returns gets in, and the next step removes another to make room.
        if state.waiting.get(station, step) < step and state.replaceable > 0:
            state.replaceable -= 1
            return True
        if len(state.waiting) < _MAX_WAITING:
            state.waiting.setdefault(station, step)
        return False

    def _index(self) -> None:
        self.keys: list[str] = []
        self.stations: list[str] = []
        self.sensors: list[str] = []
        self.of_station: dict[str, list[int]] = {}
        for key in self.state.by_key:
            self._append(key)
        self._find_homes()

    def _append(self, key: str) -> None:
        station, sensor = split_key(key)
        self.of_station.setdefault(station, []).append(len(self.keys))
        self.keys.append(key)
        self.stations.append(station)
        self.sensors.append(sensor)

    def _find_homes(self) -> None:
        self.home: Slots = np.array([self.of_station[station][0] for station in self.stations], np.intp)
        self.is_home: Mask = self.home == np.arange(len(self))
        self.is_named: Mask = np.array([bool(sensor) for sensor in self.sensors], bool)

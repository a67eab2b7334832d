"""The lists that go with a group's readings: its stations, its speed zones and its roster."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from roadwatch.telemetry.readings import Floats


class Station(NamedTuple):
    name: str
    lat: float
    lon: float


class Zone(NamedTuple):
    """One polygon."""

    name: str
    speed_limit: float  # km/h; infinite for an area that has only a name
    edges: Floats  # a row of lat, lon, lat, lon for each side, those of its holes included


class Shift(NamedTuple):
    device: str
    driver: str
    start: float
    end: float  # infinite for one that lasts until the vehicle's next


class RosterHistory(Struct):
    """What a group remembers of its roster file. See `store/rosters.py`."""

    listed: list[Shift] = []  # the rows as they were last read
    dropped: list[Shift] = []  # old rows that have left the file
    unmarked: list[Shift] = []  # those by which an earlier release named readings' drivers, without flagging them


class Roster(Struct):
    """Who drove which vehicle when, for devices that do not say. Shifts are sorted by device and then by start."""

    drivers: list[str] = []
    shifts: Floats = field(default_factory=lambda: np.empty((0, 2)))  # start and end
    ranges: dict[str, tuple[int, int]] = {}  # each device's first shift, and the one after its last
    history: RosterHistory | None = None  # None for a file as it was read

"""Drivers' pseudonyms, and the list of drivers whose data has been erased."""

import hmac
import re
import secrets
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.telemetry.events import Alert, DeviceStatus, Event, Rules, Trip
from roadwatch.telemetry.lists import Shift
from roadwatch.telemetry.readings import Mask, Readings, is_present
from roadwatch.telemetry.spans import Span, joined, within

KEY_FILE = "pseudonym.key"
ERASURES_FILE = "erasures.json"
FORMAT = 2
KEY_BYTES = 32
_REMEMBERED_NAMES = 200_000
_STAND_IN = re.compile("\0(d[0-9a-f]{20})")

_Event = TypeVar("_Event", bound=Event)


class Erasure(msgspec.Struct, frozen=True):
    """It says when the driver drove, since a row that is sent again may not name them."""

    group: str
    driver_key: str
    until: float
    driven: dict[str, list[Span]] = {}  # by device, from the readings that were stored
    shifts: list[tuple[str, float, float | None]] = []  # the roster's: device, start, and the end if there was one


class _Erasures(Versioned):
    erasures: list[Erasure]


def read_erasures(file: Path) -> list[Erasure]:
    return read_versioned(file, _Erasures, FORMAT).erasures


def stand_in(key: str) -> str:
    """Takes the place of a name of which only the key is known. `Privacy.key` gives that key for it."""
    return f"\0{key}"


def is_stand_in(name: str) -> bool:
    return bool(_STAND_IN.fullmatch(name))


class Privacy:
    """Series hold a driver only as a key that cannot be linked to the name without the data folder's secret.

    In a worker's state the key replaces an erased name. What is then given out under it is dropped if it is from
    before the erasure, and names nobody if it is later.
    """

    def __init__(self, data: Path) -> None:
        self._file = data / ERASURES_FILE
        if not (data / KEY_FILE).exists():
            write_durably(data / KEY_FILE, secrets.token_bytes(KEY_BYTES), mode=0o600)
        self._secret = (data / KEY_FILE).read_bytes()
        if len(self._secret) != KEY_BYTES:
            raise DamagedFileError(f"{data / KEY_FILE} is damaged: restore it from a backup")
        self.key = lru_cache(maxsize=_REMEMBERED_NAMES)(self._key)
        self._names: dict[str, str] = {}
        self.reload()

    def _key(self, group: str, driver: str) -> str:
        if found := _STAND_IN.fullmatch(driver):
            return found[1]
        key = "d" + hmac.digest(self._secret, f"{group}\n{driver}".encode(), "sha256")[:10].hex()
        if len(self._names) < _REMEMBERED_NAMES:
            self._names[key] = driver
        return key

    def name_behind(self, key: str) -> str | None:
        """Known only if this process has made the key."""
        return self._names.get(key)

    def reload(self) -> None:
        self.erasures = read_erasures(self._file) if self._file.exists() else []
        self._erased_until = {erasure.driver_key: erasure.until for erasure in self.erasures}
        self._driven: defaultdict[str, dict[str, list[Span]]] = defaultdict(dict)  # by group and device
        self._by_key: defaultdict[str, list[Erasure]] = defaultdict(list)
        for erasure in self.erasures:
            self._by_key[erasure.driver_key].append(erasure)
            driven = self._driven[erasure.group]
            for device, spans in erasure.driven.items():
                driven[device] = joined([*driven.get(device, ()), *spans])
        self._groups = {erasure.group for erasure in self.erasures}

    def record(self, erasures: list[Erasure]) -> None:
        """From now on, nothing that they cover is accepted. The caller is the folder's only writer."""
        write_durably(self._file, msgspec.json.encode(_Erasures(FORMAT, [*self.erasures, *erasures])))
        self.reload()

    def is_key(self, name: str | None) -> bool:
        """Whether it is the key of an erased driver, in the place of their name."""
        return name in self._erased_until

    def erased_until(self, group: str, driver: str | None) -> float:
        """`driver` may be a key."""
        until = self._erased_until
        return until.get(self.key(group, driver), until.get(driver, -np.inf)) if driver else -np.inf

    def erased_shifts(self, group: str) -> list[Shift]:
        """Those that had begun by the erasure, under their drivers' keys."""
        return [
            Shift(device, erasure.driver_key, start, end or np.inf)
            for erasure in self.erasures
            for device, start, end in erasure.shifts
            if erasure.group == group and start < erasure.until
        ]

    def ends_of_named_drives(self, group: str, device: str) -> Iterator[tuple[float, str]]:
        """When each stored drive of an erased driver ended, with their key. Those in their shifts are the roster's."""
        for erasure in (erasure for erasure in self.erasures if erasure.group == group):
            shifts = [(start, end or np.inf) for own, start, end in erasure.shifts if own == device]
            for span in erasure.driven.get(device, ()):
                if not any(start <= span.last < end for start, end in shifts):
                    yield span.last, erasure.driver_key

    def bars(self, group: str, shift: Shift, devices: Container[str]) -> bool:
        """Whether a row of the group's roster names an erased driver. A later row than any they had is a newcomer's.

        Groups can share a roster, so a row for a vehicle that is not among this group's `devices` may be another's.
        """
        for erased_in in self._groups:
            for erasure in self._by_key.get(self.key(erased_in, shift.driver), ()):
                was_listed = any(device == shift.device for device, _, _ in erasure.shifts)
                is_old = shift.start < erasure.until or any(shift.start <= start for _, start, _ in erasure.shifts)
                if is_old and (erased_in == group or (was_listed and shift.device not in devices)):
                    return True
        return False

    def kept(self, group: str, readings: Readings) -> Mask | None:
        """The rows that no erasure covers; None stands for all."""
        if group not in self._groups:
            return None
        kept = ~self.implied(group, readings)
        if "driver" in readings.columns:
            drivers = readings.columns["driver"].tolist()
            until = {driver: self.erased_until(group, driver) for driver in set(drivers)}
            kept &= readings.time >= np.fromiter(map(until.get, drivers), float, len(drivers))
        return kept

    def implied(self, group: str, readings: Readings) -> Mask:
        """The rows that name nobody, from when an erased driver had the vehicle."""
        found, oldest = np.zeros(len(readings), bool), readings.time.min(initial=np.inf)
        for device, spans in self._driven.get(group, {}).items():
            if oldest <= spans[-1].last:
                found |= (readings.device == device) & within(readings.time.round(6), spans)
        return found & ~is_present(readings.column("driver")) if found.any() else found

    def without_erased(self, group: str, readings: Readings) -> Readings:
        kept = self.kept(group, readings)
        return readings if kept is None else readings[kept]

    def is_erased(self, event: Event) -> bool:
        if not self.erasures:
            return False
        if isinstance(event, Alert | Trip):
            start = event.start.timestamp()
            if event.driver:
                return start < self.erased_until(event.group, event.driver)
            driven = self._driven.get(event.group, {}).get(event.device, [])
            return bool(driven) and start <= driven[-1].last and bool(within(np.array(start), driven))
        if isinstance(event, DeviceStatus) and event.last_reading:
            return event.last_reading.timestamp() < self.erased_until(event.group, event.driver)
        return isinstance(event, Rules) and self.erased_until(event.group, event.driver) > 0

    def cleared(self, events: Iterable[_Event]) -> list[_Event]:
        """Without those that are erased, and with nobody in the place of an erased driver's key."""

        def anonymous(event: _Event) -> _Event:
            has_key = isinstance(event, Alert | Trip) and self.is_key(event.driver)
            return msgspec.structs.replace(event, driver=None) if has_key else event

        if not self.erasures:
            return list(events)
        return [anonymous(event) for event in events if not self.is_erased(event)]

    def masked_readings(self, group: str, readings: Readings) -> Readings:
        if "driver" not in readings.columns or not len(readings):
            return readings
        drivers = readings.columns["driver"].tolist()
        keys = {name: self.key(group, name) for name in set(drivers) if name and not self.is_key(name)}
        return readings.with_columns({"driver": np.fromiter(map(keys.get, drivers), object, len(drivers))})

    def masked(self, record: Alert | Trip) -> Alert | Trip:
        return msgspec.structs.replace(record, driver=record.driver and self.key(record.group, record.driver))

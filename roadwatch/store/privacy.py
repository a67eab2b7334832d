"""Drivers' pseudonyms, and the list of drivers whose data has been erased."""

import hmac
import secrets
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.telemetry.events import Alert, DeviceStatus, Event, Rules, Trip
from roadwatch.telemetry.readings import Mask, Readings

KEY_FILE = "pseudonym.key"
ERASURES_FILE = "erasures.json"
FORMAT = 1
KEY_BYTES = 32


class Erasure(msgspec.Struct, frozen=True):
    group: str
    driver_key: str
    until: float


class _Erasures(Versioned):
    erasures: list[Erasure]


def read_erasures(file: Path) -> list[Erasure]:
    return read_versioned(file, _Erasures, FORMAT).erasures


class Privacy:
    """Series hold a driver only as a key that cannot be linked to the name without the data folder's secret."""

    def __init__(self, data: Path) -> None:
        self._file = data / ERASURES_FILE
        if not (data / KEY_FILE).exists():
            write_durably(data / KEY_FILE, secrets.token_bytes(KEY_BYTES), mode=0o600)
        self._secret = (data / KEY_FILE).read_bytes()
        if len(self._secret) != KEY_BYTES:
            raise DamagedFileError(f"{data / KEY_FILE} is damaged: restore it from a backup")
        self.key = lru_cache(maxsize=200_000)(self._key)
        self.erasures: list[Erasure] = []
        self._erased_until: dict[str, float] = {}
        self.reload()

    def _key(self, group: str, driver: str) -> str:
        return "d" + hmac.digest(self._secret, f"{group}\n{driver}".encode(), "sha256")[:10].hex()

    def reload(self) -> None:
        self.erasures = read_erasures(self._file) if self._file.exists() else []
        self._erased_until = {erasure.driver_key: erasure.until for erasure in self.erasures}

    def record(self, erasures: list[Erasure]) -> None:
        """From now on, nothing that they cover is accepted. The caller is the folder's only writer."""
        write_durably(self._file, msgspec.json.encode(_Erasures(FORMAT, [*self.erasures, *erasures])))
        self.reload()

    def erased_until(self, group: str, driver: str | None) -> float:
        """`driver` may be a key, which stands for an erased name in a trip or an alert that was still open."""
        until = self._erased_until
        return until.get(self.key(group, driver), until.get(driver, -np.inf)) if driver else -np.inf

    def kept(self, group: str, readings: Readings) -> Mask | None:
        """The rows that no erasure covers; None stands for all."""
        if not self.erasures or "driver" not in readings.columns:
            return None
        drivers = readings.columns["driver"].tolist()
        until = {driver: self.erased_until(group, driver) for driver in set(drivers)}
        return readings.time >= np.fromiter(map(until.get, drivers), float, len(drivers))

    def without_erased(self, group: str, readings: Readings) -> Readings:
        kept = self.kept(group, readings)
        return readings if kept is None else readings[kept]

    def is_erased(self, event: Event) -> bool:
        if not self.erasures:
            return False
        if isinstance(event, Alert | Trip):
            return event.start.timestamp() < self.erased_until(event.group, event.driver)
        if isinstance(event, DeviceStatus) and event.last_reading:
            return event.last_reading.timestamp() < self.erased_until(event.group, event.driver)
        return isinstance(event, Rules) and self.erased_until(event.group, event.driver) > 0

    def masked_readings(self, group: str, readings: Readings) -> Readings:
        if "driver" not in readings.columns or not len(readings):
            return readings
        drivers = readings.columns["driver"]
        starts = np.flatnonzero(np.append(True, drivers[1:] != drivers[:-1]))
        keys = np.array([driver and self.key(group, driver) for driver in drivers[starts]], dtype=object)
        return readings.with_columns({"driver": keys.repeat(np.diff(starts, append=len(drivers)))})

    def masked(self, record: Alert | Trip) -> Alert | Trip:
        return msgspec.structs.replace(record, driver=record.driver and self.key(record.group, record.driver))

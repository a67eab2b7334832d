"""Keeps the points that the series store refuses, and offers them again until it takes them."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from roadwatch.store.series.base import LATEST, Series, Stored, StoreUnavailableError, key_of
from roadwatch.store.series.embedded import EmbeddedSeries
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

REFUSED_FILE = "refused.sqlite"
RETRY_FOR_S = 0.2  # in each call of `retry`
_RECORDS_AT_ONCE = 200
_RECORD_TYPES: tuple[Any, ...] = (Alert, Trip, Forecast)
_NO_READINGS = Readings.concat([])
# By what InfluxDB says. Its own words go to the log only: they change with each write, and can quote a point.
_REMEDIES = {
    "max-series-per-database": "Raise its max-series-per-database.",
    "max-values-per-tag": "Raise its max-values-per-tag.",
    "retention policy": "They are older than its retention policy: lengthen that, or lower store.retention_days.",
    "type conflict": "Another program has written a field with another type: give roadwatch a database of its own.",
}
_OTHER_REMEDY = "The log gives the reason."


class RefusedPoints:
    """InfluxDB does not say which points of a write it left out, and version 1.6 drops sound ones along with those past
    its series limit. So all of such a write is held, and offered again device by device. Meanwhile the devices that
    have something held are written apart from the others.
    """

    def __init__(self, series: Series, data: Path) -> None:
        self._series, self._file = series, data / REFUSED_FILE
        self.held = EmbeddedSeries(self._file) if self._file.exists() else None
        self.readings_stored = self.refusals = 0
        self._devices: dict[str, set[str]] = defaultdict(set)  # by group: those that may have something held
        self._remedy = _OTHER_REMEDY
        self._logged: set[str] = set()
        self._round: Iterator[bool] | None = None
        if held := self.held:
            with suppress(StoreUnavailableError):  # the file's `check` reports it
                for group in held.groups():
                    self._devices[group] = {name for name in held.devices(group) if _holds(held, group, name)}

    @property
    def problem(self) -> str | None:
        if not any(self._devices.values()):
            return None
        return f"InfluxDB refuses some points, which wait in {self._file}. All others are stored. {self._remedy}"

    def write(self, group: str, readings: Readings, records: Sequence[Stored]) -> None:
        """When this returns, everything is either in the series store or held."""
        parts = [readings]
        if doubtful := self._devices[group]:
            is_doubtful = np.array([device in doubtful for device in readings.device.tolist()], bool)
            parts = [readings[~is_doubtful], readings[is_doubtful]]
            # A newer revision must replace a held one, or that would overwrite it in the end.
            self._hold(group, _NO_READINGS, [record for record in records if key_of(record)[0] in doubtful])
            records = [record for record in records if key_of(record)[0] not in doubtful]
        for part in filter(len, parts):
            if not self._offer(group, part, []):
                self._hold(group, part, [])
        if records and not self._offer(group, _NO_READINGS, records):
            self._hold(group, _NO_READINGS, records)

    def retry(self) -> bool:
        """Goes on for a moment from where it left off. Returns whether it got anywhere, and has more to do."""
        if not self.held or not self.problem:
            return False
        steps, self._round = self._round or self._offer_all(self.held), None
        deadline, any_taken = time.monotonic() + RETRY_FOR_S, False
        for taken in steps:
            any_taken |= taken
            if time.monotonic() >= deadline:
                self._round = steps
                return any_taken
        return False

    def _offer_all(self, held: EmbeddedSeries) -> Iterator[bool]:
        """Each lot is read, offered and deleted with no pause, since `write` may add to what is held."""
        for group, devices in list(self._devices.items()):
            for device in sorted(devices):
                since = -np.inf
                while lot := next(held.readings(group, device, since), None):
                    since = np.nextafter(lot.time[-1], np.inf)
                    if taken := self._offer(group, lot, []):
                        held.delete_readings(group, device, lot.time[0], since)
                    yield taken
                for kind in _RECORD_TYPES:
                    since = -np.inf
                    while records := list(islice(held.records(kind, group, device, since, LATEST), _RECORDS_AT_ONCE)):
                        since = np.nextafter(key_of(records[-1])[1].timestamp(), np.inf)
                        if taken := self._offer(group, _NO_READINGS, records):
                            held.delete_records(group, records)
                        yield taken
                if not _holds(held, group, device):
                    devices.discard(device)

    def _offer(self, group: str, readings: Readings, records: Sequence[Stored]) -> bool:
        if not (reasons := self._series.write(group, readings, records)):
            self.readings_stored += len(readings)
            return True
        self.refusals += len(reasons)
        remedy = next((remedy for words, remedy in _REMEDIES.items() if words in reasons[0]), _OTHER_REMEDY)
        if remedy not in self._logged or not self.problem:
            self._logged = {remedy, *(self._logged if self.problem else ())}
            self._remedy = " ".join(sorted(self._logged))
            log.error("Some points of group %s are refused, and wait in %s: %s", group, self._file, reasons[0])
        return False

    def _hold(self, group: str, readings: Readings, records: Sequence[Stored]) -> None:
        if len(readings) or records:
            self.held = self.held or EmbeddedSeries(self._file)
            self.held.write(group, readings, records)
            self._devices[group].update(readings.device.tolist(), (key_of(record)[0] for record in records))


def _holds(held: EmbeddedSeries, group: str, device: str) -> bool:
    records = (held.records(kind, group, device, -np.inf, LATEST) for kind in _RECORD_TYPES)
    return next(chain(held.readings(group, device, -np.inf), *records), None) is not None

"""Who drove, in stored readings: it tells the drivers that a device named from those that the worker filled in."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.roster import rostered_driver
from roadwatch.store.privacy import Privacy, stand_in
from roadwatch.telemetry.events import Revised
from roadwatch.telemetry.fields import DRIVER_INFERRED, DRIVER_NAMED
from roadwatch.telemetry.lists import Roster, Shift
from roadwatch.telemetry.readings import Mask, Readings, Texts, is_present

# Names the rest of a drive whose driver was erased meanwhile, so that the roster does not give it to a colleague.
ANONYMOUS = "\0anonymous"


class Drivers:
    def __init__(self, group: str, roster: Roster, privacy: Privacy, other_names: Iterable[str]) -> None:
        self._roster, self._privacy = roster, privacy
        self._unmarked: dict[str, list[Shift]] = {}
        for shift in roster.history.unmarked if roster.history else ():
            self._unmarked.setdefault(shift.device, []).append(shift)
        earlier = (shift.driver for shifts in self._unmarked.values() for shift in shifts)
        self._names = {privacy.key(group, name): name for name in {*roster.drivers, *earlier, *other_names}}

    def name(self, key: str | None) -> str | None:
        return key and (self._names.get(key) or self._privacy.name_behind(key) or stand_in(key))

    def named_records(self, records: Iterable[Revised]) -> list[Revised]:
        return [replace(record, driver=self.name(record.driver)) for record in records]

    def named_readings(self, stored: Readings) -> Readings:
        keys = stored.column("driver").tolist()
        names = {key: self.name(key) for key in set(keys)}
        return stored.with_columns({"driver": np.array([names[key] for key in keys], object)})

    def as_sent(self, device: str, stored: Readings) -> Texts:
        """The drivers that the device itself named."""
        drivers, flags = stored.column("driver"), stored.column("flags")
        inferred = (flags == DRIVER_INFERRED) | (self._matches_unmarked(device, stored) & (flags != DRIVER_NAMED))
        sent = drivers.copy()
        sent[inferred] = None
        sent[inferred & ~is_present(drivers)] = ANONYMOUS
        return sent

    def for_storing(self, device: str, watched: Readings) -> Readings:
        """Undoes `ANONYMOUS`, and flags the named drivers who would be taken for an earlier release's rostered ones."""
        if "driver" not in watched.columns:
            return watched
        drivers, flags = watched.column("driver").copy(), watched.column("flags").copy()
        if self._unmarked:
            flags[self._matches_unmarked(device, watched) & ~is_present(flags)] = DRIVER_NAMED
        anonymous = drivers == np.array(ANONYMOUS, object)
        drivers[anonymous], flags[anonymous] = None, DRIVER_INFERRED
        return watched.with_columns({"driver": drivers, "flags": flags})

    def at(self, device: str, time: float, watched: Readings, row: int) -> str | None:
        """The driver at a time next to this row."""
        return self.by_roster(device, time) if self.is_rostered(device, watched, row) else watched.column("driver")[row]

    def is_rostered(self, device: str, watched: Readings, row: int) -> bool:
        """Whether it was left to the roster to name this row's driver, if only as nobody."""
        one = watched[row : row + 1]
        driver, flag = one.column("driver")[0], one.column("flags")[0]
        if driver is None:
            return flag is None
        return bool(flag == DRIVER_INFERRED and driver == self.by_roster(device, one.time[0]))

    def by_roster(self, device: str, time: float) -> str | None:
        return rostered_driver(self._roster, device, time)

    def _matches_unmarked(self, device: str, readings: Readings) -> Mask:
        found, drivers = np.zeros(len(readings), bool), readings.column("driver")
        for _, driver, start, end in self._unmarked.get(device, ()):
            rows = slice(readings.time.searchsorted(start), readings.time.searchsorted(end, "right"))
            found[rows] |= drivers[rows] == driver
        return found

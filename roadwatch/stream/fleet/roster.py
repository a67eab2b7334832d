"""Who drove which vehicle when, for devices that do not say."""

from math import inf, isnan
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY
from roadwatch.readers.spelling import UnreadableError, device_id
from roadwatch.readers.tables import read_table
from roadwatch.readers.times import read_times
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats


class Roster:
    """A table of `device`, `driver`, `start` and optionally `end`. A shift with no end lasts until the next."""

    def __init__(self, path: Path | None, zone: ZoneInfo | None) -> None:
        self.drivers: list[str] = []
        self.shifts: Floats = np.empty((0, 2))  # start and end, by device and then by start
        self.ranges: dict[str, tuple[int, int]] = {}
        if path:
            self._read(path, zone)

    def driver(self, device: str, time: float) -> str | None:
        shift = shift_at(self.shifts, *self.ranges.get(device, (0, 0)), time)
        return None if shift == NOBODY else self.drivers[shift]

    def _read(self, path: Path, zone: ZoneInfo | None) -> None:
        table = read_table(path)
        if missing := [name for name in ("device", "driver", "start") if name not in table]:
            raise InputError(f"{path}: a roster needs the column {missing[0]!r}")
        for line, cause in table.skipped:
            raise InputError(f"{path}, line {line}: {cause}")
        try:
            starts = read_times(table, "start", zone)
            ends = read_times(table, "end", zone) if "end" in table else np.full(len(table), np.nan)
        except InputError as error:
            hint = "A roster takes no map: write times as 2026-01-13 06:00, with an offset or the group's timezone"
            raise InputError(f"{error}. {hint}") from None
        columns = table.texts("device"), starts, ends, table.texts("driver")
        entries: list[tuple[str, float, int, float, str]] = []
        for row, (vehicle, start, end, driver) in enumerate(zip(*columns, strict=True)):
            try:
                device = device_id(vehicle)
            except UnreadableError as error:
                raise InputError(f"{table.where(row)}: the device {error}") from None
            if not (device and driver) or isnan(start) or end <= start:
                raise InputError(f"{table.where(row)}: a shift needs a device, a driver and a start before its end")
            entries.append((device, start, row, inf if isnan(end) else end, driver))
        entries.sort()
        self.shifts = np.array([(start, end) for _, start, _, end, _ in entries]).reshape(-1, 2)
        self.drivers = [driver for *_, driver in entries]
        for place, (device, start, row, _, driver) in enumerate(entries):
            first = self.ranges.get(device, (place, place))[0]
            self.ranges[device] = first, place + 1
            if first < place and driver != self.drivers[place - 1]:
                earlier_start, earlier_end = self.shifts[place - 1]
                if start < earlier_end < inf or start == earlier_start:
                    raise InputError(f"{table.where(row)}: {device} already has another driver at that time")
            elif first < place and self.shifts[place - 1, 1] < inf:
                self.shifts[place, 1] = max(self.shifts[place - 1 : place + 1, 1])


@kernel
def shift_at(shifts: Floats, first: int, last: int, time: float) -> int:
    low, high = first, last
    while low < high:
        middle = (low + high) // 2
        if shifts[middle, 0] <= time:
            low = middle + 1
        else:
            high = middle
    return low - 1 if low > first and time < shifts[low - 1, 1] else NOBODY

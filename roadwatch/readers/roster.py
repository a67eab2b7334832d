"""A fleet's roster: a table of `device`, `driver`, `start` and optionally `end`."""

from math import inf, isnan
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.readers.tables import read_table
from roadwatch.readers.times.column import read_times
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.lists import Roster


def read_roster(path: Path | None, zone: ZoneInfo | None) -> Roster:
    """A shift with no end lasts until the vehicle's next."""
    if path is None:
        return Roster()
    table = read_table(path)
    if missing := [name for name in ("device", "driver", "start") if name not in table]:
        raise InputError(f"{path}: a roster needs the column {missing[0]!r}")
    table.require_all_rows_valid()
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
    shifts = np.array([(start, end) for _, start, _, end, _ in entries]).reshape(-1, 2)
    drivers = [driver for *_, driver in entries]
    ranges: dict[str, tuple[int, int]] = {}
    for place, (device, start, row, _, driver) in enumerate(entries):
        first = ranges.get(device, (place, place))[0]
        ranges[device] = first, place + 1
        if first < place and driver != drivers[place - 1]:
            earlier_start, earlier_end = shifts[place - 1]
            if start < earlier_end < inf or start == earlier_start:
                raise InputError(f"{table.where(row)}: {device} already has another driver at that time")
        elif first < place and shifts[place - 1, 1] < inf:
            shifts[place, 1] = max(shifts[place - 1 : place + 1, 1])
    return Roster(drivers, shifts, ranges)

"""A fleet's roster: a table of `device`, `driver`, `start` and optionally `end`."""

import re
from math import inf, isnan
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from roadwatch.readers.tables import read_table
from roadwatch.readers.times.column import read_times
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.lists import Roster


def read_roster(path: Path | None, zone: ZoneInfo | None) -> Roster:
    """Times with no offset are in `zone`. A shift with no end lasts until the vehicle's next shift."""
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
        hint = "Write a roster's times as 2026-01-13 06:00, with an offset or the group's timezone"
        cause = re.sub(": set time.format.*", "", str(error))  # that advice is for files that have a map
        raise InputError(f"{cause}. {hint}") from None
    devices, drivers = table.texts("device", device_id), table.texts("driver")
    ends[np.isnan(ends)] = inf
    for row in range(len(table)):
        if not (devices[row] and drivers[row]) or isnan(starts[row]) or ends[row] <= starts[row]:
            raise InputError(f"{table.where(row)}: a shift needs a device, a driver and a start before its end")
    order = sorted(range(len(table)), key=lambda row: (devices[row], starts[row]))
    ranges: dict[str, tuple[int, int]] = {}
    for place, row in enumerate(order):
        first, _ = ranges.get(devices[row], (place, place))
        ranges[devices[row]] = first, place + 1
        if place == first:
            continue
        previous = order[place - 1]
        if drivers[row] != drivers[previous]:
            if starts[row] < ends[previous] < inf or starts[row] == starts[previous]:
                raise InputError(f"{table.where(row)}: {devices[row]} already has another driver at that time")
        elif ends[previous] < inf:  # a shift inside a longer one of the same driver must not cut that short
            ends[row] = max(ends[row], ends[previous])
    return Roster(drivers[order].tolist(), np.column_stack([starts, ends])[order], ranges)

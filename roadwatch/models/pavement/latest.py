"""Each slot's latest value of each quantity: how readings replace them, and which still count at a step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Slots, Values
from roadwatch.models.pavement.checks import CHECKED, GOOD, STEP, SURFACE, Faults
from roadwatch.models.pavement.rhythm import learn_rhythm
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import HOUR_S

QUANTITIES = (
    *CHECKED,
    *("humidity", "pressure", "wind_speed", "wind_direction", "precipitation", "visibility", "subsurface_temp"),
    *("precipitation_type", "lat", "lon"),
)
COLUMN = {name: column for column, name in enumerate(QUANTITIES)}
CHECKED_COUNT, LAT = len(CHECKED), COLUMN["lat"]
# The others belong to the whole station, on whichever of its rows they come.
OF_SENSOR = np.isin(QUANTITIES, ("surface_temp", "surface_state", "grip", "freezing_point"))
CURRENT = np.dtype([(name, "f4") for name in QUANTITIES])
_CODES = {name: {c: float(i) for i, c in enumerate(FIELDS[name].choices)} for name in QUANTITIES if FIELDS[name].text}


class CheckedReadings(NamedTuple):
    slot: Slots
    time: Floats
    values: Floats  # a column for each of QUANTITIES
    faults: Faults


class Latest(NamedTuple):
    """These arrays of a `NetworkState`, in a form that compiled code takes."""

    raw: Floats
    raw_time: Floats
    faults: Faults
    good: Floats
    good_time: Floats
    heard: Floats


def values_of(readings: Readings) -> Floats:
    """A column for each of `QUANTITIES`, with texts as codes."""
    values = np.full((len(QUANTITIES), len(readings)), np.nan)
    for name, column in readings.columns.items():
        if name in _CODES:
            values[COLUMN[name]] = [_CODES[name].get(text, np.nan) for text in column.tolist()]
        elif name in COLUMN:
            values[COLUMN[name]] = column
    return values.T.copy()


@cached_jit
def with_verdicts(found: Faults, slot: Slots, values: Floats, verdicts: Faults) -> Faults:
    """The faults `found` on arrival, and for the other values, what the cross-checks hold against their sensors."""
    faults = found.copy()
    for row in range(len(found)):
        for column in range(CHECKED_COUNT):
            if found[row, column] == GOOD and not np.isnan(values[row, column]):
                faults[row, column] = verdicts[slot[row], column]
    return faults


@cached_jit
def take_readings(
    latest: Latest, rhythm: NDArray[np.void], readings: CheckedReadings, home: Slots, listed: Floats, now: float
) -> bool:
    """Takes those stamped up to `now`, and of several with one time the last. Returns whether a station has moved."""
    raw_before, good_before, heard_before = latest.raw_time.copy(), latest.good_time.copy(), latest.heard.copy()
    placed, has_moved = np.full(len(home), -np.inf), False
    for row, time in enumerate(readings.time):
        if time <= now and not np.isnan(readings.values[row, LAT]):
            placed[home[readings.slot[row]]] = max(placed[home[readings.slot[row]]], time)
    for row, time in enumerate(readings.time):
        slot = readings.slot[row]
        if time > now:
            continue
        latest.heard[slot] = max(latest.heard[slot], time)
        # A listed station's reading with no coordinates clears those reported before, so that the list's apply.
        clears_place = time > placed[home[slot]] and not np.isnan(listed[slot, 0])
        for column, value in enumerate(readings.values[row]):
            is_given = not np.isnan(value) or (column >= LAT and clears_place)
            if not is_given or time <= good_before[slot, column]:
                continue
            cell, fault = (slot if OF_SENSOR[column] else home[slot], column), GOOD
            if column < CHECKED_COUNT:
                fault = readings.faults[row, column]
                if time > raw_before[slot, column] and time >= latest.raw_time[cell]:
                    latest.raw[cell], latest.raw_time[cell], latest.faults[cell] = value, time, fault
            if fault == GOOD and time >= latest.good_time[cell]:
                has_moved |= column >= LAT and not _is_same(value, latest.good[cell])
                latest.good[cell], latest.good_time[cell] = value, time
    for slot, before in enumerate(heard_before):
        if latest.heard[slot] > before:
            learn_rhythm(rhythm[slot], before, latest.heard[slot], now)
            has_moved |= np.isinf(before)  # the list's coordinates apply from a station's first reading
    return has_moved


@cached_jit
def _is_same(one: float, other: float) -> bool:
    return bool(one == other or (np.isnan(one) and np.isnan(other)))


def share_weather(latest: Latest, home: Slots) -> None:
    """Copies what belongs to a whole station from its first slot to its others."""
    others = np.flatnonzero(home != np.arange(len(home)))[:, None]
    for array in (latest.good, latest.good_time, latest.raw, latest.raw_time, latest.faults):
        shared = np.flatnonzero(~OF_SENSOR[: array.shape[1]])
        array[others, shared] = array[home[others], shared]


@cached_jit
def current_values(latest: Latest, max_age: Floats, now: float) -> Values:
    """Blank where they are too old or have failed the checks on arrival."""
    current = np.full(latest.good.shape, np.nan, np.float32)
    for slot in range(len(current)):
        for column in range(len(QUANTITIES)):
            fault = latest.faults[slot, column] if column < CHECKED_COUNT else GOOD
            # After a single spike, the last good value still stands.
            if now - latest.good_time[slot, column] <= max_age[slot] and fault in (GOOD, STEP):
                current[slot, column] = latest.good[slot, column]
    return current


@cached_jit
def describe_surfaces(
    latest: Latest, verdicts: Faults, max_age: Floats, now: float, surface: Values, age: Values, rejected: Values
) -> None:
    """Fills in the `age` in hours of each good `surface` reading, and what a `rejected` sensor reads."""
    for slot in range(len(surface)):
        if not np.isnan(surface[slot]):
            age[slot] = (now - latest.good_time[slot, SURFACE]) / HOUR_S
        has_failed = latest.faults[slot, SURFACE] != GOOD or verdicts[slot, SURFACE] != GOOD
        if has_failed and now - latest.raw_time[slot, SURFACE] <= max_age[slot]:
            rejected[slot] = latest.raw[slot, SURFACE]

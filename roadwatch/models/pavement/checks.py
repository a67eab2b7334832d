"""Sensor checks, after those of Clarus and MADIS. A value that fails is still stored, with a flag."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.neighbours import Neighbours
from roadwatch.telemetry.readings import Floats, Mask, Texts
from roadwatch.telemetry.units import HOUR_S

SENSORS = ("surface_temp", "air_temp", "dew_point")
SURFACE, AIR, DEW = range(3)
FAULTS = ("", "range", "step", "stuck", "above_air", "copies_air", "neighbours", "missing", "over_limit")
GOOD, RANGE, STEP, STUCK, ABOVE_AIR, COPIES_AIR, NEIGHBOURS, MISSING, OVER_LIMIT = range(9)
Faults = NDArray[np.int8]

LOWEST, HIGHEST = (-55.0, -60.0, -65.0), (80.0, 55.0, 35.0)
SURFACE_BELOW_AIR, SURFACE_ABOVE_AIR = 20.0, 40.0
STEP_AT_ONCE, STEP_PER_HOUR = 7.0, 14.0
STUCK_HOURS, STUCK_READINGS = 8.0, 8
THAW_STUCK_HOURS = 14.0  # melting snow holds a healthy sensor near 0 °C for a long time
DEW_ABOVE_AIR = 1.5
COPIED_CHANGES = 10
NEIGHBOUR_KM, NEIGHBOURS_NEEDED, NEIGHBOUR_GAP = 60.0, 3, 9.0

# Each sensor's latest value, its latest good value, how long the value has stayed the same, and through how many
# changes it has equalled the air.
MEMORY = np.dtype(
    [(name, "f8") for name in ("time", "value", "good_time", "good_value", "same_since", "same_count", "copied")]
)


@njit(cache=True)  # type: ignore[untyped-decorator]
def check_readings(station: NDArray[np.intp], time: Floats, values: Floats, memory: NDArray[np.void]) -> Faults:
    """The fault of each value (rows: readings in order of arrival; columns: `SENSORS`). Updates `memory`.

    A reading older than the sensor's latest gets only the checks that need no history.
    """
    faults = np.zeros((len(time), len(SENSORS)), np.int8)
    for row in range(len(time)):
        air = np.nan
        for sensor in (AIR, SURFACE, DEW):
            value, past, fault = values[row, sensor], memory[station[row], sensor], GOOD
            if np.isnan(value):
                continue
            far_from_air = sensor == SURFACE and (value < air - SURFACE_BELOW_AIR or value > air + SURFACE_ABOVE_AIR)
            if far_from_air or not LOWEST[sensor] <= value <= HIGHEST[sensor]:
                fault = RANGE
            elif sensor == DEW and value > air + DEW_ABOVE_AIR:
                fault = ABOVE_AIR
            if time[row] > past["time"]:
                if value != past["value"] or past["same_count"] == 0:
                    past["same_since"], past["same_count"] = time[row], 0
                    past["copied"] += 1
                if sensor != SURFACE or not abs(value - values[row, AIR]) < 0.005:
                    past["copied"] = 0
                past["time"], past["value"] = time[row], value
                past["same_count"] += 1
            if fault == GOOD and time[row] == past["time"]:
                hours = (time[row] - past["good_time"]) / HOUR_S
                stuck_hours = THAW_STUCK_HOURS if abs(value) <= 1 else STUCK_HOURS
                if abs(value - past["good_value"]) > STEP_AT_ONCE + STEP_PER_HOUR * hours:
                    fault = STEP
                elif past["same_count"] >= STUCK_READINGS and time[row] - past["same_since"] >= stuck_hours * HOUR_S:
                    fault = STUCK
                elif past["copied"] >= COPIED_CHANGES:
                    fault = COPIES_AIR
                else:
                    past["good_time"], past["good_value"] = time[row], value
            if sensor == AIR and fault == GOOD:
                air = value
            faults[row, sensor] = fault
    return faults


def has_enough_neighbours(neighbours: Neighbours) -> Mask:
    return np.asarray((neighbours.km[:, 1:] < NEIGHBOUR_KM).sum(axis=1) >= NEIGHBOURS_NEEDED)


def disagrees(values: Values, neighbours: Neighbours) -> tuple[Mask, Mask]:
    """Which stations lie far from the median of those nearby, and which have enough neighbours to tell.

    The gap allowed grows where the neighbours differ among themselves, as they do in hills.
    """
    nearby = np.sort(np.where(neighbours.km[:, 1:9] < NEIGHBOUR_KM, values[neighbours.index[:, 1:9]], np.nan))
    count = (~np.isnan(nearby)).sum(axis=1)
    judged = (count >= NEIGHBOURS_NEEDED) & ~np.isnan(values)
    if not judged.any():
        return judged, judged
    low, median, high = (nearby[np.arange(len(values)), count * quarter // 4] for quarter in (1, 2, 3))
    return judged & (np.abs(values - median) > NEIGHBOUR_GAP + (high - low)), judged


def flag_texts(faults: Faults) -> Texts:
    """The `flags` column, such as "surface_temp:stuck air_temp:step"."""
    flags = np.full(len(faults), None, dtype=object)
    for row in np.flatnonzero(faults.any(axis=1)):
        if faults[row, 0] == OVER_LIMIT:
            flags[row] = f"station:{FAULTS[OVER_LIMIT]}"
            continue
        flags[row] = " ".join(f"{name}:{FAULTS[f]}" for name, f in zip(SENSORS, faults[row], strict=True) if f)
    return flags

"""Checks of each temperature as it arrives, after Clarus and MADIS. A value that fails is still stored, with a flag."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Slots
from roadwatch.models.pavement.conditions import FROZEN_CODES, LOW_GRIP
from roadwatch.telemetry.readings import Floats, Texts
from roadwatch.telemetry.units import HOUR_S

TEMPERATURES = ("surface_temp", "air_temp", "dew_point")
CHECKED = (*TEMPERATURES, "surface_state", "grip", "freezing_point")  # the last three only by `cross_checks`
SURFACE, AIR, DEW, STATE, GRIP, FREEZING_POINT = range(6)
FAULTS = (
    *("", "range", "step", "stuck", "above_air", "copies_air", "neighbours", "missing", "over_limit"),
    *("offset", "contradicted"),
)
GOOD, RANGE, STEP, STUCK, ABOVE_AIR, COPIES_AIR, NEIGHBOURS, MISSING, OVER_LIMIT = range(9)
OFFSET, CONTRADICTED = range(9, 11)
Faults = NDArray[np.int8]

LOWEST, HIGHEST = (-55.0, -60.0, -65.0), (80.0, 55.0, 35.0)
SURFACE_BELOW_AIR, SURFACE_ABOVE_AIR = 20.0, 40.0
STEP_AT_ONCE, STEP_PER_HOUR = 7.0, 14.0
# The surface has a tighter limit, which grows with what could explain a jump.
JUMP_AT_ONCE, JUMP_PER_HOUR, JUMP_PER_PACE, JUMP_PER_SUN = 2.0, 2.0, 3.0, 12.0
NEAR_FREEZING = 4.0  # a rise from above this hides no ice
USUAL_BELOW_AIR, USUAL_ABOVE_AIR, ABOVE_AIR_PER_SUN = 3.0, 3.0, 30.0
SUDDENLY_BELOW_AIR, EVER_BELOW_AIR = 7.0, 12.0  # how much colder than the air a road can be
PLUNGE, PLUNGE_HOURS = 3.5, 1.25  # no road freezes by falling this far, this soon, to this far below the air
FLICKER = 0.25  # a stuck sensor's last digit may still move this much
STUCK_HOURS, STUCK_READINGS = 8.0, 8
THAW_STUCK_HOURS = 14.0  # melting snow holds a healthy sensor near 0 °C for a long time
STUCK_AIR_CHANGE, THAW_STUCK_AIR_CHANGE = 3.0, 7.0  # a surface that ignores this much is stuck sooner
STILL_BELOW_AIR = 4.5  # only melting ice could hold a road this far below the air
CHANGES_TO_RECOVER = 3
COARSE, COARSE_PATIENCE = 0.25, 5  # a sensor with steps of this many degrees repeats itself so many times longer
DEW_ABOVE_AIR = 1.5
COPIED_CHANGES = 10
_AIR_COUNTS_S = 75 * 60
_LONGEST_INTERVAL_S = 6 * HOUR_S

# What is remembered of each temperature sensor.
MEMORY = np.dtype(
    [
        (name, "f8")
        for name in (
            *("time", "value"),  # the latest reading
            *("good_time", "good_value"),  # the latest that passed
            *("same_since", "same_count"),  # how long the value has stayed the same
            "copied",  # through how many changes it has equalled the air
            "resolution",  # its smallest change of late; 0 until it has changed
            "same_air",  # the air temperature when the value last changed
            "changes_owed",  # before a stuck sensor is believed again
            "good_air",  # the air temperature at `good_time`
            "pace",  # the size of its recent changes, in degrees per square root of an hour
            "jump",  # the unexplained jump that it has not yet come back from
            "fault",  # of the latest reading
        )
    ]
)


@cached_jit
def check_readings(
    slot: Slots, home: Slots, time: Floats, values: Floats, sun: Floats, memory: NDArray[np.void]
) -> Faults:
    """The fault of each value (rows: readings in order of arrival; columns: `CHECKED`). Updates `memory`.

    `sun` is the sine of its height, or 0. A reading older than the sensor's latest gets only the checks that need no
    history.
    """
    faults = np.zeros((len(time), len(CHECKED)), np.int8)
    for row in range(len(time)):
        air, is_icy = np.nan, values[row, STATE] in FROZEN_CODES or 0 < values[row, GRIP] < LOW_GRIP
        for sensor in (AIR, SURFACE, DEW):
            value, past = values[row, sensor], memory[slot[row] if sensor == SURFACE else home[row], sensor]
            if np.isnan(value):
                if sensor == AIR and abs(time[row] - past["good_time"]) <= _AIR_COUNTS_S:
                    air = past["good_value"]  # from another row of the station
                continue
            fault = _impossible(sensor, value, air)
            if time[row] > past["time"]:
                has_moved = _note_reading(past, time[row], value, air)
                if sensor != SURFACE or not abs(value - air) < 0.005:
                    past["copied"] = 0
                if fault == GOOD:
                    fault = _against_history(sensor, past, air, sun[row], has_moved, is_icy)
                if fault == GOOD:
                    _accept(past, air)
                past["fault"] = fault
            elif fault == GOOD and time[row] == past["time"]:
                is_repeat = value == past["value"]
                fault = int(past["fault"]) if is_repeat else STEP if _steps_too_far(past, value) else GOOD
            if sensor == AIR and fault == GOOD:
                air = value
            faults[row, sensor] = fault
    return faults


@cached_jit
def _impossible(sensor: int, value: float, air: float) -> int:
    far_from_air = sensor == SURFACE and (value < air - SURFACE_BELOW_AIR or value > air + SURFACE_ABOVE_AIR)
    if far_from_air or not LOWEST[sensor] <= value <= HIGHEST[sensor]:
        return RANGE
    return ABOVE_AIR if sensor == DEW and value > air + DEW_ABOVE_AIR else GOOD


@cached_jit
def _note_reading(past: np.void, time: float, value: float, air: float) -> bool:
    """Returns whether the value has changed."""
    is_first, change = past["same_count"] == 0, abs(value - past["value"])
    if is_first or change > 0 or time - past["time"] > _LONGEST_INTERVAL_S:
        past["same_since"], past["same_count"], past["same_air"] = time, 0, air
    if np.isnan(past["same_air"]):
        past["same_air"] = air
    if change > 0 and not is_first:
        # It creeps up again, so that one odd value does not make a coarse sensor fine for ever.
        finest = past["resolution"] * 1.05 if past["resolution"] else 1.0
        past["resolution"] = max(min(change, finest, 1.0), 0.01)
        past["changes_owed"] = max(past["changes_owed"] - 1, 0)
    past["copied"] += is_first or change > 0
    past["time"], past["value"] = time, value
    past["same_count"] += 1
    return bool(change > 0)


@cached_jit
def _resolution(past: np.void) -> float:
    """Until a sensor has changed, its value shows whether it may report whole or half degrees, or whole °F."""
    if past["resolution"]:
        return float(past["resolution"])
    value = past["value"]
    if value % 1 == 0:
        return 1.0
    return 0.5 if value % 0.5 == 0 or abs(value * 1.8 - round(value * 1.8)) < 0.01 else 0.1


@cached_jit
def resolutions(memory: NDArray[np.void]) -> Floats:
    """Of each slot's surface temperature."""
    found = np.empty(len(memory))
    for slot in range(len(memory)):
        found[slot] = _resolution(memory[slot, SURFACE])
    return found


@cached_jit
def _against_history(sensor: int, past: np.void, air: float, sun: float, has_moved: bool, is_icy: bool) -> int:
    resolution = _resolution(past)
    patience = COARSE_PATIENCE if resolution >= COARSE else 1
    if _is_stuck(sensor, past, air, resolution, patience, is_icy):
        past["changes_owed"], past["jump"] = CHANGES_TO_RECOVER, 0
    if past["changes_owed"]:
        return STUCK
    if sensor == SURFACE:
        if _has_jumped(past, air, sun, has_moved, is_icy):
            return STEP
    elif _steps_too_far(past, past["value"]):
        return STEP
    return COPIES_AIR if past["copied"] >= COPIED_CHANGES * patience else GOOD


@cached_jit
def _is_stuck(sensor: int, past: np.void, air: float, resolution: float, patience: int, is_icy: bool) -> bool:
    hours, may_be_thawing = (past["time"] - past["same_since"]) / HOUR_S, abs(past["value"]) <= 1
    longest = max(STUCK_HOURS * patience, THAW_STUCK_HOURS if may_be_thawing else 0)
    if past["same_count"] >= STUCK_READINGS and hours >= longest:
        return True
    air_change = (THAW_STUCK_AIR_CHANGE if may_be_thawing else STUCK_AIR_CHANGE) + 2 * resolution
    ignores_air = abs(air - past["same_air"]) >= air_change
    has_ever_changed = past["resolution"] > 0
    ignores_air |= not (has_ever_changed or is_icy) and air - past["value"] > STILL_BELOW_AIR
    return bool(sensor == SURFACE and ignores_air and past["same_count"] >= STUCK_READINGS / 2 and hours >= 2)


@cached_jit
def _steps_too_far(past: np.void, value: float) -> bool:
    hours = (past["time"] - past["good_time"]) / HOUR_S
    return bool(abs(value - past["good_value"]) > STEP_AT_ONCE + STEP_PER_HOUR * hours)


@cached_jit
def _has_jumped(past: np.void, air: float, sun: float, has_moved: bool, is_icy: bool) -> bool:
    """A jump stands until the surface comes back, or goes on moving at a level that the air makes believable.

    One that has stayed where it landed must have been believable then: the air may cool to any stuck value.
    A fall is also believed once a second reading repeats it on a road that `is_icy` by its state or its grip.
    """
    value, before = past["value"], past["good_value"]
    change, gap_before = value - before, before - past["good_air"]
    if past["jump"]:
        has_come_back = change / past["jump"] < 0.4
        lowest = np.fmin(gap_before - 1, -USUAL_BELOW_AIR)
        highest = np.fmax(gap_before + 1, USUAL_ABOVE_AIR + ABOVE_AIR_PER_SUN * sun)
        is_believable = not (value - air < lowest or value - air > highest)
        was_believable = not (value - past["good_air"] < lowest or value - past["good_air"] > highest)
        may_be_steady = has_moved or (_resolution(past) >= COARSE and not np.isnan(air))
        is_alive = (has_moved and abs(change - past["jump"]) > FLICKER) or (may_be_steady and was_believable)
        is_borne_out = is_icy and change < 0 and not air - value > SUDDENLY_BELOW_AIR
        if not (has_come_back or (is_believable and is_alive) or is_borne_out):
            return True
        past["jump"] = 0
        if not _steps_too_far(past, value):
            return False
    hours = (past["time"] - past["good_time"]) / HOUR_S
    limit = JUMP_AT_ONCE + _resolution(past) + JUMP_PER_HOUR * hours + JUMP_PER_PACE * past["pace"] * np.sqrt(hours)
    limit += 1.5 * np.fmax((air - past["good_air"]) * np.sign(change), 0)
    # Sunshine heats a road quickly, and a cloud or a shower soon takes it back towards the air's temperature.
    limit += JUMP_PER_SUN * sun * min(np.sqrt(hours), 2) if change > 0 else np.fmax(gap_before, 0) / 2
    if value <= 0 and not air - value <= PLUNGE and hours <= PLUNGE_HOURS:
        limit = min(limit, PLUNGE)
    matters = change < 0 or before <= NEAR_FREEZING
    if _steps_too_far(past, value) or (matters and abs(change) > limit and hours * HOUR_S <= _LONGEST_INTERVAL_S):
        past["jump"] = change
    return bool(past["jump"])


@cached_jit
def _accept(past: np.void, air: float) -> None:
    hours = (past["time"] - past["good_time"]) / HOUR_S
    pace = abs(past["value"] - past["good_value"]) / np.sqrt(max(hours, 1 / 60)) if past["good_time"] else 0.0
    past["pace"] += (pace - past["pace"]) * min(hours, 0.5)
    past["good_time"], past["good_value"], past["good_air"] = past["time"], past["value"], air


def flag_texts(faults: Faults) -> Texts:
    """The `flags` column, such as "surface_temp:stuck air_temp:step"."""
    flags = np.full(len(faults), None, dtype=object)
    rows = np.flatnonzero(faults.any(axis=1))
    for row, found in zip(rows.tolist(), faults[rows].tolist(), strict=True):
        if found[0] == OVER_LIMIT:
            flags[row] = f"station:{FAULTS[found[0]]}"
        else:
            flags[row] = " ".join(f"{name}:{FAULTS[f]}" for name, f in zip(CHECKED, found, strict=True) if f)
    return flags

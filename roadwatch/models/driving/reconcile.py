"""The stage before the detectors: decides what to believe of a reading, and looks up what applies to it.

The agent and the worker both call these functions, in the order in which they stand here. Detectors judge only what
this stage leaves in the row and the vehicle, so a further estimate or look-up belongs in `reconcile`.
"""

from math import isnan, nan
from typing import NamedTuple

from roadwatch.models.driving.device_alarms import note_alarm
from roadwatch.models.driving.durations import read_gauges
from roadwatch.models.driving.motion import estimate_motion, forget_times
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road import take_road, travel_road
from roadwatch.models.driving.roster import shift_at
from roadwatch.models.driving.speeding import BLIND_S, follow_limit
from roadwatch.models.driving.state import NEVER, NO_FIX, NOBODY, ROLLING, SPEEDING, Row, Tuning, Vehicle
from roadwatch.models.driving.zones import Zones, zone_at
from roadwatch.telemetry.gps_week import undo_rollover
from roadwatch.telemetry.readings import Column, Floats

SHUFFLED_S = 60.0  # a reading that is behind by less is out of order; by more, the clock may have been set back

kernel(undo_rollover)


class LookUps(NamedTuple):
    """The settings and the look-up tables."""

    tuning: Tuning
    zones: Zones
    shifts: Floats  # the roster's
    shift_drivers: Column


@kernel
def correct_rollover(vehicle: Vehicle, row: Row) -> None:
    row.time = undo_rollover(row.time, row.now, vehicle.time)


@kernel
def reconcile_time(vehicle: Vehicle, row: Row, look_ups: LookUps) -> bool:
    """Look up the shift at the reading's time. False if the reading does not follow the vehicle's last one."""
    shift = shift_at(look_ups.shifts, vehicle.profile.first_shift, vehicle.profile.last_shift, row.time)
    if shift != NOBODY:
        row.rostered = look_ups.shift_drivers[shift]
    if row.is_repeat or not _is_in_order(vehicle, row, look_ups.tuning):
        if row.driver != NOBODY and row.time == vehicle.leap and row.time > vehicle.time:
            # Its time has yet to be confirmed, but a login may come only once.
            vehicle.driver, vehicle.driver_time = row.driver, row.time
        row.driver = row.rostered if row.driver == NOBODY else row.driver
        if row.alarm:
            note_alarm(vehicle, row)
            row.repeats_alarm = row.repeats_alarm or row.alarm == SPEEDING
        return False
    # A unit that reports only its alerts is not out of touch between them.
    only_alerts = row.adas_alert != NOBODY and vehicle.last_was_adas
    row.outage_s = look_ups.tuning.trip_gap_s if only_alerts else max(10.0, 5 * vehicle.fix.usual_gap)
    return True


@kernel
def interrupts_episodes(vehicle: Vehicle, row: Row) -> bool:
    """Whether the clock has gone back, the readings have had a long gap, or another driver has logged in."""
    relieved = row.driver != NOBODY and vehicle.driver not in (NOBODY, row.driver)
    return relieved or not 0 <= row.time - vehicle.time <= max(row.outage_s, BLIND_S)


@kernel
def reconcile(vehicle: Vehicle, row: Row, look_ups: LookUps) -> None:
    """Bring the vehicle up to date with a reading whose time was accepted."""
    fix = vehicle.fix
    _advance_time(vehicle, row)
    if look_ups.tuning.has_map:
        travel_road(vehicle, row)
    estimate_motion(vehicle, row, look_ups.tuning)
    if look_ups.tuning.has_map and not isnan(row.lat):
        take_road(vehicle, row)
    _follow_driver(vehicle, row, look_ups.tuning)
    if fix.anchored:
        vehicle.speeding.zone, vehicle.speeding.zone_limit = zone_at(look_ups.zones, fix.lat, fix.lon)
    follow_limit(vehicle, row, look_ups.tuning)
    if row.has_gauges or not isnan(row.speed):
        row.has_gauges = True  # the speed is one
        read_gauges(vehicle, row)


@kernel
def _is_in_order(vehicle: Vehicle, row: Row, tuning: Tuning) -> bool:
    """A clock that leaps back, or far ahead in mid-drive, is believed only when a second reading confirms it."""
    elapsed = row.time - vehicle.time
    if -SHUFFLED_S < elapsed < 0:
        return False
    is_event = row.adas_alert != NOBODY or row.alarm != 0
    if elapsed < 0 or (elapsed > tuning.trip_gap_s and vehicle.fix.speed >= ROLLING and not is_event):
        confirmed = row.time > vehicle.leap and (elapsed > 0) == (vehicle.leap > vehicle.time)
        vehicle.leap = row.time
        if not confirmed:
            return False
    vehicle.leap = nan
    return True


@kernel
def _advance_time(vehicle: Vehicle, row: Row) -> None:
    fix, elapsed = vehicle.fix, row.time - vehicle.time
    if not 0 <= elapsed <= row.outage_s:  # nothing is inferred across an outage
        vehicle.unbroken_since, vehicle.last_alarm = row.time, 0
        fix.rolled, fix.run, fix.agreed, fix.is_lost = 0.0, 0.0, 0, False
    if elapsed < 0:  # every remembered time now lies in the future
        fix.time = fix.speed_time = fix.rolling_time = vehicle.refresh.changed = vehicle.traced = NEVER
        vehicle.speed_slope.time = vehicle.heading_slope.time = vehicle.speeding.road_time = NEVER
        vehicle.accelerometer.time = vehicle.accelerometer.disturbed_time = vehicle.rules.gauge_times[:] = NEVER
        vehicle.manoeuvre.side_time = vehicle.manoeuvre.reversed_time = vehicle.speeding.next_since = NEVER
        forget_times(vehicle.motion)
    if row.alarm or vehicle.last_alarm:
        note_alarm(vehicle, row)
    vehicle.time, vehicle.last_was_adas = row.time, row.adas_alert != NOBODY


@kernel
def _follow_driver(vehicle: Vehicle, row: Row, tuning: Tuning) -> None:
    """The driver whom the readings last named, until the vehicle has stood for a trip's gap; or else the roster's."""
    if row.driver != NOBODY or abs(row.time - vehicle.driver_time) > tuning.trip_gap_s:
        vehicle.driver = row.driver
    if row.driver != NOBODY or vehicle.fix.moved > 0 or vehicle.motion.mode == NO_FIX:
        vehicle.driver_time = row.time
    row.driver = row.rostered if vehicle.driver == NOBODY else vehicle.driver

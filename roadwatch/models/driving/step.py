"""One reading through all the detectors. The agent and the worker both run this."""

from math import inf, isnan, nan

from roadwatch.models.driving.accelerometer import is_sensing
from roadwatch.models.driving.durations import close_rule, read_gauges, watch_rules
from roadwatch.models.driving.fixes import check_fix, patience
from roadwatch.models.driving.manoeuvres import SLOWEST_PACE, close_manoeuvre, watch_manoeuvres
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.speeding import BLIND_S, close_speeding, follow_limit, watch_speeding
from roadwatch.models.driving.state import (
    ACCELERATION,
    ADAS_ALERT,
    BRAKING,
    CARE,
    COLLISION,
    CORNERING,
    ENGINE,
    GAUGE_COUNT,
    NEVER,
    NOBODY,
    ROLLING,
    SPEEDING,
    TRACKER_ALARM,
    Row,
    Sink,
    Tuning,
    Vehicle,
    report,
)
from roadwatch.models.driving.zones import Zones, zone_at

GPS_ERA = 1024 * 7 * 86_400.0  # the week number has ten bits
SHUFFLED_S = 60.0


@kernel
def undo_rollover(row: Row, last_time: float) -> None:
    """A receiver whose week number has wrapped is behind by exactly one era."""
    if abs(row.time + GPS_ERA - last_time) < 30 * 86_400 or abs(row.time + GPS_ERA - row.now) < 86_400:
        row.time += GPS_ERA


@kernel
def accepts_time(vehicle: Vehicle, row: Row, tuning: Tuning) -> bool:
    """A clock that leaps back, or far ahead in mid-drive, is believed only at the second reading that says so."""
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
def step(vehicle: Vehicle, row: Row, tuning: Tuning, zones: Zones, sink: Sink) -> None:
    """Take a reading whose time was accepted."""
    fix = vehicle.fix
    elapsed = row.time - vehicle.time
    is_adas = row.adas_alert != NOBODY
    # A unit that reports only its alerts is not out of touch between them.
    outage = tuning.trip_gap_s if is_adas and vehicle.last_was_adas else patience(fix)
    relieved = row.driver != NOBODY and vehicle.driver not in (NOBODY, row.driver)
    if elapsed < 0 or elapsed > max(outage, BLIND_S) or relieved:
        close_episodes(vehicle, tuning, sink)
    if elapsed < 0 or elapsed > outage:
        _break_off(vehicle, row.time, elapsed < 0)
    if row.driver != NOBODY or abs(row.time - vehicle.driver_time) > tuning.trip_gap_s:
        vehicle.driver = row.driver
    vehicle.time, vehicle.last_was_adas = row.time, is_adas

    unmoved = row.lat == fix.lat and row.lon == fix.lon
    fix.moved, fix.placed = 0.0, False
    check_fix(vehicle, row, outage)
    if row.driver != NOBODY or fix.moved > 0:
        vehicle.driver_time = row.time
    if fix.placed:
        vehicle.speeding.zone, vehicle.speeding.zone_limit = zone_at(zones, fix.lat, fix.lon)
    follow_limit(vehicle, row, tuning, outage)
    gauged = row.has_gauges or not isnan(row.speed)
    if gauged:
        read_gauges(vehicle, row, outage)

    if row.detected:
        if not isnan(row.accel_x):
            vehicle.accelerometer.time, vehicle.accelerometer.pace = row.time, 0.0
        if not isnan(row.heading):
            vehicle.heading_slope.time = row.time
    else:
        watch_manoeuvres(vehicle, row, tuning, sink)
        watch_speeding(vehicle, row, tuning, outage, sink)
        if gauged:
            watch_rules(vehicle, row.time, tuning, sink)
    # Trackers repeat an alarm while speeding lasts, and with a position that they send again.
    repeated = row.alarm == vehicle.last_alarm and (row.alarm == SPEEDING or unmoved or elapsed < 5)
    vehicle.last_alarm = row.alarm
    if is_adas or row.alarm:
        pass_on_alarms(vehicle, row, repeated, sink)


@kernel
def pass_on_alarms(vehicle: Vehicle, row: Row, repeated: bool, sink: Sink) -> None:
    """A tracker's alarm is taken only for what its readings are too sparse to show, so that nothing counts twice."""
    vehicle.own_alarms |= row.alarm | (0 if row.adas_alert == NOBODY else COLLISION)
    if row.detected:
        return
    if row.adas_alert != NOBODY:
        report(sink, ADAS_ALERT, row.adas_alert, vehicle)
    if row.alarm and not repeated and not measurable(vehicle) & row.alarm:
        report(sink, TRACKER_ALARM, row.alarm, vehicle)


@kernel
def measurable(vehicle: Vehicle) -> int:
    """The parts of the score that the readings can show at present, as bits."""
    fix, time, parts = vehicle.fix, vehicle.time, 0
    if is_sensing(vehicle, time):
        parts = BRAKING | ACCELERATION | CORNERING
    elif fix.pace <= SLOWEST_PACE and time - fix.speed_time <= SLOWEST_PACE and not isnan(fix.claimed_speed):
        parts = BRAKING | ACCELERATION | (CORNERING if time - vehicle.heading_slope.time <= SLOWEST_PACE else 0)
    if vehicle.speeding.limit < inf and time - fix.speed_time <= SLOWEST_PACE:
        parts |= SPEEDING
    if not isnan(vehicle.rules.gauges[ENGINE]):
        parts |= CARE
    return parts


@kernel
def close_episodes(vehicle: Vehicle, tuning: Tuning, sink: Sink) -> None:
    close_manoeuvre(vehicle, sink)
    close_speeding(vehicle, sink)
    for rule in range(tuning.rule_count):
        close_rule(vehicle, tuning, rule, sink)


@kernel
def _break_off(vehicle: Vehicle, time: float, backwards: bool) -> None:
    """Nothing is inferred across an outage. After the clock has gone back, every remembered time is ahead of it."""
    fix = vehicle.fix
    vehicle.unbroken_since, vehicle.last_alarm = time, 0
    fix.rolled, fix.run, fix.agreed = 0.0, 0.0, 0
    if not backwards:
        return
    fix.time = fix.speed_time = fix.rolling_time = vehicle.refresh.changed = vehicle.traced = NEVER
    vehicle.speed_slope.time = vehicle.heading_slope.time = vehicle.speeding.road_time = NEVER
    vehicle.accelerometer.time = vehicle.accelerometer.disturbed_time = NEVER
    vehicle.manoeuvre.side_time = vehicle.manoeuvre.reversed_time = vehicle.speeding.next_since = NEVER
    for gauge in range(GAUGE_COUNT):
        vehicle.rules.gauge_times[gauge] = NEVER

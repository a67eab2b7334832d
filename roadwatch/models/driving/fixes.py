"""Which positions and speeds to believe, and how far the vehicle has gone."""

from math import isnan, nan

from roadwatch.models.driving.geometry import offset
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import KMH_PER_G_SECOND, LONGEST_GAP, NEVER, ROLLING, Fix, Row, Vehicle

WORST_ACCURACY = 100.0
POSITION_NOISE = 50.0
STUBBORNNESS = 30  # the most positions that are refused in a row
DRIVING = 8.0  # km/h; reflections seldom make a parked receiver show more
GAP_MEMORY_S = 600.0


@kernel
def patience(fix: Fix) -> float:
    """The seconds without a reading that make an outage, for a device that reports as often as this one."""
    return max(10.0, 5 * fix.usual_gap)


@kernel
def check_fix(vehicle: Vehicle, row: Row, outage: float) -> None:
    """Blank a position or speed that cannot be true, remember the rest, and set `fix.moved`."""
    fix = vehicle.fix
    claimed = row.speed
    elapsed = row.time - fix.time
    believed = True
    if isnan(row.lat) or isnan(row.lon):
        row.lat = nan
    elif (abs(row.lat) < 1e-3 and abs(row.lon) < 1e-3) or row.accuracy > WORST_ACCURACY:
        believed = False
    elif elapsed == 0:
        row.lat = nan
    elif row.lat == fix.lat and row.lon == fix.lon and row.speed >= DRIVING:
        # At speed the same position is an old one. So is the speed, unless it changes: then it is the engine's.
        believed = row.speed != fix.claimed_speed
        row.lat = nan
    elif fix.time > NEVER:
        metres = offset(fix.lat, fix.lon, row.lat, row.lon)[2]
        if metres > vehicle.thresholds.top_speed / 3.6 * elapsed + POSITION_NOISE:
            fix.jumps += 1
            # Once more positions have been refused than had agreed, it is the old one that was wrong.
            believed = fix.jumps > min(fix.agreed, STUBBORNNESS)
            if believed:
                fix.time, fix.agreed = NEVER, 0
        elif 0.9 <= elapsed <= 60 and row.speed > 1.3 * 3.6 * metres / elapsed + 30 + 2.5 * elapsed:
            row.speed = nan
    if not isnan(claimed):
        fix.claimed_speed = claimed
    if not believed:
        row.lat = row.speed = row.heading = nan
        return

    since_speed = row.time - fix.speed_time
    reachable = KMH_PER_G_SECOND * max(since_speed, vehicle.refresh.seconds, 1.0)  # tyres give about 1 g
    if row.speed > vehicle.thresholds.top_speed or abs(row.speed - fix.speed) > reachable or since_speed == 0:
        row.speed = nan
    if isnan(row.speed) and isnan(row.lat):
        return
    interval = min(since_speed, row.time - fix.time)
    if 0 < interval < 10 * LONGEST_GAP:
        interval = min(interval, LONGEST_GAP)
        if isnan(fix.pace):
            fix.pace = fix.usual_gap = interval
        fix.pace += 0.1 * (interval - fix.pace)
        fix.usual_gap += interval / GAP_MEMORY_S * (interval - fix.usual_gap)
    if not isnan(row.speed):
        _take_speed(vehicle, row, outage)
    if not isnan(row.lat):
        _take_position(fix, row, outage)
    elif row.time - fix.time > min(outage, 10.0):
        fix.moved, fix.rolled, fix.anchor_time = fix.rolled, 0.0, NEVER


@kernel
def _take_speed(vehicle: Vehicle, row: Row, outage: float) -> None:
    fix, refresh = vehicle.fix, vehicle.refresh
    elapsed = row.time - fix.speed_time
    if elapsed <= outage and max(row.speed, fix.speed) >= ROLLING:
        metres = (row.speed + fix.speed) / 7.2 * elapsed
        fix.rolled += metres
        fix.run += metres
    if row.speed >= ROLLING:
        fix.rolling_time = row.time
    else:
        fix.run = 0.0
    # While the speed is changing briskly, every true refresh shows.
    if abs(row.speed - fix.speed) >= 2:
        if row.time - refresh.changed <= 3:
            refresh.seen += 1
            refresh.seconds += (row.time - refresh.changed - refresh.seconds) / min(refresh.seen, 20)
        refresh.changed = row.time
    elif row.speed != fix.speed:
        refresh.changed = NEVER
    fix.speed, fix.speed_time = row.speed, row.time


@kernel
def _take_position(fix: Fix, row: Row, outage: float) -> None:
    """Distance is counted in straight hops, each too long to be the jitter of a parked receiver."""
    fix.placed = row.time - fix.time > outage or fix.anchor_time == NEVER
    if not fix.placed:
        east, north, metres = offset(fix.anchor_lat, fix.anchor_lon, row.lat, row.lon)
        speedless = isnan(fix.claimed_speed)
        if speedless:
            hop = 100.0
        elif fix.speed >= DRIVING and fix.run >= 25:
            hop = 40.0
        else:
            hop = 200.0 if fix.speed >= ROLLING else 500.0
        elapsed = row.time - fix.anchor_time
        if metres >= hop and not metres < 2 * row.accuracy:
            fix.placed, fix.moved, fix.east, fix.north = True, metres, east / metres, north / metres
        if speedless and (fix.placed or elapsed > 60) and elapsed > 0:
            fix.speed = row.speed = 3.6 * fix.moved / elapsed
            fix.speed_time = row.time
            if fix.placed:
                fix.rolling_time = row.time
    if fix.placed:
        fix.anchor_lat, fix.anchor_lon, fix.anchor_time, fix.rolled = row.lat, row.lon, row.time, 0.0
    fix.lat, fix.lon, fix.time, fix.jumps = row.lat, row.lon, row.time, 0
    fix.agreed += 1

"""Which positions and speeds to believe, and how far the vehicle has gone."""

from math import isnan, nan

from roadwatch.models.driving.geometry import offset
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import (
    BY_GPS_SPEED,
    KMH_PER_G_SECOND,
    LONGEST_GAP,
    NEVER,
    ROLLING,
    Fix,
    Row,
    Vehicle,
)

WORST_ACCURACY = 100.0
POSITION_NOISE = 50.0
MOST_REFUSED = 30  # positions in a row
DRIVING = 8.0  # km/h; reflections seldom make a parked receiver show more
GAP_MEMORY_S = 600.0


@kernel
def check_fix(vehicle: Vehicle, row: Row) -> None:
    """Blank a position or speed that cannot be true, remember the rest, and set `fix.moved`."""
    fix, claimed = vehicle.fix, row.speed
    fix.moved, fix.anchored = 0.0, False
    believed = _check_position(fix, row, vehicle.profile.top_speed)
    if not isnan(claimed):
        fix.claimed_speed = claimed
    if not believed:
        row.lat = row.speed = row.heading = nan
        return

    since_speed = row.time - fix.speed_time
    reachable = KMH_PER_G_SECOND * max(since_speed, vehicle.refresh.seconds, 1.0)  # tyres give about 1 g
    if row.speed > vehicle.profile.top_speed or abs(row.speed - fix.speed) > reachable or since_speed == 0:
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
        _take_speed(vehicle, row)
    if not isnan(row.lat):
        _take_position(fix, row)
    elif row.time - fix.time > min(row.outage_s, 10.0):
        fix.moved, fix.rolled, fix.anchor_time = fix.rolled, 0.0, NEVER


@kernel
def _check_position(fix: Fix, row: Row, top_speed: float) -> bool:
    """False if the whole fix is wrong. Otherwise it may still blank a stale position, or a speed that it disproves."""
    elapsed = row.time - fix.time
    if isnan(row.lat + row.lon):
        row.lat = nan
    elif max(abs(row.lat), abs(row.lon)) < 1e-3 or row.accuracy > WORST_ACCURACY:
        return False
    elif elapsed == 0:
        row.lat = nan
    elif row.lat == fix.lat and row.lon == fix.lon and row.speed >= DRIVING:
        # At speed, the same position is stale. So is the speed unless it has changed, when it comes from the wheels.
        row.lat = nan
        return row.speed != fix.claimed_speed
    elif fix.time > NEVER:
        metres = offset(fix.lat, fix.lon, row.lat, row.lon)[2]
        if metres > top_speed / 3.6 * elapsed + POSITION_NOISE:
            fix.jumps += 1
            if fix.jumps <= min(fix.agreed, MOST_REFUSED):
                return False
            # More positions have been refused than had agreed, so it was the old one that was wrong.
            fix.time, fix.agreed = NEVER, 0
        elif 0.9 <= elapsed <= 60 and row.speed > 1.3 * 3.6 * metres / elapsed + 30 + 2.5 * elapsed:
            row.speed = nan
    return True


@kernel
def _take_speed(vehicle: Vehicle, row: Row) -> None:
    fix, refresh = vehicle.fix, vehicle.refresh
    elapsed = row.time - fix.speed_time
    if elapsed <= row.outage_s and max(row.speed, fix.speed) >= ROLLING:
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
    vehicle.motion.source = vehicle.motion.agreed = BY_GPS_SPEED


@kernel
def _take_position(fix: Fix, row: Row) -> None:
    """Distance is counted in straight hops, each too long to be the jitter of a parked receiver."""
    fix.anchored = row.time - fix.time > row.outage_s or fix.anchor_time == NEVER
    if not fix.anchored:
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
            fix.anchored, fix.moved, fix.east, fix.north = True, metres, east / metres, north / metres
        if speedless and (fix.anchored or elapsed > 60) and elapsed > 0:
            fix.speed = row.speed = 3.6 * fix.moved / elapsed
            fix.speed_time = row.time
            if fix.anchored:
                fix.rolling_time = row.time
    if fix.anchored:
        fix.anchor_lat, fix.anchor_lon, fix.anchor_time, fix.rolled = row.lat, row.lon, row.time, 0.0
    fix.lat, fix.lon, fix.time, fix.jumps = row.lat, row.lon, row.time, 0
    fix.agreed += 1

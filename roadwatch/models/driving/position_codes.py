"""A position and a speed packed into one integer: a square of 0.001 degrees (about 110 m) and a band of 5 km/h."""

from math import isnan

from roadwatch.models.driving.records import kernel

SQUARES_PER_DEGREE = 1000
BAND_KMH, BANDS = 5, 32  # the last band is for a missing speed, and the one before has no upper edge
EAST_SHIFT, NORTH_SHIFT, CODE_BITS = 5, 24, 42


@kernel
def position_code(lat: float, lon: float, speed: float) -> int:
    band = BANDS - 1 if isnan(speed) else min(int(speed / BAND_KMH), BANDS - 2)
    north, east = int((lat + 90) * SQUARES_PER_DEGREE), int((lon + 180) * SQUARES_PER_DEGREE)
    return north << NORTH_SHIFT | east << EAST_SHIFT | band

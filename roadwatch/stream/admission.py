"""Which readings may enter the engine, live or in replay."""

from collections.abc import Iterator

from roadwatch.telemetry.readings import Mask, Readings

EARLIEST_TIME = 631_152_000.0  # 1990; a clock that was never set says 1970, or 1980 in a GPS receiver
MAX_AHEAD_S = 300.0


def wrong_clocks(readings: Readings, wall_time: float) -> Iterator[tuple[Mask, str]]:
    """The rows to turn away, with the reason for each lot."""
    if (unset := ~(readings.time >= EARLIEST_TIME)).any():
        yield unset, "its time is before 1990: set the device's clock"
    if (ahead := readings.time > wall_time + MAX_AHEAD_S).any():
        yield ahead, "its time is over 5 minutes ahead: check the device's clock and time zone"

"""The GPS week rollover: the week number has ten bits, so a receiver with old firmware falls 1,024 weeks behind."""

from math import nan

ROLLOVER_S = 1024 * 7 * 86_400.0
ROLLED_OVER = "Fixes moved 1,024 weeks on, for the GPS week rollover"

# Receivers that missed the rollover of April 2019 report dates from August 1999 on, so dates from 1980 to 2008 are
# taken to be rolled over. GPS began in 1980: an earlier date comes from a clock that was never set.
START_OF_1980, START_OF_2009 = 315_532_800.0, 1_230_768_000.0
_NEAR_NOW_S, _NEAR_PREVIOUS_S = 86_400.0, 30 * 86_400.0


def undo_rollover(time: float, now: float, previous: float = nan, from_receiver: bool = False) -> float:
    """The true time of a fix, given the present time and that of the device's previous reading.

    All are epoch seconds, and a reference that is unknown is NaN. A time moves forward by 1,024 weeks if it would
    land within a day of `now` or 30 days of `previous`. One that is straight `from_receiver` also moves if it is from
    1980 to 2008 and would not land in the future; any other may be that of an old recording.
    The detectors compile this function with numba, so it must use nothing but floats.

    >>> now = 1_768_300_000.0
    >>> undo_rollover(now - ROLLOVER_S, now) == now
    True
    """
    while from_receiver and START_OF_1980 <= time < START_OF_2009 and time + ROLLOVER_S < now + _NEAR_NOW_S:
        time += ROLLOVER_S
    moved = time + ROLLOVER_S
    return moved if abs(moved - now) < _NEAR_NOW_S or abs(moved - previous) < _NEAR_PREVIOUS_S else time

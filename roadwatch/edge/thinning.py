"""One vehicle's fast sensors as one reading a second."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.telemetry.readings import Column, Readings, is_present

_AVERAGED = ("accel_x", "accel_y", "accel_z", "yaw_rate")  # one sample of these would be mostly vibration
_SLOW_S = 0.75  # rows further apart are a 1 Hz sensor with jitter, even when two fall in the same second


def to_one_hertz(readings: Readings, *, flush: bool) -> tuple[Readings, Readings]:
    """The finished seconds, and the rows of the last, unfinished one, to be put before the next call's rows.

    A second's reading has the last value of each field, at the time of its last position. A row that is an
    event of its own stays as it is.
    """
    if not len(readings):
        return readings, readings
    alone = readings.has_alarm() | readings.has_any("station")
    apart = (np.diff(np.floor(readings.time)) != 0) | (np.diff(readings.time) > _SLOW_S) | alone[1:] | alone[:-1]
    starts = np.flatnonzero(np.append(True, apart))
    cut = len(readings) if flush or alone[-1] else starts[-1]
    done, rest, starts = readings[:cut], readings[cut:], starts[starts < cut]
    if len(starts) == cut:
        return done, rest
    last_row = np.append(starts[1:], cut) - 1

    def last_value(column: Column) -> NDArray[np.intp]:
        found = np.maximum.reduceat(np.where(is_present(column), np.arange(cut), -1), starts)
        return np.where(found < 0, last_row, found)

    def mean(column: Column) -> Column:
        present = ~np.isnan(column)
        count = np.add.reduceat(present, starts, dtype=np.intp)
        total = np.add.reduceat(np.where(present, column, 0), starts)
        return np.where(count > 1, np.round(total / np.maximum(count, 1), 3), column[last_value(column)])

    columns = {name: mean(c) if name in _AVERAGED else c[last_value(c)] for name, c in done.columns.items()}
    return Readings(done.time[last_value(done.column("lat"))], done.device[starts], columns), rest

"""Makes one reading of rows that were written for the same one."""

from collections.abc import Sequence

import numpy as np

from roadwatch.telemetry.readings import Readings, is_present

_IDENTITY = ("sensor", "adas_alert")  # besides the device and the time


def merged(parts: Sequence[Readings]) -> Readings:
    """One device's rows in time order. Of repeats, each field keeps the value written last, as in InfluxDB."""
    readings = Readings.concat([part for part in parts if len(part)])
    if (readings.time[1:] > readings.time[:-1]).all():
        return readings
    texts = [readings.columns[name] for name in _IDENTITY if name in readings.columns]
    keys = np.array([*(_ranks(column.tolist()) for column in texts), readings.time])
    order = np.lexsort(keys)
    keys, readings = keys[:, order], readings[order]
    starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    if len(starts) == len(readings):
        return readings
    rows, columns = np.arange(len(readings)), {}
    for name, column in readings.columns.items():
        last_present = np.maximum.reduceat(np.where(is_present(column), rows, 0), starts)
        columns[name] = column[np.maximum(last_present, starts)]
    return Readings(readings.time[starts], readings.device[starts], columns)


def _ranks(texts: list[str | None]) -> list[int]:
    ranks = {text: rank for rank, text in enumerate(sorted(set(texts), key=lambda text: text or ""))}
    return [ranks[text] for text in texts]

"""The last few seconds of a vehicle's motion, kept as evidence."""

from bisect import bisect_left
from collections.abc import Mapping
from math import isnan, nan
from typing import Any, cast

import numpy as np

from roadwatch.models.driving.kinds import Trace
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import LONGEST_INTERVAL, TRACE_LENGTH, Vehicle

EVERY_S = 0.245  # about 4 Hz, allowing for jitter
BEFORE_S = 5.0


@kernel
def extend_trace(vehicle: Vehicle, time: float) -> None:
    if time - vehicle.traced < EVERY_S:
        return
    place, motion = vehicle.trace_count % TRACE_LENGTH, vehicle.manoeuvre
    vehicle.trace_count += 1
    vehicle.traced = vehicle.trace_times[place] = time
    vehicle.trace[place, 0] = vehicle.fix.speed if time - vehicle.fix.speed_time <= LONGEST_INTERVAL else nan
    vehicle.trace[place, 1], vehicle.trace[place, 2] = motion.forward, motion.left
    vehicle.trace[place, 3] = motion.horizontal


def read_trace(vehicle: Vehicle, start: float, since: float) -> Trace:
    """From a little before `since` until now, with times counted from `start`."""
    times = vehicle.trace_times
    kept = np.flatnonzero((times >= since - BEFORE_S) & (times <= vehicle.time))
    kept = kept[times[kept].argsort(kind="stable")]
    trace: dict[str, Any] = {"t": (times[kept] - start).round(2).tolist()}
    series = vehicle.trace[kept].T.astype(np.float64).round(2).tolist()
    for name, values in zip(("speed", "forward", "left", "horizontal"), series, strict=True):
        if not all(map(isnan, values)):
            trace[name] = [None if isnan(value) else value for value in values]
    return cast(Trace, trace)


def joined(first: Mapping[str, list[Any]], second: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """The first trace, continued by what the second adds to it."""
    known = len(first["t"])
    later = [place for place, time in enumerate(second["t"]) if not known or time > first["t"][-1]]
    return {
        name: first.get(name, [None] * known) + [second[name][place] if name in second else None for place in later]
        for name in {**first, **second}
    }


def with_speed_at(trace: Mapping[str, list[Any]], time: float, speed: float) -> dict[str, list[Any]]:
    """The trace with that speed at that time, as a point of its own if it has none then."""
    place = bisect_left(trace["t"], time)
    result = {name: list(values) for name, values in {"speed": [None] * len(trace["t"]), **trace}.items()}
    if trace["t"][place : place + 1] != [time]:
        for values in result.values():
            values.insert(place, None)
    result["t"][place], result["speed"][place] = time, speed
    return result

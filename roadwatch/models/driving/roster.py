"""Looks up who drove a vehicle at a time."""

from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY
from roadwatch.telemetry.lists import Roster
from roadwatch.telemetry.readings import Floats


def rostered_driver(roster: Roster, device: str, time: float) -> str | None:
    shift = shift_at(roster.shifts, *roster.ranges.get(device, (0, 0)), time)
    return None if shift == NOBODY else roster.drivers[shift]


@kernel
def shift_at(shifts: Floats, first: int, last: int, time: float) -> int:
    """The shift from `first` up to `last` that covers the time, by bisection."""
    low, high = first, last
    while low < high:
        middle = (low + high) // 2
        if shifts[middle, 0] <= time:
            low = middle + 1
        else:
            high = middle
    return low - 1 if low > first and time < shifts[low - 1, 1] else NOBODY

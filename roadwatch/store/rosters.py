"""The roster that a group goes by: the file's, with the old rows that have left the file and without erased drivers.

People edit a roster file for two reasons. A correction is to change the past, and tidying up is not.
"""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import groupby, pairwise
from math import inf, nextafter

import numpy as np

from roadwatch.models.driving.roster import rostered_driver
from roadwatch.store.privacy import Privacy
from roadwatch.telemetry.lists import Roster, RosterHistory, Shift
from roadwatch.telemetry.spans import Span, joined
from roadwatch.telemetry.units import HOUR_S

NOBODY = ""  # in a shift's place for the driver
SAME_SHIFT_S = 12 * HOUR_S  # a driver's row whose start has moved by less has been edited, and not replaced


def listed_shifts(roster: Roster) -> list[Shift]:
    """The rows of the file that it came from."""
    if roster.history:
        return roster.history.listed
    shifts = (shift for device in roster.ranges for shift in shifts_of(roster, device))
    return [shift for shift in shifts if shift.start < shift.end]  # earlier releases emptied an erased driver's


def shifts_of(roster: Roster, device: str) -> list[Shift]:
    rows = slice(*roster.ranges.get(device, (0, 0)))
    times = roster.shifts[rows].tolist()
    return [Shift(device, driver, *span) for driver, span in zip(roster.drivers[rows], times, strict=True)]


def followed(before: Roster, file: Roster, now: float, privacy: Privacy, group: str, devices: Container[str]) -> Roster:
    """The roster once the group has read `file`. It has these `devices`, and has reached `now`; 0 if it is new."""
    now = now and nextafter(now, inf)  # a shift does not include its end
    history = before.history or RosterHistory(listed_shifts(before))
    if now and not before.history:  # an earlier release's imports did not move the group's clock
        history.unmarked = [shift for shift in _ended(history.listed, max(now, time.time())) if shift.start < shift.end]

    def remaining(shifts: list[Shift]) -> list[Shift]:
        return [shift for shift in shifts if not privacy.bars(group, shift, devices)]

    def up_to_erasure(shift: Shift) -> Shift:
        is_erased = privacy.is_key(shift.driver)
        return shift._replace(end=min(shift.end, privacy.erased_until(group, shift.driver))) if is_erased else shift

    rows = listed_shifts(file)
    listed = remaining(rows)
    dropped = remaining(list(_dropped(history, listed, now)))
    erased = privacy.erased_shifts(group)
    # A barred row that is still in the file ends the open-ended shift before it, as any row does.
    barred = [shift._replace(driver=NOBODY) for shift in sorted(set(rows) - set(listed))]
    if not (listed or dropped or erased or barred):
        return Roster()
    drivers: list[str] = []
    times, ranges = [], {}
    for device, own in sorted(_by_device([*dropped, *barred, *listed, *erased]).items()):
        laid = list(_laid_over_each_other([up_to_erasure(shift) for shift in _ended(own)]))
        ranges[device] = len(drivers), len(drivers) + len(laid)
        drivers += [shift.driver for shift in laid]
        times += [(shift.start, shift.end) for shift in laid]
    history = RosterHistory(listed, dropped, remaining(history.unmarked))
    return Roster(drivers, np.array(times, float).reshape(-1, 2), ranges, history)


def corrections(before: Roster, after: Roster, until: float) -> Iterator[tuple[str, Span]]:
    """Each device with a span of the past for which the two name different drivers."""
    for device in sorted(before.ranges.keys() | after.ranges.keys()):
        old, new = shifts_of(before, device), shifts_of(after, device)
        if old == new:
            continue
        edges = sorted({until, *(min(edge, until) for shift in old + new for edge in (shift.start, shift.end))})
        differing = (
            Span(first, last)
            for first, last in pairwise(edges)
            if rostered_driver(before, device, first) != rostered_driver(after, device, first)
        )
        yield from ((device, span) for span in joined(differing))


def _dropped(history: RosterHistory, listed: list[Shift], now: float) -> Iterator[Shift]:
    """The rows that are no longer in the file, as far as they still count."""
    old, new = set(history.listed), set(listed)
    unchanged = _by_device(row for row in listed if row in old)
    added = _by_device(ended for row, ended in zip(listed, _ended(listed), strict=True) if row not in old)
    added_starts = {(row.driver, row.start) for rows in added.values() for row in rows}
    drivers = {row.driver for row in listed}
    gone = _by_device(row for row in history.listed if row not in new)

    candidates = list(history.dropped)
    for row, shift in zip(history.listed, _ended(history.listed, now), strict=True):
        if row in new:
            continue
        # Among rows that stay, one that goes was wrong, unless its driver has left and all their rows have gone.
        stays = unchanged[row.device]
        is_oldest = not stays or row.start < stays[0].start
        # A file that rolls on grows at its end, so a driver's new first row is the old one, edited.
        first_drivers = {other.driver for other in added[row.device] if stays and other.start < stays[0].start}
        if row.driver in first_drivers and len(gone[row.device]) == 1:
            continue
        is_replaced = any(other.start < shift.end and shift.start < other.end for other in added[row.device])
        if is_oldest or (row.driver not in drivers and row.start < stays[-1].start and not is_replaced):
            candidates.append(shift)

    for shift in candidates:
        start, end = shift.start, shift.end
        for row in added[shift.device]:
            overlaps = row.start < shift.end and shift.start < row.end
            if overlaps and row.driver == shift.driver and abs(row.start - shift.start) < SAME_SHIFT_S:
                end = start
            elif row.start <= start:
                start = max(start, row.end)
            elif row.end >= end:
                end = min(end, row.start)
        has_changed_vehicle = (shift.driver, shift.start) in added_starts
        if start < end and not has_changed_vehicle:
            yield shift._replace(start=start, end=end)


def _ended(shifts: list[Shift], latest: float = inf) -> list[Shift]:
    """Each open-ended shift ends at its vehicle's next, and none later than `latest`."""
    starts = {device: [*sorted(shift.start for shift in own), inf] for device, own in _by_device(shifts).items()}

    def end(shift: Shift) -> float:
        later = starts[shift.device]
        return shift.end if shift.end < inf else later[bisect_right(later, shift.start)]

    return [shift._replace(end=min(end(shift), latest)) for shift in shifts]


def _laid_over_each_other(shifts: list[Shift]) -> Iterator[Shift]:
    """One vehicle's shifts in order and apart. Where two overlap, the later in the list wins."""
    edges = sorted({edge for shift in shifts for edge in (shift.start, shift.end)})
    drivers = [NOBODY] * (len(edges) - 1)
    for shift in shifts:
        first, last = bisect_left(edges, shift.start), bisect_left(edges, shift.end)
        drivers[first:last] = [shift.driver] * (last - first)
    for driver, run in groupby(range(len(drivers)), drivers.__getitem__):
        if driver != NOBODY:
            places = list(run)
            yield Shift(shifts[0].device, driver, edges[places[0]], edges[places[-1] + 1])


def _by_device(shifts: Iterable[Shift]) -> defaultdict[str, list[Shift]]:
    found = defaultdict(list)
    for shift in shifts:
        found[shift.device].append(shift)
    return found

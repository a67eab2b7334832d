"""Fits stints to the trips that are on record, which say who drove and when."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from msgspec.structs import replace

from roadwatch.models.driving.stint import STINT_S, Stint
from roadwatch.telemetry.events import Trip
from roadwatch.telemetry.units import HOUR_S

_ROUNDING_S = 0.001  # of a stored time
_STANDING_S = 60.0  # a trip ends at its last movement, and its last stint may begin in the standstill after that


class TripOutline(NamedTuple):
    """A trip without its route, so that a large fleet's fit in memory."""

    start: float
    end: float
    id: str
    device: str
    driver: str | None

    @classmethod
    def of(cls, trip: Trip, driver: str | None) -> Self:
        start = trip.start.timestamp()
        return cls(start, trip.end.timestamp() if trip.end else start + trip.driving_s, trip.id, trip.device, driver)


def within_trips(stints: Iterable[Stint], trips: Iterable[TripOutline]) -> Iterator[Stint]:
    """Those that fall in one of the trips, under its driver."""
    by_device = defaultdict(list)
    for trip in sorted(trips):
        by_device[trip.device].append(trip)
    for stint in stints:
        own = by_device[stint.device]
        place = bisect_right(own, (stint.start + stint.end) / 2 + _ROUNDING_S, key=lambda trip: trip.start) - 1
        if place >= 0 and stint.start <= own[place].end + _STANDING_S:
            yield replace(stint, driver=own[place].driver, trip=own[place].id)


def bare_stints(trip: TripOutline, since: float) -> Iterator[Stint]:
    """A trip's stints from `since` on, with their times alone: for when its readings are too many to read."""
    for slot in range(int(max(trip.start, since) // STINT_S), int(trip.end // STINT_S) + 1):
        start, end = max(trip.start, slot * STINT_S), min(trip.end, (slot + 1) * STINT_S)
        yield Stint(
            device=trip.device,
            driver=trip.driver,
            trip=trip.id,
            start=start,
            end=end,
            now=end,
            late=False,
            last=end == trip.end,
            readings=0,
            mean_speed=None,
            max_speed=None,
            speed_counts=(),
            distance_km=0.0,
            driving_s=end - start,
            hours_driven=(end - trip.start) / HOUR_S,
            area=None,
            road_state="normal",
            lat=None,
            lon=None,
            alerts=(),
        )

"""When a trip and its alerts count, so that no period gets the distance without the alerts, or the reverse.

A trip counts as a whole, at its latest movement. A trip under way therefore counts today, and one over midnight counts
on the second day. An alert counts with its trip.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from math import inf

from roadwatch.telemetry.events import Trip

# An alert this near to a trip belongs to it. A trip under way is revised only every five minutes, a manoeuvre can
# start before the first movement, and an engine can idle after the last.
NEAR_S = 900.0


def span_of(trip: Trip) -> tuple[float, float]:
    """Its start and its latest movement, in epoch seconds. It counts at the second."""
    start = trip.start.timestamp()
    return start, trip.end.timestamp() if trip.end else start + trip.driving_s


class TripSpans:
    """One driver's trips in one vehicle.

    >>> trips = TripSpans([(0, 3000), (3700, 5000)])
    >>> [trips.booked_at(start) for start in (10, 3100, 3698, 9000)]
    [3000, 3000, 5000, 9000]
    """

    def __init__(self, spans: Iterable[tuple[float, float]]) -> None:
        in_order = sorted(spans)
        self._starts, self._ends = [start for start, _ in in_order], [end for _, end in in_order]
        self._latest_ends = list(accumulate(self._ends, max))  # a backlog's trip can lie within another

    def booked_at(self, alert_start: float) -> float:
        """When an alert counts: with the nearest trip, or at its own start if no trip is near."""
        begun = bisect_right(self._starts, alert_start)
        since_last = alert_start - self._latest_ends[begun - 1] if begun else inf
        until_next = self._starts[begun] - alert_start if begun < len(self._starts) else inf
        if min(since_last, until_next) > NEAR_S:
            return alert_start
        return self._latest_ends[begun - 1] if since_last <= until_next else self._ends[begun]

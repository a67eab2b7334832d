"""Stints, with the alerts that were raised in them, as each driver's local hours."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf, nan

from msgspec.structs import replace

from roadwatch.models.driving.kinds import behaviour
from roadwatch.models.driving.manoeuvres import RECEIVER_LAG_S
from roadwatch.models.driving.position_codes import position_code
from roadwatch.models.driving.risk_trees.hours import NOT_DRIVING, PastHour
from roadwatch.models.driving.risk_trees.periods import Calendar, LocalHour
from roadwatch.models.driving.stint import STINT_S, Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert, last_revisions

_TICK_S = 1e-6  # the resolution of a datetime


class HourBook:
    """Sums up a fleet's driving. It may be given one vehicle at a time, so that the stints are never all in memory."""

    def __init__(self, settings: GroupSettings) -> None:
        self._calendar = Calendar(settings)
        self._hours: defaultdict[str, dict[LocalHour, PastHour]] = defaultdict(dict)

    def add(self, stints: Iterable[Stint], alerts: Iterable[Alert]) -> None:
        """All of some vehicles' stints. An alert outside every trip, as in a long standstill, is left out."""
        by_device = defaultdict(list)
        for alert in sorted(last_revisions(alerts), key=_start):
            by_device[alert.device].append(alert)
        last_trip: dict[str, str] = {}
        for stint in sorted(stints, key=lambda stint: stint.start):
            hours, when = self._hours[stint.driver or stint.device], self._calendar.hour(stint.start)
            if when not in hours:
                hours[when] = PastHour(when, NOT_DRIVING)
            # An alert between two readings of a trip is the later one's. A manoeuvre that is seen in the speeds starts
            # a little before the reading that shows it, which may be the trip's first.
            since = stint.start - (STINT_S if last_trip.get(stint.device) == stint.trip else RECEIVER_LAG_S)
            last_trip[stint.device], own = stint.trip, by_device[stint.device]
            end = bisect_right(own, stint.end + _TICK_S, key=_start)
            _add(hours[when], stint, own[bisect_left(own, since, hi=end, key=_start) : end])
            del own[:end]

    def history(self) -> dict[str, list[PastHour]]:
        """Each driver's hours, in time order."""
        history = {driver: [hours[when] for when in sorted(hours)] for driver, hours in sorted(self._hours.items())}
        for hours in history.values():
            for before, hour in pairwise(hours):
                hour.previous = PastHour.after(before, hour.when).previous
        return history


def driver_hours(
    stints: Sequence[Stint], alerts: Sequence[Alert], settings: GroupSettings
) -> dict[str, list[PastHour]]:
    book = HourBook(settings)
    book.add(stints, alerts)
    return book.history()


def _start(alert: Alert) -> float:
    return alert.start.timestamp()


def _add(hour: PastHour, stint: Stint, alerts: Sequence[Alert]) -> None:
    behaviours = [(label, alert) for alert in alerts if (label := behaviour(alert))]
    happened = replace(
        stint,
        alerts=tuple(label for label, _ in behaviours),
        road_state="icy" if any(alert.kind == "ice_ahead" for alert in alerts) else "normal",
    )
    hour.add(happened)
    if not stint.positions:
        return  # the alert map needs to know where there was no alert, too
    hour.positions.append((stint.positions, stint.position_weight))
    for label, alert in behaviours:
        if alert.lat is not None and alert.lon is not None:
            hour.alert_positions.append((label, position_code(alert.lat, alert.lon, _speed(alert))))


def _speed(alert: Alert) -> float:
    """A device writes its own alerts' evidence, which may hold anything."""
    speed = alert.evidence.get("speed")
    return speed if isinstance(speed, int | float) and 0 <= speed < inf else nan

"""A salting route has the outlook of its worst station."""

from collections.abc import Iterable, Mapping
from math import inf

from roadwatch.telemetry.events import StationStatus

# An unknown station may be icy, so it outranks every station known to be safe.
OUTLOOKS_WORST_FIRST = ("icing", "icing_expected", "unknown", "cold_dry", "clear")


def urgency(status: StationStatus) -> tuple[int, float, float]:
    """A sort key: the worst outlook first, then the earliest freezing, then the coldest road."""
    return (
        OUTLOOKS_WORST_FIRST.index(status.outlook),
        status.first_freeze.timestamp() if status.first_freeze else inf,
        inf if status.surface_temp is None else status.surface_temp,
    )


def route_outlook(route: Iterable[str], statuses: Mapping[str, StationStatus]) -> tuple[str, StationStatus | None]:
    """The route's outlook and the status that decides it, which is None for a station that has never reported."""
    found = [statuses.get(station) for station in route]
    worst = min(filter(None, found), key=urgency, default=None)
    if worst is None or (None in found and worst.outlook in ("cold_dry", "clear")):
        return "unknown", None
    return worst.outlook, worst

"""A salting route: its stations, its size, and its outlook, which is that of its worst station."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

from roadwatch.models.pavement.plan_settings import RouteSize
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import StationStatus

# An unknown station may be icy, so it outranks every station known to be safe.
OUTLOOKS_WORST_FIRST = ("icing", "icing_expected", "unknown", "cold_dry", "clear")


class Route(NamedTuple):
    name: str
    stations: list[str]
    length_km: float | None
    width_m: float
    pass_s: float  # the time that one pass takes


def tonnes(g_m2: float, length_km: float | None, width_m: float) -> float | None:
    """What a rate comes to over a whole route, if its length is known."""
    return None if length_km is None else g_m2 * length_km * width_m / 1000


def routes_of(settings: GroupSettings, stations: Iterable[str]) -> list[Route]:
    """The group's routes. Where it has none, each of the `stations` stands for one."""
    plan, routes = settings.plan, []
    for name, members in (settings.routes or {station: [station] for station in sorted(stations)}).items():
        size = plan.routes.get(name) or RouteSize()
        width, minutes = size.width_m or plan.width_m, size.treat_minutes or plan.treat_minutes
        routes.append(Route(name, list(dict.fromkeys(members)), size.length_km, width, minutes * 60))
    return routes


def urgency(status: StationStatus) -> tuple[int, float, float]:
    """A sort key: the worst outlook first, then the earliest freezing, then the coldest road."""
    return (
        OUTLOOKS_WORST_FIRST.index(status.outlook),
        status.first_freeze.timestamp() if status.first_freeze else inf,
        inf if status.surface_temp is None else status.surface_temp,
    )


def is_quiet_place(status: StationStatus) -> bool:
    """A place with no station is never called clear. This one has a forecast, by which ice is not likely soon."""
    return status.outlook == "unknown" and status.estimated and not status.last_reading and status.p_icing is not None


def route_outlook(route: Iterable[str], statuses: Mapping[str, StationStatus]) -> tuple[str, StationStatus | None]:
    """The route's outlook and the status that decides it, which is None for a station that has never reported."""
    found = [statuses.get(station) for station in route]
    worst = min(filter(None, found), key=urgency, default=None)
    if worst is None or (None in found and worst.outlook in ("cold_dry", "clear")):
        return "unknown", None
    return worst.outlook, worst

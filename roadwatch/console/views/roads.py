"""Every station's outlook, and each salting route's."""

from collections.abc import Iterable
from datetime import datetime
from math import ceil

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.current_status import CLOCKS_AGREE_WITHIN_S, CurrentStatuses, unknown_status
from roadwatch.console.display import OUTLOOK_TITLES, Display, capitalised
from roadwatch.console.handling import Treatment, treatments
from roadwatch.models.pavement.routes import is_quiet_place, route_outlook, urgency
from roadwatch.telemetry.events import Forecast, StationStatus, moment
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.units import HOUR_S

STRIP_HOURS = 24
_STRIP_WORST_FIRST = "FP?."


class StationView(Struct):
    """`strip` has a letter for each of the next 24 hours. F: the road is expected to be at or below 0 °C.
    P: that is possible, within the 80% band. A full stop: it stays above. ?: there is no forecast."""

    status: StationStatus
    headline: str
    strip: str
    minimum: float | None


class RouteView(Struct):
    """`outlook` is unknown if a station is, unless another has or expects ice. `known_outlook` is the worst of the
    stations that are not unknown. `headline` gives that state, and names the others."""

    name: str
    outlook: str
    headline: str
    deciding_station: str | None
    unknown_stations: int
    strip: str
    treatment: Treatment | None
    stations: list[str]  # worst first
    known_outlook: str | None
    unknown: list[str]


class Roads(Struct):
    """Routes and stations are in order of urgency."""

    now: datetime
    counts: dict[str, int]
    routes: list[RouteView]
    stations: dict[str, StationView]


def shows_forecast(status: StationStatus) -> bool:
    return status.outlook != "unknown" or is_quiet_place(status)


def _view(status: StationStatus, forecast: Forecast | None, display: Display) -> StationView:
    if forecast is None or not shows_forecast(status):
        return StationView(status, display.outlook(status), "?" * STRIP_HOURS, None)
    ahead = slice(max(ceil((display.now - forecast.issued.timestamp()) / HOUR_S) - 1, 0), None)
    expected = forecast.surface_temp[ahead]
    strip = "".join(
        "F" if temp <= 0 else "P" if low <= 0 else "." for temp, low in zip(expected, forecast.low[ahead], strict=True)
    )
    return StationView(status, display.outlook(status), strip.ljust(STRIP_HOURS, "?"), min(expected, default=None))


def current_forecasts(console: Console, group: Group, only: str | None = None) -> dict[str, Forecast]:
    """By station, without any that a wrong clock has dated in the future."""
    latest = group.now + CLOCKS_AGREE_WITHIN_S
    return {f.station: f for f in console.latest(group.name, Forecast, only) if f.issued.timestamp() <= latest}


def stations(console: Console, group: Group, only: str | None = None) -> dict[str, StationView]:
    """Most urgent first. A station on a route, or in contact, is listed as unknown until it has a status."""
    current = CurrentStatuses(console, group)
    statuses = {status.station: current.of(status) for status in console.latest(group.name, StationStatus, only)}
    expected = {station: "it has never reported" for route in group.settings.routes.values() for station in route}
    expected |= {device.device: "no forecast yet" for device in console.devices(group.name, "station")}
    for station, reason in expected.items():
        if station not in statuses and only in (None, station):
            statuses[station] = unknown_status(group, station, reason)
    forecasts, display = current_forecasts(console, group, only), Display(group)
    return {
        status.station: _view(status, forecasts.get(status.station), display)
        for status in sorted(statuses.values(), key=lambda status: (urgency(status), status.station))
    }


def _worst_strip(strips: Iterable[str]) -> str:
    return "".join(min(set(hour), key=_STRIP_WORST_FIRST.index) for hour in zip(*strips, strict=True))


def is_below_freezing(status: StationStatus) -> bool:
    """By measurement. It may be so on a road that is unknown, if nothing tells whether it is dry."""
    return status.surface_temp is not None and status.surface_temp <= 0 and not status.estimated


def _route_headline(known: list[StationView], unknown: list[StationView]) -> str:
    """Both lists are worst first."""
    if not unknown:
        return known[0].headline if known else "Unknown, it has no stations"
    frozen = sum(is_below_freezing(view.status) for view in known + unknown)
    has_ice = bool(known) and known[0].status.outlook == "icing"
    parts = [f"{counted(frozen, 'station')} below freezing"] if frozen and not has_ice else []
    if not known and len({view.headline for view in unknown}) == 1:
        return "; ".join([unknown[0].headline, *parts])
    parts.append("unknown at " + ", ".join(view.status.name or view.status.station for view in unknown))
    return capitalised("; ".join([known[0].headline, *parts] if known else parts))


def _is_mild_place(view: StationView) -> bool:
    """A place with no station leaves its route's outlook to the real ones, while it stays clear of freezing."""
    return is_quiet_place(view.status) and set(view.strip) - {"?"} == {"."}


def _route(name: str, members: dict[str, StationView], treatment: Treatment | None) -> RouteView:
    """`members` are worst first."""
    heard = {id: view for id, view in members.items() if not _is_mild_place(view)} or members
    outlook, deciding = route_outlook(heard, {station: view.status for station, view in heard.items()})
    known = [view for view in heard.values() if view.status.outlook != "unknown"]
    unknown = [view for view in heard.values() if view.status.outlook == "unknown"]
    return RouteView(
        name=name,
        outlook=outlook,
        headline=_route_headline(known, unknown),
        deciding_station=deciding.station if deciding else None,
        unknown_stations=len(unknown),
        strip=_worst_strip(view.strip for view in members.values()) or "?" * STRIP_HOURS,
        treatment=treatment,
        stations=list(members),
        known_outlook=known[0].status.outlook if known else None,
        unknown=[view.status.station for view in unknown],
    )


def roads(console: Console, group: Group) -> Roads:
    views, treated = stations(console, group), treatments(console, group)
    place = {station: index for index, station in enumerate(views)}
    routes = [
        _route(name, {station: views[station] for station in sorted(members, key=place.__getitem__)}, treated.get(name))
        for name, members in group.settings.routes.items()
    ]
    routes.sort(key=lambda route: place.get(route.deciding_station or "", len(place)))
    counts = {outlook: sum(v.status.outlook == outlook for v in views.values()) for outlook in OUTLOOK_TITLES}
    return Roads(moment(group.now), counts, routes, views)

"""Every station's outlook, and each salting route's."""

from collections.abc import Iterable
from datetime import datetime
from math import ceil

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.current_status import CLOCKS_AGREE_WITHIN_S, CurrentStatuses, unknown_status
from roadwatch.console.display import OUTLOOK_TITLES, Display
from roadwatch.console.handling import Treatment, treatments
from roadwatch.models.pavement.routes import route_outlook, urgency
from roadwatch.telemetry.events import Forecast, StationStatus, moment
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
    name: str
    outlook: str
    headline: str
    deciding_station: str | None
    unknown_stations: int
    strip: str
    treatment: Treatment | None
    stations: list[str]  # worst first


class Roads(Struct):
    """Routes and stations are in order of urgency."""

    now: datetime
    counts: dict[str, int]
    routes: list[RouteView]
    stations: dict[str, StationView]


def _view(status: StationStatus, forecast: Forecast | None, display: Display) -> StationView:
    if forecast is None or status.outlook == "unknown":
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


def roads(console: Console, group: Group) -> Roads:
    views, treated = stations(console, group), treatments(console, group)
    statuses = {station: view.status for station, view in views.items()}
    place = {station: index for index, station in enumerate(views)}
    routes = []
    for name, members in group.settings.routes.items():
        outlook, deciding = route_outlook(members, statuses)
        headline = views[deciding.station].headline if deciding else "Unknown, it has no stations"
        unknown = sum(statuses[station].outlook == "unknown" for station in set(members))
        strip = _worst_strip(views[station].strip for station in members) or "?" * STRIP_HOURS
        worst, worst_first = deciding.station if deciding else None, sorted(set(members), key=place.__getitem__)
        routes.append(RouteView(name, outlook, headline, worst, unknown, strip, treated.get(name), worst_first))
    routes.sort(key=lambda route: place.get(route.deciding_station or "", len(place)))
    counts = {outlook: sum(s.outlook == outlook for s in statuses.values()) for outlook in OUTLOOK_TITLES}
    return Roads(moment(group.now), counts, routes, views)

"""What the page's map draws: marks, most important first, lines, and where in the API it finds the rest."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from zlib import crc32

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display, title
from roadwatch.console.views import episodes, fleet, health, roads
from roadwatch.console.views.road_map import Line, as_line, stops_of
from roadwatch.models.driving.booking import span_of
from roadwatch.telemetry.events import Alert, StationStatus, Trip
from roadwatch.telemetry.readings import Readings

_MOVING_KMH = 3
_RECENT_TRIPS = 40
_PATH_POINTS = 500
_DETAIL_EVERY_S = 30  # of driving, between two looks at the speeds of a trip under way


class Mark(NamedTuple):
    lat: float | None
    lon: float | None
    shape: str
    label: str
    note: str
    link: str


def _drawing(
    group: str, display: Display, marks: Iterable[Mark], lines: Iterable[Line], faint: bool, **more: Any
) -> dict[str, Any] | None:
    """The map asks `detail` for better lines, and asks again when `version` changes."""
    placed = [mark for mark in marks if mark.lat is not None and mark.lon is not None]
    drawn = [as_line(line) for line in lines if len(line) > 1]
    if not (placed or drawn):
        return None
    drawing = {"marks": placed, "lines": drawn, "routes": [], "faint": faint, "miles": display.distance_unit == "mi"}
    return drawing | {"roads": f"/api/groups/{group}/map/roads", "detail": None, "version": ""} | more


def _station_mark(view: roads.StationView, linked: bool) -> Mark:
    status = view.status
    link = f"/stations/{status.group}/{status.station}" if linked else ""
    return Mark(status.lat, status.lon, status.outlook, status.name or status.station, view.headline, link)


def roads_map(group: Group, view: roads.Roads) -> dict[str, Any] | None:
    """A route is straight lines between its stations, until the map has its line along the roads."""
    stops = {name: as_line(line) for name, line in stops_of(group, view.stations).items() if len(line) > 1}
    routes = [
        {"label": route.name, "shape": route.outlook, "note": route.headline, "points": stops[route.name]}
        for route in view.routes
        if route.name in stops
    ]
    marks = (_station_mark(station, linked=True) for station in view.stations.values())
    detail, version = f"/api/groups/{group.name}/map/routes" if routes else None, crc32(repr(stops).encode())
    return _drawing(group.name, Display(group), marks, [], faint=True, routes=routes, detail=detail, version=version)


def fleet_map(console: Console, group: Group, vehicles: list[health.DeviceView]) -> dict[str, Any] | None:
    """Vehicles, icy stations that the fleet is warned of, and recent trips."""
    display, marks = Display(group), []
    for vehicle in reversed(vehicles):
        status = vehicle.status
        shape, note = "moving" if (status.speed or 0) > _MOVING_KMH else "parked", display.speed(status.speed)
        if not health.is_current(vehicle, group):
            shape, note = "unknown", f"last seen {display.ago(status.last_reading or status.last_contact)}"
        link = f"/drivers/{group.name}?{urlencode({'name': status.driver or status.device})}"
        note = f"{status.driver or 'No driver'}, {note}"
        marks.append(Mark(status.lat, status.lon, shape, status.device, note, link))
    for network in console.groups():
        if network.name in group.settings.hazards_from:
            # A station that was icy stays on the map, as unknown, when its status can no longer be relied on.
            icy = {s.station for s in console.latest(network.name, StationStatus) if s.outlook.startswith("icing")}
            views = (view for station, view in roads.stations(console, network).items() if station in icy)
            marks += [_station_mark(view, linked=False) for view in views]  # the viewer may not see that group
    routes = (trip.route for trip in fleet.recent_trips(console, group, _RECENT_TRIPS))
    return _drawing(group.name, display, marks, routes, faint=True)


def _event_mark(alert: Alert, display: Display) -> Mark:
    time, link = display.time(alert.start, seconds=True), f"/alerts/{quote(alert.id)}"
    return Mark(alert.lat, alert.lon, alert.severity, title(alert.kind), time, link)


def trip_map(alerts: Iterable[Alert], display: Display, trip: Trip) -> dict[str, Any] | None:
    marks, last_moved = [_event_mark(alert, display) for alert in alerts], display.time(span_of(trip)[1])
    if trip.route:
        marks += [
            Mark(*trip.route[0], "parked", "Start", display.time(trip.start), ""),
            Mark(*trip.route[-1], "moving", "End" if trip.end else "Latest", last_moved, ""),
        ]
    detail = f"/api/groups/{trip.group}/trips/{quote(trip.id)}/speeds"
    version = "ended" if trip.end else trip.driving_s // _DETAIL_EVERY_S
    return _drawing(trip.group, display, marks, [trip.route], faint=False, detail=detail, version=version)


def event_map(alert: Alert, display: Display, readings: Readings) -> dict[str, Any] | None:
    """For an event outside any trip, such as a tow. The vehicle's positions around it stand in for a route."""
    known, mark = episodes.fixes(readings), _event_mark(alert, display)
    path = list(zip(known.column("lat").tolist(), known.column("lon").tolist(), strict=True))
    if path and mark.lat is None:
        lat, lon = path[abs(known.time - alert.start.timestamp()).argmin()]
        mark = mark._replace(lat=lat, lon=lon)
    thinned = path[: -1 : len(path) // _PATH_POINTS + 1] + path[-1:]
    return _drawing(alert.group, display, [mark], [thinned], faint=False)

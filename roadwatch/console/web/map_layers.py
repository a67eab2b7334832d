"""What the page's map draws: marks, most important first, and lines."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display, title
from roadwatch.console.views import episodes, fleet, health, roads
from roadwatch.models.driving.booking import span_of
from roadwatch.telemetry.events import Alert, StationStatus, Trip
from roadwatch.telemetry.readings import Readings

_MOVING_KMH = 3
_TRIPS_AS_ROADS = 40
_PATH_POINTS = 500

Line = list[tuple[float, float]]


class Mark(NamedTuple):
    lat: float | None
    lon: float | None
    shape: str
    label: str
    note: str
    link: str


def _drawing(display: Display, marks: Iterable[Mark], lines: Iterable[Line], faint: bool) -> dict[str, Any] | None:
    placed = [mark for mark in marks if mark.lat is not None and mark.lon is not None]
    drawn = [[(round(lat, 5), round(lon, 5)) for lat, lon in line] for line in lines if len(line) > 1]
    miles = display.distance_unit == "mi"
    return {"marks": placed, "lines": drawn, "faint": faint, "miles": miles} if placed or drawn else None


def _station_mark(view: roads.StationView, linked: bool) -> Mark:
    status = view.status
    link = f"/stations/{status.group}/{status.station}" if linked else ""
    return Mark(status.lat, status.lon, status.outlook, status.name or status.station, view.headline, link)


def roads_map(group: Group, view: roads.Roads) -> dict[str, Any] | None:
    """A route is drawn as straight lines between its stations, in the order of the settings."""
    lines = [
        [(s.lat, s.lon) for name in route if (s := view.stations[name].status).lat is not None and s.lon is not None]
        for route in group.settings.routes.values()
    ]
    return _drawing(Display(group), (_station_mark(s, linked=True) for s in view.stations.values()), lines, faint=True)


def fleet_map(console: Console, group: Group, vehicles: list[health.DeviceView]) -> dict[str, Any] | None:
    """Vehicles, icy stations that the fleet is warned of, and recent trips in place of a road map."""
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
    routes = (trip.route for trip in fleet.recent_trips(console, group, _TRIPS_AS_ROADS))
    return _drawing(display, marks, routes, faint=True)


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
    return _drawing(display, marks, [trip.route], faint=False)


def event_map(alert: Alert, display: Display, readings: Readings) -> dict[str, Any] | None:
    """For an event outside any trip, such as a tow. The vehicle's positions around it stand in for a route."""
    known, mark = episodes.fixes(readings), _event_mark(alert, display)
    path = list(zip(known.column("lat").tolist(), known.column("lon").tolist(), strict=True))
    if path and mark.lat is None:
        lat, lon = path[abs(known.time - alert.start.timestamp()).argmin()]
        mark = mark._replace(lat=lat, lon=lon)
    return _drawing(display, [mark], [path[: -1 : len(path) // _PATH_POINTS + 1] + path[-1:]], faint=False)

"""Says where alerts and trips were, by the road map."""

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.kinds import MANOEUVRES
from roadwatch.models.driving.speeding import on_road
from roadwatch.models.roads.nearby import name_near
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.roads.paths import path_along
from roadwatch.stream.fleet.outline import outline
from roadwatch.stream.fleet.track import TripTotals
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Floats

ROUTE_POINTS = 256
NEAR_M = 30.0
_SAY_WHERE = frozenset({*MANOEUVRES, "speeding", "adas_alert"})  # the other messages end in advice, or name a place
_NO_POINTS = np.empty((0, 2))


class Places:
    def __init__(self, network: RoadNetwork) -> None:
        self._network = network
        self.routes: dict[str, Floats] = {}  # by the id of a trip under way, up to its last stint

    def on_its_way(self, alert: Alert) -> Alert:
        """For the worker's own alert, which has the way that was matched."""
        road = self._network.name_of(alert.evidence["way_id"]) if "way_id" in alert.evidence else None
        if road is None:
            return alert
        return _named(
            alert, road, on_road(alert.message, road) if alert.kind == "speeding" else f"{alert.message} on {road}"
        )

    def near_its_position(self, alert: Alert) -> Alert:
        """For an agent's alert, which has only a position."""
        if alert.lat is None or alert.lon is None or "road" in alert.evidence:
            return alert
        road = name_near(self._network, alert.lat, alert.lon, NEAR_M)
        return _named(alert, road, f"{alert.message} near {road}") if road else alert

    def along_roads(self, trip: Trip, totals: TripTotals, ends_stint: bool) -> Trip:
        """A trip that began before there was a map keeps its plain route."""
        route = self._route(trip, totals, ends_stint) if totals.is_mapped else trip.route
        if not route:
            return trip
        start, end = (name_near(self._network, *point) for point in (route[0], route[-1]))
        return replace(trip, route=route, start_road=start, end_road=end)

    def _route(self, trip: Trip, totals: TripTotals, ends_stint: bool) -> list[tuple[float, float]]:
        waypoints, goes_on = totals.waypoints, ends_stint and trip.end is None
        count = waypoints.kept if goes_on else waypoints.count
        points = self.routes.pop(trip.id, _NO_POINTS)
        if count:
            lats, lons, alongs = waypoints.places[:count].T.astype(np.float64, order="C")
            added = path_along(self._network, waypoints.arcs[:count].astype(np.int64), alongs, lats, lons)
            points = outline(np.vstack([points, added.points]), ROUTE_POINTS)
        if goes_on:
            self.routes[trip.id] = points
        return list(zip(*points.round(5).T.tolist(), strict=True))


def _named(alert: Alert, road: str, message: str) -> Alert:
    message = message if alert.kind in _SAY_WHERE else alert.message
    return replace(alert, message=message, evidence=alert.evidence | {"road": road})

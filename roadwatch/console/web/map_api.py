"""The API from which a page's map takes what is too large or too slow to come with the page."""

from typing import Annotated

from fastapi import APIRouter, Query

from roadwatch.console.views import fleet, road_map
from roadwatch.console.views.trip_speeds import TripSpeeds, trip_speeds
from roadwatch.console.web.access import Viewer
from roadwatch.console.web.api import route
from roadwatch.telemetry.errors import InputError

router = APIRouter(prefix="/api")

Latitude = Annotated[float, Query(ge=-90, le=90)]
Longitude = Annotated[float, Query(ge=-180, le=180)]


@route("GET", "/groups/{group}/map/roads", router)
def map_roads(
    visitor: Viewer,
    group: str,
    south: Latitude = -90,
    west: Longitude = -180,
    north: Latitude = 90,
    east: Longitude = 180,
) -> road_map.MapRoads:
    """The roads of the group's extract in a box. A `west` greater than `east` spans the 180th meridian."""
    chosen = visitor.group(group)
    if south > north:
        raise InputError("south must not be greater than north")
    return road_map.roads_within(visitor.console, chosen, south, west, north, east)


@route("GET", "/groups/{group}/map/routes", router)
def map_routes(visitor: Viewer, group: str) -> road_map.RouteLines:
    """The line of each route that has two or more stations with coordinates."""
    return road_map.route_lines(visitor.console, visitor.group(group))


@route("GET", "/groups/{group}/trips/{trip_id}/speeds", router)
def speeds_of_trip(visitor: Viewer, group: str, trip_id: str) -> TripSpeeds:
    """A trip's way, in stretches by its speed against the limit."""
    chosen = visitor.group(group)
    return trip_speeds(visitor.console, chosen, fleet.one_trip(visitor.console, chosen, trip_id))

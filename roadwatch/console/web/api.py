"""The JSON API. Values are in roadwatch's own units, and times in UTC, whatever a group displays."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from pydantic import BaseModel, Field

from roadwatch.console import handling
from roadwatch.console.handling import State
from roadwatch.console.views import alerts, fleet, health, roads, station
from roadwatch.console.views.alerts import AlertView
from roadwatch.console.views.alerts_csv import alerts_csv
from roadwatch.console.views.paging import Page, Paging
from roadwatch.console.web.access import Operator, Viewer
from roadwatch.console.web.parameters import Days, Filter, Paged
from roadwatch.models.driving.standings import Standing
from roadwatch.telemetry.events import moment

router = APIRouter(prefix="/api")
ANSWERS: dict[tuple[str, str], Any] = {}  # the type of each route's answer, by path and method

Limit = Annotated[int, Query(ge=1, le=1000)]
Note = Annotated[str, Field(max_length=2000)]
View = TypeVar("View", bound=Callable[..., Any])


def route(method: str, path: str, router: APIRouter = router) -> Callable[[View], View]:
    """FastAPI encodes and describes only pydantic's models, and the views are msgspec's."""

    def register(view: View) -> View:
        @wraps(view)
        def answer(**arguments: Any) -> Response:
            return Response(msgspec.json.encode(view(**arguments)), media_type="application/json")

        ANSWERS[router.prefix + path, method.lower()] = get_type_hints(view)["return"]
        router.add_api_route(path, answer, methods=[method], response_model=None, operation_id=view.__name__)
        return view

    return register


def describe_answers(description: dict[str, Any]) -> None:
    schemas, components = msgspec.json.schema_components(ANSWERS.values(), ref_template="#/components/schemas/{name}")
    description["components"]["schemas"].update(components)
    for (path, method), schema in zip(ANSWERS, schemas, strict=True):
        description["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"] = schema


class GroupView(Struct):
    """`changes` rises with every new or changed alert, and every change that a person makes."""

    name: str
    timezone: str
    now: datetime
    live: bool
    worker_silent: bool
    has_stations: bool
    has_vehicles: bool
    changes: int


class Handling(BaseModel):
    state: State
    note: Note = ""


@route("GET", "/groups")
def list_groups(visitor: Viewer, cursor: str | None = None, limit: Limit = 1000) -> Page[GroupView]:
    """The groups that you may see."""
    views = []
    for g in visitor.groups:
        clock = (g.settings.timezone.key, moment(g.now), g.live)
        views.append(GroupView(g.name, *clock, g.worker_silent, g.has_stations, g.has_vehicles, g.changes))
    return Paging(cursor, limit).of(views)


@route("GET", "/alerts")
def list_alerts(visitor: Viewer, paging: Paged, wanted: Filter, group: str | None = None) -> Page[AlertView]:
    """Newest first."""
    return alerts.find_alerts(visitor.console, visitor.chosen(group), wanted, paging)


class Csv(StreamingResponse):
    media_type = "text/csv"


@router.get("/alerts.csv", operation_id="export_alerts", response_class=Csv)
def export_alerts(visitor: Viewer, wanted: Filter, group: str | None = None) -> StreamingResponse:
    """Every alert that matches, newest first."""
    lines = alerts_csv(visitor.console, visitor.chosen(group), wanted)
    return Csv(lines, headers={"content-disposition": 'attachment; filename="alerts.csv"'})


@route("GET", "/alerts/{alert_id}")
def get_alert(visitor: Viewer, alert_id: str) -> AlertView:
    return alerts.one_alert(visitor.console, visitor.groups, alert_id)[1]


@route("POST", "/alerts/{alert_id}/state")
def handle_alert(visitor: Operator, alert_id: str, change: Handling) -> AlertView:
    """Acknowledge an alert, dismiss it as false, which takes it out of the score, or make it new again."""
    group, _ = alerts.one_alert(visitor.console, visitor.groups, alert_id)
    handling.set_state(visitor.console, group.name, alert_id, change.state, visitor.account.name, change.note)
    return get_alert(visitor, alert_id)


@route("GET", "/groups/{group}/routes")
def list_routes(visitor: Viewer, paging: Paged, group: str) -> Page[roads.RouteView]:
    """Most urgent first."""
    return paging.of(roads.roads(visitor.console, visitor.group(group)).routes)


@route("GET", "/groups/{group}/stations")
def list_stations(visitor: Viewer, paging: Paged, group: str) -> Page[roads.StationView]:
    """Most urgent first."""
    return paging.of(list(roads.stations(visitor.console, visitor.group(group)).values()))


@route("GET", "/groups/{group}/stations/{station_id}")
def get_station(visitor: Viewer, group: str, station_id: str) -> station.StationDetail:
    """The last day, the forecast, and how the last week's forecasts did."""
    return station.station_detail(visitor.console, visitor.group(group), station_id)


@route("GET", "/groups/{group}/drivers")
def list_drivers(visitor: Viewer, paging: Paged, group: str, days: Days = 30) -> Page[Standing]:
    """Best first."""
    return paging.of(fleet.ranking(visitor.console, visitor.group(group), days))


@route("GET", "/groups/{group}/driver")
def get_driver(visitor: Viewer, group: str, name: str, days: Days = 30) -> fleet.DriverDetail:
    return fleet.driver_detail(visitor.console, visitor.group(group), name, days)


@route("GET", "/groups/{group}/trips")
def list_trips(visitor: Viewer, paging: Paged, group: str, driver: str, days: Days = 0) -> Page[fleet.TripView]:
    """Newest first. A trip belongs to the day of its latest movement."""
    return fleet.trips_of(visitor.console, visitor.group(group), driver, paging, days)


@route("GET", "/groups/{group}/trips/{trip_id}")
def get_trip(visitor: Viewer, group: str, trip_id: str) -> fleet.TripDetail:
    return fleet.trip_detail(visitor.console, visitor.group(group), trip_id)


@route("GET", "/groups/{group}/devices")
def list_devices(
    visitor: Viewer, paging: Paged, group: str, source: Literal["station", "vehicle", "feed"] | None = None
) -> Page[health.DeviceView]:
    """Last contact, backlog and position. Those in trouble come first."""
    return paging.of(health.devices(visitor.console, visitor.group(group), source))


@route("GET", "/groups/{group}/models")
def get_models(visitor: Viewer, group: str) -> health.Models:
    """The live bundles with their running scores, and the mined rules."""
    return health.models(visitor.console, visitor.group(group))


@route("GET", "/groups/{group}/quarantine")
def list_quarantine(visitor: Viewer, paging: Paged, group: str) -> Page[health.QuarantineEntry]:
    return paging.of(health.quarantine(visitor.console, visitor.group(group)))


@route("GET", "/groups/{group}/notifications")
def list_deliveries(visitor: Viewer, paging: Paged, group: str) -> Page[health.Delivery]:
    return paging.of(health.deliveries(visitor.console, visitor.group(group)))

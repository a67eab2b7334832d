"""The pages. The server renders each in full. Its script fetches it again and patches in what has changed."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from roadwatch.console.core import Group
from roadwatch.console.display import Display
from roadwatch.console.plan.log import open_warnings
from roadwatch.console.views import alerts, episodes, fleet, health, roads, station, trees
from roadwatch.console.views.paging import Paging
from roadwatch.console.web import charts, event_charts, map_layers, station_charts
from roadwatch.console.web.access import Viewer, Visitor
from roadwatch.console.web.parameters import Days, Filter
from roadwatch.console.web.rendering import render
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE
from roadwatch.models.driving.standings import lowest_first, median_score
from roadwatch.telemetry.units import HOUR_S

router = APIRouter(include_in_schema=False)

ROWS = 50


def render_page(template: str, tab: str, visitor: Visitor, group: Group | None, **values: Any) -> Response:
    displays = {each.name: Display(each) for each in visitor.groups}
    shown = [group] if group else visitor.groups
    return render(
        template,
        tab=tab,
        visitor=visitor,
        group=group,
        displays=displays,
        show=displays[group.name] if group else None,
        settings=visitor.console.settings,
        is_operator=visitor.account.role == "operator",
        waiting_count=sum(alerts.count_waiting(visitor.console, each)[0] for each in visitor.groups),
        changes=sum(each.changes for each in visitor.groups),
        faults=[fault for each in shown for fault in alerts.open_faults(visitor.console, each)],
        wrong_clocks=[found for each in shown if (found := alerts.wrong_clocks(visitor.console, each))],
        plan_warnings=[(each, turned) for each in shown if (turned := open_warnings(visitor.console, each))],
        **values,
    )


def pick_group(visitor: Visitor, name: str | None, suits: Callable[[Group], bool]) -> tuple[Group | None, list[Group]]:
    """The group to show, and those to offer beside it."""
    choices = [group for group in visitor.groups if suits(group)]
    return visitor.group(name) if name else next(iter(choices), None), choices


@router.get("/")
def home(visitor: Viewer) -> Response:
    if any(group.has_stations for group in visitor.groups):
        return RedirectResponse("/roads", 303)
    if any(group.has_vehicles for group in visitor.groups):
        return RedirectResponse("/fleet", 303)
    return render_page("empty.html", "", visitor, None)


@router.get("/roads")
def roads_page(visitor: Viewer, group: str | None = None) -> Response:
    network, choices = pick_group(visitor, group, lambda each: each.has_stations)
    if network is None:
        return render_page("empty.html", "roads", visitor, None)
    view = roads.roads(visitor.console, network)
    routed = {station for route in view.routes for station in route.stations}
    return render_page(
        *("roads.html", "roads", visitor, network),
        choices=choices,
        roads=view,
        unrouted=[station for station in view.stations if station not in routed],
        hours=[Display(network).clock(network.now + hours * HOUR_S) for hours in (6, 12, 18)],
        map=map_layers.roads_map(network, view),
        waiting=alerts.waiting(visitor.console, network),
    )


@router.get("/stations/{group}/{station_id}")
def station_page(visitor: Viewer, group: str, station_id: str) -> Response:
    network = visitor.group(group)
    detail = station.station_detail(visitor.console, network, station_id)
    return render_page(
        *("station.html", "roads", visitor, network),
        detail=detail,
        chart=station_charts.temperature_chart(detail, Display(network)),
        ice_chart=station_charts.ice_chart(detail, Display(network)),
        grip_chart=station_charts.grip_chart(detail, Display(network)),
        alerts=alerts.find_alerts(visitor.console, [network], alerts.AlertFilter(device=station_id), Paging(limit=5)),
    )


@router.get("/fleet")
def fleet_page(
    visitor: Viewer,
    group: str | None = None,
    days: Days = 30,
    find: str = "",
    worst_first: bool = False,
    cursor: str | None = None,
) -> Response:
    chosen, choices = pick_group(visitor, group, lambda each: each.has_vehicles)
    if chosen is None:
        return render_page("empty.html", "fleet", visitor, None)
    ranking = fleet.ranking(visitor.console, chosen, days)
    listed = [standing for standing in ranking if find.casefold() in standing.driver.casefold()]
    if worst_first:
        listed = lowest_first(listed)
    vehicles = health.devices(visitor.console, chosen, "vehicle")
    return render_page(
        *("fleet.html", "fleet", visitor, chosen),
        choices=choices,
        query={"group": chosen.name, "days": days, "find": find, "worst_first": worst_first or None},
        ranking=ranking,
        median=median_score(ranking),
        drivers=Paging(cursor, ROWS).of(listed),
        vehicles=len(vehicles),
        reporting=sum(health.is_current(vehicle, chosen) for vehicle in vehicles),
        map=map_layers.fleet_map(visitor.console, chosen, vehicles),
        waiting=alerts.waiting(visitor.console, chosen),
    )


@router.get("/drivers/{group}")
def driver_page(visitor: Viewer, group: str, name: str, days: Days = 30, cursor: str | None = None) -> Response:
    chosen = visitor.group(group)
    detail = fleet.driver_detail(visitor.console, chosen, name, days)
    return render_page(
        *("driver.html", "fleet", visitor, chosen),
        detail=detail,
        trees=trees.trees_status(visitor.console, chosen),
        query={"name": name, "days": days},
        chart=charts.trend_chart(detail.trend),
        trips=fleet.trips_of(visitor.console, chosen, name, Paging(cursor, 10), days),
        worst=fleet.worst_events(visitor.console, chosen, name, days),
        alerts=alerts.find_alerts(
            visitor.console, [chosen], alerts.AlertFilter(driver=name, days=days), Paging(limit=5)
        ),
    )


@router.get("/trips/{group}/{trip_id}")
def trip_page(visitor: Viewer, group: str, trip_id: str) -> Response:
    chosen = visitor.group(group)
    detail, display = fleet.trip_detail(visitor.console, chosen, trip_id), Display(chosen)
    # A vehicle's fault can have begun weeks before the trip, and has its chart on its own page.
    charted = [alert for alert in detail.alerts if alert.kind not in ABOUT_THE_VEHICLE]
    readings = episodes.readings_around(visitor.console, chosen, list(filter(episodes.is_episode, charted)))
    figures = {alert.id: event_charts.event_chart(alert, readings, chosen) for alert in charted}
    return render_page(
        *("trip.html", "fleet", visitor, chosen),
        trip=detail.trip,
        events=[(alert, figures.get(alert.id)) for alert in detail.alerts],
        has_more=detail.has_more_alerts,
        map=map_layers.trip_map((a for a in detail.alerts if a.state != "dismissed"), display, detail.trip),
    )


@router.get("/alerts")
def alerts_page(
    request: Request, visitor: Viewer, wanted: Filter, group: str | None = None, cursor: str | None = None
) -> Response:
    groups = visitor.chosen(group)
    return render_page(
        *("alerts.html", "alerts", visitor, groups[0] if len(groups) == 1 else None),
        query={name: request.query_params.get(name, "") for name in ("group", *vars(wanted))},
        kinds=alerts.kinds(visitor.console, groups),
        alerts=alerts.find_alerts(visitor.console, groups, wanted, Paging(cursor, ROWS)),
    )


@router.get("/alerts/{alert_id}")
def alert_page(visitor: Viewer, alert_id: str) -> Response:
    group, alert = alerts.one_alert(visitor.console, visitor.groups, alert_id)
    display, trip = Display(group), fleet.trip_at(visitor.console, group, alert)
    is_vehicles = bool(alert.device) and alert.station_name is None
    needs_readings = is_vehicles and (trip is None or episodes.is_episode(alert))
    readings = episodes.readings_around(visitor.console, group, [alert] if needs_readings else [])
    drawing = map_layers.trip_map([alert], display, trip) if trip else map_layers.event_map(alert, display, readings)
    return render_page(
        *("alert.html", "alerts", visitor, group),
        alert=alert,
        trip=trip,
        chart=event_charts.event_chart(alert, readings, group) if is_vehicles else None,
        map=drawing if is_vehicles else None,
    )


@router.get("/health")
def health_page(visitor: Viewer, group: str | None = None, find: str = "", cursor: str | None = None) -> Response:
    chosen, choices = pick_group(visitor, group, lambda each: True)
    if chosen is None:
        return render_page("empty.html", "health", visitor, None)
    devices = health.devices(visitor.console, chosen)
    return render_page(
        *("health.html", "health", visitor, chosen),
        choices=choices,
        find=find,
        models=health.models(visitor.console, chosen),
        trees=trees.trees_status(visitor.console, chosen),
        device_count=len(devices),
        in_trouble=sum(device.contact != "ok" for device in devices),
        devices=Paging(cursor, 20).of([d for d in devices if find.casefold() in d.status.device.casefold()]),
        quarantine=health.quarantine(visitor.console, chosen),
        deliveries=health.deliveries(visitor.console, chosen),
    )

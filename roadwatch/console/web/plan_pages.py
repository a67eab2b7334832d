"""The pages of the plan: tonight's, the log, and the verification."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from roadwatch.console.core import Group
from roadwatch.console.display import Display
from roadwatch.console.plan import log, season
from roadwatch.console.plan.salt_on_route import SALT_COUNTS_S
from roadwatch.console.plan.tonight import tonight
from roadwatch.console.views.paging import Paging
from roadwatch.console.views.road_map import estimated_lengths_km
from roadwatch.console.web.access import Viewer, Visitor
from roadwatch.console.web.pages import pick_group, render_page
from roadwatch.console.web.plan_api import NightDate
from roadwatch.models.pavement.plan_settings import PUBLISHED_TABLE
from roadwatch.models.pavement.routes import tonnes
from roadwatch.models.pavement.salt import SPREADING_LOSS
from roadwatch.models.pavement.treatment import START_STEP_S
from roadwatch.models.pavement.verification import POLICY_TITLES, RULE_BELOW
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.units import DAY_S

router = APIRouter(include_in_schema=False)

LOG_ROWS = 200
MISSES_SHOWN = 50


def _page(template: str, visitor: Visitor, name: str | None, values: Callable[[Group], dict[str, Any]]) -> Response:
    network, choices = pick_group(visitor, name, lambda each: each.has_stations)
    if network is None:
        return render_page("empty.html", "tonight", visitor, None)
    return render_page(template, "tonight", visitor, network, choices=choices, **values(network))


def _times(group: Group, first: float, last: float) -> list[tuple[str, str]]:
    """Quarters of an hour to choose from. A typed time would be ambiguous in the hour that the clocks repeat."""
    display = Display(group)
    quarters = range(int(first // START_STEP_S) + 1, int(last // START_STEP_S) + 1)
    return [(moment(q * START_STEP_S).isoformat(), display.clock(q * START_STEP_S, "%a %H:%M")) for q in quarters]


@router.get("/tonight")
def tonight_page(visitor: Viewer, group: str | None = None) -> Response:
    def values(network: Group) -> dict[str, Any]:
        table, now = network.settings.plan.table or PUBLISHED_TABLE, network.now
        plan = tonight(visitor.console, network)
        unmeasured = [route.name for route in plan.routes if route.length_km is None and route.proposal.dose]
        return {
            "plan": plan,
            # Only shown: a truck drives further than the shortest way, so an order on it would load too little.
            "estimated_km": estimated_lengths_km(visitor.console, network, unmeasured),
            "tonnes": tonnes,
            "table": table,
            "materials": list(dict.fromkeys([*(row.material for row in table), *SPREADING_LOSS])),
            "times": {
                "start": [(moment(now).isoformat(), "At once"), *_times(network, now, now + DAY_S)],
                "done": [("", "Just now"), *reversed(_times(network, now - SALT_COUNTS_S / 2, now))],
            },
        }

    return _page("tonight.html", visitor, group, values)


@router.get("/tonight/log")
def log_page(
    visitor: Viewer,
    group: str | None = None,
    first: NightDate = None,
    last: NightDate = None,
    route: str = "",
    cursor: str | None = None,
) -> Response:
    def values(network: Group) -> dict[str, Any]:
        return {
            "query": {"group": network.name, "first": first, "last": last, "route": route},
            "entries": log.find_entries(visitor.console, network, first, last, route, Paging(cursor, LOG_ROWS)),
        }

    return _page("plan_log.html", visitor, group, values)


@router.get("/tonight/verification")
def verification_page(
    visitor: Viewer, group: str | None = None, first: NightDate = None, last: NightDate = None
) -> Response:
    def values(network: Group) -> dict[str, Any]:
        limit = Display(network).temperature(RULE_BELOW)
        return {
            "query": {"group": network.name, "first": first, "last": last},
            "season": season.verification(visitor.console, network, first, last),
            "policies": {policy: title.format(limit=limit) for policy, title in POLICY_TITLES.items()},
            "misses_shown": MISSES_SHOWN,
        }

    return _page("verification.html", visitor, group, values)

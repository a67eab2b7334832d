"""Templates, which escape all that they are given."""

from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from roadwatch.console import display, vehicle_text
from roadwatch.console.core import is_group_fault
from roadwatch.console.plan import wording
from roadwatch.console.views.episodes import is_episode
from roadwatch.console.views.roads import is_below_freezing
from roadwatch.console.web.assets import asset_url, plotly_style_ids
from roadwatch.console.web.parameters import PERIODS
from roadwatch.models.driving.score import ENOUGH_KM, PARTS
from roadwatch.models.pavement.prospects import hourly_chances
from roadwatch.telemetry.events import MINIMUM_HOURS, NIGHT_HOURS
from roadwatch.telemetry.text import counted


def _url(path: str, **query: Any) -> str:
    return f"{path}?{urlencode({k: v for k, v in query.items() if v not in (None, '')})}".removesuffix("?")


def _runs(strip: str) -> list[tuple[str, int, int]]:
    """Each run of one letter as the letter, where it starts and its length."""
    runs = [(letter, [hour for hour, _ in run]) for letter, run in groupby(enumerate(strip), lambda pair: pair[1])]
    return [(letter, hours[0], len(hours)) for letter, hours in runs]


_templates = Environment(
    loader=PackageLoader("roadwatch.console.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_templates.globals.update(asset=asset_url, url=_url, plotly_style_ids=plotly_style_ids, OUTLOOKS=display.OUTLOOK_TITLES)
_templates.globals.update(
    chance_hours=NIGHT_HOURS, minimum_hours=MINIMUM_HOURS, periods=PERIODS, parts=PARTS, enough_km=ENOUGH_KM
)
_templates.tests["group_fault"] = is_group_fault
_templates.globals.update(vehicle_text=vehicle_text, wording=wording)
_templates.filters["hourly_chances"] = hourly_chances
_templates.tests["episode"] = is_episode
_templates.tests["below_freezing"] = is_below_freezing
_templates.filters.update(
    words=display.title, percent=display.percent, plural=counted, runs=_runs, capitalised=display.capitalised
)
_templates.filters.update(surface_state=display.surface_state, grip=display.grip, said_at=display.said_at)


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), status)

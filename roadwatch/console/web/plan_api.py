"""The API of tonight's plan, its log and its verification."""

from datetime import date
from typing import Annotated, Self

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from roadwatch.console import handling
from roadwatch.console.plan import decisions, log, season
from roadwatch.console.plan.log_csv import log_csv
from roadwatch.console.plan.tonight import Tonight, tonight
from roadwatch.console.views.paging import Page
from roadwatch.console.web.access import Operator, Viewer
from roadwatch.console.web.api import Csv, Note, route
from roadwatch.console.web.parameters import Paged
from roadwatch.models.pavement.plan_settings import DRY_SALT, Material, Passes, Rate
from roadwatch.models.pavement.treatment import Action, Dose
from roadwatch.models.pavement.verification import Verification

router = APIRouter(prefix="/api")

NightDate = Annotated[
    Annotated[date, Field(ge=date(1971, 1, 1), le=date(2200, 1, 1))] | None,
    BeforeValidator(lambda text: text or None),  # a form sends its empty fields
    Query(description="A night, by the date of its evening. It is included."),
]


class Spread(BaseModel):
    material: Material = DRY_SALT
    rate: Rate | None = Field(None, description="g/m² in each pass.")
    passes: Passes = 1

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        if self.rate is None and self.model_fields_set & {"material", "passes"}:
            raise ValueError("a material or a number of passes needs a rate")
        return self

    @property
    def dose(self) -> Dose | None:
        return None if self.rate is None else Dose(self.material, self.rate, self.passes)


class RouteDecision(Spread):
    """What is left out is as proposed."""

    model_config = ConfigDict(extra="forbid")  # or a misspelt change would confirm the proposal

    route: str
    basis: str = Field(description="The route's `basis`, from the plan that you saw.")
    action: Action | None = None
    start: AwareDatetime | None = None


class Deciding(BaseModel):
    routes: list[RouteDecision] = Field(min_length=1)
    note: Note = ""


class Treating(Spread):
    """Without a rate, the treatment is taken to be the one that was decided, if there is one."""

    route: str
    hours: float | None = Field(None, ge=0, le=24, description="0 takes the mark off. The default is a setting.")
    note: Note = ""
    done: AwareDatetime | None = Field(None, description="When it was spread, if that was not just now.")
    basis: str | None = Field(None, description="If it is given, a second report of one treatment is refused.")


@route("GET", "/groups/{group}/plan", router)
def get_plan(visitor: Viewer, group: str) -> Tonight:
    """Each route's proposal and decision, and the salt that the plan needs."""
    return tonight(visitor.console, visitor.group(group))


@route("POST", "/groups/{group}/plan/decisions", router)
def decide_routes(visitor: Operator, group: str, change: Deciding) -> list[log.Entry]:
    """Confirm or change the plan, and tell the crews. Answers 409, and saves nothing, if a `basis` is out of date."""
    choices = [decisions.Choice(each.route, each.basis, each.action, each.dose, each.start) for each in change.routes]
    return decisions.decide(visitor.console, visitor.group(group), choices, visitor.account.name, change.note)


@route("POST", "/groups/{group}/treatments", router)
def treat_route(visitor: Operator, group: str, change: Treating) -> handling.Treatment | None:
    """Logs a treatment, and quiets the route's icing notifications for a time."""
    console, chosen = visitor.console, visitor.group(group)
    hours = console.settings.treated_hours if change.hours is None else change.hours
    decisions.record_treatment(
        console, chosen, change.route, hours, visitor.account.name, change.note, change.dose, change.done, change.basis
    )
    return handling.treatments(console, chosen).get(change.route)


@route("GET", "/groups/{group}/plan/log", router)
def list_plan_log(
    visitor: Viewer, paging: Paged, group: str, first: NightDate = None, last: NightDate = None, route: str = ""
) -> Page[log.Entry]:
    """Every decision, treatment and warning, newest first, with the forecast as it then stood."""
    return log.find_entries(visitor.console, visitor.group(group), first, last, route, paging)


@router.get("/groups/{group}/plan/log.csv", operation_id="export_plan_log", response_class=Csv)
def export_plan_log(
    visitor: Viewer, group: str, first: NightDate = None, last: NightDate = None, route: str = ""
) -> StreamingResponse:
    """Every entry that matches, newest first."""
    lines = log_csv(visitor.console, visitor.group(group), first, last, route)
    return Csv(lines, headers={"content-disposition": 'attachment; filename="plan-log.csv"'})


@route("GET", "/groups/{group}/verification", router)
def get_verification(visitor: Viewer, group: str, first: NightDate = None, last: NightDate = None) -> Verification:
    """How the forecasts and the plan did, by default over the last year."""
    return season.verification(visitor.console, visitor.group(group), first, last)

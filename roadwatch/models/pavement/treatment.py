"""From the prospects of a route's stations to a proposal: none, watch, or treat, with what and by when."""

from collections.abc import Sequence
from datetime import datetime
from math import inf
from typing import Literal

from msgspec import Struct

from roadwatch.models.pavement.plan_settings import PUBLISHED_TABLE, PUBLISHED_TABLE_NAME, PlanSettings, RoadHazard
from roadwatch.models.pavement.prospects import Prospect
from roadwatch.models.pavement.routes import Route
from roadwatch.telemetry.events import moment

Action = Literal["none", "watch", "treat"]
ACTIONS: tuple[Action, ...] = ("none", "watch", "treat")
Cause = Literal["ice_now", "likely", "repeat", "salted", "warned", "possible", "unknown", "estimated", "dry", "mild"]
START_STEP_S = 15 * 60  # a latest start is rounded down to this
_ESTIMATE_SAFE_ABOVE = 2.0  # °C, for the low end of an estimated place's interval


class Dose(Struct, frozen=True):
    material: str
    rate: float  # g/m² in each pass
    passes: int = 1

    @property
    def total(self) -> float:
        return self.rate * self.passes


class Proposal(Struct, kw_only=True):
    """The minimum is the coldest station's, and the chance that of the station where ice is likeliest."""

    action: Action
    cause: Cause
    station: str | None = None  # the one that decides
    minimum: float | None = None
    low: float | None = None
    high: float | None = None
    chance: float | None = None
    hazard: RoadHazard | None = None
    onset: datetime | None = None
    dose: Dose | None = None  # None unless it is to be treated
    table_dose: Dose | None = None  # whatever the action; None if the table has no line for the hazard
    beyond_table: bool = False  # it is colder than any line for the hazard, so the dose is the coldest line's
    latest_start: datetime | None = None  # in the past if the route can no longer be finished in time
    unknown: list[str] = []  # the stations that cannot be relied on


def table_name(settings: PlanSettings) -> str:
    return settings.table_name if settings.table else PUBLISHED_TABLE_NAME


def look_up(settings: PlanSettings, hazard: RoadHazard, minimum: float | None, wet: bool) -> tuple[Dose | None, bool]:
    """The dose of the mildest line that covers the minimum, and whether it is colder than them all."""
    roads = ("any", "wet" if wet else "dry")
    rows = [row for row in settings.table or PUBLISHED_TABLE if row.hazard == hazard and row.road in roads]
    if not rows:
        return None, False
    rows.sort(key=lambda row: (inf if row.down_to_c is None else -row.down_to_c, row.road == "any"))
    coldest = -inf if minimum is None else round(minimum, 1)  # as it is shown
    covering = [row for row in rows if row.down_to_c is None or row.down_to_c <= coldest]
    row = covering[0] if covering else next(row for row in rows if row.down_to_c == rows[-1].down_to_c)
    return Dose(row.material, row.rate, row.passes), not covering and minimum is not None


def propose(
    route: Route, prospects: Sequence[Prospect], settings: PlanSettings, salt_lasts_until: float | None = None
) -> Proposal:
    """`salt_lasts_until` is for a route that has been treated, and is infinite if its salt outlasts the risk."""
    if not prospects:
        return Proposal(action="watch", cause="unknown")
    worst = max(prospects, key=lambda each: (bool(each.present.ice), each.chance or 0))
    coldest = min(prospects, key=lambda each: inf if each.minimum is None else each.minimum)
    calling = [each for each in prospects if (each.chance or 0) >= settings.treat_chance]
    action, cause, deciding = _judge(prospects, worst, coldest, settings, salt_lasts_until)
    proposal = Proposal(action=action, cause=cause, station=deciding.station, chance=worst.chance)
    proposal.minimum, proposal.low, proposal.high = coldest.minimum, coldest.low, coldest.high
    proposal.unknown = [each.station for each in prospects if each.doubt]
    proposal.onset = min((each.onset for each in prospects if each.onset), default=None)

    # One spreader setting serves the whole route, so it is the heaviest that any station calls for.
    lines = [(each, *look_up(settings, each.hazard, coldest.minimum, each.wet)) for each in calling or [worst]]
    heaviest, dose, proposal.beyond_table = max(
        lines, key=lambda line: (line[1].total if line[1] else inf, line[0] is worst)
    )
    proposal.table_dose, proposal.dose = dose, dose if action == "treat" else None
    if proposal.onset:
        proposal.hazard = heaviest.hazard
        due = max(proposal.onset.timestamp(), -inf if salt_lasts_until is None else salt_lasts_until)
        if due < inf:
            start = due - route.pass_s * (dose.passes if dose else 1)
            proposal.latest_start = moment(start // START_STEP_S * START_STEP_S)
    return proposal


def _judge(
    prospects: Sequence[Prospect], worst: Prospect, coldest: Prospect, settings: PlanSettings, salt: float | None
) -> tuple[Action, Cause, Prospect]:
    chance = worst.chance or 0
    if chance >= settings.treat_chance:
        if salt is None:
            return "treat", "ice_now" if worst.present.ice else "likely", worst
        return ("watch", "salted", worst) if salt == inf else ("treat", "repeat", worst)
    if chance >= settings.watch_chance:
        return "watch", "possible", worst
    is_all_estimated = all(each.estimated for each in prospects)
    for each in prospects:
        if each.present.warning:
            return "watch", "warned", each
    for each in prospects:
        if each.doubt:
            return "watch", "unknown", each
    for each in prospects:
        if each.estimated and (is_all_estimated or each.low is None or each.low <= _ESTIMATE_SAFE_ABOVE):
            return "watch", "estimated", each
    return "none", "dry" if coldest.minimum is not None and coldest.minimum <= 0 else "mild", coldest

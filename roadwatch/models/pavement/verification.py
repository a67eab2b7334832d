"""How a season went: the forecasts' errors beside the naive answers, and the plan beside simpler rules."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from math import inf
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct

from roadwatch.models.pavement.night_records import LEADS_H, Night, StationNight
from roadwatch.models.pavement.plan_settings import PlanSettings
from roadwatch.models.pavement.routes import Route, routes_of, tonnes
from roadwatch.models.pavement.treatment import Dose, look_up, propose
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Score

RULE_BELOW = 1.0  # °C
MARGINAL_WITHIN = 5.0  # °C of freezing; a summer night's error says nothing about a decision
Policy = Literal["afternoon", "updated", "forecast_rule", "measured_rule", "logged"]
POLICY_TITLES: dict[Policy, str] = {
    "afternoon": "The afternoon's plan alone",
    "updated": "The plan, with the night's updates",
    "forecast_rule": "Treat whenever it is forecast below {limit}",
    "measured_rule": "Treat whenever it falls below {limit} (hindsight)",
    "logged": "The treatments that were logged",
}


class Treated(NamedTuple):
    g_m2: float | None  # None if the rate is not known
    done: float = -inf  # when the route was covered; ice that came earlier was missed


class Outcome(Struct):
    """One way of deciding, counted in nights of one route. A night that was treated too late is also missed."""

    policy: Policy
    treated: int = 0
    missed: int = 0
    needless: int = 0
    g_m2: float = 0  # over the season, on the average route
    tonnes: float | None = 0  # None if a route has no length
    without_rate: int = 0  # treatments that the salt leaves out


class Miss(Struct):
    """An icy night that the afternoon's plan did not treat."""

    night: date
    route: str
    proposed: str
    chance: float | None
    forecast_minimum: float | None
    minimum: float
    caught_later: bool


class Verification(Struct):
    first_night: date | None
    last_night: date | None
    routes: int
    judged: int  # nights of one route
    icy: int
    unjudged: int  # for want of a forecast or of readings
    scores: list[Score]
    outcomes: list[Outcome]
    misses: list[Miss]  # newest first
    logged_since: date | None = None  # the log's first night, if nights before it are judged


def verify(
    nights: Sequence[Night],
    settings: GroupSettings,
    logged: Mapping[tuple[date, str], Treated] | None = None,
    log_began: date = date.min,
) -> Verification:
    """`nights` are in order. A route is judged by those of its stations that have both a forecast and readings."""
    routes = routes_of(settings, {record.station for night in nights for record in night.stations})
    outcomes = {policy: Outcome(policy) for policy in POLICY_TITLES if policy != "logged" or logged}
    result = Verification(None, None, 0, 0, 0, 0, _scores(nights), list(outcomes.values()), [])
    judged_routes = set()
    for night in nights:
        records = {record.station: record for record in night.stations}
        for route in routes:
            own = [records[station] for station in route.stations if station in records]
            if not (judged := [each for each in own if each.said and each.said.chance is not None]):
                result.unjudged += bool(own)
                continue
            first_ice = min((each.first_ice for each in judged if each.first_ice is not None), default=None)
            calls, miss = _calls(night, route, judged, settings.plan)
            if logged and night.night < log_began:
                result.logged_since = log_began
            elif logged:
                calls["logged"] = logged.get((night.night, route.name))
            # Ice that was there at the decision cannot be forestalled, so any treatment of it is in time.
            needed_by = inf if first_ice is None or first_ice <= night.decided else first_ice
            for policy, call in calls.items():
                _count(outcomes[policy], route, call, first_ice is not None, needed_by)
            if first_ice is not None and not calls["afternoon"]:
                miss.caught_later = calls["updated"] is not None and calls["updated"].done <= needed_by
                result.misses.append(miss)
            result.judged, result.icy = result.judged + 1, result.icy + (first_ice is not None)
            result.first_night, result.last_night = result.first_night or night.night, night.night
            judged_routes.add(route.name)
    result.routes = len(judged_routes)
    if logged and result.last_night and result.last_night < log_began:
        result.outcomes.remove(outcomes["logged"])  # a row of zeros would read as a perfect record
    has_lengths = all(route.length_km for route in routes if route.name in judged_routes)
    for outcome in result.outcomes:
        outcome.g_m2 = round(outcome.g_m2 / max(result.routes, 1), 1)
        outcome.tonnes = round(outcome.tonnes or 0, 2) if has_lengths and judged_routes else None
    result.misses.reverse()
    return result


def _calls(
    night: Night, route: Route, records: list[StationNight], plan: PlanSettings
) -> tuple[dict[Policy, Treated | None], Miss]:
    """What each policy does, and the line for the list of misses. The rules treat at the plan's rate where it does."""
    said = [record.said for record in records if record.said]
    proposal = propose(route, said, plan)
    minimum = min(record.minimum for record in records if record.minimum is not None)
    afternoon = updated = by_rule = _treated(proposal.dose) if proposal.action == "treat" else None
    if by_rule is None:
        by_rule = _treated(look_up(plan, "frost", proposal.minimum, any(each.wet for each in said))[0])
        later = [(each.later.issued, each.later) for each in records if each.later and each.later.issued]
        if later:
            issued, first = min(later, key=lambda pair: pair[0])
            updated = _treated(propose(route, [first], plan).dose, issued.timestamp() + route.pass_s)
    calls: dict[Policy, Treated | None] = {
        "afternoon": afternoon,
        "updated": updated,
        "forecast_rule": by_rule if proposal.minimum is not None and proposal.minimum < RULE_BELOW else None,
        "measured_rule": by_rule if minimum < RULE_BELOW else None,
    }
    return calls, Miss(night.night, route.name, proposal.action, proposal.chance, proposal.minimum, minimum, False)


def _treated(dose: Dose | None, done: float = -inf) -> Treated:
    return Treated(dose.total if dose else None, done)


def _count(outcome: Outcome, route: Route, call: Treated | None, was_icy: bool, needed_by: float) -> None:
    outcome.missed += was_icy and (call is None or call.done > needed_by)
    if call:
        outcome.treated += 1
        outcome.needless += not was_icy
        outcome.without_rate += call.g_m2 is None
        outcome.g_m2 += call.g_m2 or 0
        outcome.tonnes = (outcome.tonnes or 0) + (tonnes(call.g_m2 or 0, route.length_km, route.width_m) or 0)


def _scores(nights: Sequence[Night]) -> list[Score]:
    """Station by station. Each figure and its baseline are over the same cases, and lower is better."""
    minima, chances = [], []
    at_lead: dict[int, list[tuple[float, float]]] = {lead: [] for lead in LEADS_H}
    for record, before in _with_last_night(nights):
        said, came = record.said, record.minimum
        assert said is not None and came is not None
        for lead, error, no_change in record.errors:
            at_lead[lead].append((error, no_change))
        if before and before.minimum is not None and said.minimum is not None and abs(came) <= MARGINAL_WITHIN:
            minima.append((said.minimum - came, before.minimum - came))
        if said.chance is not None and not said.present.ice:
            chances.append((said.chance, record.first_ice is not None))
    usual = fmean(was_icy for _, was_icy in chances) if chances else 0
    squares = [((chance - was_icy) ** 2, (usual - was_icy) ** 2) for chance, was_icy in chances]
    tables = [
        ("Error of the night's minimum (°C)", "as last night", minima),
        *((f"Error at +{lead} h (°C)", "no change", errors) for lead, errors in at_lead.items()),
        ("Brier score of the chance of ice", "the season's average", squares),
    ]
    return [
        Score(name, fmean(abs(own) for own, _ in cases), fmean(abs(naive) for _, naive in cases), baseline, len(cases))
        for name, baseline, cases in tables
        if cases
    ]


def _with_last_night(nights: Sequence[Night]) -> Iterator[tuple[StationNight, StationNight | None]]:
    by_date = {night.night: night.stations for night in nights}
    for night in nights:
        before = {record.station: record for record in by_date.get(night.night - timedelta(days=1), ())}
        yield from ((record, before.get(record.station)) for record in night.stations if record.said)

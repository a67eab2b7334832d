"""Tonight's plan as it stands: each route's proposal, the officer's decision, and the salt that it all needs."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from math import inf

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display
from roadwatch.console.plan import wording
from roadwatch.console.plan.log import Entry, Grounds, entries_between, night_span
from roadwatch.console.plan.salt_on_route import SALT_COUNTS_S, salt_on_route
from roadwatch.console.views.roads import current_forecasts, stations
from roadwatch.models.pavement.prospects import Present, Prospect, is_morning, night_of, prospect
from roadwatch.models.pavement.routes import Route, routes_of, tonnes
from roadwatch.models.pavement.salt import SaltLeft
from roadwatch.models.pavement.treatment import ACTIONS, Action, Dose, Proposal, propose, table_name
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.units import DAY_S, HOUR_S

_TIME_TO_RECORD_S = HOUR_S / 2


class RoutePlan(Struct, kw_only=True):
    """To decide, send `basis` back: it changes with the proposal, and with anyone else's decision."""

    name: str
    length_km: float | None
    width_m: float
    treat_minutes: float
    proposal: Proposal
    reason: str
    salt_t: float | None  # for the proposal; None where that has no rate, or the route no length
    stations: list[Prospect]
    salt_left: SaltLeft | None
    basis: str
    decision: Entry | None = None  # tonight's latest
    treatment: Entry | None = None  # tonight's latest
    is_carried_out: bool = False  # a treatment has followed the decision
    warning: Entry | None = None  # that the forecast has turned, if nobody has acted since
    told: dict[str, str] = {}  # each recipient of the decision, and whether it is waiting, sent or failed

    @property
    def standing_decision(self) -> Entry | None:
        """The decision, unless a treatment has followed it."""
        return None if self.is_carried_out else self.decision

    @property
    def awaits_decision(self) -> bool:
        if self.warning:
            return True
        return not self.standing_decision and (not self.treatment or self.proposal.action == "treat")

    @property
    def can_be_confirmed(self) -> bool:
        return self.awaits_decision and (self.proposal.action != "treat" or self.proposal.dose is not None)

    @property
    def action(self) -> Action | None:
        """As decided, or else as proposed."""
        return (self.standing_decision or self.proposal).action


class SaltNeeded(Struct):
    tonnes: dict[str, float]  # by material
    not_known: list[str]  # the routes that `tonnes` leaves out, for want of a length or a rate


class Tonight(Struct):
    """`night` is the date of its evening, and it lasts `until` noon. Routes are in order of urgency."""

    night: date
    now: datetime
    until: datetime
    table: str
    salt: SaltNeeded
    routes: list[RoutePlan]
    names: dict[str, str]  # of the stations
    on_no_route: list[str]
    is_morning: bool  # so this is the rest of the last night, and says nothing of the coming one
    stray_orders: list[Entry]  # to treat routes that have since been taken out of the settings

    def title_of(self, route: RoutePlan) -> str:
        """A station that stands for a route goes by its own name."""
        return self.names[route.name] if [each.station for each in route.stations] == [route.name] else route.name

    def grounds(self, route: RoutePlan) -> Grounds:
        return Grounds(route.proposal, route.reason, self.table, route.stations, route.salt_left)


def tonnes_of(route: RoutePlan, dose: Dose | None) -> float | None:
    exact = tonnes(dose.total, route.length_km, route.width_m) if dose else None
    return None if exact is None else round(exact, 3)


def tonight(console: Console, group: Group) -> Tonight:
    settings, display, (start, end) = group.settings.plan, Display(group), night_span(group)
    statuses = {station: view.status for station, view in stations(console, group).items()}
    names = {station: status.name or station for station, status in statuses.items()}
    forecasts, night = current_forecasts(console, group), night_of(group.now, group.settings.timezone)
    entries = defaultdict(list)
    for entry in entries_between(console, group, min(start, group.now - SALT_COUNTS_S), end):
        entries[entry.route_in(group.settings.routes)].append(entry)
    routes, plans, told = routes_of(group.settings, statuses), [], _deliveries(console, group)
    morning = is_morning(group.now, group.settings.timezone)
    for route in routes:
        # Late in the morning it looks past noon, or ice soon after would leave no time to treat.
        until = max(end, group.now + route.pass_s + HOUR_S)
        own = [statuses[station] for station in route.stations]
        prospects = [
            prospect(s.station, Present.of(s), forecasts.get(s.station), group.now, until, settings.watch_chance)
            for s in own
        ]
        salt = salt_on_route(console, group, entries[route.name], own, prospects)
        lasts = None if salt is None else salt.lasts_until.timestamp() if salt.lasts_until else inf
        proposal = propose(route, prospects, settings, lasts)
        plan = RoutePlan(
            name=route.name,
            length_km=route.length_km,
            width_m=route.width_m,
            treat_minutes=route.pass_s / 60,
            proposal=proposal,
            reason=wording.reason(proposal, prospects, names, display),
            salt_t=None,
            stations=prospects,
            salt_left=salt,
            basis="",
        )
        plan.salt_t = tonnes_of(plan, proposal.dose)
        if morning and proposal.action != "treat":
            plan.reason += f" This looks ahead only until {display.time(until)}."
        _add_entries(plan, night, _since(entries.pop(route.name), start, route, group.now))
        plan.told = told.get(plan.decision.id, {}) if plan.decision else {}
        plans.append(plan)
    plans.sort(key=_urgency)
    unrouted = sorted(statuses.keys() - {station for route in routes for station in route.stations})
    return Tonight(
        night=night,
        now=moment(group.now),
        until=moment(end),
        table=table_name(settings),
        salt=_salt(plans),
        routes=plans,
        names=names,
        on_no_route=unrouted,
        is_morning=morning,
        stray_orders=[order for own in entries.values() if (order := _last_order(own)) and order.time >= moment(start)],
    )


def _last_order(entries: Sequence[Entry]) -> Entry | None:
    """The last thing that a person did, if that was to order a treatment."""
    last = next((entry for entry in reversed(entries) if entry.kind != "warning"), None)
    return last if last and last.action == "treat" else None


def _since(entries: Sequence[Entry], noon: float, route: Route, now: float) -> list[Entry]:
    """Tonight's entries. An order from before noon is one if it starts after noon, or while its crew may be out."""
    own = [entry for entry in entries if entry.time.timestamp() >= noon]
    order = _last_order([entry for entry in entries if entry.time.timestamp() < noon])
    if order and order.start and order.dose:
        start = order.start.timestamp()
        if start >= noon or now < start + route.pass_s * order.dose.passes + _TIME_TO_RECORD_S:
            return [order, *own]
    return own


def _add_entries(plan: RoutePlan, night: date, entries: Sequence[Entry]) -> None:
    acted = 0
    for entry in entries:
        if entry.kind == "warning":
            plan.warning = entry
        elif entry.kind == "decision":
            plan.decision, plan.warning, plan.is_carried_out, acted = entry, None, False, entry.id
        elif entry.kind == "treatment":
            plan.treatment, plan.warning, acted = entry, None, entry.id
            plan.is_carried_out |= plan.decision is not None and plan.decision.is_ended_by(entry)
        else:  # the mark was taken off, so what was decided stands again
            plan.treatment, plan.is_carried_out = None, False
    proposal = plan.proposal
    plan.basis = f"{night}/{acted}/{proposal.action}/{proposal.dose.total if proposal.dose else 0:g}"


def _urgency(plan: RoutePlan) -> tuple[bool, int, float, float, str]:
    proposal = plan.proposal
    start = proposal.latest_start.timestamp() if proposal.latest_start else inf
    return plan.warning is None, -ACTIONS.index(proposal.action), start, -(proposal.chance or 0), plan.name


def _salt(plans: Sequence[RoutePlan]) -> SaltNeeded:
    needed = SaltNeeded({}, [])
    for plan in plans:
        if (chosen := plan.standing_decision or plan.proposal).action == "treat":
            if chosen.dose and (own := tonnes_of(plan, chosen.dose)) is not None:
                needed.tonnes[chosen.dose.material] = round(needed.tonnes.get(chosen.dose.material, 0) + own, 3)
            else:
                needed.not_known.append(plan.name)
    return needed


def _deliveries(console: Console, group: Group) -> dict[int, dict[str, str]]:
    """For each recent decision, the state of its message to each recipient."""
    told: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for recipient, entries, state in console.database.sql.execute(
        """SELECT recipient, json_array(entry), 'waiting' FROM plan_pending UNION ALL
        SELECT recipient, subject, iif(state = 'waiting' AND error != '', 'failed', state)
        FROM messages INDEXED BY messages_on_plans
        WHERE topic = 'plan' AND grp = ? AND queued > (SELECT time FROM queue_clock) - ?""",
        (group.name, 2 * DAY_S),
    ):
        for entry in json.loads(entries):
            told[entry][recipient] = state
    return told

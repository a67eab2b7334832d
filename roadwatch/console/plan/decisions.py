"""What an officer does with the plan: decide for some routes, and record a treatment."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from roadwatch.console import handling
from roadwatch.console.core import ConflictError, Console, Group, NotFoundError
from roadwatch.console.display import Display
from roadwatch.console.notifications.plan_messages import tell_of
from roadwatch.console.plan.log import Entry, Kind, add_entry
from roadwatch.console.plan.salt_on_route import SALT_COUNTS_S
from roadwatch.console.plan.tonight import RoutePlan, Tonight, tonight, tonnes_of
from roadwatch.console.plan.wording import entry_text, proposal_text
from roadwatch.models.pavement.treatment import Action, Dose
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.units import DAY_S, HOUR_S


class Choice(NamedTuple):
    """What is None is as proposed."""

    route: str
    basis: str
    action: Action | None = None
    dose: Dose | None = None
    start: datetime | None = None


def _route(plan: Tonight, name: str) -> RoutePlan:
    for route in plan.routes:
        if route.name == name:
            return route
    raise NotFoundError("There is no such route.")


def decide(console: Console, group: Group, choices: Sequence[Choice], account: str, note: str) -> list[Entry]:
    """All of the choices are recorded, or none."""
    if len({choice.route for choice in choices}) < len(choices):
        raise InputError("A route is named twice.")
    tonight(console, group)  # reads the series store, which may be slow, before the database is locked
    entries = []
    with console.database.writing():
        plan = tonight(console, group)
        for choice in choices:
            route = _route(plan, choice.route)
            _require_unchanged(route, choice.basis, group)
            entry = Entry(route=route.name, kind="decision", time=plan.now, by=account, note=note)
            entry.action, entry.grounds = choice.action or route.proposal.action, plan.grounds(route)
            if entry.action == "treat":
                _add_treatment(entry, route, choice, group)
            elif choice.dose or choice.start:
                raise InputError("A rate or a start goes only with the action `treat`.")
            _relate_to_earlier_order(entry, route)
            add_entry(console, group, entry)
            tell_of(console, group, entry, is_urgent=entry.action == "treat" or entry.amends == "cancelled")
            entries.append(entry)
    return entries


def _add_treatment(entry: Entry, route: RoutePlan, choice: Choice, group: Group) -> None:
    entry.dose = choice.dose or route.proposal.table_dose
    if entry.dose is None:
        raise InputError(f"The table has no line for the hazard on {route.name}: give a material and a rate.")
    entry.start = max(choice.start or route.proposal.latest_start or entry.time, entry.time)
    if entry.start.timestamp() > group.now + DAY_S + HOUR_S:  # a night can have 25 hours
        raise InputError("The start must be within the next day.")
    entry.salt_t = tonnes_of(route, entry.dose)


def _relate_to_earlier_order(entry: Entry, route: RoutePlan) -> None:
    """A crew that gets two messages must know whether to go out once, twice or not at all."""
    earlier = route.standing_decision
    if earlier is None:
        return
    if earlier.start is None:
        # A cancellation that is replaced before it leaves is not sent, so this one has to carry it.
        is_untold = earlier.amends == "cancelled" and any(state != "sent" for state in route.told.values())
        if is_untold:
            entry.amends = "changed" if entry.action == "treat" else "cancelled"
    elif entry.action != "treat":
        entry.amends = "cancelled"
    elif (entry.dose, entry.start) == (earlier.dose, max(earlier.start, entry.time)):
        entry.amends, entry.start = "kept", earlier.start
    else:
        entry.amends = "changed"


def _require_unchanged(route: RoutePlan, basis: str, group: Group) -> None:
    if basis == route.basis:
        return
    display = Display(group)
    last = max(filter(None, (route.decision, route.treatment)), key=lambda entry: entry.id, default=None)
    if last and f"/{last.id}/" not in basis:
        change = f"{last.by} acted on {route.name} at {display.time(last.time)}. {entry_text(last, display)}"
    else:
        change = f"The proposal for {route.name} has changed. {proposal_text(route.proposal, display)}"
    raise ConflictError(f"{change}. Nothing was saved: look at the plan again.")


def record_treatment(
    console: Console,
    group: Group,
    name: str,
    hours: float,
    account: str,
    note: str,
    dose: Dose | None = None,
    done: datetime | None = None,
    basis: str | None = None,
) -> None:
    """Marks the route too, and zero hours takes the mark off. Without a `dose`, it is the one that was decided."""
    if done and not group.now - SALT_COUNTS_S <= done.timestamp() <= group.now + 300:
        raise InputError("The time of a treatment must be within the last day.")
    tonight(console, group)  # as in `decide`
    with console.database.writing():
        plan = tonight(console, group)
        route = _route(plan, name)
        # Only another person's act matters here: what has been spread does not depend on the proposal.
        if basis and basis.split("/")[1:2] != route.basis.split("/")[1:2]:
            _require_unchanged(route, basis, group)
        kind: Kind = "treatment" if hours else "unmarked"
        entry = Entry(route=name, kind=kind, time=plan.now, by=account, note=note, grounds=plan.grounds(route))
        if hours:
            entry.start, entry.marked_hours = min(done or plan.now, moment(group.now)), hours
            decided = route.standing_decision
            entry.dose = dose or (decided.dose if decided and decided.is_ended_by(entry) else None)
            entry.salt_t = tonnes_of(route, entry.dose)
        add_entry(console, group, entry)
        handling.treat(console, group, name, hours, account, note)

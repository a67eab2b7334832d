"""Notices when the forecast turns against what was decided or done, and says so once."""

from collections.abc import Iterable, Iterator
from typing import get_args

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display, percent
from roadwatch.console.notifications.plan_messages import tell_of
from roadwatch.console.plan.log import URGENT_TURNS, Entry, Turn, add_entry, night_span
from roadwatch.console.plan.tonight import RoutePlan, tonight
from roadwatch.console.plan.wording import proposal_text
from roadwatch.models.pavement.prospects import Prospect
from roadwatch.models.pavement.treatment import Dose
from roadwatch.telemetry.units import DAY_S, HOUR_S

_EARLIER_BY_S = HOUR_S / 2  # a forecast's times wander by less than this
_LIKELIER_BY = 0.25
_REPEAT_NOTICE_S = HOUR_S
_ICE_ON_SALT = "A station shows ice or snow in spite of the treatment"
_TURNS = get_args(Turn)


def review_plans(console: Console) -> None:
    acted = "SELECT 1 FROM plan_log WHERE grp = ? AND time >= ? AND time < ?"
    for group in console.groups():
        start, end = night_span(group)
        if group.importing or not console.database.sql.execute(acted, (group.name, start - DAY_S, end)).fetchone():
            continue
        if any(_new_warnings(console, group)) and not console.queue_clock.wall_has_just_leapt():
            with console.database.writing():  # an officer may have acted meanwhile, so it looks again under the lock
                for warning in _new_warnings(console, group):
                    add_entry(console, group, warning)
                    tell_of(console, group, warning, is_urgent=warning.turn in URGENT_TURNS)


def _new_warnings(console: Console, group: Group) -> Iterator[Entry]:
    """A second warning follows the first only if it is graver, as when a forecast of ice comes true."""
    plan, display = tonight(console, group), Display(group)
    for route in plan.routes:
        turn, change = _turn(route, group)
        if turn and (route.warning is None or _TURNS.index(turn) > _TURNS.index(route.warning.turn)):
            note = (
                f"{change}. Now proposed: {proposal_text(route.proposal, display).replace('Treat: ', 'treat with ')}."
            )
            grounds = plan.grounds(route)
            yield Entry(route=route.name, kind="warning", time=plan.now, note=note, turn=turn, grounds=grounds)


def _total(dose: Dose | None) -> float:
    return dose.total if dose else 0


def _has_ice(stations: Iterable[Prospect]) -> bool:
    return any(each.present.ice for each in stations)


def _turn(route: RoutePlan, group: Group) -> tuple[Turn | None, str]:
    """Only what the officer did not know counts, so a proposal that they overruled is not brought up again."""
    now, decision = route.proposal, route.standing_decision
    if decision is None or decision.grounds is None:
        return _turn_after_treatment(route, group) if route.treatment else (None, "")
    then = decision.grounds.proposal
    is_due = decision.start is not None and decision.start.timestamp() <= group.now
    if now.action != "treat":
        if decision.action == then.action == "treat" and now.action == "none" and not is_due:
            return "eased", "The forecast no longer calls for the treatment that was ordered"
        # A silent worker has a message of its own.
        if decision.action == "none" and set(now.unknown) - set(then.unknown) and not group.worker_silent:
            return "unseen", "No action was decided, but a station can no longer be relied on"
        return None, ""
    if route.salt_left:  # a salted road is often wet and below zero, which is no news
        salt_then = decision.grounds.salt_left
        if route.salt_left.ice_seen and not (salt_then and salt_then.ice_seen):
            return "ice", _ICE_ON_SALT
    elif _has_ice(route.stations) and not _has_ice(decision.grounds.stations):
        if not is_due:
            return "ice", "Ice has formed before any treatment"
        return "ice", "Ice has formed, and no treatment has been recorded"
    if decision.action != "treat" and then.action != "treat":
        return "worse", f"No {'repeat' if route.salt_left else 'treatment'} was planned, but one is now needed"
    if decision.action != "treat" and (now.chance or 0) >= (then.chance or 0) + _LIKELIER_BY:
        return "worse", f"The chance of ice has risen from {percent(then.chance)} to {percent(now.chance)}"
    if _total(now.dose) > max(_total(decision.dose), _total(then.dose)):
        return "worse", "The forecast has worsened, and calls for more than was planned"
    if decision.start and now.latest_start and not is_due:
        known = min(decision.start, then.latest_start or decision.start)
        if (known - now.latest_start).total_seconds() >= _EARLIER_BY_S:
            return "worse", "Ice may come sooner than the planned start allows for"
    if route.warning and route.warning.turn == "eased":
        return "back", "The treatment is needed after all, as was planned"
    return None, ""


def _turn_after_treatment(route: RoutePlan, group: Group) -> tuple[Turn | None, str]:
    proposal, salt = route.proposal, route.salt_left
    if proposal.action != "treat" or proposal.latest_start is None:
        return None, ""
    if salt is None:  # a bare mark that lapses reopens the icing alerts instead
        is_spent = route.treatment is not None and route.treatment.dose is not None
        return ("worse", "The salt of the last treatment has gone, and another is needed") if is_spent else (None, "")
    if salt.ice_seen:
        return "ice", _ICE_ON_SALT
    if salt.g_m2 is None or proposal.latest_start.timestamp() > group.now + _REPEAT_NOTICE_S:
        return None, ""
    basis = "By the measured freezing point" if salt.measured else "By estimate"
    return "worse", f"{basis}, the salt will not last the night"

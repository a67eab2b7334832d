"""Notices when the forecast turns against what was decided or done, and says so once."""

from collections.abc import Iterator
from typing import get_args

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display
from roadwatch.console.notifications.plan_messages import tell_of
from roadwatch.console.plan.log import Entry, Turn, add_entry, night_span
from roadwatch.console.plan.tonight import RoutePlan, tonight
from roadwatch.console.plan.wording import proposal_text
from roadwatch.models.pavement.treatment import Dose
from roadwatch.telemetry.units import DAY_S, HOUR_S

_EARLIER_BY_S = HOUR_S / 2  # a forecast's times wander by less than this
_REPEAT_NOTICE_S = HOUR_S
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
                    tell_of(console, group, warning, is_urgent=warning.turn != "unseen")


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


def _turn(route: RoutePlan, group: Group) -> tuple[Turn | None, str]:
    """Only what the officer did not know counts, so a proposal that they overruled is not brought up again."""
    now, decision = route.proposal, route.standing_decision
    if decision is None or decision.grounds is None:
        return _turn_after_treatment(route, group) if route.treatment else (None, "")
    then = decision.grounds.proposal
    if now.action != "treat":
        # A silent worker has a message of its own.
        if decision.action == "none" and set(now.unknown) - set(then.unknown) and not group.worker_silent:
            return "unseen", "No action was decided, but a station can no longer be relied on"
        return None, ""
    is_due = decision.start is not None and decision.start.timestamp() <= group.now
    has_new_ice = now.hazard == "ice" or now.cause == "ice_now"
    if has_new_ice and then.hazard != "ice" and then.cause != "ice_now":
        if not is_due:
            return "ice", "Ice has formed before any treatment"
        return "ice", "Ice has formed, and no treatment has been recorded"
    if decision.action != "treat" and then.action != "treat":
        return "worse", "No treatment was planned, but one is now needed"
    if _total(now.dose) > max(_total(decision.dose), _total(then.dose)):
        return "worse", "The forecast has worsened, and calls for more than was planned"
    if decision.start and now.latest_start and not is_due:
        known = min(decision.start, then.latest_start or decision.start)
        if (known - now.latest_start).total_seconds() >= _EARLIER_BY_S:
            return "worse", "Ice may come sooner than the planned start allows for"
    return None, ""


def _turn_after_treatment(route: RoutePlan, group: Group) -> tuple[Turn | None, str]:
    proposal, salt = route.proposal, route.salt_left
    if salt is None or proposal.cause != "repeat" or proposal.latest_start is None:
        return None, ""
    if salt.ice_seen:
        return "ice", "A station shows ice or snow in spite of the treatment"
    if salt.g_m2 is None or proposal.latest_start.timestamp() > group.now + _REPEAT_NOTICE_S:
        return None, ""
    basis = "By the measured freezing point" if salt.measured else "By estimate"
    return "worse", f"{basis}, the salt will not last the night"

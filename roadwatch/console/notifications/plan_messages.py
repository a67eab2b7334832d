"""Tells crews of the officer's decisions, and the officer that the forecast has turned against one."""

from collections.abc import Collection

from roadwatch.console.core import Console, Group
from roadwatch.console.display import Display
from roadwatch.console.notifications.message import Line, Message, Topic
from roadwatch.console.notifications.routing import Filter
from roadwatch.console.notifications.wording import link_to, message_about
from roadwatch.console.plan.log import URGENT_TURNS, Entry, entries_between
from roadwatch.console.plan.tonight import tonight
from roadwatch.console.plan.wording import ACTION_TITLES, AMENDMENT_TEXTS, entry_text, tonnes_text
from roadwatch.console.settings import Recipient
from roadwatch.models.pavement.prospects import is_morning
from roadwatch.models.pavement.treatment import ACTIONS
from roadwatch.telemetry.events import SEVERITIES
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.units import DAY_S


def _wants(recipient: Recipient, entry: Entry) -> bool:
    """Whoever is warned of ice is warned that the plan no longer answers it."""
    hears_of_ice = "alerts" in recipient.send and (not recipient.kinds or "icing" in recipient.kinds)
    if entry.turn in ("eased", "back"):  # a crew might take it for a stand-down, which only an officer can order
        return hears_of_ice
    return "plan" in recipient.send or (entry.kind == "warning" and hears_of_ice)


def tell_of(console: Console, group: Group, entry: Entry, *, is_urgent: bool) -> None:
    """Call it in the entry's transaction. An urgent one passes quiet hours as a critical alert does."""
    topic = "plan_warning" if entry.kind == "warning" else "plan"
    worst, groups = SEVERITIES.index("critical" if is_urgent else "info"), [each.name for each in console.groups()]
    for name, recipient in console.settings.notify.items():
        if _wants(recipient, entry) and Filter.of(console, recipient).wants_route(group.name, entry.route, groups):
            due = console.queue_clock.now() + (recipient.gather_seconds if topic == "plan" else 0)
            row = (name, entry.id, topic, worst, due)
            console.database.sql.execute("INSERT INTO plan_pending VALUES (?, ?, ?, ?, ?)", row)


def about_plan(console: Console, group: Group, topic: Topic, ids: Collection[int]) -> Message | None:
    """Leaves out what has since been replaced, carried out or answered, so that a late message misleads no crew."""
    plan = tonight(console, group)
    current = [route.warning if topic == "plan_warning" else route.standing_decision for route in plan.routes]
    current += [*plan.stray_orders, *_cancellations(console, group)]
    entries = list({entry.id: entry for entry in current if entry and entry.id in ids}.values())
    if not entries:
        return None
    display, link = Display(group), link_to(console, "tonight", group)
    if topic == "plan_warning":
        lines = [Line(f"{e.route}: {e.note} {e.grounds.reason if e.grounds else ''}", "Also", e.route) for e in entries]
        lines.append(Line("The plan stands until an officer changes it."))
        heading = f"CHECK THE PLAN for {entries[0].route if len(entries) == 1 else counted(len(entries), 'route')}"
        severity = "critical" if any(entry.turn in URGENT_TURNS for entry in entries) else "warning"
        return message_about(topic, [group], heading, lines, link, severity=severity, report=entries)
    entries.sort(key=lambda entry: (-ACTIONS.index(entry.action or "none"), entry.start or entry.time))
    actions = [entry.action for entry in entries]
    counts = ", ".join(f"{title.lower()} {actions.count(a)}" for a, title in ACTION_TITLES.items() if a in actions)
    lines = [_decision_line(entry, display) for entry in entries]
    severity = "warning" if "treat" in actions else "info"
    heading = "tonight's plan"
    if any(is_morning(entry.time.timestamp(), group.settings.timezone) for entry in entries):
        heading = "plan until noon"
        lines.append(Line("The plan for the coming night is made after noon."))
    return message_about(topic, [group], f"{heading}: {counts}", lines, link, severity=severity, report=entries)


def _cancellations(console: Console, group: Group) -> list[Entry]:
    """Those that are the last word on their route. They must reach the crew even once their night has ended."""
    last = {each.route: each for each in entries_between(console, group, group.now - DAY_S, group.now + 1, "decision")}
    return [entry for entry in last.values() if entry.amends == "cancelled"]


def _decision_line(entry: Entry, display: Display) -> Line:
    salt = "" if entry.salt_t is None else f" ({tonnes_text(entry.salt_t)})"
    amends = f" {AMENDMENT_TEXTS[entry.amends]}" if entry.amends else ""
    text = f"{entry.route}: {entry_text(entry, display)}{salt}.{amends} By {entry.by} at {display.time(entry.time)}"
    return Line(f"{text}{f': {entry.note}' if entry.note else '.'}", ACTION_TITLES[entry.action or "none"], entry.route)

"""What each kind of message says, at the moment that it is sent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any
from urllib.parse import urlencode

from roadwatch.console.alert_text import Level, is_condition
from roadwatch.console.core import Console, Group, is_group_fault
from roadwatch.console.display import OUTLOOK_TITLES, Display, title
from roadwatch.console.notifications.message import Line, Message, Topic, one_line
from roadwatch.console.notifications.routing import Filter
from roadwatch.console.plan.tonight import tonight
from roadwatch.console.vehicle_text import agreement, guidance, parts_scored, place
from roadwatch.console.views.alerts import AlertView, open_faults
from roadwatch.console.views.fleet import standings
from roadwatch.console.views.roads import roads
from roadwatch.models.driving.score import PARTS, DriverScore
from roadwatch.models.driving.standings import CRASH, lowest_first
from roadwatch.telemetry.text import counted

_COACHED = 5
_HISTORY_LINES = 3
_LONGEST_TITLE = 300
_WORST_FIRST: tuple[Level, ...] = ("critical", "warning", "info", "passed")


def compose(console: Console, groups: Sequence[Group], topic: Topic, alerts: list[AlertView]) -> Message:
    """There are several groups only when they share a fault or a silent worker."""
    if topic in ("silence", "recovery"):
        return _about_worker(console, groups, topic)
    if topic == "outlook":
        return _outlook(console, groups[0])
    if topic == "summary":
        return _summary(console, groups[0])
    if topic == "mended":
        return _about_mended(console, groups, alerts)
    return _about_alerts(console, groups, topic, alerts)


def message_about(
    topic: Topic, groups: Sequence[Group], heading: str, lines: Iterable[Line], link: str, **rest: Any
) -> Message:
    first, names = groups[0], [group.name for group in groups]
    clock = "" if first.live else ", by the data's clock"
    note = f"Times are in {first.settings.timezone.key}{clock}."
    heading = one_line(f"{first.name if len(names) == 1 else counted(len(names), 'group')}: {heading}", _LONGEST_TITLE)
    return Message(topic=topic, groups=names, title=heading, lines=list(lines), note=note, link=link, **rest)


def link_to(console: Console, page: str, group: Group, **query: str) -> str:
    return f"{console.settings.url}/{page}?{urlencode({'group': group.name, **query})}"


def _group_names(groups: Sequence[Group]) -> list[Line]:
    names = [group.name for group in groups] if len(groups) > 1 else []
    return [Line("", "Groups", name) for name in names]


def about_settings(console: Console, recipient: str) -> Message | None:
    """None if the mistakes have been mended meanwhile."""
    mistakes = Filter.of(console, console.settings.notify[recipient]).mistakes(
        [group.name for group in console.groups()]
    )
    heading = one_line(f"roadwatch: check console.notify.{recipient}", _LONGEST_TITLE)
    lines = list(map(Line, mistakes))
    return Message(topic="settings", severity="warning", title=heading, lines=lines) if mistakes else None


def _about_worker(console: Console, groups: Sequence[Group], topic: Topic) -> Message:
    link, names = link_to(console, "health", groups[0]), _group_names(groups)
    if topic == "recovery":
        line = Line("The worker is heard again. Alerts from the gap follow as it catches up.")
        return message_about(topic, groups, "monitoring is back", [line, *names], link)
    minutes = counted(int(min(group.silent_s for group in groups)) // 60, "minute")
    lines = [
        Line(f"Nothing has come from the worker for {minutes}. It, or the broker, is down or out of reach."),
        Line("No alert can reach you until it is back, so do not take silence to mean that all is safe."),
    ]
    return message_about(topic, groups, "MONITORING HAS STOPPED", [*lines, *names], link, severity="critical")


def _about_mended(console: Console, groups: Sequence[Group], faults: list[AlertView]) -> Message:
    others = sorted({title(fault.kind).lower() for group in groups for fault in open_faults(console, group)})
    lines = [Line(f"Still not mended: {', '.join(others)}.")] if others else []
    lines += _alert_lines(groups, faults)
    heading = f"{title(faults[0].kind)} is over"
    return message_about("mended", groups, heading, lines, link_to(console, "health", groups[0]), alerts=faults)


def _subject(alert: AlertView) -> str:
    everyone = "the whole group" if is_group_fault(alert) else "the fleet"
    return alert.station_name or (f"{alert.driver} in {alert.device}" if alert.driver else alert.device or everyone)


def _level(alert: AlertView) -> Level:
    """A lasting state counts as it is now, and a driving event as it was at its worst."""
    return alert.level if is_condition(alert) else alert.worst


def _about_alerts(console: Console, groups: Sequence[Group], topic: Topic, alerts: list[AlertView]) -> Message:
    # At one level, a road's ice matters more than anything else.
    alerts = sorted(alerts, key=lambda alert: (_WORST_FIRST.index(_level(alert)), alert.kind != "icing"))
    first, level = alerts[0], _level(alerts[0])
    link = link_to(console, "alerts", groups[0], state="waiting")
    if len(alerts) == 1:
        heading = f"{title(first.kind)}, {_subject(first)} ({level}{', late' if first.late else ''})"
        link = f"{console.settings.url}/alerts/{first.id}"
    elif len(groups) > 1:
        heading = f"{title(first.kind)} ({level})"
    else:
        counts = Counter(title(alert.kind).lower() for alert in alerts).most_common(3)
        heading = f"{len(alerts):,} alerts, {'all' if level == 'passed' else 'up to'} {level}: "
        heading += ", ".join(f"{count:,} {kind}" for kind, count in counts)
    heading = f"NOT ACKNOWLEDGED: {heading}" if topic == "escalation" else heading
    severity = "info" if level == "passed" else level
    return message_about(topic, groups, heading, _alert_lines(groups, alerts), link, severity=severity, alerts=alerts)


def _alert_lines(groups: Sequence[Group], alerts: list[AlertView]) -> list[Line]:
    """Where several groups share a cause, it is spelt out once and the other groups are only named."""
    display, lines, causes = Display(groups[0]), [], set()
    for alert in alerts:
        level = _level(alert).upper()
        subject = alert.group if len(groups) > 1 else _subject(alert)
        text = (
            f"{alert.id} {display.raised(alert)} {level} {subject}: {_words(alert, alert.message)}"
            + (" (reported late)" if alert.late else "")
            + (f" (over since {display.time(alert.end)})" if alert.end and is_condition(alert) else "")
            + _about_vehicle(alert)
        )
        history = [
            f"At {display.time(said.time)} ({said.severity}): {_words(alert, said.message)}"
            for said in alert.history
            if said.message != alert.message
        ]
        # Why roadwatch has reopened it, which is why it is being sent again.
        history += [action.note for action in alert.actions[-1:] if action.by is None]
        is_repeat = len(groups) > 1 and (level, alert.message) in causes
        causes.add((level, alert.message))
        label = f"{level} {title(alert.kind).lower()}"
        lines.append(Line("" if is_repeat else text, label, subject, history[-_HISTORY_LINES:]))
    return lines


def _about_vehicle(alert: AlertView) -> str:
    """Somebody may have to go to a crash or a towed vehicle, so the message itself says where it is."""
    needs_action = alert.kind in (CRASH, "towing")
    where = f"At {place(alert)}." if needs_action and place(alert) else ""
    sentences = " ".join(filter(None, (where, guidance(alert) if needs_action else "", agreement(alert))))
    return sentences and f"{'' if alert.message.endswith('.') else '.'} {sentences}"


def _words(alert: AlertView, message: str) -> str:
    name = alert.station_name
    return message.removeprefix(f"{name}: ").removeprefix(f"{name}, ") or title(alert.kind)


def _outlook(console: Console, group: Group) -> Message:
    view, display = roads(console, group), Display(group)
    counts = ", ".join(f"{count} {OUTLOOK_TITLES[name].lower()}" for name, count in view.counts.items() if count)
    freezing = sum("F" in station.strip for station in view.stations.values())
    lines = [Line(f"{freezing} of {counted(len(view.stations), 'station')} are forecast to freeze within 24 hours.")]
    if to_treat := [route.name for route in tonight(console, group).routes if route.proposal.action == "treat"]:
        plan = link_to(console, "tonight", group)
        lines.append(Line(f"Tonight's plan proposes to treat {counted(len(to_treat), 'route')}: {plan}"))
    for route in view.routes:
        treated = f", treated until {display.time(route.treatment.until)}" if route.treatment else ""
        text = f"Route {route.name}: {route.headline}{treated}"
        lines.append(Line(text, OUTLOOK_TITLES[route.outlook], f"route {route.name}"))
    for station in view.stations.values():
        status, name = station.status, station.status.name or station.status.station
        if status.outlook != "clear" or station.strip.strip(".?"):
            lowest = "" if station.minimum is None else f"; lowest {display.temperature(station.minimum)}"
            label = "May freeze later" if status.outlook == "clear" else OUTLOOK_TITLES[status.outlook]
            lines.append(Line(f"{name}: {station.headline}{lowest}", label, name))
    heading, link = f"outlook for the night: {counts}", link_to(console, "roads", group)
    severity = "warning" if view.counts["icing"] or view.counts["icing_expected"] else "info"
    return message_about("outlook", [group], heading, lines, link, severity=severity, report=view)


def _caveat(score: DriverScore) -> str:
    return f" Only partly measured: that is on {parts_scored(score)} alone." if score.status != "scored" else ""


def _summary(console: Console, group: Group) -> Message:
    display, monday = Display(group), group.local_now.toordinal() - group.local_now.weekday()
    week = standings(console, group, monday - 7, monday - 1)
    before = {standing.driver: standing.score.value for standing in standings(console, group, monday - 14, monday - 8)}
    scored = [standing for standing in week if standing.rank]
    lines = [
        f"{counted(len(week), 'driver')} drove {display.distance(sum(standing.distance_km for standing in week))}, "
        f"with {counted(sum(standing.alerts for standing in week), 'alert')}. {len(scored):,} drove enough for a score."
    ]
    if scored:
        lines.append(f"Best: {scored[0].driver}, {scored[0].score.value}.{_caveat(scored[0].score)}")
    # The best is left out only if it has the highest score: one that is measured in full ranks first with any score.
    highest = max((standing.score.value or 0 for standing in scored), default=0)
    others = scored[1:] if scored and scored[0].score.value == highest else scored
    for standing in lowest_first(others)[:_COACHED]:
        score, earlier = standing.score, before.get(standing.driver)
        if score.coach:
            lines.append(
                f"To coach: {standing.driver}, {score.value} (likely {score.low} to {score.high}"
                + (")" if earlier is None else f"; {earlier} the week before)")
                + f". {PARTS[score.coach].advice}{_caveat(score)}"
            )
    heading = f"the week of {date.fromordinal(monday - 7):%d %b %Y}"
    return message_about("summary", [group], heading, map(Line, lines), link_to(console, "fleet", group), report=week)

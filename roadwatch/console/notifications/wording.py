"""What each kind of message says."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from roadwatch.console.core import Console, Group, is_group_fault
from roadwatch.console.display import OUTLOOK_TITLES, Display, title
from roadwatch.console.notifications.queue import Topic
from roadwatch.console.views.alerts import AlertView, alerts_by_id
from roadwatch.console.views.fleet import standings
from roadwatch.console.views.roads import roads
from roadwatch.models.driving.score import PARTS
from roadwatch.telemetry.events import SEVERITIES, Severity
from roadwatch.telemetry.text import counted

LINES = 100
_COACHED = 5


class Message(Struct, kw_only=True):
    """A webhook gets all of this as JSON, and Apprise the title and the text."""

    version: int = 1
    topic: Topic
    group: str | None
    severity: Severity = "info"
    title: str
    text: str
    alerts: list[AlertView] = []
    report: Any = None


def one_line(text: str) -> str:
    """Names come from devices, and must not start a new mail header or pass for a line of ours."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300]


def _message(topic: Topic, group: Group, heading: str, lines: Sequence[str], link: str, **rest: Any) -> Message:
    shown = [*map(one_line, lines[:LINES]), *([f"... and {len(lines) - LINES:,} more"] if len(lines) > LINES else [])]
    clock = "" if group.live else ", by the data's clock"
    text = "\n".join([*shown, "", f"Times are in {group.settings.timezone.key}{clock}.", link])
    return Message(topic=topic, group=group.name, title=one_line(f"{group.name}: {heading}"), text=text, **rest)


def compose(console: Console, group: Group, topic: Topic, alert_ids: Sequence[str]) -> Message | None:
    """Word a queued message. Return None if it is out of date: its alerts were dismissed, or the worker is back."""
    if topic in ("silence", "recovery"):
        return _about_worker(console, group, topic) if group.worker_silent == (topic == "silence") else None
    if topic == "outlook":
        return _outlook(console, group)
    if topic == "summary":
        return _summary(console, group)
    settled = ("dismissed", "acknowledged") if topic == "escalation" else ("dismissed",)
    alerts = [alert for alert in alerts_by_id(console, alert_ids) if alert.state not in settled]
    return _about_alerts(console, group, topic, alerts) if alerts else None


def _about_worker(console: Console, group: Group, topic: Topic) -> Message:
    link = f"{console.settings.url}/health?group={group.name}"
    if topic == "recovery":
        lines = ["The worker is heard again. Alerts from the gap follow as it catches up."]
        return _message(topic, group, "monitoring is back", lines, link)
    minutes = counted(int(time.time() - group.heard) // 60, "minute")
    lines = [
        f"Nothing has come from the worker for {minutes}. It, or the broker, is down or out of reach.",
        "No alert can reach you until it is back, so do not take silence to mean that all is safe.",
    ]
    return _message(topic, group, "MONITORING HAS STOPPED", lines, link, severity="critical")


def _subject(alert: AlertView) -> str:
    everyone = "the whole group" if is_group_fault(alert) else "the fleet"
    return alert.station_name or (f"{alert.driver} in {alert.device}" if alert.driver else alert.device or everyone)


def _is_condition(alert: AlertView) -> bool:
    """Whether the alert is about a lasting state. A driving event is always over by the time it is sent."""
    return bool(alert.station_name) or is_group_fault(alert)


def _about_alerts(console: Console, group: Group, topic: Topic, alerts: list[AlertView]) -> Message:
    display, first = Display(group), alerts[0]
    severity = max((alert.worst for alert in alerts), key=SEVERITIES.index)
    if len(alerts) == 1:
        heading = f"{title(first.kind)}, {_subject(first)} ({severity}{', late' if first.late else ''})"
        link = f"{console.settings.url}/alerts/{first.id}"
    else:
        counts = Counter(title(alert.kind).lower() for alert in alerts).most_common(3)
        heading = f"{len(alerts):,} alerts, up to {severity}: " + ", ".join(f"{n:,} {kind}" for kind, n in counts)
        link = f"{console.settings.url}/alerts?{urlencode({'group': group.name, 'state': 'waiting'})}"
    lines = [
        f"{alert.id} {display.raised(alert)} {alert.worst.upper()} {_subject(alert)}: "
        + (alert.message.removeprefix(f"{alert.station_name}: ") or title(alert.kind))
        + (" (reported late)" if alert.late else "")
        + (f" (over since {display.time(alert.end)})" if alert.end and _is_condition(alert) else "")
        for alert in alerts
    ]
    heading = f"NOT ACKNOWLEDGED: {heading}" if topic == "escalation" else heading
    return _message(topic, group, heading, lines, link, severity=severity, alerts=alerts)


def _outlook(console: Console, group: Group) -> Message:
    view, display = roads(console, group), Display(group)
    counts = ", ".join(f"{count} {OUTLOOK_TITLES[name].lower()}" for name, count in view.counts.items() if count)
    freezing = sum("F" in station.strip for station in view.stations.values())
    lines = [f"{freezing} of {counted(len(view.stations), 'station')} are forecast to freeze within 24 hours."]
    lines += [
        f"Route {route.name}: {route.headline}"
        + (f" ({counted(route.unknown_stations, 'station')} unknown)" if route.unknown_stations else "")
        + (f", treated until {display.time(route.treatment.until)}" if route.treatment else "")
        for route in view.routes
    ]
    for station in view.stations.values():
        status = station.status
        if status.outlook != "clear" or station.strip.strip(".?"):
            lines.append(
                f"{status.name or status.station}: {station.headline}"
                + ("" if station.minimum is None else f"; lowest {display.temperature(station.minimum)}")
            )
    link = f"{console.settings.url}/roads?group={group.name}"
    severity = "warning" if view.counts["icing"] or view.counts["icing_expected"] else "info"
    return _message("outlook", group, f"outlook for the night: {counts}", lines, link, severity=severity, report=view)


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
        lines.append(f"Best: {scored[0].driver}, {scored[0].score.value}.")
    for standing in reversed(scored[1:][-_COACHED:]):
        score, earlier = standing.score, before.get(standing.driver)
        if score.coach:
            lines.append(
                f"To coach: {standing.driver}, {score.value} (likely {score.low} to {score.high}"
                + (")" if earlier is None else f"; {earlier} the week before)")
                + f". {PARTS[score.coach].advice}"
            )
    heading = f"the week of {date.fromordinal(monday - 7):%d %b %Y}"
    return _message("summary", group, heading, lines, f"{console.settings.url}/fleet?group={group.name}", report=week)

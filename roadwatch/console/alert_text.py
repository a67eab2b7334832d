"""What an alert says now, and what it said before, in its group's present units and time zone.

`views.alerts.alerts_by_id` words every alert through this module, so pages, the API and messages agree.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.current_status import CurrentStatuses
from roadwatch.console.display import Display, grip, is_disputed, said_at
from roadwatch.models.pavement.alert_texts import message_of
from roadwatch.telemetry.events import Alert, Severity, StationStatus
from roadwatch.telemetry.group_faults import GROUP_FAULTS

STATION_KINDS = ("icing", "sensor_fault", "device_silent")
# Lasting states, which need nobody once they are over. A driving event is still to be reviewed when it is over.
CONDITIONS = (*STATION_KINDS, "clock_skew", *GROUP_FAULTS)

_LEADS = {"unknown": "ice is not ruled out: ", "clear": "no risk at present: ", "cold_dry": "no risk at present: "}

Level = Literal[Severity, "passed"]
_LEVELS: dict[str, Level] = {"icing": "critical", "icing_expected": "warning", "cold_dry": "passed", "clear": "passed"}


class Statement(Struct):
    """What an alert said at one time."""

    time: datetime
    severity: Level
    message: str


def is_condition(alert: Alert) -> bool:
    """Whether the alert is about a lasting state, and not about something that happened."""
    return alert.kind in CONDITIONS


class AlertTexts:
    """Words one group's alerts. Each `status` is the stored one of the alert's station, or None if it has none."""

    def __init__(self, console: Console, group: Group) -> None:
        self.settings, self._display, self._statuses = group.settings, Display(group), CurrentStatuses(console, group)

    def level(self, alert: Alert, status: StationStatus | None) -> Level:
        """How grave it is now. An icing alert stays open for hours after its road is safe, in case ice returns."""
        if alert.end:
            return "passed" if is_condition(alert) else alert.severity
        road = self._newer_status(alert, status)
        return _LEVELS.get(road.outlook, alert.severity) if road else alert.severity

    def present(self, alert: Alert, status: StationStatus | None) -> str:
        """The state of an icing alert's road now. The words of a station's other alerts hold while they last."""
        if (road := self._newer_status(alert, status)) is None:
            return self._said(alert, status)
        outlook = self._display.outlook(road)
        lead = _LEADS.get(road.outlook, "")
        return f"{station_name(road)}: {lead}{outlook[0].lower()}{outlook[1:]}.{self._figures(road)}"

    def history(self, alert: Alert, earlier: Iterable[Alert], status: StationStatus | None) -> list[Statement]:
        """What a station's alert has said, oldest first, given its earlier revisions."""
        # A renamed station's alert is revised with nothing new to say, and keeps its time.
        revisions = {(each.end or said_at(each), bool(each.end)): each for each in (*earlier, alert)}
        return [
            Statement(time, "passed" if has_ended else each.severity, self._said(each, status))
            for (time, has_ended), each in revisions.items()
        ]

    def _said(self, alert: Alert, status: StationStatus | None) -> str:
        return message_of(alert, station_name(status) if status else alert.device, self.settings)

    def _newer_status(self, alert: Alert, status: StationStatus | None) -> StationStatus | None:
        """The road's status, if it overtakes the words of an open icing alert."""
        if alert.kind != "icing" or alert.end or status is None:
            return None
        said = said_at(alert)
        # The worker keeps an alert critical for an hour after its ice, while the status of the same step has moved on.
        same_step = status.time == said and "as_of" in alert.evidence
        has_eased = same_step and _LEVELS.get(status.outlook, alert.severity) != alert.severity
        overtakes = status.time > said or has_eased or self._statuses.doubt_about(status)
        return self._statuses.of(status) if overtakes else None

    def _figures(self, road: StationStatus) -> str:
        if road.outlook == "unknown" or road.surface_temp is None or is_disputed(road):
            return ""
        show, verb = self._display, "was" if self._display.lateness(road.last_reading) else "is"
        where = f" at sensor {road.sensors[0].sensor}" if road.sensors and road.sensors[0].sensor else ""
        estimated = "an estimated " if road.estimated else ""
        text = f" The surface{where} {verb} {estimated}{show.temperature(road.surface_temp)}"
        if road.freezing_point is not None:
            text += f", with a freezing point of {show.temperature(road.freezing_point)}"
        return f"{text}." if road.grip is None else f"{text}. The grip {verb} {grip(road.grip)}."


def station_name(status: StationStatus) -> str:
    return status.name or status.station

"""Alerts about roadwatch itself, or about one device's data, each open for as long as its cause lasts."""

import msgspec
from msgspec.structs import replace

from roadwatch.store.journal import Changes, Journal
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS


class GroupFaults:
    """They are stored apart from the group's engine, since that may be what has failed. No message names a driver."""

    def __init__(self, group: str, journal: Journal) -> None:
        self._group, self._note = group, f"faults {group}"
        self.open = msgspec.json.decode(journal.note(self._note) or b"{}", type=dict[str, Alert])

    def devices_with(self, kind: str) -> list[str]:
        return [alert.device for alert in self.open.values() if alert.kind == kind and alert.device]

    def report(self, kind: str, message: str | None, now: float, changes: Changes, device: str = "") -> list[Alert]:
        """Opens or revises the alert of this kind, or with no message ends it. Returns what is news."""
        key = f"{kind} {device}" if device else kind
        if message == (alert.message if (alert := self.open.get(key)) else None):
            return []
        if alert is None:
            severity = GROUP_FAULTS[kind].severity if kind in GROUP_FAULTS else "warning"
            alert = Alert.new(self._group, device, kind, severity, moment(now))
        else:
            alert = replace(alert, revision=alert.revision + 1)
        if message:
            alert = self.open[key] = replace(alert, message=message)
        else:
            end = max(moment(now), alert.start)
            alert = replace(alert, end=end, message=f"Mended. Earlier: {self.open.pop(key).message}")
        changes.notes[self._note] = msgspec.json.encode(self.open)
        return [alert]

"""Alerts about roadwatch itself, each open for as long as its cause lasts."""

import msgspec
from msgspec.structs import replace

from roadwatch.store.journal import Changes, Journal
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS


class GroupFaults:
    """They are stored apart from the group's engine, since that may be what has failed. No message names a driver."""

    def __init__(self, group: str, journal: Journal) -> None:
        self._group, self._note = group, f"faults {group}"
        self._open = msgspec.json.decode(journal.note(self._note) or b"{}", type=dict[str, Alert])

    def report(self, kind: str, message: str | None, now: float, changes: Changes) -> list[Alert]:
        """Opens or revises the alert of this kind, or with no message ends it. Returns what is news."""
        alert, time = self._open.get(kind), moment(now)
        if message == (alert.message if alert else None):
            return []
        if alert is None:
            alert = Alert.new(self._group, "", kind, GROUP_FAULTS[kind].severity, time)
        else:
            alert = replace(alert, revision=alert.revision + 1)
        if message:
            alert = self._open[kind] = replace(alert, message=message)
        else:
            alert = replace(alert, end=time, message=f"Mended. Earlier: {self._open.pop(kind).message}")
        changes.notes[self._note] = msgspec.json.encode(self._open)
        return [alert]

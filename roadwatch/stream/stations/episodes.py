"""Alerts that open, are revised and close, each under one id."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from roadwatch.models.pavement.alert_texts import message_of
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.telemetry.events import Alert, Severity, moment
from roadwatch.telemetry.lists import Station


@dataclass(frozen=True)
class Episodes:
    """Manages the alerts of one kind. `open` has them by station, and is part of the owner's state."""

    context: Context
    open: dict[str, Alert]
    kind: str
    detail: str = ""

    def report(self, station: str, severity: Severity, evidence: dict[str, Any], out: Outputs) -> None:
        """Opens an alert, or revises the open one."""
        context, now = self.context, moment(self.context.network.time)
        evidence = {**evidence, "as_of": now.isoformat()}
        if station in self.open:
            self._revise(station, out, severity=severity, evidence=evidence)
            return
        lat, lon = context.place(station)
        alert = Alert.new(context.group, station, self.kind, severity, now, self.detail)
        self._send(station, replace(alert, evidence=evidence, lat=lat, lon=lon), out)

    def close(self, station: str, why: str, out: Outputs) -> None:
        evidence = {**self.open[station].evidence, "ended": why}
        self._revise(station, out, end=moment(self.context.network.time), evidence=evidence)
        del self.open[station]

    def relabel(self, old_list: dict[str, Station], out: Outputs) -> None:
        """Revises the alerts of the stations that a new station list has renamed or moved."""
        for station, alert in self.open.items():
            if (old := old_list.get(station)) != self.context.network.listed.get(station):
                lat, lon = self.context.place(station)
                if (self.context.name(station), lat, lon) != (old.name if old else station, alert.lat, alert.lon):
                    self._revise(station, out, lat=lat, lon=lon)

    def _revise(self, station: str, out: Outputs, **changes: Any) -> None:
        self._send(station, replace(self.open[station], revision=self.open[station].revision + 1, **changes), out)

    def _send(self, station: str, alert: Alert, out: Outputs) -> None:
        alert.message = message_of(alert, self.context.name(station), self.context.settings)
        self.open[station] = alert
        out.events.append(alert)

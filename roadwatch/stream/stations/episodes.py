"""Alerts that open, are revised and close, each under one id."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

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

    def report(self, station: str, severity: Severity, message: str, evidence: dict[str, Any], out: Outputs) -> None:
        """Opens an alert, or revises the open one."""
        context, now = self.context, moment(self.context.network.time)
        message, evidence = f"{context.name(station)}: {message}", {**evidence, "as_of": now.isoformat()}
        if station in self.open:
            self._revise(station, out, severity=severity, message=message, evidence=evidence)
            return
        lat, lon = context.place(station)
        alert = Alert.new(context.group, station, self.kind, severity, now, self.detail)
        self.open[station] = replace(alert, message=message, evidence=evidence, lat=lat, lon=lon)
        out.events.append(self.open[station])

    def close(self, station: str, why: str, out: Outputs) -> None:
        """The message starts with the reason, so that its earlier text is not mistaken for the present."""
        alert, name = self.open[station], self.context.name(station)
        message = f"{name}: {why[0].lower()}{why[1:]} Earlier: {alert.message.removeprefix(f'{name}: ')}"
        end = moment(self.context.network.time)
        self._revise(station, out, end=end, message=message, evidence={**alert.evidence, "ended": why})
        del self.open[station]

    def relabel(self, old_list: dict[str, Station], out: Outputs) -> None:
        """Revises the alerts of the stations that a new station list has renamed or moved."""
        for station, alert in self.open.items():
            if (old := old_list.get(station)) != self.context.network.listed.get(station):
                text = alert.message.removeprefix(f"{old.name if old else station}: ")
                message, (lat, lon) = f"{self.context.name(station)}: {text}", self.context.place(station)
                if (message, lat, lon) != (alert.message, alert.lat, alert.lon):
                    self._revise(station, out, message=message, lat=lat, lon=lon)

    def _revise(self, station: str, out: Outputs, **changes: Any) -> None:
        self.open[station] = replace(self.open[station], revision=self.open[station].revision + 1, **changes)
        out.events.append(self.open[station])

"""Alerts that open, are revised and close, each under one id."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from roadwatch.models.pavement.alert_texts import message_of
from roadwatch.models.pavement.slots import split_key
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.telemetry.events import Alert, Severity, moment
from roadwatch.telemetry.lists import Station


@dataclass(frozen=True)
class Episodes:
    """Manages the alerts of one kind. `open` is part of the owner's state.

    Its keys are stations, or those of `slots.key_of` for an alert that is about one pavement sensor only.
    """

    context: Context
    open: dict[str, Alert]
    kind: str
    detail: str = ""

    def report(self, key: str, severity: Severity, evidence: dict[str, Any], out: Outputs) -> None:
        """Opens an alert, or revises the open one."""
        context, now, (station, sensor) = self.context, moment(self.context.network.time), split_key(key)
        evidence = {**evidence, **({"pavement_sensor": sensor} if sensor else {}), "as_of": now.isoformat()}
        if key in self.open:
            self._revise(key, out, severity=severity, evidence=evidence)
            return
        lat, lon = context.place(station)
        start = moment(context.relived.alert_start(context.network.time))
        alert = Alert.new(context.group, station, self.kind, severity, start, f"{self.detail} {sensor}".strip())
        self._send(key, replace(alert, evidence=evidence, lat=lat, lon=lon), out)

    def close(self, key: str, why: str, out: Outputs) -> None:
        evidence = {**self.open[key].evidence, "ended": why}
        self._revise(key, out, end=max(moment(self.context.network.time), self.open[key].start), evidence=evidence)
        del self.open[key]

    def relabel(self, old_list: dict[str, Station], out: Outputs) -> None:
        """Revises the alerts of the stations that a new station list has renamed or moved."""
        for key, alert in self.open.items():
            station = alert.device
            if (old := old_list.get(station)) != self.context.network.listed.get(station):
                lat, lon = self.context.place(station)
                if (self.context.name(station), lat, lon) != (old.name if old else station, alert.lat, alert.lon):
                    self.relocate(key, out)

    def relocate(self, key: str, out: Outputs) -> None:
        """Gives an alert its station's present name and coordinates."""
        lat, lon = self.context.place(self.open[key].device)
        self._revise(key, out, lat=lat, lon=lon)

    def _revise(self, key: str, out: Outputs, **changes: Any) -> None:
        self._send(key, replace(self.open[key], revision=self.open[key].revision + 1, **changes), out)

    def _send(self, key: str, alert: Alert, out: Outputs) -> None:
        alert.message = message_of(alert, self.context.name(alert.device), self.context.settings)
        self.open[key] = alert
        out.events.append(alert)

"""Alerts that open, change and clear, each under one id."""

from typing import Any

import msgspec

from roadwatch.models.pavement.network import Network
from roadwatch.models.settings import GroupSettings
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Alert, Severity, event_id, moment
from roadwatch.telemetry.lists import Station


class Sites:
    """How a network's stations and temperatures are named to people."""

    def __init__(self, group: str, settings: GroupSettings, listed: dict[str, Station], network: Network) -> None:
        self.group, self.settings, self.listed, self.network = group, settings, listed, network

    def name(self, station: str) -> str:
        return self.listed[station].name if station in self.listed else station

    def place(self, station: str) -> tuple[float, float] | tuple[None, None]:
        slot = self.network.slots.get(station, self.network.size)
        if slot < self.network.size:
            lat, lon = float(self.network.last("lat")[slot]), float(self.network.last("lon")[slot])
            if lat + lon == lat + lon:
                return lat, lon
        return (self.listed[station].lat, self.listed[station].lon) if station in self.listed else (None, None)

    def degrees(self, celsius: float) -> str:
        unit = self.settings.temperature_unit
        return f"{round(celsius * 1.8 + 32 if unit == 'F' else celsius, 1) + 0:.1f} °{unit}"

    def clock(self, time: float) -> str:
        return f"{moment(time).astimezone(self.settings.timezone):%H:%M %Z}"


class Episodes:
    """The open alerts of one kind, by station."""

    def __init__(self, sites: Sites, kind: str, detail: str = "") -> None:
        self.sites, self.kind, self.detail = sites, kind, detail
        self.open: dict[str, Alert] = {}

    def report(self, station: str, severity: Severity, message: str, evidence: dict[str, Any], out: Outputs) -> None:
        """Opens an alert, or revises the open one."""
        sites = self.sites
        message = f"{sites.name(station)}: {message}"
        evidence = {**evidence, "as_of": moment(sites.network.time).isoformat()}
        if alert := self.open.get(station):
            alert = msgspec.structs.replace(
                alert, revision=alert.revision + 1, severity=severity, message=message, evidence=evidence
            )
        else:
            start, (lat, lon) = moment(sites.network.time), sites.place(station)
            alert = Alert(
                group=sites.group,
                id=event_id(sites.group, station, self.kind, start, self.detail),
                kind=self.kind,
                severity=severity,
                device=station,
                start=start,
                message=message,
                evidence=evidence,
                detail=self.detail,
                lat=lat,
                lon=lon,
            )
        self.open[station] = alert
        out.events.append(alert)

    def close(self, station: str, why: str, out: Outputs) -> None:
        """The message leads with why it ended, so that what it said before does not pass for the present."""
        alert, name = self.open.pop(station), self.sites.name(station)
        before = alert.message.removeprefix(f"{name}: ")
        out.events.append(
            msgspec.structs.replace(
                alert,
                revision=alert.revision + 1,
                end=moment(self.sites.network.time),
                message=f"{name}: {why[0].lower()}{why[1:]} Earlier: {before}",
                evidence={**alert.evidence, "ended": why},
            )
        )

    def snapshot(self) -> dict[str, Any]:
        return dict(self.open)

    def restore(self, state: dict[str, Any]) -> None:
        self.open = msgspec.convert(state, dict[str, Alert])

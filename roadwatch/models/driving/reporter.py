"""Turns the detectors' signals into alerts, with their words and evidence."""

from collections import OrderedDict
from math import isnan
from typing import Any, cast

import msgspec
import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving import state
from roadwatch.models.driving.durations import FIRST, LAST
from roadwatch.models.driving.inputs import Names, active_rules
from roadwatch.models.driving.kinds import MANOEUVRES, Evidence
from roadwatch.models.driving.manoeuvres import CRITICAL
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import NOBODY, Vehicle
from roadwatch.models.driving.trace import joined, read_trace
from roadwatch.telemetry.events import Alert, Severity, event_id, moment
from roadwatch.telemetry.fields import TRACKER_ALARMS
from roadwatch.telemetry.readings import Column

REMEMBERED = 50_000  # alerts, against repeats
KMH_PER_MPH = 1.609344
ADAS_TYPES = {
    "FCW": "Forward collision warning",
    "UFCW": "Forward collision warning at low speed",
    "PCW": "Pedestrian collision warning",
    "HMW": "Too close to the vehicle ahead",
    "LDWL": "Lane departure to the left",
    "LDWR": "Lane departure to the right",
    "Overspeed": "Overspeed warning",
}


class Reporter:
    def __init__(self, group: str, settings: DrivingSettings, speed_unit: str, zone_names: list[str]) -> None:
        self.names = Names()
        self._group, self._settings, self._speed_unit, self._zone_names = group, settings, speed_unit, zone_names
        self._rules = list(active_rules(settings).items())
        self._open: dict[tuple[int, str], Alert] = {}  # by the vehicle's number and the kind
        self._revisions: OrderedDict[str, int] = OrderedDict()

    def alert(self, signal: int, subject: int, number: int, device: str, vehicle: Vehicle, row: Any) -> Alert:
        """`row` is the reading that caused the signal. Only a device's own alerts look at it."""
        if signal in (state.MANOEUVRE_OPENED, state.MANOEUVRE_CLOSED):
            alert = self._manoeuvre(device, vehicle, closed=signal == state.MANOEUVRE_CLOSED)
        elif signal in (state.SPEEDING_OPENED, state.SPEEDING_WORSENED, state.SPEEDING_CLOSED):
            alert = self._speeding(device, vehicle, closed=signal == state.SPEEDING_CLOSED)
        elif signal in (state.RULE_OPENED, state.RULE_CLOSED, state.RULE_FOLLOWED):
            alert = self._rule(signal, subject, device, vehicle)
        else:
            return self._devices_own(signal, subject, device, vehicle, row)
        if before := self._open.pop((number, alert.kind), None):
            alert = self._revised(before, alert)
        if alert.end is None:
            self._open[number, alert.kind] = alert
        return alert

    def is_news(self, alert: Alert) -> bool:
        """False for a revision that has been given out already."""
        if self._revisions.get(alert.id, -1) >= alert.revision:
            return False
        self._revisions[alert.id] = alert.revision
        if len(self._revisions) > REMEMBERED:
            self._revisions.popitem(last=False)
        return True

    def knows(self, alert: Alert) -> bool:
        return alert.id in self._revisions

    def speed_text(self, speed: float) -> str:
        return f"{speed / KMH_PER_MPH if self._speed_unit == 'mph' else speed:.0f} {self._speed_unit}"

    def distance_text(self, km: float) -> str:
        return f"{km / KMH_PER_MPH:.1f} miles" if self._speed_unit == "mph" else f"{km:.1f} km"

    def new(
        self,
        kind: str,
        severity: Severity,
        message: str,
        evidence: Evidence,
        device: str,
        vehicle: Vehicle,
        start: float,
        end: float | None,
        detail: str = "",
    ) -> Alert:
        fix = vehicle.fix
        if abs(vehicle.time - fix.speed_time) <= 10:
            evidence.setdefault("speed", round(float(fix.speed), 1))
        placed = abs(vehicle.time - fix.time) <= 120
        began = moment(start)
        return Alert(
            group=self._group,
            id=event_id(self._group, device, kind, began, detail),
            kind=kind,
            severity=severity,
            device=device,
            start=began,
            end=None if end is None else moment(end),
            message=message,
            evidence=cast(dict[str, Any], evidence),
            detail=detail,
            driver=self.names.text(vehicle.driver),
            lat=float(fix.lat) if placed else None,
            lon=float(fix.lon) if placed else None,
        )

    def _revised(self, before: Alert, latest: Alert) -> Alert:
        """Who, where and how fast are as they were at the opening. So is the trace of a long episode."""
        evidence = latest.evidence | {key: before.evidence[key] for key in ("speed",) if key in before.evidence}
        opening = before.evidence["trace"]
        evidence["trace"] = joined(opening, evidence["trace"]) if latest.kind in MANOEUVRES else opening
        if "limit_from" in evidence and evidence["threshold"] == before.evidence["threshold"]:
            evidence.pop("zone", None)
            evidence |= {key: before.evidence[key] for key in ("limit_from", "zone") if key in before.evidence}
        changes = {"end": latest.end, "severity": latest.severity, "message": latest.message, "evidence": evidence}
        return replace(before, revision=before.revision + 1, **changes)

    def _manoeuvre(self, device: str, vehicle: Vehicle, closed: bool) -> Alert:
        motion = vehicle.manoeuvre
        kind = MANOEUVRES[motion.kind]
        evidence = Evidence(
            source="accelerometer" if motion.sensed else "speed",
            peak=round(float(motion.peak), 2),
            threshold=motion.threshold,
            unit="g",
            duration_s=round(motion.end - motion.start, 1),
            trace=read_trace(vehicle, motion.start, motion.start),
        )
        severity: Severity = "critical" if motion.peak >= CRITICAL * motion.threshold else "warning"
        message = f"{_words(kind)}: {motion.peak:.2f} g"
        return self.new(
            kind, severity, message, evidence, device, vehicle, motion.start, motion.end if closed else None
        )

    def _speeding(self, device: str, vehicle: Vehicle, closed: bool) -> Alert:
        episode = vehicle.speeding
        limit = float(episode.peak_limit)
        evidence = Evidence(
            source="speed",
            peak=round(episode.peak, 1),
            threshold=limit,
            unit="km/h",
            duration_s=round(episode.end - episode.start, 1),
            limit_from="fleet" if limit == self._settings.speed_limit else "road",
            trace=read_trace(vehicle, episode.start, episode.start),
        )
        if limit == episode.zone_limit:
            evidence["limit_from"], evidence["zone"] = "zone", self._zone_names[episode.zone]
        message = f"Speeding: {self.speed_text(episode.peak)} where the limit is {self.speed_text(limit)}"
        severity: Severity = "critical" if episode.critical else "warning"
        end = episode.end if closed else None
        return self.new("speeding", severity, message, evidence, device, vehicle, episode.start, end)

    def _rule(self, signal: int, number: int, device: str, vehicle: Vehicle) -> Alert:
        kind, rule = self._rules[number]
        start, last = float(vehicle.rules.times[number, FIRST]), float(vehicle.rules.times[number, LAST])
        message = rule.message or _words(kind)
        if signal == state.RULE_FOLLOWED:
            start = last = vehicle.time
        elif last > start:
            message += f" for {last - start:.0f} s" if last - start < 120 else f" for {(last - start) / 60:.0f} min"
        evidence = Evidence(source="rule", duration_s=round(last - start, 1), trace=read_trace(vehicle, start, last))
        end = None if signal == state.RULE_OPENED else last
        return self.new(kind, rule.severity, message, evidence, device, vehicle, start, end)

    def _devices_own(self, signal: int, subject: int, device: str, vehicle: Vehicle, row: Any) -> Alert:
        time, speed, lat = float(row["time"]), float(row["speed"]), float(row["lat"])
        severity: Severity = "warning"
        if signal == state.ADAS_ALERT:
            kind, detail, evidence = "adas_alert", self.names.texts[subject], Evidence(source="adas")
            message = ADAS_TYPES.get(detail, f"Collision-avoidance alert: {detail}")
            severity = "warning" if detail in self._settings.adas_warnings else "info"
        else:
            kind, detail, evidence = TRACKER_ALARMS[subject.bit_length() - 1], "", Evidence(source="tracker")
            message = f"{_words(kind)}, reported by the tracker"
        if not isnan(speed):
            evidence["speed"] = round(speed, 1)
        alert = self.new(kind, severity, message, evidence, device, vehicle, time, time, detail)
        if time != vehicle.time:  # out of order, so the vehicle's state says nothing about it
            alert.lat, alert.lon = (lat, float(row["lon"])) if lat and not isnan(lat + row["lon"]) else (None, None)
            alert.driver = self.names.text(int(row["driver"]))
        return alert

    def snapshot(self, in_use: set[int]) -> dict[str, Any]:
        """Only the names with these numbers are kept."""
        return {
            "names": [name if number in in_use else None for number, name in enumerate(self.names.texts)],
            "rules": [kind for kind, _ in self._rules],
            "open": [(number, alert) for (number, _), alert in self._open.items()],
            "revisions": dict(self._revisions),
        }

    def restore(self, saved: dict[str, Any], vehicles: Column) -> list[Alert]:
        """Fits the restored vehicles to today's rules and zones. Returns the ends of alerts whose rule is gone."""
        self.names, self._revisions = Names(saved["names"]), OrderedDict(saved["revisions"])
        kinds = [kind for kind, _ in self._rules]
        rules, before = vehicles["rules"], vehicles["rules"].copy()
        rules["active"] = rules["open"] = 0
        for old, kind in enumerate(saved["rules"]):
            if kind in kinds:
                new = kinds.index(kind)
                rules["times"][:, new] = before["times"][:, old]
                for bits in ("active", "open"):
                    rules[bits] |= (before[bits] >> old & 1) << new
        speeding = vehicles["speeding"]
        unzoned = speeding["zone"] >= len(self._zone_names)
        speeding["zone"][unzoned], speeding["zone_limit"][unzoned] = NOBODY, np.inf
        ended = []
        for number, stored in saved["open"]:
            alert = msgspec.convert(stored, Alert, from_attributes=True)
            if alert.kind in saved["rules"] and alert.kind not in kinds:
                ended.append(replace(alert, end=moment(vehicles["time"][number]), revision=alert.revision + 1))
            else:
                self._open[number, alert.kind] = alert
        return ended


def _words(kind: str) -> str:
    return kind.replace("_", " ").capitalize()

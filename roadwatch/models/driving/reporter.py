"""Turns the detectors' signals into alerts, with their words and evidence."""

from collections import OrderedDict
from math import isnan
from typing import Any, cast

from msgspec.structs import replace

from roadwatch.models.driving import state
from roadwatch.models.driving.durations import FIRST, LAST
from roadwatch.models.driving.inputs import Names, active_rules
from roadwatch.models.driving.kinds import LIMIT_SOURCES, MANOEUVRES, Evidence
from roadwatch.models.driving.manoeuvres import CRITICAL
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import NOBODY, Vehicle
from roadwatch.models.driving.trace import joined, read_trace
from roadwatch.models.state import Pseudonymise, State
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


class ReporterState(State):
    rules: list[str]  # their kinds, in the order of the vehicles' records
    open: list[tuple[int, Alert]]  # with the number of the vehicle's record
    revisions: dict[str, int]
    pending_ends: list[Alert] = []

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        def anonymous(alert: Alert) -> Alert:
            return replace(alert, driver=alert.driver and pseudonymise(alert.driver))

        self.open = [(number, anonymous(alert)) for number, alert in self.open]
        self.pending_ends = list(map(anonymous, self.pending_ends))


class Reporter:
    def __init__(self, group: str, settings: DrivingSettings, speed_unit: str, names: Names) -> None:
        self._group, self._settings, self._speed_unit, self.names = group, settings, speed_unit, names
        self.pending_ends: list[Alert] = []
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
            limit_from=LIMIT_SOURCES[episode.peak_source],
            trace=read_trace(vehicle, episode.start, episode.start),
        )
        if episode.peak_source == state.FROM_ZONE and episode.peak_zone != NOBODY:
            evidence["zone"] = self.names.texts[episode.peak_zone]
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

    def take_pending_ends(self) -> list[Alert]:
        """The last revisions of the alerts that `restore` ended."""
        ends, self.pending_ends = self.pending_ends, []
        return ends

    def snapshot(self) -> ReporterState:
        open_alerts = [(number, alert) for (number, _), alert in self._open.items()]
        return ReporterState([kind for kind, _ in self._rules], open_alerts, dict(self._revisions), self.pending_ends)

    def restore(self, saved: ReporterState, vehicles: Column) -> None:
        """Also fits the vehicles' records to today's rules, and ends the alerts that no rule could end any more."""
        self._revisions, self.pending_ends = OrderedDict(saved.revisions), list(saved.pending_ends)
        rules, before = vehicles["rules"], vehicles["rules"].copy()
        rules["active"] = rules["open"] = 0
        episode_bits = {}
        for new, (kind, rule) in enumerate(self._rules):
            if kind in saved.rules:
                old = saved.rules.index(kind)
                rules["times"][:, new] = before["times"][:, old]
                rules["active"] |= (before["active"] >> old & 1) << new
                if rule.then:
                    rules["open"] |= (before["open"] >> old & 1) << new
                else:
                    episode_bits[kind] = 1 << new
        for number, alert in saved.open:
            if alert.kind in saved.rules and alert.kind not in episode_bits:
                end = moment(vehicles["time"][number])
                self.pending_ends.append(replace(alert, end=end, revision=alert.revision + 1))
            else:
                self._open[number, alert.kind] = alert
                rules["open"][number] |= episode_bits.get(alert.kind, 0)


def _words(kind: str) -> str:
    return kind.replace("_", " ").capitalize()

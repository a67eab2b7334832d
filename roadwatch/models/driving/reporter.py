"""Turns the detectors' signals into alerts, and keeps track of their revisions."""

from collections import OrderedDict
from math import isnan
from typing import Any

from msgspec.structs import replace

from roadwatch.models.driving.device_alarms import describe_alarm
from roadwatch.models.driving.inputs import active_rules
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE, AlertDraft, Wording
from roadwatch.models.driving.road import way_now
from roadwatch.models.driving.road_state import NO_WAY
from roadwatch.models.driving.state import Signal, Vehicle
from roadwatch.models.driving.step import DETECTORS
from roadwatch.models.driving.trace import joined, with_speed_at
from roadwatch.models.state import Pseudonymise, State
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.readings import Column

REMEMBERED = 50_000  # alerts whose last revision is remembered, to recognise repeats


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
    def __init__(self, group: str, wording: Wording) -> None:
        self._group, self._wording, self._rules = group, wording, active_rules(wording.settings)
        self.pending_ends: list[Alert] = []  # of the alerts that `restore` ended
        self._open: dict[tuple[int, str, str], Alert] = {}  # by the vehicle's number, the kind and the detail
        self._revisions: OrderedDict[str, int] = OrderedDict()

    def alert(self, signal: Signal, vehicle: Vehicle, subject: int, ended: bool, device: str, row: Any) -> Alert:
        """The alert for a signal, or its next revision. Only a device's own alarm needs `row`, its reading."""
        if signal not in DETECTORS:
            alert = self.complete(describe_alarm(signal, subject, row, self._wording), device, vehicle)
            if row["time"] != vehicle.time:  # out of order, so the vehicle's state says nothing about it
                lat, lon = float(row["lat"]), float(row["lon"])
                alert.lat, alert.lon = (lat, lon) if lat and not isnan(lat + lon) else (None, None)
                alert.driver = self._wording.names.text(row["driver"])
                alert.evidence.pop("way_id", None)
            return alert
        alert = self.complete(DETECTORS[signal].describe(vehicle, subject, self._wording), device, vehicle, ended)
        if before := self._open.pop((vehicle.number, alert.kind, alert.detail), None):
            alert = _revised(before, alert)
        if not ended:
            self._open[vehicle.number, alert.kind, alert.detail] = alert
        return alert

    def complete(self, draft: AlertDraft, device: str, vehicle: Vehicle, ended: bool = True) -> Alert:
        fix = vehicle.fix
        if abs(vehicle.time - fix.speed_time) <= 10:
            draft.evidence.setdefault("speed", round(float(fix.speed), 1))
        if draft.kind != "speeding" and (way_id := way_now(vehicle)) != NO_WAY:  # speeding names its own
            draft.evidence["way_id"] = way_id
        alert = Alert.new(self._group, device, draft.kind, draft.severity, moment(draft.start), draft.detail)
        alert.message, alert.evidence = draft.message, dict(draft.evidence)
        if draft.kind not in ABOUT_THE_VEHICLE:
            alert.driver = self._wording.names.text(vehicle.driver)
        if ended:
            alert.end = moment(draft.end)
        if abs(vehicle.time - fix.time) <= 120:
            alert.lat, alert.lon = float(fix.lat), float(fix.lon)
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

    def renumber(self, numbers: Column) -> None:
        """Takes the new number of each vehicle's record."""
        self._open = {(int(numbers[key[0]]), *key[1:]): alert for key, alert in self._open.items()}

    def take_pending_ends(self) -> list[Alert]:
        ends, self.pending_ends = self.pending_ends, []
        return ends

    def snapshot(self) -> ReporterState:
        open_alerts = [(number, alert) for (number, _, _), alert in self._open.items()]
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
                if rule.then:  # it stays armed
                    rules["open"] |= (before["open"] >> old & 1) << new
                else:  # it is open only where its alert is
                    episode_bits[kind] = 1 << new
        for number, alert in saved.open:
            if alert.kind in saved.rules and alert.kind not in episode_bits:
                end = moment(vehicles["time"][number])
                self.pending_ends.append(replace(alert, end=end, revision=alert.revision + 1))
            else:
                self._open[number, alert.kind, alert.detail] = alert
                rules["open"][number] |= episode_bits.get(alert.kind, 0)


def _revised(before: Alert, latest: Alert) -> Alert:
    """The driver, position and speed stay as they were at the opening. The trace gains the latest seconds."""
    opening, evidence = before.evidence, latest.evidence
    if latest.kind == "sensor_fault":  # by its end, the signs of its cause are gone
        evidence = opening | {"duration_s": evidence["duration_s"]}
        return replace(before, revision=before.revision + 1, end=latest.end, evidence=evidence)
    kept = ["speed"]
    if "trace" in opening and "trace" in evidence:
        evidence["trace"] = joined(opening["trace"], evidence["trace"])
        if "peak_after_s" in evidence:  # in a long episode, it may lie between the two
            evidence["trace"] = with_speed_at(evidence["trace"], evidence["peak_after_s"], evidence["peak"])
    if "limit_from" not in evidence:
        evidence.pop("way_id", None)
        kept.append("way_id")
    elif evidence["threshold"] == opening["threshold"] and "way_id" not in evidence:
        evidence.pop("zone", None)
        kept += ["limit_from", "zone"]
    evidence |= {key: opening[key] for key in kept if key in opening}
    changes = {"end": latest.end, "severity": latest.severity, "message": latest.message, "evidence": evidence}
    return replace(before, revision=before.revision + 1, **changes)

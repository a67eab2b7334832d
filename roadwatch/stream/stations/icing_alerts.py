"""One alert for each episode of icing at a station, and the hazards that warn vehicles of it."""

import math
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS, is_subsiding
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.icing import Assessment
from roadwatch.models.pavement.mechanisms import MECHANISMS, NONE, SIGNS_OF_ICE
from roadwatch.models.pavement.rhythm import FRESH_S, STEP_S
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.stream.stations.forecast_events import minute_after
from roadwatch.telemetry.events import Alert, Hazard, Severity, moment
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import HOUR_S

EASE_AFTER_S = HOUR_S  # without ice; the alert falls back to a warning, so that new ice escalates it again
CLEAR_AFTER_S = 2 * HOUR_S  # without risk, so that a road that hovers near freezing is one episode
GIVE_UP_AFTER_S = 6 * HOUR_S  # the same, for a surface that is no longer measured
MOVED_S = HOUR_S  # a warning is revised when its time of freezing moves by more
IMMINENT_HOURS = 1
HAZARD_EXPIRES_S = 3 * STEP_S


class _Finding(NamedTuple):
    """What a step found at one pavement sensor."""

    present: bool
    certain: bool  # that ice is present
    expected: bool
    imminent: bool
    measured: bool  # its surface temperature
    may_remain: bool  # it is frozen, and only a surface state sensor could show that the ice has gone
    doubted: bool


class IcingAlertsState(State):
    """All by station."""

    open: dict[str, Alert] = {}
    last_cause: dict[str, float] = {}  # when each open alert last had a reason to stay open
    last_ice: dict[str, float] = {}  # for the alerts that have seen ice and not yet eased
    hazards: dict[str, Hazard] = {}  # the last one sent, until it is withdrawn


class IcingAlerts:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.restore(IcingAlertsState())

    def snapshot(self) -> IcingAlertsState:
        return self.state

    def restore(self, state: IcingAlertsState) -> None:
        self.state, self.episodes = state, Episodes(self.context, state.open, "icing")

    def step(self, ice: Assessment, curves: Curves, in_use: Mask, doubted: Mask, out: Outputs) -> None:
        slots, certain = self.context.network.slots, ice.is_certain(curves.estimated)
        present, expected, surface = ice.present != NONE, ice.expected != NONE, curves.surface[0]
        imminent, measured = expected & (ice.hours <= IMMINENT_HOURS), ~np.isnan(surface) & ~curves.estimated
        may_remain = (surface <= ice.limit) & ~ice.knows_state
        findings = np.array([present, certain, expected, imminent, measured, may_remain, doubted]).T.tolist()
        at_risk = set(np.flatnonzero((present | expected) & in_use).tolist())
        lingering = slots.over_station(np.maximum, ice.lingering & in_use)

        def gravity(slot: int) -> tuple[bool, int, float]:
            return certain[slot], len(MECHANISMS) - ice.present[slot] if present[slot] else 0, ice.chance[slot]

        stations = {*(slots.stations[slot] for slot in at_risk), *self.state.open}
        for own in sorted(slots.of_station[station] for station in stations):
            slot, station, is_at_risk = own[0], slots.stations[own[0]], not at_risk.isdisjoint(own)
            if is_at_risk or lingering[slot]:
                self.state.last_cause[station] = self.context.network.time
            # The alert follows the worst sensor, and once none is at risk, the one that it was last about.
            if len(own) > 1 and is_at_risk:
                slot = max((slot for slot in own if slot in at_risk), key=gravity)
            elif len(own) > 1:
                slot = self._last_sensor(station, in_use)
            self._follow(station, slot, _Finding._make(findings[slot]), ice, curves, out)

    def forget(self, station: str, out: Outputs) -> None:
        state, now = self.state, moment(self.context.network.time)
        state.last_cause.pop(station, None)
        state.last_ice.pop(station, None)
        if hazard := state.hazards.pop(station, None):
            out.events.append(replace(hazard, issued=now, expires=now))

    def rewind(self, now: float, out: Outputs) -> None:
        """Withdraws every hazard, since the next step sends those that hold."""
        state, step = self.state, moment(self.context.network.time)
        out.events += [replace(hazard, issued=step, expires=step) for hazard in state.hazards.values()]
        state.hazards.clear()
        for station, alert in state.open.items():
            if alert.start.timestamp() > now:
                self.forget(station, out)
        for times in (state.last_cause, state.last_ice):
            times.update({station: now for station, time in times.items() if time > now})

    def _last_sensor(self, station: str, in_use: Mask) -> int:
        slots, sensor = self.context.network.slots, self.state.open[station].evidence.get("pavement_sensor", "")
        return max(slots.of_station[station], key=lambda slot: (in_use[slot], slots.sensors[slot] == sensor))

    def _follow(self, station: str, slot: int, found: _Finding, ice: Assessment, curves: Curves, out: Outputs) -> None:
        state, now = self.state, self.context.network.time
        present, certain, expected, imminent, measured, may_remain, doubted = found
        if present:
            state.last_ice[station] = now
            self._report_ice(station, slot, certain, ice, curves, out)
        elif station in state.last_ice:
            is_seen = measured and not may_remain and not doubted
            has_gone = is_seen and now - state.last_ice[station] >= EASE_AFTER_S
            if not (has_gone and expected):  # or else the warning that follows says so
                self._report_end_of_ice(station, slot, has_gone, curves, out)
            if has_gone:
                del state.last_ice[station]
        if not present and station not in state.last_ice:
            self._report_risk(station, slot, ice, curves, out)
        if present or imminent:
            self._repeat_hazard(station, out)
        elif (hazard := state.hazards.pop(station, None)) and measured:
            out.events.append(replace(hazard, issued=moment(now), expires=moment(now)))
        if now - state.last_cause[station] >= (CLEAR_AFTER_S if measured else GIVE_UP_AFTER_S):
            why = "The risk has passed." if measured else "The surface is no longer measured: ice may remain."
            if measured and may_remain:
                why = "The road is below freezing, and no sensor tells whether it is dry: ice may remain."
            elif measured and doubted:
                why = "The sensors are in doubt: ice may remain."
            self.forget(station, out)
            self.episodes.close(station, why, out)

    def _report_ice(
        self, station: str, slot: int, certain: bool, ice: Assessment, curves: Curves, out: Outputs
    ) -> None:
        """An alert that has been critical stays so until it eases."""
        alert, mechanism = self.state.open.get(station), MECHANISMS[ice.present[slot]]
        severity: Severity = "critical" if certain or (alert and alert.severity == "critical") else "warning"
        if alert and alert.evidence["present"]:
            sensor = self.context.network.slots.sensors[slot]
            said = alert.severity, alert.evidence["mechanism"], alert.evidence.get("pavement_sensor", "")
            if said == (severity, mechanism, sensor):
                return
        self.episodes.report(station, severity, self._evidence(slot, mechanism, ice, curves), out)

    def _report_end_of_ice(self, station: str, slot: int, has_gone: bool, curves: Curves, out: Outputs) -> None:
        alert = self.state.open[station]
        if has_gone or alert.evidence["present"]:
            evidence = {"mechanism": alert.evidence["mechanism"], "present": False, **self._surface(slot, curves)}
            if has_gone:
                self.episodes.report(station, "warning", evidence | {"eased": True}, out)
            else:
                # A reading stands for over an hour, but shows nothing of the road after its own time.
                last_ice = moment(min(self.state.last_ice[station], self.context.network.state.heard[slot])).isoformat()
                self.episodes.report(station, alert.severity, evidence | {"last_ice": last_ice}, out)

    def _report_risk(self, station: str, slot: int, ice: Assessment, curves: Curves, out: Outputs) -> None:
        """A warning is revised when its mechanism changes, when its time of freezing is wrong, or when it recedes."""
        network, alert = self.context.network, self.state.open.get(station)
        said = alert.evidence if alert else {}
        is_warning = alert is not None and not said["present"] and not is_subsiding(alert)
        promised = datetime.fromisoformat(said["first_freeze"]).timestamp() if "first_freeze" in said else math.nan
        has_passed = promised < network.time and said["first_freeze"] > said["as_of"]
        if ice.expected[slot] == NONE:
            if is_warning and (has_passed or not ice.lingering[slot]) and not math.isnan(curves.surface[0, slot]):
                evidence = {"mechanism": said["mechanism"], "present": False, "receded": True}
                self.episodes.report(station, "warning", evidence | self._surface(slot, curves), out)
            return
        mechanism = MECHANISMS[ice.expected[slot]]
        has_moved = abs(network.time + ice.hours[slot] * HOUR_S - promised) > MOVED_S and ice.hours[slot] > 0
        if not is_warning or mechanism != said["mechanism"] or has_passed or has_moved:
            self.episodes.report(station, "warning", self._evidence(slot, mechanism, ice, curves), out)

    def _surface(self, slot: int, curves: Curves) -> dict[str, Any]:
        network, surface = self.context.network, float(curves.surface[0, slot])
        evidence: dict[str, Any] = {"estimated": bool(curves.estimated[slot])}
        if not math.isnan(surface):
            evidence["surface_temp"] = round(surface, 2)
        if network.time - FRESH_S > (heard := network.state.heard[slot]) and not curves.estimated[slot]:
            evidence["measured_at"] = moment(heard).isoformat()
        if sensor := network.slots.sensors[slot]:
            evidence["pavement_sensor"] = sensor
        return evidence

    def _evidence(self, slot: int, mechanism: str, ice: Assessment, curves: Curves) -> dict[str, Any]:
        network, present = self.context.network, bool(ice.present[slot] != NONE)
        is_forecast = not present and mechanism not in SIGNS_OF_ICE
        warn_hours = self.context.settings.pavement.warn_hours
        numbers = {
            "minimum": curves.surface[:, slot].min(),
            **{name: network.now(name)[slot] for name in ("air_temp", "dew_point", "precipitation", "grip")},
            "freezing_point": ice.freezing_point[slot],
            "frost_point_c": ice.frost_point[slot] if mechanism == "hoar_frost" else math.nan,
            "doubted_surface_c": network.now("rejected_surface")[slot] if mechanism == "doubted_freeze" else math.nan,
            "p_icing": ice.chance[slot] if is_forecast else math.nan,
        }
        evidence = {"mechanism": mechanism, "present": present, **self._surface(slot, curves)}
        evidence |= {name: round(float(value), 2) for name, value in numbers.items() if not math.isnan(value)}
        texts = {name: network.text(name, slot) for name in ("surface_state", "precipitation_type")}
        evidence |= {name: text for name, text in texts.items() if text}
        if is_forecast:
            evidence["warn_hours"] = warn_hours
            if ice.hours[slot] <= warn_hours and (first_freeze := minute_after(network.time, ice.hours[slot])):
                evidence["first_freeze"] = first_freeze.isoformat()
        return evidence

    def _repeat_hazard(self, station: str, out: Outputs) -> None:
        context, alert = self.context, self.episodes.open[station]
        lat, lon = context.place(station)
        if lat is not None and lon is not None:
            self.state.hazards[station] = Hazard(
                group=context.group,
                alert_id=alert.id,
                station=station,
                name=context.name(station),
                lat=lat,
                lon=lon,
                severity=alert.severity,
                mechanism=MECHANISM_TEXTS[alert.evidence["mechanism"]].label,
                issued=moment(context.network.time),
                expires=moment(context.network.time + HAZARD_EXPIRES_S),
            )
            out.events.append(self.state.hazards[station])

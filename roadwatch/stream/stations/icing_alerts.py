"""One alert for each episode of icing at a station, and the hazards that warn vehicles of it."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS
from roadwatch.models.pavement.icing import MECHANISMS, NONE, Assessment
from roadwatch.models.pavement.network import STEP_S
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.stream.stations.forecasting import Curves, minute_after
from roadwatch.telemetry.events import Alert, Hazard, moment
from roadwatch.telemetry.units import HOUR_S

EASE_AFTER_S = HOUR_S  # without ice; the alert falls back to a warning, so that new ice escalates it again
CLEAR_AFTER_S = 3 * HOUR_S  # without risk, so that a road that hovers near freezing is one episode
GIVE_UP_AFTER_S = 6 * HOUR_S  # the same, for a surface that is no longer measured
IMMINENT_HOURS = 1
HAZARD_EXPIRES_S = 3 * STEP_S


class IcingAlertsState(State):
    """All by station."""

    open: dict[str, Alert] = {}
    last_cause: dict[str, float] = {}  # when each open alert last had a reason to stay open
    last_ice: dict[str, float] = {}  # for the alerts whose latest revision says that there is ice
    hazards: dict[str, Hazard] = {}  # the last one sent, until it is withdrawn


class IcingAlerts:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.restore(IcingAlertsState())

    def snapshot(self) -> IcingAlertsState:
        return self.state

    def restore(self, state: IcingAlertsState) -> None:
        self.state, self.episodes = state, Episodes(self.context, state.open, "icing")

    def step(self, ice: Assessment, curves: Curves, out: Outputs) -> None:
        state, network, now = self.state, self.context.network, self.context.network.time
        ids, at_risk = list(network.slots), (ice.present != NONE) | (ice.expected != NONE)
        for slot in sorted({*np.flatnonzero(at_risk).tolist(), *(network.slots[station] for station in state.open)}):
            station, surface = ids[slot], curves.surface[0, slot]
            if at_risk[slot] or ice.lingering[slot]:
                state.last_cause[station] = now
            measured = not (math.isnan(surface) or curves.estimated[slot])
            # On a frozen road, only a surface state sensor can show that the ice has gone.
            may_remain = surface <= np.nan_to_num(ice.freezing_point[slot]) and not ice.knows_state[slot]
            if ice.present[slot] != NONE:
                state.last_ice[station] = now
            elif measured and not may_remain and now - state.last_ice.get(station, math.inf) >= EASE_AFTER_S:
                self._ease(station, float(surface), out)
            if at_risk[slot]:
                self._report(station, slot, ice, curves, out)
            if ice.present[slot] != NONE or (at_risk[slot] and ice.hours[slot] <= IMMINENT_HOURS):
                self._repeat_hazard(station, out)
            elif (hazard := state.hazards.pop(station, None)) and measured:
                out.events.append(replace(hazard, issued=moment(now), expires=moment(now)))
            if now - state.last_cause[station] >= (CLEAR_AFTER_S if measured else GIVE_UP_AFTER_S):
                del state.last_cause[station]
                state.last_ice.pop(station, None)
                why = "The risk has passed." if measured else "The surface is no longer measured: ice may remain."
                if measured and may_remain:
                    why = "The road is below freezing, and no sensor tells whether it is dry: ice may remain."
                self.episodes.close(station, why, out)

    def _ease(self, station: str, surface: float, out: Outputs) -> None:
        del self.state.last_ice[station]
        mechanism = self.episodes.open[station].evidence["mechanism"]
        evidence = {"mechanism": mechanism, "present": False, "eased": True, "surface_temp": round(surface, 2)}
        self.episodes.report(station, "warning", evidence, out)

    def _report(self, station: str, slot: int, ice: Assessment, curves: Curves, out: Outputs) -> None:
        """An alert is revised only when it gets worse, or when the risk returns after it has eased."""
        surface, estimated = curves.surface[:, slot], bool(curves.estimated[slot])
        present = ice.present[slot] != NONE
        mechanism = MECHANISMS[ice.present[slot] if present else ice.expected[slot]]
        critical = present and (not estimated or mechanism == "ice_reported")
        if (alert := self.episodes.open.get(station)) and "eased" not in alert.evidence:
            graver = present and MECHANISMS.index(mechanism) < MECHANISMS.index(alert.evidence["mechanism"])
            if (critical, present, graver) <= (alert.severity == "critical", alert.evidence["present"], False):
                return
        context, network = self.context, self.context.network
        numbers = {
            "surface_temp": surface[0],
            "minimum": surface.min(),
            "air_temp": network.now("air_temp")[slot],
            "dew_point": network.now("dew_point")[slot],
            "freezing_point": ice.freezing_point[slot],
            "frost_point_c": ice.frost_point[slot] if mechanism == "hoar_frost" else math.nan,
            "precipitation": network.now("precipitation")[slot],
            "p_icing": math.nan if present else ice.chance[slot],
        }
        evidence: dict[str, Any] = {"mechanism": mechanism, "present": bool(present), "estimated": estimated}
        evidence |= {name: round(float(value), 2) for name, value in numbers.items() if not math.isnan(value)}
        texts = {name: network.text(name, slot) for name in ("surface_state", "precipitation_type")}
        evidence |= {name: text for name, text in texts.items() if text}
        if not present:
            evidence["warn_hours"] = context.settings.pavement.warn_hours
            if first_freeze := minute_after(network.time, ice.hours[slot]):
                evidence["first_freeze"] = first_freeze.isoformat()
        self.episodes.report(station, "critical" if critical else "warning", evidence, out)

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

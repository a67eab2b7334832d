"""One alert for each spell of ice at a station, and the hazards that tell vehicles of it."""

import math
from typing import Any

import msgspec
import numpy as np

from roadwatch.models.pavement.icing import MECHANISMS, NONE, Assessment
from roadwatch.models.pavement.neighbours import Values
from roadwatch.models.pavement.network import STEP_S
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.episodes import Episodes, Sites
from roadwatch.stream.stations.forecasting import minute_after
from roadwatch.telemetry.events import Hazard, moment
from roadwatch.telemetry.readings import Mask

# For each mechanism: in a word or two, as it happens, and as it is expected.
WORDS = {
    "ice_reported": ("ice reported by the sensor", "the sensor reports ice", ""),
    "rain_on_frozen_road": ("rain on a frozen road", "rain is falling on a frozen road", ""),
    "snow": ("snow", "snow on a cold road", "snow may settle or freeze"),
    "wet_road": ("wet road", "the road is wet and at or below freezing", "the wet road may freeze"),
    "hoar_frost": ("hoar frost", "the road is cold enough for hoar frost", "hoar frost may form"),
}
EASE_AFTER_S = 3600  # of thaw, after which ice that returns is news again
CLEAR_AFTER_S = 3 * 3600  # of calm, so that a road that hovers near freezing is one episode
GIVE_UP_AFTER_S = 6 * 3600  # of knowing nothing
IMMINENT_HOURS = 1
HAZARD_HOLDS_S = 3 * STEP_S


class IcingAlerts:
    def __init__(self, sites: Sites) -> None:
        self.sites, self.episodes = sites, Episodes(sites, "icing")
        self._last_cause: dict[str, float] = {}  # for each open alert
        self._last_ice: dict[str, float] = {}  # for each whose latest revision says that there is ice
        self._hazards: dict[str, Hazard] = {}

    def step(self, found: Assessment, surface: Values, estimated: Mask, out: Outputs) -> None:
        network = self.sites.network
        ids, threatened = list(network.slots), (found.present != NONE) | (found.expected != NONE)
        for slot in sorted({*np.flatnonzero(threatened).tolist(), *map(network.slots.__getitem__, self.episodes.open)}):
            station = ids[slot]
            if threatened[slot] or found.lingering[slot]:
                self._last_cause[station] = network.time
            known = not (math.isnan(surface[0, slot]) or estimated[slot])
            # Ice does not leave a frozen road by itself: it takes a sensor of its state to say that it has gone.
            unseen = surface[0, slot] <= np.nan_to_num(found.freezing_point[slot]) and not found.knows_state[slot]
            if found.present[slot] != NONE:
                self._last_ice[station] = network.time
            elif known and not unseen and network.time - self._last_ice.get(station, math.inf) >= EASE_AFTER_S:
                self._ease(station, float(surface[0, slot]), out)
            if threatened[slot]:
                self._report(station, slot, found, surface[:, slot], bool(estimated[slot]), out)
            imminent = found.present[slot] != NONE or (threatened[slot] and found.hours[slot] <= IMMINENT_HOURS)
            if imminent:
                self._repeat_hazard(station, out)
            elif (hazard := self._hazards.pop(station, None)) and known:
                now = moment(network.time)
                out.events.append(msgspec.structs.replace(hazard, issued=now, expires=now))
            if network.time - self._last_cause[station] >= (CLEAR_AFTER_S if known else GIVE_UP_AFTER_S):
                del self._last_cause[station]
                self._last_ice.pop(station, None)
                why = "The risk has passed." if known else "The surface is no longer measured: ice may remain."
                if known and unseen:
                    why = "The road is below freezing, and no sensor tells whether it is dry: ice may remain."
                self.episodes.close(station, why, out)

    def _ease(self, station: str, surface: float, out: Outputs) -> None:
        del self._last_ice[station]
        mechanism = self.episodes.open[station].evidence["mechanism"]
        evidence = {"mechanism": mechanism, "present": False, "eased": True, "surface_temp": round(surface, 2)}
        message = f"no sign of ice for an hour, but it may return. The surface is {self.sites.degrees(surface)}."
        self.episodes.report(station, "warning", message, evidence, out)

    def _report(
        self, station: str, slot: int, found: Assessment, surface: Values, estimated: bool, out: Outputs
    ) -> None:
        """An alert is revised only as it gets worse, or as a threat returns after it has eased."""
        present = found.present[slot] != NONE
        mechanism = MECHANISMS[found.present[slot] if present else found.expected[slot]]
        critical = present and (not estimated or mechanism == "ice_reported")
        if (alert := self.episodes.open.get(station)) and "eased" not in alert.evidence:
            before = alert.severity == "critical", alert.evidence["present"], alert.evidence["mechanism"]
            graver = present and MECHANISMS.index(mechanism) < MECHANISMS.index(before[2])
            if (critical, present, graver) <= (*before[:2], False):
                return
        sites, network = self.sites, self.sites.network
        numbers = {
            "surface_temp": surface[0],
            "minimum": surface.min(),
            "air_temp": network.now("air_temp")[slot],
            "dew_point": network.now("dew_point")[slot],
            "freezing_point": found.freezing_point[slot],
            "frost_point_c": found.frost_point[slot] if mechanism == "hoar_frost" else math.nan,
            "precipitation": network.now("precipitation")[slot],
            "p_icing": math.nan if present else found.chance[slot],
        }
        evidence: dict[str, Any] = {"mechanism": mechanism, "present": bool(present), "estimated": estimated}
        evidence |= {name: round(float(value), 2) for name, value in numbers.items() if not math.isnan(value)}
        evidence |= {
            name: text for name in ("surface_state", "precipitation_type") if (text := network.text(name, slot))
        }
        message = WORDS[mechanism][1 if present else 2]
        if not present:
            horizon = sites.settings.pavement.warn_hours
            message += f": a {min(found.chance[slot], 0.99):.0%} chance within {horizon} h"
            if first_freeze := minute_after(network.time, found.hours[slot]):
                evidence["first_freeze"] = first_freeze.isoformat()
                if 0 < found.hours[slot] <= horizon:
                    message += f", freezing at about {sites.clock(first_freeze.timestamp())}"
        message += "."
        if "surface_temp" in evidence:
            message += f" The surface is {'an estimated ' if estimated else ''}{sites.degrees(float(surface[0]))}."
        if "freezing_point" in evidence:
            message += f" It freezes at {sites.degrees(evidence['freezing_point'])}."
        self.episodes.report(station, "critical" if critical else "warning", message, evidence, out)

    def _repeat_hazard(self, station: str, out: Outputs) -> None:
        sites, alert = self.sites, self.episodes.open[station]
        lat, lon = sites.place(station)
        if lat is not None and lon is not None:
            self._hazards[station] = Hazard(
                group=sites.group,
                alert_id=alert.id,
                station=station,
                name=sites.name(station),
                lat=lat,
                lon=lon,
                severity=alert.severity,
                mechanism=WORDS[alert.evidence["mechanism"]][0],
                issued=moment(sites.network.time),
                expires=moment(sites.network.time + HAZARD_HOLDS_S),
            )
            out.events.append(self._hazards[station])

    def snapshot(self) -> dict[str, Any]:
        return {
            "open": self.episodes.snapshot(),
            "last_cause": self._last_cause,
            "last_ice": self._last_ice,
            "hazards": self._hazards,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.episodes.restore(state["open"])
        self._last_cause, self._last_ice = state["last_cause"], state["last_ice"]
        self._hazards = msgspec.convert(state["hazards"], dict[str, Hazard])

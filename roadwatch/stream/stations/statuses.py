"""Each station's state in a word. What is not known is never called safe."""

import math
from typing import Literal

import numpy as np

from roadwatch.models.pavement.checks import SURFACE
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.icing import MECHANISMS, NONE, Assessment
from roadwatch.models.pavement.neighbours import Values
from roadwatch.models.pavement.network import STEPS_AN_HOUR, Network
from roadwatch.stream.stations.episodes import Sites
from roadwatch.stream.stations.forecasting import minute_after
from roadwatch.stream.stations.health import FAULT_WORDS, Health
from roadwatch.stream.stations.icing_alerts import WORDS
from roadwatch.telemetry.events import Alert, StationStatus, moment
from roadwatch.telemetry.readings import Mask

Outlook = Literal["unknown", "clear", "cold_dry", "icing_expected", "icing"]
NIGHT_HOURS = 12  # the span of a status's chance of freezing
UNMOVED_HOURS, AIR_FALL = 3, 3.0


def _unmoved(network: Network) -> Mask:
    """An early sign of a stuck surface sensor, whose check takes most of a night to fail."""
    surface, air = (network.past(name, UNMOVED_HOURS * STEPS_AN_HOUR) for name in ("surface_temp", "air_temp"))
    unmoved: Mask = (surface == surface[0]).all(axis=0) & (air[-1] - air[0] >= AIR_FALL)
    return unmoved


def statuses(
    sites: Sites,
    found: Assessment,
    forecast: tuple[Values, Values],
    estimated: Mask,
    health: Health,
    alerts: dict[str, Alert],
) -> list[StationStatus]:
    network, (surface, width) = sites.network, forecast
    night, soon = slice(1, NIGHT_HOURS + 1), slice(sites.settings.pavement.warn_hours + 1)
    cold = surface[soon].min(axis=0) <= 0
    unmoved = _unmoved(network)
    shown = (
        surface[0],
        network.now("air_temp"),
        network.now("dew_point"),
        chance_below(0, surface[night], width[night])[-1],
    )
    numbers = [
        [None if math.isnan(n) else n for n in row] for row in np.stack(shown, axis=1).astype(float).round(2).tolist()
    ]
    hours, time = hours_until(0, surface).tolist(), moment(network.time)

    def doubt_about(slot: int) -> str:
        """Why a road that raises no alert still cannot be called safe."""
        if fault := FAULT_WORDS.get(int(health.faults[slot, SURFACE])):
            return f"the surface temperature {fault}"
        if (cold[slot] or found.may_freeze[slot]) and not found.knows_state[slot]:
            return "the road is near or below freezing, and no sensor tells whether it is dry"
        if network.text("surface_state", slot) in ("ice", "frost"):
            return "one sensor reports ice, and another a warm surface"
        return "the surface temperature has not moved while the air has cooled" if unmoved[slot] else ""

    def judge(station: str, slot: int) -> tuple[Outlook, str]:
        if found.present[slot] != NONE:
            sure = not estimated[slot] or MECHANISMS[found.present[slot]] == "ice_reported"
            return "icing" if sure else "icing_expected", WORDS[MECHANISMS[found.present[slot]]][0]
        if found.expected[slot] != NONE:
            return "icing_expected", WORDS[MECHANISMS[found.expected[slot]]][0]
        if health.silent[slot]:
            return "unknown", "the station is silent"
        if numbers[slot][0] is None or estimated[slot]:
            fault = FAULT_WORDS.get(int(health.faults[slot, SURFACE]), "is not reported")
            return "unknown", f"the surface temperature {fault}"
        if station in alerts and found.lingering[slot]:
            return "icing_expected", f"{WORDS[alerts[station].evidence['mechanism']][0]}, still possible"
        if cold[slot] and found.wet[slot] and math.isnan(found.freezing_point[slot]):
            return "icing_expected", WORDS["wet_road"][0]
        if doubt := doubt_about(slot):
            return "unknown", doubt
        if cold[slot] and not found.wet[slot]:
            return "cold_dry", "no dew point to foresee hoar frost" if math.isnan(found.frost_point[slot]) else ""
        return "clear", "wet, but above its measured freezing point" if cold[slot] else ""

    result = []
    for station in {**network.slots, **sites.listed}:
        lat, lon = sites.place(station)
        status = StationStatus(
            group=sites.group, station=station, time=time, outlook="unknown", name=sites.name(station), lat=lat, lon=lon
        )
        slot = network.slots.get(station)
        if slot is None or math.isinf(network.heard[slot]):
            status.reason = "no reading yet"
        else:
            status.outlook, status.reason = judge(station, slot)
            status.last_reading = moment(network.heard[slot])
            status.surface_temp, status.air_temp, status.dew_point, status.p_freeze = numbers[slot]
            status.estimated, status.surface_state = bool(estimated[slot]), network.text("surface_state", slot)
            status.first_freeze = minute_after(network.time, hours[slot])
        result.append(status)
    return result

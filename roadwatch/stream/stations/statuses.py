"""Each station's status: its outlook, the reason and its latest values. An unknown road is never shown as safe."""

import math

import numpy as np

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS as TEXTS
from roadwatch.models.pavement.alert_texts import fault_text
from roadwatch.models.pavement.checks import FAULTS, SURFACE
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.icing import MECHANISMS, NONE, Assessment
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.forecasting import Curves, minute_after
from roadwatch.stream.stations.health import Health
from roadwatch.telemetry.events import Alert, Outlook, StationStatus, moment
from roadwatch.telemetry.readings import Mask

NIGHT_HOURS = 12  # the span of a status's chance of freezing
UNMOVED_HOURS, AIR_FALL = 3, 3.0


def _unmoved(network: Network) -> Mask:
    """Surfaces that stayed constant while the air cooled: a sign of a stuck sensor, hours before its check fails."""
    surface, air = (network.past(name, UNMOVED_HOURS * STEPS_PER_HOUR) for name in ("surface_temp", "air_temp"))
    unmoved: Mask = (surface == surface[0]).all(axis=0) & (air[-1] - air[0] >= AIR_FALL)
    return unmoved


def statuses(
    context: Context, ice: Assessment, curves: Curves, health: Health, alerts: dict[str, Alert]
) -> list[StationStatus]:
    network, (surface, width, estimated) = context.network, curves
    night, soon = slice(1, NIGHT_HOURS + 1), slice(context.settings.pavement.warn_hours + 1)
    cold = surface[soon].min(axis=0) <= 0
    unmoved = _unmoved(network)
    p_freeze = chance_below(0, surface[night], width[night])[-1]
    shown = np.stack([surface[0], network.now("air_temp"), network.now("dew_point"), p_freeze], axis=1)
    numbers = [[None if math.isnan(n) else n for n in row] for row in shown.astype(float).round(2).tolist()]
    hours, time = hours_until(0, surface).tolist(), moment(network.time)

    def reason_for_doubt(slot: int) -> str:
        """Why a road that raises no alert still cannot be called safe."""
        if fault := health.faults[slot, SURFACE]:
            return fault_text("surface_temp", FAULTS[fault])
        if (cold[slot] or ice.may_freeze[slot]) and not ice.knows_state[slot]:
            return "the road is near or below freezing, and no sensor tells whether it is dry"
        if network.text("surface_state", slot) in ("ice", "frost"):
            return "one sensor reports ice, and another a warm surface"
        return "the surface temperature has not moved while the air has cooled" if unmoved[slot] else ""

    def outlook_of(station: str, slot: int) -> tuple[Outlook, str]:
        if ice.present[slot] != NONE:
            sure = not estimated[slot] or MECHANISMS[ice.present[slot]] == "ice_reported"
            return "icing" if sure else "icing_expected", TEXTS[MECHANISMS[ice.present[slot]]].label
        if ice.expected[slot] != NONE:
            return "icing_expected", TEXTS[MECHANISMS[ice.expected[slot]]].label
        if health.silent[slot]:
            return "unknown", "the station is silent"
        if numbers[slot][0] is None or estimated[slot]:
            check = FAULTS[health.faults[slot, SURFACE]]
            return "unknown", fault_text("surface_temp", check) if check else "the surface temperature is not reported"
        if station in alerts and ice.lingering[slot]:
            return "icing_expected", f"{TEXTS[alerts[station].evidence['mechanism']].label}, still possible"
        if cold[slot] and ice.wet[slot] and math.isnan(ice.freezing_point[slot]):
            return "icing_expected", TEXTS["wet_road"].label
        if doubt := reason_for_doubt(slot):
            return "unknown", doubt
        if cold[slot] and not ice.wet[slot]:
            return "cold_dry", "no dew point to foresee hoar frost" if math.isnan(ice.frost_point[slot]) else ""
        return "clear", "wet, but above its measured freezing point" if cold[slot] else ""

    result = []
    for station in {**network.slots, **network.listed}:
        status = StationStatus(group=context.group, station=station, time=time, outlook="unknown")
        status.name, (status.lat, status.lon) = context.name(station), context.place(station)
        slot = network.slots.get(station)
        if slot is None or math.isinf(network.state.heard[slot]):
            status.reason = "no reading yet"
        else:
            status.outlook, status.reason = outlook_of(station, slot)
            status.last_reading = moment(network.state.heard[slot])
            status.surface_temp, status.air_temp, status.dew_point, status.p_freeze = numbers[slot]
            status.estimated, status.surface_state = bool(estimated[slot]), network.text("surface_state", slot)
            status.first_freeze = minute_after(network.time, hours[slot])
        result.append(status)
    return result

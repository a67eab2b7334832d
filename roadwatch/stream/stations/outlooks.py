"""The outlook of each pavement sensor, with its reason. An unknown road is never shown as safe."""

from math import inf, isnan
from typing import NamedTuple

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS, fault_text
from roadwatch.models.pavement.checks import CHECKED, FAULTS, STATE, SURFACE
from roadwatch.models.pavement.checks import CONTRADICTED as ICE_ON_WARM_ROAD
from roadwatch.models.pavement.conditions import codes_of
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.icing import ICE_MELTED_AT, Assessment
from roadwatch.models.pavement.mechanisms import MECHANISMS, NONE
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.health import Health
from roadwatch.stream.stations.icing_alerts import IcingAlertsState
from roadwatch.telemetry.events import Outlook

_LABELS = [MECHANISM_TEXTS[mechanism].label for mechanism in MECHANISMS]
(_SLUSH,) = codes_of("surface_state", "slush")


class _Road(NamedTuple):
    """What a step found at one pavement sensor. The fields from `present` on are those of its `Assessment`."""

    station: str
    surface: float
    coldest: float  # within the warning time
    estimated: bool
    state: float
    reported_at: float  # its surface temperature, good or not
    awaited: bool
    overdue: bool
    faults: list[int]
    doubt: str
    certain: bool
    present: int
    expected: int
    likeliest: int
    lingering: bool
    chance: float
    wet: bool
    limit: float
    freezing_point: float
    frost_point: float
    may_freeze: bool
    may_have_frozen: bool
    may_be_snowy: bool
    knows_state: bool


_ASSESSED = _Road._fields[_Road._fields.index("present") :]


def outlooks(
    context: Context, ice: Assessment, curves: Curves, health: Health, doubts: list[str], alerts: IcingAlertsState
) -> list[tuple[Outlook, str]]:
    """One for each slot."""
    network, surface, estimated = context.network, curves.surface, curves.estimated
    coldest = surface[: context.settings.pavement.warn_hours + 1].min(axis=0)
    readings = surface[0], coldest, estimated, network.now("surface_state"), network.state.raw_time[:, SURFACE]
    roads = zip(
        network.slots.stations,
        *[column.tolist() for column in (*readings, health.awaited, health.overdue, health.faults)],
        doubts,
        ice.is_certain(estimated).tolist(),
        *[getattr(ice, name).tolist() for name in _ASSESSED],
        strict=True,
    )
    return [
        _ice(road) or _unmeasured(road) or _possible_ice(road, alerts) or _in_doubt(road) or _no_ice(road, alerts)
        for road in map(_Road._make, roads)
    ]


def _ice(road: _Road) -> tuple[Outlook, str] | None:
    if road.present != NONE:
        return "icing" if road.certain else "icing_expected", _LABELS[road.present]
    return None if road.expected == NONE else ("icing_expected", _LABELS[road.expected])


def _unmeasured(road: _Road) -> tuple[Outlook, str] | None:
    if road.awaited:
        return "unknown", "waiting for a new reading"
    if road.overdue:
        return "unknown", "the station is silent"
    if not isnan(road.surface) and not road.estimated:
        return None
    why = "not reported" if road.reported_at == -inf else "out of date"
    return _fault(road, SURFACE) or ("unknown", f"the surface temperature is {why}")


def _possible_ice(road: _Road, alerts: IcingAlertsState) -> tuple[Outlook, str] | None:
    if road.lingering and road.station in alerts.open:
        if road.wet and road.chance > 0 and road.likeliest != NONE:
            return "icing_expected", f"{_LABELS[road.likeliest]}, still possible"
        return "icing_expected", "ice is still possible"
    is_protected = road.limit < 0
    if (road.coldest <= 0 and road.wet and not is_protected and isnan(road.freezing_point)) or road.may_have_frozen:
        return "icing_expected", "wet road"
    return ("icing_expected", "slush") if road.state == _SLUSH and road.surface <= ICE_MELTED_AT else None


def _in_doubt(road: _Road) -> tuple[Outlook, str] | None:
    if road.faults[SURFACE]:
        return _fault(road, SURFACE)
    needs_state = (road.coldest <= 0 or road.may_freeze) and not road.knows_state
    may_hide_snow = road.may_be_snowy and not road.knows_state
    if road.faults[STATE] and (needs_state or may_hide_snow or road.faults[STATE] == ICE_ON_WARM_ROAD):
        return _fault(road, STATE)
    if needs_state:
        return "unknown", "the road is near or below freezing, and no sensor tells whether it is dry"
    if may_hide_snow:
        return "unknown", "snow has fallen, and no sensor tells whether it lies"
    return ("unknown", road.doubt) if road.doubt else None


def _no_ice(road: _Road, alerts: IcingAlertsState) -> tuple[Outlook, str]:
    if road.wet and road.station in alerts.last_ice and road.coldest <= ICE_MELTED_AT:
        return "icing_expected", "ice may remain"
    if not road.coldest <= 0:
        return "clear", ""
    if not road.wet:
        return "cold_dry", "no dew point to foresee hoar frost" if isnan(road.frost_point) else ""
    return "clear", "wet, but salted" if isnan(road.freezing_point) else "wet, but above its measured freezing point"


def _fault(road: _Road, quantity: int) -> tuple[Outlook, str] | None:
    fault = road.faults[quantity]
    return ("unknown", fault_text(CHECKED[quantity], FAULTS[fault])) if fault else None

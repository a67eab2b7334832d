"""The outlook of each pavement sensor, with its reason. An unknown road is never shown as safe."""

from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS, fault_text
from roadwatch.models.pavement.checks import CHECKED, FAULTS, STATE, SURFACE
from roadwatch.models.pavement.checks import CONTRADICTED as ICE_ON_WARM_ROAD
from roadwatch.models.pavement.conditions import state_is
from roadwatch.models.pavement.icing import ICE_MELTED_AT, MECHANISMS, NONE, Assessment
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.forecasting import Curves
from roadwatch.stream.stations.health import Health
from roadwatch.stream.stations.icing_alerts import IcingAlertsState
from roadwatch.telemetry.events import Outlook
from roadwatch.telemetry.readings import Mask

_LABELS = [MECHANISM_TEXTS[mechanism].label for mechanism in MECHANISMS]


class Rule(NamedTuple):
    applies: Mask
    outlook: Outlook
    reason: str


def outlooks(
    context: Context, ice: Assessment, curves: Curves, health: Health, doubts: dict[str, Mask], alerts: IcingAlertsState
) -> list[tuple[Outlook, str]]:
    """For each slot, those of the first rule that applies."""
    network, (surface, _, estimated) = context.network, curves
    state = network.now("surface_state")
    cold = surface[: context.settings.pavement.warn_hours + 1].min(axis=0) <= 0
    measured = ~np.isnan(surface[0]) & ~estimated
    alerted, lately_icy = (
        np.array([station in found for station in network.slots.stations], bool)
        for found in (alerts.open, alerts.last_ice)
    )
    lingering = measured & ice.lingering & alerted
    is_protected = ice.limit < 0

    def by_mechanism(mechanisms: np.ndarray, where: Mask, outlook: Outlook, text: str = "{}") -> list[Rule]:
        found = set(mechanisms[where].tolist()) - {NONE}
        return [Rule(where & (mechanisms == index), outlook, text.format(_LABELS[index])) for index in found]

    def by_fault(quantity: int, where: Mask) -> list[Rule]:
        faults = health.faults[:, quantity] * where
        found = set(faults.tolist()) - {0}
        return [Rule(faults == fault, "unknown", fault_text(CHECKED[quantity], FAULTS[fault])) for fault in found]

    everywhere, needs_state = np.ones(network.size, bool), (cold | ice.may_freeze) & ~ice.knows_state
    may_hide_snow = ice.may_be_snowy & ~ice.knows_state
    rules = [
        *by_mechanism(ice.present, ice.is_certain(estimated), "icing"),
        *by_mechanism(ice.present, everywhere, "icing_expected"),
        *by_mechanism(ice.expected, everywhere, "icing_expected"),
        Rule(health.awaited, "unknown", "waiting for a new reading"),
        Rule(health.overdue, "unknown", "the station is silent"),
        *by_fault(SURFACE, ~measured),
        Rule(
            ~measured & np.isinf(network.state.raw_time[:, SURFACE]),
            "unknown",
            "the surface temperature is not reported",
        ),
        Rule(~measured, "unknown", "the surface temperature is out of date"),
        *by_mechanism(ice.likeliest, lingering & ice.wet & (ice.chance > 0), "icing_expected", "{}, still possible"),
        Rule(lingering, "icing_expected", "ice is still possible"),
        Rule(cold & ice.wet & ~is_protected & np.isnan(ice.freezing_point), "icing_expected", "wet road"),
        Rule(ice.may_have_frozen, "icing_expected", "wet road"),
        Rule(state_is(state, "slush") & (surface[0] <= ICE_MELTED_AT), "icing_expected", "slush"),
        *by_fault(SURFACE, everywhere),
        *by_fault(STATE, needs_state | may_hide_snow | (health.faults[:, STATE] == ICE_ON_WARM_ROAD)),
        Rule(needs_state, "unknown", "the road is near or below freezing, and no sensor tells whether it is dry"),
        Rule(may_hide_snow, "unknown", "snow has fallen, and no sensor tells whether it lies"),
        *(Rule(applies, "unknown", reason) for reason, applies in doubts.items()),
        Rule(cold & ice.wet & lately_icy, "icing_expected", "ice may remain"),
        Rule(cold & ~ice.wet & np.isnan(ice.frost_point), "cold_dry", "no dew point to foresee hoar frost"),
        Rule(cold & ~ice.wet, "cold_dry", ""),
        Rule(cold & np.isnan(ice.freezing_point), "clear", "wet, but salted"),
        Rule(cold, "clear", "wet, but above its measured freezing point"),
        Rule(everywhere, "clear", ""),
    ]
    first = np.array([rule.applies for rule in rules]).argmax(axis=0)
    results = [(rule.outlook, rule.reason) for rule in rules]
    return [results[index] for index in first.tolist()]

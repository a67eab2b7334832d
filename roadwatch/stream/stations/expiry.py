"""Which stations and sensors to forget, so that junk neither lasts for ever nor keeps real stations out."""

from itertools import chain

import numpy as np

from roadwatch.models.pavement import network as grid
from roadwatch.models.pavement.rhythm import ESTABLISHED_AFTER
from roadwatch.stream.stations.context import Context
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import DAY_S

UNESTABLISHED_LASTS_S, ESTABLISHED_LASTS_S = DAY_S, 30 * DAY_S


def expired(context: Context, listening_since: float) -> Mask:
    """The slots to free. A station in the station list or on a route is kept, whatever it does."""
    network, slots = context.network, context.network.slots
    rhythm = network.state.rhythm
    has_room = len(slots.of_station) < grid.MAX_STATIONS and not slots.has_shared_stations
    if has_room and network.time - rhythm["delivered"].min(initial=np.inf) <= UNESTABLISHED_LASTS_S:  # as is usual
        slots.state.replaceable = int(np.count_nonzero(rhythm["deliveries"] < ESTABLISHED_AFTER))
        return np.zeros(len(rhythm), bool)
    established = slots.over_station(np.maximum, rhythm["deliveries"]) >= ESTABLISHED_AFTER
    delivered = slots.over_station(np.maximum, rhythm["delivered"])
    lasts = np.where(established, ESTABLISHED_LASTS_S, UNESTABLISHED_LASTS_S)
    gone: Mask = network.time - np.maximum(delivered, listening_since) > lasts
    replaceable, surplus = ~established, len(slots.of_station) - grid.MAX_STATIONS
    if gone.any() or surplus >= 0:
        named = {*network.listed, *chain(*context.settings.routes.values())}
        is_named = np.array([station in named for station in slots.stations], bool)
        gone, replaceable = gone & ~is_named, replaceable & ~is_named
    candidates = np.flatnonzero(replaceable & slots.is_home & ~gone)
    surplus = max(surplus - int((gone & slots.is_home).sum()), 0)
    if surplus:
        longest_unheard = candidates[np.argsort(delivered[candidates], kind="stable")[:surplus]]
        gone |= np.isin(slots.home, longest_unheard)
    slots.state.replaceable = max(len(candidates) - surplus, 0)
    if slots.has_shared_stations:
        lasts = np.where(rhythm["deliveries"] >= ESTABLISHED_AFTER, ESTABLISHED_LASTS_S, UNESTABLISHED_LASTS_S)
        gone |= ~slots.is_home & slots.is_named & (delivered - rhythm["delivered"] > lasts)
    return gone

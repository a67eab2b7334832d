"""Reasons not to call a road safe, although its sensors pass their checks and raise no alert.

A fault takes hours to prove, and a road can freeze in that time. So this asks how much colder or wetter the road
could be than its sensors say, going by its own forecast, the air, the station's other sensors and the neighbours.
"""

from typing import NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Slots, Values, kept, padded
from roadwatch.models.pavement.checks import COARSE, COARSE_PATIENCE, FLICKER
from roadwatch.models.pavement.conditions import (
    DRY,
    FROZEN_CODES,
    GOOD_GRIP,
    LOW_GRIP,
    WET_STATES,
    codes_of,
    is_falling,
    measures_water,
)
from roadwatch.models.pavement.icing import COOLING_PER_HOUR, Assessment
from roadwatch.models.pavement.network import Network
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Floats, Mask

UNMOVED_FALL = 2.0  # of the air or the other surfaces; a surface that ignores it is in doubt however warm it reads
SURPRISE, SURPRISE_PER_WIDTH = 1.2, 3.0  # a rise this far above the forecast may be the sensor's and not the road's
USUAL_DEPARTURE, USUAL_LONE_DEPARTURE = 1.0, 2.0
ABOVE_AIR, ABOVE_AIR_PER_SUN = 0.5, 20.0  # where a road is expected to be, with no neighbours to go by
MARGIN = np.float32(0.5)  # as precise as the readings, so that a sum with it rounds as they do
LATE_HOURS = 1  # a punctual hourly station's reading never gets this old
DAMP_SPREAD = 1.5  # a road this close to the dew point can turn moist unseen
LEAST_HIDDEN_FALL, UNMOVED_READINGS = 0.75, 3
STILL_HOURS = 12
SAME_SALT_HOURS = 6  # traffic removes salt, so a lowered freezing point that lasts longer may be stuck
# Signs of water on a road that is reported dry are summed, and fade at each step. With no neighbour to tell more, they
# fade as the water would: hardly at all on a frozen road.
SIGNS_TO_DOUBT, SIGN_OF_OWN_SENSOR, FADING, LONE_FROZEN_FADING = 4.0, 2.0, 0.96, 0.997
MOST_SIGNS_LEFT = 8.0  # by what a lone sensor saw lying on a frozen road, before it turned to dry with no thaw

REASONS = {  # the most telling first
    "ice": "one sensor reports ice, and another a warm surface",
    "snow": "one sensor reports snow, and another a warm surface",
    "low_grip": "the grip is low, though the surface is warm",
    "reduced_grip": "the grip is reduced, and the road is near or below freezing",
    "ignored_fall": "the surface temperature has not moved while its surroundings have cooled",
    "hidden_fall": "the surface temperature has not moved, and the road may have cooled to freezing",
    "rise": "the surface temperature rose more than was foreseen, and the road may be freezing",
    "departure": "the surface reads warmer than its surroundings suggest, and the road may be freezing",
    "signs_of_water": "the road is cold and reported dry, against signs that it is wet",
    "same_salt": "the road is wet and cold, and its freezing point has not changed for hours",
    "old_state": "the road is cold, and the report that it is dry is too old for this weather",
}
_DOUBTS, _TEXTS = np.dtype([(name, "?") for name in REASONS]), list(REASONS.values())
_ICY_CODES = codes_of("surface_state", "ice", "frost", "ice_watch")
_WATERY_CODES = (*codes_of("surface_state", *WET_STATES), *FROZEN_CODES)

# What a step knows of each road.
_READ = ("surface_temp", "air_temp", "dew_point", "surface_state", "grip", "precipitation", "precipitation_type", "age")
_ROAD = np.dtype(
    [
        *((name, "f4") for name in (*_READ, "freezing_point", "last_freezing_point")),
        *((name, "f4") for name in ("coldest", "foreseen", "foreseen_width", "limit", "frost_limit")),
        *((name, "f4") for name in ("others", "departure", "wet_share")),  # from its peers
        *((name, "f8") for name in ("resolution", "sun", "still_steps")),
        *((name, "?") for name in ("has_news", "wet", "may_be_snowy", "has_same_salt")),
    ],
    align=True,
)
_WATCH = np.dtype(
    [
        # When the surface last moved: it, the air and the other surfaces.
        *((name, "f4") for name in ("surface", "air", "others")),
        ("unmoved", "i4"),  # readings since then
        ("ignored_fall", "f4"),  # the most that the air or the other surfaces have fallen since then
        ("forecast_fall", "f4"),  # and how far its own forecasts had it fall
        ("rise", "f4"),  # that the forecast did not foresee, and that nothing has yet borne out
        ("signs_of_water", "f4"),
    ]
)
_NEW = np.zeros((), _WATCH)
_NEW["surface"] = np.nan


class Foreseen(NamedTuple):
    """What the last forecast said of each new reading, and the half width of its interval. NaN elsewhere."""

    surface: Values
    width: Values


class DoubtsState(State):
    watch: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, _WATCH))


class Doubts:
    def __init__(self, network: Network) -> None:
        self.network, self.state = network, DoubtsState()

    def snapshot(self) -> DoubtsState:
        return self.state

    def restore(self, state: DoubtsState) -> None:
        self.state = state

    def keep(self, wanted: Mask) -> None:
        self.state.watch = kept(self.state.watch, wanted)

    def step(self, ice: Assessment, surface: Values, foreseen: Foreseen) -> list[str]:
        """For each slot, the most telling reason that applies, or an empty text. `surface` is the forecast."""
        self.state.watch = padded(self.state.watch, self.network.size, _NEW)
        doubts = np.zeros(self.network.size, _DOUBTS)
        _find_doubts(self._roads(ice, surface, foreseen), self.state.watch, doubts)
        return [_TEXTS[found.index(True)] if True in found else "" for found in doubts.tolist()]

    def _roads(self, ice: Assessment, surface: Values, foreseen: Foreseen) -> NDArray[np.void]:
        network, roads = self.network, np.empty(self.network.size, _ROAD)
        for name in _READ:
            roads[name] = network.now(name)
        roads["freezing_point"], roads["last_freezing_point"] = network.past("freezing_point", 1)
        roads["coldest"], roads["foreseen"], roads["foreseen_width"] = np.minimum(surface[0], surface[1]), *foreseen
        roads["limit"], roads["frost_limit"] = ice.limit, ice.frost_limit
        roads["wet"], roads["may_be_snowy"] = ice.wet, ice.may_be_snowy
        has_same_salt = network.state.evidence["same_salt"] > SAME_SALT_HOURS * STEPS_PER_HOUR
        roads["has_same_salt"] = has_same_salt & (ice.freezing_point < 0)
        roads["resolution"], roads["sun"], roads["has_news"] = network.resolution(), network.sun, network.has_news()
        reading, peers, slots, rings = network.now("surface_temp"), network.peers, network.slots, network.state.rings
        others = peers.middle(reading, needed=1)[0]
        still_steps = _still_steps(rings["surface_temp"], rings["air_temp"], network.step, others, network.resolution())
        roads["still_steps"] = slots.over_station(np.minimum, still_steps)
        if slots.has_shared_stations:
            others = np.where(np.isnan(others), slots.over_station(np.fmin, reading), others)
        roads["others"], roads["departure"] = others, peers.departure(reading, network.now("air_temp"), needed=1)[0]
        roads["wet_share"] = _wet_shares(peers.index, network.now("surface_state"))
        return roads


@cached_jit
def _find_doubts(roads: NDArray[np.void], watches: NDArray[np.void], doubts: NDArray[np.void]) -> None:
    for slot in range(len(roads)):
        road, watch, doubt = roads[slot], watches[slot], doubts[slot]
        state, coldest, resolution = road["surface_state"], road["coldest"], road["resolution"]
        is_new, dry = road["has_news"] and not np.isnan(road["surface_temp"]), state == DRY
        spread, (departure, unusual) = coldest - road["dew_point"], _departure(road)
        _follow_stillness(road, watch, is_new)
        _follow_rises(road, watch, is_new, unusual)
        _follow_dryness(road, watch, spread)
        may_be_wet = dry and watch["signs_of_water"] >= SIGNS_TO_DOUBT
        may_have_changed = road["age"] >= LATE_HOURS and (spread < DAMP_SPREAD or road["wet_share"] > 0.5)

        # How much colder the road would have to be, to be icy. Hoar frost needs more than a touch of its limit.
        margin = coldest - road["frost_limit"] + MARGIN if dry else coldest - road["limit"] - MARGIN
        possible_fall = np.fmax(watch["forecast_fall"] / 2, COOLING_PER_HOUR * road["still_steps"] / STEPS_PER_HOUR)
        hidden_fall = np.fmax(watch["ignored_fall"], possible_fall) * (watch["unmoved"] >= UNMOVED_READINGS)
        hidden_fall -= resolution
        is_cold, is_near_zero = coldest <= road["limit"] + MARGIN, coldest <= MARGIN
        doubt["ice"], doubt["snow"] = state in _ICY_CODES, state in FROZEN_CODES
        doubt["low_grip"], doubt["reduced_grip"] = road["grip"] < LOW_GRIP, is_near_zero and road["grip"] < GOOD_GRIP
        doubt["ignored_fall"] = watch["ignored_fall"] >= UNMOVED_FALL + resolution and watch["unmoved"] >= 2
        doubt["hidden_fall"] = hidden_fall >= LEAST_HIDDEN_FALL and hidden_fall + watch["rise"] >= margin
        doubt["rise"] = watch["rise"] > 0 and watch["rise"] >= margin
        doubt["departure"] = unusual > 0 and departure >= margin
        doubt["signs_of_water"] = (is_cold or road["may_be_snowy"]) and may_be_wet
        doubt["same_salt"] = is_near_zero and road["wet"] and road["has_same_salt"]
        doubt["old_state"] = is_cold and dry and may_have_changed


@cached_jit
def _follow_stillness(road: np.void, watch: np.void, is_new: bool) -> None:
    reading = road["surface_temp"]
    moved = is_new and not abs(reading - watch["surface"]) <= FLICKER
    if moved:
        watch["surface"], watch["unmoved"], watch["ignored_fall"], watch["forecast_fall"] = reading, 0, 0, 0
    elif is_new:
        watch["unmoved"] += 1
        if not np.isnan(road["foreseen"]):
            watch["forecast_fall"] += reading - road["foreseen"]
    if moved or np.isnan(watch["air"]):
        watch["air"] = road["air_temp"]
    if moved or np.isnan(watch["others"]):
        watch["others"] = road["others"]
    if is_new:
        fall = np.fmax(watch["air"] - road["air_temp"], watch["others"] - road["others"])
        watch["ignored_fall"] = np.fmax(watch["ignored_fall"], fall)


@cached_jit
def _still_steps(surfaces: Values, airs: Values, step: int, of_peers: Values, resolution: Floats) -> Floats:
    """For how long each station has shown no life, where no peer could have shown a fall. It takes the grid's rings.

    A logger that hangs repeats all of its values, so air that never changes is no witness.
    """
    still_steps = np.zeros(len(of_peers))
    for slot in range(len(of_peers)):
        surface, air = surfaces[step % len(surfaces), slot], airs[step % len(airs), slot]
        for back in range(STILL_HOURS * STEPS_PER_HOUR + 1 if np.isnan(of_peers[slot]) else 0):
            is_still = abs(surfaces[(step - back) % len(surfaces), slot] - surface) <= FLICKER or np.isnan(surface)
            if not is_still or abs(airs[(step - back) % len(airs), slot] - air) > 0:
                break
            still_steps[slot] += 1
        # In whole degrees, though, a sound station repeats both temperatures through a dull day.
        if resolution[slot] >= COARSE and not np.isnan(air):
            still_steps[slot] /= COARSE_PATIENCE
    return still_steps


@cached_jit
def _departure(road: np.void) -> tuple[float, float]:
    """How much warmer the surface reads than the neighbours and the air suggest, and how much of it is unusual."""
    if not np.isnan(road["departure"]):
        return float(road["departure"]), road["departure"] - USUAL_DEPARTURE - road["resolution"]
    departure = road["surface_temp"] - road["air_temp"] - ABOVE_AIR - ABOVE_AIR_PER_SUN * road["sun"]
    return departure, departure - USUAL_LONE_DEPARTURE - road["resolution"]


@cached_jit
def _follow_rises(road: np.void, watch: np.void, is_new: bool, unusual: float) -> None:
    surprise = road["surface_temp"] - road["foreseen"]
    is_jump = is_new and abs(surprise) > SURPRISE + SURPRISE_PER_WIDTH * road["foreseen_width"] + road["resolution"]
    rise = watch["rise"] + surprise if is_jump else watch["rise"]
    is_borne_out = road["sun"] == 0 and not is_jump and unusual < rise / 2 - 2
    watch["rise"] = 0 if is_borne_out or rise < SURPRISE else rise


@cached_jit
def _wet_shares(peers: Slots, state: Values) -> Floats:
    """Of each slot's neighbours' roads, the share that is not dry. NaN where none is known."""
    shares = np.empty(len(state))
    for slot in range(len(state)):
        known = wet = 0
        for peer in peers[slot]:
            if peer >= 0 and not np.isnan(state[peer]):
                known, wet = known + 1, wet + (state[peer] in _WATERY_CODES)
        shares[slot] = wet / known if known else np.nan
    return shares


@cached_jit
def _follow_dryness(road: np.void, watch: np.void, spread: float) -> None:
    """Sums the signs of water on a road that is reported dry. `spread` is the surface less the dew point."""
    is_alone, state = np.isnan(road["wet_share"]), road["surface_state"]
    stays = is_alone and not road["surface_temp"] > MARGIN
    signs = watch["signs_of_water"] * (LONE_FROZEN_FADING if stays else FADING)
    if state == DRY:
        is_measuring = measures_water(road["freezing_point"], road["last_freezing_point"])
        own = is_falling(road["precipitation_type"], road["precipitation"]) or is_measuring or road["grip"] < GOOD_GRIP
        # The neighbours' wet roads say less where the air is dry.
        weight = min(max(2 - (2 if np.isnan(spread) else spread) / 2.5, 0.3), 2)
        signs += SIGN_OF_OWN_SENSOR * own + (0 if is_alone else road["wet_share"] * weight)
    elif not np.isnan(state):
        signs = min(signs + 1, MOST_SIGNS_LEFT) if stays else 0
    watch["signs_of_water"] = signs

"""Reasons not to call a road safe, although its sensors pass their checks and raise no alert.

A fault takes hours to prove, and a road can freeze in that time. So this asks how much colder or wetter the road
could be than its sensors say, going by its own forecast, the air, the station's other sensors and the neighbours.
"""

from typing import NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values, kept, padded
from roadwatch.models.pavement.checks import COARSE, COARSE_PATIENCE, FLICKER
from roadwatch.models.pavement.conditions import (
    FROZEN_STATES,
    GOOD_GRIP,
    LOW_GRIP,
    WET_STATES,
    measures_water,
    rain_and_snow,
    state_is,
)
from roadwatch.models.pavement.features import mean_of
from roadwatch.models.pavement.icing import COOLING_PER_HOUR, Assessment
from roadwatch.models.pavement.network import Network
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.units import HOUR_S

UNMOVED_FALL = 2.0  # of the air or the other surfaces; a surface that ignores it is in doubt however warm it reads
SURPRISE, SURPRISE_PER_WIDTH = 1.2, 3.0  # a rise this far above the forecast may be the sensor's and not the road's
USUAL_DEPARTURE, USUAL_LONE_DEPARTURE = 1.0, 2.0
ABOVE_AIR, ABOVE_AIR_PER_SUN = 0.5, 20.0  # where a road is expected to be, with no neighbours to go by
MARGIN = 0.5
LATE_S = HOUR_S  # a punctual hourly station's reading never gets this old
DAMP_SPREAD = 1.5  # a road this close to the dew point can turn moist unseen
LEAST_HIDDEN_FALL, UNMOVED_READINGS = 0.75, 3
STILL_HOURS = 12
SAME_SALT_HOURS = 6  # traffic removes salt, so a lowered freezing point that lasts longer may be stuck
# Signs of water on a road that is reported dry are summed, and fade at each step: slowly, if no neighbour tells more.
SIGNS_TO_DOUBT, SIGN_OF_OWN_SENSOR, FADING, LONE_FADING = 4.0, 2.0, 0.96, 0.99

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

    def step(self, ice: Assessment, surface: Values, foreseen: Foreseen) -> dict[str, Mask]:
        """The slots that each reason applies to, the most telling first. `surface` is the forecast."""
        network = self.network
        watch = self.state.watch = padded(self.state.watch, network.size, _NEW)
        reading, state, resolution = network.now("surface_temp"), network.now("surface_state"), network.resolution()
        is_new = network.has_news() & ~np.isnan(reading)
        self._follow_stillness(is_new, foreseen)
        departure, unusual = self._departure()
        self._follow_rises(is_new, foreseen, unusual)
        dry, wet_share = state_is(state, "dry"), self._wet_share()
        coldest = surface[:2].min(axis=0)
        spread = coldest - network.now("dew_point")
        may_be_wet = self._follow_dryness(dry, wet_share, spread)
        may_have_changed = (network.now("age") * HOUR_S >= LATE_S) & ((spread < DAMP_SPREAD) | (wet_share > 0.5))

        # How much colder the road would have to be, to be icy. Hoar frost needs more than a touch of its limit.
        margin = np.where(dry, coldest - ice.frost_limit + MARGIN, coldest - ice.limit - MARGIN)
        is_still = watch["unmoved"] >= UNMOVED_READINGS
        possible_fall = np.fmax(watch["forecast_fall"] / 2, self._unwitnessed_fall())
        hidden_fall = np.fmax(watch["ignored_fall"], possible_fall) * is_still - resolution
        is_cold, is_near_zero = coldest <= ice.limit + MARGIN, coldest <= MARGIN
        has_same_salt = network.state.evidence["same_salt"] > SAME_SALT_HOURS * STEPS_PER_HOUR
        return {
            "one sensor reports ice, and another a warm surface": state_is(state, "ice", "frost", "ice_watch"),
            "one sensor reports snow, and another a warm surface": state_is(state, *FROZEN_STATES),
            "the grip is low, though the surface is warm": network.now("grip") < LOW_GRIP,
            "the grip is reduced, and the road is near or below freezing": (
                is_near_zero & (network.now("grip") < GOOD_GRIP)
            ),
            "the surface temperature has not moved while its surroundings have cooled": (
                (watch["ignored_fall"] >= UNMOVED_FALL + resolution) & (watch["unmoved"] >= 2)
            ),
            "the surface temperature has not moved, and the road may have cooled to freezing": (
                (hidden_fall >= LEAST_HIDDEN_FALL) & (hidden_fall + watch["rise"] >= margin)
            ),
            "the surface temperature rose more than was foreseen, and the road may be freezing": (
                (watch["rise"] > 0) & (watch["rise"] >= margin)
            ),
            "the surface reads warmer than its surroundings suggest, and the road may be freezing": (
                (unusual > 0) & (departure >= margin)
            ),
            "the road is cold and reported dry, against signs that it is wet": (
                (is_cold | ice.may_be_snowy) & may_be_wet
            ),
            "the road is wet and cold, and its freezing point has not changed for hours": (
                is_near_zero & ice.wet & has_same_salt & (ice.freezing_point < 0)
            ),
            "the road is cold, and the report that it is dry is too old for this weather": (
                is_cold & dry & may_have_changed
            ),
        }

    def _follow_stillness(self, is_new: Mask, foreseen: Foreseen) -> None:
        network, watch = self.network, self.state.watch
        reading, air = network.now("surface_temp"), network.now("air_temp")
        others = network.peers.middle(reading, needed=1)[0]
        if network.slots.has_shared_stations:
            others = np.where(np.isnan(others), network.slots.over_station(np.fmin, reading), others)
        moved = is_new & ~(np.abs(reading - watch["surface"]) <= FLICKER)
        watch["unmoved"] += is_new
        watch["forecast_fall"] += np.where(is_new, np.nan_to_num(reading - foreseen.surface), 0)
        watch["surface"][moved] = reading[moved]
        for name in ("unmoved", "ignored_fall", "forecast_fall"):
            watch[name][moved] = 0
        for name, values in (("air", air), ("others", others)):
            watch[name] = np.where(moved | np.isnan(watch[name]), values, watch[name])
        fall = np.fmax(watch["air"] - air, watch["others"] - others)
        watch["ignored_fall"] = np.fmax(watch["ignored_fall"], np.where(is_new, fall, 0))

    def _unwitnessed_fall(self) -> Floats:
        """How far each road may have cooled since its station last showed life, where no peer could have shown it.

        A logger that hangs repeats all of its values, so air that never changes is no witness.
        """
        network, steps = self.network, STILL_HOURS * STEPS_PER_HOUR
        still_steps = np.zeros(network.size)
        is_alone = np.isnan(network.peers.middle(network.now("surface_temp"), needed=1)[0])
        if len(alone := np.flatnonzero(is_alone)):
            surface, air = (network.past(name, steps)[:, alone] for name in ("surface_temp", "air_temp"))
            is_still = (np.abs(surface - surface[0]) <= FLICKER) | np.isnan(surface[0])
            is_still &= ~(np.abs(air - air[0]) > 0)
            still_steps[alone] = np.logical_and.accumulate(is_still).sum(axis=0)
        # In whole degrees, though, a sound station repeats both temperatures through a dull day.
        still_steps[(network.resolution() >= COARSE) & ~np.isnan(network.now("air_temp"))] /= COARSE_PATIENCE
        return np.asarray(COOLING_PER_HOUR * network.slots.over_station(np.minimum, still_steps) / STEPS_PER_HOUR)

    def _departure(self) -> tuple[Values, Floats]:
        """How much warmer each surface reads than the neighbours and the air suggest, and how much of it is unusual."""
        network = self.network
        reading, air = network.now("surface_temp"), network.now("air_temp")
        departure = network.peers.departure(reading, air, needed=1)[0]
        alone = np.isnan(departure)
        departure = np.where(alone, reading - air - ABOVE_AIR - ABOVE_AIR_PER_SUN * network.sun, departure)
        return departure, departure - np.where(alone, USUAL_LONE_DEPARTURE, USUAL_DEPARTURE) - network.resolution()

    def _follow_rises(self, is_new: Mask, foreseen: Foreseen, unusual: Floats) -> None:
        network, watch = self.network, self.state.watch
        surprise = np.nan_to_num(network.now("surface_temp") - foreseen.surface)
        is_jump = is_new & (np.abs(surprise) > SURPRISE + SURPRISE_PER_WIDTH * foreseen.width + network.resolution())
        rise = np.maximum(watch["rise"] + surprise * is_jump, 0)
        is_borne_out = (network.sun == 0) & ~is_jump & (unusual < rise / 2 - 2)
        watch["rise"] = np.where(is_borne_out | (rise < SURPRISE), 0, rise)

    def _wet_share(self) -> Values:
        """Of the neighbours' roads, the share that is not dry. NaN where none is known."""
        state = self.network.now("surface_state")
        wetness = np.where(np.isnan(state), state, state_is(state, *WET_STATES, *FROZEN_STATES))
        return mean_of(self.network.peers.values(wetness).T)

    def _follow_dryness(self, dry: Mask, wet_share: Values, spread: Values) -> Mask:
        """Which roads are reported dry against too many signs of water. `spread` is the surface less the dew point."""
        network, watch = self.network, self.state.watch
        weather = (network.now(name) for name in ("precipitation_type", "precipitation", "air_temp"))
        is_measuring = measures_water(*network.past("freezing_point", 1))
        own = np.logical_or(*rain_and_snow(*weather)) | is_measuring | (network.now("grip") < GOOD_GRIP)
        # The neighbours' wet roads say less where the air is dry.
        of_peers = np.nan_to_num(wet_share) * (2 - np.nan_to_num(spread, nan=2) / 2.5).clip(0.3, 2)
        faded = watch["signs_of_water"] * np.where(np.isnan(wet_share), LONE_FADING, FADING)
        responds = ~dry & ~np.isnan(network.now("surface_state"))
        watch["signs_of_water"] = (faded + (SIGN_OF_OWN_SENSOR * own + of_peers) * dry) * ~responds
        return dry & (watch["signs_of_water"] >= SIGNS_TO_DOUBT)

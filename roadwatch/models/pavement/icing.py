"""Whether there is ice, or will be soon, and how it forms. Ice needs water as well as cold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values, or_zero
from roadwatch.models.pavement.checks import EVER_BELOW_AIR, FREEZING_POINT, GOOD, STEP, SUDDENLY_BELOW_AIR, SURFACE
from roadwatch.models.pavement.conditions import (
    FROZEN_STATES,
    GOOD_GRIP,
    LOW_GRIP,
    WET_STATES,
    is_one_of,
    rain_and_snow,
    state_is,
)
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.freezing import chance_below, frost_point_from, hours_until
from roadwatch.models.pavement.mechanisms import FORMS_OF_ICE, HOAR_FROST, MECHANISMS, NONE, SNOW
from roadwatch.models.pavement.network import MAX_AGE_S, STEPS_PER_HOUR, Network
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import HOUR_S

FROST_MARGIN = 0.5  # sensors are no better than this, and a smaller gap deposits next to nothing
SNOW_LIES_BELOW = 0.5
ICE_MELTED_AT = 3.0  # above this, a sensor's report of ice, snow or low grip raises no alert, only doubt
SALTED_FREEZES_AT = -5.0  # assumed where a sensor reports salt, but not how much
COOLING_PER_HOUR = 1.0  # a clear evening cools a road this fast
_DILUTING_MM = 0.2  # salt outlasts a forecast trace
_LINGERING = 0.75  # of the chance that opens a warning, this much keeps it open
FREEZING_POINT_MAX_AGE_S = 2 * HOUR_S  # traffic and rain remove salt


@dataclass(frozen=True)
class Assessment:
    """For each station. A mechanism is an index into `MECHANISMS`, or `NONE`."""

    present: NDArray[np.intp]
    expected: NDArray[np.intp]
    lingering: Mask  # the risk is too low to open an alert, but too high to close one
    likeliest: NDArray[np.intp]  # whether or not it is likely enough to be expected
    chance: Values  # of that mechanism, within the warning time
    hours: Values  # until the forecast reaches the freezing point; NaN if it does not
    freezing_point: Values
    limit: Values  # the freezing point that was used: measured, or else assumed
    frost_point: Values
    frost_limit: Values
    wet: Mask
    may_be_snowy: Mask  # snow has lately fallen on a road that is cold enough for it to lie
    may_freeze: Mask  # likely enough for a warning, were the road wet
    may_have_frozen: Mask  # since its last reading, which is late
    knows_state: Mask  # it reports a surface state; a rain gauge cannot tell that a road has dried

    def is_certain(self, estimated: Mask) -> Mask:
        """Where ice is present, and that does not rest on an `estimated` surface temperature."""
        return np.asarray((self.present != NONE) & (~estimated | (self.present == MECHANISMS.index("ice_reported"))))


def assess(network: Network, curves: Curves, settings: PavementSettings) -> Assessment:
    """Where there is no forecast, only reports count."""
    kinds, amounts = (network.past(name, 3 * STEPS_PER_HOUR) for name in ("precipitation_type", "precipitation"))
    state, grip = network.now("surface_state"), network.now("grip")
    rainfall, snowfall = rain_and_snow(kinds, amounts, network.now("air_temp"))
    raining, snowing = rainfall[0], snowfall[0]
    # Where no sensor reads the road's state, it is taken to stay wet for three hours after anything fell.
    knows_state, watch = ~np.isnan(state), state_is(state, "ice_watch")
    wet = np.where(knows_state, state_is(state, *WET_STATES), (rainfall | snowfall).any(axis=0))
    covered, freezing_rain = (
        state_is(state, "snow", "slush"),
        is_one_of(kinds[0], "precipitation_type", "freezing_rain"),
    )

    freezing_point = _measured_freezing_point(network)
    # What falls on salt dilutes it.
    salted = state_is(state, "salted") & np.isnan(freezing_point) & ~raining & ~snowing
    limit = np.where(salted, np.float32(SALTED_FREEZES_AT), np.nan_to_num(freezing_point))
    frost_point = frost_point_from(network.now("dew_point"))
    frost_limit = np.minimum(frost_point - FROST_MARGIN, limit)
    now, water = curves.surface[0], wet | covered | raining | snowing
    frozen, cold, cool = now <= limit, ~(now > SNOW_LIES_BELOW), ~(now > ICE_MELTED_AT)
    is_harmless = (grip >= GOOD_GRIP) & ~cold  # as ice or slush
    present = np.stack(  # a row for each of FORMS_OF_ICE
        [
            state_is(state, "ice", "frost") & cool & ~is_harmless,
            (raining & frozen) | (freezing_rain & cold),
            (covered & cool & ~(state_is(state, "slush") & is_harmless)) | (snowing & frozen),
            wet & frozen & ~salted,
            (grip < LOW_GRIP) & cool,
            (now <= frost_limit) & ~salted,
        ]
    )
    # A station with no state sensor would be warned of every frost, so there the water has to be seen or forecast.
    expects_water = knows_state | water
    chance, likeliest, freezes = _chance_within(settings.warn_hours, curves, limit, frost_limit, expects_water)
    chance = np.where(salted & frozen, 1, chance)
    # An estimated surface has so wide an interval that the usual threshold would warn on every cool night.
    needed = np.where(np.isnan(network.now("surface_temp")), max(settings.warn_chance, 0.5), settings.warn_chance)
    signs = np.stack([watch & cool, freezing_rain & cool, _doubted_freeze(network, limit, water)])
    sign = np.where(signs.any(axis=0), len(FORMS_OF_ICE) + signs.argmax(axis=0), NONE)
    return Assessment(
        present=np.where(present.any(axis=0), present.argmax(axis=0), NONE),
        expected=np.where(chance >= needed, likeliest, sign),
        lingering=chance >= _LINGERING * needed,
        likeliest=likeliest,
        chance=chance,
        hours=hours_until(limit, curves.surface),
        freezing_point=freezing_point,
        limit=limit,
        frost_point=frost_point,
        frost_limit=frost_limit,
        wet=water,
        may_be_snowy=snowfall.any(axis=0) & cool,
        may_freeze=frozen | (freezes >= needed),
        may_have_frozen=water & (network.now("age") > 1) & (now - COOLING_PER_HOUR * network.now("age") <= limit),
        knows_state=knows_state,
    )


def _chance_within(
    hours: int, curves: Curves, limit: Values, frost_limit: Values, expects_water: Mask
) -> tuple[Values, NDArray[np.intp], Values]:
    """The chance of ice, its likeliest mechanism, and the chance of reaching the freezing point, wet or dry."""
    surface, width = curves.surface[1 : hours + 1], curves.width[1 : hours + 1]
    # What falls dilutes any salt, and snow settles on a road that has not quite frozen.
    fallen, mechanism = curves.rain[hours] + curves.snow[hours], curves.mechanism[hours]
    will_fall = fallen > np.where(limit < 0, _DILUTING_MM, 0)
    after_fall = np.where(will_fall, np.float32(SNOW_LIES_BELOW) * (mechanism == SNOW), limit)
    limits = np.array([limit, after_fall, frost_limit])
    freezes, ices, frosts = chance_below(limits, surface[:, None], width[:, None])[-1]
    ices, frosts = or_zero(ices * curves.wet_if_frozen[hours] * (expects_water | will_fall)), or_zero(frosts)
    is_frost = (frosts > ices) & (curves.wet_if_frozen[hours] < 0.5)
    return np.maximum(ices, frosts), np.where(is_frost, HOAR_FROST, mechanism).astype(np.intp), freezes


def _doubted_freeze(network: Network, limit: Values, water: Mask) -> Mask:
    """Where a surface sensor that fails its checks reads frozen, and may be right.

    Either another sensor reports ice, or the road is wet and this one has gone on moving since it jumped.
    """
    rejected = network.past("rejected_surface", 6 * STEPS_PER_HOUR)
    below_air = network.now("air_temp") - rejected[0]
    is_icy = state_is(network.now("surface_state"), *FROZEN_STATES) | (network.now("grip") < LOW_GRIP)
    is_unmeasured = np.isnan(network.now("surface_temp"))  # after one spike, the last good value still stands
    has_jumped = (network.state.faults[:, SURFACE] == STEP) & ~np.isnan(rejected[:3]).any(axis=0)
    is_alive = has_jumped & (np.fmax.reduce(rejected) > np.fmin.reduce(rejected))
    with_ice = is_icy & is_unmeasured & ~(below_air > EVER_BELOW_AIR)
    with_water = water & is_alive & ~(below_air > SUDDENLY_BELOW_AIR)
    return np.asarray((rejected[0] <= limit) & (with_ice | with_water))


def _measured_freezing_point(network: Network) -> Values:
    """The highest of the last half hour, since these sensors are noisy and too low a value would hide ice."""
    lateness = network.max_age() - MAX_AGE_S
    is_recent = network.age_of("freezing_point") <= FREEZING_POINT_MAX_AGE_S + lateness
    is_sound = network.state.verdicts[:, FREEZING_POINT] == GOOD
    highest = np.fmax(network.last("freezing_point"), np.fmax.reduce(network.past("freezing_point", 1)))
    return np.where(is_recent & is_sound, highest, np.nan).astype(np.float32)

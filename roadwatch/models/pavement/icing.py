"""Whether there is ice, or will be soon, and how it forms. Ice needs water as well as cold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.moisture import OFFSET_C, SLOPE
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import HOUR_S

# Where several apply, the first is named.
MECHANISMS = ("ice_reported", "rain_on_frozen_road", "snow", "wet_road", "hoar_frost")
NONE = -1

_ICE_SLOPE, _ICE_OFFSET_C = 22.46, 272.62  # the WMO's Magnus constants over ice
FROST_MARGIN = 0.5  # sensors are no better than this, and a smaller gap deposits next to nothing
SNOW_LIES_BELOW = 0.5
ICE_MELTED_AT = 3.0  # above this, a sensor's report of ice is taken for a mistake
FREEZING_POINT_MAX_AGE_S = 2 * HOUR_S  # traffic and rain remove salt


@dataclass(frozen=True)
class Assessment:
    """For each station. A mechanism is an index into `MECHANISMS`, or `NONE`."""

    present: NDArray[np.intp]
    expected: NDArray[np.intp]
    lingering: Mask  # the risk is too low to open an alert, but too high to close one
    chance: Values  # of the expected mechanism, within the warning time
    hours: Values  # until the forecast reaches the freezing point; NaN if it does not
    freezing_point: Values
    frost_point: Values
    wet: Mask
    may_freeze: Mask  # likely enough for a warning, were the road wet
    knows_state: Mask  # it reports a surface state; a rain gauge cannot tell that a road has dried


def frost_point_from(dew_point: Values) -> Values:
    pressure = SLOPE * dew_point / (OFFSET_C + dew_point)
    return np.asarray(_ICE_OFFSET_C * pressure / (_ICE_SLOPE - pressure), np.float32)


def assess(network: Network, surface: Values, width: Values, settings: PavementSettings) -> Assessment:
    """`surface` and `width` are the forecast, with the present in row 0. Where it is NaN, only reports count."""
    states = network.past("surface_state", 3 * STEPS_PER_HOUR)
    kinds, amounts = (network.past(name, 3 * STEPS_PER_HOUR) for name in ("precipitation_type", "precipitation"))
    state, air = states[0], network.now("air_temp")
    untyped = (amounts > 0) & ~_is(kinds, "precipitation_type", "drizzle", "rain", "freezing_rain", "sleet", "fog")
    snowfall = _is(kinds, "precipitation_type", "snow", "hail") | (untyped & (air <= 0))
    rainfall = _is(kinds, "precipitation_type", "drizzle", "rain", "freezing_rain", "sleet") | (untyped & ~snowfall)
    # Where no sensor reads the road's state, it is taken to stay wet for three hours after anything fell.
    wet = np.where(np.isnan(state), (rainfall | snowfall).any(axis=0), _is(state, "surface_state", "moist", "wet"))
    covered = _is(state, "surface_state", "snow", "slush")

    measured = network.age_of("freezing_point") <= FREEZING_POINT_MAX_AGE_S
    freezing_point = np.where(measured, network.last("freezing_point"), 0).astype(np.float32)
    frost_point = frost_point_from(network.now("dew_point"))
    frost_limit = np.minimum(frost_point - FROST_MARGIN, freezing_point)
    now, soon = surface[0], slice(1, settings.warn_hours + 1)
    frozen = now <= freezing_point
    raining, snowing = rainfall[0], snowfall[0]
    present = np.stack(  # a row for each of MECHANISMS, as `chances` has
        [
            _is(state, "surface_state", "ice", "frost") & ~(now > ICE_MELTED_AT),
            (raining & frozen) | (_is(kinds[0], "precipitation_type", "freezing_rain") & ~(now > SNOW_LIES_BELOW)),
            (covered & ~(now > SNOW_LIES_BELOW)) | (snowing & frozen),
            wet & frozen,
            now <= frost_limit,
        ]
    )
    rime_limit = np.minimum(frost_point, freezing_point)  # with no margin: a warning may err towards safety
    freezes, frosts = (chance_below(limit, surface[soon], width[soon])[-1] for limit in (freezing_point, rime_limit))
    never, water = np.zeros_like(freezes), wet | covered | raining | snowing
    chances = np.nan_to_num([never, never, freezes * (snowing | covered), freezes * (wet | raining), frosts])
    chance = chances.max(axis=0)
    # An estimated surface has so wide an interval that the usual threshold would warn on every cool night.
    needed = np.where(np.isnan(network.now("surface_temp")), max(settings.warn_chance, 0.5), settings.warn_chance)
    later = slice(1, 2 * settings.warn_hours + 1)
    freezes_later = chance_below(freezing_point, surface[later], width[later])[-1]
    lately_wet = water | (~np.isnan(states) & ~_is(states, "surface_state", "dry")).any(axis=0)
    return Assessment(
        present=np.where(present.any(axis=0), present.argmax(axis=0), NONE),
        expected=np.where(chance >= needed, chances.argmax(axis=0), NONE),
        lingering=(chance >= needed / 6) | (lately_wet & ~frozen & (freezes_later >= needed / 2)),
        chance=chance,
        hours=hours_until(freezing_point, surface),
        freezing_point=np.where(measured, freezing_point, np.nan),
        frost_point=frost_point,
        wet=water,
        may_freeze=frozen | (freezes >= needed),
        knows_state=~np.isnan(state),
    )


def _is(codes: Values, field: str, *choices: str) -> Mask:
    table = np.array([*(choice in choices for choice in FIELDS[field].choices), False])
    return table[np.fmin(codes, len(table) - 1).astype(np.intp)]

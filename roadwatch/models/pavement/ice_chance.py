"""From the chances of frost and of water to the chance of ice, and the way in which it would form."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values, or_zero
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.freezing import chance_at_each_hour, frost_point_from
from roadwatch.models.pavement.leads import LEADS
from roadwatch.models.pavement.mechanisms import HOAR_FROST, RAIN_ON_FROZEN_ROAD, SNOW, TURNING_WET, WET_ROAD
from roadwatch.models.pavement.weather_ahead import WeatherAhead

_TRUST = 0.8  # the greatest chance of a wet road that a weather forecast alone gives
_HALF_TRUST_MM = 0.4  # forecast water that gives half of that; lighter snow often blows off a dry road
_TRACE_MM = 0.1
_LASTS_THAWED, _LASTS_FROZEN = 0.85, 0.97  # the share of a road's water that is left an hour later
# °C. Melting 1 mm takes 334 kJ/m², which would cool a road's top 10 cm by 1.5; the ground makes up most of that.
_COOLING_PER_MM, _MOST_COOLING = 0.5, 3.0
_HEAVY_FROST = 1.0  # °C below the frost point
_DEW_POINT_HOLDS = np.exp(-LEADS / 6, dtype=np.float32)[:, None]  # it mostly falls with the road as the night goes on
_NEAR_DEW_POINT = 1.0  # °C; the forecast of the gap is no better than this
_FALLS_NEARBY = 0.15  # the share of neighbours with precipitation from which that is a likelier source than the air


def wetting_by_forecast(weather: WeatherAhead, surface: Values) -> Values:
    """The chance at each lead that forecast rain or snow lies on the road. It needs nothing to have been learned."""
    film = _left_of(weather.rain + weather.snow, surface)
    return np.asarray(_TRUST * film / (film + _HALF_TRUST_MM))


def cooled_by_snow(weather: WeatherAhead, surface: Values) -> Values:
    """Snow takes the heat to melt it from the road, which draws a cool road down to freezing but no further."""
    cooling = np.minimum(_COOLING_PER_MM * _left_of(weather.snow, surface), _MOST_COOLING)
    return np.asarray(surface - surface.clip(0, cooling), np.float32)


def _left_of(fallen: Values, surface: Values) -> Values:
    """At each lead, how many of the mm that have fallen by then still count."""
    film: Values = np.diff(or_zero(fallen), axis=0, prepend=np.float32(0))
    for lead in range(1, len(film)) if film.any() else ():
        film[lead] += film[lead - 1] * np.where(surface[lead] > 0, _LASTS_THAWED, _LASTS_FROZEN)
    return film


def wetting_by_frost(features: Features, weather: WeatherAhead, surface: Values, width: Values) -> Values:
    """The chance at each lead of a road well below the frost point, which the water model has seldom seen."""
    dew_point = features.state["surface.now"] - features.state["dew_point.gap"] + or_zero(weather.dew_point_change)
    return np.asarray(
        or_zero(chance_at_each_hour(frost_point_from(dew_point) - _HEAVY_FROST, surface, width)) * _DEW_POINT_HOLDS
    )


def wet_if_frozen(wet: Values, surface: Values, width: Values) -> Values:
    """The chance that a road which freezes by each lead is not dry then. `wet` is the chance at each hour alone."""
    frozen = chance_at_each_hour(0, surface, width) + np.float32(1e-9)
    while_frozen = np.cumsum(frozen * wet, axis=0) / np.cumsum(frozen, axis=0)
    # A long frost needs water in only one of its hours.
    at_worst_hour = np.maximum.accumulate(frozen * wet) / np.maximum.accumulate(frozen)
    return np.asarray(np.maximum(while_frozen, at_worst_hour))


def mechanisms(features: Features, surface: Values, above_dew: Values, weather: WeatherAhead) -> NDArray[np.int8]:
    """The likeliest source of the ice that forms by each lead. Later rules overrule earlier ones."""
    state = features.state
    is_wet = np.where(np.isnan(state["water.now"]), state["water.fell_2h"], state["water.now"]) > 0
    may_frost = np.minimum.accumulate(above_dew) < _NEAR_DEW_POINT
    found = np.where(is_wet, WET_ROAD, np.where(may_frost, HOAR_FROST, TURNING_WET))
    falls_nearby = state["water.falling.near"] + np.fmax(state["water.falling.upwind"], 0) > _FALLS_NEARBY
    found[:, falls_nearby & ~is_wet & (state["air_temp.now"] <= 0)] = SNOW
    by_fall = np.where(
        state["air_temp.now"] <= 0, SNOW, np.where(state["surface.now"] > 0, WET_ROAD, RAIN_ON_FROZEN_ROAD)
    )
    found = np.where(state["water.falling"] > 0, by_fall, found)
    found[:, state["water.snow"] > 0] = SNOW
    if (weather.rain[-1] + weather.snow[-1] > 0).any():
        found = np.where(weather.rain >= _TRACE_MM, np.where(is_wet, WET_ROAD, TURNING_WET), found)
        found[weather.snow >= _TRACE_MM] = SNOW
        on_frozen_road = np.cumsum(np.diff(weather.rain, axis=0, prepend=np.float32(0)) * (surface <= 0), axis=0)
        found[(on_frozen_road >= _TRACE_MM) & (on_frozen_road > weather.snow)] = RAIN_ON_FROZEN_ROAD
    return found.astype(np.int8)

"""What the surface estimator knows of a station: its weather, the sun, and its neighbours. Never its own surface.

A name that starts with a weather factor ("air_temp.3h") is given to the trees only if that factor is key.
"""

import numpy as np

from roadwatch.models.pavement.arrays import Slots, Values, mean_of
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.neighbours import Neighbours
from roadwatch.models.pavement.network import Window
from roadwatch.models.pavement.rhythm import FRESH_S
from roadwatch.models.pavement.sun import sunny_day
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import HOUR_S

HISTORY = (
    *("air_temp.1h", "air_temp.3h", "air_temp.over_day", "air_temp.over_week", "air_temp.range"),
    "dew_point.spread_day",
)
# For the trees. The distance to the neighbours and their number are left out, because they identify the station.
NEIGHBOURHOOD = (
    *("near.surface", "near.spread", "near.closest", "near.rise"),
    *("air_temp.near_gap", "air_temp.near_slope", "air_temp.near_passing"),
    *(f"{name}.local" for name in CANDIDATES),
)
REACH_KM, SAME_PLACE_KM = 250.0, 0.1
_LEVEL_KM = 15.0  # within about this distance, the sites differ more than their weather does, so weights level off
_REGION_KM = 50.0  # the same for weights that describe the region
# A road follows half of a passing difference in air temperature between two stations, and more of one that has lasted
# a day. It follows all of a lasting difference beyond `_CLIMATE_C`, which comes from height or climate.
_PASSING_SHARE, _LASTING_SHARE, _CLIMATE_C = 0.5, 0.7, 1.0
_SLOPE_SHARE, _SLOPE_DAMPING = 0.6, 0.2  # of the further effect of the air that the neighbours show at this hour; °C²
_OUTLIER_SPREADS, _LEAST_SPREAD_C = 1.5, 0.1  # a neighbour this far from the others has half its weight
_SITE_SPREAD_C = 0.7  # sound stations can differ by this much, even where most agree


def estimator_features(window: Window, stations: Slots, beyond_km: float = 0.0) -> dict[str, Values]:
    """A value of each feature for each of `stations`. Neighbours nearer than `beyond_km` are left out."""
    return _own_weather(window, stations) | _from_neighbours(window, stations, beyond_km)


def places_of(neighbours: Neighbours) -> Slots:
    """For each station, the first of those that stand where it does."""
    return np.asarray(np.where(neighbours.km == 0, neighbours.index, len(neighbours.index)).min(axis=1))


def _own_weather(window: Window, stations: Slots) -> dict[str, Values]:
    now = {name: window.hourly[name][0, stations] for name in CANDIDATES}
    air = window.hourly["air_temp"][:, stations]
    spread = air[:24] - window.hourly["dew_point"][:24, stations]
    height, warmth = sunny_day(window.time, window.lat[stations], window.lon[stations])
    has_day = (~np.isnan(air[:24])).sum(axis=0) >= 12
    of_day = {
        "air_temp.over_day": air[0] - mean_of(air[:24]),
        "air_temp.over_week": air[0] - mean_of(air, np.exp(-np.arange(len(air), dtype=np.float32) / 72)),
        "air_temp.range": np.fmax.reduce(air[:24]) - np.fmin.reduce(air[:24]),
        "dew_point.spread_day": mean_of(spread),
    }
    return {
        **now,
        **{f"air_temp.{hours}h": air[0] - air[hours] for hours in (1, 3)},
        **{name: np.where(has_day, values, np.nan) for name, values in of_day.items()},
        "dew_point.spread": spread[0],
        "sun.height": height[0],
        "sun.warmth": warmth[0],
    }


def _from_neighbours(window: Window, stations: Slots, beyond_km: float) -> dict[str, Values]:
    """Arrays with two axes are [station, neighbour]."""
    hourly, neighbours = window.hourly, window.neighbours
    index, km = neighbours.index[stations], neighbours.km[stations]
    surfaces, airs = hourly["surface_temp"], hourly["air_temp"]
    surface = surfaces[0][index]
    usable = (index != stations[:, None]) & ~np.isnan(surface) & (km >= beyond_km) & (km <= REACH_KM)
    votes = usable / _sensors_at_place(places_of(neighbours)[index], usable)
    nearby, regional = votes / (km + _LEVEL_KM) ** 2, votes / (km + _REGION_KM)
    count = _total(nearby) ** 2 / _total(nearby**2)  # as if they had equal weights

    def differences(values: Values) -> Values:
        """The station's less each neighbour's. A neighbour that lacks the value is taken to be like the others."""
        each: Values = values[stations, None] - values[index]
        return np.where(np.isnan(each), _mean(each, nearby)[:, None], each)

    # 1. Each neighbour suggests what its road would read in this station's air.
    warmer, lasting = differences(airs[0]), differences(mean_of(airs[:24]))
    suggested = surface + np.nan_to_num(_effect_of_air(warmer, lasting))
    # 2. The suggestions are averaged, with little weight for those that stand out.
    weights = _without_outliers(suggested, nearby)
    agreed = _mean(suggested, weights)
    off = suggested - agreed[:, None]
    # 3. In some weather, roads follow the air more or less than usual. It takes several neighbours to show that.
    further = _slope(suggested, -warmer, _without_outliers(suggested, regional)) * _mean(warmer, weights)
    rise, hours_late = surface - surfaces[1][index], np.maximum(hourly["age"][0][index] - FRESH_S / HOUR_S, 0)
    return {
        "near.surface": agreed + _SLOPE_SHARE * (1 - 1 / count) ** 2 * np.nan_to_num(further),
        "near.plain": _mean(surface, usable / np.maximum(km, 1) ** 2),  # the naive answer, which is no input
        "near.spread": _mean(np.abs(off), nearby),
        "near.count": count,
        "near.km": _mean(km, nearby),
        "near.nearest_km": np.where(usable, km, np.inf).min(axis=1),
        "near.closest": _mean(off, weights / (km + 5) ** 2),
        "near.rise": _mean(rise, weights),
        "near.missed_rise": _mean(rise * hours_late, weights),  # what late readings do not show yet
        "air_temp.near_gap": _mean(surface - airs[0][index], weights),
        "air_temp.near_slope": further,
        "air_temp.near_passing": _mean(warmer - lasting, weights),
        **{f"{name}.local": _mean(differences(hourly[name][0]), weights) for name in CANDIDATES},
    }


def _effect_of_air(warmer: Values, lasting: Values) -> Values:
    climate = lasting - lasting.clip(-_CLIMATE_C, _CLIMATE_C)
    return np.asarray(_PASSING_SHARE * (warmer - lasting) + _LASTING_SHARE * (lasting - climate) + climate, np.float32)


def _slope(values: Values, causes: Values, weights: Values) -> Values:
    """By weighted regression, damped towards zero where the causes hardly differ."""
    causes = causes - _mean(causes, weights)[:, None]
    return _mean(values * causes, weights) / (_mean(causes**2, weights) + _SLOPE_DAMPING)


def _sensors_at_place(places: Slots, usable: Mask) -> Values:
    """How many usable sensors share each neighbour's place, and so its one vote."""
    keys = places + (places.max(initial=0) + 1) * np.arange(len(places))[:, None]
    _, group = np.unique(keys, return_inverse=True)
    return np.maximum(np.bincount(group.ravel(), usable.ravel())[group], 1).astype(np.float32)


def _without_outliers(values: Values, weights: Values) -> Values:
    """Cauchy's weights around the weighted median, so that a faulty or unusual neighbour hardly counts."""
    off = np.nan_to_num(values - _median(values, weights)[:, None])
    # The mean is the steadier measure of the spread, but one wild value would inflate it.
    spread = np.fmin(_mean(np.abs(off), weights), 2 * _median(np.abs(off), weights) + _SITE_SPREAD_C)
    scale = _OUTLIER_SPREADS * spread + _LEAST_SPREAD_C
    return np.asarray(weights / (1 + (off / scale[:, None]) ** 2), np.float32)


def _median(values: Values, weights: Values) -> Values:
    order = np.argsort(values, axis=1)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    rows = np.arange(len(values))
    median: Values = values[rows, order[rows, (below >= below[:, -1:] / 2).argmax(axis=1)]]
    return median


def _mean(values: Values, weights: Values) -> Values:
    known = ~np.isnan(values)
    mean: Values = (np.where(known, values, 0) * weights).sum(axis=1) / _total(weights * known)
    return mean


def _total(weights: Values) -> Values:
    total = weights.sum(axis=1)
    return np.where(total > 0, total, np.nan)

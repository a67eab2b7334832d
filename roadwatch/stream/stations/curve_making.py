"""Makes new forecasts: the models' answers, corrected by what has been learned online."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement import ice_chance, night
from roadwatch.models.pavement.arrays import Slots, Values, or_zero
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.freezing import chance_below
from roadwatch.models.pavement.model import Models
from roadwatch.models.pavement.online import Learner
from roadwatch.models.pavement.shared_learning import SharedLearning, blend_regressors, ice_regressors
from roadwatch.models.pavement.water import above_dew_point
from roadwatch.models.pavement.weather_ahead import WeatherAhead
from roadwatch.telemetry.events import MINIMUM_HOURS


class Request(NamedTuple):
    """The stations to forecast. Those whose surface is measured come first, and only they are learned from."""

    stations: Slots
    measured_count: int
    features: Features
    weather: WeatherAhead
    start_width: Values  # of an estimated surface's interval, and 0 for a measured one


class NewCurves(NamedTuple):
    """As in `Curves`, but with no row for the present."""

    surface: Values
    width: Values
    wet_if_frozen: Values
    mechanism: NDArray[np.int8]


def make_curves(request: Request, models: Models, learner: Learner, shared: SharedLearning) -> NewCurves:
    stations, count, features, weather, start_width = request
    start, measured, can_teach = features.state["surface.now"], slice(count), np.zeros(len(stations), bool)
    # 1. The temperature: the model's, blended with the other answers, and corrected for each station's habits.
    change, width = models.forecaster.predict(features)
    blend_inputs = blend_regressors(features, change, weather, models.is_starter)
    change += (blend := shared.blend(blend_inputs))
    own_features = features if count == len(stations) else features[np.arange(count)]
    change[:, measured], width[:, measured], can_teach[measured] = learner.correct(
        shared.network.step, stations[measured], own_features, change[:, measured], width[:, measured]
    )
    # 2. The night's minimum, which the curve is bent to meet.
    night_inputs = night.night_regressors(features, change, weather.has_temperature[MINIMUM_HOURS - 1])
    surface, width = start + night.with_minimum(change, shared.night_shift(night_inputs)), np.hypot(width, start_width)
    surface = ice_chance.cooled_by_snow(weather, surface)
    # 3. The water, and with it the ice.
    above_dew = above_dew_point(features, change, or_zero(weather.dew_point_change))
    learned = models.water.predict(features, above_dew)
    dry = 1 - np.maximum(learned, ice_chance.wetting_by_frost(features, weather, surface, width))
    dry *= 1 - ice_chance.wetting_by_forecast(weather, surface)
    p_freeze, wet = chance_below(0, surface, width), ice_chance.wet_if_frozen(1 - dry, surface, width)
    ice_inputs = ice_regressors(features, p_freeze * wet, weather)
    # Where frost is all but ruled out, the calibration has nothing to go by.
    wet = np.where(p_freeze > 0.01, np.minimum(shared.chance_of_ice(ice_inputs) / np.maximum(p_freeze, 0.01), 1), wet)
    if can_teach.any():
        lowest = start + change[:MINIMUM_HOURS].min(axis=0)
        by_lead = {"unblended": start + change - blend, "width": width, "blend": blend_inputs, "ice": ice_inputs}
        shared.remember(stations, can_teach, lowest, night_inputs, **by_lead)
    return NewCurves(surface, width, wet, ice_chance.mechanisms(features, surface, above_dew, weather))

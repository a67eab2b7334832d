"""The forecasts that are published."""

import math
from datetime import datetime

import numpy as np

from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.freezing import hours_until
from roadwatch.models.pavement.mechanisms import MECHANISMS, NONE
from roadwatch.models.pavement.weather_ahead import SNOW_DEPTH_PER_WATER
from roadwatch.telemetry.events import MINIMUM_HOURS, Forecast, Minimum, moment
from roadwatch.telemetry.readings import Mask

_NAMES = np.array([*MECHANISMS, ""], object)
_WORTH_NAMING = 0.05  # the least chance of ice that is given a mechanism


def forecast_events(group: str, ids: list[str], time: float, curves: Curves, wanted: Mask) -> list[Forecast]:
    """`ids` and `wanted` have an item for each column of `curves`."""
    if not len(slots := np.flatnonzero(wanted)):
        return []
    curves = Curves._make(part[..., slots] for part in curves)
    surface, width, (p_freeze, p_ice) = curves.surface[1:], curves.width[1:], curves.chances()
    numbers = [surface, surface - width, surface + width, p_freeze, p_ice]
    falls = np.array([curves.rain[1:], SNOW_DEPTH_PER_WATER * curves.snow[1:]], float).round(1)
    mechanisms = _NAMES[np.where(p_ice >= _WORTH_NAMING, curves.mechanism[1:], NONE)]
    issued = moment(time)
    return [
        Forecast(
            group=group,
            station=ids[slot],
            issued=issued,
            surface_temp=temperatures,
            low=low,
            high=high,
            p_freeze=of_frost,
            minimum=min(temperatures),
            first_freeze=minute_after(time, hours),
            estimated=estimated,
            p_ice=of_ice,
            mechanism=mechanism,
            night=Minimum(*(min(values[:MINIMUM_HOURS]) for values in (temperatures, low, high))),
            rain_mm=[] if math.isnan(falls[0, 0, column]) else falls[0, :, column].tolist(),
            snow_mm=[] if math.isnan(falls[1, 0, column]) else falls[1, :, column].tolist(),
        )
        for column, (slot, hours, estimated, mechanism, (temperatures, low, high, of_frost, of_ice)) in enumerate(
            zip(
                slots.tolist(),
                hours_until(0, curves.surface).tolist(),
                curves.estimated.tolist(),
                mechanisms.T.tolist(),
                np.array(numbers, float).round(2).transpose(2, 0, 1).tolist(),
                strict=True,
            )
        )
    ]


def minute_after(time: float, hours: float) -> datetime | None:
    """The time `hours` later, to the minute. None if `hours` is NaN."""
    return None if math.isnan(hours) else moment(time + 60 * round(hours * 60))

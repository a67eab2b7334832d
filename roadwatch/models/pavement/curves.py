"""The present forecast of each station of a network."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.freezing import chance_below
from roadwatch.telemetry.readings import Mask


class Curves(NamedTuple):
    """As [hours from now, station]. Row 0 of `surface` is the latest reading where there is one."""

    surface: Values
    width: Values  # half that of the 80% interval
    wet_if_frozen: Values  # the chance that a road which has frozen by then is not dry
    mechanism: NDArray[np.int8]  # the likeliest source of that ice
    rain: Values  # mm by then, in the weather forecast; NaN without one
    snow: Values  # the same, as water
    estimated: Mask  # the station's present surface temperature is modelled, not measured

    def chances(self) -> tuple[Values, Values]:
        """Of frost, and of ice on an untreated road, by each lead. These have no row for the present."""
        p_freeze = chance_below(0, self.surface[1:], self.width[1:])
        return p_freeze, np.maximum.accumulate(p_freeze * self.wet_if_frozen[1:])

"""Sensors give a few decimals, and whole numbers are smaller to store and quicker to spell than floats."""

from typing import NamedTuple

import numpy as np

from roadwatch.telemetry.readings import Floats, Mask

_PLACES = (0, 1, 2, 3, 6)
_SAMPLE = 32


class Decimals(NamedTuple):
    whole: Floats  # the values times 10 ** places; 0 where missing
    places: int
    missing: Mask | None


def as_decimals(column: Floats) -> Decimals | None:
    """None unless dividing gives every value back exactly."""
    missing = np.isnan(column)
    known = np.where(missing, 0.0, column) if (any_missing := missing.any()) else column
    if not len(known) or not -1e11 < known.min() <= known.max() < 1e11:
        return None
    sample = known[:: len(known) // _SAMPLE + 1]
    for places in _PLACES:
        scale = 10.0**places
        if (np.rint(sample * scale) / scale == sample).all():
            whole = np.rint(known * scale)
            if (whole / scale == known).all():
                return Decimals(whole, places, missing if any_missing else None)
    return None

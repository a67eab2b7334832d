"""Which alert the roads and speeds of a drive point to: the fleet's map of alerts, scaled by the driver's leaning.

The expected number of each alert at a reading is the fleet's rate times a factor for each of a few views of its spot,
from coarse to fine. The map names no driver, and a leaning holds no place.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from roadwatch.models.driving.spots import BANDS, EAST_SHIFT, NORTH_SHIFT, SPOT_BITS
from roadwatch.telemetry.readings import Column, Floats

SPEED_BITS = BANDS - 1
Leaning = list[list[float]]  # a factor for each band of speed and alert


def square_bits(halvings: int) -> int:
    """The bits of a spot that name its square, of 2 ** `halvings` times the smallest side."""
    return (1 << SPOT_BITS) - (1 << NORTH_SHIFT + halvings) | (1 << NORTH_SHIFT) - (1 << EAST_SHIFT + halvings)


# The speed; then squares of about 1,800, 440 and 110 m, each at any speed and in bands of 10 km/h.
VIEWS = np.array([SPEED_BITS, *(square_bits(size) | speed for size in (4, 2, 0) for speed in (0, SPEED_BITS - 1))])
_VIEW_TAGS = np.arange(len(VIEWS))[:, None] << SPOT_BITS


def keys_of(spots: Column) -> Column:
    """A row for each view."""
    keys: Column = spots & VIEWS[:, None] | _VIEW_TAGS
    return keys


class Roads(msgspec.Struct, dict=True):
    alerts: list[str]
    keys: bytes  # sorted little-endian int64
    factors: bytes  # their logarithms as little-endian float32, a row for each key
    rates: list[float]  # of each alert, by reading

    @cached_property
    def _table(self) -> tuple[Column, Floats]:
        factors = np.frombuffer(self.factors, "<f4").reshape(-1, len(self.alerts))
        return np.append(np.frombuffer(self.keys, "<i8"), -1), np.vstack([factors, np.zeros(len(self.alerts))])

    def rates_at(self, spots: Column, leaning: Floats | None) -> Floats:
        """A row for each spot."""
        known, factors = self._table
        keys = keys_of(spots)
        places = np.searchsorted(known[:-1], keys)
        rates: Floats = self.rates * np.exp(factors[np.where(known[places] == keys, places, -1)].sum(axis=0))
        return rates if leaning is None else rates * leaning[spots & SPEED_BITS]

    def expected(self, spots: Sequence[int], weight: int, leaning: Floats | None) -> dict[str, float]:
        """The number of each alert in a stint."""
        if not spots:
            return {}
        counts = weight * self.rates_at(np.array(spots), leaning).sum(axis=0)
        return dict(zip(self.alerts, counts.tolist(), strict=True))

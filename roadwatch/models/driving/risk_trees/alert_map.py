"""The alert map: how often a fleet gets each alert at each place and speed. It knows nothing of the road network.

The expected number of an alert at a reading is the fleet's rate, times a factor for each of several views of the
reading's position code from coarse to fine, times the driver's tendency at that speed. The map names no driver, and a
driver's tendencies are stored without locations.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from roadwatch.models.driving.position_codes import BANDS, CODE_BITS, EAST_SHIFT, NORTH_SHIFT
from roadwatch.telemetry.readings import Column, Floats

SPEED_BITS = BANDS - 1
Tendencies = list[list[float]]  # a factor for each band of speed and alert


def square_bits(doublings: int) -> int:
    """The bits of a position code that name its square, whose side is 2 ** `doublings` times the smallest."""
    return (1 << CODE_BITS) - (1 << NORTH_SHIFT + doublings) | (1 << NORTH_SHIFT) - (1 << EAST_SHIFT + doublings)


# The speed; then squares of about 1,800, 440 and 110 m, each at any speed and in bands of 10 km/h.
VIEWS = np.array([SPEED_BITS, *(square_bits(size) | speed for size in (4, 2, 0) for speed in (0, SPEED_BITS - 1))])
_VIEW_TAGS = np.arange(len(VIEWS))[:, None] << CODE_BITS


def keys_of(positions: Column) -> Column:
    """The position codes masked by each view, with a row for each view."""
    keys: Column = positions & VIEWS[:, None] | _VIEW_TAGS
    return keys


class AlertMap(msgspec.Struct, dict=True):
    alerts: list[str]
    keys: bytes  # sorted little-endian int64
    factors: bytes  # their logarithms as little-endian float32, a row for each key
    rates: list[float]  # of each alert, per reading

    @cached_property
    def _table(self) -> tuple[Column, Floats]:
        factors = np.frombuffer(self.factors, "<f4").reshape(-1, len(self.alerts))
        return np.append(np.frombuffer(self.keys, "<i8"), -1), np.vstack([factors, np.zeros(len(self.alerts))])

    def rates_at(self, positions: Column, tendencies: Floats | None) -> Floats:
        """The expected number of each alert per reading, with a row for each position."""
        known, factors = self._table
        keys = keys_of(positions)
        places = np.searchsorted(known[:-1], keys)
        rates: Floats = self.rates * np.exp(factors[np.where(known[places] == keys, places, -1)].sum(axis=0))
        return rates if tendencies is None else rates * tendencies[positions & SPEED_BITS]

    def expected(self, positions: Sequence[int], weight: int, tendencies: Floats | None) -> dict[str, float]:
        """The number of each alert in a stint."""
        if not positions:
            return {}
        counts = weight * self.rates_at(np.array(positions), tendencies).sum(axis=0)
        return dict(zip(self.alerts, counts.tolist(), strict=True))

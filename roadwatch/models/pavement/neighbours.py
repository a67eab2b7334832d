"""Each station's nearest neighbours, and averages over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Slots, Values
from roadwatch.telemetry.readings import Floats, Mask

EARTH_KM = 6371.0
COUNT = 48
NEAR_KM, REGION_KM = 35.0, 120.0
UPWIND_KM, UPWIND_REACH_KM = 80.0, 45.0
PEER_KM, PEERS, PEERS_NEEDED = 60.0, 8, 3
_FAR_KM = 1e4


@dataclass(frozen=True)
class Neighbours:
    """A row for each station, nearest first. A station is its own neighbour, so a lone one averages to itself."""

    index: NDArray[np.intp]
    km: Values
    east_km: Values
    north_km: Values

    @classmethod
    def of(cls, lat: Floats, lon: Floats) -> "Neighbours":
        placed = np.flatnonzero(~np.isnan(lat + lon))
        count = max(1, min(COUNT, len(placed)))
        index = np.repeat(np.arange(len(lat))[:, None], count, axis=1)
        km = np.full(index.shape, _FAR_KM)
        km[:, 0] = 0
        north, east = np.radians(lat), np.radians(lon)
        if len(placed):
            on_sphere = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
            distance, nearest = KDTree(on_sphere[placed]).query(on_sphere[placed], k=range(1, count + 1))
            index[placed], km[placed] = placed[nearest], distance * EARTH_KM
            # Sensors at one place come in any order, so each swaps places with the one that is first in its row.
            itself = (index[placed] == placed[:, None]).argmax(axis=1)
            index[placed, itself], index[placed, 0] = index[placed, 0], placed
        east_km = np.sin(east[index] - east[:, None]) * np.cos(north)[:, None] * EARTH_KM
        north_km = (north[index] - north[:, None]) * EARTH_KM
        return cls(index, *(np.nan_to_num(part).astype(np.float32) for part in (km, east_km, north_km)))

    @cached_property
    def near(self) -> Values:
        return self.around(NEAR_KM)

    @cached_property
    def region(self) -> Values:
        return self.around(REGION_KM)

    @cached_property
    def west(self) -> Values:
        return self.around(UPWIND_REACH_KM, -UPWIND_KM)

    def around(self, reach_km: float, east_km: Values | float = 0.0, north_km: Values | float = 0.0) -> Values:
        """Gaussian weights around a point, which is given as an offset from each station."""
        offset = (self.east_km.T - east_km) ** 2 + (self.north_km.T - north_km) ** 2
        weights: Values = np.exp(-offset.T / (2 * reach_km**2)) * (self.km < 3 * REGION_KM)
        return weights

    def mean(self, values: Values, weights: Values) -> Values:
        """Weighted means of `values` (a row for each quantity), leaving out the stations that lack one."""
        by_station = np.ascontiguousarray(values.T, np.float32)
        return _means(self.index, by_station, np.ascontiguousarray(weights, np.float32)).T


@cached_jit
def _means(neighbours: Slots, values: Values, weights: Values) -> Values:
    """`values` and the result have a row for each station."""
    count = len(values[0]) if len(values) else 0
    # Each value, or 0, and then whether it is known: the innermost loop needs no branch.
    both, means = np.zeros((len(values), 2 * count), np.float32), np.empty_like(values)
    for slot, column in np.ndindex(values.shape):
        if not np.isnan(values[slot, column]):
            both[slot, column], both[slot, count + column] = values[slot, column], 1
    for slot in range(len(values)):
        sums = np.zeros(2 * count, np.float32)
        for neighbour, weight in zip(neighbours[slot], weights[slot]):  # noqa: B905  # numba has no `strict`
            for column in range(2 * count if weight > 1e-12 else 0):
                sums[column] += weight * both[neighbour, column]
        for column in range(count):
            means[slot, column] = sums[column] / sums[count + column] if sums[count + column] > 1e-6 else np.nan
    return means


@dataclass(frozen=True)
class Peers:
    """The sensors of other stations that are near enough to judge a station by."""

    index: Slots  # a row for each station, filled up with -1

    @classmethod
    def of(cls, neighbours: Neighbours, home: Slots) -> "Peers":
        is_peer = (neighbours.km < PEER_KM) & (home[neighbours.index] != home[:, None])
        nearest = np.argsort(~is_peer, axis=1, kind="stable")[:, :PEERS]
        return cls(np.take_along_axis(np.where(is_peer, neighbours.index, -1), nearest, axis=1))

    @property
    def are_enough(self) -> Mask:
        return np.asarray((self.index >= 0).sum(axis=1) >= PEERS_NEEDED)

    def middle(self, values: Values, needed: int = PEERS_NEEDED) -> tuple[Values, Values]:
        """The peers' median and interquartile range. NaN where too few have a value."""
        return _middle(self.index, np.ascontiguousarray(values), needed)

    def departure(self, surface: Values, air: Values, needed: int = PEERS_NEEDED) -> tuple[Values, Values]:
        """How much warmer each surface is than both its peers and its own air suggest, and how much the peers differ.

        A hilltop is colder than its peers and an air sensor can be wrong, so the smaller of the two gaps counts.
        """
        return _departure(self.index, np.ascontiguousarray(surface), np.ascontiguousarray(air), needed)


@cached_jit
def _middle(peers: Slots, values: Values, needed: int) -> tuple[Values, Values]:
    median, spread, ascending = np.empty_like(values), np.empty_like(values), np.empty(PEERS, values.dtype)
    for slot in range(len(values)):
        count = 0
        for peer in peers[slot]:
            if peer >= 0 and not np.isnan(values[peer]):
                place = count
                while place and ascending[place - 1] > values[peer]:
                    ascending[place], place = ascending[place - 1], place - 1
                ascending[place], count = values[peer], count + 1
        median[slot] = spread[slot] = np.nan
        if count >= needed:
            median[slot], spread[slot] = ascending[count // 2], ascending[count * 3 // 4] - ascending[count // 4]
    return median, spread


@cached_jit
def _departure(peers: Slots, surface: Values, air: Values, needed: int) -> tuple[Values, Values]:
    gap = surface - air
    (usual, spread), (usual_gap, gap_spread) = _middle(peers, surface, needed), _middle(peers, gap, needed)
    departure = surface - usual
    for slot in range(len(surface)):
        by_air = gap[slot] - usual_gap[slot]
        if not np.isnan(by_air + departure[slot]):
            departure[slot] = min(max(departure[slot], min(by_air, 0)), max(by_air, 0))
        if not np.isnan(air[slot]):
            spread[slot] = gap_spread[slot]
    return departure, spread

"""Each station's nearest neighbours, and averages over them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from roadwatch.models.pavement.arrays import Values
from roadwatch.telemetry.readings import Floats

EARTH_KM = 6371.0
COUNT = 48
NEAR_KM, REGION_KM = 35.0, 120.0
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
        east_km = np.sin(east[index] - east[:, None]) * np.cos(north)[:, None] * EARTH_KM
        north_km = (north[index] - north[:, None]) * EARTH_KM
        return cls(index, *(np.nan_to_num(part).astype(np.float32) for part in (km, east_km, north_km)))

    def around(self, reach_km: float, east_km: Values | float = 0.0, north_km: Values | float = 0.0) -> Values:
        """Gaussian weights around a point, which is given as an offset from each station."""
        offset = (self.east_km.T - east_km) ** 2 + (self.north_km.T - north_km) ** 2
        weights: Values = np.exp(-offset.T / (2 * reach_km**2)) * (self.km < 3 * REGION_KM)
        return weights

    def mean(self, values: Values, weights: Values) -> Values:
        """Weighted means of `values` (a row for each quantity), leaving out the stations that lack one."""
        known = ~np.isnan(values)
        both = np.concatenate([np.where(known, values, 0), known], dtype=np.float32).T
        sums = np.matmul(weights[:, None, :], both[self.index])[:, 0].T
        total = sums[len(values) :]
        means: Values = sums[: len(values)] / np.where(total > 1e-6, total, np.nan)
        return means

"""The forecast for a place with no station, made from the forecasts of the stations around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadwatch.models.pavement.arrays import Slots, Values, or_zero
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.ice_chance import wetting_by_forecast
from roadwatch.models.pavement.mechanisms import RAIN_ON_FROZEN_ROAD, SNOW, WET_ROAD
from roadwatch.models.pavement.neighbours import EARTH_KM
from roadwatch.models.pavement.settings import Place
from roadwatch.models.pavement.weather_ahead import WeatherAhead
from roadwatch.telemetry.readings import Floats, Mask

NEAR_KM = 50.0  # a place needs a station within this distance
_REACH_KM, _MOST_SLOTS = 100.0, 24
# These were chosen by leaving out Lithuania's stations in November.
_SAME_SITE_KM = 40.0  # each road has its quirks, so a station next door counts only four times one this far off
_FALL_OFF = 4  # the power of the distance
_SITE_WIDTH = 0.75  # °C; half the 80% interval of a road about its neighbourhood
_WIDTH_PER_SPREAD = 0.5  # and more where the stations disagree, as they do in hills or at a front


@dataclass(frozen=True)
class Surroundings:
    """A row for each place: its nearest slots, and how far they are."""

    slots: Slots
    km: Floats
    offsets: Floats

    @classmethod
    def of(cls, places: Sequence[Place], lat: Floats, lon: Floats) -> "Surroundings":
        """`lat` and `lon` are each slot's, with NaN for one that has none."""
        own_lat, own_lon = np.radians([(place.lat, place.lon) for place in places]).reshape(-1, 2).T[:, :, None]
        lat, lon = np.radians(lat), np.radians(lon)
        cosine = np.sin(own_lat) * np.sin(lat) + np.cos(own_lat) * np.cos(lat) * np.cos(own_lon - lon)
        km = EARTH_KM * np.arccos(np.nan_to_num(cosine, nan=-1).clip(-1, 1))
        slots = np.argsort(km, axis=1, kind="stable")[:, :_MOST_SLOTS]
        return cls(slots, np.take_along_axis(km, slots, axis=1), np.array([place.offset for place in places]))

    def curves(self, stations: Curves, usable: Mask, home: Slots, weather: WeatherAhead) -> Curves:
        """A column for each place, with a surface of NaN where no `usable` slot is near. `weather` is the places'."""
        if not len(usable):
            nothing = np.full((len(stations.surface), len(self.slots)), np.nan, np.float32)
            mechanism, estimated = np.zeros(nothing.shape, np.int8), np.ones(len(self.slots), bool)
            return Curves(nothing, nothing, nothing, mechanism, nothing, nothing, estimated)
        weights, lacks_station = self._weights(usable, home)

        def mean(rows: Values) -> Values:
            return np.asarray((or_zero(rows[:, self.slots]) * weights).sum(axis=2), np.float32)

        usual = mean(stations.surface)
        spread = (or_zero(stations.surface[:, self.slots] - usual[:, :, None]) ** 2 * weights).sum(axis=2)
        # The stations' quirks add to the place's own, unless there are enough of them to cancel.
        unknown = _SITE_WIDTH**2 * (1 + (weights**2).sum(axis=1)) + _WIDTH_PER_SPREAD**2 * spread
        width = np.sqrt(mean(stations.width) ** 2 + unknown).astype(np.float32)
        surface = np.where(lacks_station, np.nan, usual + self.offsets).astype(np.float32)

        # The mechanism is that of the station that adds most to the chance of water.
        wettest = (or_zero(stations.wet_if_frozen[:, self.slots]) * weights).argmax(axis=2)
        chosen = self.slots[np.arange(len(self.slots)), wettest]
        wet, mechanism = mean(stations.wet_if_frozen), np.take_along_axis(stations.mechanism, chosen, axis=1)
        rain, snow = (np.vstack([0 * sums[:1], sums]) for sums in (weather.rain, weather.snow))
        wetted = np.vstack([np.zeros_like(wet[:1]), wetting_by_forecast(weather, surface[1:])])
        falling = np.where(snow > rain, SNOW, np.where(surface[0] <= 0, RAIN_ON_FROZEN_ROAD, WET_ROAD))
        mechanism = np.where(wetted > wet, falling, mechanism).astype(np.int8)
        return Curves(surface, width, np.maximum(wet, wetted), mechanism, rain, snow, np.ones(len(self.slots), bool))

    def _weights(self, usable: Mask, home: Slots) -> tuple[Floats, Mask]:
        """Those of each place sum to 1, and a station's sensors share its weight. Also where none is near."""
        counts = usable[self.slots] & (self.km <= _REACH_KM)
        sensors = np.bincount(home, usable, len(home))[home[self.slots]]
        weights = counts * np.hypot(1, self.km / _SAME_SITE_KM) ** -_FALL_OFF / np.maximum(sensors, 1)
        total, has_near = weights.sum(axis=1, keepdims=True), (counts & (self.km <= NEAR_KM)).any(axis=1)
        return weights / np.where(total > 0, total, 1), np.asarray(~has_near)

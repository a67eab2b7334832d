"""Road weather stations: mild dry days, an afternoon of rain, then a clear night on which the wet road freezes."""

import numpy as np

from roadwatch.edge.simulator.region import DUSK, LAT, LON, degrees, scattered
from roadwatch.telemetry.readings import Column, Floats, Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

_STEP_S = 60
_CYCLE_H = 120
# Hours from dusk, and the weather then. It comes round again, so that a long run has more than one such night.
_AIR_MASS = (-60, -8, -3, 0, 4, 14, 24, 40), (5.0, 5.0, 4.0, 1.5, -1.5, -3.0, 1.0, 5.0)  # °C
_CLOUD = (-60, -12, -8, -2, 0, 18, 30), (0.7, 0.7, 1.0, 1.0, 0.1, 0.1, 0.7)
_RAIN = (-7, -6, -3, -2), (0.0, 1.2, 0.8, 0.0)  # mm/h
_DEW_POINT_DEPRESSION = (-60, -10, -6, -2, 2, 14, 22), (3.5, 3.5, 0.3, 0.3, 1.3, 1.0, 3.5)  # °C
_SITES = (
    "Mill Bridge",
    "North Ridge",
    "Lake Road",
    "Pine Cutting",
    "Old Quarry",
    "Ring Road",
    "Ferry Hill",
    "Moor Top",
)


class Network:
    """Each road surface follows a heat balance: sun, radiation to the sky, the air above and the ground below.

    Sites differ in height, shade and the warmth of their ground, so they freeze at different times.
    """

    def __init__(self, stations: int, *, start: float = DUSK - 3 * DAY_S, seed: int = 0, interval: int = 600) -> None:
        self.time = start
        self.devices = np.array([f"station-{n + 1:02}" for n in range(stations)], dtype=object)
        self.names = [f"{_SITES[n % len(_SITES)]} {n // len(_SITES) or ''}".strip() for n in range(stations)]
        self._interval = interval
        self._random = random = np.random.default_rng(seed)
        self.places = scattered(stations, 5_000 * np.sqrt(stations), random)
        self.lat, self.lon = degrees(self.places)
        exposure = random.permutation(np.linspace(1, 0, stations))  # 1 is a high bridge, 0 a sheltered street
        self._colder = 1.6 * exposure - 0.8
        self._ground_coupling = 16 - 8 * exposure  # W/m²K
        self._sunlit = random.uniform(0.5, 1, stations)
        self._surface, self._ground = np.full((2, stations), 3.5) - self._colder
        self._water, self._gust = np.zeros((2, stations))  # mm on the road; °C of local weather

    def observe(self, until: float) -> Readings:
        """The readings from the last call up to, but without, `until`, in time order."""
        reports = []
        while self.time < until:
            for elapsed in range(0, self._interval, _STEP_S):
                seconds = min(_STEP_S, self._interval - elapsed)
                self._balance(self.time - self._interval + elapsed, seconds)
            reports.append(Readings.of(np.full(len(self.devices), self.time), self.devices, **self._report()))
            self.time += self._interval
        return Readings.concat(reports)

    def _air(self, time: float) -> Floats:
        air: Floats = _weather(_AIR_MASS, time) + np.cos(_hour_angle(time) - 0.5) - self._colder + self._gust
        return air

    def _balance(self, time: float, seconds: float) -> None:
        cloud, air = _weather(_CLOUD, time), self._air(time)
        sun = 800 * max(_sun_height(time), 0) * (1 - 0.75 * cloud**3) * self._sunlit
        to_sky = 75 * (1 - 0.9 * cloud)
        to_ground = self._ground_coupling * (self._surface - self._ground)
        self._surface = self._surface + seconds * (sun - to_sky - 14 * (self._surface - air) - to_ground) / 130_000
        self._ground = self._ground + seconds * (to_ground + 2 * (6 - self._ground)) / 1_200_000
        above_dew_point = np.maximum(self._surface - air + _weather(_DEW_POINT_DEPRESSION, time), 0)
        drying = np.where(self._surface > 0, 0.012 * above_dew_point + sun / 1500, 0)
        self._water = np.clip(self._water + (_weather(_RAIN, time) - drying) * seconds / HOUR_S, 0, 0.5)
        memory = np.exp(-seconds / (2 * HOUR_S))
        self._gust = memory * self._gust + 0.25 * np.sqrt(1 - memory**2) * self._random.standard_normal(len(air))

    def _report(self) -> dict[str, Column]:
        noise = 0.04 * self._random.standard_normal((4, len(self.devices)))
        air, rain = self._air(self.time), _weather(_RAIN, self.time)
        wet = self._water > 0.02
        state = np.select([wet & (self._surface < -0.3), self._water > 0.2, wet], ["ice", "wet", "moist"], "dry")
        return {
            "lat": self.lat,
            "lon": self.lon,
            "surface_temp": (self._surface + noise[0]).round(1),
            "air_temp": (air + noise[1]).round(1),
            "dew_point": (air - _weather(_DEW_POINT_DEPRESSION, self.time) + noise[2]).round(1),
            "wind_speed": np.abs(1.5 + 3 * _weather(_CLOUD, self.time) + 12 * noise[3]).round(1),
            "precipitation": np.array(round(rain, 1)),
            "precipitation_type": np.array("rain" if rain >= 0.05 else "none"),
            "surface_state": state,
        }


def _weather(course: tuple[tuple[int, ...], tuple[float, ...]], time: float) -> float:
    return float(np.interp(((time - DUSK) / HOUR_S + _CYCLE_H / 2) % _CYCLE_H - _CYCLE_H / 2, *course))


def _hour_angle(time: float) -> float:
    return float(2 * np.pi * (time % DAY_S / DAY_S - 0.5) + np.radians(LON))


def _sun_height(time: float) -> float:
    """The sine of the sun's elevation in mid-January."""
    lat, declination = np.radians(LAT), np.radians(-21.5)
    return float(np.sin(lat) * np.sin(declination) + np.cos(lat) * np.cos(declination) * np.cos(_hour_angle(time)))

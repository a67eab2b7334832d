"""Sets each station's afternoon forecast beside what its road then did, a night at a time."""

from collections.abc import Iterator
from datetime import date, datetime
from math import ceil, inf, isnan

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from roadwatch.models.pavement.prospects import Present, Prospect, night_end, night_of, prospect
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Forecast
from roadwatch.telemetry.readings import Floats, Mask, Readings
from roadwatch.telemetry.units import HOUR_S

LEADS_H = (3, 6, 12, 18)
NEAREST_S = 30 * 60  # a reading stands for a time until this much later
_HOURS_NEEDED = 0.75  # the share of a night's hours that must have a reading
_COLUMNS = ("surface_temp", "surface_state", "flags")


class StationNight(Struct, omit_defaults=True):
    """A station that lacks a forecast or enough sound readings has only its name."""

    station: str
    said: Prospect | None = None  # at the hour of the decision
    later: Prospect | None = None  # the first later forecast that called for treatment, if that one did not
    minimum: float | None = None  # as measured
    first_ice: float | None = None  # when it was first frozen, and no sensor called it dry
    errors: list[tuple[int, float, float]] = []  # a lead, the forecast's error, and that of "no change"


class Night(Struct):
    night: date
    decided: float
    stations: list[StationNight]


def decision_time(night: date, settings: GroupSettings) -> float:
    """Forecasts are issued on the hours of UTC, which are not those of every zone."""
    return datetime.combine(night, settings.plan.decide_at, settings.timezone).timestamp() // HOUR_S * HOUR_S


class NightRecorder:
    """Takes readings, and hourly forecasts in each station's time order. It keeps at most two forecasts a station."""

    def __init__(self, night: date, settings: GroupSettings) -> None:
        self.night, self._plan = night, settings.plan
        self.start, self.end = decision_time(night, settings), night_end(night, settings.timezone)
        self._said: dict[str, Forecast] = {}
        self._later: dict[str, Forecast] = {}

    def add(self, forecast: Forecast, issued: float) -> None:
        if issued == self.start:
            self._said[forecast.station] = forecast
        elif self.start < issued < self.end and forecast.p_ice and forecast.station not in self._later:
            hours = min(ceil((self.end - issued) / HOUR_S), len(forecast.p_ice))
            if forecast.p_ice[hours - 1] >= self._plan.treat_chance:
                self._later[forecast.station] = forecast

    def record(self, readings: Readings) -> Night:
        readings = readings[(readings.time >= self.start - NEAREST_S) & (readings.time <= self.end)]
        readings = readings[~np.isnan(readings.column("surface_temp"))]
        # A place with no sensor of its own has nothing to be judged by.
        seen = {station: StationNight(station) for station, said in self._said.items() if not said.estimated}
        seen |= {record.station: record for record in self._measured(readings)}
        return Night(self.night, self.start, list(seen.values()))

    def _measured(self, readings: Readings) -> Iterator[StationNight]:
        devices = readings.device.tolist()
        places = {station: place for place, station in enumerate(dict.fromkeys(devices))}
        place = np.fromiter(map(places.__getitem__, devices), np.intp, len(devices))
        sound = ~_flagged(readings, "surface_temp:")
        states = np.where(_flagged(readings, "surface_state:"), np.array(None), readings.column("surface_state"))[sound]
        place, time, surface = place[sound], readings.time[sound], readings.column("surface_temp")[sound]

        def lowest(values: Floats, rows: Mask) -> list[float]:
            found = np.full(len(places), inf)
            np.minimum.at(found, place[rows], values[rows])
            return list(found.tolist())

        in_night, hours = time >= self.start, ceil((self.end - self.start) / HOUR_S)
        # Where a station has several sensors, or several readings near an hour, the latest and then coldest counts.
        hour = np.ceil((time - self.start) / HOUR_S).astype(np.intp)
        order = np.lexsort((-surface, time))
        near = order[(self.start + hour * HOUR_S - time <= NEAREST_S)[order]]
        row_at: NDArray[np.intp] = np.full((len(places), hours + 1), -1)
        row_at[place[near], hour[near]] = near
        by_hour = np.append(surface, np.nan)[row_at].tolist()
        has_reading = np.zeros(row_at.shape, bool)
        has_reading[place, hour] = True
        is_covered = (has_reading[:, 1:].mean(axis=1) >= _HOURS_NEEDED).tolist()
        minimum, first_ice = lowest(surface, in_night), lowest(time, in_night & (surface <= 0) & (states != "dry"))
        for station, at in places.items():
            record = StationNight(station)
            if is_covered[at]:
                record.minimum, record.first_ice = minimum[at], first_ice[at] if first_ice[at] < inf else None
                if said := self._said.get(station):
                    present = _present(by_hour[at][0], states[row_at[at, 0]])
                    self._add_forecasts(record, said, present, by_hour[at])
            yield record

    def _add_forecasts(self, record: StationNight, said: Forecast, present: Present, by_hour: list[float]) -> None:
        record.said = self._prospect(said, present)
        if present.ice:
            record.first_ice = self.start
        if (record.said.chance or 0) < self._plan.treat_chance and (later := self._later.get(record.station)):
            is_icy = record.first_ice is not None and record.first_ice <= later.issued.timestamp()
            record.later = self._prospect(later, Present(ice="wet_road" if is_icy else ""))
        record.errors = [
            (lead, round(said.surface_temp[lead - 1] - by_hour[lead], 2), round(by_hour[0] - by_hour[lead], 2))
            for lead in LEADS_H
            if lead < len(by_hour) and not isnan(by_hour[lead] + by_hour[0])
        ]

    def _prospect(self, forecast: Forecast, present: Present) -> Prospect:
        issued = forecast.issued.timestamp()
        whole = prospect(forecast.station, present, forecast, issued, self.end, self._plan.watch_chance)
        return structs.replace(whole, surface_temps=[], chances=[], water_mm=[])


def _flagged(readings: Readings, prefix: str) -> Mask:
    flags = readings.column("flags")
    flagged = flags.astype(bool)
    flagged[flagged] = [prefix in text or "station:" in text for text in flags[flagged].tolist()]
    return flagged


def _present(surface: float, state: str | None) -> Present:
    if isnan(surface):
        return Present()
    is_icy = surface <= 0 and state not in (None, "dry", "salted")
    ice = "" if not is_icy else "snow" if state in ("snow", "slush") else "wet_road"
    return Present(surface_temp=surface, surface_state=state, ice=ice)


class SeasonRecorder:
    """Follows a replay, and keeps only the present night's readings and forecasts. Give it a batch's readings first."""

    def __init__(self, settings: GroupSettings, since: float = -inf) -> None:
        self._settings, self._since = settings, since
        self._nights: list[Night] = []
        self._readings: list[Readings] = []
        self._night: NightRecorder | None = None

    def add_readings(self, readings: Readings) -> None:
        if "surface_temp" in readings.columns and len(readings) and readings.time.max() >= self._since - NEAREST_S:
            columns = {name: readings.columns[name] for name in _COLUMNS if name in readings.columns}
            self._readings.append(Readings(readings.time, readings.device, columns))

    def add_forecast(self, forecast: Forecast) -> None:
        issued = forecast.issued.timestamp()
        if self._night is None or issued >= self._night.end:
            self._close()
            self._night = NightRecorder(night_of(issued, self._settings.timezone), self._settings)
        self._night.add(forecast, issued)

    def finish(self) -> list[Night]:
        self._close()
        return self._nights

    def _close(self) -> None:
        if self._night:
            readings = Readings.concat(self._readings)
            self._nights.append(self._night.record(readings))
            self._readings, self._night = [readings[readings.time >= self._night.end - NEAREST_S]], None
